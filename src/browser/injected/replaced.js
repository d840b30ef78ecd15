// Pictures, formulas and other elements that the view does not read through their children.

import { barWidth, imageHints, isIconSized, namedHints, svgHints } from "./appearance.js";
import { labelsOf } from "./aria.js";
import { CONTROLS } from "./controls.js";
import { isVisible } from "./tree.js";

/** @typedef {import("./pieces.js").Piece} Piece */

const OPAQUE = /^(canvas|video|audio|embed|object)$/;

/** @param {any} element @param {boolean} inCell There, a picture of any size is a value. @returns {Piece[] | undefined} */
export function replacedContent(element, inCell) {
  const tag = element.localName;
  const stated = () => labelsOf(element).join(" ") || element.getAttribute("title") || "";
  /** @type {(label: string, text?: string) => Piece[]} */
  const note = (label, text = "") => [["note", label, text ? [text] : []]];
  if (tag === "img") {
    const [alt, box] = [element.alt || stated(), element.getBoundingClientRect()];
    if (/[\p{L}\p{N}\p{S}]/u.test(alt) && !/^(icon|image|img)$/i.test(alt)) return [["image", alt]];
    if (box.width <= 1 || box.height <= 1) return [];
    if (inCell || (isIconSized(box) && element.naturalWidth)) return [["icon", imageHints(element)]];
    return element.getAttribute("alt") === "" ? [] : note("image");
  }
  if (tag === "svg") {
    const name = stated() || element.querySelector(":scope > title")?.textContent || "";
    const texts = [...element.querySelectorAll("text, foreignObject")].filter(isVisible).map(drawnText);
    const words = [...(name ? [[name]] : []), ...texts].flatMap((text, at) => (at ? ["; ", ...text] : text));
    const isIcon = inCell || isIconSized(element.getBoundingClientRect());
    return isIcon && !words.length ? [["icon", svgHints(element)]] : [["note", isIcon ? "icon" : "image", words]];
  }
  if (tag === "math") {
    const source = element.querySelector("annotation")?.textContent ?? element.getAttribute("alttext");
    return [["note", "equation", source ? [source] : formula(element)]];
  }
  if (tag === "progress" || tag === "meter") return note(tag, `${element.value} of ${element.max}`);
  if (OPAQUE.test(tag)) return note(tag, stated() || element.src || element.data);
  if (/material-(icons|symbols)/.test(element.className)) return note("icon", element.textContent);
  const iconName = tag.includes("icon") && (element.getAttribute("name") ?? element.getAttribute("icon"));
  if (iconName) return stated() ? note("icon", stated()) : [["icon", namedHints(element, iconName)]];
  if (tag === "pre" && ![...element.querySelectorAll("*")].some(needsMarks)) return [["pre", element.innerText]];
  // Five stars of which four are lit say their number only in their label.
  if (element.role === "img" && stated() && !/[\p{L}\p{N}]/u.test(element.textContent)) return [["image", stated()]];
  const width = barWidth(element);
  return width && element.role !== "progressbar" ? note("bar", width) : undefined;
}

/** @param {Element} element */
function needsMarks(element) {
  const { display, textDecorationLine } = getComputedStyle(element);
  return display === "none" || textDecorationLine.includes("line-through") || element.matches(`${CONTROLS}, sup, sub`);
}

/** @param {Element} text A piece of text in a drawing. @returns {Piece[]} */
function drawnText(text) {
  const parts = [...text.childNodes].map((part) => part.textContent).join(" ");
  return getComputedStyle(text).textDecorationLine.includes("line-through") ? [["style", "struck", [parts]]] : [parts];
}

/** @param {Element} element @returns {Piece[]} */
function formula(element) {
  if (!element.childElementCount) return [element.textContent?.trim() ?? ""];
  const parts = [...element.children].map(formula);
  const [first, second = [], third = []] = parts;
  /** @type {(part: Piece[]) => Piece[]} */
  const operand = (part) => (part.length > 1 ? ["(", ...part, ")"] : part);
  /** @type {(separator: string) => Piece[]} */
  const all = (separator) => parts.flatMap((part, at) => (at && separator ? [separator, ...part] : part));
  switch (element.localName) {
    case "msup":
    case "mover":
      return [...first, ["style", "superscript", second]];
    case "msub":
    case "munder":
      return [...first, ["style", "subscript", second]];
    case "msubsup":
    case "munderover":
      return [...first, ["style", "subscript", second], ["style", "superscript", third]];
    // The spaces keep 1 ½ from reading as 11/2.
    case "mfrac":
      return [" ", ...operand(first), "/", ...operand(second), " "];
    case "msqrt":
      return ["√(", ...all(""), ")"];
    case "mroot":
      return [" root", ["style", "subscript", second], "(", ...first, ")"];
    case "mtable":
      return ["matrix(", ...all("; "), ")"];
    default:
      return all(element.localName === "mtr" ? ", " : "");
  }
}
