// What the monitor's sections are made of: cards, tables, legends and plots over time.

import { element } from "./dom.js";

const DAY = 86_400_000;

export const section = (title, ...parts) =>
  element("section", { className: "card", ariaLabel: title }, element("h2", {}, title), ...parts);
export const paragraph = (...parts) => element("p", {}, ...parts);
export const aside = (...parts) => element("p", { className: "aside" }, ...parts);
export const code = (text) => element("code", {}, text);
export const folded = (title, ...parts) => element("details", {}, element("summary", {}, title), ...parts);

/** `keys` are pairs of a tone and what it means. */
export function legend(keys) {
  const entries = keys.map(([className, text]) => element("span", { className }, text));
  return element("p", { className: "legend aside" }, ...entries);
}

export function table(headings, rows) {
  const line = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  const lines = [line("th", headings), ...rows.map((cells) => line("td", cells))];
  return element("div", { className: "scroll" }, element("table", {}, ...lines));
}

export const startOf = (period) => Date.parse(period.start);
export const endOf = (period) => startOf(period) + 1000 * period.seconds;

/** A moment in the reader's own time zone. */
export function moment(time, withClock = true) {
  const clock = withClock ? { hour: "2-digit", minute: "2-digit" } : { year: "numeric" };
  return new Date(time).toLocaleString("en-GB", { day: "numeric", month: "short", ...clock });
}

export function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

export const tooltip = (text) => shape("title", {}, text);

/**
 * A plot between two times, tall enough for the values. `draw(x, y)` gives its shapes, where `x` and
 * `y` turn a time and a value into a percentage of the width and the height. `ends` may name the two times.
 */
export function timePlot({ title, from, to, ends, values, written, least }, draw) {
  const ticks = roundSteps(Math.min(...values), Math.max(...values), least);
  const x = (time) => (100 * (time - from)) / (to - from);
  const y = (value) => (100 * (ticks.at(-1) - value)) / (ticks.at(-1) - ticks[0]);
  const levels = ticks.flatMap((tick) => [
    shape("line", { class: "grid", x1: 0, x2: "100%", y1: `${y(tick)}%`, y2: `${y(tick)}%` }),
    shape("text", { x: -8, y: `${y(tick)}%`, dy: "0.35em", "text-anchor": "end" }, written(tick)),
  ]);
  const [first, last] = ends ?? [from, to].map((time) => moment(time, to - from < 7 * DAY));
  const end = (name, x, anchor) => shape("text", { x, y: "100%", dy: "1.6em", "text-anchor": anchor }, String(name));
  const parts = [...levels, end(first, 0, "start"), end(last, "100%", "end"), ...draw(x, y)];
  return shape("svg", { class: "plot", role: "img", "aria-label": title }, ...parts);
}

/** A few round values that reach from below `low` to above `high`, at least `least` apart. */
function roundSteps(low, high, least = 0) {
  const rough = Math.max((high - low || Math.abs(high) || 1) / 4, least);
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((times) => unit * times >= rough);
  const first = Math.floor(low / step);
  const count = Math.max(Math.ceil(high / step) - first, 1);
  return Array.from({ length: count + 1 }, (_, at) => Number(((first + at) * step).toPrecision(12)));
}
