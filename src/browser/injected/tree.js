// The document as a person sees it: open shadow roots are part of it.

import { normalizeSpace } from "../values.js";

/** @typedef {Document | Element | ShadowRoot} Scope */

export const NON_CONTENT = new Set(["script", "style", "noscript", "template", "head"]);

/** @param {Scope} scope @param {string} css @returns {Element[]} */
export function deepQuery(scope, css) {
  const all = [...scope.querySelectorAll("*")];
  const hosts = [scope, ...all].filter((node) => node instanceof Element && node.shadowRoot);
  const inner = hosts.flatMap((host) => deepQuery(/** @type {any} */ (host).shadowRoot, css));
  return (css === "*" ? all : [...scope.querySelectorAll(css)]).concat(inner);
}

/** @param {Element} element @returns {Element | null} */
export function parentOf(element) {
  return element.parentNode instanceof ShadowRoot ? element.parentNode.host : element.parentElement;
}

/** The element or its nearest ancestor, as rendered, that passes `test`.
 * @param {Element | null} element @param {(element: Element) => unknown} test */
export function closest(element, test) {
  while (element && !test(element)) element = element.assignedSlot ?? parentOf(element);
  return element;
}

/** The nodes rendered as an element's children. @param {Element} element @returns {Node[]} */
export function renderedChildren(element) {
  const children = element instanceof HTMLSlotElement ? element.assignedNodes() : [];
  if (children.length) return children;
  // Several times faster than spreading `childNodes`.
  for (let child = (element.shadowRoot ?? element).firstChild; child; child = child.nextSibling) children.push(child);
  return children;
}

/** @param {Element} element @returns {element is HTMLInputElement} */
export function isInputButton(element) {
  return element instanceof HTMLInputElement && ["button", "submit", "reset"].includes(element.type);
}

/** Makes a reader of elements' text that reads no subtree twice. */
export function textReader() {
  /** @type {Map<Node, string>} */
  const known = new Map();
  /** @type {(node: Node) => string} */
  const read = (node) => {
    if (node.nodeType === 3) return node.nodeValue ?? "";
    if (!(node instanceof Element) || NON_CONTENT.has(node.localName)) return "";
    if (isInputButton(node)) return node.value;
    const text = known.get(node) ?? [...node.childNodes, ...(node.shadowRoot?.childNodes ?? [])].map(read).join("");
    known.set(node, text);
    return text;
  };
  return read;
}

/** The text that is shown, with a space between blocks. @param {Element} element @param {number} maxLength */
export function shownText(element, maxLength) {
  let text = "";
  /** @type {(node: Node) => void} */
  const read = (node) => {
    if (text.length > maxLength * 2) return;
    if (node.nodeType === 3) text += (node.nodeValue ?? "").replace(/\s+/g, " ");
    if (!(node instanceof Element) || (node !== element && NON_CONTENT.has(node.localName))) return;
    const { display } = getComputedStyle(node);
    if (display === "none" && node !== element) return;
    const gap = () => (text += (display === "inline" && node.localName !== "br") || text.endsWith(" ") ? "" : " ");
    gap();
    renderedChildren(node).forEach(read);
    gap();
  };
  read(element);
  return clip(normalizeSpace(text), maxLength);
}

/** @param {string} text @param {number} maxLength */
export function clip(text, maxLength) {
  return text.length > maxLength ? `${text.slice(0, maxLength).replace(/[\ud800-\udbff]$/, "")}…` : text;
}

/** An element with `display: contents` has no box, so its contents stand in. @param {Element} element */
export function rectOf(element) {
  if (getComputedStyle(element).display !== "contents") return element.getBoundingClientRect();
  const range = document.createRange();
  range.selectNodeContents(element);
  return range.getBoundingClientRect();
}

/** Has a box with an area and is not `visibility: hidden`. Opacity does not count. @param {Element} element */
export function isVisible(element) {
  const { visibility, display } = getComputedStyle(element);
  if (visibility !== "visible" || (display !== "contents" && !element.checkVisibility())) return false;
  const { width, height } = rectOf(element);
  return width > 0 && height > 0;
}

/** The innermost element at a point of the viewport. @param {number} x @param {number} y */
export function elementAt(x, y) {
  let hit = document.elementFromPoint(x, y);
  for (let inner; (inner = hit?.shadowRoot?.elementFromPoint(x, y)) && inner !== hit;) hit = inner;
  return hit;
}

/** Resolves at the next frame. Frames that are out of sight get none, hence the timer. */
export function nextFrame() {
  return new Promise((resolve) => {
    requestAnimationFrame(resolve);
    setTimeout(resolve, 100);
  });
}
