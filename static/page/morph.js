// Putting the server's HTML in place.

import { localiseTimes } from "./times.js";

/** The reader's doing, not the server's. */
const OWN_ATTRIBUTES = ["open", "aria-busy"];

/** @param {string} html */
export function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  localiseTimes(template.content);
  return template.content;
}

/** What an element is: its tag and, of a form, what it does. @param {Element} element */
const kindOf = (element) => `${element.tagName} ${element.getAttribute("action")}`;

/**
 * Makes `present` look like `wanted` while touching as little as it can, so that focus, selection and whatever
 * the reader has opened all stay.
 * @param {ChildNode} present @param {ChildNode} wanted
 */
export function morph(present, wanted) {
  if (present.isEqualNode(wanted)) return;
  if (present instanceof Text && wanted instanceof Text) {
    if (wanted.data.startsWith(present.data)) present.appendData(wanted.data.slice(present.length));
    else present.data = wanted.data;
  } else if (present instanceof Element && wanted instanceof Element && kindOf(present) === kindOf(wanted)) {
    for (const name of new Set([...present.getAttributeNames(), ...wanted.getAttributeNames()])) {
      const value = wanted.getAttribute(name);
      if (OWN_ATTRIBUTES.includes(name) || value === present.getAttribute(name)) continue;
      if (value === null) present.removeAttribute(name);
      else present.setAttribute(name, value);
    }
    morphChildren(present, [...wanted.childNodes]);
  } else {
    present.replaceWith(wanted);
  }
}

/**
 * A child with an id only ever becomes the one with the same id, so that a button never comes to mean another thing.
 * @param {Element} parent @param {ChildNode[]} wanted
 */
function morphChildren(parent, wanted) {
  const idOf = (/** @type {Node} */ node) => (node instanceof Element ? node.id : "");
  const wantedIds = new Set(wanted.map(idOf)).add("");
  for (const child of [...parent.children]) if (!wantedIds.has(child.id)) child.remove();
  let next = parent.firstChild;
  for (const child of wanted) {
    const twin = idOf(child) && parent.children.namedItem(idOf(child));
    while (twin && next && next !== twin) {
      const passed = next;
      next = next.nextSibling;
      passed.remove();
    }
    if (next && idOf(next) === idOf(child)) {
      const present = next;
      next = next.nextSibling;
      morph(present, child);
    } else parent.insertBefore(child, next);
  }
  while (parent.childNodes.length > wanted.length) parent.lastChild?.remove();
}
