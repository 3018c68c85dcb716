/* Charts over the time of the whole trace: latency, each process's lane, and gauges. */
const MARGIN = { left: 62, right: 24, top: 10, bottom: 22 };

/* Slices without a value are left out; the line goes straight across them. */
function trend(values, x, y) {
  return values.flatMap((value, i) => (value === null ? [] : [`${x(i).toFixed(1)} ${y(value).toFixed(1)}`]));
}

function bandAndCurve(low, high, middle, x, y) {
  const line = trend(middle, x, y);
  return line.length > 0 && [
    svg("path", { class: "band", d: `M${[...trend(high, x, y), ...trend(low, x, y).reverse()].join("L")}Z` }),
    svg("path", { class: "curve", d: `M${line.join("L")}h0` }),
  ];
}

function valueAxis(values, y, width, spell) {
  return values.map((value) => [
    svg("line", { class: "grid", x1: MARGIN.left, x2: width - MARGIN.right, y1: y(value), y2: y(value) }),
    svg("text", { class: "soft", x: MARGIN.left - 8, y: y(value) + 4, "text-anchor": "end" }, spell(value)),
  ]);
}

/* Logarithmic where a few requests would otherwise flatten all the rest. */
function latencyScale({ latency, requests }, bottom) {
  const most = greatest([...latency.max_ms, ...requests.map((request) => request.duration_ms), 1e-3]) * 1.06;
  const least = smallest(latency.p50_ms.filter((ms) => ms > 0));
  const isLogarithmic = most > 30 * least;
  const floor = 10 ** Math.floor(Math.log10(least));
  const place = (ms) => (isLogarithmic ? Math.log(Math.max(ms, floor) / floor) / Math.log(most / floor) : ms / most);
  return {
    y: (ms) => bottom - place(ms) * (bottom - MARGIN.top),
    values: isLogarithmic
      ? Array.from({ length: Math.ceil(Math.log10(most / floor)) }, (_, i) => floor * 10 ** i)
      : ticks(0, most, 6),
  };
}

function latencyChart(data, width) {
  const { latency } = data;
  const height = 280;
  const bottom = height - MARGIN.bottom;
  const x = (ms) => MARGIN.left + (ms / data.duration_ms) * (width - MARGIN.left - MARGIN.right);
  const { y, values } = latencyScale(data, bottom);
  const dots = data.requests
    .map((request) => ({ request, x: x(request.at_ms), y: request.complete ? y(request.duration_ms) : 4 }))
    .sort((a, b) => a.x - b.x);
  const ring = svg("circle", { class: "chosen", r: 0 });
  const spoken = html("p", { class: "soft", "aria-live": "polite" }, "Click a request, or use the arrow keys and Enter.");
  const describe = ({ request }) =>
    `${request.id}: ${duration(request.duration_ms)}${request.complete ? "" : ", incomplete"}${request.cause ? `, most of all ${request.cause}` : ""}`;
  let chosen = -1;

  function choose(index) {
    chosen = clamp(index, 0, dots.length - 1);
    furnish(ring, { cx: dots[chosen].x, cy: dots[chosen].y, r: 6 }, []);
    return describe(dots[chosen]);
  }

  function nearest(atX, atY) {
    const distances = dots.map((dot) => Math.hypot(dot.x - atX, dot.y - atY));
    return distances.indexOf(smallest(distances));
  }

  function onkeydown(event) {
    const next = { ArrowRight: chosen + 1, ArrowLeft: chosen - 1, Home: 0, End: dots.length - 1 }[event.key];
    if (event.key === "Enter" && chosen >= 0) openRequest(dots[chosen].request);
    else if (next !== undefined) spoken.textContent = choose(next);
    else return;
    event.preventDefault();
  }

  function onclick(event) {
    const box = event.currentTarget.getBoundingClientRect();
    choose(nearest(event.clientX - box.left, event.clientY - box.top));
    openRequest(dots[chosen].request);
  }

  const handlers = dots.length ? { onkeydown, onclick, tip: (atX, atY) => choose(nearest(atX, atY)) } : {};
  return [
    svg("svg", { class: "latency clickable", width, height, tabindex: 0, role: "application", "data-key": "latency", "aria-label": "Latency over time", ...handlers },
      timeAxis(0, data.duration_ms, x, MARGIN.top, bottom),
      valueAxis(values, y, width, duration),
      bandAndCurve(latency.p50_ms, latency.p95_ms, latency.p50_ms, (i) => x(((i + 0.5) * data.duration_ms) / latency.p50_ms.length), y),
      dots.map((dot) => svg("circle", { class: `dot ${dot.request.complete ? dot.request.kind ?? "unexplained" : "incomplete"}`, cx: dot.x, cy: dot.y, r: dots.length > 300 ? 2.2 : 3.4 })),
      ring),
    html("div", { class: "legend" }, "A dot has the colour of its largest part:", KINDS.map((kind) => kindLabel(kind)),
      dots.some((dot) => !dot.request.complete) && kindLabel("incomplete", "incomplete, at the top")),
    spoken,
  ];
}

function laneChart({ lanes, duration_ms: totalMs }, width) {
  const left = Math.min(250, width / 3);
  const right = width - 56;
  const pitch = lanes.length > 40 ? 14 : 24;
  const x = (ms) => left + (ms / totalMs) * (right - left);

  function lane({ stage, process, command, busy }, row) {
    const step = (right - left) / busy.length;
    const top = row * pitch;
    const bars = busy.map((share, i) => (share ? `M${(left + i * step).toFixed(1)} ${top + pitch - 2}v${(-(pitch - 4) * share) / 100}h${step.toFixed(2)}V${top + pitch - 2}Z` : ""));
    const tip = (atX) => [stage, process, command, atX >= left && atX < right && `${busy[Math.floor((atX - left) / step)]} % busy at ${duration(((atX - left) / (right - left)) * totalMs)}`].filter(Boolean).join("\n");
    return svg("g", { tip },
      svg("rect", { y: top, width, height: pitch, fill: "transparent" }),
      svg("text", { y: top + pitch - 5 }, fitted(`${stage ?? ""}, ${process}`.replace(/^, /, ""), left - 8)),
      svg("line", { class: "rule", x1: left, x2: right, y1: top + pitch - 2, y2: top + pitch - 2 }),
      svg("path", { class: "filled", d: bars.join("") }),
      svg("text", { class: "soft", x: width, y: top + pitch - 5, "text-anchor": "end" }, percent(sum(busy) / busy.length / 100)));
  }

  return svg("svg", { class: "lanes", width, height: lanes.length * pitch + MARGIN.bottom, role: "img", "aria-label": "How busy each process was" },
    timeAxis(0, totalMs, x, 0, lanes.length * pitch), lanes.map(lane));
}

function compact(value) {
  const power = Math.floor(Math.log10(Math.abs(value) || 1) / 3);
  if (power < -1 || power > 5) return value.toExponential(0);
  return power < 1 ? String(Number(value.toPrecision(3))) : `${Number((value / 1e3 ** power).toPrecision(3))} ${" kMGTP"[power]}`;
}

/* A gauge holds its value, so one that was set only once is still a line. */
function heldToTheEnd(values) {
  const set = values.filter((value) => value !== null);
  return set.length === 1 ? [...values.slice(0, -1), set[0]] : values;
}

function gaugeChart(gauge, totalMs, width) {
  const height = 120;
  const bottom = height - MARGIN.bottom;
  const least = Math.min(0, smallest(gauge.min));
  const most = Math.max(greatest(gauge.max), least < 0 ? 0 : -Infinity) || (least < 0 ? 0 : 1);
  const across = width - MARGIN.left - MARGIN.right;
  const y = (value) => bottom - ((value / 2 - least / 2) / (most / 2 - least / 2)) * (bottom - MARGIN.top);
  const tip = (atX) => {
    const slice = Math.floor(((atX - MARGIN.left) / across) * gauge.mean.length);
    return (gauge.mean[slice] ?? null) !== null && `${grouped(gauge.mean[slice])}, from ${grouped(gauge.min[slice])} to ${grouped(gauge.max[slice])}`;
  };
  return html("div", null,
    html("h3", null, gauge.name, html("span", { class: "soft" }, ` ${gauge.stage}, ${gauge.process}`)),
    svg("svg", { width, height, tip, role: "img", "aria-label": `From ${grouped(smallest(gauge.min))} to ${grouped(greatest(gauge.max))}` },
      timeAxis(0, totalMs, (ms) => MARGIN.left + (ms / totalMs) * across, MARGIN.top, bottom),
      valueAxis(ticks(least, most, 3), y, width, compact),
      bandAndCurve(gauge.min, gauge.max, heldToTheEnd(gauge.mean), (i) => MARGIN.left + ((i + 0.5) * across) / gauge.mean.length, y)));
}
