// The playground: keeps the answer in step with the form, and shows none that is not.

import * as api from "./api.js";
import { aside, byId, element, render, setText } from "./dom.js";
import { addressQuery, dropQuery, start } from "./frame.js";
import { showAnswer } from "./playground-answer.js";
import { outlook, showForecast } from "./playground-forecast.js";
import { fillForm, formRow, showRemarks } from "./playground-form.js";
import * as snippets from "./playground-snippets.js";
import { Threshold } from "./playground-threshold.js";
import { showAdded, showExplanation } from "./playground-why.js";
import "./sliders.js";
import { METRICS, counted, figure, metricFigure, metricMeaning } from "./wording.js";

const PACE = 70; // The fewest milliseconds between two requests.
const SLOW = 500; // After so many the old answer fades, and after LATE it goes.
const LATE = 4000;
const INTERVAL = 0.9;

let model, threshold, timer;
let [asked, answered] = [0, 0];
let patience = [];
let worthRetrying = false;

const input = () => ({ row: formRow(), threshold: threshold.value });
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
function recall(model) {
  const { row = {}, threshold = null } = JSON.parse(
    addressQuery().get("input") ?? sessionStorage.getItem(storageKey(model)) ?? "{}",
  );
  return { row: { ...row }, threshold: typeof threshold === "number" ? threshold : null };
}

/** A successor's answer takes the place of the old one, which fades until then. */
function open(described, isSuccessor) {
  model = described;
  const kind = `${model.estimator}${model.compiled ? "" : ", uncompiled"}`;
  setText("about", model.about.answer);
  setText("kind", `Model: ${kind}, from ${counted(model.rows, "row")}`);
  setText("credit", model.credit && `Data: ${model.credit}`);
  render(byId("notes"), ...model.about.notes.map((note) => aside(note)));
  byId("unexplained").hidden = model.operations.includes("explain");
  const labels = (model.task === "multilabel" ? model.classes : []).map((label) => element("option", { key: label, value: label }, label));
  byId("label-picker").hidden = !labels.length;
  render(byId("label"), element("option", { value: "" }, "the likeliest"), ...labels);
  showScores();
  if (isSuccessor) showWaiting(true);
  else withdraw("");
  try {
    fill(recall(model));
  } catch {
    setText("news", "The row in this link is cut short or damaged, so the example is shown.");
    fill({});
  }
}

function showScores() {
  const tuned = model.threshold !== null && model.threshold !== 0.5;
  const errors = "deviance" in model.metrics ? ["deviance", "actual_to_expected"] : ["mase", "mae", "r2"];
  const usual = "f1_micro" in model.metrics ? ["f1_micro", "f1_macro"] : ["accuracy", "f1", "roc_auc", ...errors];
  const keys = (tuned ? ["cost", "recall", "precision", "roc_auc"] : usual).filter((key) => key in model.metrics);
  render(byId("metrics"), ...keys.map((key) => figure(METRICS[key].name, metricFigure(key, model.metrics[key]))));
  render(byId("meanings"), ...keys.map((key) => element("p", {}, element("b", {}, METRICS[key].name), `: ${metricMeaning(key, model)}`)));
  byId("scores").hidden = !keys.length;
  setText("unmeasured", !keys.length && "How often it is right was not measured.");
  setText("audience", `Scores for ${model.about.audience}`);
}

function fill(given) {
  fillForm(model, given.row);
  threshold = new Threshold(model, given.threshold);
  answered = asked; // Whatever is on its way was meant for the old form.
  askSoon();
}

function edit() {
  dropQuery();
  keep(model, input());
  askSoon();
}

/** Not at every event: a slider that is dragged fires many. */
function askSoon() {
  showSnippet();
  setText("share", "Get a link");
  timer ??= setTimeout(ask, PACE);
}

async function ask() {
  clearTimeout(timer);
  timer = null;
  const [number, row, chosen] = [++asked, formRow(), options()];
  if (!patience.length) wait();
  const outcome = await answer(model, row, chosen).catch((error) => error);
  if (number <= answered) return; // A later request was answered first.
  answered = number;
  patience.splice(0).forEach(clearTimeout);
  showWaiting(false);
  if (answered < asked) wait();
  worthRetrying = false;
  if (outcome instanceof Error) return showFailure(outcome);
  showRemarks([], outcome.remarks);
  setText("failure", "");
  byId("result").hidden = false;
  byId("why").hidden = !outcome.contributions;
  const subject = showAnswer(model, row, chosen, outcome);
  if (outcome.contributions) showExplanation(model, row, outcome, subject);
  showAdded(model, outcome.contributions);
  showForecast(model, row, outcome);
}

/** All that the model can say of a row, from the version that the form was built for. */
async function answer(model, row, options) {
  const post = (action, more) => api.post(model, action, row, { ...options, ...more });
  const can = (action) => model.operations.includes(action);
  if (model.task === "multilabel") return explainLabel(await post("predict"), post);
  const parts = await Promise.all([post(can("explain") ? "explain" : "predict"), can("predict_proba") && post("predict_proba")]);
  return Object.assign(...parts, await outlook(model, row, options));
}

/** The server explains the likeliest labels, so it is asked for as many as reach the one that is picked. */
async function explainLabel(answer, post) {
  const likelihoods = Object.values(answer.probabilities);
  const picked = byId("label").value;
  const top = picked ? likelihoods.filter((each) => each >= answer.probabilities[picked]).length : 1;
  const { explanations } = await post("explain", { top });
  return { ...answer, ...(explanations.find(({ label }) => label === picked) ?? explanations[0]) };
}

function wait() {
  const late = () => withdraw("The server does not answer. The prediction will appear when it does.");
  patience = [setTimeout(showWaiting, SLOW, true), setTimeout(late, LATE)];
}

function showWaiting(waiting) {
  byId("playground").classList.toggle("waiting", waiting);
  setText("waiting", waiting && "Waiting for the server…");
}

function withdraw(message) {
  byId("result").hidden = byId("why").hidden = true;
  setText("failure", message);
  render(byId("glance"), element("span", { className: "problem" }, message));
  showAdded(model);
}

function showFailure({ status, problems = [], message }) {
  const elsewhere = showRemarks(problems, []).map(({ msg }) => msg);
  withdraw(problems.length ? elsewhere.join(" ") || "Correct the marked input to go on." : message);
  worthRetrying = ![400, 413, 422].includes(status); // Those are the row's own fault.
}

/** After an outage the page is current only once its answer has been given again. */
async function update(live, isStale) {
  const { version, share } = live.trial ?? {};
  setText("canary", share && `Version ${version} is on trial, and answers ${share}% of such requests.`);
  if (isStale || worthRetrying) await ask();
}

function showSnippet() {
  const language = byId("languages").querySelector(":checked").value;
  setText("snippet", snippets[language](model, formRow(), options()));
  setText("copy", "Copy");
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
byId("label").addEventListener("change", askSoon);
byId("languages").addEventListener("change", showSnippet);
byId("copy").addEventListener("click", copySnippet);
byId("share").addEventListener("click", share);
start({ open, update });
