// Chooses the page, keeps it up to date, and runs the bar at the top.

import { Refusal } from "./api.js";
import { h, patch } from "./dom.js";
import * as app from "./pages/app.js";
import * as apps from "./pages/apps.js";
import * as bandwidth from "./pages/bandwidth.js";
import * as nodes from "./pages/nodes.js";
import * as overview from "./pages/overview.js";
import * as plan from "./pages/plan.js";
import * as queues from "./pages/queues.js";
import { empty } from "./parts.js";
import { current, link } from "./route.js";

/** @typedef {import("./route.js").Route} Route */
/** @typedef {import("./dom.js").Child} Child */
/** @typedef {{load: (route: Route) => Promise<any>, render: (answer: any, route: Route) => Child}} Page */

/** @type {[name: string, title: string, page: Page][]} */
const PAGES = [
  ["", "Overview", overview],
  ["queues", "Queues", queues],
  ["apps", "Apps", apps],
  ["nodes", "Nodes", nodes],
  ["plan", "Reservations", plan],
  ["bandwidth", "Bandwidth", bandwidth],
];
const REFRESH_MS = 2000;

const [main, tabs, live, theme, trouble] = ["page", "pages", "live", "theme", "trouble"].map(
  (id) => /** @type {HTMLElement} */ (document.getElementById(id)),
);

let isPaused = false;
let timer = 0;
/** Counts the loads, so that a slow answer cannot replace a newer one. */
let newest = 0;
/** @type {{place: string, content: () => Child} | null} */
let shown = null;

async function refresh() {
  clearTimeout(timer);
  const turn = ++newest;
  const route = current();
  const place = link(route.page, route.id);
  const content = await load(route).catch((error) => (error instanceof Refusal ? () => notice(error.message) : null));
  if (turn !== newest) return;
  if (!isPaused && !document.hidden) timer = setTimeout(refresh, REFRESH_MS);
  showStatus(content !== null);
  if (content === null && shown?.place === place) return;
  const hasMoved = shown !== null && shown.place !== place;
  shown = { place, content: content ?? (() => null) };
  showTabs(route);
  draw();
  if (hasMoved) {
    main.focus();
    scrollTo(0, 0);
  }
}

/**
 * @param {Route} route
 * @returns {Promise<() => Child>}
 */
async function load(route) {
  const page = route.page === "apps" && route.id ? app : PAGES.find(([name]) => name === route.page)?.[2];
  if (!page) throw new Refusal("The console has no such page.");
  const answer = await page.load(route);
  const warning = () => answer.exposure && h("p.exposure", { role: "note" }, `${answer.exposure}.`);
  return () => [warning(), page.render(answer, route)];
}

function draw() {
  if (shown) patch(main, h("div.page", { key: shown.place }, shown.content()));
}

/** @param {string} message */
function notice(message) {
  return h("section.card", null, empty(message, h("a", { href: link("") }, "Go to the overview")));
}

/** @param {Route} route */
function showTabs(route) {
  const links = PAGES.map(([name, title], index) =>
    h("a", { href: link(name), title: `Press ${index + 1}`, "aria-current": name === route.page && "page" }, title),
  );
  patch(tabs, links);
  document.title = [route.id || PAGES.find(([name]) => name === route.page)?.[1], "Heddle"].filter(Boolean).join(" · ");
}

/** @param {boolean} isReachable */
function showStatus(isReachable) {
  live.textContent = live.dataset.state = isPaused ? "Paused" : isReachable ? "Live" : "Offline";
  patch(trouble, !isReachable && "The ResourceManager does not answer. What is shown here may be out of date.");
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  const isTyping = event.target instanceof Element && event.target.closest("input, select, dialog");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const page = PAGES[Number(event.key) - 1];
  if (page) location.assign(link(page[0]));
  const box = main.querySelector("input[type=search]");
  if (event.key === "/" && box instanceof HTMLElement) {
    event.preventDefault();
    box.focus();
  }
}

live.onclick = () => {
  isPaused = !isPaused;
  refresh();
};
theme.onclick = () => {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
  localStorage.setItem("heddle.theme", dataset.theme);
};
document.documentElement.dataset.theme = localStorage.getItem("heddle.theme") ?? "";
document.addEventListener("visibilitychange", () => document.hidden || isPaused || refresh());
addEventListener("hashchange", refresh);
addEventListener("reload", refresh);
addEventListener("redraw", draw);
addEventListener("keydown", onKey);
refresh();
