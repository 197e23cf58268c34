// Asks before an action, and tells how one went.

/** @import { Content } from "./dom.js" */

import { ApiError } from "./api.js";
import { byId, h, render } from "./dom.js";
import { button } from "./parts.js";
import { refresh } from "./poll.js";
import { sentence } from "./words.js";

/**
 * @typedef {object} Question
 * @property {string} verb
 * @property {string} title
 * @property {string} subject What it is done to.
 * @property {string} effect
 * @property {string | false} [warning]
 * @property {() => Promise<Content>} act Gives the words for its success.
 */

/**
 * The dialog stays open on a failure, to show why.
 * @param {Question} question
 */
export function confirmThen({ verb, title, subject, effect, warning, act }) {
  const failure = h("p", { class: "failure", role: "alert" });
  const cancel = button("Cancel", () => dialog.close());
  const proceed = button(verb, async () => {
    if (proceed.ariaDisabled) return;
    // Unlike `disabled`, this leaves the focus where it is.
    proceed.ariaDisabled = "true";
    try {
      toast(await act());
      dialog.close();
    } catch (error) {
      if (dialog.open) render(failure, describe(error));
      else toastFailure(error);
    }
    proceed.ariaDisabled = null;
    refresh();
  });
  proceed.className = "primary";
  cancel.autofocus = true;
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() },
    h("h2", {}, title),
    h("p", { class: "name" }, subject),
    h("p", {}, effect),
    warning && h("p", { class: "warning" }, warning),
    failure,
    h("div", { class: "actions" }, cancel, proceed),
  );
  document.body.append(dialog);
  dialog.showModal();
}

/** @param {() => Promise<Content>} act Gives the words for its success. */
export async function actNow(act) {
  await act().then(toast, toastFailure);
  refresh();
}

/** A question or a message is about the view that raised it. */
export function clearFeedback() {
  document.querySelector("dialog")?.close();
  render(byId("toast"));
}

/**
 * @param {Content} content
 * @param {string} [kind]
 */
function toast(content, kind) {
  const dismiss = button("Dismiss", () => render(byId("toast")));
  dismiss.className = "plain";
  render(byId("toast"), h("div", {}, h("p", { class: kind }, content), dismiss));
}

/** @param {unknown} error */
function toastFailure(error) {
  toast(describe(error), "failure");
}

/** @param {unknown} error */
function describe(error) {
  if (!(error instanceof ApiError)) return String(error);
  const doubt = error.isRefusal ? "" : " The request may have taken effect. It is safe to repeat.";
  return sentence(error.message) + doubt;
}
