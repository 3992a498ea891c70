// Shows the OpenAPI document, asking first for a key if the server wants one.
// Every address is relative, so the page works behind a path prefix.

const form = document.getElementById("key-form");

async function show(key) {
  const headers = key ? { "X-API-Key": key } : {};
  const response = await fetch("openapi.json", { headers });
  form.hidden = response.status !== 401;
  if (!form.hidden) {
    document.getElementById("key-refused").hidden = !key;
    document.getElementById("key").focus();
    return;
  }
  if (key) sessionStorage.setItem("fitserve-key", key);
  const spec = await response.json();
  spec.servers = [{ url: new URL(".", location).href.replace(/\/$/, "") }];
  const ui = SwaggerUIBundle({
    spec,
    dom_id: "#swagger",
    validatorUrl: null,
    tryItOutEnabled: true,
    onComplete: () => key && ui.preauthorizeApiKey("key", key),
  });
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  show(document.getElementById("key").value);
});
show(sessionStorage.getItem("fitserve-key"));
