// The threshold slider, with the precision and recall that it would give.

import { byId, element, render, setText } from "./dom.js";
import { classTitle, percent } from "./wording.js";

/** Set the slider up for a model. `value` is null while the model's own threshold holds, or each label's. */
export class Threshold {
  value = null;

  constructor(model, value = null) {
    this.model = model;
    const hasOne = model.threshold !== null;
    const applies = model.options.includes("threshold") && (hasOne || model.task === "multilabel");
    byId("threshold-panel").hidden = !applies;
    if (!applies) return;
    this.sought = hasOne ? classTitle(model, model.positive_class) : "the true labels";
    setText("threshold-label", hasOne ? `Threshold for ${this.sought.slice(1, -1)}` : "Threshold for all labels");
    setText("threshold-reset", `Back to ${hasOne ? percent(model.threshold) : "their own"}`);
    byId("own-threshold").hidden = !hasOne;
    byId("own-threshold").style.setProperty("--at", Math.min(Math.max((model.threshold - 0.01) / 0.98, 0), 1));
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
    const shown = threshold === null ? "each label's own" : `${percent(threshold)}${value === null ? ", the model's own" : ""}`;
    byId("threshold").value = threshold ?? 0.5;
    setText("threshold-value", (byId("threshold").ariaValueText = shown));
    byId("threshold-reset").hidden = value === null;
    render(byId("trade-off"), ...this.tradeOff());
  }

  /** At its own threshold the figures are the model's scores, as in the heading and the report. */
  tradeOff() {
    const { metrics, operating_points: points } = this.model;
    const point = this.value === null ? metrics : points.find((each) => each.threshold === this.value);
    if (point?.recall === undefined) return ["What this threshold finds was not measured."];
    if (point.recall === 0) return [`On held-out rows it finds none of ${this.sought}.`];
    const figure = (name) => element("b", { id: name }, percent(point[name]));
    return [
      ...["On held-out rows it finds ", figure("recall"), ` of ${this.sought}, and `],
      ...[figure("precision"), " of those answers are right."],
    ];
  }
}
