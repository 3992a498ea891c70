// The monitor's plots of each column's recent values against those of training.

import { aside, element, paragraph } from "./dom.js";
import { folded, section } from "./monitor-parts.js";
import { legend } from "./plots.js";
import { counted, percent } from "./wording.js";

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
  const all = [...drift, { ...ofPredictions, feature: "The model's predictions", weight: 0 }];
  const changed = all.filter(({ drifted }) => drifted);
  const said = changed.length ? "The columns of most influence come first." : "Nothing has changed significantly.";
  return section(
    TITLE,
    aside(`From ${recent}. ${said}`),
    ...(changed.length ? plots(changed.slice(0, MOST_PLOTS)) : []),
    more("changed", "more that changed", changed.slice(MOST_PLOTS)),
    more("unchanged", "that did not change", all.filter(({ drifted }) => !drifted)),
  );
}

const more = (id, title, columns) => (columns.length ? folded(id, `${columns.length} ${title}`, () => plots(columns)) : "");

const plots = (columns) => [
  legend([["other", "training"], ["up", "now"], ["down", "now, and changed"]]),
  element("div", { className: "pairs" }, ...columns.map(plot)),
];

function plot({ feature, weight, change, histograms }) {
  const parts = histograms.flatMap(({ measure, bins }) => [measure in MEASURES ? aside(MEASURES[measure]) : "", pairedBars(bins)]);
  const influence = weight ? aside(`${percent(weight)} of all influence`) : "";
  return element("figure", { key: feature }, element("h3", {}, feature), influence, change ? paragraph(change) : "", ...parts);
}

function pairedBars(bins) {
  const shown = bins.filter(({ training, live }) => training > 0 || live !== 0);
  const reach = Math.max(...shown.flatMap(({ training, live }) => [training, live]));
  const bar = (className, title, share) => {
    const length = element("i", { role: "img", ariaLabel: title, style: `--length: ${share / reach}` });
    return element("span", { className, title }, length, share === null ? "a few rows" : percent(share));
  };
  const entries = shown.flatMap(({ label, training, live, drifted }) => [
    element("dt", { className: drifted ? "changed" : "" }, label),
    element("dd", {}, bar("other", "training", training), bar(drifted ? "down" : "up", "now", live)),
  ]);
  return element("dl", { className: "bins" }, ...entries);
}
