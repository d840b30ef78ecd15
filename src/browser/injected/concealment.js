// The ways in which something that is laid out is still kept from sight, or played down.

import { channelsOf, colourName } from "./appearance.js";
import { closest, parentOf } from "./tree.js";

/** @typedef {CSSStyleDeclaration} Styles */
/** @typedef {{ left: number, right: number, top: number, bottom: number }} Edges */
/** @typedef {{ element: Element, box: Edges, level: number, isSettled?: boolean }} Cover A box with a solid background. */

/** Nothing that is meant to be seen is moved further than this. */
const FAR_AWAY = -999;
/** A list that positions each of its rows would otherwise compare each with all. */
const MAX_COVERS = 50;
/** The level of a box in the flow: over a negative `z-index`, and under anything else that is positioned. */
const IN_FLOW = -0.5;
/** Any of these lets what is behind a box show through it, or changes its outline. */
const SEE_THROUGH = ["filter", "clip-path", "mask-image", "rotate"];
/** Any of these paints a box as if it were positioned. */
const LAYERING = [
  ...SEE_THROUGH,
  "transform",
  "translate",
  "scale",
  "perspective",
  "backdrop-filter",
  "animation-name",
];

/** Whether it is the side of a flipping card that faces away. @param {Element} element */
function facesAway(element) {
  let facing = 1;
  for (let at = /** @type {Element | null} */ (element); at; at = parentOf(at)) {
    facing *= new DOMMatrix(getComputedStyle(at).transform).m33;
  }
  return facing < 0;
}

/** Whether it is transparent, blurred or scaled to nothing. @param {Styles} style */
function isFadedOut(style) {
  const { opacity, filter } = style;
  if (Number(opacity) < 0.05 || (filter !== "none" && /opacity\(0\)|blur\(([4-9]|\d\d)/.test(filter))) return true;
  if (style.display === "inline") return false;
  const { transform, scale } = style;
  return scale === "0" || (transform !== "none" && /^matrix\((0, 0, 0, |[^,]+, 0, 0, 0,)/.test(transform));
}

/** Whether a text's letters have no size or no colour. @param {Node} text @param {Styles} style Its parent's. */
export function isInkless(text, style) {
  if (style.fontSize === "0px") return true;
  if (colourName(style.webkitTextFillColor) || style.webkitTextStrokeWidth !== "0px") return false;
  // A gradient can show through the letters of everything inside its element.
  return !closest(text.parentElement, (at) => getComputedStyle(at).backgroundClip === "text");
}

/** Whether words in a line have the colour of what is behind them.
 * @param {Element} element @param {Styles} style @param {Styles} parent */
export function blendsIn(element, style, parent) {
  if (style.display !== "inline" || style.color === parent.color || style.textShadow !== "none") return false;
  for (let at = /** @type {Element | null} */ (element); at; at = parentOf(at)) {
    const { backgroundColor, backgroundImage, position } = getComputedStyle(at);
    // A picture may lie behind anything that is positioned.
    if (backgroundImage !== "none" || position !== "static" || at.parentNode instanceof ShadowRoot) return false;
    if (colourName(backgroundColor)) return backgroundColor === style.color;
  }
  // A page whose own text is light has a dark canvas.
  return style.color === "rgb(255, 255, 255)" && colourName(parent.color) === "black";
}

/** Where an element cuts off its content for good, with no scrolling to it.
 * @param {Element} element @param {Styles} style @returns {Edges | undefined} */
export function clipEdges(element, style) {
  const [cutsAcross, cutsDown] = [style.overflowX, style.overflowY].map((overflow) => /hidden|clip/.test(overflow));
  if ((!cutsAcross && !cutsDown) || style.display === "inline" || style.display === "contents") return undefined;
  const { left, right, top, bottom } = element.getBoundingClientRect();
  return {
    ...(cutsAcross ? { left, right } : { left: -Infinity, right: Infinity }),
    ...(cutsDown ? { top, bottom } : { top: -Infinity, bottom: Infinity }),
  };
}

/**
 * How an element that is laid out is still kept from sight, if it is.
 * @param {Element} element @param {Styles} style @param {Edges} [clipBox] Where an ancestor cuts off its overflow.
 * @returns {"" | "hidden" | "screen reader"}
 */
export function concealment(element, style, clipBox) {
  const { position, overflowY, clipPath } = style;
  const isOutOfFlow = position === "absolute" || position === "fixed";
  const clips = overflowY !== "visible";
  if (/^(inset\((50|100)%\)$|circle\(0(px|%))/.test(clipPath)) return isOutOfFlow ? "screen reader" : "hidden";
  if (!element.childElementCount && parseFloat(style.textIndent) <= FAR_AWAY) return "screen reader";
  if (style.backfaceVisibility === "hidden" && facesAway(element)) return "hidden";
  const [isFaded, isMoved] = [isFadedOut(style), position === "relative" && parseFloat(style.left) <= FAR_AWAY];
  if (!isOutOfFlow && !clips && !clipBox && !isFaded && !isMoved) return "";
  if (style.display === "contents" || element === document.body) return "";
  const box = element.getBoundingClientRect();
  // Many pages fade each section in once it is scrolled to.
  const isOutOfView = box.top > innerHeight * 0.8 || box.bottom < 0;
  const fadesIn = !isOutOfFlow && isOutOfView && style.display !== "inline" && style.transitionDuration !== "0s";
  if (isFaded && !fadesIn && !element.getAnimations().length) return "hidden";
  const isClippedAway = /^rect\(([01]px,? ?){4}\)$/.test(style.clip);
  if (isOutOfFlow && (isClippedAway || (clips && box.width <= 1 && box.height <= 1))) return "screen reader";
  if (clips && style.display !== "inline" && (box.width < 1 || box.height < 1)) return "hidden";
  if (!box.width || !box.height) return "";
  if (box.right + scrollX <= 0 && document.dir !== "rtl" && position !== "static") return "hidden";
  if (box.bottom + scrollY <= 0 && isOutOfFlow && parseFloat(style.top) <= FAR_AWAY) return "hidden";
  if (position === "fixed") return box.left >= innerWidth || box.right <= 0 ? "hidden" : "";
  if (!clipBox) return "";
  const isOutside =
    box.top >= clipBox.bottom || box.bottom <= clipBox.top || box.left >= clipBox.right || box.right <= clipBox.left;
  return isOutside ? "hidden" : "";
}

/** Where a box is painted among those around it. @param {Styles} style @param {Styles} parent */
function paintLevel(style, parent) {
  const isPositioned = style.position !== "static";
  if (style.zIndex !== "auto" && (isPositioned || /(flex|grid)$/.test(parent.display))) return Number(style.zIndex);
  const isLayer =
    isPositioned ||
    [style.opacity, style.isolation, style.willChange, style.mixBlendMode].join() !== "1,auto,auto,normal" ||
    [...LAYERING, "contain"].some((name) => style.getPropertyValue(name) !== "none");
  return isLayer ? 0 : IN_FLOW;
}

/** Whether nothing lets what is behind its background be seen. @param {Element} element */
function isOpaque(element) {
  const style = getComputedStyle(element);
  if (Number(style.opacity) < 0.98) return false;
  const isPlain = [style.visibility, style.mixBlendMode, style.backgroundClip].join() === "visible,normal,border-box";
  const isWhole = style.clip === "auto" && SEE_THROUGH.every((name) => style.getPropertyValue(name) === "none");
  const { b, c, is2D } = new DOMMatrix(style.transform);
  const isSquare = is2D && !b && !c && style.backfaceVisibility === "visible";
  return isPlain && isWhole && isSquare && !element.getAnimations().length;
}

/** The covers over an element's children: those over itself, and its children that are stacked on the others.
 * @param {Element} element @param {Styles} style @param {Cover[] | undefined} outer */
export function coversWithin(element, style, outer) {
  if (!element.firstElementChild || (style.position === "static" && !style.display.endsWith("grid"))) return outer;
  /** @type {Cover[]} */
  const covers = [];
  for (
    let child = element.lastElementChild;
    child && covers.length < MAX_COVERS;
    child = child.previousElementSibling
  ) {
    const own = getComputedStyle(child);
    if ((own.position === "absolute" || own.gridRowStart !== "auto") && channelsOf(own.backgroundColor)[3] >= 250)
      covers.push({ element: child, box: child.getBoundingClientRect(), level: paintLevel(own, style) });
  }
  return covers.length ? [...(outer ?? []), ...covers] : outer;
}

/** Those of the covers within its parent that are painted over an element.
 * @param {Element} element @param {Styles} style @param {Styles} parent @param {Cover[]} covers */
export function coversOver(element, style, parent, covers) {
  const { left, right, top, bottom } = element.getBoundingClientRect();
  const near = covers.filter(
    ({ element: other, box }) => other !== element && box.left < right && box.right > left && box.top < bottom && box.bottom > top,
  );
  if (!near.length) return undefined;
  // What scrolls can be brought out from under them, and a dialog or a popover is above everything.
  const scrolls = /auto|scroll/.test(style.overflowY) && element.scrollHeight > element.clientHeight;
  if (scrolls || style.position === "fixed" || element.matches(":modal, :popover-open")) return undefined;
  const level = paintLevel(style, parent);
  // Nothing inside a stacking context rises out of it.
  const isSettled = level !== IN_FLOW && style.zIndex !== "auto";
  const over = near.flatMap((cover) => {
    const comesFirst = () => element.compareDocumentPosition(cover.element) === Node.DOCUMENT_POSITION_FOLLOWING;
    const isUnder = cover.isSettled || level < cover.level || (level === cover.level && comesFirst());
    return isUnder ? (isSettled ? { ...cover, isSettled } : cover) : [];
  });
  return over.length ? over : undefined;
}

/** The covers over an element that is read by itself. @param {Element} element @returns {Cover[] | undefined} */
export function coversAt(element) {
  const parent = element.parentElement;
  const covers = parent && coversWithin(parent, getComputedStyle(parent), coversAt(parent));
  return covers ? coversOver(element, getComputedStyle(element), getComputedStyle(parent), covers) : undefined;
}

/** Whether all of a text lies under one of the covers. @param {Node} text @param {Cover[]} covers */
export function isCovered(text, covers) {
  const range = document.createRange();
  range.selectNodeContents(text);
  const { left, right, top, bottom, width } = range.getBoundingClientRect();
  // A line is taller than its letters.
  const slack = (range.getClientRects()[0]?.height ?? 0) / 5;
  /** @type {(box: Edges) => boolean} */
  const holds = (box) =>
    box.left <= left + 1 && box.right >= right - 1 && box.top <= top + slack && box.bottom >= bottom - slack;
  return width > 0 && covers.some(({ element, box, level }) => level >= IN_FLOW && holds(box) && isOpaque(element));
}

/** How an item's words are drawn: the first of them that are not pale, or else the first.
 * @param {Element} element @param {Styles} style @param {number} outer Its ancestors' opacity within the item.
 * @returns {{ colour: string, opacity: number } | undefined} */
function inkOf(element, style = getComputedStyle(element), outer = 1) {
  const own = { colour: style.color, opacity: outer * Number(style.opacity) };
  let first;
  for (let child = element.firstChild; child; child = child.nextSibling) {
    if (child.nodeType === Node.COMMENT_NODE || !/[\p{L}\p{N}]/u.test(child.textContent ?? "")) continue;
    const ink = child instanceof Element ? child.checkVisibility() && inkOf(child, undefined, own.opacity) : own;
    if (ink && ink.opacity === 1 && colourName(ink.colour) !== "grey") return ink;
    if (ink && ink.opacity >= 0.05) first ??= ink;
  }
  return first;
}

/** How far a grey stands out from the background. @param {string} colour @param {Element} element */
function contrastOf(colour, element) {
  const backed = closest(element, (at) => channelsOf(getComputedStyle(at).backgroundColor)[3] > 128);
  const [, behind] = channelsOf(backed ? getComputedStyle(backed).backgroundColor : "white");
  const [, green, , alpha] = channelsOf(colour);
  return Math.abs(green - behind) * alpha;
}

/** A row that starts with an icon, as an item of a list that is not marked up as one does. @param {Element | null} row */
function startsWithIcon(row) {
  const icon = row?.firstElementChild;
  if (!icon || icon.previousSibling?.textContent?.trim() || /[\p{L}\p{N}]/u.test(icon.textContent ?? "")) return false;
  return icon.matches("svg, i, img, span");
}

/** Whether it is a row or a list item that is paler than others, as a feature that a plan lacks is.
 * @param {Element} item @param {Styles} style @param {Styles} parent @param {string} role
 * @param {string} display */
export function isGreyedOut(item, style, parent, role, display) {
  const opacity = role === "row" ? Number(style.opacity) : 1;
  if (opacity < 0.75) return opacity >= 0.05;
  const isItem = role === "listitem" || item.localName === "li" || display === "list-item";
  const list = (isItem || (display === "flex" && startsWithIcon(item))) && item.parentElement;
  if (!list) return false;
  const ink = inkOf(item, style);
  if (!ink) return false;
  const [name, isOwnColour] = [colourName(ink.colour), parent.color !== ink.colour];
  // On a dark page it is the darker grey that is faint.
  const isGrey = name === "grey" || (name === "black" && isOwnColour);
  if ((!isGrey && ink.opacity === 1) || item.querySelector("a, button")) return false;
  /** @type {(other: Element | null) => boolean} */
  const isPalerThan = (other) => {
    if (other === item || other?.localName !== item.localName || !(isItem || startsWithIcon(other))) return false;
    const usual = !other.querySelector("a, button") && inkOf(other);
    if (!usual || ink.opacity < usual.opacity * 0.75) return !!usual;
    if (!isGrey || usual.colour === ink.colour) return false;
    if (name === "grey" && colourName(usual.colour) !== "grey") return true;
    return (
      /grey|white/.test(colourName(usual.colour)) &&
      contrastOf(ink.colour, item) < contrastOf(usual.colour, other) * 0.7
    );
  };
  if (isPalerThan(list.firstElementChild)) return true;
  // In a list that is grey as a whole, a darker last item is the exception.
  return (ink.opacity < 1 || isOwnColour) && isPalerThan(list.lastElementChild);
}
