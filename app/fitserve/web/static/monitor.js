// The monitor: a verdict on a live model, and the sections that bear it out.

import * as api from "./api.js";
import { check } from "./connection.js";
import { byId, render, setText } from "./dom.js";
import { start } from "./frame.js";
import { driftSection } from "./monitor-drift.js";
import { scoresSection, trialSection } from "./monitor-scores.js";
import { trafficSection } from "./monitor-traffic.js";
import { figure } from "./wording.js";

// A state is asked for again after so many milliseconds: the longer it took the server, the later.
const [SOONEST, LATEST, TIMES_ITS_COST] = [3000, 30_000, 20];

let model, state;
let [asked, due] = [0, 0];

/** A successor's state takes the place of the old one, which fades until then. */
function open(described, isSuccessor) {
  model = described;
  setText("about", model.about.answer);
  [asked, due] = [asked + 1, 0];
  byId("monitor").classList.toggle("waiting", isSuccessor);
  if (isSuccessor) return;
  state = null;
  byId("verdict").className = "card verdict";
  setText("finding", "Waiting for the server…");
  for (const id of ["advice", "totals", "sections", "updated"]) render(byId(id));
}

async function update(_live, isStale) {
  if (!isStale && Date.now() < due) return;
  const [number, began] = [++asked, Date.now()];
  const found = await api.read(`${api.modelPath(model)}/monitor`);
  if (number !== asked) return;
  state = found;
  due = Date.now() + Math.min(Math.max(TIMES_ITS_COST * (Date.now() - began), SOONEST), LATEST);
  setText("updated", `As of ${new Date().toLocaleTimeString("en-GB")}`);
  byId("monitor").classList.remove("waiting");
  show();
}

function show() {
  const [live] = state.versions;
  const tone = state.troubled ? "down" : live.standing === "holding" ? "up" : "";
  byId("verdict").className = `card verdict ${tone}`;
  setText("finding", state.finding);
  setText("advice", state.advice);
  const totals = [["Rows answered", state.rows], ...(state.record === "on" ? [["With an outcome", live.outcomes]] : [])];
  render(byId("totals"), ...totals.map(([name, count]) => figure(name, count.toLocaleString("en"))));
  render(byId("sections"), trafficSection(state), driftSection(state), scoresSection(state, model), state.trial && trialSection(state, model));
}

byId("sections").addEventListener("toggle", () => state && show(), { capture: true });
byId("refresh").addEventListener("click", () => {
  due = 0;
  check();
});
start({ open, update });
