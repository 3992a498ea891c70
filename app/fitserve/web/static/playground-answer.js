// Shows an answer: the prediction, the probabilities, and what each column and word contributed.

import { amount, byId, element, percent, scaledTo } from "./dom.js";
import { classTitle, saysNothing } from "./wording.js";

const MOST_BARS = 8;
const MOST_REASONS = 3;
const side = (value) => (value < 0 ? "down" : "up");

export function showAnswer(model, row, options, answer) {
  const classes = Object.entries(answer.probabilities ?? {});
  const label = model.classes ? spelling(answer.prediction, classes) : amount(answer.prediction, 4);
  const sureness = "probability" in answer ? `${percent(answer.probability)} probable` : "";
  const target = model.target && (!model.classes || saysNothing(label)) ? `${model.target}:` : "";
  byId("target").textContent = target;
  byId("prediction").textContent = label;
  byId("sureness").textContent = sureness;
  byId("glance").replaceChildren(`${target} `, element("strong", {}, label), ` ${sureness}`);
  byId("rule").textContent = options.interval
    ? range(options.interval, answer)
    : rule(model, classes, options.threshold ?? model.threshold);
  showProbabilities(classes, label);
  if (!answer.contributions) return;

  byId("against").textContent = model.classes ? "against" : "lowers";
  byId("towards").textContent = model.classes ? `for ${classTitle(model, label)}` : "raises";
  byId("reasons").textContent = reasons(model, answer);
  const texts = answer.contributions.filter(({ words, feature }) => words && row[feature]);
  byId("texts").replaceChildren(...texts.map((text) => marked(row[text.feature], text.words)));
  showContributions(answer.contributions);
  const total = answer.score - answer.baseline;
  const written = scaledTo(Math.max(Math.abs(total), Math.abs(answer.score) / 10));
  byId("sum").textContent =
    `Baseline ${written(answer.baseline)} ${total < 0 ? "−" : "+"} ${written(Math.abs(total))} ` +
    `from this row = ${model.classes ? "score " : ""}${written(answer.score)}`;
}

function range(level, { lower, upper, remarks }) {
  const rough = remarks.some(({ code }) => code === "extrapolated") ? " Few rows went into that estimate." : "";
  return `The true value is between ${amount(lower, 4)} and ${amount(upper, 4)}, ${100 * level}% of the time.${rough}`;
}

/** Only what speaks for the answer, as `?reasons=` gives it, but with no further request. */
function reasons(model, { contributions, score, baseline }) {
  const way = model.classes || score >= baseline ? 1 : -1;
  const parts = loneWords(contributions) ?? contributions;
  const names = parts
    .filter(({ contribution }) => way * contribution > 0)
    .slice(0, MOST_REASONS)
    .map((part) => (part.word ? `“${part.word}”` : part.feature));
  const subject = model.classes ? "this answer" : `a value ${way > 0 ? "above" : "below"} the usual`;
  return names.length
    ? `What speaks most for ${subject}: ${new Intl.ListFormat("en-GB").format(names)}.`
    : "Nothing in this row speaks for the answer more than in a usual row.";
}

/** A lone text column would be one bar that says nothing, so its words take its place. */
const loneWords = (contributions) => (contributions.length === 1 ? contributions[0].words : undefined);

/** Why the answer need not be the likelier class. */
function rule(model, classes, threshold) {
  if (classes.length !== 2 || threshold === null || threshold === 0.5) return "";
  const positive = spelling(model.positive_class, classes);
  const [name, chance] = [classTitle(model, positive), percent(new Map(classes).get(positive))];
  return `The answer is ${name} whenever that is at least ${percent(threshold)} probable. Here it is ${chance}.`;
}

/** A label as the server spells it in keys: JavaScript reads the label 1.0 as 1. */
function spelling(label, classes) {
  const same = (key) => (typeof label === "number" ? Number(key) === label : key === String(label));
  return classes.map(([key]) => key).find(same) ?? String(label);
}

function showProbabilities(classes, predicted) {
  const many = classes.length > MOST_BARS;
  const shown = many ? classes.toSorted((a, b) => b[1] - a[1]).slice(0, MOST_BARS) : classes;
  const bars = shown.map(([name, probability]) => ({
    name,
    figure: percent(probability),
    length: probability,
    kind: name === predicted ? "up" : "other",
  }));
  showBars(byId("probabilities"), bars);
}

function showContributions(contributions) {
  const words = loneWords(contributions);
  const parts = words || contributions;
  const shown = parts.slice(0, MOST_BARS).map((part) => ({
    name: part.word ?? part.feature,
    detail: words || part.words ? "" : String(part.value ?? "missing"),
    size: part.contribution,
  }));
  const sum = (list) => list.reduce((total, part) => total + part.contribution, 0);
  const rest = sum(contributions) - sum(parts.slice(0, MOST_BARS));
  if (parts.length > MOST_BARS || Math.abs(rest) > 0.005) {
    shown.push({ name: "", detail: "all the rest", size: rest });
  }
  const reach = Math.max(0, ...shown.map(({ size }) => Math.abs(size))) || 1;
  const bars = shown.map(({ size, ...names }) => ({
    ...names,
    figure: scaledTo(reach)(size, "exceptZero"),
    length: Math.abs(size) / reach / 2,
    kind: side(size),
  }));
  showBars(byId("contributions"), bars);
}

/** The list's items are reused, so that a bar glides to its new length. */
function showBars(list, bars) {
  while (list.children.length > bars.length) list.lastChild.remove();
  while (list.children.length < bars.length) {
    const track = element("span", { className: "track" }, element("i"));
    list.append(element("li", {}, element("span"), track, element("span")));
  }
  bars.forEach(({ name, detail = "", figure, length, kind }, position) => {
    const [label, track, number] = list.children[position].children;
    label.replaceChildren(name, " ", element("span", { className: "aside" }, detail));
    track.firstChild.className = kind;
    track.firstChild.style.width = `${100 * length}%`;
    number.textContent = figure;
  });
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
    const mark = element("mark", { className: side(weight), title }, found);
    mark.style.setProperty("--strength", `${8 + (42 * Math.abs(weight)) / reach}%`);
    paragraph.append(text.slice(done, index), mark);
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
