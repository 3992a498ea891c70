// The monitor: a verdict on a live model, and the sections that bear it out.

import * as api from "./api.js";
import { byId } from "./dom.js";
import { showNotice, start } from "./frame.js";
import { driftSection } from "./monitor-drift.js";
import { scoresSection, trialSection } from "./monitor-scores.js";
import { trafficSection } from "./monitor-traffic.js";
import { figure } from "./wording.js";

const FRESH = 30_000; // For so many milliseconds a state is not asked for again.

let model;
let [asked, due] = [0, 0];

function open(described) {
  model = described;
  byId("verdict").className = "card verdict";
  byId("verdict").textContent = "Waiting for the server…";
  for (const id of ["totals", "sections", "updated"]) byId(id).replaceChildren();
  refresh();
}

async function refresh() {
  const number = ++asked;
  due = Date.now() + FRESH;
  const state = await api.read(`${api.modelPath(model)}/monitor`).catch((error) => error);
  if (number !== asked) return;
  const failed = state instanceof Error;
  showNotice(failed ? state : null);
  byId("verdict").inert = byId("sections").inert = failed;
  if (failed) due = 0;
  else show(state);
}

function show(state) {
  const [live] = state.versions;
  const tone = state.troubled ? "down" : live.standing === "holding" ? "up" : "";
  byId("verdict").className = `card verdict ${tone}`;
  if (byId("verdict").textContent !== state.verdict) byId("verdict").textContent = state.verdict;
  byId("updated").textContent = `As of ${new Date().toLocaleTimeString("en-GB")}`;
  const totals = [["Rows answered", state.rows], ...(state.record === "on" ? [["With an outcome", live.outcomes]] : [])];
  byId("totals").replaceChildren(...totals.map(([name, count]) => figure(name, count.toLocaleString("en"))));
  const sections = [trafficSection(state), driftSection(state), scoresSection(state, model)];
  byId("sections").replaceChildren(...sections, state.trial ? trialSection(state) : "");
}

/** Drawing anew would close what a reader has opened, and take the keyboard's place from them. */
const isBeingRead = () => byId("sections").querySelector("[open], :focus-visible") !== null;

byId("refresh").addEventListener("click", refresh);
start({ open, beat: () => Date.now() >= due && !isBeingRead() && refresh() });
