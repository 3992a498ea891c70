// What the monitor's sections are made of: cards, folded parts and tables.

import { byId, element } from "./dom.js";

export const section = (title, ...parts) =>
  element("section", { key: title, className: "card", ariaLabel: title }, element("h2", {}, title), ...parts);

/** `contents()` is drawn only while the reader has it open, since a model may have hundreds of columns. */
export function folded(id, title, contents) {
  const open = byId(id)?.open ?? false;
  return element("details", { id, open }, element("summary", {}, title), ...(open ? contents() : []));
}

export function table(headings, rows) {
  const line = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  const lines = [line("th", headings), ...rows.map((cells) => line("td", cells))];
  return element("div", { className: "scroll" }, element("table", {}, ...lines));
}

export const startOf = (period) => Date.parse(period.start);
export const endOf = (period) => startOf(period) + 1000 * period.seconds;
