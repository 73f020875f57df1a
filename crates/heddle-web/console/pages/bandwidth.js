// How much of the RM's own work each queue and user causes.

import { ask } from "../api.js";
import { legend, meter, shareBar } from "../bars.js";
import { h } from "../dom.js";
import { duration, number, percent } from "../format.js";
import { card, code, empty, heading, pager, searchBox, table, tiles } from "../parts.js";
import { link } from "../route.js";

/**
 * @typedef {object} Tenant
 * @property {string} queue
 * @property {string | null} user
 * @property {number} rate In ops a second, as are the next two.
 * @property {number | null} guarantee
 * @property {number | null} maximum
 * @property {number} ops In all.
 */
/**
 * @typedef {import("../api.js").Answer & {
 *   capacity: number, promised: number, rate: number, ops: number, window: number,
 *   queues: import("../api.js").Paged<Tenant>, users: import("../api.js").Paged<Tenant>,
 * }} Bandwidth
 */
/** @typedef {import("../route.js").Route} Route */

/** @param {Route} route */
export function load({ query: { q, offset, users } }) {
  return ask("bandwidth", { q, offset, users });
}

/**
 * @param {Bandwidth} answer
 * @param {Route} route
 */
export function render({ capacity, promised, rate, ops, window, queues, users }, { query }) {
  const about =
    "The scheduler's own work, in ops. A call, an ask, a grant or a release is one, and a submission is 100.";
  const key = legend([
    ["used", "Used"],
    ["borrowed", "Borrowed"],
    ["guarantee", "Guarantee"],
    ["maximum", "Maximum"],
  ]);
  const advice = [
    "Set ",
    code("heddle.queue.PATH.bandwidth.guaranteed"),
    " or ",
    code(".maximum"),
    " to share it out.",
  ];
  const unmatched = empty("Nothing matches", "The search looks at the names of queues and users.");
  const noQueues = query.q ? unmatched : empty("No queue has caused any work", advice);
  const noUsers = query.q ? unmatched : empty("No user has an app", "Users appear here while they have apps.");
  return [
    heading("Bandwidth", about, searchBox("Find a queue or user")),
    tiles([
      { label: "Now", value: number(rate), note: `ops a second, over the last ${duration(window + 500)}` },
      {
        label: "Guaranteed",
        value: number(promised),
        note: `${percent(promised, capacity)} of the ${number(capacity)} on offer`,
        extra: meter(promised, capacity),
      },
      { label: "Since the start", value: number(ops), note: "ops" },
    ]),
    card("By queue", key, queues.total ? queueTable(queues.rows) : noQueues, pager(queues)),
    card("By user", null, users.total ? userTable(users.rows) : noUsers, pager(users, "users")),
  ];
}

/**
 * @param {Tenant[]} rows
 * @returns {import("../parts.js").Column<Tenant>[]}
 */
function rateColumns(rows) {
  const scale = 1.25 * Math.max(1, ...rows.map((row) => Math.max(row.rate, row.guarantee ?? 0)));
  const bar = (/** @type {Tenant} */ row) =>
    shareBar({ ...row, used: row.rate }, scale, `${number(row.rate)} ops a second`);
  return [
    ["Rate", bar, "fill"],
    ["Ops/s", (row) => number(row.rate), "number"],
  ];
}

/** @param {Tenant[]} rows */
function queueTable(rows) {
  const optional = (/** @type {number | null} */ value) => (value === null ? "–" : number(value));
  return table(
    [
      ["Queue", ({ queue }) => h("a.name", { href: link("queues", queue), title: queue }, queue)],
      ...rateColumns(rows),
      ["Guarantee", (row) => optional(row.guarantee), "number wide"],
      ["Maximum", (row) => optional(row.maximum), "number wide"],
      ["In all", (row) => number(row.ops), "number wide"],
    ],
    rows,
    (row) => ({ key: row.queue }),
  );
}

/** @param {Tenant[]} rows */
function userTable(rows) {
  return table(
    [
      ["User", ({ queue, user }) => h("a.name", { href: link("apps", "", { queue, user }) }, user)],
      ["Queue", ({ queue }) => h("span.name", { title: queue }, queue), "wide"],
      ...rateColumns(rows),
      ["In all", (row) => number(row.ops), "number wide"],
    ],
    rows,
    (row) => ({ key: `${row.queue} ${row.user}` }),
  );
}
