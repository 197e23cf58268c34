// Repeats a view's reads while it is on show, and says when they fail.

import { ApiError } from "./api.js";
import { byId, h, render } from "./dom.js";
import { sentence } from "./words.js";

export const LIST_PAUSE_MS = 2000;
const RETRY_PAUSE_MS = 2000;

const wakes = new EventTarget();
/** @type {Map<symbol, ApiError>} */
const troubles = new Map();

document.addEventListener("visibilitychange", refresh);

/** Makes every loop read again now. A read under way is dropped, as it may be out of date. */
export function refresh() {
  wakes.dispatchEvent(new Event("wake"));
}

/**
 * Runs `read` again and again until `signal` aborts, except while the tab is hidden.
 * @param {AbortSignal} signal
 * @param {(signal: AbortSignal) => Promise<number | null>} read Gives the milliseconds to pause
 *   for, or null when there is no more to read.
 * @returns {Promise<void>} Rejects if the node refuses a read.
 */
export async function poll(signal, read) {
  const loop = Symbol();
  try {
    while (!signal.aborted) {
      const round = new AbortController();
      const over = round.signal;
      signal.addEventListener("abort", () => round.abort(), { signal: over });
      wakes.addEventListener("wake", () => round.abort(), { signal: over });
      try {
        const pause = document.hidden ? Infinity : await readOnce(loop, over, read);
        if (pause === null) return;
        await sleep(pause, over);
      } finally {
        round.abort();
      }
    }
  } finally {
    report(loop, null);
  }
}

/**
 * @param {symbol} loop
 * @param {AbortSignal} signal
 * @param {(signal: AbortSignal) => Promise<number | null>} read
 */
async function readOnce(loop, signal, read) {
  try {
    const pause = await read(signal);
    report(loop, null);
    return pause;
  } catch (error) {
    if (signal.aborted) return 0;
    if (!(error instanceof ApiError) || error.isRefusal) throw error;
    report(loop, error);
    return RETRY_PAUSE_MS;
  }
}

/**
 * @param {number} ms
 * @param {AbortSignal} signal Cuts it short.
 * @returns {Promise<void>}
 */
function sleep(ms, signal) {
  return new Promise((resolve) => {
    if (signal.aborted) return resolve();
    const timer = ms === Infinity ? undefined : setTimeout(resolve, ms);
    signal.addEventListener("abort", () => {
      clearTimeout(timer);
      resolve();
    });
  });
}

/**
 * @param {symbol} loop
 * @param {ApiError | null} error
 */
function report(loop, error) {
  if (error) troubles.set(loop, error);
  else troubles.delete(loop);
  const [first] = troubles.values();
  render(byId("trouble"), first && h("p", {},
    h("strong", {}, sentence(first.message)),
    " What is shown may be out of date. Trying again…",
  ));
}
