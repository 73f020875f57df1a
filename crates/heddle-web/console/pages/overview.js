// Use over time, who waits and why, and what is unhealthy.

import { ask } from "../api.js";
import { meter } from "../bars.js";
import { areaChart } from "../chart.js";
import { h } from "../dom.js";
import { amounts, count, duration, number, percent, resourceName, words } from "../format.js";
import { appLink, badge, card, choice, code, empty, heading, resourceChoice, tiles } from "../parts.js";
import { link } from "../route.js";

/**
 * @typedef {object} Waiter
 * @property {string} id
 * @property {string} name
 * @property {string} user
 * @property {string} queue
 * @property {number} since
 * @property {string | null} cause Like the sentence, it may not have been worked out yet.
 * @property {string | null} sentence
 */
/** @typedef {{id: string, name: string, diagnostics: string, finished: number}} Failure */
/**
 * @typedef {object} History
 * @property {number} span
 * @property {number[]} times
 * @property {[name: string, used: number[]][]} queues
 * @property {number[]} others
 * @property {number[]} pending
 * @property {number[]} total
 */
/**
 * @typedef {import("../api.js").Answer & {
 *   started: number, version: string, scheduler: string, total: number[], used: number[], containers: number,
 *   pendingContainers: number, apps: number, nodes: Record<string, number>, history: History,
 *   waiting: {total: number, causes: [string, number][], rows: Waiter[]},
 *   ailing: import("./nodes.js").NodeRow[], failures: Failure[],
 * }} Overview
 */

const SHORTEST_AXIS_MS = 60_000;

/** @param {import("../route.js").Route} route */
export function load({ query }) {
  return ask("overview", { by: query.by, span: query.span });
}

/** @param {Overview} answer */
export function render(answer) {
  const about = `${answer.scheduler} scheduler · up ${duration(answer.now - answer.started)} · version ${answer.version}`;
  return [
    heading("Overview", about),
    figures(answer),
    use(answer),
    h("div.split", null, waits(answer), health(answer)),
  ];
}

/** @param {Overview} answer */
function figures(answer) {
  const { used, total, nodes } = answer;
  const resources = [0, 1].map((kind) => ({
    label: resourceName(answer, kind),
    value: percent(used[kind], total[kind]),
    note: [used, total].map((values) => amounts(answer, kind)(values[kind])).join(" of "),
    extra: meter(used[kind], total[kind]),
  }));
  const trouble = ["UNHEALTHY", "LOST"].flatMap((state) =>
    nodes[state] ? [`${number(nodes[state])} ${state.toLowerCase()}`] : [],
  );
  return tiles([
    ...resources,
    { label: "Apps", value: number(answer.apps), note: `${number(answer.waiting.total)} waiting` },
    { label: "Containers", value: number(answer.containers), note: `${number(answer.pendingContainers)} more wanted` },
    {
      label: "Nodes",
      value: number(nodes.RUNNING),
      note: trouble.length ? h("span.alarm", null, trouble.join(", ")) : "in service",
    },
  ]);
}

/** @param {Overview} answer */
function use(answer) {
  const { now, history } = answer;
  const { span, times, queues, others, pending, total } = history;
  const spans = choice(
    "Period",
    "span",
    [
      [300, "5 min"],
      [3600, "1 hour"],
      [86_400, "1 day"],
    ],
    span,
  );
  const layers = queues.map(([name, values], index) => ({ name, values, classes: `series${index}` }));
  if (others.some(Boolean)) layers.push({ name: "Other queues", values: others, classes: "others" });
  layers.push({ name: "Wanted", values: pending, classes: "wanted" });
  const ceiling = { name: "Capacity", values: total, classes: "ceiling" };
  const from = Math.min(times[0], now - SHORTEST_AXIS_MS);
  return card(
    "Use by queue",
    h("div.controls", null, resourceChoice(answer), spans),
    total.some(Boolean)
      ? areaChart({ from, until: now, now, times, layers, ceiling, format: amounts(answer) })
      : empty("No capacity yet", "Start a NodeManager with ", code("heddle nm"), "."),
  );
}

/** @param {Overview} answer */
function waits({ waiting: { total, causes, rows }, apps, now }) {
  const title = "Who is waiting, and why";
  if (!total) {
    const advice = apps ? "Every app has all that it asked for." : ["Try ", code("heddle run -n 4 sleep 60"), "."];
    return card(title, null, empty(apps ? "Nobody is waiting" : "No app is running", advice));
  }
  const items = rows.map((app) =>
    h(
      "li",
      { key: app.id },
      h("div.line", null, appLink(app), h("span.name.muted", null, `${app.user} · ${duration(now - app.since)}`), [
        h("span.badge.warn", null, words(app.cause ?? "waiting")),
      ]),
      h("p.excerpt", null, app.sentence ?? `It waits in ${app.queue}. Its page says why.`),
    ),
  );
  const counts = causes.map(([cause, apps]) => `${words(cause)}: ${number(apps)}`).join(" · ");
  return card(
    title,
    h("a", { href: link("apps", "", { state: "waiting" }) }, count(total, "app")),
    h("ul.items", null, items),
    total > rows.length && h("p.foot.muted", null, counts),
  );
}

/** @param {Overview} answer */
function health({ ailing, failures, now }) {
  const item = (/** @type {string} */ key, /** @type {import("../dom.js").Child} */ line, /** @type {string} */ text) =>
    h("li", { key }, h("div.line", null, line), h("p.excerpt", null, text));
  const items = [
    ...ailing.map(({ id, state, report }) =>
      item(id, [h("a.name", { href: link("nodes", "", { q: id }) }, id), badge(state)], report),
    ),
    ...failures.map((app) => {
      const when = h("span.muted", null, `${duration(now - app.finished)} ago`);
      return item(app.id, [appLink(app), when, badge("FAILED")], app.diagnostics);
    }),
  ];
  const allWell = empty("All is well", "No node is unhealthy or lost, and no app has failed in the last hour.");
  return card("Needs attention", null, items.length ? h("ul.items", null, items) : allWell);
}
