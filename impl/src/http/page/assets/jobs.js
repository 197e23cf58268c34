// The list of jobs. Its filter lives in the address, so that it can be shared and gone back to.

/** @import { View } from "./main.js" */
/** @import { JobList } from "./wire.js" */

import { get, withQuery } from "./api.js";
import { h, render } from "./dom.js";
import { empty, jobTable } from "./parts.js";
import { LIST_PAUSE_MS, poll } from "./poll.js";
import { LIVE } from "./words.js";

/** @typedef {Record<"status" | "schedule" | "template", string | null>} Filter */

const STATUSES = [
  ["all", ""],
  ["live", LIVE.join(",")],
  ...["queued", "running", "succeeded", "failed", "lost", "stopped", "abandoned"]
    .map((status) => [status, status]),
];

/** @type {View} */
export function showJobs({ root, query, signal }) {
  /** @type {Filter} */
  const filter = {
    status: query.get("status"),
    schedule: query.get("schedule"),
    template: query.get("template"),
  };
  const before = query.get("before");
  const list = h("div");
  render(root,
    h("h1", {}, "Jobs"),
    h("div", { class: "filters" }, statusLinks(filter), sourceForm(filter)),
    list,
  );
  return poll(signal, async (signal) => {
    /** @type {JobList} */
    const { jobs, next } = await get("jobs", signal, { ...filter, before });
    const older = withQuery("#/jobs", { ...filter, before: next });
    const isFiltered = before || Object.values(filter).some(Boolean);
    render(list,
      jobs.length > 0 ? jobTable(jobs) : empty(isFiltered ? "No job matches." : "No jobs yet."),
      h("p", { class: "pages" },
        before && h("a", { "data-key": "newest", href: withQuery("#/jobs", filter) }, "Newest"),
        next !== null && h("a", { href: older }, "Older"),
      ),
    );
    return LIST_PAUSE_MS;
  });
}

/** @param {Filter} filter */
function statusLinks(filter) {
  const links = STATUSES.map(([label, status]) => h("a", {
    id: `status-${label}`,
    href: withQuery("#/jobs", { ...filter, status }),
    "aria-current": status === (filter.status ?? "") && "true",
  }, label));
  return h("nav", { class: "chips", "aria-label": "Status" }, links);
}

/**
 * The API filters by a template or by a schedule, but not by both.
 * @param {Filter} filter
 */
function sourceForm({ status, schedule, template }) {
  const kind = h("select", { "aria-label": "Source" },
    h("option", { value: "schedule" }, "Schedule"),
    h("option", { value: "template", selected: Boolean(template) }, "Template"),
  );
  const name = h("input", {
    id: "source-name",
    type: "search",
    "aria-label": "Name of the source",
    placeholder: "name",
    value: template || schedule,
  });
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    location.hash = withQuery("#/jobs", { status, [kind.value]: name.value.trim() });
  };
  return h("form", { onsubmit }, kind, name, h("button", { id: "source-apply" }, "Filter"));
}
