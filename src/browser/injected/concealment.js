// The ways in which something that is laid out is still kept from sight.

import { colourName } from "./appearance.js";
import { parentOf } from "./tree.js";

/** @typedef {CSSStyleDeclaration} Styles */
/** @typedef {{ left: number, right: number, top: number, bottom: number }} Edges */

/** Nothing that is meant to be seen is moved further than this. */
const FAR_AWAY = -999;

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
