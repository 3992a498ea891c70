// How the pages name classes, metrics and whom a score is for. The report words them alike.

import { element, percent, scaledTo } from "./dom.js";

const fraction = scaledTo(0.5);
const ownScale = (value) => scaledTo(value)(value);

/** Each metric's name, its meaning, and how its value is written. */
export const METRICS = {
  cost: { name: "Cost per row", meaning: "of its mistakes, in false alarms", written: ownScale },
  accuracy: { name: "Accuracy", meaning: "rows that it gets right", written: percent },
  recall: { name: "Recall", meaning: "cases that it finds", written: percent },
  precision: { name: "Precision", meaning: "finds that are right", written: percent },
  f1: { name: "F1", meaning: "recall and precision in one", written: fraction },
  roc_auc: { name: "ROC AUC", meaning: "how well it ranks rows", written: fraction },
  average_precision: { name: "Average precision", meaning: "how well it ranks the rare class", written: fraction },
  deviance: { name: "Deviance", meaning: "error of a count or an amount", written: ownScale },
  actual_to_expected: { name: "Actual / expected", meaning: "outcomes over predictions, in total", written: fraction },
  mase: { name: "MASE", meaning: "error over a series' usual change in a season", written: fraction },
  r2: { name: "R²", meaning: "variance that it explains", written: fraction },
  mae: { name: "MAE", meaning: "mean size of its errors", written: ownScale },
  rmse: { name: "RMSE", meaning: "error, with large ones weighing more", written: ownScale },
};

/** A class such as 0 or Yes needs the target's name to mean a thing. */
export const saysNothing = (label) => /^([-+.\d]+|.|yes|no|true|false)$/iu.test(label);

export const classTitle = ({ target }, label) =>
  target && saysNothing(label) ? `“${target}: ${label}”` : `“${label}”`;

export function audience({ validation }) {
  if (validation?.kind === "group") return `${validation.time ? "later rows of " : ""}new values of “${validation.column}”`;
  return validation?.kind === "time" ? "later rows" : "rows like its data";
}

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** An entry in a row of headline figures. */
export const figure = (name, value, title = "") =>
  element("div", { title }, element("dt", {}, name), element("dd", {}, value));
