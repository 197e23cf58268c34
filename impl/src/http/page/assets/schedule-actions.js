// What a person can do to a schedule.

/** @import { Job, Schedule } from "./wire.js" */

import { post } from "./api.js";
import { h } from "./dom.js";
import { actNow } from "./feedback.js";
import { button } from "./parts.js";

/**
 * The key of each schedule's trigger that has had no answer. A second click sends the same one, so
 * that a slow or lost answer does not lead to two jobs.
 * @type {Map<string, string>}
 */
const unanswered = new Map();

/** @param {Schedule} schedule */
export function scheduleButtons({ name, paused }) {
  const path = `schedules/${encodeURIComponent(name)}`;
  const toggle = async () => {
    await post(`${path}/${paused ? "resume" : "pause"}`);
    return `${paused ? "Resumed" : "Paused"} ${name}.`;
  };
  const trigger = async () => {
    const key = unanswered.get(name) ?? freshKey();
    unanswered.set(name, key);
    /** @type {Job} */
    const job = await post(`${path}/trigger`, {}, { "Idempotency-Key": key });
    unanswered.delete(name);
    return [`Triggered ${name}: `, h("a", { href: `#/jobs/${job.id}` }, `job ${job.id}`), "."];
  };
  return [
    button(paused ? "Resume" : "Pause", () => actNow(toggle), "toggle"),
    button("Trigger", () => actNow(trigger)),
  ];
}

/** `crypto.randomUUID` is missing outside secure contexts. */
function freshKey() {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
