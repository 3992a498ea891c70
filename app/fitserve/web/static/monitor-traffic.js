// The monitor's plot of how many rows were answered, and when.

import { aside, paragraph } from "./dom.js";
import { endOf, folded, section, startOf, table } from "./monitor-parts.js";
import { shape, timePlot, tooltip } from "./plots.js";
import { counted, moment } from "./wording.js";

const UNITS = [["day", 86_400], ["hour", 3600], ["minute", 60]];
const FEWEST_PERIODS = 20;

export function trafficSection({ traffic }) {
  if (!traffic.length) {
    return section("Traffic", paragraph("No row has been answered yet. Those of the playground do not count."));
  }
  const [first] = traffic;
  const [unit, seconds] = UNITS.find(([, length]) => first.seconds >= length);
  const title = `Rows answered in each ${first.seconds === seconds ? unit : counted(first.seconds / seconds, unit)}`;
  // The plot runs up to now, so that a stop shows, and from early enough that no bar fills it.
  const to = Math.max(Date.now(), endOf(traffic.at(-1)));
  const from = Math.min(startOf(first), to - 1000 * first.seconds * FEWEST_PERIODS);
  const busy = traffic.filter(({ rows }) => rows);
  const values = [0, ...traffic.map(({ rows }) => rows)];
  const written = (rows) => rows.toLocaleString("en", { notation: "compact" });
  const plot = timePlot({ title, from, to, values, written, least: 1 }, (x, y) =>
    busy.map((period) => {
      const [left, right, top] = [x(startOf(period)), x(endOf(period)), y(period.rows)];
      const place = { x: `${left}%`, width: `${0.85 * (right - left)}%`, y: `${top}%`, height: `${100 - top}%` };
      return shape("rect", { class: "up", ...place }, tooltip(`${moment(period.start)}: ${counted(period.rows, "row")}`));
    }),
  );
  const rows = busy.map(({ start, rows }) => [moment(start), rows.toLocaleString("en")]);
  return section("Traffic", aside(`${title}.`), plot, folded("figures-traffic", "The figures", () => [table(["From", "Rows"], rows)]));
}
