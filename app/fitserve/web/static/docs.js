// Shows the OpenAPI document, asking first for a key if the server wants one.
// Every address is relative, so the page works behind a path prefix.

import * as api from "./api.js";
import { byId } from "./dom.js";

async function show() {
  const spec = await api.read("openapi.json").catch((error) => error);
  const failed = spec instanceof Error;
  byId("key-form").hidden = !failed || spec.status !== 401;
  byId("failure").hidden = !failed || spec.status === 401;
  if (failed) return showFailure(spec);
  spec.servers = [{ url: new URL(".", location).href.replace(/\/$/, "") }];
  const ui = SwaggerUIBundle({
    spec,
    dom_id: "#swagger",
    validatorUrl: null,
    tryItOutEnabled: true,
    plugins: [() => ({ statePlugins: { auth: { wrapActions: { logout } } } })],
    onComplete: () => api.hasKey() && ui.preauthorizeApiKey("key", api.storedKey()),
  });
}

/** Swagger UI would forget only its own copy of the key. */
const logout = (original) => (schemes) => {
  api.forgetKey();
  return original(schemes);
};

function showFailure(error) {
  byId("cause").textContent = error.message;
  if (error.status !== 401) return;
  byId("key-refused").hidden = !api.hasKey();
  api.forgetKey();
  byId("key").focus();
}

byId("key-form").addEventListener("submit", (event) => {
  event.preventDefault();
  api.rememberKey(byId("key").value);
  byId("key").value = "";
  show();
});
byId("retry").addEventListener("click", show);
show();
