// Holds the end of a log, and follows it unless the reader has scrolled up.

import { h } from "./dom.js";

/** @typedef {{kind: "stdout" | "stderr" | "mark", text: string}} Run */

const CHARACTERS_MAX = 200_000;
const SPANS_MAX = 2000;
/** Text leaves a span at a time, so spans are short: up to 50 lines, or part of a long one. */
const SPAN = /(?:[^\n]{0,400}\n){1,50}|[^\n]{1,400}/gu;
const NEAR_END_PX = 8;

export class LogScreen {
  element = h("pre", { class: "card screen", tabindex: "0", "aria-label": "Output" });
  /** Earlier output has been let go. */
  isCut = false;
  #characters = 0;

  get isAtEnd() {
    const { scrollHeight, scrollTop, clientHeight } = this.element;
    return scrollHeight - scrollTop - clientHeight <= NEAR_END_PX;
  }

  goToEnd() {
    this.element.scrollTop = this.element.scrollHeight;
  }

  clear() {
    this.element.replaceChildren();
    this.isCut = false;
    this.#characters = 0;
  }

  /** @param {Run[]} runs */
  append(runs) {
    const { element, isAtEnd } = this;
    for (const { kind, text } of runs) {
      for (const part of text.match(SPAN) ?? []) element.append(h("span", { class: kind }, part));
      this.#characters += text.length;
    }
    if (isAtEnd) {
      this.#trim();
      this.goToEnd();
    } else {
      // What the reader is looking at stays put as text leaves above it.
      const { scrollTop, scrollHeight } = element;
      if (this.#trim()) element.scrollTop = scrollTop - (scrollHeight - element.scrollHeight);
    }
  }

  /** @returns {boolean} Whether anything left. */
  #trim() {
    const before = this.#characters;
    let spans = this.element.childElementCount;
    while (this.#characters > CHARACTERS_MAX || spans > SPANS_MAX) {
      const first = this.element.firstElementChild;
      if (!first) break;
      this.#characters -= first.textContent?.length ?? 0;
      first.remove();
      spans -= 1;
      this.isCut = true;
    }
    return this.#characters < before;
  }
}
