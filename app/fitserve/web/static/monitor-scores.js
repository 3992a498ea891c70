// The monitor's real scores: each version's beside its own promise, and a trial's beside the live one's.

import { aside, code, element, paragraph } from "./dom.js";
import { endOf, folded, section, startOf, table } from "./monitor-parts.js";
import { dot, legend, segment, shape, timePlot } from "./plots.js";
import { METRICS, amount, counted, metricFigure, metricMeaning, moment, percent } from "./wording.js";

const TITLE = "Real scores";
const TONES = { live: "up", earlier: "other" };
const RATIO = "actual_to_expected";

/** Versions answered different rows, so no table here sets one beside another. */
export function scoresSection(state, model) {
  const [live] = state.versions;
  const scored = [live, ...state.earlier].filter(({ scored }) => scored);
  const plotted = new Set([state.judged_by[0], ...state.judged_by.filter((key) => key === RATIO), ...live.fallen]);
  return section(
    TITLE,
    live.scored ? "" : paragraph(...whyUnscored(state)),
    ...[...plotted].map((key) => overTime(key, scored)),
    ...(scored.length ? [...new Set([live, ...scored])].map((version) => besidePromise(version, model)) : []),
  );
}

export function trialSection({ trial, versions: [live, tried] }, model) {
  const agreed = element("i", { style: `width: ${100 * trial.agreement}%` });
  const agreement = element("div", { className: "agreement", role: "img", ariaLabel: "Agreement" }, agreed);
  const remarks = [
    trial.mean_difference !== null && `Their answers are ${amount(trial.mean_difference)} apart on average.`,
    trial.shed > 0 && `${counted(trial.shed, "row")} went uncompared, to spare a busy server.`,
    !trial.paired && "Which is better will show once rows that both scored have outcomes.",
  ];
  return section(
    "Trial",
    paragraph(trial.verdict),
    trial.agreement === null ? "" : element("figure", {}, agreement, legend([["up", `agree, ${percent(trial.agreement)}`], ["down", "differ"]])),
    trial.paired ? onTheSameRows(trial, live) : "",
    aside(remarks.filter(Boolean).join(" ")),
    tried.scored ? folded("tried", `Version ${tried.version} beside its own promise`, () => [besidePromise(tried, model)]) : "",
  );
}

function onTheSameRows({ version, outcomes, differences, paired }, live) {
  const rows = known(differences).map((key) => {
    const { value, interval, beyond_noise: significant } = differences[key];
    const size = (change) => (METRICS[key].share ? (100 * change).toFixed(1) : metricFigure(key, change, paired.metrics[key]));
    const signed = (change) => `${change < 0 ? "−" : "+"}${size(Math.abs(change))}`;
    const difference = ranged(`${signed(value)}${METRICS[key].share ? "\u00a0points" : ""}`, interval?.map(signed));
    const found = significant ? element("b", {}, value < 0 === METRICS[key].loss ? "better" : "worse") : "not significant";
    return [METRICS[key].name, metricFigure(key, paired.live_metrics[key]), metricFigure(key, paired.metrics[key]), element("div", {}, difference, element("div", {}, found))];
  });
  const [first, last] = [moment(paired.first), moment(paired.last)];
  const which = paired.scored < outcomes ? `a random sample of the ${amount(outcomes)}` : "the rows";
  return element(
    "figure",
    { key: "paired" },
    element("h3", {}, `Both versions on the same ${counted(paired.scored, "row")}`),
    aside(`These are ${which} that both scored and that have an outcome, answered ${first === last ? `on ${first}` : `from ${first} to ${last}`}.`),
    table(["", `Version ${live.version}`, `Version ${version}`, `Version\u00a0${version} less\u00a0${live.version}`], rows),
  );
}

function besidePromise(version, model) {
  const { metrics, promised, outcomes, scored, role, labels } = version;
  const rows = known(scored ? metrics : promised).map((key) => [
    element("span", {}, METRICS[key].name, " ", element("span", { className: "aside meaning" }, metricMeaning(key, model))),
    key in promised ? metricFigure(key, promised[key]) : "–",
    scored ? withInterval(version, key) : "–",
  ]);
  const which = `${scored < outcomes ? `a random ${amount(scored)} of ` : ""}all the rows that it ${role === "shadow" ? "scored" : "answered"}`;
  const promise = known(promised).length ? `Its promise is for ${version.audience}.` : "Its training measured nothing.";
  return element(
    "figure",
    { key: version.version, ariaLabel: title(version) },
    element("h3", {}, `${title(version)}, ${counted(outcomes, "outcome")}`),
    aside(`From ${which} and that have an outcome. ${promise} Each range is a 95% interval.`),
    table(["", "Its training promised", "Real score"], rows),
    labels.length ? folded(`labels-${version.version}`, "Each label's real scores", () => [byLabel(labels)]) : "",
  );
}

function byLabel(labels) {
  const keys = ["precision", "recall", "f1"];
  const rows = labels.map((each) => [each.label, amount(each.support), ...keys.map((key) => (each[key] === null ? "–" : metricFigure(key, each[key])))]);
  return table(["Label", "Rows", ...keys.map((key) => METRICS[key].name)], rows);
}

function whyUnscored({ record, model, versions: [live] }) {
  if (record === "unavailable") return ["The prediction log's database does not answer. The scores will be back when it does."];
  if (record === "off") {
    return ["To learn how often it is right, start the server with ", code("--record"), " and send the true outcomes as they become known."];
  }
  const so = live.outcomes ? "Too few outcomes have arrived to score" : "No outcome has arrived yet for";
  return [`${so} version ${live.version}. Send them with `, code("fitserve outcomes"), ` or to /models/${model}/outcomes.`];
}

const title = ({ version, role }) => `Version ${version} (${role})`;
const known = (metrics) => Object.keys(METRICS).filter((key) => key in metrics);

const ranged = (value, ends) =>
  element("span", {}, value, " ", ends ? element("span", { className: "aside" }, ends.join(" to\u00a0")) : "");

const withInterval = ({ metrics, intervals }, key) =>
  ranged(metricFigure(key, metrics[key]), intervals[key]?.map((end) => metricFigure(key, end)));

function overTime(key, versions) {
  const { name, share, loss } = METRICS[key];
  const lines = versions
    .map((version) => ({ ...version, periods: version.periods.filter(({ metrics }) => key in metrics) }))
    .filter(({ periods }) => periods.length);
  if (!lines.length) return "";
  const periods = lines.flatMap((line) => line.periods);
  const promises = lines.flatMap(({ promised }) => promised[key] ?? []);
  const values = [...promises, ...periods.flatMap(({ metrics, intervals }) => [metrics[key], ...(intervals[key] ?? [])])];
  const heading = `${name} over time (${key === RATIO ? "1 is right" : `${loss ? "lower" : "higher"} is better`})`;
  const [from, to] = [Math.min(...periods.map(startOf)), Math.max(...periods.map(endOf))];
  // Ticks are round, so they need every digit that they have and no more.
  const written = share ? percent : (tick) => amount(tick, 12);
  const plot = timePlot({ title: heading, from, to, values, written }, (x, y) =>
    lines.map((line, at) => trace(line, key, x, y, 8 * ((lines.length - 1) / 2 - at))),
  );
  const keys = lines.flatMap((line) => [
    [TONES[line.role], title(line)],
    ...(key in line.promised ? [[`${TONES[line.role]} promise`, "its promise"]] : []),
  ]);
  const rows = () => lines.flatMap((line) =>
    line.periods.map((period) => [title(line), moment(period.start), withInterval(period, key), amount(period.outcomes)]),
  );
  const figures = folded(`figures-${key}`, "The figures", () => [table(["", "From", name, "Outcomes"], rows())]);
  return element("figure", { key }, element("h3", {}, heading), plot, legend(keys), figures);
}

/** A version's scores and its promise, over its own time. `shift` pixels keep them clear of another's. */
function trace({ role, periods, promised }, key, x, y, shift) {
  const points = periods.map((period) => [x((startOf(period) + endOf(period)) / 2), y(period.metrics[key])]);
  const shapes = periods.flatMap((period, at) => {
    const ends = period.intervals[key]?.map((end) => [points[at][0], y(end)]);
    return [
      ends ? segment("interval", ...ends) : "",
      at ? segment("", points[at - 1], points[at]) : "",
      dot(points[at], 4, `${moment(period.start)}: ${metricFigure(key, period.metrics[key])}`),
    ];
  });
  const span = [startOf(periods[0]), endOf(periods.at(-1))];
  const promise = key in promised ? segment("promise", ...span.map((time) => [x(time), y(promised[key])])) : "";
  return shape("g", { class: TONES[role] }, promise, shape("g", { transform: `translate(${shift})` }, ...shapes));
}
