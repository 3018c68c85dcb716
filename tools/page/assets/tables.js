/* Sortable tables, which remember their order when a live page is drawn again. */
const FIRST_ROWS = 15;
const BINS_PER_OCTAVE = 3;
const tableStates = new Map();

const columnTitle = (key) => key.replace(/_ms$/, "").replaceAll("_", " ");

function spellCell(key, value) {
  if (value === null || value === undefined) return "–";
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (typeof value === "object") return JSON.stringify(value);
  if (typeof value === "string") return key === "kind" && KINDS.includes(value) ? kindLabel(value) : value;
  if (key.endsWith("_ms")) return duration(value);
  if (key.endsWith("_ns")) return new Date(value / 1e6).toLocaleString();
  if (key.endsWith("share")) return percent(value);
  return key === "pid" || key === "tid" ? String(value) : grouped(value);
}

const collator = new Intl.Collator("en", { numeric: true });

function sortedRows(rows, { key, sign }) {
  if (!key) return rows;
  const isMissing = (row) => row[key] === null || row[key] === undefined;
  return [...rows].sort((a, b) =>
    isMissing(a) - isMissing(b) ||
    sign * (typeof a[key] === "number" ? a[key] - b[key] : collator.compare(a[key], b[key])));
}

/* A column is a key, or {key, title, draw}; one without a key is a picture, and does not sort. */
function table(name, rows, wanted) {
  const columns = wanted
    .map((column) => (typeof column === "string" ? { key: column } : column))
    .filter(({ key }) => !key || rows.some((row) => (row[key] ?? null) !== null))
    .map((column) => ({
      ...column,
      class: !column.key ? "drawn" : rows.some((row) => typeof row[column.key] === "number") ? "number" : null,
    }));
  if (!tableStates.has(name)) tableStates.set(name, { shown: FIRST_ROWS });
  const state = tableStates.get(name);
  const holder = html("div", { "data-table": name });

  function sortBy(column) {
    state.sign = state.key === column.key ? -state.sign : column.class ? -1 : 1;
    state.key = column.key;
    keepingFocus(draw);
  }

  function showMore() {
    state.shown *= 5;
    keepingFocus(draw);
  }

  function heading(column) {
    const title = column.title ?? columnTitle(column.key);
    const order = state.sign > 0 ? "ascending" : "descending";
    return html("th", { scope: "col", class: column.class, "aria-sort": column.key && state.key === column.key && order },
      column.key ? html("button", { type: "button", "data-key": `${name} ${column.key}`, onclick: () => sortBy(column) }, title) : title);
  }

  function cell(row, { key, draw: drawCell, class: className }) {
    const isLong = typeof row[key] === "string" && row[key].length > 30;
    return html("td", { class: className, tip: isLong && row[key] },
      drawCell ? drawCell(row) : spellCell(key, row[key]));
  }

  function draw() {
    const shown = sortedRows(rows, state).slice(0, state.shown);
    holder.replaceChildren(html("div", { class: "scroll" },
      html("table", { "aria-label": name },
        html("thead", null, html("tr", null, columns.map(heading))),
        html("tbody", null, shown.map((row) => html("tr", null, columns.map((column) => cell(row, column))))))));
    if (rows.length > shown.length) {
      holder.append(html("p", null,
        html("button", { type: "button", class: "link", "data-key": `${name} more`, onclick: showMore },
          `Show more (${grouped(shown.length)} of ${grouped(rows.length)})`)));
    }
  }

  draw();
  return holder;
}

function keepingFocus(redraw) {
  const key = document.activeElement?.dataset?.key;
  const offsets = [...document.querySelectorAll(".scroll")].map((node) => node.scrollLeft);
  redraw();
  document.querySelectorAll(".scroll").forEach((node, i) => { node.scrollLeft = offsets[i] ?? 0; });
  const same = [...document.querySelectorAll("[data-key]")].find((node) => node.dataset.key === key);
  same?.focus({ preventScroll: true });
}

const binStartMs = (bin) => 2 ** (bin / BINS_PER_OCTAVE) / 1e6;

/* All the histograms of a table share one logarithmic scale, so they can be compared by eye. */
function distributionColumn(rows) {
  const present = rows.map((row) => row.histogram).filter((histogram) => histogram?.counts.length);
  const first = smallest(present.map((histogram) => histogram.first));
  const end = greatest(present.map((histogram) => histogram.first + histogram.counts.length));
  const step = 150 / Math.max(end - first, 12);

  function draw({ histogram }) {
    if (!histogram?.counts.length) return null;
    const most = greatest(histogram.counts);
    const tip = (x) => {
      const bin = first + Math.floor(x / step);
      const count = histogram.counts[bin - histogram.first] ?? 0;
      return `${grouped(count)} from ${duration(binStartMs(bin))} to ${duration(binStartMs(bin + 1))}`;
    };
    return svg("svg", { width: 150, height: 20, tip, "aria-hidden": "true" },
      svg("line", { class: "rule", x1: 0, x2: 150, y1: 19.5, y2: 19.5 }),
      histogram.counts.map((count, i) => {
        const height = Math.max(1.5, (19 * count) / most);
        return count > 0 && svg("rect", {
          class: "filled", x: (histogram.first + i - first) * step, y: 20 - height,
          width: Math.max(step - 0.5, 1), height,
        });
      }));
  }

  return { title: present.length ? `${duration(binStartMs(first))} to ${duration(binStartMs(end))}` : "", draw };
}

function meterColumn(rows, key) {
  const most = greatest(rows.map((row) => row[key]));
  return {
    title: "",
    draw: (row) => html("i", { class: `meter ${row.kind}`, style: { width: `${(140 * row[key]) / most}px` } }),
  };
}
