// Talks to the node that served the page.

import { currentPass, signOut } from "./pass.js";
import { setNodeTime } from "./time.js";

/** @typedef {Record<string, string | number | null | undefined>} Query */

const PATIENCE_MS = 15_000;

export class ApiError extends Error {
  /**
   * @param {string} message
   * @param {number | null} status Null if the node gave no answer.
   */
  constructor(message, status) {
    super(message);
    this.status = status;
    /** Nothing has changed, and asking again would not help. */
    this.isRefusal = status !== null && status < 500;
  }
}

/**
 * @param {string} path
 * @param {Query} query Empty values are left out.
 */
export function withQuery(path, query) {
  const given = Object.entries(query).filter(([, value]) => value || value === 0);
  const search = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
  return given.length > 0 ? `${path}?${search}` : path;
}

/**
 * @template T
 * @param {string} path
 * @param {AbortSignal} signal
 * @param {Query} [query]
 * @returns {Promise<T>}
 */
export function get(path, signal, query = {}) {
  const either = AbortSignal.any([signal, AbortSignal.timeout(PATIENCE_MS)]);
  return send(withQuery(path, query), { signal: either });
}

/**
 * @template T
 * @param {string} path
 * @param {object} [body]
 * @param {Record<string, string>} [headers]
 * @returns {Promise<T>}
 */
export function post(path, body = {}, headers = {}) {
  return send(path, {
    method: "POST",
    body: JSON.stringify(body),
    headers: { "Content-Type": "application/json", ...headers },
    signal: AbortSignal.timeout(PATIENCE_MS),
  });
}

/**
 * @template T
 * @param {string} path
 * @param {RequestInit} init
 * @returns {Promise<T>}
 */
async function send(path, init) {
  const pass = currentPass();
  const headers = { ...init.headers, Authorization: `Bearer ${pass}` };
  const response = await fetch(`v1/${path}`, { ...init, headers, cache: "no-store" })
    .catch(() => null);
  const body = await response?.json().catch(() => null);
  // A late refusal of an old pass must not sign out a new one.
  if (response?.status === 401 && pass === currentPass()) signOut();
  // Whatever is not in the API's shape came from something in between, such as a proxy.
  if (!response || !(response.ok ? body : body?.error?.message)) {
    throw new ApiError("The node cannot be reached.", null);
  }
  if (!response.ok) throw new ApiError(body.error.message, response.status);
  setNodeTime(response.headers.get("Date"));
  return body;
}
