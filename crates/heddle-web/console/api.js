// Requests to the RM that served the page.

import { search } from "./route.js";

/** @typedef {{name: string, unit: string}} ResourceType */
/** @typedef {{now: number, resources: ResourceType[], by: number}} Answer Single amounts are of `resources[by]`. */
/**
 * @template Row
 * @typedef {{total: number, offset: number, size: number, rows: Row[]}} Paged
 */

const PATIENCE_MS = 15_000;
const USER_KEY = "heddle.user";

/** Whose ACLs apply where there is no login. As on Hadoop's pages, the name is then taken on trust. */
export const visitor = {
  name: new URLSearchParams(location.search).get("user.name") ?? localStorage.getItem(USER_KEY) ?? "",
  /** @param {string} name */
  become(name) {
    this.name = name;
    localStorage.setItem(USER_KEY, name);
  },
};

/**
 * @param {string} path
 * @param {import("./route.js").Query} [query]
 */
export function address(path, query) {
  return path + search({ "user.name": visitor.name, ...query });
}

/** The RM answered, and said no. */
export class Refusal extends Error {}

/**
 * @param {string} url
 * @param {RequestInit} [options]
 */
export async function request(url, options) {
  const response = await fetch(url, { cache: "no-store", signal: AbortSignal.timeout(PATIENCE_MS), ...options });
  if (response.ok) return response;
  const text = await response.text();
  const isJson = response.headers.get("Content-Type")?.includes("json");
  throw new Refusal((isJson ? JSON.parse(text).RemoteException?.message : text) || response.statusText);
}

/**
 * @param {string} path
 * @param {import("./route.js").Query} query
 * @returns {Promise<any>}
 */
export async function ask(path, query) {
  return (await request(address(`console/api/${path}`, query))).json();
}
