// The `errand` object that a variant's code is given. A target is a selector, for all its matches, or an element.

import { ancestry } from "./frameworks.js";

/** @typedef {string | Element} Target */
/** @typedef {"before" | "after" | "prepend" | "append"} Position */

/** @type {Record<string, InsertPosition>} */
const POSITIONS = { before: "beforebegin", after: "afterend", prepend: "afterbegin", append: "beforeend" };

/** @param {Target} target */
function elementsOf(target) {
  return /** @type {HTMLElement[]} */ (typeof target === "string" ? [...document.querySelectorAll(target)] : [target]);
}

/** @param {Position} position */
function adjacent(position) {
  if (!POSITIONS[position]) throw new TypeError(`the position must be ${Object.keys(POSITIONS).join(", ")}`);
  return POSITIONS[position];
}

/** The text nodes inside, and where each starts in their joined text. @param {Element} element */
function textNodesOf(element) {
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  const nodes = [];
  let text = "";
  while (walker.nextNode()) {
    const node = /** @type {Text} */ (walker.currentNode);
    if (node.parentElement?.matches("script, style")) continue;
    nodes.push({ node, start: text.length, end: text.length + node.length });
    text += node.data;
  }
  return { nodes, text };
}

/** Words match with any white space between them. @param {string | RegExp} words */
function patternOf(words) {
  if (words instanceof RegExp) return new RegExp(words, `${words.flags.replace("g", "")}g`);
  return new RegExp(words.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/g, "\\s+"), "g");
}

/** Each match in the elements' text, last first, with the text nodes that it spans.
 * @param {Element[]} elements @param {RegExp} pattern */
function matchesIn(elements, pattern) {
  return elements.flatMap((element) => {
    const { nodes, text } = textNodesOf(element);
    let first = 0;
    const matches = [...text.matchAll(pattern)].map(({ 0: words, index }) => {
      const parts = [];
      while (nodes[first]?.end <= index) first++;
      for (let at = first; nodes[at]?.start < index + words.length; at++) {
        const { node, start, end } = nodes[at];
        const from = Math.max(index, start);
        parts.push({ node, offset: from - start, length: Math.min(index + words.length, end) - from });
      }
      return { words, parts };
    });
    return matches.reverse();
  });
}

/** @param {(sought: string, find: () => Node[]) => void} watch Has the code run again when `find` gives new nodes. */
export const helpers = (watch) => ({
  /** Replaces words, and keeps the markup and the other words, which the page can go on updating.
   * @param {Target} target @param {string | RegExp} from @param {string} to */
  reword(target, from, to) {
    const [all, pattern] = [new Set(/** @type {Node[]} */ (elementsOf(target))), patternOf(from)];
    const outermost = elementsOf(target).filter((inner) => !ancestry(inner.parentNode).some((outer) => all.has(outer)));
    const find = () => matchesIn(outermost, pattern).flatMap(({ parts }) => parts.map(({ node }) => node));
    if (all.size) watch(`the text ${from}`, find);
    for (const { words, parts } of matchesIn(outermost, pattern)) {
      const replacement = from instanceof RegExp ? words.replace(from, to) : to;
      parts.forEach(({ node, offset, length }, at) => node.replaceData(offset, length, at ? "" : replacement));
    }
  },

  /** @param {Target} target @param {Position} position @param {string} html */
  insert(target, position, html) {
    for (const element of elementsOf(target)) element.insertAdjacentHTML(adjacent(position), html);
  },

  /** Moves `target` next to, or into, the first match of `anchor`.
   * @param {Target} target @param {Position} position @param {Target} anchor */
  move(target, position, anchor) {
    adjacent(position);
    elementsOf(anchor)[0]?.[position](...elementsOf(target));
  },

  /** @param {Target} target */
  hide(target) {
    for (const element of elementsOf(target)) element.style.setProperty("display", "none", "important");
  },
});
