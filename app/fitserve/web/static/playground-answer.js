// Shows an answer: a value with its interval, a class with the probabilities, or several labels.

import { byId, element, render, setText } from "./dom.js";
import { amount, classTitle, percent, saysNothing } from "./wording.js";

export const MOST_BARS = 8;
const LONG = 20; // Characters.

/** Returns whom an explanation of this answer is for, or nothing if that is a value. */
export function showAnswer(model, row, options, answer) {
  const { target = "", prediction, sureness = "", rule, bars = [], rest = [], subject } = KINDS[model.task](model, row, options, answer);
  setText("target", target && `${target}:`);
  setText("prediction", prediction);
  byId("prediction").classList.toggle("long", prediction.length > LONG);
  setText("sureness", sureness);
  render(byId("glance"), target && `${target}: `, element("strong", {}, prediction), ` ${sureness}`);
  setText("rule", rule);
  render(byId("probabilities"), ...bars.map(bar));
  byId("others").hidden = !rest.length;
  setText("others-title", `${rest.length} more`);
  render(byId("other-probabilities"), ...rest.map(bar));
  return subject;
}

function value({ target, exposure, about: { unit } }, row, { interval }, { prediction, lower, upper, remarks }) {
  const written = (number) => {
    const digits = amount(number, 4);
    if (/\p{Sc}/u.test(unit ?? "")) return digits.replace(/^−?/, (sign) => sign + unit).replace(/\.\d$/, "$&0");
    return unit ? `${digits}${unit === "%" ? "" : "\u00a0"}${unit}` : digits;
  };
  const over = exposure && typeof row[exposure] === "number" ? row[exposure] : null;
  const sentences = [
    over && over !== 1 && `That is a rate of ${written(prediction / over)} for each whole unit of “${exposure}”.`,
    interval && `The true value is between ${written(lower)} and ${written(upper)}, ${100 * interval}% of the time.`,
    remarks.some(({ code }) => code === "extrapolated") && "Few rows went into that estimate.",
  ];
  const sureness = over ? `expected when “${exposure}” is ${amount(over, 6)}` : "";
  return { target, prediction: written(prediction), sureness, rule: sentences.filter(Boolean).join(" ") };
}

function oneClass(model, _row, options, answer) {
  const classes = Object.entries(answer.probabilities ?? {});
  const label = spelling(answer.prediction, classes);
  const ranked = classes.length > MOST_BARS ? classes.toSorted((a, b) => b[1] - a[1]) : classes;
  const bars = ranked.map(([name, length]) => ({ name, length, figure: percent(length), tone: name === label ? "up" : "other" }));
  return {
    target: saysNothing(label) && model.target,
    prediction: label,
    sureness: "probability" in answer ? `${percent(answer.probability)} probable` : "",
    rule: thresholdRule(model, classes, options.threshold ?? model.threshold),
    bars: bars.slice(0, MOST_BARS),
    rest: bars.slice(MOST_BARS),
    subject: classTitle(model, label),
  };
}

/** The labels that are given come first, then the one that is explained, and then the likeliest. */
function severalLabels(model, _row, options, { prediction, probabilities, label }) {
  const bars = Object.entries(probabilities).map(([name, length]) => {
    const [mark, isGiven] = [options.threshold ?? model.thresholds[name], prediction.includes(name)];
    return { name, length, mark, isGiven, tone: isGiven ? "up" : "other", figure: percent(length), beside: `${isGiven ? "≥" : "<"} ${percent(mark)}` };
  });
  bars.sort((a, b) => b.isGiven - a.isGiven || (b.name === label && !b.isGiven) - (a.name === label && !a.isGiven) || b.length - a.length);
  const shown = Math.max(MOST_BARS, prediction.length + 1);
  return {
    target: model.target,
    prediction: prediction.join(", ") || "no label",
    rule: "A label is given when its probability reaches its threshold, which the tick marks.",
    bars: bars.slice(0, shown),
    rest: bars.slice(shown),
    subject: classTitle(model, label),
  };
}

const KINDS = { regression: value, classification: oneClass, multilabel: severalLabels };

/** Why the answer need not be the likelier class. */
function thresholdRule(model, classes, threshold) {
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

/** `length` and `mark` are shares of the track. A bar has no key, so that it glides to its new length. */
export function bar({ name, detail = "", length, mark, tone, figure, beside }) {
  const small = (text) => element("span", { className: "aside" }, text);
  const tick = mark === undefined ? "" : element("b", { style: `left: ${100 * mark}%` });
  return element(
    "li",
    {},
    element("span", {}, name, " ", small(detail)),
    element("span", { className: "track" }, element("i", { className: tone, style: `width: ${100 * length}%` }), tick),
    element("span", {}, figure, ...(beside ? [" ", small(beside)] : [])),
  );
}
