// The list of apps, newest first.

import { ask } from "../api.js";
import { h } from "../dom.js";
import { duration, moment, number, size, words } from "../format.js";
import { appLink, badge, card, choice, code, empty, filterChip, heading, pager, searchBox, table } from "../parts.js";
import { link } from "../route.js";

/**
 * @typedef {object} AppRow
 * @property {string} id
 * @property {string} name
 * @property {string} user
 * @property {string} queue
 * @property {string} kind
 * @property {string} state For an app that finished, how it says that it went.
 * @property {boolean} isWaiting
 * @property {number[]} used
 * @property {number} submitted
 * @property {number | null} finished
 */
/** @typedef {import("../api.js").Answer & {apps: import("../api.js").Paged<AppRow>}} AppList */
/** @typedef {import("../route.js").Route} Route */

const STATES = ["active", "waiting", "succeeded", "failed", "killed"];

/** @param {Route} route */
export function load({ query: { q, state, queue, user, offset } }) {
  return ask("apps", { q, state, queue, user, offset });
}

/**
 * @param {AppList} answer
 * @param {Route} route
 */
export function render(answer, { query }) {
  const { apps } = answer;
  const states = choice(
    "State",
    "state",
    ["", ...STATES].map((state) => [state, words(state || "all")]),
    query.state ?? "",
  );
  const nothing =
    query.q || query.state || query.queue || query.user
      ? empty("No app matches", h("a", { href: link("apps") }, "Show them all"))
      : empty(
          "No apps yet",
          "Submit one with Spark, Flink or any YARN client, or try ",
          code("heddle run echo hello"),
          ".",
        );
  return [
    heading(
      "Apps",
      `${number(apps.total)} listed, newest first`,
      filterChip("queue"),
      filterChip("user"),
      searchBox("Name, id, user, queue or tag"),
    ),
    card("Applications", states, apps.total ? list(answer) : nothing, pager(apps)),
  ];
}

/** @param {AppRow} app */
export function badges({ state, isWaiting }) {
  if (!isWaiting) return badge(state);
  return [state === "RUNNING" && badge(state), badge("WAITING")];
}

/** @param {AppList} answer */
function list(answer) {
  return table(
    [
      ["Name", (app) => [appLink(app), h("small.muted.wide", null, app.id)]],
      ["State", badges, "badges"],
      ["User", (app) => h("span.name", null, app.user)],
      ["Queue", (app) => h("span.name", { title: app.queue }, app.queue), "wide"],
      ["Type", (app) => h("span.name", null, app.kind), "wide"],
      ["Holds", (app) => size(answer, app.used), "number wide"],
      ["Submitted", (app) => moment(app.submitted), "number wide"],
      ["Time", (app) => duration((app.finished ?? answer.now) - app.submitted), "number wide"],
    ],
    answer.apps.rows,
    (app) => ({ key: app.id }),
  );
}
