// Pictures, formulas and other elements that the view does not read through their children.

import { imageHints, isIconSized, svgHints } from "./appearance.js";
import { labelsOf } from "./aria.js";
import { CONTROLS } from "./controls.js";
import { isVisible } from "./tree.js";

/** @typedef {import("./pieces.js").Piece} Piece */

const OPAQUE = /^(canvas|video|audio|embed|object)$/;

/** @param {any} element @returns {Piece[] | undefined} */
export function replacedContent(element) {
  const tag = element.localName;
  const stated = () => labelsOf(element).join(" ") || element.getAttribute("title") || "";
  /** @type {(label: string, text?: string) => Piece[]} */
  const note = (label, text = "") => [["note", label, text ? [text] : []]];
  if (tag === "img") {
    const [alt, box] = [element.alt || stated(), element.getBoundingClientRect()];
    if (/[\p{L}\p{N}\p{S}]/u.test(alt)) return [["image", alt]];
    if (box.width <= 1 || box.height <= 1) return [];
    if (isIconSized(box) && element.naturalWidth) return [["icon", imageHints(element)]];
    return element.getAttribute("alt") === "" ? [] : note("image");
  }
  if (tag === "svg") {
    const name = stated() || element.querySelector(":scope > title")?.textContent || "";
    const texts = [...element.querySelectorAll("text, foreignObject")].filter(isVisible);
    const words = [name, ...texts.map((text) => text.textContent)].filter(Boolean).join("; ");
    if (!isIconSized(element.getBoundingClientRect())) return note("image", words);
    return words ? note("icon", words) : [["icon", svgHints(element)]];
  }
  if (tag === "math") {
    const source = element.querySelector("annotation")?.textContent ?? element.getAttribute("alttext");
    return note("equation", source ?? formula(element));
  }
  if (tag === "progress" || tag === "meter") return note(tag, `${element.value} of ${element.max}`);
  if (OPAQUE.test(tag)) return note(tag, stated() || element.src || element.data);
  if (/material-(icons|symbols)/.test(element.className)) return note("icon", element.textContent);
  if (tag === "pre" && !element.querySelector(`${CONTROLS}, del, s, sup`)) return [["pre", element.innerText]];
  return undefined;
}

/** What stands between the parts of a formula. */
const MATH_SIGNS = new Map([
  ["msup", ["^"]],
  ["msub", ["_"]],
  ["msubsup", ["_", "^"]],
  ["mfrac", ["/"]],
  ["mroot", [" root "]],
]);

/** @param {Element} element @returns {string} */
function formula(element) {
  if (!element.childElementCount) return element.textContent ?? "";
  const [parts, signs] = [[...element.children].map(formula), MATH_SIGNS.get(element.localName)];
  if (element.localName === "msqrt") return `√(${parts.join("")})`;
  if (!signs) return parts.join(element.matches("mtable, mtr, munder, mover, munderover") ? " " : "");
  return parts.map((part, at) => (signs[at - 1] ?? "") + (part.length > 1 ? `(${part})` : part)).join("");
}
