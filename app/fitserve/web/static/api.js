// Requests to the server. Paths are relative, so the page works under any prefix.

const KEY = "fitserve-key";

/** An answer other than a success. `problems` are a 422's entries. */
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

export async function request(path, options = {}) {
  const headers = { ...options.headers };
  if (hasKey()) headers["X-API-Key"] = storedKey();
  const response = await fetch(path, { ...options, headers }).catch(() => {
    throw new Refusal(0, "The server does not answer. Check that it is still running.");
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => ({}));
  throw new Refusal(response.status, body.detail);
}

export const read = async (path, options) => (await request(path, options)).json();

/** All that the model can say of a row, from the version that the form was built for. */
export async function score(model, row, options) {
  const actions = [model.operations.includes("explain") ? "explain" : "predict"];
  if (model.operations.includes("predict_proba")) actions.push("predict_proba");
  return Object.assign({}, ...(await Promise.all(actions.map((action) => post(model, action, row, options)))));
}

export function post(model, action, rows, options) {
  // The second header keeps these made-up rows out of drift and trials, and asks for `remarks`.
  const headers = { "Content-Type": "application/json", "X-Fitserve-Playground": "1" };
  return read(`${versionPath(model)}/${action}${query(options)}`, { method: "POST", headers, body: JSON.stringify(rows) });
}
