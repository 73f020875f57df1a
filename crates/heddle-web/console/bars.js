// Bars of use against a guarantee and a maximum.

import { h } from "./dom.js";

/** @typedef {{used: number, guarantee?: number | null, maximum?: number | null, pending?: number}} Share */

/**
 * Where `from` to `to` lies in a box that spans 0 to `scale`.
 * @param {number} from
 * @param {number} to
 * @param {number} scale
 */
export function extent(from, to, scale) {
  const [left, right] = [from, to].map((value) => 100 * Math.max(0, Math.min(1, value / (scale || 1))));
  return { left: `${left}%`, width: `${right - left}%` };
}

/**
 * @param {Share} share
 * @param {number} scale The amount at the right edge.
 * @param {string} label The same in words.
 */
export function shareBar({ used, guarantee, maximum, pending = 0 }, scale, label) {
  const own = Math.min(used, guarantee ?? used);
  const piece = (/** @type {string} */ name, /** @type {number} */ from, /** @type {number} */ to) =>
    h(`i.${name}`, { style: extent(from, to, scale) });
  const mark = (/** @type {string} */ name, /** @type {number | null | undefined} */ at) =>
    !!at && at <= scale && h(`b.${name}`, { key: name, style: { left: extent(at, at, scale).left } });
  return h(
    "div.bar",
    { role: "img", "aria-label": label, title: label },
    piece("room", 0, maximum ?? scale),
    piece("demand", used, used + pending),
    piece("used", 0, own),
    piece("borrowed", own, used),
    mark("maximum", maximum),
    mark("guarantee", guarantee),
  );
}

/**
 * @param {number} used
 * @param {number} total
 */
export function meter(used, total) {
  return h("div.meter", { "aria-hidden": "true" }, h("i", { style: extent(0, used, total) }));
}

/** @param {[classes: string, text: import("./dom.js").Child][]} entries */
export function legend(entries) {
  return h(
    "ul.legend",
    null,
    entries.map(([classes, text]) => h("li", null, h("i", { class: classes }), text)),
  );
}
