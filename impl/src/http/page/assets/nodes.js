// The nodes that share the store, and the pools that they offer.

/** @import { View } from "./main.js" */
/** @import { NodeInfo, Pool } from "./wire.js" */

import { get } from "./api.js";
import { h, render } from "./dom.js";
import { badge, note, section, table } from "./parts.js";
import { LIST_PAUSE_MS, poll } from "./poll.js";
import { relative } from "./time.js";
import { count } from "./words.js";

/** @type {View} */
export function showNodes({ root, signal }) {
  const lists = h("div");
  render(root, h("h1", {}, "Nodes and pools"), lists);
  return poll(signal, async (signal) => {
    /** @type {[{nodes: NodeInfo[]}, {pools: Pool[]}]} */
    const [{ nodes }, { pools }] = await Promise.all([get("nodes", signal), get("pools", signal)]);
    render(lists, section("Nodes", nodeTable(nodes)), section("Pools", poolTable(pools)));
    return LIST_PAUSE_MS;
  });
}

/** @param {NodeInfo[]} nodes */
function nodeTable(nodes) {
  /** @param {string[]} items */
  const lines = (items) => items.map((item) => h("div", {}, item));
  /** @param {NodeInfo} node */
  const slots = ({ pools }) => Object.entries(pools).map(([pool, slots]) => `${pool}=${slots}`);
  return table(nodes, (node) => node.name, [
    {
      label: "Node",
      kind: "main",
      cell: (node) => [h("span", { class: "name" }, node.name), note(node.address)],
    },
    { label: "State", kind: "bare", cell: (node) => badge(node.live ? "live" : "down") },
    { label: "Seen", cell: (node) => relative(node.seen_at) },
    { label: "Clock skew", cell: (node) => `${count(node.clock_skew_ms)}ms` },
    { label: "Slots", cell: (node) => lines(slots(node)) },
    { label: "Executors", cell: (node) => lines(node.executors) },
  ]);
}

/** @param {Pool[]} pools */
function poolTable(pools) {
  return table(pools, (pool) => pool.name, [
    {
      label: "Pool",
      kind: "main",
      cell: ({ name, slots }) => [
        h("span", { class: "name" }, name),
        slots === 0 && note("No live node has slots in this pool."),
      ],
    },
    { label: "Slots", cell: ({ slots }) => count(slots) },
    { label: "In use", cell: (pool) => count(pool.in_use) },
    { label: "Queued", cell: ({ queued }) => count(queued) },
    { label: "Oldest queued", cell: (pool) => relative(pool.oldest_queued_at) },
  ]);
}
