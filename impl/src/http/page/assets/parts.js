// The pieces that the views have in common.

/** @import { Content } from "./dom.js" */
/** @import { Job, Why } from "./wire.js" */

import { h } from "./dom.js";
import { relative, runTime } from "./time.js";
import { jobTitle, latest, outcome, sentence } from "./words.js";

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} label
 * @property {(row: Row) => Content} cell
 * @property {"main" | "bare" | "end" | "minor"} [kind] In a narrow window a minor column is left
 *   out, and the other kinds go without their label.
 */

/**
 * @template Row
 * @param {Row[]} rows
 * @param {(row: Row) => string | number} keyOf
 * @param {Column<Row>[]} columns
 */
export function table(rows, keyOf, columns) {
  const heads = columns.map(({ label, kind }) => h("th", { scope: "col", class: kind }, label));
  const body = rows.map((row) => h("tr", { "data-key": String(keyOf(row)) },
    columns.map(({ label, kind, cell }) =>
      h("td", { class: kind, "data-label": !kind && label }, cell(row))),
  ));
  return h("div", { class: "card" },
    h("table", {}, h("thead", {}, h("tr", {}, heads)), h("tbody", {}, body)),
  );
}

/**
 * @param {string} title
 * @param {Content[]} content
 */
export function section(title, ...content) {
  return h("section", { "data-key": title, "aria-label": title }, h("h2", {}, title), ...content);
}

/** @param {[string, Content][]} pairs Those without a value are left out. */
export function facts(pairs) {
  return h("dl", { class: "card facts" }, pairs.map(([name, value]) =>
    Boolean(value) && h("div", { "data-key": name }, h("dt", {}, name), h("dd", {}, value)),
  ));
}

/** @param {Content[]} content */
export function empty(...content) {
  return h("p", { class: "card empty" }, ...content);
}

/** @param {Content} content A second, quieter line. */
export function note(content) {
  return Boolean(content) && h("div", { class: "note" }, content);
}

/** @param {string} word */
export function badge(word) {
  return h("span", { class: "badge", "data-status": word }, word);
}

/**
 * @param {string} label
 * @param {() => void} act
 * @param {string} [key] Shared by buttons that take each other's place, and focus.
 */
export function button(label, act, key = label) {
  /** @param {Event} event */
  const onclick = (event) => {
    // The answer to a double click's first half may come before its second.
    if (!(event instanceof UIEvent && event.detail > 1)) act();
  };
  return h("button", { type: "button", "data-key": key, onclick }, label);
}

/** @param {Job} job */
export function jobLink(job) {
  return h("a", { class: "name", href: `#/jobs/${job.id}` },
    h("span", { class: "id" }, `#${job.id}`), " ", h("bdi", {}, jobTitle(job)),
  );
}

/** @param {string} name */
export function scheduleLink(name) {
  return h("a", { href: `#/schedules/${encodeURIComponent(name)}` }, name);
}

/** @param {string} text One of the node's messages, which puts a command between backticks. */
function withCode(text) {
  return text.split("`").map((part, index) => (index % 2 ? h("code", {}, part) : part));
}

/** @param {Why} why */
export function explanation(why) {
  return [
    h("div", {}, sentence(why.waiting_for)),
    note(why.next && withCode(sentence(why.next))),
  ];
}

/** @param {Job[]} jobs */
export function jobTable(jobs) {
  return table(jobs, (job) => job.id, [
    { label: "Job", kind: "main", cell: (job) => [jobLink(job), note(outcome(job))] },
    { label: "Status", kind: "bare", cell: (job) => badge(job.status) },
    { label: "Pool", kind: "minor", cell: (job) => job.pool },
    { label: "Attempt", kind: "minor", cell: (job) => latest(job).number },
    { label: "Queued", kind: "bare", cell: (job) => relative(job.queued_at) },
    { label: "Run time", cell: runTime },
  ]);
}
