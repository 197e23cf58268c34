// Puts the API's values into words.

/** @import { Job, Status } from "./wire.js" */

/** @type {Status[]} */
export const LIVE = ["queued", "suspended", "starting", "running", "stopping"];

/** @param {string} text One of the node's messages, which may lack a capital and a full stop. */
export function sentence(text) {
  // The name of the program keeps its case.
  const capitalised = text.replace(/^(?!jobproof)[a-z]/, (first) => first.toUpperCase());
  return /[.?!]$/.test(text) ? capitalised : `${capitalised}.`;
}

/**
 * As one would type it, so that the bounds of each argument show.
 * @param {string[]} command
 */
export function commandLine(command) {
  return command
    .map((word) => (/^[\w@%+=:,./{}-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`))
    .join(" ");
}

/** @param {Job} job */
export function latest(job) {
  return job.attempts[job.attempts.length - 1];
}

/** @param {Job} job */
export function jobTitle(job) {
  const { command } = latest(job);
  const name = job.name ?? job.schedule ?? job.template ?? (command && commandLine(command));
  // A command may be as long as a script.
  const short = name && name.length > 256 ? `${name.slice(0, 256)}…` : name || job.key;
  return job.partition === null ? short : `${short} [${job.partition}]`;
}

/**
 * Why it ended as it did, or cannot go on.
 * @param {{reason: string | null, exit_code: number | null}} run
 */
export function outcome({ reason, exit_code }) {
  return [reason, exit_code && `exit code ${exit_code}`].filter(Boolean).join("; ");
}

/** @param {number} number */
export function count(number) {
  return number.toLocaleString("en");
}
