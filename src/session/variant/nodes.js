// Small operations on nodes and their text, for the reconciler.

export const NUMBER = /\d+(?:[.,]\d+)*/g;
/** Elements whose state is in neither their markup nor a copy of them. */
export const STATEFUL = "input, select, textarea, iframe, canvas, video, audio";

/** @param {string} text @returns {string[]} */
export function numbersIn(text) {
  return text.match(NUMBER) ?? [];
}

/** Each reworded element's text, without the variant and with it, when it first had this wording.
 * @type {WeakMap<Node, { source: string, wanted: string }>} */
const wordings = new WeakMap();

/** Code that writes "Basket: 0" over "In cart: 0" means the page's number, so that one follows the page's.
 * Numbers are paired by position, so both texts must have equally many.
 * @param {Node} parent @param {string} source @param {string} wanted */
export function withLiveNumbers(parent, source, wanted) {
  const first = wordings.get(parent);
  if (first?.wanted !== wanted) wordings.set(parent, { source, wanted });
  if (first?.wanted !== wanted) return wanted;
  const [then, now, written] = [first.source, source, wanted].map(numbersIn);
  if (then.length !== now.length || then.length !== written.length) return wanted;
  const live = written.map((number, at) => (number === then[at] ? now[at] : number));
  return wanted.replace(NUMBER, (number) => live.shift() ?? number);
}

/** @param {Node[]} nodes */
export function textOf(nodes) {
  return nodes.map((node) => (node instanceof Comment ? "" : node.textContent)).join("");
}

/** Whether markup that was written anew stands for this node. @param {Node} old @param {Node} fresh */
export function corresponds(old, fresh) {
  if (old.nodeName !== fresh.nodeName) return false;
  if (!(old instanceof Element && fresh instanceof Element)) return true;
  if (old.id || fresh.id) return old.id === fresh.id;
  const isShared = (/** @type {Attr} */ { name, value }) => fresh.getAttribute(name) === value;
  return old.attributes.length === fresh.attributes.length && [...old.attributes].every(isShared);
}

/** @param {Element} element @param {string} selector */
export function selfAndInside(element, selector) {
  return [...(element.matches(selector) ? [element] : []), ...element.querySelectorAll(selector)];
}

/** Makes `nodes` the children, and touches none that is a child already. @param {Node} parent @param {Node[]} nodes */
export function setChildren(parent, nodes) {
  const wanted = new Set(nodes);
  for (const child of [...parent.childNodes]) if (!wanted.has(child)) child.remove();
  nodes.reduceRight((next, node) => {
    if (node.parentNode !== parent) parent.insertBefore(node, next);
    return node;
  }, /** @type {Node | null} */ (null));
}

/** A picture of the element that passes clicks on to it. @param {Element} original */
export function copyOf(original) {
  const copy = /** @type {Element} */ (original.cloneNode(true));
  const originals = selfAndInside(original, "*");
  const counterparts = new Map(selfAndInside(copy, "*").map((element, at) => [element, originals[at]]));
  copy.addEventListener("click", (event) => {
    event.preventDefault();
    event.stopPropagation();
    counterparts.get(/** @type {Element} */ (event.target))?.dispatchEvent(new MouseEvent("click", event));
  });
  return copy;
}

/** Whether `order` can arrange the children as they are laid out now. @param {Node} parent */
export function canReorder(parent) {
  if (!(parent instanceof HTMLElement)) return false;
  if ([...parent.childNodes].some((node) => node instanceof Text && node.data.trim())) return false;
  const stacks = (/** @type {Element} */ child) => {
    const { display, float } = getComputedStyle(child);
    return float === "none" && /^(block|flex|grid|list-item|table|flow-root|none)$/.test(display);
  };
  const { display } = getComputedStyle(parent);
  return /flex|grid/.test(display) || (display === "block" && [...parent.children].every(stacks));
}

/** `text` as nodes, around those elements of `gone` whose words it still has, such as a live count in a `<span>`.
 * @param {string} text @param {Set<Node>} gone */
export function around(text, gone) {
  /** @type {Node[]} */
  const nodes = [];
  for (const element of [...gone].filter((node) => node instanceof Element)) {
    const words = element.textContent ?? "";
    const at = words.trim() ? text.indexOf(words) : -1;
    const splitsWord = (/** @type {number} */ edge) => /^[\p{L}\d]{2}$/u.test(text.slice(edge - 1, edge + 1));
    if (at < 0 || splitsWord(at) || splitsWord(at + words.length)) continue;
    nodes.push(new Text(text.slice(0, at)), element);
    text = text.slice(at + words.length);
    gone.delete(element);
  }
  return [...nodes, new Text(text)].filter((node) => node.nodeValue !== "");
}
