/* One request, in a dialog: a track for each stage and process, its hops, and its critical path. */
const ROW = 20;
const ROWS_MAX = 12;
const PATH_HEIGHT = 34;

/* A track has a line for its events and its share of the path, and below it rows of bars. */
function stackTracks(request) {
  const tracks = request.tracks.map((track) => ({ ...track, ends: [] }));
  const bars = [...request.bars]
    .sort((a, b) => a.start - b.start || b.end - a.end)
    .map((bar) => {
      const { ends } = tracks[bar.track];
      const free = ends.findIndex((end) => end <= bar.start);
      const row = Math.min(free < 0 ? ends.length : free, ROWS_MAX - 1);
      ends[row] = Math.max(ends[row] ?? bar.end, bar.end);
      return { ...bar, row };
    });
  const later = new Map();
  for (const bar of [...bars].reverse()) {
    bar.next = later.get(`${bar.track} ${bar.row}`) ?? Infinity;
    later.set(`${bar.track} ${bar.row}`, bar.start);
  }
  let bottom = PATH_HEIGHT;
  for (const track of tracks) {
    track.top = bottom;
    track.y = bottom + 11;
    bottom += Math.max(22 + track.ends.length * ROW + 3, 38);
  }
  return { tracks, bars, bottom };
}

/* Of things that fall on one pixel, only the first is drawn. */
function thinned(things, keyOf) {
  const seen = new Set();
  return things.filter((thing) => !seen.has(keyOf(thing)) && seen.add(keyOf(thing)));
}

const detailed = (title, thing) => [title, thing.metadata].filter(Boolean).join("\n");

function drawBar(bar, track, x) {
  const width = Math.max(x(bar.end) - x(bar.start), 1);
  const y = track.top + 22 + bar.row * ROW;
  const length = bar.type === "unfinished" ? "unfinished" : duration(bar.end - bar.start);
  const label = `${bar.name}, ${length}`;
  const isBeside = fitted(bar.name, width - 8) !== bar.name && x(bar.next) - x(bar.end) > width;
  const room = (isBeside ? x(bar.next) - x(bar.end) : width) - 8;
  return [
    svg("rect", {
      class: bar.type === "span" && track.device ? "device" : bar.type, x: x(bar.start), y, width, height: ROW - 2, rx: 3,
      tip: detailed(`${bar.name}\n${length}, from ${duration(bar.start)}`, bar),
    }),
    room > 56 && svg("text", { class: isBeside && "halo", x: x(bar.start) + (isBeside ? width : 0) + 4, y: y + 13 }, fitted(label, room) === label ? label : fitted(bar.name, room)),
  ];
}

function drawSegment(segment, tracks, x) {
  const place = { class: `filled ${segment.kind}`, x: x(segment.start), width: Math.max(x(segment.end) - x(segment.start), 0.6) };
  const tip = `${segment.text}\n${duration(segment.end - segment.start)}, from ${duration(segment.start)}`;
  return [
    svg("rect", { ...place, tip, y: 8, height: 16 }),
    svg("rect", { ...place, tip, y: tracks[segment.track].y - 3, height: 6 }),
  ];
}

function drawHop(hop, tracks, x, exactX) {
  const [y1, y2] = [tracks[hop.from].y, tracks[hop.to].y];
  const slope = (y2 - y1) / (exactX(hop.end) - exactX(hop.start) || 1e-9);
  const [fromY, toY] = [y1 + slope * (x(hop.start) - exactX(hop.start)), y2 + slope * (x(hop.end) - exactX(hop.end))];
  return svg("g", { class: "hop", tip: `${hop.name} from ${tracks[hop.from].stage} to ${tracks[hop.to].stage}\n${duration(hop.end - hop.start)}` },
    svg("line", { class: hop.critical ? "edge critical" : "edge", x1: x(hop.start), y1: fromY, x2: x(hop.end), y2: toY }),
    x(hop.end) === exactX(hop.end) && arrowHead(x(hop.end), y2, Math.atan2(y2 - fromY, x(hop.end) - x(hop.start))));
}

function drawWaterfall(request, { tracks, bars, bottom }, { from, to, left, right }) {
  const exactX = (ms) => left + ((ms - from) / (to - from)) * (right - left);
  const x = (ms) => clamp(exactX(ms), left, right);
  const pixel = (ms) => Math.round(x(ms));
  const visible = (things) => things.filter(({ start, end = start }) => Math.max(start, end) >= from && Math.min(start, end) <= to);
  return [
    timeAxis(from, to, x, 0, bottom),
    svg("text", { y: 21, "font-weight": 600 }, "Critical path"),
    tracks.map((track) => [
      svg("line", { class: "rule", x1: 0, x2: right, y1: track.top, y2: track.top }),
      svg("text", { y: track.top + 16, "font-weight": 600 }, fitted(track.device ? `${track.stage} on ${track.device}` : track.stage, left * 0.85)),
      svg("text", { class: "soft", y: track.top + 31 }, fitted(track.process, left)),
    ]),
    thinned(visible(request.path), (segment) => [pixel(segment.start), pixel(segment.end)].join()).map((segment) => drawSegment(segment, tracks, x)),
    thinned(visible(request.hops), (hop) => [hop.from, hop.to, pixel(hop.start), pixel(hop.end)].join()).map((hop) => drawHop(hop, tracks, x, exactX)),
    thinned(visible(bars), (bar) => [bar.track, bar.row, pixel(bar.start), pixel(bar.end)].join()).map((bar) => drawBar(bar, tracks[bar.track], x)),
    thinned(visible(request.marks), (mark) => [mark.track, pixel(mark.start)].join()).map((mark) =>
      svg("circle", { class: "mark", cx: x(mark.start), cy: tracks[mark.track].y, r: 2.6, tip: detailed(`${mark.name}\nat ${duration(mark.start)}`, mark) })),
  ];
}

function waterfall(request, width) {
  const layout = stackTracks(request);
  const whole = { from: request.first_ms, to: Math.max(request.last_ms, request.first_ms + 1e-3) };
  const frame = { ...whole, left: Math.min(190, width / 3), right: width - 26 };
  const chart = svg("svg", { class: "waterfall", width, height: layout.bottom + MARGIN.bottom, tabindex: 0, role: "application", "aria-label": "Waterfall: plus and minus zoom, the arrow keys pan, 0 shows all" });
  const length = () => frame.to - frame.from;
  const shareAt = (event) => clamp((event.clientX - chart.getBoundingClientRect().left - frame.left) / (frame.right - frame.left), 0, 1);

  function show(from, wanted) {
    const shown = Math.min(Math.max(wanted, 1e-4), whole.to - whole.from);
    frame.from = clamp(from, whole.from, whole.to - shown);
    frame.to = frame.from + shown;
    chart.replaceChildren();
    furnish(chart, { "data-from": frame.from, "data-to": frame.to }, drawWaterfall(request, layout, frame));
  }

  const zoom = (factor, around = 0.5) => show(frame.from + length() * around * (1 - factor), length() * factor);
  const pan = (share) => show(frame.from + length() * share, length());
  const keys = {
    "+": () => zoom(0.5), "=": () => zoom(0.5), "-": () => zoom(2), 0: () => show(whole.from, Infinity),
    ArrowLeft: () => pan(-0.2), ArrowRight: () => pan(0.2),
  };
  furnish(chart, {
    onkeydown: (event) => {
      if (!Object.hasOwn(keys, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      keys[event.key]();
    },
    onwheel: (event) => {
      /* Past the whole request, the wheel scrolls the dialog as usual. */
      if (event.deltaY > 0 && length() >= (whole.to - whole.from) * 0.9999) return;
      event.preventDefault();
      zoom(Math.exp(clamp(event.deltaY, -200, 200) / 400), shareAt(event));
    },
    onpointerdown: (event) => chart.setPointerCapture(event.pointerId),
    onpointermove: (event) => chart.hasPointerCapture(event.pointerId) && pan(-event.movementX / (frame.right - frame.left)),
  }, []);
  keys[0]();
  return { chart, keys, show };
}

function pathTable(request, onChoose) {
  const rows = request.path.map((segment) => ({ ...segment, at_ms: segment.start, duration_ms: segment.end - segment.start, process: request.tracks[segment.track].process }));
  const draw = (row) => html("button", { type: "button", class: "link", onclick: () => onChoose(row) }, row.text);
  tableStates.set("Critical path", { shown: FIRST_ROWS, key: "duration_ms", sign: -1 });
  return table("Critical path", rows, ["at_ms", "duration_ms", meterColumn(rows, "duration_ms"), "kind", { key: "text", title: "part", draw }, "process"]);
}

function openRequest(request) {
  const dialog = document.querySelector("dialog");
  showTip(null);
  document.body.append(document.getElementById("tip"));
  if (!dialog.open) dialog.showModal();
  const { chart, keys, show } = waterfall(request, dialog.clientWidth - 60);
  const button = (text, label, onclick) => html("button", { type: "button", "aria-label": label, onclick }, text);
  const zoomTo = (row) => {
    show(row.start - row.duration_ms / 4, row.duration_ms * 1.5);
    chart.focus();
  };
  const facts = [duration(request.duration_ms), request.run && `run ${request.run}`, request.occurrence > 1 && `occurrence ${request.occurrence}`, !request.complete && "incomplete"];
  dialog.replaceChildren();
  furnish(dialog, null, [
    html("div", { class: "tools" },
      html("h2", { id: "request-title" }, request.id, html("span", { class: "soft" }, ` ${facts.filter(Boolean).join(", ")}`)),
      button("+", "Zoom in", keys["+"]), button("−", "Zoom out", keys["-"]), button("All", "Show all", keys[0]),
      button("Close", "Close", () => dialog.close())),
    splitBar(request.times),
    request.left_out > 0 && html("p", { class: "warning" }, `Its last ${counted(request.left_out, "event or span", "events and spans")} did not fit; hoptrace timeline lists them.`),
    chart,
    html("p", { class: "soft" }, "The wheel, + and − zoom; dragging and the arrow keys pan; 0 shows all."),
    request.path.length > 0 && pathTable(request, zoomTo),
  ]);
  chart.focus({ preventScroll: true });
  history.replaceState(null, "", `#${new URLSearchParams({ request: request.id })}`);
}
