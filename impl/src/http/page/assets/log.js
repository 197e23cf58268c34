// The live log of one of a job's attempts.

/** @import { Run } from "./log-screen.js" */
/** @import { Job, LogPage } from "./wire.js" */

import { get } from "./api.js";
import { h, render } from "./dom.js";
import { LogScreen } from "./log-screen.js";
import { StreamText } from "./log-text.js";
import { button } from "./parts.js";
import { poll } from "./poll.js";
import { count, latest, sentence } from "./words.js";

/** Well within the time that a request is given. */
const WAIT = "10s";
/** Lets a chatty job's lines gather. */
const PAUSE_MS = 150;
/** After a page this large there is likely more. Drawing each would slow the catching up. */
const LARGE_PAGE_BYTES = 32_768;
const UNDRAWN_MAX_MS = 1000;

export class LogPanel {
  #screen = new LogScreen();
  #choice = h("select", { "aria-label": "Attempt", onchange: () => this.#readChosen() });
  #state = h("span", { class: "note" });
  #follow = button("Go to end", () => {
    this.#screen.goToEnd();
    this.#screen.element.focus();
  });
  #cut = h("p", { class: "note" });
  element = h("section", { "aria-label": "Log", hidden: true },
    h("div", { class: "heading" },
      h("h2", {}, "Log"), this.#state, h("div", { class: "actions" }, this.#follow, this.#choice),
    ),
    this.#screen.element,
    this.#cut,
  );
  #id;
  #signal;
  #latest = 0;
  #reading = { attempt: 0, controller: new AbortController() };

  /**
   * @param {string} id The job's.
   * @param {AbortSignal} signal
   */
  constructor(id, signal) {
    this.#id = id;
    this.#signal = signal;
    this.#follow.hidden = true;
    this.#screen.element.onscroll = () => (this.#follow.hidden = this.#screen.isAtEnd);
  }

  /** @param {Job} job */
  show(job) {
    // A batch job runs nothing itself. Its children have the logs.
    if (job.steps.length > 0) return;
    this.element.hidden = false;
    this.#latest = latest(job).number;
    render(this.#choice,
      h("option", { value: "" }, "Latest attempt"),
      job.attempts.map(({ number }) => h("option", { value: `${number}` }, `Attempt ${number}`)),
    );
    this.#readChosen();
  }

  #readChosen() {
    const attempt = Number(this.#choice.value) || this.#latest;
    if (attempt === this.#reading.attempt) return;
    this.#reading.controller.abort();
    this.#reading = { attempt, controller: new AbortController() };
    this.#screen.clear();
    this.#follow.hidden = true;
    render(this.#cut);
    this.#read(attempt, AbortSignal.any([this.#signal, this.#reading.controller.signal]))
      .catch((error) => render(this.#state, sentence(error.message)));
  }

  /**
   * @param {number} attempt
   * @param {AbortSignal} signal
   */
  #read(attempt, signal) {
    const streams = { stdout: new StreamText(), stderr: new StreamText() };
    /** @type {Run[]} */
    let undrawn = [];
    let [from, drawnAt] = [0, performance.now()];
    render(this.#state, `attempt ${attempt}, following`);
    return poll(signal, async (signal) => {
      const wait = undrawn.length === 0 ? WAIT : null;
      /** @type {LogPage} */
      const page = await get(`jobs/${this.#id}/log`, signal, { attempt, from, wait });
      signal.throwIfAborted();
      const isBehind = !page.complete && page.next - from >= LARGE_PAGE_BYTES;
      from = page.next;
      undrawn = undrawn.concat(runsOf(page, streams));
      if (isBehind && performance.now() - drawnAt < UNDRAWN_MAX_MS) return 0;
      this.#screen.append(undrawn);
      [undrawn, drawnAt] = [[], performance.now()];
      render(this.#cut, this.#screen.isCut && [
        "Earlier output is not shown. ",
        h("code", {}, `jobproof logs ${this.#id} --attempt ${attempt}`),
        " prints all that was kept.",
      ]);
      if (!page.complete) return PAUSE_MS;
      render(this.#state, `attempt ${attempt}, complete`);
      return null;
    });
  }
}

/**
 * @param {LogPage} page
 * @param {Record<"stdout" | "stderr", StreamText>} streams
 * @returns {Run[]}
 */
function runsOf({ pieces, complete }, streams) {
  /** @type {Run[]} */
  const runs = [];
  const flush = () => runs.push(
    { kind: "stdout", text: streams.stdout.flush() },
    { kind: "stderr", text: streams.stderr.flush() },
  );
  for (const { stream, dropped, base64 } of pieces) {
    if (dropped > 0) {
      flush();
      runs.push({ kind: "mark", text: `about ${count(dropped)} bytes were dropped here\n` });
    }
    runs.push({ kind: stream, text: streams[stream].push(base64) });
  }
  if (complete) flush();
  return runs;
}
