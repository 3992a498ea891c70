// A link cannot carry an API key, so with one the report is fetched and shown in a dialog.

import * as api from "./api.js";
import { byId, element } from "./dom.js";

const dialog = byId("report");

export async function openReport(model) {
  const report = await api.readText(`${api.versionPath(model)}/report`);
  if (dialog.open) return;
  URL.revokeObjectURL(byId("report-file").href);
  byId("report-file").href = URL.createObjectURL(new Blob([report], { type: "text/plain" }));
  byId("report-file").download = `${model.name}-report.html`;
  dialog.showModal();
  // A new frame each time: one that is used again stays blank, and adds to the history.
  byId("report-frame")?.remove();
  dialog.append(element("iframe", { id: "report-frame", title: "Report", sandbox: "", srcdoc: report }));
  history.pushState("report", "");
}

addEventListener("popstate", () => dialog.close());
dialog.addEventListener("close", () => history.state === "report" && history.back());

// A sandboxed frame keeps Escape to itself, so it may hold the focus only if Tab took it there.
let tabbing = false;
for (const type of ["keydown", "focus"]) addEventListener(type, ({ key }) => (tabbing = key === "Tab"));
addEventListener("blur", () => {
  if (dialog.open && !tabbing) setTimeout(() => byId("report-close").focus());
});
