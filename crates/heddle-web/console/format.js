// Numbers and times, as people read them.

/** @typedef {import("./api.js").Answer} Answer */

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const TENTHS = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];

/** @param {number} value */
export function number(value) {
  return (value < 100 ? TENTHS : WHOLE).format(value);
}

/**
 * @param {number} value
 * @param {string} noun
 */
export function count(value, noun) {
  return `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function percent(part, whole) {
  return `${whole > 0 ? Math.round((100 * part) / whole) : 0}%`;
}

/** @param {number} value */
export function bytes(value) {
  const power = value < 1 ? 0 : Math.min(Math.floor(Math.log2(value) / 10), BYTE_UNITS.length - 1);
  return `${number(value / 1024 ** power)} ${BYTE_UNITS[power]}`;
}

/**
 * @param {Answer} answer
 * @param {number} [kind] An index into the answer's resources.
 * @returns {(value: number) => string}
 */
export function amounts(answer, kind = answer.by) {
  const { unit } = answer.resources[kind];
  return (value) => (value === 0 ? "0" : kind === 0 ? bytes(value * 2 ** 20) : `${number(value)} ${unit}`.trim());
}

/**
 * @param {Answer} answer
 * @param {number} kind
 */
export function resourceName(answer, kind) {
  return ["Memory", "Cores"][kind] ?? answer.resources[kind].name;
}

/**
 * @param {Answer} answer
 * @param {number[]} values One for each resource.
 */
export function size(answer, values) {
  const part = (/** @type {number} */ value, /** @type {number} */ kind) => {
    if (kind === 1) return count(value, "core");
    return `${amounts(answer, kind)(value)}${kind > 1 ? ` ${answer.resources[kind].name}` : ""}`;
  };
  return values.flatMap((value, kind) => (value ? [part(value, kind)] : [])).join(", ") || "–";
}

/** @param {number} millis */
export function duration(millis) {
  const seconds = Math.max(0, Math.floor(millis / 1000));
  const [minutes, hours, days] = [60, 3600, 86_400].map((unit) => Math.floor(seconds / unit));
  const rest = (/** @type {number} */ value, /** @type {string} */ unit) => (value ? ` ${value} ${unit}` : "");
  if (days) return `${days} d${rest(hours % 24, "h")}`;
  if (hours) return `${hours} h${rest(minutes % 60, "min")}`;
  return minutes ? `${minutes} min${rest(seconds % 60, "s")}` : `${seconds} s`;
}

/**
 * A time, as exactly as an axis of this length needs.
 * @param {number} time
 * @param {number} span
 */
export function clock(time, span) {
  const date = new Date(time);
  if (span > 2 * 86_400_000) return date.toLocaleString("en", { weekday: "short", hour: "2-digit", hourCycle: "h12" });
  return date.toTimeString().slice(0, span > 600_000 ? 5 : 8);
}

/** @param {number} time */
export function moment(time) {
  const date = new Date(time);
  return `${date.toLocaleDateString("en", { month: "short", day: "numeric" })}, ${date.toTimeString().slice(0, 8)}`;
}

/**
 * `NO_ROOM` or `no_room` as "No room".
 * @param {string} name
 */
export function words(name) {
  const plain = name
    .toLowerCase()
    .replaceAll("_", " ")
    .replace(/\bam\b/, "AM");
  return plain.charAt(0).toUpperCase() + plain.slice(1);
}
