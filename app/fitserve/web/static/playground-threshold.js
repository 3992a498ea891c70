// The threshold slider of a two-class model, with the precision and recall that it would give.

import { byId, element, percent } from "./playground-dom.js";

/** Set the slider up for a model. `value` is null while the model's own threshold holds. */
export class Threshold {
  value = null;

  constructor(model) {
    this.model = model;
    byId("threshold-panel").hidden = model.threshold === null;
    if (model.threshold === null) return;
    byId("threshold-label").textContent = `Threshold for ${model.positive_class}`;
    byId("threshold").value = model.threshold;
    this.show(model.threshold);
  }

  follow() {
    const wanted = byId("threshold").valueAsNumber;
    // Only measured thresholds are offered, so the figures shown are never an estimate.
    const distance = ({ threshold }) => Math.abs(threshold - wanted);
    const [nearest] = this.model.operating_points.toSorted((a, b) => distance(a) - distance(b));
    const chosen = nearest?.threshold ?? wanted;
    this.value = chosen === this.model.threshold ? null : chosen;
    this.show(chosen);
  }

  show(threshold) {
    const shown = String(Number(threshold.toPrecision(3)));
    byId("threshold-value").textContent = byId("threshold").ariaValueText = shown;
    const point = this.model.operating_points.find((each) => each.threshold === threshold);
    const figure = (name) => element("b", { id: name }, percent(point[name]));
    let parts = ["Precision and recall were not measured for this model."];
    if (point?.recall > 0) {
      parts = ["Precision ", figure("precision"), " and recall ", figure("recall"), " on held-out rows"];
    } else if (point) {
      parts = ["It would find none of the held-out rows of this class."];
    }
    byId("trade-off").replaceChildren(...parts);
  }
}
