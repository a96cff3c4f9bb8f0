// Builds elements, and brings a page up to date without losing its focus, selection or scroll.
// Nothing here parses markup, so users' text can only ever be text.

/** @type {WeakMap<Node, string[]>} The names of each element's handlers. */
const handlers = new WeakMap();

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Props} [props] @param {Child[]} children
 */
export function h(tag, props = {}, ...children) {
  return fill(document.createElement(tag), props, children);
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag @param {Props} [props] @param {Child[]} children
 */
export function svg(tag, props = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), props, children);
}

/**
 * @template {HTMLElement | SVGElement} Made
 * @param {Made} element @param {Props} props @param {Child[]} children
 */
function fill(element, props, children) {
  for (const [name, value] of Object.entries(
    typeof props === "string" ? { class: props } : props,
  )) {
    if (value === undefined || value === null) continue;
    if (name.startsWith("on")) {
      Reflect.set(element, name, value);
      handlers.set(element, [...(handlers.get(element) ?? []), name]);
    } else if (name === "style") {
      // The content security policy forbids the attribute, but not the object model.
      for (const [key, css] of Object.entries(value)) element.style.setProperty(key, css);
    } else if (typeof value !== "boolean" || name.startsWith("aria-")) {
      element.setAttribute(name, String(value));
    } else {
      element.toggleAttribute(name, value);
    }
  }
  element.append(...nodes(children));
  return element;
}

/** @param {Child} child @returns {Node[]} */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (child instanceof Node) return [child];
  return child || child === 0 ? [new Text(String(child))] : [];
}

/**
 * Makes the children of `parent` equal `children`, and keeps each element that can be kept: the one of
 * the same `data-key`, or else the next without one.
 * @param {Element} parent @param {Child[]} children
 */
export function render(parent, ...children) {
  const present = [...parent.childNodes];
  const spare = Map.groupBy(present, keyOf);
  const wanted = nodes(children).map((fresh) => {
    const old = spare.get(keyOf(fresh))?.shift();
    return old ? patch(old, fresh) : fresh;
  });
  for (const unused of [...spare.values()].flat()) unused.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else place(parent, node, next);
  }
}

/** @param {Node} node */
function keyOf(node) {
  return `${node.nodeName} ${node instanceof Element ? node.getAttribute("data-key") : ""}`;
}

/** @param {Element} parent @param {Node} node @param {Node | null} next */
function place(parent, node, next) {
  // Where a browser has it, `moveBefore` keeps the focus and the transitions of what it moves.
  const move = node.isConnected && Reflect.get(parent, "moveBefore");
  (move || parent.insertBefore).call(parent, node, next);
}

/** @param {Node} old @param {Node} fresh */
function patch(old, fresh) {
  if (!(isElement(old) && isElement(fresh))) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return old;
  }
  // Whether a `details` is open is the reader's choice.
  const isOurs = (/** @type {string} */ name) => name !== "open";
  for (const name of old.getAttributeNames().filter(isOurs)) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) === value || !isOurs(name)) continue;
    if (name === "style") old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  for (const name of [old, fresh].flatMap((node) => handlers.get(node) ?? [])) {
    Reflect.set(old, name, Reflect.get(fresh, name));
  }
  handlers.set(old, handlers.get(fresh) ?? []);
  render(old, [...fresh.childNodes]);
  return old;
}

/** @param {Node} node */
function isElement(node) {
  return node instanceof HTMLElement || node instanceof SVGElement;
}
