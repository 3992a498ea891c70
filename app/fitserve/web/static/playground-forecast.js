// Draws the chosen series' forecast over the whole horizon, with its interval. It shows no history.

import * as api from "./api.js";
import { byId, render, setText } from "./dom.js";
import { dot, segment, shape, timePlot } from "./plots.js";
import { amount } from "./wording.js";

const MOST_PERIODS = 200;

/** The periods to draw: all, or even steps through a long horizon and its end. */
function drawn({ forecast: { periods }, limits }) {
  const stride = Math.ceil(periods.length / Math.min(MOST_PERIODS, limits.rows));
  const steps = periods.map((period, step) => ({ period, step }));
  return steps.filter(({ step }) => (periods.length - 1 - step) % stride === 0);
}

/** The row's answer for each period, with its other inputs as they are. */
export async function outlook(model, row, options) {
  if (!model.forecast) return {};
  const steps = drawn(model);
  const rows = steps.map(({ period }) => ({ ...row, [model.forecast.time]: period }));
  const { results } = await api.post(model, "predict", rows, options);
  return { outlook: results.map((answer, at) => ({ ...answer, ...steps[at] })) };
}

export function showForecast(model, row, { outlook }) {
  byId("forecast").hidden = !outlook;
  if (!outlook) return;
  const { time, periods, series } = model.forecast;
  const hasInputs = model.features.length > series.length + 1;
  const held = hasInputs ? " The other inputs are as in the form, in every period." : "";
  setText("held", `The line is this series' forecast for each period, and the band its interval. The large dot is the chosen period.${held}`);
  const plot = {
    title: `The forecast of ${model.target} from ${periods[0]} to ${periods.at(-1)}`,
    from: -0.5,
    to: periods.length - 0.5,
    ends: [periods[0], periods.at(-1)],
    values: outlook.flatMap(({ lower, upper }) => [lower, upper]),
    written: (value) => value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 4 }),
  };
  const draw = (x, y) => {
    const line = (key) => outlook.map((each) => `${x(each.step)},${y(each[key])}`);
    const band = shape("polygon", { points: [...line("upper"), ...line("lower").reverse()].join(" ") });
    const curve = shape("polyline", { points: line("prediction").join(" ") });
    const marks = outlook.flatMap(({ period, step, prediction, lower, upper }) => {
      const at = (value) => [x(step), y(value)];
      const said = `${period}: ${amount(prediction, 4)} (${amount(lower, 4)} to ${amount(upper, 4)})`;
      if (period === row[time]) return [segment("interval", at(lower), at(upper)), dot(at(prediction), 5, said)];
      return [dot(at(prediction), outlook.length > 40 ? 1 : 2.5, said)];
    });
    return [shape("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, band, curve), ...marks];
  };
  render(byId("outlook"), timePlot(plot, draw));
}
