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
export const rememberKey = (key) => sessionStorage.setItem(KEY, key);
export const forgetKey = () => sessionStorage.removeItem(KEY);

export const modelPath = (model) => `models/${encodeURIComponent(model.name)}`;
export const thresholdQuery = (threshold) => (threshold === null ? "" : `?threshold=${threshold}`);

export async function request(path, options = {}) {
  const headers = { "Content-Type": "application/json" };
  if (hasKey()) headers["X-API-Key"] = sessionStorage.getItem(KEY);
  const response = await fetch(path, { ...options, headers }).catch(() => {
    throw new Refusal(0, "The server does not answer. Check that it is still running.");
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => ({}));
  throw new Refusal(response.status, body.detail);
}

/** All that the model can say of a row, from the version that the form was built for. */
export async function score(model, row, threshold) {
  const actions = [model.operations.includes("explain") ? "explain" : "predict"];
  if (model.operations.includes("predict_proba")) actions.push("predict_proba");
  const ask = async (action) => {
    const path = `${modelPath(model)}/versions/${model.version}/${action}`;
    const options = { method: "POST", body: JSON.stringify(row) };
    return (await request(path + thresholdQuery(threshold), options)).json();
  };
  return Object.assign({}, ...(await Promise.all(actions.map(ask))));
}
