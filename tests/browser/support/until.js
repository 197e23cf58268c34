import { setTimeout } from "node:timers/promises";

export const PATIENCE_MS = 15_000;

/** Waits for a condition that raises no event. */
export async function until(what, holds) {
  const deadline = Date.now() + PATIENCE_MS;
  while (!(await holds())) {
    if (Date.now() > deadline) throw new Error(`gave up waiting until ${what}`);
    await setTimeout(40);
  }
}
