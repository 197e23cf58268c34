// The tree of a batch job's steps and partitions, or of an application's jobs.

/** @import { Content } from "./dom.js" */
/** @import { Job, Status, Step } from "./wire.js" */

import { h, render } from "./dom.js";
import { badge, empty, jobLink, note, section } from "./parts.js";
import { runTime } from "./time.js";
import { count, latest, outcome } from "./words.js";

/** The most that the node gives of a step. */
const CHILDREN_MAX = 100;
/** A step with more partitions than this begins closed. */
const OPEN_MAX = 16;

/**
 * A step has the first of these that any of its partitions has.
 * @type {Status[]}
 */
const PRECEDENCE = [
  "stopping", "running", "starting", "queued", "suspended",
  "lost", "failed", "stopped", "abandoned", "succeeded",
];

export class StepTree {
  element = h("div");
  /**
   * By step. The partitions of a closed one are not built, which keeps a large job quick.
   * @type {Map<string, boolean>}
   */
  #isOpen = new Map();
  /** @type {Job | null} */
  #job = null;

  /** @param {Job} job */
  show(job) {
    this.#job = job;
    if (job.application) render(this.element, applicationJobs(job.children));
    if (job.steps.length === 0) return;
    /** @type {Map<string | null, Job[]>} */
    const byStep = new Map(job.steps.map((step) => [step.name, []]));
    for (const child of job.children) byStep.get(child.name)?.push(child);
    const items = job.steps.map((step) =>
      h("li", { "data-key": step.name }, this.#step(step, byStep.get(step.name) ?? [])));
    render(this.element, section("Steps", h("ol", { class: "card tree" }, items)));
  }

  /**
   * @param {Step} step
   * @param {Job[]} children
   */
  #step({ name, partitions }, children) {
    const label = h("span", { class: "name" }, name);
    if (children.length === 0) return h("div", { class: "twig" }, label, badge("not started"));
    if (partitions === null) return twig(children[0]);

    const present = PRECEDENCE.filter((status) => children.some((job) => job.status === status));
    const open = this.#isOpen.get(name) ?? (partitions <= OPEN_MAX && present[0] !== "succeeded");
    this.#isOpen.set(name, open);
    /** @param {Event} event */
    const ontoggle = ({ target }) => {
      if (!(target instanceof HTMLDetailsElement && target.isConnected && this.#job)) return;
      this.#isOpen.set(name, target.open);
      this.show(this.#job);
    };
    const tally = present
      .map((status) => `${children.filter((job) => job.status === status).length} ${status}`);
    // A tally of only some of the partitions would mislead.
    const isWhole = children.length === partitions;
    const progress = isWhole ? tally.join(", ") : `${count(partitions)} partitions`;
    return h("details", { open, ontoggle },
      h("summary", { class: "twig" }, label, note(progress), badge(present[0])),
      open && h("ol", {}, children.map(item)),
      open && !isWhole && shortfall(`${children.length} of ${count(partitions)}`),
    );
  }
}

/** @param {Job[]} jobs */
function applicationJobs(jobs) {
  return section("Jobs",
    jobs.length === 0 && empty("It has submitted no job."),
    jobs.length > 0 && h("ol", { class: "card tree" }, jobs.map(item)),
    jobs.length >= CHILDREN_MAX && shortfall(jobs.length),
  );
}

/** @param {Content} shown */
function shortfall(shown) {
  return h("p", { class: "note shortfall" },
    "Showing ", shown, ": those that most need attention. ",
    h("code", {}, "jobproof show --json"), " gives them all.",
  );
}

/** @param {Job} job */
function item(job) {
  return h("li", { "data-key": String(job.id) }, twig(job));
}

/** @param {Job} job */
function twig(job) {
  const { number, counts } = latest(job);
  const progress = [
    outcome(job),
    counts && `${count(counts.read)} read, ${count(counts.written)} written`,
    counts?.skipped && `${count(counts.skipped)} skipped`,
    !counts && job.checkpoint && `at ${job.checkpoint.slice(0, 40)}`,
    number > 1 && `attempt ${number}`,
    runTime(job),
  ];
  return h("div", { class: "twig" },
    jobLink(job), note(progress.filter(Boolean).join(" · ")), badge(job.status),
  );
}
