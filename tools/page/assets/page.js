/* Puts the sections together, and keeps a served page up to date. */
const REFRESH_MS = 3000;
const PERCENTILES = ["count", "total_ms", "p50_ms", "p95_ms", "p99_ms", "max_ms"];
tableStates.set("Parts", { shown: 6 });
const main = document.querySelector("main");
const dialog = document.querySelector("dialog");
const page = { source: document.getElementById("data").textContent, filter: "", trouble: null };

const soft = (...text) => html("p", { class: "soft" }, text);

async function fetchText(path) {
  const response = await fetch(path, { cache: "no-store" });
  if (!response.ok) throw new Error(await response.text());
  return response.text();
}

/* Returns what went wrong, if anything did. */
async function openById(id) {
  const embedded = page.data.requests.find((request) => request.id === id);
  if (embedded && !(page.data.served && (embedded.left_out || !embedded.complete))) return openRequest(embedded);
  if (!page.data.served) return `This page does not embed ${id}. Run: hoptrace html SOURCE --request ID`;
  try {
    return openRequest(JSON.parse(await fetchText(`request?${new URLSearchParams({ id })}`)));
  } catch (error) {
    return error.message;
  }
}

function requestLink(id, place, onclick = () => openById(id)) {
  return html("button", { type: "button", class: "link", "data-key": `${place} ${id}`, onclick }, id);
}

function findingsSection(data) {
  const { report, findings, parts } = data;
  const sentence = (finding) => [finding.text.replace(/(\d) (%|[num]?s)(?=[ .,:])/g, "$1\u00a0$2"),
    html("span", { class: "examples" }, finding.examples.map((id) => requestLink(id, finding.topic)))];
  const figure = (name, value) => html("div", null, html("dt", null, name), html("dd", null, value));
  const { latency } = data;
  const when = data.start_ms === null ? [] : [new Date(data.start_ms).toLocaleString(), duration(data.duration_ms)];
  return [
    soft([data.title, ...when, data.recording && "still recording"].filter(Boolean).join(" · ")),
    page.trouble && html("p", { class: "warning", role: "alert" }, `This page stands still: ${page.trouble}`),
    html("h1", null, sentence(findings[0])),
    findings.length > 1 && html("ul", null, findings.slice(1).map((finding) => html("li", null, sentence(finding)))),
    report.dropped !== 0 && html("p", null, html("a", { class: "warning", href: "#losses" }, "Events were lost, which may affect these figures.")),
    html("dl", { class: "figures" },
      figure("requests", grouped(latency.count)),
      latency.count > 0 && ["p50", "p95", "p99", "max"].map((name) => figure(name, duration(latency.summary[`${name}_ms`]))),
      figure("events", grouped(report.events)), figure("spans", grouped(report.spans)),
      figure("dropped", report.dropped === null ? "unknown" : grouped(report.dropped))),
    splitBar(Object.fromEntries(KINDS.map((kind) => [kind, sum(data.stage_times.map((row) => row[`${kind}_ms`]))]))),
    parts.length > 0 && html("h3", null, "Where the time goes, for each request"),
    parts.length > 0 && table("Parts", parts, ["kind", "stage", { key: "src", title: "from" }, "name", "avg_ms", "share", meterColumn(parts, "avg_ms"),
      { key: "median_ms", title: "median" }, { key: "slow_ms", title: "slowest 5 %" }, "excess_ms"]),
  ];
}

function pipelineSection(data) {
  const graph = pipelineGraph(data);
  return graph && [soft("A stage shows what it adds to a request's critical path, on average; an arrow shows the median and p95 of its hops."), graph];
}

function breakdownSection({ report, histograms }) {
  const kinds = [
    ["Intervals", "stage_breakdown", ["stage", "interval"], ["unmatched"]],
    ["Hops", "hop_breakdown", [{ key: "src", title: "from" }, { key: "dst", title: "to" }, "kind"], ["unmatched", "early"]],
    ["Spans", "span_breakdown", ["stage", "name", "device"], ["self_ms", "items", "unfinished"]],
  ].filter(([, key]) => report[key].length);
  const handoffs = report.gpu_handoffs?.length > 0 && [html("h3", null, "GPU hand-offs, on average"),
    table("GPU hand-offs", report.gpu_handoffs, Object.keys(report.gpu_handoffs[0]))];
  return kinds.length > 0 && [kinds.map(([title, key, names, more]) => {
    const rows = report[key].map((row, i) => ({ ...row, histogram: histograms[key].rows[i] }));
    const leftOut = histograms[key].count - rows.length;
    return [html("h3", null, title), table(title, rows, [...names, distributionColumn(rows), ...PERCENTILES, ...more]),
      leftOut > 0 && soft(`${counted(leftOut, "row")} with smaller totals did not fit; hoptrace report has them.`)];
  }), handoffs];
}

function requestList(data) {
  const holder = html("div");
  const answer = html("span", { class: "warning", role: "status" });
  const draw = () => {
    const rows = data.requests.filter((request) => request.id.includes(page.filter)).sort((a, b) => b.duration_ms - a.duration_ms);
    const link = (request) => requestLink(request.id, `list ${request.run} ${request.occurrence}`, () => openRequest(request));
    holder.replaceChildren(rows.length
      ? table("Requests", rows, [{ key: "id", title: "request", draw: link }, ...(data.runs > 1 ? ["run"] : []), "at_ms", { key: "duration_ms", draw: (row) => `${row.complete ? "" : "≥ "}${duration(row.duration_ms)}` }, meterColumn(rows, "duration_ms"), { key: "cause", title: "largest part" }, "complete"])
      : soft(data.served ? "None of these has that id; Enter looks it up in the trace." : "No embedded request has that id."));
  };
  const input = html("input", {
    type: "search", placeholder: "Request id", "aria-label": "Request id", "data-key": "search", value: page.filter,
    oninput: () => { page.filter = input.value; answer.textContent = ""; draw(); },
    onkeydown: async (event) => {
      if (event.key !== "Enter" || !input.value) return;
      event.preventDefault();
      answer.textContent = (await openById(input.value)) ?? "";
    },
  });
  draw();
  return [html("div", { class: "tools" }, input, answer), holder];
}

function latencySection(data, width) {
  return data.requests.length > 0 && [
    soft("The line is the median of all complete requests, and the band reaches their p95. ", data.embedded),
    latencyChart(data, width), requestList(data),
  ];
}

function laneSection(data, width) {
  const leftOut = data.processes - data.lanes.length;
  return data.lanes.length > 0 && [
    soft("The share of time that each process spent in spans, or between taking an input and waiting for the next."),
    laneChart(data, width),
    leftOut > 0 && soft(`${counted(leftOut, "less busy process is", "less busy processes are")} left out; hoptrace info lists all.`),
  ];
}

function gaugeSection(data, width) {
  const columns = Math.max(Math.floor((width + 24) / 354), 1);
  const leftOut = data.gauge_count - data.gauges.length;
  return data.gauges.length > 0 && [
    html("div", { class: "charts" }, data.gauges.map((gauge) => gaugeChart(gauge, data.duration_ms, (width + 24) / columns - 24))),
    leftOut > 0 && soft(`${counted(leftOut, "more gauge")} did not fit; hoptrace why --show gauges lists all.`),
  ];
}

function figureSection({ figures }) {
  const drawn = figures.flatMap(({ command, tables, verdict }) =>
    Object.entries(tables).filter(([, rows]) => rows.length).map(([title, rows], i) => [
      html("h3", null, title, html("span", { class: "soft" }, ` hoptrace ${command}`)),
      i === 0 && verdict.split("\n").filter(Boolean).map((line) => html("p", null, line)),
      table(`${command}: ${title}`, rows, Object.keys(rows[0]).filter((key) => key !== "run_id" || page.data.runs > 1)),
    ]));
  return drawn.length > 0 && drawn;
}

function lossSection({ report, warnings }) {
  const notes = [...new Set([...report.notes, ...warnings])];
  return [
    notes.length ? html("ul", null, notes.map((note) => html("li", null, note))) : soft("Nothing was dropped, skipped, left unpaired or left unfinished."),
    report.unfinished.length > 0 && [html("h3", null, "Where work stood unfinished"),
      table("Unfinished", report.unfinished, ["pid", "state", "stage", "where", "request_id", { key: "open_ms", title: "open for" }, "open", "labels"])],
  ];
}

const SECTIONS = [
  ["findings", "Findings", findingsSection],
  ["pipeline", "Pipeline", pipelineSection],
  ["requests", "Latency over time", latencySection],
  ["tables", "Tables", breakdownSection],
  ["processes", "Processes", laneSection],
  ["gauges", "Gauges", gaugeSection],
  ["figures", "Workload", figureSection],
  ["losses", "Losses", lossSection],
];

function drawPage() {
  const width = Math.max(main.clientWidth - (innerWidth > 640 ? 94 : 46), 240);
  const drawn = SECTIONS.map(([id, title, draw]) => ({ id, title, content: draw(page.data, width) })).filter(({ content }) => content);
  page.width = main.clientWidth;
  document.title = `${page.data.title} · hoptrace`;
  document.querySelector("nav").replaceChildren(...drawn.map(({ id, title }) => html("a", { href: `#${id}`, "data-key": `#${id}` }, title)));
  main.replaceChildren(...drawn.map(({ id, title, content }) =>
    html("section", { id, "aria-label": title }, id !== "findings" && html("h2", null, title), content)));
}

async function refresh() {
  const isHeld = () => dialog.open || document.hidden || document.activeElement.matches("input") || document.getElementById("pause").ariaPressed === "true";
  if (!isHeld()) {
    const [source, trouble] = await fetchText("data").then((text) => [text, null], (error) => [page.source, error.message]);
    if (!isHeld() && (source !== page.source || trouble !== page.trouble)) {
      Object.assign(page, { source, trouble, data: JSON.parse(source) });
      keepingFocus(drawPage);
    }
  }
  setTimeout(refresh, REFRESH_MS);
}

function setTheme(isDark) {
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  document.getElementById("theme").textContent = isDark ? "Light" : "Dark";
}

async function openLinkedRequest() {
  const id = new URLSearchParams(location.hash.slice(1)).get("request") ?? (location.hash ? null : page.data.wanted);
  const problem = id === null ? null : await openById(id);
  if (problem) document.getElementById("findings").prepend(html("p", { class: "warning", role: "alert" }, problem));
}

function start() {
  const preference = matchMedia("(prefers-color-scheme: dark)");
  setTheme(preference.matches);
  preference.addEventListener("change", () => setTheme(preference.matches));
  document.getElementById("theme").addEventListener("click", () => setTheme(document.documentElement.dataset.theme !== "dark"));
  dialog.addEventListener("close", () => {
    if (dialog.open) return;
    showTip(null);
    history.replaceState(null, "", "#");
  });
  dialog.addEventListener("pointerdown", (event) => {
    const box = dialog.getBoundingClientRect();
    if (event.clientX < box.left || event.clientX > box.right || event.clientY < box.top || event.clientY > box.bottom) dialog.close();
  });
  addEventListener("resize", () => main.clientWidth !== page.width && keepingFocus(drawPage));
  addEventListener("hashchange", () => location.hash && openLinkedRequest());

  page.data = JSON.parse(page.source);
  drawPage();
  openLinkedRequest();
  if (page.data.served) {
    const pause = document.getElementById("pause");
    pause.hidden = false;
    pause.addEventListener("click", () => { pause.ariaPressed = String(pause.ariaPressed !== "true"); });
    setTimeout(refresh, REFRESH_MS);
  }
}

start();
