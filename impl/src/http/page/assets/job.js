// The view of one job.

/** @import { View } from "./main.js" */
/** @import { Job, Why } from "./wire.js" */

import { get, withQuery } from "./api.js";
import { h, render } from "./dom.js";
import { attempts, timeline } from "./history.js";
import { jobButtons } from "./job-actions.js";
import { LogPanel } from "./log.js";
import { badge, explanation, facts, note, scheduleLink, section } from "./parts.js";
import { LIST_PAUSE_MS, poll } from "./poll.js";
import { StepTree } from "./steps.js";
import { calendar, relative, runTime } from "./time.js";
import { LIVE, commandLine, jobTitle, latest, outcome } from "./words.js";

const LIVE_PAUSE_MS = 1000;

/** @type {View} */
export function showJob({ root, name: id, signal }) {
  const [head, past, side] = [h("div"), h("div"), h("div")];
  const [tree, log] = [new StepTree(), new LogPanel(id, signal)];
  const work = h("div", {}, tree.element, log.element, past);
  render(root, head, h("div", { class: "columns" }, work, side));
  return poll(signal, async (signal) => {
    // Any `wait` limits the children to 100 a step.
    /** @type {Job} */
    const job = await get(`jobs/${id}`, signal, { wait: "0s" });
    const isLive = LIVE.includes(job.status);
    /** @type {Why | null} */
    const why = isLive ? await get(`jobs/${id}/why`, signal) : null;
    render(head, heading(job, why), standing(job, why));
    render(past, attempts(job));
    render(side, details(job), timeline(job));
    tree.show(job);
    log.show(job);
    // A job with many children is costly to read, so it is read less often.
    return (isLive ? LIVE_PAUSE_MS : LIST_PAUSE_MS) + 2 * job.children.length;
  });
}

/**
 * @param {Job} job
 * @param {Why | null} why
 */
function heading(job, why) {
  return [
    h("nav", { class: "crumbs", "aria-label": "Path" },
      h("a", { href: "#/jobs" }, "Jobs"),
      job.parent !== null && h("a", { href: `#/jobs/${job.parent}` }, `#${job.parent}`),
      h("span", {}, `#${job.id}`),
    ),
    h("div", { class: "heading" },
      h("h1", {}, jobTitle(job)),
      badge(job.status),
      h("div", { class: "actions" }, jobButtons(job, why)),
    ),
  ];
}

/**
 * @param {Job} job
 * @param {Why | null} why
 */
function standing(job, why) {
  const props = { class: "card standing", "data-status": job.status };
  if (why && why.cause !== "ended") {
    return h("div", props, h("div", {}, explanation(why)), note(relative(why.since)));
  }
  const end = note(relative(job.finished_at));
  return outcome(job) && h("div", props, h("div", {}, outcome(job)), end);
}

/** @param {Job} job */
function details(job) {
  const { command, cwd } = latest(job);
  const { template } = job;
  return section("Details", facts([
    ["Command", command && h("code", {}, commandLine(command))],
    ["Folder", cwd && h("code", {}, cwd)],
    ["Key", h("code", {}, job.key)],
    ["Schedule", job.schedule && scheduleLink(job.schedule)],
    ["Due", job.scheduled_at && calendar(job.scheduled_at)],
    ["Template", template && h("a", { href: withQuery("#/jobs", { template }) }, template)],
    ["Queued", relative(job.queued_at)],
    ["Run time", runTime(job)],
    ["Pool", job.pool],
    ["Executor", job.steps.length === 0 && job.executor],
    ["Retries", job.retries > 0 && `${job.retries}${job.retry_lost ? ", also if lost" : ""}`],
    ["Timeout", job.timeout],
    ["Variables", job.env.join(", ")],
    ["Checkpoint", job.checkpoint && h("code", {}, job.checkpoint)],
  ]));
}
