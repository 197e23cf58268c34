// The list of schedules, and the view of one.

/** @import { View } from "./main.js" */
/** @import { JobList, Schedule, ScheduleList } from "./wire.js" */

import { get, withQuery } from "./api.js";
import { h, render } from "./dom.js";
import { badge, empty, facts, jobTable, note, scheduleLink, section, table } from "./parts.js";
import { LIST_PAUSE_MS, poll } from "./poll.js";
import { scheduleButtons } from "./schedule-actions.js";
import { calendar, relative } from "./time.js";
import { commandLine } from "./words.js";

const RECENT_MAX = 20;

/** @type {View} */
export function showSchedules({ root, query, signal }) {
  const after = query.get("after");
  const list = h("div");
  render(root, h("h1", {}, "Schedules"), list);
  return poll(signal, async (signal) => {
    /** @type {ScheduleList} */
    const { schedules, next } = await get("schedules", signal, { after });
    render(list,
      schedules.length > 0
        ? scheduleTable(schedules)
        : empty("No schedules. Add one with ", h("code", {}, "jobproof schedule add"), "."),
      h("p", { class: "pages" },
        after && h("a", { "data-key": "first", href: "#/schedules" }, "First"),
        next && h("a", { href: withQuery("#/schedules", { after: next }) }, "More"),
      ),
    );
    return LIST_PAUSE_MS;
  });
}

/** @type {View} */
export function showSchedule({ root, name, signal }) {
  return poll(signal, async (signal) => {
    /** @type {[Schedule, JobList]} */
    const [schedule, { jobs, next }] = await Promise.all([
      get(`schedules/${name}`, signal),
      get("jobs", signal, { schedule: name, limit: RECENT_MAX }),
    ]);
    const recent = section("Recent jobs",
      jobs.length > 0 ? jobTable(jobs) : empty("It has no jobs."),
      next !== null && note(h("a", { href: withQuery("#/jobs", { schedule: name }) }, "All")),
    );
    render(root,
      h("nav", { class: "crumbs", "aria-label": "Path" },
        h("a", { href: "#/schedules" }, "Schedules"), h("span", {}, name),
      ),
      h("div", { class: "heading" },
        h("h1", {}, name),
        state(schedule),
        h("div", { class: "actions" }, scheduleButtons(schedule)),
      ),
      h("div", { class: "columns" },
        h("div", {}, recent, skips(schedule)),
        h("div", {}, details(schedule)),
      ),
    );
    return LIST_PAUSE_MS;
  });
}

/** @param {Schedule[]} schedules */
function scheduleTable(schedules) {
  /** @param {Schedule} schedule */
  const summary = ({ name, command }) => [
    h("span", { class: "name" }, scheduleLink(name)),
    command && note(h("code", { class: "brief" }, commandLine(command))),
  ];
  return table(schedules, (schedule) => schedule.name, [
    { label: "Schedule", kind: "main", cell: summary },
    { label: "State", kind: "bare", cell: state },
    { label: "Fires", kind: "bare", cell: rule },
    { label: "Next", cell: nextFire },
    { label: "Actions", kind: "end", cell: scheduleButtons },
  ]);
}

/** @param {Schedule} schedule */
function state({ paused, next, cron, every, at }) {
  if (paused) return badge("paused");
  if (next) return badge("active");
  return badge(cron || every || at ? "finished" : "manual");
}

/** @param {Schedule} schedule */
function rule({ cron, every, at, tz }) {
  if (cron) return [h("code", {}, cron), note(tz)];
  if (every) return `every ${every}`;
  return at ? ["once", note(calendar(at))] : "when triggered";
}

/** @param {Schedule} schedule */
function nextFire({ next }) {
  return next && [relative(next), note(calendar(next))];
}

/** @param {Schedule} schedule */
function details(schedule) {
  const { command, missed, start, end } = schedule;
  return section("Details", facts([
    ["Fires", rule(schedule)],
    ["Next", nextFire(schedule)],
    ["From", start && calendar(start)],
    ["Until", end && calendar(end)],
    ["Command", command && h("code", {}, commandLine(command))],
    ["Overlap", schedule.overlap],
    ["Missed", typeof missed === "string" ? missed : `all, up to ${missed.all}`],
    ["Pool", schedule.pool],
    ["Executor", command && schedule.executor],
  ]));
}

/** @param {Schedule} schedule */
function skips({ skips }) {
  return skips.length > 0 && section("Latest skips",
    table(skips.slice(0, RECENT_MAX), (skip) => skip.first, [
      { label: "Reason", kind: "main", cell: (skip) => skip.reason },
      { label: "From", cell: (skip) => calendar(skip.first) },
      { label: "To", cell: (skip) => calendar(skip.last) },
    ]),
  );
}
