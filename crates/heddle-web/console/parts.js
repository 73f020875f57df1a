// The pieces that pages are made of.

import { h } from "./dom.js";
import { number, resourceName, words } from "./format.js";
import { current, here, link } from "./route.js";

/** @typedef {import("./dom.js").Child} Child */

const TONES = {
  good: ["RUNNING", "ACTIVE"],
  done: ["SUCCEEDED"],
  warn: ["WAITING", "ACCEPTED", "SCHEDULED", "DECOMMISSIONING", "PREEMPTED", "STOPPED"],
  bad: ["FAILED", "UNHEALTHY", "LOST"],
};
const TYPING_PAUSE_MS = 200;

let typing = 0;

/**
 * @param {Child} title
 * @param {Child} about
 * @param {Child[]} controls
 */
export function heading(title, about, ...controls) {
  const text = h("div", null, h("h1", null, title), h("p.muted", null, about));
  return h("div.heading", { key: "heading" }, text, h("div.controls", null, controls));
}

/**
 * @param {string} title
 * @param {Child} aside
 * @param {Child[]} content
 */
export function card(title, aside, ...content) {
  const header = h("header", null, h("h2", null, title), aside);
  return h("section.card", { key: title, "aria-label": title }, header, content);
}

/**
 * @param {string} title
 * @param {Child[]} advice
 */
export function empty(title, ...advice) {
  return h("div.empty", null, h("strong", null, title), h("p.muted", null, advice));
}

/** @param {string} text */
export function code(text) {
  return h("code", null, text);
}

/** @param {{label: string, value: Child, note: Child, extra?: Child}[]} figures */
export function tiles(figures) {
  const drawn = figures.map(({ label, value, note, extra }) =>
    h("div.tile", null, h("span.label", null, label), h("strong", null, value), h("span.muted", null, note), extra),
  );
  return h("div.tiles", { key: "tiles" }, drawn);
}

/** @param {string} state */
export function badge(state) {
  const tone = Object.entries(TONES).find(([, states]) => states.includes(state))?.[0];
  return h("span.badge", { class: tone }, words(state));
}

/** @param {{id: string, name: string}} app */
export function appLink({ id, name }) {
  return h("a.name", { href: link("apps", id), title: name }, name.trim() || id);
}

/**
 * @template Row
 * @typedef {[title: Child, cell: (row: Row) => Child, classes?: string]} Column
 * The class `number` aligns a column to the right, and `wide` leaves it out on a narrow screen.
 */

/**
 * @template Row
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 * @param {(row: Row) => Record<string, any>} props Of the row's element, with its `key`.
 */
export function table(columns, rows, props) {
  const titles = columns.map(([title, , classes]) => h("th", { scope: "col", class: classes }, title));
  const cells = (/** @type {Row} */ row) => columns.map(([, cell, classes]) => h("td", { class: classes }, cell(row)));
  const body = h(
    "tbody",
    null,
    rows.map((row) => h("tr", props(row), cells(row))),
  );
  return h("div.scroll", null, h("table", null, h("thead", null, h("tr", null, titles)), body));
}

/**
 * @param {Omit<import("./api.js").Paged<unknown>, "rows">} paged
 * @param {string} [name] The query's name for the offset.
 */
export function pager({ total, offset, size }, name = "offset") {
  if (total <= size) return null;
  const step = (/** @type {string} */ label, /** @type {number} */ to, /** @type {boolean} */ isPossible) =>
    h("a.button", isPossible ? { href: here({ [name]: to }) } : { "aria-disabled": "true" }, label);
  return h(
    "nav.pager",
    { "aria-label": "Pages of the list" },
    h("span.muted", null, `${number(offset + 1)}–${number(Math.min(offset + size, total))} of ${number(total)}`),
    step("Previous", Math.max(0, offset - size), offset > 0),
    step("Next", offset + size, offset + size < total),
  );
}

/**
 * Links that each set one part of the query.
 * @param {string} label
 * @param {string} name
 * @param {[value: string | number, text: Child][]} options
 * @param {string | number} chosen
 */
export function choice(label, name, options, chosen) {
  const links = options.map(([value, text]) =>
    h("a", { href: here({ [name]: value, offset: 0 }), "aria-current": value === chosen && "true" }, text),
  );
  return h("nav.choice", { key: name, "aria-label": label }, links);
}

/**
 * Like `choice`, for more options than fit in a row. It is left out if there is only one.
 * @param {string} label
 * @param {string} name
 * @param {[value: string, text: string][]} options
 * @param {string} chosen
 */
export function menu(label, name, options, chosen) {
  if (options.length < 2) return null;
  const onchange = (/** @type {any} */ event) => location.assign(here({ [name]: event.target.value, offset: 0 }));
  const items = options.map(([value, text]) => h("option", { key: value, value, selected: value === chosen }, text));
  return h("select", { key: name, "aria-label": label, onchange }, items);
}

/** @param {import("./api.js").Answer} answer */
export function resourceChoice(answer) {
  return choice(
    "Resource",
    "by",
    answer.resources.map((_, kind) => [kind, resourceName(answer, kind)]),
    answer.by,
  );
}

/** @param {string} label */
export function searchBox(label) {
  const oninput = (/** @type {any} */ { target }) => {
    clearTimeout(typing);
    const apply = () => target.isConnected && location.replace(here({ q: target.value, offset: 0 }));
    typing = setTimeout(apply, TYPING_PAUSE_MS);
  };
  const value = current().query.q ?? "";
  return h("input", {
    key: "q",
    type: "search",
    placeholder: label,
    "aria-label": label,
    maxlength: 200,
    value,
    oninput,
  });
}

/**
 * A filter from the query, as a link that takes it off.
 * @param {string} name
 */
export function filterChip(name) {
  const value = current().query[name];
  const props = { key: name, href: here({ [name]: null, offset: 0 }), title: "Remove this filter" };
  return value && h("a.button", props, `${words(name)}: `, h("span.name", null, value), " ×");
}
