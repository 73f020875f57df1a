// What is booked in a reservable queue, as a timeline.

import { ask } from "../api.js";
import { extent } from "../bars.js";
import { areaChart, timeAxis } from "../chart.js";
import { h } from "../dom.js";
import { amounts, count, duration, moment, number } from "../format.js";
import { badge, card, choice, code, empty, heading, menu, pager, resourceChoice, searchBox, table } from "../parts.js";
import { link } from "../route.js";

/**
 * @typedef {object} Booking
 * @property {string} id
 * @property {string} name
 * @property {string} user
 * @property {number} period Zero for one that does not repeat.
 * @property {number | null} ops
 * @property {number} peak
 * @property {number | null} starts When it next has capacity, which is in the past if it has some now.
 * @property {[from: number, until: number, amount: number][]} slices Those in view.
 */
/**
 * @typedef {object} Timeline
 * @property {string} path
 * @property {number} size
 * @property {number} span
 * @property {number} from
 * @property {number} until
 * @property {number[]} times
 * @property {number[]} booked
 * @property {import("../api.js").Paged<Booking>} bookings
 */
/** @typedef {import("../api.js").Answer & {plans: string[], plan: Timeline | null}} Plans */
/** @typedef {import("../route.js").Route} Route */

/** @type {[seconds: number, text: string][]} */
const SPANS = [
  [900, "15 min"],
  [3600, "1 hour"],
  [86_400, "1 day"],
  [604_800, "1 week"],
];

/** @param {Route} route */
export function load({ query: { queue, by, span, q, offset } }) {
  return ask("plan", { queue, by, span, q, offset });
}

/**
 * @param {Plans} answer
 * @param {Route} route
 */
export function render(answer, { query }) {
  const { plan, plans, now } = answer;
  const about = "Capacity that is booked ahead of time.";
  if (!plan) {
    const keys = ["yarn.resourcemanager.reservation-system.enable", "yarn.scheduler.capacity.QUEUE.reservable"].map(
      code,
    );
    const advice = empty("No queue takes reservations", "Set ", keys[0], " and ", keys[1], " to true.");
    return [heading("Reservations", about), card("Plan", null, advice)];
  }
  const { from, until, times, booked, bookings } = plan;
  const layers = [{ name: "Booked", classes: "series0", values: booked }];
  const ceiling = { name: "The plan's size", classes: "ceiling", values: times.map(() => plan.size) };
  const nothing = query.q
    ? empty("No reservation matches", "The search looks at names, ids and users.")
    : empty("Nothing is booked", "Book capacity with ", code("heddle reserve"), ".");
  return [
    heading(
      "Reservations",
      about,
      menu(
        "Plan",
        "queue",
        plans.map((path) => [path, path]),
        plan.path,
      ),
      resourceChoice(answer),
      choice("Period", "span", SPANS, plan.span),
    ),
    card(
      "Plan",
      h("a.name", { href: link("queues", plan.path) }, plan.path),
      areaChart({ from, until, now, times, layers, ceiling, format: amounts(answer) }),
    ),
    card(
      "Timeline",
      h(
        "div.controls",
        null,
        h("span.muted", null, count(bookings.total, "reservation")),
        searchBox("Name, id or user"),
      ),
      bookings.total ? lanes(answer, plan) : nothing,
      pager(bookings),
    ),
  ];
}

/**
 * @param {Plans} answer
 * @param {Timeline} plan
 */
function lanes(answer, { from, until, bookings }) {
  const { now } = answer;
  const format = amounts(answer);
  const place = (/** @type {number} */ start, /** @type {number} */ end) =>
    extent(start - from, end - from, until - from);
  const lane = (/** @type {Booking} */ { slices, peak }) => {
    const blocks = slices.map(([start, end, amount]) =>
      h("i", {
        class: end <= now && "past",
        style: { ...place(start, end), height: `${(100 * amount) / (peak || 1)}%` },
        title: `${format(amount)} from ${moment(start)} until ${moment(end)}`,
      }),
    );
    return h("div.lane", null, blocks, h("b", { style: { left: place(now, now).left } }));
  };
  const name = (/** @type {Booking} */ { id, name, user, period }) => [
    h("a.name", { href: link("apps", "", { q: id }), title: id }, name || id),
    h("small.muted.name", null, user, period > 0 && ` · every ${duration(period)}`),
  ];
  const when = (/** @type {Booking} */ { starts }) =>
    starts === null ? badge("ENDED") : starts <= now ? badge("ACTIVE") : `in ${duration(starts - now)}`;
  return table(
    [
      ["Reservation", name],
      [timeAxis(from, until), lane, "fill"],
      ["Starts", when, "number"],
      ["Peak", (booking) => format(booking.peak), "number wide"],
      ["Ops/s", ({ ops }) => (ops ? number(ops) : "–"), "number wide"],
    ],
    bookings.rows,
    (booking) => ({ key: booking.id }),
  );
}
