// The monitor's plots of each column's recent values against those of training.

import { element, percent } from "./dom.js";
import { aside, folded, legend, paragraph, section } from "./monitor-parts.js";
import { counted } from "./wording.js";

const TITLE = "Changes since training";
const MEASURES = { length: "Length in characters", unknown_words: "Share of words that training never saw" };
const MOST_PLOTS = 12;

export function driftSection({ profile, window, drift, prediction_drift: ofPredictions }) {
  if (!profile) {
    return section(TITLE, paragraph("This version holds no profile of its training data. Train or import it again to get one."));
  }
  const recent = `${counted(window.rows, "row")} in the last ${counted(window.hours, "hour")}`;
  if (ofPredictions.histograms.every(({ bins }) => bins.every(({ live }) => live === null))) {
    return section(TITLE, paragraph(`There have been ${recent}, which is too few to compare with training.`));
  }
  const all = [...drift, { ...ofPredictions, feature: "The model's predictions" }];
  const changed = all.filter(({ drifted }) => drifted);
  const said = changed.length ? "The columns that weigh most in the model come first." : "Nothing has changed significantly.";
  const keys = legend([["other", "training"], ["up", "now"], ["down", "now, and changed"]]);
  return section(
    TITLE,
    aside(`From ${recent}. ${said}`),
    ...(changed.length ? [keys, plots(changed.slice(0, MOST_PLOTS))] : []),
    more("more that changed", changed.slice(MOST_PLOTS), keys),
    more("that did not change", all.filter(({ drifted }) => !drifted), keys),
  );
}

/** Plots that are drawn only when asked for, since a model may have hundreds of columns. */
function more(title, columns, keys) {
  if (!columns.length) return "";
  const details = folded(`${columns.length} ${title}`);
  details.addEventListener("toggle", () => details.append(keys.cloneNode(true), plots(columns)), { once: true });
  return details;
}

const plots = (columns) => element("div", { className: "pairs" }, ...columns.map(plot));

function plot({ feature, change, histograms }) {
  const parts = histograms.flatMap(({ measure, bins }) => [measure in MEASURES ? aside(MEASURES[measure]) : "", pairedBars(bins)]);
  return element("figure", {}, element("h3", {}, feature), change ? paragraph(change) : "", ...parts);
}

function pairedBars(bins) {
  const shown = bins.filter(({ training, live }) => training > 0 || live !== 0);
  const reach = Math.max(...shown.flatMap(({ training, live }) => [training, live]));
  const bar = (className, title, share) => {
    const length = element("i", { role: "img", ariaLabel: title });
    length.style.setProperty("--length", share / reach);
    return element("span", { className, title }, length, share === null ? "a few rows" : percent(share));
  };
  const entries = shown.flatMap(({ label, training, live, drifted }) => [
    element("dt", { className: drifted ? "changed" : "" }, label),
    element("dd", {}, bar("other", "training", training), bar(drifted ? "down" : "up", "now", live)),
  ]);
  return element("dl", { className: "bins" }, ...entries);
}
