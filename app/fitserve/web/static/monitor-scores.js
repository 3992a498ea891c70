// The monitor's real scores: over time, beside what training promised, and beside a trial's.

import { amount, element, percent } from "./dom.js";
import * as parts from "./monitor-parts.js";
import { METRICS, audience, counted } from "./wording.js";

const { aside, code, endOf, folded, legend, moment, paragraph, section, shape, startOf, table } = parts;

const TITLE = "Real scores";
const TONES = { live: "up", shadow: "down", canary: "down", earlier: "other" };
const LOSSES = ["cost", "deviance", "mase", "mae", "rmse"];
const RATIO = "actual_to_expected";

export function scoresSection(state, model) {
  const [live] = state.versions;
  const scored = [...state.versions, ...state.earlier].filter(({ scored }) => scored);
  if (!scored.length) return section(TITLE, paragraph(...whyUnscored(state)));
  const plotted = [...new Set([state.judged_by[0], ...state.judged_by.filter((key) => key === RATIO), ...live.fallen])];
  const rows = known(scored).map((key) => [
    element("span", {}, METRICS[key].name, " ", element("span", { className: "aside meaning" }, METRICS[key].meaning)),
    key in live.promised ? METRICS[key].written(live.promised[key]) : "–",
    ...scored.map((version) => withInterval(version, key)),
  ]);
  const headings = scored.map((each) => `${title(each)}, ${counted(each.outcomes, "outcome")}`);
  return section(
    TITLE,
    ...plotted.map((key) => overTime(key, scored, live.promised[key])),
    table(["", "Training promised", ...headings], rows),
    aside(`The promise is for ${audience(model)}. Each range is a 95% interval.`),
  );
}

export function trialSection({ trial, versions: [live, tried] }) {
  const agreement = element("div", { className: "agreement", role: "img", ariaLabel: "Agreement" }, element("i"));
  agreement.firstChild.style.width = `${100 * trial.agreement}%`;
  const rows = Object.keys(METRICS).filter((key) => key in trial.differences).map((key) => {
    const { value, interval, significant: clear } = trial.differences[key];
    const signed = (size) => `${size < 0 ? "−" : "+"}${METRICS[key].written(Math.abs(size))}`;
    const found = value < 0 === LOSSES.includes(key) ? "better" : "worse";
    return [METRICS[key].name, ranged(value, interval, signed), clear ? element("b", {}, found) : "not significant"];
  });
  const remarks = [
    trial.mean_difference !== null && `Their answers are ${amount(trial.mean_difference)} apart on average.`,
    trial.shed > 0 && `${counted(trial.shed, "row")} went uncompared, to spare a busy server.`,
    !rows.length && "Which is better will show once rows that both scored have outcomes.",
  ];
  return section(
    "Trial",
    paragraph(trial.verdict),
    trial.agreement === null ? "" : element("figure", {}, agreement, legend([["up", `agree, ${percent(trial.agreement)}`], ["down", "differ"]])),
    rows.length ? table(["", `Difference from version\u00a0${live.version}`, `Version\u00a0${tried.version}`], rows) : "",
    aside(remarks.filter(Boolean).join(" ")),
  );
}

function whyUnscored({ record, model, versions: [live] }) {
  if (record === "unavailable") return ["The prediction log's database does not answer. The scores will be back when it does."];
  if (record === "off") {
    return ["To learn how often it is right, start the server with ", code("--record"), " and send the true outcomes as they become known."];
  }
  const so = live.outcomes ? "Too few outcomes have arrived to score." : "No outcome has arrived yet.";
  return [`${so} Send them with `, code("fitserve outcomes"), ` or to /models/${model}/outcomes.`];
}

const title = ({ version, role }) => `Version ${version} (${role})`;
const known = (versions) => Object.keys(METRICS).filter((key) => versions.some(({ metrics }) => key in metrics));

function ranged(value, interval, written) {
  const range = interval ? element("span", { className: "aside" }, interval.map((end) => written(end)).join(" to\u00a0")) : "";
  return element("span", {}, written(value), " ", range);
}

const withInterval = ({ metrics, intervals }, key) =>
  key in metrics ? ranged(metrics[key], intervals[key], METRICS[key].written) : "–";

function overTime(key, versions, promise) {
  const { name } = METRICS[key];
  // Ticks are round, so they need every digit that they have and no more.
  const written = METRICS[key].written === percent ? percent : (tick) => amount(tick, 12);
  const lines = versions
    .map((version) => ({ ...version, periods: version.periods.filter(({ metrics }) => key in metrics) }))
    .filter(({ periods }) => periods.length);
  if (!lines.length) return "";
  const periods = lines.flatMap((line) => line.periods);
  const promises = promise === undefined ? [] : [promise];
  const values = [...promises, ...periods.flatMap(({ metrics, intervals }) => [metrics[key], ...(intervals[key] ?? [])])];
  const aim = key === RATIO ? "1 is right" : `${LOSSES.includes(key) ? "lower" : "higher"} is better`;
  const heading = `${name} over time (${aim})`;
  const [from, to] = [Math.min(...periods.map(startOf)), Math.max(...periods.map(endOf))];
  const plot = parts.timePlot({ title: heading, from, to, values, written }, (x, y) => [
    ...promises.map((level) => segment("promise", [0, y(level)], [100, y(level)])),
    ...lines.map((line, at) => trace(line, key, x, y, 8 * (at - (lines.length - 1) / 2))),
  ]);
  const keys = [...lines.map((line) => [TONES[line.role], title(line)]), ...promises.map(() => ["promise", "training promised"])];
  const rows = lines.flatMap((line) =>
    line.periods.map((period) => [title(line), moment(period.start), withInterval(period, key), amount(period.outcomes)]),
  );
  const figures = folded("The figures", table(["", "From", name, "Outcomes"], rows));
  return element("figure", {}, element("h3", {}, heading), plot, legend(keys), figures);
}

const segment = (kind, [x1, y1], [x2, y2]) =>
  shape("line", { class: kind, x1: `${x1}%`, y1: `${y1}%`, x2: `${x2}%`, y2: `${y2}%` });

/** A version's scores, joined up. `shift` pixels keep them clear of another's in the same period. */
function trace({ role, periods }, key, x, y, shift) {
  const points = periods.map((period) => [x((startOf(period) + endOf(period)) / 2), y(period.metrics[key])]);
  const shapes = periods.flatMap((period, at) => {
    const [across, up] = points[at];
    const ends = period.intervals[key]?.map((end) => [across, y(end)]);
    const said = parts.tooltip(`${moment(period.start)}: ${METRICS[key].written(period.metrics[key])}`);
    return [
      ends ? segment("interval", ...ends) : "",
      at ? segment("", points[at - 1], points[at]) : "",
      shape("circle", { cx: `${across}%`, cy: `${up}%`, r: 4 }, said),
    ];
  });
  return shape("g", { class: TONES[role], transform: `translate(${shift})` }, ...shapes);
}
