// A job's past: its attempts and its timeline.

/** @import { Attempt, Job } from "./wire.js" */

import { h } from "./dom.js";
import { badge, note, section, table } from "./parts.js";
import { clock, relative, runTime } from "./time.js";
import { commandLine, latest, outcome } from "./words.js";

/** @param {Job} job */
export function attempts(job) {
  /** @param {Attempt} attempt */
  const summary = (attempt) => [
    h("span", { class: "name" }, `${attempt.number} · ${attempt.origin}`),
    note(outcome(attempt)),
    // An earlier attempt has a command only if a restart changed it.
    attempt !== latest(job) && attempt.command
      && note(h("code", {}, commandLine(attempt.command))),
  ];
  return section("Attempts", table([...job.attempts].reverse(), (attempt) => attempt.number, [
    { label: "Attempt", kind: "main", cell: summary },
    { label: "Status", kind: "bare", cell: (attempt) => badge(attempt.status) },
    { label: "Node", cell: (attempt) => attempt.node },
    { label: "Started", cell: (attempt) => relative(attempt.started_at) },
    { label: "Run time", cell: runTime },
  ]));
}

/** @param {Job} job */
export function timeline(job) {
  const lines = job.timeline.map(({ at, attempt, what, node, why }, index) => {
    const beginsAttempt = job.attempts.length > 1 && job.timeline[index - 1]?.attempt !== attempt;
    return h("li", { "data-key": `${attempt} ${what}`, "data-status": what },
      h("div", {},
        h("span", { class: "name" }, what),
        h("span", { class: "note" }, beginsAttempt && ` attempt ${attempt}`, node && ` on ${node}`),
        note(why),
      ),
      note(clock(at, job.timeline[index - 1]?.at)),
    );
  });
  return section("Timeline", h("ol", { class: "card timeline" }, lines));
}
