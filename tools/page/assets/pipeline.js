/* The pipeline as a graph: stages in columns, in the order in which requests reach them. */
const NODE = { width: 156, height: 66, gapX: 84, gapY: 34 };
const NODES_MAX = 60;

function gatherPipeline({ report, stage_times: times, parts, requests }) {
  const nodes = new Map();
  const edges = new Map();
  const node = (name) => {
    if (!nodes.has(name) && nodes.size < NODES_MAX) nodes.set(name, { name, out: [], column: 0 });
    return nodes.get(name);
  };
  const edge = (src, dst) => {
    const key = JSON.stringify([src, dst]);
    if (!edges.has(key) && node(src) && node(dst)) {
      edges.set(key, { from: node(src), to: node(dst), hops: [] });
      node(src).out.push(edges.get(key));
    }
    return edges.get(key);
  };

  for (const track of requests.find((request) => request.complete)?.tracks ?? []) node(track.stage);
  for (const row of times) Object.assign(node(row.stage) ?? {}, { times: row });
  for (const hop of report.hop_breakdown) edge(hop.src, hop.dst)?.hops.push(hop);
  for (const part of parts) if (part.src !== null) edge(part.src, part.stage);
  for (const row of [...report.stage_breakdown, ...report.span_breakdown]) {
    const found = node(row.stage);
    if (found && row.count && !(found.main?.total_ms > row.total_ms)) found.main = row;
  }
  return { nodes: [...nodes.values()], edges: [...edges.values()] };
}

/* An edge that closes a loop goes back; every other goes at least one column to the right. */
function layOut(nodes) {
  const finished = [];
  const visit = (node) => {
    node.state = "open";
    for (const edge of node.out) {
      edge.isBack = edge.to.state === "open";
      if (!edge.to.state) visit(edge.to);
    }
    node.state = "done";
    finished.unshift(node);
  };
  for (const node of nodes) if (!node.state) visit(node);
  for (const node of finished) {
    for (const edge of node.out) if (!edge.isBack) edge.to.column = Math.max(edge.to.column, node.column + 1);
  }
  const linked = new Set(nodes.flatMap((node) => node.out.flatMap((edge) => [edge.from, edge.to])));
  nodes.filter((node) => !linked.has(node)).forEach((node, i) => { node.column = i % 5; });

  const columns = [];
  for (const node of nodes) (columns[node.column] ??= []).push(node);
  const height = greatest(columns.map((column) => column.length)) * (NODE.height + NODE.gapY);
  columns.forEach((column, index) => column.forEach((node, row) => {
    node.x = 4 + index * (NODE.width + NODE.gapX);
    node.y = ((row + 0.5) * height) / column.length - NODE.height / 2;
  }));
  return { width: columns.length * (NODE.width + NODE.gapX) - NODE.gapX + 8, height };
}

function arrowHead(x, y, angle) {
  return svg("path", { class: "head", d: "M0 0L-8 -3.5V3.5Z", transform: `translate(${x} ${y}) rotate(${(angle * 180) / Math.PI})` });
}

/* An edge that does not go to the next column runs below the stages, at a depth of its own. */
function drawEdge({ from, to, hops }, depth) {
  const main = hops.find((hop) => hop.count);
  const tip = [`${from.name} to ${to.name}`, ...hops.map((hop) =>
    `${hop.kind}: ${counted(hop.count, "hop")}, p50 ${duration(hop.p50_ms)}, p95 ${duration(hop.p95_ms)}`),
  ...(hops.length ? [] : ["No send is recorded."])].join("\n");
  let path, head, x, y;
  if (depth === null) {
    const [x1, y1, x2, y2] = [from.x + NODE.width, from.y + NODE.height / 2, to.x, to.y + NODE.height / 2];
    [x, y] = [(x1 + x2) / 2, (y1 + y2) / 2];
    path = `M${x1} ${y1}C${x} ${y1} ${x} ${y2} ${x2 - 7} ${y2}`;
    head = arrowHead(x2, y2, 0);
    /* Edges that fan out or in meet at the one end, so the label goes beside the other. */
    if (y1 !== y2) [x, y] = from.out.length > 1 ? [x - 14, y2 + (y2 < y1 ? -16 : 16)] : [x + 14, y1 + (y1 < y2 ? -16 : 16)];
  } else {
    const [x1, x2, y2] = [from.x + NODE.width * 0.7, to.x + NODE.width * 0.3, to.y + NODE.height];
    const turn = x2 > x1 ? 12 : -12;
    [x, y] = [(x1 + x2) / 2, depth];
    path = `M${x1} ${from.y + NODE.height}V${y - 12}q0 12 ${turn} 12H${x2 - turn}q${turn} 0 ${turn} -12V${y2 + 7}`;
    head = arrowHead(x2, y2, -Math.PI / 2);
  }
  return svg("g", { tip },
    svg("path", { class: hops.length ? "edge" : "edge inferred", d: path }), head,
    main && svg("text", { class: "halo", x, y: y - 7, "text-anchor": "middle" }, duration(main.p50_ms)),
    main && svg("text", { class: "halo soft", x, y: y + 15, "text-anchor": "middle" }, `p95 ${duration(main.p95_ms)}`));
}

function drawNode({ name, x, y, times, main }, mostMs) {
  const inner = NODE.width - 20;
  const tip = [name, ...(times ? KINDS.map((kind) => `${kind}: ${duration(times[`${kind}_ms`])}`) : []),
    ...(main ? [`${main.interval ?? main.name}: p50 ${duration(main.p50_ms)}, p95 ${duration(main.p95_ms)}`] : [])];
  let left = 10;
  return svg("g", { transform: `translate(${x} ${y})`, tip: tip.join("\n") },
    svg("rect", { class: times?.avg_ms === mostMs ? "node hot" : "node", width: NODE.width, height: NODE.height, rx: 8 }),
    svg("text", { x: 10, y: 21, "font-weight": 600 }, fitted(name, inner * 0.9)),
    svg("text", { class: "soft", x: 10, y: 39 },
      times ? `${duration(times.avg_ms)}, ${percent(times.share)}` : main ? `p50 ${duration(main.p50_ms)}${mostMs > 0 ? ", off path" : ""}` : ""),
    times && KINDS.map((kind) => {
      const width = (inner * times[`${kind}_ms`]) / mostMs;
      left += width;
      return svg("rect", { class: `filled ${kind}`, x: left - width, y: 48, width, height: 8 });
    }));
}

function pipelineGraph(data) {
  const { nodes, edges } = gatherPipeline(data);
  if (!nodes.length) return null;
  const { width, height } = layOut(nodes);
  const mostMs = greatest(data.stage_times.map((row) => row.avg_ms));
  let bottom = height - 18;
  const drawn = edges.map((edge) => drawEdge(edge, edge.to.column === edge.from.column + 1 ? null : (bottom += 34)));
  return [
    html("div", { class: "scroll" },
      svg("svg", {
        class: "pipeline", viewBox: `0 0 ${width} ${bottom + 22}`, role: "img",
        "aria-label": `The stages ${nodes.map((node) => node.name).join(", ")}`,
        style: { maxWidth: `${width}px`, minWidth: `${width * 0.7}px` },
      }, drawn, nodes.map((node) => drawNode(node, mostMs)))),
    nodes.length === NODES_MAX && html("p", { class: "soft" }, `At most ${NODES_MAX} stages are drawn; the tables have the rest.`),
  ];
}
