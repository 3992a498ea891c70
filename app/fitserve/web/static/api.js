// Requests to the server. Paths are relative, so the page works under any prefix.

const KEY = "fitserve-key";
const PATIENCE = 60_000; // Milliseconds for any request. A server that hangs is found out sooner.
const SILENT = "The server does not answer.";

/** An answer other than a success, or with status 0 none. `problems` are a 422's entries. */
export class Refusal extends Error {
  constructor(status, detail) {
    super(typeof detail === "string" ? detail : `The server answered with status ${status}.`);
    this.status = status;
    this.problems = Array.isArray(detail) ? detail : [];
  }
}

export const hasKey = () => sessionStorage.getItem(KEY) !== null;
export const storedKey = () => sessionStorage.getItem(KEY);
// A header cannot carry other characters, and fetch would fail without asking the server.
export const rememberKey = (key) => sessionStorage.setItem(KEY, key.trim().replace(/[^ -~]/g, "?"));
export const forgetKey = () => sessionStorage.removeItem(KEY);

export const modelPath = (model) => `models/${encodeURIComponent(model.name)}`;
export const versionPath = (model) => `${modelPath(model)}/versions/${model.version}`;
export const query = (options) => (Object.keys(options).length ? `?${new URLSearchParams(options)}` : "");

let waiting = new AbortController();

/** End every request that waits. A browser has only a few connections, and a dead one may never close. */
export function giveUp() {
  waiting.abort();
  waiting = new AbortController();
}

export async function readText(path, { patience = PATIENCE, headers = {}, ...options } = {}) {
  const signal = AbortSignal.any([waiting.signal, AbortSignal.timeout(patience)]);
  if (hasKey()) headers["X-API-Key"] = storedKey();
  const silence = () => Promise.reject(new Refusal(0, SILENT));
  const response = await fetch(path, { ...options, headers, signal, cache: "no-store" }).catch(silence);
  if (response.ok) return response.text().catch(silence);
  throw new Refusal(response.status, (await response.json().catch(() => null))?.detail);
}

export async function read(path, options) {
  const text = await readText(path, options);
  try {
    return JSON.parse(text);
  } catch {
    throw new Refusal(0, "Something other than the server answers, such as a proxy's own page.");
  }
}

export function post(model, action, rows, options) {
  // The second header keeps these made-up rows out of drift and trials, and asks for `remarks`.
  const headers = { "Content-Type": "application/json", "X-Fitserve-Playground": "1" };
  return read(`${versionPath(model)}/${action}${query(options)}`, { method: "POST", headers, body: JSON.stringify(rows) });
}
