// What the playground and the monitor share: the key, the choice of a model, following its live
// version, and the links between the pages.

import * as api from "./api.js";
import { byId } from "./dom.js";
import { openReport } from "./report.js";

const BEAT = 3000; // Milliseconds between two looks at which version is live.
const main = document.querySelector("main");

let page, catalogue, model;

/** `open(model, query)` builds the page for a model. `beat(model)` follows each look at the server. */
export async function start(handlers) {
  page = handlers;
  byId(`${main.id}-link`).ariaCurrent = "page";
  await load();
  for (;;) {
    await new Promise((resume) => setTimeout(resume, BEAT));
    if (!document.hidden && byId("unlock").hidden) await (catalogue ? followLive() : load());
  }
}

export function showNotice(error) {
  if (error?.status === 401) askForKey();
  else if (byId("notice").textContent !== error?.message) byId("notice").textContent = error?.message ?? "";
}

/** The address ends in "#name", and may go on with "?" and a query. */
const address = () => location.hash.slice(1).split("?");

export function dropQuery() {
  const [name, query] = address();
  if (query !== undefined) history.replaceState(null, "", `#${name}`);
}

async function load() {
  try {
    const found = await api.read("models");
    byId("unlock").hidden = true;
    if (!found.models.length) throw new Error("This server has no model yet.");
    catalogue = found;
  } catch (error) {
    return showNotice(error);
  }
  byId("model").replaceChildren(...catalogue.models.map(({ name }) => new Option(name, name)));
  byId("picker").hidden = false;
  choose();
}

function choose() {
  const [name] = address();
  const wanted = new URLSearchParams(`name=${name}`).get("name");
  const names = catalogue.models.map((each) => each.name);
  const chosen = wanted || (names.includes(catalogue.default) ? catalogue.default : names[0]);
  const alike = (each) => each.name.toLowerCase() === chosen.toLowerCase();
  model = catalogue.models.find((each) => each.name === chosen) ?? catalogue.models.find(alike);
  byId("model").value = model?.name;
  byId("news").textContent = "";
  main.hidden = byId("report-link").hidden = !model;
  showNotice(model ? null : new Error(`There is no model “${wanted}” on this server. Choose one above.`));
  if (model) open();
}

function open() {
  const hash = `#${encodeURIComponent(model.name)}`;
  document.title = `${model.name} · fitserve ${main.id}`;
  byId("name").textContent = model.name;
  byId("version").textContent = `version ${model.version}`;
  byId("playground-link").href = `./${hash}`;
  byId("monitor-link").href = `monitor${hash}`;
  byId("report-link").href = `${api.versionPath(model)}/report`;
  page.open(model, new URLSearchParams(address()[1]));
}

async function followLive() {
  const shown = model;
  if (!shown) return;
  const live = await api.read(api.modelPath(shown)).catch((error) => error);
  if (shown !== model) return;
  if (live instanceof Error) return [401, 404].includes(live.status) && load();
  model = catalogue.models[catalogue.models.indexOf(shown)] = live;
  if (live.version === shown.version) return page.beat(live);
  byId("news").textContent =
    `Version ${live.version} has replaced version ${shown.version}, and this page now shows it.`;
  open();
}

function askForKey() {
  if (!byId("unlock").hidden && !api.hasKey()) return;
  byId("key-problem").textContent = api.hasKey() ? "The server did not accept that key." : "";
  api.forgetKey();
  catalogue = model = null;
  showNotice(null);
  main.hidden = byId("picker").hidden = byId("report-link").hidden = true;
  byId("unlock").hidden = false;
  byId("key").focus();
}

// The models are read again, since the address may name one that is new, or has a new version.
addEventListener("hashchange", () => catalogue && load());
document.addEventListener("visibilitychange", followLive);
byId("model").addEventListener("change", ({ target }) => (location.hash = target.value));
byId("report-link").addEventListener("click", (event) => {
  if (!api.hasKey()) return;
  event.preventDefault();
  openReport(model).catch(showNotice);
});
byId("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  api.rememberKey(byId("key").value);
  byId("key").value = "";
  load();
});
