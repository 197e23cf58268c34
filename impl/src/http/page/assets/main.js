// Shows the view that the address's fragment names.

import { showAttention } from "./attention.js";
import { byId, h } from "./dom.js";
import { clearFeedback } from "./feedback.js";
import { showJob } from "./job.js";
import { showJobs } from "./jobs.js";
import { showNodes } from "./nodes.js";
import { empty } from "./parts.js";
import { currentPass, passEvents, signOut, takePassFromAddress } from "./pass.js";
import { showSchedule, showSchedules } from "./schedules.js";
import { sentence } from "./words.js";

/**
 * @typedef {object} Visit
 * @property {HTMLElement} root Empty, and the view's own.
 * @property {string} name The id or name in the path, which is safe to put in a URL.
 * @property {URLSearchParams} query
 * @property {AbortSignal} signal Aborts when the view is left.
 */

/** @typedef {(visit: Visit) => Promise<void>} View */

/** @type {{path: RegExp, title: string, section: string, view: View}[]} */
const ROUTES = [
  { path: /^\/?$/, title: "Attention", section: "#/", view: showAttention },
  { path: /^\/jobs$/, title: "Jobs", section: "#/jobs", view: showJobs },
  { path: /^\/jobs\/(\d+)$/, title: "Job", section: "#/jobs", view: showJob },
  { path: /^\/schedules$/, title: "Schedules", section: "#/schedules", view: showSchedules },
  {
    path: /^\/schedules\/(\w[\w.-]*)$/,
    title: "Schedule",
    section: "#/schedules",
    view: showSchedule,
  },
  { path: /^\/nodes$/, title: "Nodes", section: "#/nodes", view: showNodes },
];

let visit = new AbortController();

function navigate() {
  takePassFromAddress();
  visit.abort();
  visit = new AbortController();
  clearFeedback();
  const focused = document.activeElement?.id;
  const root = h("div");
  byId("view").replaceChildren(root);
  const isSignedIn = currentPass() !== null;
  byId("sections").hidden = byId("sign-out").hidden = !isSignedIn;
  document.title = `${isSignedIn ? openView(root, visit) : askToSignIn(root)} · jobproof`;
  // A filter is built anew when it is applied, and keeps the focus.
  const heir = focused ? document.getElementById(focused) : null;
  (heir ?? byId("view")).focus({ preventScroll: true });
}

/**
 * @param {HTMLElement} root
 * @param {AbortController} visit
 * @returns {string} The title.
 */
function openView(root, visit) {
  const [path, ...search] = location.hash.slice(1).split("?");
  const route = ROUTES.find((route) => route.path.test(path));
  for (const link of byId("sections").querySelectorAll("a")) {
    link.ariaCurrent = link.hash === route?.section ? "page" : null;
  }
  if (!route) {
    root.append(deadEnd("There is no such page."));
    return "Not found";
  }
  const name = route.path.exec(path)?.[1] ?? "";
  const query = new URLSearchParams(search.join("?"));
  route.view({ root, name, query, signal: visit.signal }).catch((error) => {
    visit.abort();
    root.replaceChildren(deadEnd(sentence(error.message)));
  });
  return `${route.title} ${name}`.trim();
}

/** @param {string} message */
function deadEnd(message) {
  return empty(h("strong", {}, message), h("a", { href: "#/jobs" }, "See all jobs"));
}

/**
 * @param {HTMLElement} root
 * @returns {string} The title.
 */
function askToSignIn(root) {
  root.append(h("div", { class: "card sign-in" },
    h("h1", {}, "Sign in"),
    h("p", {}, "Run this where the node's token is, and open the link that it prints."),
    h("pre", {}, "jobproof ui"),
    h("p", { class: "note" }, "A link lasts 12 hours, and signs in the tab that opens it."),
  ));
  return "Sign in";
}

addEventListener("hashchange", navigate);
passEvents.addEventListener("change", navigate);
byId("sign-out").onclick = signOut;
navigate();
