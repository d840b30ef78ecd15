// Panels that scroll inside the page, which a screenshot of the page would cut off.

import { selectorOf } from "./describe.js";
import { elementWithKey, keyOf } from "./references.js";
import { deepQuery, isVisible, parentOf } from "./tree.js";

/** Less overflow than this hides no line of text. */
const MIN_OVERFLOW = 16;
/** Undoes `unfoldPanels`. @type {(() => void)[]} */
let refolds = [];

/** @param {Element} element */
function overflowOf(element) {
  const [down, across] = [element.scrollHeight - element.clientHeight, element.scrollWidth - element.clientWidth];
  if (Math.max(down, across) < MIN_OVERFLOW || element === document.documentElement) return { down: 0, across: 0 };
  const { overflowX, overflowY } = getComputedStyle(element);
  // The body's overflow belongs to the viewport, unless the root has its own.
  const isViewport = element === document.body && getComputedStyle(document.documentElement).overflow === "visible";
  /** @type {(overflow: string, length: number) => number} */
  const scrolled = (overflow, length) =>
    /auto|scroll/.test(overflow) && length >= MIN_OVERFLOW && !isViewport && isVisible(element) ? length : 0;
  return { down: scrolled(overflowY, down), across: scrolled(overflowX, across) };
}

/** The first few panels that have content out of sight. Those that scroll only sideways are not unfolded. */
export function cutPanels() {
  const cut = deepQuery(document, "*").flatMap((panel) => {
    const { down, across } = overflowOf(panel);
    return down || across ? [{ panel, unfolds: down > 0 }] : [];
  });
  return cut.slice(0, 3).map(({ panel, unfolds }) => ({ selector: selectorOf(panel), unfolds }));
}

/** How much taller this document is than its frame. */
export function frameOverflow() {
  const extra = document.documentElement.scrollHeight - innerHeight;
  return extra < MIN_OVERFLOW ? 0 : extra;
}

export function frameKeys() {
  return deepQuery(document, "iframe").filter(isVisible).map(keyOf);
}

/** An animation changes styles without touching the markup or starting a transition.
 * @param {Element} element @param {number} height */
function grow(element, height) {
  const { scrollTop } = element;
  const isFixed = getComputedStyle(element).position === "fixed";
  const grown = { minHeight: `${height}px`, boxSizing: "border-box", ...(isFixed && { position: "absolute" }) };
  const animation = element.animate([grown, grown], { fill: "forwards" });
  refolds.unshift(() => {
    animation.cancel();
    if (scrollTop) element.scrollTo({ top: scrollTop, behavior: "instant" });
  });
}

/** Makes each panel as tall as its content.
 * @param {[key: string, extra: number][]} frames How much taller each frame's document is than the frame. */
export function unfoldPanels(frames) {
  /** @type {(panel: Element, extra: number) => void} */
  const unfold = (panel, extra) => {
    if (extra < MIN_OVERFLOW) return;
    grow(panel, panel.getBoundingClientRect().height + extra);
    for (let at = parentOf(panel); at; at = parentOf(at)) {
      if (at.clientHeight && at.scrollHeight > at.clientHeight + 1) grow(at, at.scrollHeight + 2 * at.clientTop);
    }
  };
  for (const [key, extra] of frames) unfold(elementWithKey(key, "a frame has gone"), extra);
  const panels = deepQuery(document, "*").filter((element) => overflowOf(element).down);
  for (const panel of panels.reverse()) unfold(panel, overflowOf(panel).down);
}

export function refoldPanels() {
  for (const refold of refolds) refold();
  refolds = [];
}
