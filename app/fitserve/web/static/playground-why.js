// Shows an explanation: what each column and word contributed, and what the model worked out itself.

import { aside, byId, code, element, render, setText } from "./dom.js";
import { MOST_BARS, bar } from "./playground-answer.js";
import { amount, joined, scaledTo } from "./wording.js";

const MOST_REASONS = 3;
const side = (value) => (value < 0 ? "down" : "up");
const shown = (value) => (typeof value === "number" && String(value).length > 9 ? amount(value, 6) : String(value ?? "missing"));

/** `subject` is the class or label that it is for. Without one, it is for a value. */
export function showExplanation(model, row, answer, subject) {
  const { contributions, score, baseline } = answer;
  setText("against", subject ? "against" : "lowers");
  setText("towards", subject ? `for ${subject}` : "raises");
  setText("reasons", reasons(answer, subject));
  const texts = contributions.filter(({ words, feature }) => words && row[feature]);
  render(byId("texts"), ...texts.map((text) => marked(row[text.feature], text.words)));
  render(byId("contributions"), ...bars(contributions, model.embeddings ? "its meaning, and all the rest" : "all the rest"));
  const written = scaledTo(Math.max(Math.abs(score - baseline), Math.abs(score) / 10));
  const what = subject ? `score for ${subject}` : "prediction";
  setText("sum", `An average row's ${what} is ${written(baseline)}, and these bring it to ${written(score)}.`);
}

/** The derived and looked-up columns. An explanation gives the values of those that are public. */
export function showAdded({ added, about }, contributions = []) {
  const roles = new Map(Object.entries(about.fields));
  const entries = added.map(({ name, formula, key }) => {
    const own = contributions.find(({ feature }) => feature === name);
    const origin = formula === null ? [`is looked up by “${key}”`] : ["= ", code(formula), own ? ` = ${shown(own.value)}` : ""];
    return element("li", {}, element("b", {}, name), " ", ...origin, roles.has(name) ? aside(roles.get(name)) : "");
  });
  byId("added-panel").hidden = !added.length;
  render(byId("added"), ...entries);
}

/** Only what speaks for the answer, as `?reasons=` gives it, but with no further request. */
function reasons({ contributions, score, baseline, label }, subject) {
  const way = subject || score >= baseline ? 1 : -1;
  const names = (loneWords(contributions) ?? contributions)
    .filter(({ contribution }) => way * contribution > 0)
    .slice(0, MOST_REASONS)
    .map((part) => (part.word ? `“${part.word}”` : part.feature));
  const what = label ? subject : subject ? "this answer" : `a value ${way > 0 ? "above" : "below"} the usual`;
  return names.length
    ? `What speaks most for ${what}: ${joined(names)}.`
    : `Nothing in this row speaks for ${what} more than in a usual row.`;
}

/** A lone text column would be one bar that says nothing, so its words take its place. */
const loneWords = (contributions) => (contributions.length === 1 ? contributions[0].words : undefined);

function bars(contributions, restTitle) {
  const words = loneWords(contributions);
  const parts = words ?? contributions;
  const strongest = parts.slice(0, MOST_BARS).map((part) => ({
    name: part.word ?? part.feature,
    detail: words || part.words ? "" : shown(part.value),
    size: part.contribution,
  }));
  const sum = (list) => list.reduce((total, part) => total + part.contribution, 0);
  const rest = sum(contributions) - sum(parts.slice(0, MOST_BARS));
  if (parts.length > MOST_BARS || Math.abs(rest) > 0.005) strongest.push({ name: "", detail: restTitle, size: rest });
  const reach = Math.max(0, ...strongest.map(({ size }) => Math.abs(size))) || 1;
  return strongest.map(({ size, ...names }) =>
    bar({ ...names, figure: scaledTo(reach)(size, "exceptZero"), length: Math.abs(size) / reach / 2, tone: side(size) }),
  );
}

/** The text, with each word that weighed tinted by how much and which way. */
function marked(text, words) {
  const paragraph = element("p", { className: "marked", dir: "auto" });
  const weights = new Map(words.map(({ word, contribution }) => [word, contribution]));
  const reach = Math.max(...[...weights.values()].map(Math.abs));
  let done = 0;
  for (const { 0: found, index } of reach > 0 ? text.matchAll(anyOf(words)) : []) {
    const weight = weights.get(found);
    const title = amount(weight, 3, "exceptZero");
    const style = `--strength: ${8 + (42 * Math.abs(weight)) / reach}%`;
    paragraph.append(text.slice(done, index), element("mark", { className: side(weight), title, style }, found));
    done = index + found.length;
  }
  paragraph.append(text.slice(done));
  return paragraph;
}

/** Matches the words whole, the longest first. Scripts without spaces have no edges to keep. */
function anyOf(words) {
  const letter = String.raw`[[\p{L}\p{N}_]--[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]]`;
  const edge = `(?:(?<!${letter})|(?!${letter}))`;
  const choices = words
    .map(({ word }) => word)
    .toSorted((a, b) => b.length - a.length)
    .map((word) => word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&"));
  return new RegExp(`${edge}(?:${choices.join("|")})${edge}`, "gv");
}
