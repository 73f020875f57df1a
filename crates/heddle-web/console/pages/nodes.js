// A map of the racks, and a list of the nodes.

import { ask } from "../api.js";
import { legend, meter } from "../bars.js";
import { h } from "../dom.js";
import { amounts, count, number, percent, resourceName } from "../format.js";
import { badge, card, code, empty, filterChip, heading, pager, resourceChoice, searchBox, table } from "../parts.js";
import { here } from "../route.js";

/** @typedef {{name: string, used: number, total: number, shades: number[]}} Rack `shades` counts nodes, as `SHADES`. */
/**
 * @typedef {object} NodeRow
 * @property {string} id
 * @property {string} rack
 * @property {string} state
 * @property {string} label
 * @property {string} report
 * @property {number[]} used
 * @property {number[]} total
 * @property {number} containers
 */
/**
 * @typedef {import("../api.js").Answer & {
 *   count: number, racks: import("../api.js").Paged<Rack>, nodes: import("../api.js").Paged<NodeRow>,
 * }} NodeMap
 */
/** @typedef {import("../route.js").Route} Route */

/** @type {[classes: string, text: string][]} */
const SHADES = [
  ["ailing", "Unhealthy or lost"],
  ["leaving", "Draining"],
  ["shade4", "Full"],
  ["shade3", "Over ⅔"],
  ["shade2", "Over ⅓"],
  ["shade1", "In use"],
  ["shade0", "Idle"],
  ["gone", "Gone"],
];
const MOST_SQUARES = 2000;

/** @param {Route} route */
export function load({ query: { by, q, rack, offset, racks } }) {
  return ask("nodes", { by, q, rack, offset, racks });
}

/**
 * @param {NodeMap} answer
 * @param {Route} route
 */
export function render(answer, { query }) {
  const { racks, nodes } = answer;
  const top = heading(
    "Nodes",
    `${count(answer.count, "node")} in ${count(racks.total, "rack")}`,
    resourceChoice(answer),
  );
  if (!answer.count) {
    const advice = ["Start ", code("heddle nm"), ", or Hadoop's NodeManager, with this cluster's configuration."];
    return [top, card("Racks", null, empty("No node has registered", advice))];
  }
  const map = h(
    "div.racks",
    null,
    racks.rows.map((rack) => rackTile(rack, rack.name === query.rack)),
  );
  const filters = h("div.controls", null, filterChip("rack"), searchBox("Host, label or state"));
  const nothing = empty("No node matches", h("a", { href: here({ q: null, rack: null }) }, "Show them all"));
  return [
    top,
    card("Racks", legend(SHADES.toReversed()), map, pager(racks, "racks")),
    card("Nodes", filters, nodes.total ? list(answer) : nothing, pager(nodes)),
  ];
}

/**
 * @param {Rack} rack
 * @param {boolean} isChosen
 */
function rackTile({ name, used, total, shades }, isChosen) {
  const nodes = shades.reduce((sum, some) => sum + some);
  const perSquare = Math.ceil(nodes / MOST_SQUARES);
  const isLarge = nodes > 200;
  const columns = isLarge ? 100 : nodes > 60 ? 20 : nodes > 6 ? 12 : 6;
  let squares = 0;
  const square = () => `M${(squares % columns) * 10 + 2} ${Math.floor(squares++ / columns) * 10 + 2}h6v6h-6z`;
  const paths = shades.map((some, shade) => {
    const d = Array.from({ length: Math.ceil(some / perSquare) }, square).join("");
    return some > 0 && h("path", { class: SHADES[shade][0], d }, h("title", null, `${SHADES[shade][1]}: ${some}`));
  });
  const trouble = shades[0] > 0 && h("span.alarm", null, ` · ${number(shades[0])} down`);
  return h(
    "a.rack",
    {
      key: name,
      href: here({ rack: isChosen ? null : name, offset: 0 }),
      class: isLarge && "large",
      "aria-current": isChosen && "true",
    },
    h("div.line", null, h("strong.name", { title: name }, name), h("span.muted", null, percent(used, total))),
    h("svg", { viewBox: `0 0 ${columns * 10} ${Math.ceil(squares / columns) * 10}`, "aria-hidden": "true" }, paths),
    h("small.muted", null, count(nodes, "node"), perSquare > 1 && `, ${perSquare} to a square`, trouble),
  );
}

/** @param {NodeMap} answer */
function list(answer) {
  const gauge =
    (/** @type {number} */ kind) =>
    (/** @type {NodeRow} */ { used, total }) => {
      const format = amounts(answer, kind);
      return h("div.gauge", null, `${format(used[kind])} of ${format(total[kind])}`, meter(used[kind], total[kind]));
    };
  const other = answer.by === 0 ? 1 : 0;
  return table(
    [
      ["Node", ({ id, label }) => [h("span.name", { title: id }, id), label && h("small.muted.name", null, label)]],
      ["State", (node) => badge(node.state)],
      ["Rack", (node) => h("span.name", null, node.rack), "wide"],
      [resourceName(answer, answer.by), gauge(answer.by)],
      [resourceName(answer, other), gauge(other), "wide"],
      ["Containers", (node) => number(node.containers), "number wide"],
      ["Health report", ({ report }) => h("p.excerpt", { title: report }, report), "fill wide"],
    ],
    answer.nodes.rows,
    (node) => ({ key: node.id }),
  );
}
