// The playground: keeps the answer in step with the form, and shows none that is not.

import * as api from "./api.js";
import { byId, element } from "./dom.js";
import { dropQuery, showNotice, start } from "./frame.js";
import { showAnswer } from "./playground-answer.js";
import { outlook, showForecast } from "./playground-forecast.js";
import { RowForm, ignoreScrolling } from "./playground-form.js";
import * as snippets from "./playground-snippets.js";
import { Threshold } from "./playground-threshold.js";
import { METRICS, audience, counted, figure } from "./wording.js";

const PACE = 70; // The fewest milliseconds between two requests.
const SLOW = 500; // After so many the old answer fades, and after LATE it goes.
const LATE = 4000;
const INTERVAL = 0.9;

let model, form, threshold, timer;
let [asked, answered] = [0, 0];
let patience = [];
let worthRetrying = false;

const input = () => ({ row: form.row, threshold: threshold.value });
const options = () => ({
  ...(threshold.value !== null && { threshold: threshold.value }),
  ...(model.options.includes("interval") && { interval: INTERVAL }),
});

// Where the input is kept: in the tab, over a reload, and on request in an address to send on.

const storageKey = (model) => `fitserve-input:${model.name}`;

const keep = (model, input) => sessionStorage.setItem(storageKey(model), JSON.stringify(input));

/** The row comes after the "#", which a browser sends to no server. */
function linkTo(model, input) {
  const query = new URLSearchParams({ input: JSON.stringify(input) });
  return new URL(`#${encodeURIComponent(model.name)}?${query}`, location).href;
}

/** The `row` and `threshold` that the address holds, or else the tab. It throws on a broken link. */
function recall(model, query) {
  const { row = {}, threshold = null } = JSON.parse(
    query.get("input") ?? sessionStorage.getItem(storageKey(model)) ?? "{}",
  );
  return { row: { ...row }, threshold: typeof threshold === "number" ? threshold : null };
}

function open(described, query) {
  model = described;
  const kind = `${model.estimator}${model.compiled ? "" : ", uncompiled"}`;
  byId("about").textContent = `Predicts ${model.target ?? "its target"} · ${kind} · ${counted(model.rows, "row")}`;
  byId("credit").textContent = model.credit ? `Data: ${model.credit}` : "";
  byId("unexplained").hidden = model.operations.includes("explain");
  showScores();
  showTrial(model);
  withdraw("");
  try {
    fill(recall(model, query));
  } catch {
    showNotice(new Error("The row in this link is cut short or damaged, so the example is shown."));
    fill({});
  }
}

function showScores() {
  const tuned = model.threshold !== null && model.threshold !== 0.5;
  const errors = "deviance" in model.metrics ? ["deviance", "actual_to_expected"] : ["mase", "mae", "r2"];
  const wanted = tuned ? ["cost", "recall", "precision", "roc_auc"] : ["accuracy", "f1", "roc_auc", ...errors];
  const keys = wanted.filter((key) => key in model.metrics);
  const figures = keys.map((key) => {
    const { name, meaning, written } = METRICS[key];
    return figure(name, written(model.metrics[key]), meaning);
  });
  byId("metrics").replaceChildren(...figures);
  byId("audience").textContent = keys.length
    ? `Scores for ${audience(model)}`
    : "How often it is right was not measured.";
}

function showTrial({ trial }) {
  byId("canary").textContent = trial?.share
    ? `Version ${trial.version} is on trial, and answers ${trial.share}% of such requests.`
    : "";
}

function fill(given) {
  form = new RowForm(byId("fields"), model, given.row);
  threshold = new Threshold(model, given.threshold);
  answered = asked; // Whatever is on its way was meant for the old form.
  update();
}

function edit() {
  dropQuery();
  keep(model, input());
  update();
}

/** Ask soon, but not at every event: a slider that is dragged fires many. */
function update() {
  showSnippet();
  byId("share").textContent = "Get a link";
  timer ??= setTimeout(ask, PACE);
}

async function ask() {
  timer = null;
  worthRetrying = false;
  const [number, row, chosen] = [++asked, form.row, options()];
  if (!patience.length) wait();
  const outcome = await answer(model, row, chosen).catch((error) => error);
  if (number <= answered) return; // A later request was answered first.
  answered = number;
  patience.splice(0).forEach(clearTimeout);
  showWaiting(false);
  if (answered < asked) wait();
  if (outcome instanceof Error) return showFailure(outcome);
  form.remark([], outcome.remarks);
  byId("failure").textContent = "";
  byId("result").hidden = false;
  byId("why").hidden = !outcome.contributions;
  showAnswer(model, row, chosen, outcome);
  showForecast(model, row, outcome);
}

const answer = async (...request) => ({ ...(await api.score(...request)), ...(await outlook(...request)) });

function wait() {
  const late = () => withdraw("The server does not answer. The prediction will appear when it does.");
  patience = [setTimeout(showWaiting, SLOW, true), setTimeout(late, LATE)];
}

function showWaiting(waiting) {
  byId("result").inert = byId("why").inert = waiting;
  byId("waiting").textContent = waiting ? "Waiting for the server…" : "";
  if (waiting && !byId("result").hidden) byId("glance").textContent = byId("waiting").textContent;
}

function withdraw(message) {
  byId("result").hidden = byId("why").hidden = true;
  byId("failure").textContent = message;
  byId("glance").replaceChildren(element("span", { className: "problem" }, message));
}

function showFailure(error) {
  if (error.status === 401) return showNotice(error);
  const problems = error.problems ?? [];
  const elsewhere = form.remark(problems, []).map(({ msg }) => msg);
  withdraw(problems.length ? elsewhere.join(" ") || "Correct the marked input to go on." : error.message);
  worthRetrying = !error.status || error.status >= 500;
}

function beat(live) {
  showTrial(live);
  if (worthRetrying) update();
}

function showSnippet() {
  const language = byId("languages").querySelector(":checked").value;
  byId("snippet").textContent = snippets[language](model, form.row, options());
  byId("copy").textContent = "Copy";
}

/** Browsers keep the clipboard from pages that are served over plain HTTP. */
const copy = async (text) => navigator.clipboard.writeText(text);

async function copySnippet() {
  byId("copy").textContent = await copy(byId("snippet").textContent).then(
    () => "Copied",
    () => {
      getSelection().selectAllChildren(byId("snippet"));
      return document.execCommand("copy") ? "Copied" : "Selected";
    },
  );
}

async function share() {
  history.replaceState(null, "", linkTo(model, input()));
  byId("share").textContent = await copy(location.href).then(
    () => "Link copied",
    () => "It is in the address bar",
  );
}

ignoreScrolling(byId("threshold"));
byId("row").addEventListener("input", edit);
byId("row").addEventListener("submit", (event) => event.preventDefault());
byId("reset").addEventListener("click", () => {
  fill({});
  edit();
});
byId("threshold").addEventListener("input", () => {
  threshold.follow();
  edit();
});
byId("threshold-reset").addEventListener("click", () => {
  threshold.set(null);
  byId("threshold").focus();
  edit();
});
byId("languages").addEventListener("change", showSnippet);
byId("copy").addEventListener("click", copySnippet);
byId("share").addEventListener("click", share);
start({ open, beat });
