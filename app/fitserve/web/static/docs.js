// Shows the OpenAPI document in Swagger UI, with the chosen model first.

import * as api from "./api.js";
import { start } from "./frame.js";

let ui, shown;

function open() {
  document.title = "fitserve API";
}

async function update(model, isStale, models) {
  const wanted = JSON.stringify([model.name, models.map(({ name, version, digest }) => [name, version, digest])]);
  if (wanted === shown && !isStale) return;
  const spec = await api.read("openapi.json");
  spec.servers = [{ url: new URL(".", location).href.replace(/\/$/, "") }];
  spec.tags.sort((a, b) => (b.name === model.name) - (a.name === model.name));
  ui ??= SwaggerUIBundle({
    dom_id: "#swagger",
    validatorUrl: null,
    tryItOutEnabled: true,
    plugins: [() => ({ statePlugins: { auth: { wrapActions: { logout } } } })],
  });
  const text = JSON.stringify(spec);
  if (text !== ui.specSelectors.specStr()) ui.specActions.updateSpec(text); // What is open and typed stays.
  if (api.hasKey()) ui.preauthorizeApiKey("key", api.storedKey());
  shown = wanted;
}

/** Swagger UI would forget only its own copy of the key. */
const logout = (original) => (schemes) => {
  api.forgetKey();
  return original(schemes);
};

const dark = matchMedia("(prefers-color-scheme: dark)");
dark.onchange = () => document.documentElement.classList.toggle("dark-mode", dark.matches);
dark.onchange();
start({ open, update });
