// What the pages share: the choice of a model, following its live version, and their links.

import * as api from "./api.js";
import { PROMPTLY, check, watch } from "./connection.js";
import { byId, element, render, setText } from "./dom.js";
import { openReport } from "./report.js";

const RELIST = 8000; // Milliseconds for which the list of models, which may be long, is not read again.
const main = document.querySelector("main");

let page, model;
let catalogue = { models: [] };
let listed = -Infinity;

/**
 * `open(model, isSuccessor)` builds the page for a model, or for another version of the one that it shows.
 * `update(model, isStale, models)` follows each look at the server, and throws if the page is not current.
 */
export function start(handlers) {
  page = handlers;
  byId(`${main.id}-link`).ariaCurrent = "page";
  watch(update);
}

/** The address ends in "#name", and may go on with "?" and a query. */
const address = () => location.hash.slice(1).split("?");
export const addressQuery = () => new URLSearchParams(address()[1]);

export function dropQuery() {
  const [name, query] = address();
  if (query !== undefined) history.replaceState(null, "", `#${name}`);
}

async function update(isStale) {
  if (!model || (await hasChanged()) || isStale || Date.now() - listed > RELIST) {
    catalogue = await api.read("models");
    listed = Date.now();
    render(byId("model"), ...catalogue.models.map(({ name }) => element("option", { key: name, value: name }, name)));
    show(chosen());
  }
  if (model) await page.update(model, isStale, catalogue.models);
}

async function hasChanged() {
  const live = await api.read(api.modelPath(model), PROMPTLY).catch((error) => {
    if (error.status !== 404) throw error;
  });
  return JSON.stringify(live) !== JSON.stringify(model);
}

const wanted = () => new URLSearchParams(`name=${address()[0]}`).get("name");

function chosen() {
  const { models } = catalogue;
  const named = (name) => models.find((each) => each.name === name);
  if (!wanted()) return named(model?.name) ?? named(catalogue.default) ?? models[0];
  return named(wanted()) ?? models.find(({ name }) => name.toLowerCase() === wanted().toLowerCase());
}

function show(next) {
  const shown = model;
  model = next;
  if (byId("model").value !== model?.name) byId("model").value = model?.name ?? "";
  byId("picker").hidden = !catalogue.models.length;
  main.hidden = byId("report-link").hidden = !model;
  const absent = catalogue.models.length ? `There is no model “${wanted()}” on this server. Choose one above.` : "This server has no model.";
  setText("notice", model ? "" : absent);
  if (["name", "version", "digest"].every((key) => model?.[key] === shown?.[key])) return;
  setText("news", model && shown ? news(shown) : "");
  if (model) open(model.name === shown?.name);
}

function news({ name, version }) {
  if (name !== model.name) return wanted() ? "" : `“${name}” is no longer on this server, so this page shows “${model.name}”.`;
  const successor = `${model.version === version ? "Another version" : "Version"} ${model.version}`;
  return `${successor} has replaced version ${version}, and this page now shows it.`;
}

function open(isSuccessor) {
  const hash = `#${encodeURIComponent(model.name)}`;
  document.title = `${model.name} · fitserve ${main.id}`;
  setText("name", model.name);
  setText("version", `version ${model.version}`);
  for (const link of document.querySelectorAll(".top nav a")) link.hash = hash;
  byId("report-link").href = `${api.versionPath(model)}/report`;
  page.open(model, isSuccessor);
}

// The page follows the picker at once, even in an outage. The address may also name a model that is new.
addEventListener("hashchange", () => {
  const next = chosen();
  if (next && next === model) open(false);
  else if (next) show(next);
  listed = -Infinity;
  check();
});
byId("model").addEventListener("change", ({ target }) => (location.hash = encodeURIComponent(target.value)));
byId("report-link").addEventListener("click", (event) => {
  if (!api.hasKey()) return;
  event.preventDefault();
  openReport(model).catch((error) => setText("news", `The report did not open. ${error.message}`));
});
