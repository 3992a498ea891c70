// The playground: loads the models, and keeps the answer in step with the form.

import { showAnswer } from "./playground-answer.js";
import * as api from "./playground-api.js";
import { amount, byId, element, percent, scaledTo } from "./playground-dom.js";
import { RowForm } from "./playground-form.js";
import * as snippets from "./playground-snippets.js";
import { Threshold } from "./playground-threshold.js";

const PACE = 70; // The fewest milliseconds between two requests.
const METRICS = { accuracy: "Accuracy", f1: "F1", roc_auc: "ROC AUC", r2: "R²", mae: "MAE" };

let catalogue, model, form, threshold, timer;
let asked = 0;
let answered = 0;

async function start() {
  try {
    catalogue = await (await api.request("models")).json();
  } catch (error) {
    return showNotice(error);
  }
  byId("unlock").hidden = true;
  if (!catalogue.models.length) return showNotice(new Error("This server has no model yet."));
  byId("model").replaceChildren(...catalogue.models.map(({ name }) => new Option(name, name)));
  for (const id of ["picker", "report-link", "playground"]) byId(id).hidden = false;
  openModel();
}

function openModel() {
  const named = (wanted) => catalogue.models.find(({ name }) => name === wanted);
  model = named(location.hash.slice(1)) ?? named(catalogue.default) ?? catalogue.models[0];
  document.title = `${model.name} · fitserve`;
  byId("model").value = byId("name").textContent = model.name;
  byId("version").textContent = `version ${model.version}`;
  byId("about").textContent =
    `Predicts ${model.target ?? "its target"} · ${model.estimator} · ${amount(model.rows)} rows`;
  byId("credit").textContent = model.credit ? `Data: ${model.credit}` : "";
  byId("report-link").href = `${api.modelPath(model)}/report`;
  const measured = Object.keys(METRICS).filter((key) => key in model.metrics);
  byId("metrics").replaceChildren(...measured.map(metric));
  byId("notice").hidden = byId("result").hidden = byId("why").hidden = true;
  reset();
}

function metric(key) {
  const value = model.metrics[key];
  const figure = key === "accuracy" ? percent(value) : scaledTo(key === "mae" ? value : 0.5)(value);
  return element("div", {}, element("dt", {}, METRICS[key]), element("dd", {}, figure));
}

function reset() {
  form = new RowForm(byId("fields"), model);
  threshold = new Threshold(model);
  answered = asked; // Whatever is on its way was meant for the old form.
  update();
}

/** Ask soon, but not at every event: a slider that is dragged fires many. */
function update() {
  showSnippet();
  timer ??= setTimeout(ask, PACE);
}

async function ask() {
  timer = null;
  const [number, row] = [++asked, form.row];
  const outcome = await api.score(model, row, threshold.value).catch((error) => error);
  if (number <= answered) return; // A later request was answered first.
  answered = number;
  const failed = outcome instanceof Error;
  byId("playground").classList.toggle("outdated", failed);
  if (failed) return showFailure(outcome);
  form.remark([], outcome.warnings ?? []);
  byId("failure").textContent = "";
  byId("result").hidden = false;
  byId("why").hidden = !outcome.contributions;
  showAnswer(model, row, outcome);
}

function showFailure(error) {
  if (error.status === 401) return askForKey();
  const problems = error.problems ?? [];
  const elsewhere = form.remark(problems, []).map(({ msg }) => msg);
  const message = problems.length
    ? elsewhere.join(" ") || "Correct the marked input to go on."
    : error.message;
  byId("failure").textContent = byId("glance").textContent = message;
}

function showNotice(error) {
  if (error.status === 401) return askForKey();
  byId("notice").textContent = error.message;
  byId("notice").hidden = false;
}

function askForKey() {
  byId("key-problem").textContent = api.hasKey() ? "The server did not accept that key." : "";
  api.forgetKey();
  for (const id of ["picker", "report-link", "playground"]) byId(id).hidden = true;
  byId("unlock").hidden = false;
  byId("key").focus();
}

function unlock(event) {
  event.preventDefault();
  // A header cannot carry other characters, and fetch would fail without asking the server.
  api.rememberKey(byId("key").value.trim().replace(/[^ -~]/g, "?"));
  byId("key").value = "";
  start();
}

function showSnippet() {
  const language = byId("languages").querySelector(":checked").value;
  byId("snippet").textContent = snippets[language](model, form.row, threshold.value);
  byId("copy").textContent = "Copy";
}

async function copySnippet() {
  try {
    await navigator.clipboard.writeText(byId("snippet").textContent);
    byId("copy").textContent = "Copied";
  } catch {
    // Browsers keep the clipboard from pages that are served over plain HTTP.
    getSelection().selectAllChildren(byId("snippet"));
    byId("copy").textContent = document.execCommand("copy") ? "Copied" : "Selected";
  }
}

/** A link cannot carry the key, so the report is then fetched and shown in a sandboxed frame. */
async function openReport(event) {
  if (!api.hasKey()) return;
  event.preventDefault();
  try {
    const report = await (await api.request(byId("report-link").href)).blob();
    URL.revokeObjectURL(byId("report-file").href);
    byId("report-file").href = URL.createObjectURL(new Blob([report], { type: "text/plain" }));
    byId("report-file").download = `${model.name}-report.html`;
    byId("report-frame").srcdoc = await report.text();
    byId("report").showModal();
  } catch (error) {
    showNotice(error);
  }
}

addEventListener("hashchange", () => model && openModel());
byId("model").addEventListener("change", ({ target }) => (location.hash = target.value));
byId("row").addEventListener("input", update);
byId("row").addEventListener("submit", (event) => event.preventDefault());
byId("reset").addEventListener("click", reset);
byId("threshold").addEventListener("input", () => {
  threshold.follow();
  update();
});
byId("languages").addEventListener("change", showSnippet);
byId("copy").addEventListener("click", copySnippet);
byId("report-link").addEventListener("click", openReport);
byId("unlock").addEventListener("submit", unlock);
start();
