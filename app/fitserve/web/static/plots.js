// Plots over time. They place everything by percentages, so that text keeps its size on a phone.

import { element, withAttributes } from "./dom.js";
import { moment } from "./wording.js";

const DAY = 86_400_000;

export function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  made.append(...children);
  return withAttributes(made, attributes);
}

export const tooltip = (text) => shape("title", {}, text);

export const segment = (kind, [x1, y1], [x2, y2]) =>
  shape("line", { class: kind, x1: `${x1}%`, y1: `${y1}%`, x2: `${x2}%`, y2: `${y2}%` });

export const dot = ([x, y], r, said) => shape("circle", { cx: `${x}%`, cy: `${y}%`, r }, tooltip(said));

/** `keys` are pairs of a tone and what it means. */
export function legend(keys) {
  const entries = keys.map(([className, text]) => element("span", { className }, text));
  return element("p", { className: "legend aside" }, ...entries);
}

/**
 * A plot between two times, tall enough for the values. `draw(x, y)` gives its shapes, where `x` and
 * `y` turn a time and a value into a percentage of the width and the height. `ends` may name the two times.
 */
export function timePlot({ title, from, to, ends, values, written, least }, draw) {
  const ticks = roundSteps(Math.min(...values), Math.max(...values), least);
  const x = (time) => (100 * (time - from)) / (to - from);
  const y = (value) => (100 * (ticks.at(-1) - value)) / (ticks.at(-1) - ticks[0]);
  const levels = ticks.flatMap((tick) => [
    segment("grid", [0, y(tick)], [100, y(tick)]),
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
