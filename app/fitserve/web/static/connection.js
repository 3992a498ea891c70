// Whether what a page shows is current. It keeps asking the server, says when that fails, marks
// the page as stale until it has caught up, and asks for a key when one is wanted.

import * as api from "./api.js";
import { byId, setText } from "./dom.js";

// In milliseconds. Two beats and the patience are the longest that an outage goes unseen.
const BEAT = 2000;
const LOCKED_BEAT = 8000; // Each is a refused request in the server's log.
export const PROMPTLY = { patience: 4000 };

let update, running, heard, focused;
let isStale = false;

const isLocked = () => !byId("unlock").hidden;

/** `task(isStale)` brings the page up to date, or throws. It is run now, and at every beat. */
export function watch(task) {
  update = task;
  check();
  setTimeout(beat, BEAT);
}

/** Update the page at once. Only the latest try says how things stand. */
export async function check() {
  const own = (running = update(isStale));
  const error = await own.then(() => null, (thrown) => thrown);
  if (own !== running) return;
  running = null;
  if (error) fail(error);
  else recover();
}

function beat() {
  setTimeout(beat, isLocked() ? LOCKED_BEAT : BEAT);
  if (document.hidden) return;
  if (!running) return check();
  // An update may rightly be slow, so a request that never is tells it from a server that hangs.
  const slow = running;
  api.readText("health", PROMPTLY).catch(({ status }) => (!status || status >= 500) && slow === running && api.giveUp());
}

function fail(error) {
  if (!(error instanceof api.Refusal)) reportError(error);
  if (error.status === 0) api.giveUp();
  markStale(true);
  if (error.status === 401) return lock();
  const since = heard ? ` What is faded may be out of date: it was last checked at ${heard.toLocaleTimeString("en-GB")}.` : "";
  setText("outage", `${error.message}${since} This page will keep trying.`);
}

function recover() {
  heard = new Date();
  markStale(false);
  setText("outage", "");
  if (!isLocked()) return;
  byId("unlock").hidden = true;
  focused.focus();
}

function markStale(stale) {
  isStale = stale;
  document.body.classList.toggle("stale", stale);
}

function lock() {
  setText("outage", "");
  setText("key-problem", api.hasKey() ? "The server did not accept that key." : "");
  if (isLocked()) return;
  focused = document.activeElement;
  byId("unlock").hidden = false;
  byId("key").focus();
}

document.addEventListener("visibilitychange", () => document.hidden || check());
byId("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  api.rememberKey(byId("key").value);
  byId("key").value = "";
  setText("key-problem", "");
  check();
});
