// The opening view: the jobs that need a person.

/** @import { View } from "./main.js" */
/** @import { Job, JobList, Why } from "./wire.js" */

import { get } from "./api.js";
import { h, render } from "./dom.js";
import { jobButtons } from "./job-actions.js";
import { badge, empty, explanation, jobLink, note, section, table } from "./parts.js";
import { LIST_PAUSE_MS, poll } from "./poll.js";
import { relative } from "./time.js";
import { outcome } from "./words.js";

/** @typedef {{job: Job, why?: Why}} Case */

const ENDED_MAX = 20;
const STUCK_MAX = 100;

/** @type {View} */
export function showAttention({ root, signal }) {
  const heading = () => h("h1", {}, "Needs attention");
  render(root, heading());
  return poll(signal, async (signal) => {
    /** @type {[{jobs: Case[]}, JobList, JobList]} */
    const [stuck, lost, failed] = await Promise.all([
      get("attention", signal),
      get("jobs", signal, { status: "lost", limit: ENDED_MAX }),
      get("jobs", signal, { status: "failed", limit: ENDED_MAX }),
    ]);
    const sections = [
      stuck.jobs.length > 0 && section("Stuck",
        note("These cannot go on by themselves."),
        caseTable(stuck.jobs),
        stuck.jobs.length >= STUCK_MAX && note(`Only ${STUCK_MAX} are shown.`),
      ),
      ended("Lost", lost, "Nobody can know their outcome. Check before you restart one."),
      ended("Failed", failed, "Restart a job, or abandon it to dismiss it."),
    ];
    render(root, heading(), sections.some(Boolean) ? sections : allClear());
    return LIST_PAUSE_MS;
  });
}

/**
 * @param {string} title
 * @param {JobList} list
 * @param {string} advice
 */
function ended(title, { jobs, next }, advice) {
  const status = title.toLowerCase();
  return jobs.length > 0 && section(title,
    note(advice),
    caseTable(jobs.map((job) => ({ job }))),
    next !== null && note(h("a", { href: `#/jobs?status=${status}` }, `All ${status} jobs`)),
  );
}

/** @param {Case[]} cases */
function caseTable(cases) {
  const element = table(cases, ({ job }) => job.id, [
    {
      label: "Job",
      kind: "main",
      cell: ({ job, why }) => [jobLink(job), ...(why ? explanation(why) : [note(outcome(job))])],
    },
    { label: "Status", kind: "bare", cell: ({ job }) => badge(job.status) },
    {
      label: "Since",
      kind: "bare",
      cell: ({ job, why }) => relative(why?.since ?? job.finished_at),
    },
    { label: "Actions", kind: "end", cell: ({ job, why }) => jobButtons(job, why) },
  ]);
  element.classList.add("cases");
  return element;
}

function allClear() {
  return empty(
    h("strong", {}, "Nothing needs attention."),
    "No job is stuck, lost or failed. ",
    h("a", { href: "#/jobs" }, "See all jobs"),
  );
}
