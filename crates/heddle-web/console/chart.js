// Stacked areas over time. The drawing stretches to its box, and the labels are ordinary text beside it.

import { legend } from "./bars.js";
import { h } from "./dom.js";
import { clock } from "./format.js";
import { redraw } from "./route.js";

/** @typedef {{name: string, classes: string, values: number[]}} Series */
/**
 * @typedef {object} Chart
 * @property {number} from
 * @property {number} until
 * @property {number} now The legend gives the values at this time, unless the pointer picks another.
 * @property {number[]} times Each value holds from its time to the next.
 * @property {Series[]} layers From the bottom up.
 * @property {Series} ceiling
 * @property {(value: number) => string} format
 */

const SIZE = 1000;
/** Demand has no bound, and must not flatten what is in use. */
const MOST_OVER_CEILING = 1.2;

/** @type {number | null} Where the pointer is, as a fraction of the width. */
let pointer = null;

/** @param {Chart} chart */
export function areaChart({ from, until, now, times, layers, ceiling, format }) {
  const levels = [times.map(() => 0)];
  for (const { values } of layers) levels.push(values.map((value, at) => value + levels[levels.length - 1][at]));
  const capacity = Math.max(1, ...ceiling.values);
  const top = 1.08 * Math.min(Math.max(capacity, ...levels[layers.length]), MOST_OVER_CEILING * capacity);

  const x = (/** @type {number} */ time) => ((SIZE * (time - from)) / (until - from)).toFixed(1);
  const y = (/** @type {number} */ value) => (SIZE * (1 - Math.min(value / top, 1))).toFixed(1);
  const steps = (/** @type {number[]} */ values) =>
    values.flatMap((value, at) => [`${x(times[at])},${y(value)}`, `${x(times[at + 1] ?? until)},${y(value)}`]);
  const areas = layers.map(({ classes }, at) =>
    h("polygon", { class: classes, points: [...steps(levels[at + 1]), ...steps(levels[at]).reverse()].join(" ") }),
  );
  const line = h("polyline", { class: ceiling.classes, points: steps(ceiling.values).join(" ") });
  const rules = [0, capacity / 2, capacity].map((value) =>
    h("div.rule", { style: { bottom: `${(100 * value) / top}%` } }, h("span", null, value >= 1 && format(value))),
  );

  const picked = pointer === null ? now : from + pointer * (until - from);
  const index = times.findLastIndex((time) => time <= picked);
  const entry = (/** @type {Series} */ { name, values }) => [
    h("span.name", null, name),
    h("strong", null, index < 0 ? "–" : format(values[index])),
  ];
  const box = { viewBox: `0 0 ${SIZE} ${SIZE}`, preserveAspectRatio: "none", "aria-hidden": "true" };
  const cursor = h("div.cursor", { style: { left: `${(100 * (picked - from)) / (until - from)}%` } }, [
    h("span", null, pointer === null ? "now" : clock(picked, until - from)),
  ]);
  return h(
    "div.chart",
    null,
    h("div.plot", { onpointermove, onpointerleave }, rules, h("svg", box, areas, line), picked < until && cursor),
    timeAxis(from, until),
    legend([...layers, ceiling].map((series) => [series.classes, entry(series)])),
  );
}

/**
 * @param {number} from
 * @param {number} until
 */
export function timeAxis(from, until) {
  const span = until - from;
  return h(
    "div.axis",
    null,
    [0, 1, 2, 3, 4].map((step) => h("span", null, clock(from + (span * step) / 4, span))),
  );
}

/** @param {PointerEvent} event */
function onpointermove(event) {
  const { left, width } = /** @type {Element} */ (event.currentTarget).getBoundingClientRect();
  pointer = Math.max(0, (event.clientX - left) / width);
  redraw();
}

function onpointerleave() {
  pointer = null;
  redraw();
}

addEventListener("hashchange", () => (pointer = null));
