// How the pages write numbers, and name classes, metrics and whom a score is for.

import { byId, element } from "./dom.js";

/** A share, never rounded to none or all when it is neither. */
export function percent(share) {
  if (share > 0 && share < 0.0005) return "<0.1%";
  if (share >= 0.9995 && share < 1) return ">99.9%";
  return `${(100 * share).toFixed(1)}%`;
}

export const isExtreme = (value) => Math.abs(value) >= 1e15 || (value !== 0 && Math.abs(value) < 1e-5);

export function amount(value, digits = 3, signDisplay = "negative") {
  const precision = Math.abs(value) >= 10 ** digits && !isExtreme(value)
    ? { maximumFractionDigits: 0 }
    : { maximumSignificantDigits: digits };
  const notation = isExtreme(value) ? "scientific" : "standard";
  return value.toLocaleString("en", { ...precision, notation, signDisplay }).replace("-", "−");
}

/** Writes numbers with the same decimals: as many as give the largest of them three digits. */
export function scaledTo(largest) {
  const decimals = 2 - Math.floor(Math.log10(Math.abs(largest) || 1));
  return (value, signDisplay = "negative") => {
    if (decimals > 6 || decimals < -12) return amount(value, 3, signDisplay);
    const places = Math.max(decimals, 0);
    const options = { minimumFractionDigits: places, maximumFractionDigits: places, signDisplay };
    return value.toLocaleString("en", options).replace("-", "−");
  };
}

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const joined = (parts) => new Intl.ListFormat("en-GB").format(parts);

/** A moment in the reader's own time zone. */
export function moment(time, withClock = true) {
  const clock = withClock ? { hour: "2-digit", minute: "2-digit" } : { year: "numeric" };
  return new Date(time).toLocaleString("en-GB", { day: "numeric", month: "short", ...clock });
}

/** The report's own table: each metric's `name` and `meaning`, and whether it is a `share` or a `loss`. */
export const METRICS = JSON.parse(byId("metric-table").textContent);

/** A loss has no scale of its own, so it gets the decimals that suit `like`. */
export function metricFigure(key, value, like = value) {
  const { share, loss } = METRICS[key];
  return share ? percent(value) : scaledTo(loss ? like : 0.5)(value);
}

/** A class such as 0 or Yes needs the target's name to mean a thing. */
export const saysNothing = (label) => /^([-+.\d]+|.|yes|no|true|false)$/iu.test(label);

export const classTitle = ({ target }, label) =>
  target && saysNothing(label) ? `“${target}: ${label}”` : `“${label}”`;

export const metricMeaning = (key, model) =>
  model.positive_class === null ? METRICS[key].meaning : METRICS[key].ofClass.replace("{positive}", () => classTitle(model, model.positive_class));

/** An entry in a row of headline figures. */
export const figure = (name, value) => element("div", {}, element("dt", {}, name), element("dd", {}, value));
