/* Makes elements and spells figures. Text only ever becomes a text node, never markup. */
const KINDS = ["queueing", "work", "transfer", "unexplained"];

function furnish(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (value === null || value === undefined || value === false) continue;
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(node.style, value);
    else if (name === "tip") node.tip = value;
    else node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) {
    if (child !== null && child !== undefined && child !== false) node.append(child);
  }
  return node;
}

const html = (tag, attributes, ...children) =>
  furnish(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  furnish(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const grouped = (number) => number.toLocaleString("en-US", { maximumFractionDigits: 3 });
const counted = (count, one, many = `${one}s`) => `${grouped(count)} ${count === 1 ? one : many}`;
const percent = (share) => `${(100 * share).toFixed(share > 0 && share < 0.1 ? 1 : 0)} %`;
const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
const sum = (values) => values.reduce((total, value) => total + value, 0);
const greatest = (values) => values.reduce((a, b) => (b !== null && b > a ? b : a), -Infinity);
const smallest = (values) => values.reduce((a, b) => (b !== null && b < a ? b : a), Infinity);

function duration(ms) {
  if (ms === null || ms === undefined) return "–";
  const size = Math.abs(ms);
  const [value, unit] =
    size >= 999.5 ? [ms / 1e3, "s"] : size >= 0.9995 || !size ? [ms, "ms"] : [ms * 1e3, "µs"];
  return `${Math.abs(value) >= 99.95 || !value ? grouped(Math.round(value)) : value.toPrecision(3)} ${unit}`;
}

/* Cut in the middle, since names tend to differ at their ends. */
function fitted(text, width) {
  const room = Math.floor(width / 6.9);
  const letters = [...text];
  if (letters.length <= room) return text;
  if (room < 4) return "";
  const tail = Math.floor((room - 1) / 3);
  return `${letters.slice(0, room - 1 - tail).join("")}…${letters.slice(-tail).join("")}`;
}

function ticks(least, most, wanted) {
  const rough = (most - least) / Math.max(wanted, 1);
  if (!(rough > 0 && rough < 1e307)) return [least];
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.999);
  const first = Math.ceil(least / step);
  return Array.from({ length: Math.floor(most / step) - first + 1 }, (_, i) => (first + i) * step);
}

/* Labels keep the digits that tell neighbours apart, however far one has zoomed in. */
function timeAxis(fromMs, toMs, x, top, bottom) {
  const values = ticks(fromMs, toMs, (x(toMs) - x(fromMs)) / 110);
  const size = Math.max(Math.abs(fromMs), Math.abs(toMs));
  const [scale, unit] = size >= 2000 ? [1e3, "s"] : size >= 2 ? [1, "ms"] : [1e-3, "µs"];
  return values.map((ms) => [
    svg("line", { class: "grid", x1: x(ms), x2: x(ms), y1: top, y2: bottom }),
    svg("text", { class: "soft", x: x(ms), y: bottom + 14, "text-anchor": "middle" },
      `${Number((ms / scale).toPrecision(11))} ${unit}`),
  ]);
}

const kindLabel = (kind, text = kind) => html("span", { class: `kind ${kind}` }, text);

function splitBar(times) {
  const total = sum(KINDS.map((kind) => times[kind]));
  if (!(total > 0)) return null;
  return [
    html("div", { class: "split", "aria-hidden": "true" },
      KINDS.filter((kind) => times[kind] > 0).map((kind) =>
        html("i", { class: kind, style: { flexGrow: (100 * times[kind]) / total } }))),
    html("div", { class: "legend" },
      KINDS.map((kind) => kindLabel(kind, `${kind} ${percent(times[kind] / total)}`))),
  ];
}

function timesByKind(rows, key) {
  const times = Object.fromEntries(KINDS.map((kind) => [kind, 0]));
  for (const row of rows) times[row.kind] += row[key];
  return times;
}

function showTip(text, x, y) {
  const tip = document.getElementById("tip");
  tip.hidden = !text;
  if (!text) return;
  /* An open dialog covers all that is not inside it. */
  (document.querySelector("dialog[open]") ?? document.body).append(tip);
  tip.textContent = text;
  tip.style.left = `${clamp(x + 14, 0, innerWidth - tip.offsetWidth - 8)}px`;
  tip.style.top = `${y + 18 + tip.offsetHeight > innerHeight ? y - tip.offsetHeight - 8 : y + 18}px`;
}

/* A tip is text, or a function from the pointer's place within its element to text. */
document.addEventListener("pointermove", (event) => {
  let node = event.target;
  while (node && !node.tip) node = node.parentNode;
  const box = node?.getBoundingClientRect();
  const text = typeof node?.tip === "function"
    ? node.tip(event.clientX - box.left, event.clientY - box.top) : node?.tip;
  showTip(text, event.clientX, event.clientY);
});
document.addEventListener("scroll", () => showTip(null), true);
