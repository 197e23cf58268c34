// Shows times and durations.

import { h } from "./dom.js";

/** The Date header has whole seconds and takes time to arrive, so a small skew means nothing. */
const SKEW_MIN_MS = 5000;

const EXACT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long" });
const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });
const CALENDAR = new Intl.DateTimeFormat(undefined, {
  year: "numeric", month: "short", day: "numeric",
  hour: "2-digit", minute: "2-digit", hourCycle: "h23", timeZoneName: "short",
});

let skew = 0;

/** @param {string | null} date The node's Date header, as the reader's clock may be wrong. */
export function setNodeTime(date) {
  const ahead = Date.parse(date ?? "") - Date.now();
  skew = Math.abs(ahead) > SKEW_MIN_MS ? ahead : 0;
}

/**
 * @param {number} ms
 * @returns {string[]} Its largest unit, and the next one unless that is zero.
 */
function units(ms) {
  const seconds = Math.floor(ms / 1000);
  const amounts = [seconds / 86400, (seconds / 3600) % 24, (seconds / 60) % 60, seconds % 60];
  const first = amounts.findIndex((amount) => amount >= 1);
  if (first < 0) return ["0s"];
  return amounts
    .map((amount, unit) => (amount >= 1 ? `${Math.floor(amount)}${"dhms"[unit]}` : ""))
    .slice(first, first + 2)
    .filter(Boolean);
}

/**
 * How long it ran, or has run so far.
 * @param {{started_at: string | null, finished_at: string | null}} run
 */
export function runTime({ started_at, finished_at }) {
  if (!started_at) return null;
  const end = finished_at ? Date.parse(finished_at) : Date.now() + skew;
  const ms = Math.max(0, end - Date.parse(started_at));
  return finished_at && ms < 1000 ? `${ms}ms` : units(ms).join(" ");
}

/**
 * @param {string} at
 * @param {string} text
 */
function time(at, text) {
  return h("time", { datetime: at, title: `${EXACT.format(new Date(at))}\n${at}` }, text);
}

/** @param {string | null} at */
export function relative(at) {
  if (!at) return null;
  const ahead = Date.parse(at) - Date.now() - skew;
  if (Math.abs(ahead) < 1000) return time(at, "just now");
  return time(at, ahead > 0 ? `in ${units(ahead).join(" ")}` : `${units(-ahead)[0]} ago`);
}

/** @param {string} at */
export function calendar(at) {
  return time(at, CALENDAR.format(new Date(at)));
}

/**
 * The time of day, with the date if that differs from the one before it.
 * @param {string} at
 * @param {string} [previous] Now, unless given.
 */
export function clock(at, previous) {
  const date = new Date(at);
  const isSameDay = date.toDateString() === new Date(previous ?? Date.now()).toDateString();
  return time(at, `${isSameDay ? "" : `${DAY.format(date)}, `}${CLOCK.format(date)}`);
}
