// All that a page shows is named in the address's fragment, so any view can be bookmarked or sent to someone.

/** @typedef {Record<string, string | number | null | undefined>} Query */
/** @typedef {{page: string, id: string, query: Record<string, string>}} Route */

/** @returns {Route} */
export function current() {
  const [path, search] = location.hash.slice(2).split(/\?(.*)/s);
  const [page, id = ""] = path.split("/");
  // Unlike `decodeURIComponent`, this accepts a stray percent sign.
  const decoded = new URLSearchParams(`id=${id}`).get("id") ?? "";
  return { page, id: decoded, query: Object.fromEntries(new URLSearchParams(search)) };
}

/**
 * @param {string} page
 * @param {string} [id]
 * @param {Query} [query]
 */
export function link(page, id = "", query = {}) {
  return `#/${page}${id && `/${encodeURIComponent(id)}`}${search(query)}`;
}

/**
 * This page, with some of its query changed.
 * @param {Query} changes
 */
export function here(changes) {
  const { page, id, query } = current();
  return link(page, id, { ...query, ...changes });
}

/** @param {Query} query */
export function search(query) {
  const pairs = Object.entries(query).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  return pairs.length ? `?${new URLSearchParams(pairs)}` : "";
}

/** Draws the page again from the answer that it has. */
export function redraw() {
  dispatchEvent(new Event("redraw"));
}

/** Asks for a new answer now. */
export function reload() {
  dispatchEvent(new Event("reload"));
}
