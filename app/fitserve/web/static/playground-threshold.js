// The threshold slider of a two-class model, with the precision and recall that it would give.

import { byId, element, percent } from "./dom.js";
import { classTitle } from "./wording.js";

/** Set the slider up for a model. `value` is null while the model's own threshold holds. */
export class Threshold {
  value = null;

  constructor(model, value = null) {
    this.model = model;
    const applies = model.threshold !== null && model.options.includes("threshold");
    byId("threshold-panel").hidden = !applies;
    if (!applies) return;
    this.positive = classTitle(model, model.positive_class);
    byId("threshold-label").textContent = `Threshold for ${this.positive.slice(1, -1)}`;
    byId("threshold-reset").textContent = `Back to ${percent(model.threshold)}`;
    const at = (model.threshold - 0.01) / 0.98;
    byId("own-threshold").style.setProperty("--at", Math.min(Math.max(at, 0), 1));
    this.set(value);
  }

  /** The step that is nearest to the model's own threshold stands for it. */
  follow() {
    const wanted = byId("threshold").valueAsNumber;
    this.set(Math.abs(wanted - this.model.threshold) < 0.005 ? null : wanted);
  }

  set(value) {
    this.value = value;
    const threshold = value ?? this.model.threshold;
    const shown = `${percent(threshold)}${value === null ? ", the model's own" : ""}`;
    byId("threshold").value = threshold;
    byId("threshold-value").textContent = byId("threshold").ariaValueText = shown;
    byId("threshold-reset").hidden = value === null;
    byId("trade-off").replaceChildren(...this.tradeOff());
  }

  /** At its own threshold the figures are the model's scores, as in the heading and the report. */
  tradeOff() {
    const { metrics, operating_points: points } = this.model;
    const point = this.value === null ? metrics : points.find((each) => each.threshold === this.value);
    if (point?.recall === undefined) return ["What this threshold finds was not measured."];
    if (point.recall === 0) return [`It finds none of the held-out ${this.positive} rows.`];
    const figure = (name) => element("b", { id: name }, percent(point[name]));
    return [
      ...["On held-out rows it finds ", figure("recall"), ` of ${this.positive}, and `],
      ...[figure("precision"), " of those answers are right."],
    ];
  }
}
