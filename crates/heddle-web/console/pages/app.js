// One app: why it waits or failed, then its attempts, containers and logs.

import { ask } from "../api.js";
import { h } from "../dom.js";
import { count, duration, moment, number, size, words } from "../format.js";
import { badge, card, code, empty, heading, pager, table } from "../parts.js";
import { here, link } from "../route.js";
import { badges } from "./apps.js";
import { killButton } from "./kill.js";
import { loadLog, logCard, revealLog } from "./log.js";

/** @typedef {{cause: string, sentence: string, setting: [key: string, value: string] | null}} Wait */
/**
 * @typedef {object} Attempt
 * @property {number} number
 * @property {string} state
 * @property {string | null} master Its AM's container.
 * @property {string} diagnostics
 * @property {number} started
 * @property {number | null} finished
 */
/**
 * @typedef {object} Container
 * @property {string} id
 * @property {string | null} node
 * @property {string} state
 * @property {number[]} size
 * @property {boolean} isMaster
 * @property {number | null} exitStatus
 * @property {string | null} diagnostics
 */
/**
 * @typedef {import("../api.js").Answer & {
 *   app: import("./apps.js").AppRow, priority: number, tags: string[], pending: number[], diagnostics: string,
 *   hasPage: boolean, waits: Wait[], attempts: Attempt[], containers: import("../api.js").Paged<Container>,
 *   isOpen: boolean, takesName: boolean, preempted: number, logUploads: string,
 *   unlisted: number, log: import("./log.js").Log | null,
 * }} AppPage
 */

/** @type {Record<string, string | undefined>} */
const UPLOADS = {
  NOT_START: "Not started",
  RUNNING: "Running",
  RUNNING_WITH_FAILURE: "Failing",
  SUCCEEDED: "Succeeded",
  FAILED: "Failed",
  TIME_OUT: "Timed out",
};

/** @param {import("../route.js").Route} route */
export async function load({ id, query }) {
  const [answer, log] = await Promise.all([
    ask(`apps/${encodeURIComponent(id)}`, { offset: query.offset }),
    query.log ? loadLog(query.log, query.file) : null,
  ]);
  return { ...answer, log };
}

/** @param {AppPage} answer */
export function render(answer) {
  const { app, log } = answer;
  const advice = [
    "Its ACLs do not let you view it.",
    answer.takesName && [" To say who you are, open ", code("/?user.name=NAME"), "."],
  ];
  return [
    heading(
      [h("span.name", null, app.name.trim() || app.id), badges(app)],
      app.id,
      answer.hasPage && h("a.button", { href: `proxy/${app.id}/` }, "Open its own page"),
      app.finished === null && killButton(app, answer.takesName),
    ),
    verdict(answer),
    facts(answer),
    answer.isOpen
      ? [attempts(answer), containers(answer)]
      : card("Details", null, empty("This app is private", advice)),
    log && logCard(log),
  ];
}

/** @param {AppPage} answer */
function verdict({ app, waits, diagnostics }) {
  const callout = (/** @type {string} */ tone, /** @type {string} */ title, /** @type {any} */ content) =>
    h("section.callout", { key: "verdict", class: tone, "aria-label": title }, h("h2", null, title), content);
  if (waits.length) {
    const reasons = waits.map(({ cause, sentence, setting }) => [
      h("p", null, h("strong", null, `${words(cause)}. `), sentence),
      setting && h("p.setting", null, code(setting.join(" = "))),
    ]);
    return callout("warn", "Why it waits", reasons);
  }
  const text = h("pre", { tabindex: 0 }, diagnostics || "It left no diagnostics.");
  if (app.state === "FAILED") return callout("bad", "Why it failed", text);
  if (app.state === "KILLED") return callout("", "Why it was killed", text);
  return diagnostics && callout("", "Diagnostics", text);
}

/** @param {AppPage} answer */
function facts(answer) {
  const { app, tags } = answer;
  const isLive = app.finished === null;
  const entries = Object.entries({
    User: h("a", { href: link("apps", "", { user: app.user }) }, app.user),
    Queue: h("a", { href: link("queues", app.queue) }, app.queue),
    Type: app.kind,
    Priority: String(answer.priority),
    Submitted: moment(app.submitted),
    [isLive ? "Age" : "Took"]: duration((app.finished ?? answer.now) - app.submitted),
    Holds: isLive && size(answer, app.used),
    Wants: isLive && size(answer, answer.pending),
    Preempted: answer.preempted > 0 && count(answer.preempted, "container"),
    "Log upload": UPLOADS[answer.logUploads],
    Tags: tags.join(", "),
  });
  const shown = entries.map(([term, value]) => value && h("div", null, h("dt", null, term), h("dd", null, value)));
  return h("dl.card.facts", { key: "facts" }, shown);
}

/** @param {AppPage} answer */
function attempts({ attempts, now }) {
  if (!attempts.length) return null;
  const list = table(
    [
      ["Attempt", (attempt) => attempt.number],
      ["State", (attempt) => badge(attempt.state)],
      ["Started", (attempt) => moment(attempt.started), "wide"],
      ["Time", (attempt) => duration((attempt.finished ?? now) - attempt.started)],
      ["Diagnostics", (attempt) => excerpt(attempt.diagnostics), "fill wide"],
      ["AM", (attempt) => (attempt.master ? logLink(attempt.master) : "–"), "number"],
    ],
    attempts,
    (attempt) => ({ key: attempt.number }),
  );
  return card("Attempts", null, list);
}

/** @param {AppPage} answer */
function containers(answer) {
  const { containers, app, log, unlisted } = answer;
  if (!containers.total) {
    const why = app.finished === null ? "They appear here as they are granted." : "The ResourceManager remembers none.";
    return card("Containers", null, empty("No containers", why));
  }
  const name = (/** @type {Container} */ { id, isMaster }) => [
    h("span.wide", null, id.slice(0, id.lastIndexOf("_") + 1)),
    id.slice(id.lastIndexOf("_") + 1),
    isMaster && " (AM)",
  ];
  const list = table(
    [
      ["Container", name],
      ["State", (container) => badge(container.state)],
      ["Node", ({ node }) => node && h("a.name", { href: link("nodes", "", { q: node }) }, node), "wide"],
      ["Size", (container) => size(answer, container.size), "wide"],
      [
        "Exit",
        ({ exitStatus, diagnostics }) => excerpt([exitStatus, diagnostics || []].flat().join(" · ")),
        "fill wide",
      ],
      ["Output", (container) => logLink(container.id), "number"],
    ],
    containers.rows,
    ({ id }) => ({ key: id, class: id === log?.container && "chosen" }),
  );
  const tally = `${number(containers.total)} listed${unlisted ? `, and ${number(unlisted)} more` : ""}`;
  return card("Containers", h("span.muted", null, tally), list, pager(containers));
}

/** @param {string} text */
function excerpt(text) {
  return h("p.excerpt", { title: text }, text);
}

/** @param {string} container */
function logLink(container) {
  const href = here({ log: container, file: null });
  return h("a", { href, "aria-label": `Logs of ${container}`, onclick: revealLog }, "Logs");
}
