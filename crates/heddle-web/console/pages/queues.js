// A queue, and the queues and users below it.

import { ask } from "../api.js";
import { legend, meter, shareBar } from "../bars.js";
import { h } from "../dom.js";
import { amounts, count, number, percent } from "../format.js";
import { badge, card, empty, heading, menu, pager, resourceChoice, searchBox, table, tiles } from "../parts.js";
import { link } from "../route.js";

/**
 * @typedef {object} Row
 * @property {"queue" | "user"} kind
 * @property {string} name
 * @property {string} path For a user, that of their queue.
 * @property {number} depth
 * @property {number} used
 * @property {number | null} guarantee
 * @property {number | null} maximum For a user, their limit, if there is one.
 * @property {number} pending
 * @property {number} apps
 * @property {number} hidden How many of the rows directly below it are left out.
 * @property {boolean} stopped
 */
/**
 * @typedef {import("../api.js").Answer & {
 *   queue: Row, isLeaf: boolean, label: string, labels: string[], total: number, below: import("../api.js").Paged<Row>,
 * }} Tree
 */
/** @typedef {import("../route.js").Route} Route */

/** @param {Route} route */
export function load({ id, query: { by, label, q, offset } }) {
  return ask("queues", { queue: id, by, label, q, offset });
}

/**
 * @param {Tree} answer
 * @param {Route} route
 */
export function render(answer, { query }) {
  const { queue, isLeaf, below, labels } = answer;
  const queueLink = (/** @type {string} */ path) => link("queues", path, { by: query.by, label: query.label });
  const trail = queue.path.split(".").map((name, depth, names) => {
    const path = names.slice(0, depth + 1).join(".");
    return path === queue.path ? name : [h("a", { href: queueLink(path) }, name), h("span.muted", null, " / ")];
  });
  const key = legend([
    ["used", "Used"],
    ["borrowed", "Borrowed"],
    ["demand", "Wanted"],
    ["guarantee", "Guarantee"],
    ["maximum", "Maximum, or a user's limit"],
  ]);
  const nothing = query.q
    ? empty("Nothing matches", "The search looks at the names of the queues and users below this queue.")
    : empty("This queue is idle", "Its users appear here, each with their limit, while they have apps.");
  return [
    heading(
      queue.path === "root" ? "Queues" : [trail, queue.stopped && badge("STOPPED")],
      "A queue may borrow idle capacity beyond its guarantee, up to its maximum.",
      searchBox("Find a queue or user"),
      menu(
        "Node label",
        "label",
        labels.map((label) => [label, label || "No label"]),
        answer.label,
      ),
      resourceChoice(answer),
    ),
    figures(answer),
    card(
      isLeaf ? "Users" : "Queues and their users",
      key,
      below.total ? tree(answer, queueLink) : nothing,
      pager(below),
    ),
  ];
}

/** @param {Tree} answer */
function figures(answer) {
  const { used, pending, apps, path } = answer.queue;
  const [format, owed, maximum] = [amounts(answer), answer.queue.guarantee ?? 0, answer.queue.maximum ?? 0];
  const note = used > owed ? `${format(used - owed)} of it borrowed` : `${percent(used, owed)} of the guarantee`;
  const whole = answer.label ? "the label's nodes" : "the cluster";
  return tiles([
    { label: "Used", value: format(used), note, extra: meter(used, owed) },
    { label: "Guarantee", value: format(owed), note: `${percent(owed, answer.total)} of ${whole}` },
    { label: "Maximum", value: format(maximum), note: `${percent(maximum, answer.total)} of ${whole}` },
    { label: "Wanted", value: format(pending), note: "beyond what is used" },
    { label: "Apps", value: number(apps), note: h("a", { href: link("apps", "", { queue: path }) }, "List them") },
  ]);
}

/**
 * @param {Tree} answer
 * @param {(path: string) => string} queueLink
 */
function tree(answer, queueLink) {
  const { rows } = answer.below;
  const format = amounts(answer);
  // The bars share one scale, which ends a little past the longest so that small queues stay readable.
  const reach = (/** @type {Row} */ row) => Math.max(row.used + row.pending, row.guarantee ?? row.maximum ?? 0);
  const scale = Math.min(Math.max(answer.queue.maximum ?? 0, answer.queue.used), 1.25 * Math.max(...rows.map(reach)));
  const name = (/** @type {Row} */ row) =>
    h(
      "div.branch",
      { style: { "--depth": String(row.depth) } },
      row.kind === "user"
        ? h("a.name", { href: link("apps", "", { queue: row.path, user: row.name }), title: row.name }, row.name)
        : h("a.name", { href: queueLink(row.path), title: row.path }, row.name),
      row.stopped && badge("STOPPED"),
      row.hidden > 0 &&
        h("span.muted", { title: `${count(row.hidden, "more row")} on its page` }, `+${number(row.hidden)}`),
    );
  const described = (/** @type {Row} */ { used, guarantee, maximum, pending }) =>
    Object.entries({ Used: used, guarantee, "at most": maximum, wanted: pending || null })
      .flatMap(([what, amount]) => (amount === null ? [] : [`${what} ${format(amount)}`]))
      .join(", ");
  return table(
    [
      ["Name", name],
      ["Share", (row) => shareBar(row, scale, described(row)), "fill"],
      ["Used", (row) => format(row.used), "number"],
      ["Guarantee", (row) => row.guarantee !== null && format(row.guarantee), "number wide"],
      ["Maximum", (row) => row.maximum !== null && format(row.maximum), "number wide"],
      ["Wanted", (row) => row.pending > 0 && format(row.pending), "number wide"],
      ["Apps", (row) => row.apps > 0 && number(row.apps), "number wide"],
    ],
    rows,
    (row) => ({ key: `${row.kind} ${row.path} ${row.name}`, class: row.kind }),
  );
}
