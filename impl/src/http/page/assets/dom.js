// Builds elements and updates them in place. A string only ever becomes a text node.

/**
 * @typedef {Node | string | number | false | null | undefined} Leaf
 * @typedef {Leaf | Leaf[]} Content
 * @typedef {Record<string, string | boolean | null | undefined | ((event: Event) => void)>} Props
 */

const HANDLERS = /** @type {const} */ (["onclick", "onchange", "onsubmit", "ontoggle"]);

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Props} [props] Attributes and handlers. `data-key` is its identity among its siblings.
 * @param {Content[]} content
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function h(tag, props = {}, ...content) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(props)) {
    if (typeof value === "function") Object.assign(element, { [name]: value });
    else if (typeof value === "string") element.setAttribute(name, value);
    else if (value) element.setAttribute(name, "");
  }
  element.append(...nodesOf(content));
  return element;
}

/** @param {string} id That of an element in index.html. */
export function byId(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`the page has no element #${id}`);
  return element;
}

/**
 * Makes `parent` hold `content`, touching only what differs, so that focus, selection and scroll
 * positions outlive an update.
 * @param {Element} parent
 * @param {Content[]} content
 */
export function render(parent, ...content) {
  const old = identify([...parent.childNodes]);
  const fresh = identify(nodesOf(content));
  // Removals come first, so that the nodes that stay need not move: moving one blurs it.
  for (const [identity, node] of old) if (!fresh.has(identity)) parent.removeChild(node);
  let place = parent.firstChild;
  for (const [identity, node] of fresh) {
    const kept = old.get(identity);
    if (kept) update(kept, node);
    if (place && kept === place) place = place.nextSibling;
    else parent.insertBefore(kept ?? node, place);
  }
}

/**
 * @param {Node} node
 * @param {Node} model
 */
function update(node, model) {
  if (!(node instanceof HTMLElement && model instanceof HTMLElement)) {
    if (node.nodeValue !== model.nodeValue) node.nodeValue = model.nodeValue;
    return;
  }
  for (const name of new Set([...node.getAttributeNames(), ...model.getAttributeNames()])) {
    // Once it is shown, only the reader opens or closes it.
    if (name === "open") continue;
    const value = model.getAttribute(name);
    if (value === null) node.removeAttribute(name);
    else if (value !== node.getAttribute(name)) node.setAttribute(name, value);
  }
  for (const name of HANDLERS) Object.assign(node, { [name]: model[name] });
  render(node, [...model.childNodes]);
}

/**
 * Names each node by its key, or else by its rank among those of the same tag and class.
 * @param {Node[]} nodes
 * @returns {Map<string, Node>}
 */
function identify(nodes) {
  /** @type {Map<string, number>} */
  const seen = new Map();
  return new Map(nodes.map((node) => {
    const label = node instanceof HTMLElement ? (node.dataset.key ?? node.className) : "";
    const kind = `${node.nodeName} ${label}`;
    const rank = seen.get(kind) ?? 0;
    seen.set(kind, rank + 1);
    return [`${rank} ${kind}`, node];
  }));
}

/**
 * @param {Content[]} content
 * @returns {Node[]}
 */
function nodesOf(content) {
  return content.flat().flatMap((leaf) => {
    if (leaf instanceof Node) return [leaf];
    return leaf || leaf === 0 ? [document.createTextNode(String(leaf))] : [];
  });
}
