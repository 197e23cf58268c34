// What a person can do to a job.

/** @import { Job, Why } from "./wire.js" */

import { post } from "./api.js";
import { confirmThen } from "./feedback.js";
import { button } from "./parts.js";
import { LIVE, jobTitle, latest } from "./words.js";

/** The causes for which a plain stop may never be confirmed. */
const FORCEABLE = ["host-unreachable", "stop-unconfirmed", "unclaimed"];

/**
 * @param {Job} job
 * @param {Why | null} [why]
 */
export function jobButtons(job, why) {
  const isStopping = job.status === "stopping";
  const mayStop = LIVE.includes(job.status) && !isStopping;
  const mayForce = isStopping || (mayStop && FORCEABLE.includes(why?.cause ?? ""));
  const isOpen = job.parent === null && ["failed", "stopped", "lost"].includes(job.status);
  return [
    mayStop && button("Stop", () => stop(job)),
    mayForce && button("Force stop", () => forceStop(job)),
    isOpen && job.restartable && button("Restart", () => restart(job)),
    isOpen && button("Abandon", () => abandon(job)),
  ];
}

/** @param {Job} job */
function stop(job) {
  confirmThen({
    verb: "Stop",
    title: `Stop job ${job.id}?`,
    subject: jobTitle(job),
    effect: `Nothing more is launched for it. What is running has ${job.grace} to end, `
      + "and is then killed.",
    act: () => requestStop(job, false),
  });
}

/** @param {Job} job */
function forceStop(job) {
  confirmThen({
    verb: "Force stop",
    title: `Force job ${job.id} to stop?`,
    subject: jobTitle(job),
    effect: "This gives up on its execution, and the attempt is lost. It kills nothing sooner.",
    warning: "It may still be running until its host is reached, so a restart may overlap it.",
    act: () => requestStop(job, true),
  });
}

/**
 * @param {Job} job
 * @param {boolean} force
 */
async function requestStop(job, force) {
  /** @type {{result: string}} */
  const { result } = await post(`jobs/${job.id}/stop`, { force });
  if (result === "already-ended") return `Job ${job.id} had already ended.`;
  return force ? `Gave up on job ${job.id}.` : `Job ${job.id} has been told to stop.`;
}

/** @param {Job} job */
function restart(job) {
  // Naming the attempt that the person saw makes a repeat harmless.
  const after = latest(job).number;
  confirmThen({
    verb: "Restart",
    title: `Restart job ${job.id}?`,
    subject: jobTitle(job),
    effect: `This adds attempt ${after + 1}, with the same values.`,
    warning: job.status === "lost"
      && "This job was lost: it may have done its work, and a restart may do it again.",
    async act() {
      await post(`jobs/${job.id}/restart`, { after });
      return `Restarted job ${job.id}.`;
    },
  });
}

/** @param {Job} job */
function abandon(job) {
  confirmThen({
    verb: "Abandon",
    title: `Abandon job ${job.id}?`,
    subject: jobTitle(job),
    effect: "It will no longer ask for attention, and can never be restarted.",
    async act() {
      await post(`jobs/${job.id}/abandon`);
      return `Abandoned job ${job.id}.`;
    },
  });
}
