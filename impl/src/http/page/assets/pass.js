// Keeps the pass that `jobproof ui` gave. It lasts as long as the tab, and is never a cookie, so
// no other site can make the browser send it.

// Nodes behind one proxy share an origin, and so a storage.
const KEY = `jobproof-pass ${location.pathname}`;

/** Fires `change` when the page has been signed out. */
export const passEvents = new EventTarget();

let pass = withStorage((storage) => storage.getItem(KEY)) ?? null;

export function currentPass() {
  return pass;
}

/** Moves a pass out of the address, where it would be seen, bookmarked and kept in the history. */
export function takePassFromAddress() {
  if (!location.hash.startsWith("#pass=")) return;
  const given = location.hash.slice("#pass=".length);
  history.replaceState(null, "", "#/");
  pass = given;
  withStorage((storage) => storage.setItem(KEY, given));
}

export function signOut() {
  pass = null;
  withStorage((storage) => storage.removeItem(KEY));
  passEvents.dispatchEvent(new Event("change"));
}

/**
 * A browser may forbid storage. The pass then lasts until a reload.
 * @template T
 * @param {(storage: Storage) => T} use
 */
function withStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return undefined;
  }
}
