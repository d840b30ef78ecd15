// Prepares a document for a screenshot or a view.

import { nextFrame } from "./tree.js";

const COLOURS = ["#d6004c", "#0057d9", "#007a3d", "#9a3fd1", "#b85400"];
/** @type {HTMLElement | undefined} */
let overlay;

/** Styles set this way pass any content security policy. @param {string} style */
function styled(style) {
  const element = document.createElement("errand-box");
  element.style.cssText = `all: initial; position: absolute; box-sizing: border-box; pointer-events: none; ${style}`;
  return element;
}

/**
 * Replaces the labelled boxes on the page. A popover is drawn above everything, modal dialogs included.
 * @param {{ label: string, x: number, y: number, width: number, height: number }[]} boxes
 */
export function drawBoxes(boxes) {
  overlay?.remove();
  if (!boxes.length) return;
  const { scrollWidth, scrollHeight } = document.documentElement;
  overlay = styled(`left: 0; top: 0; width: ${scrollWidth}px; height: ${scrollHeight}px; overflow: clip`);
  const root = overlay.attachShadow({ mode: "closed" });
  boxes.forEach(({ label, x, y, width, height }, index) => {
    const colour = COLOURS[index % COLOURS.length];
    const frame = `left: ${x - 3}px; top: ${y - 3}px; width: ${width + 6}px; height: ${height + 6}px`;
    const side =
      x > scrollWidth * 0.7 ? `right: ${Math.max(scrollWidth - x - width - 3, 0)}px` : `left: ${Math.max(x - 3, 0)}px`;
    const place = `${side}; top: ${y - scrollY < 25 && y >= scrollY ? y : y - 25}px; padding: 0 6px; white-space: nowrap`;
    const tag = styled(`${place}; font: bold 14px/22px sans-serif; color: #fff; background: ${colour}`);
    tag.textContent = label;
    root.append(styled(`${frame}; border: 3px solid ${colour}; outline: 1px solid #fff`), tag);
  });
  overlay.popover = "manual";
  document.documentElement.append(overlay);
  overlay.showPopover();
}

/** Scrolls through a stretch of the page and back, so that what loads lazily does. @param {number} from @param {number} to */
export async function scrollThrough(from, to) {
  const [left, top] = [scrollX, scrollY];
  if (document.documentElement.scrollHeight <= innerHeight) return;
  for (let y = from; y < Math.min(to, document.documentElement.scrollHeight); y += innerHeight) {
    scrollTo({ top: y, behavior: "instant" });
    await nextFrame();
    await nextFrame();
  }
  scrollTo({ left, top, behavior: "instant" });
}

/** Waits for a second at most, so that a dialog which is fading in or out is read as it will end up. */
export async function finishAnimations() {
  /** @type {(animation: Animation) => boolean} */
  const endsSoon = ({ playState, effect }) =>
    playState === "running" && Number(effect?.getComputedTiming().endTime) <= 1000;
  const deadline = performance.now() + 1000;
  // One transition often starts when another ends.
  for (let quietFrames = 0; quietFrames < 3 && performance.now() < deadline; quietFrames++) {
    await nextFrame();
    if (document.getAnimations().some(endsSoon)) quietFrames = -1;
  }
}
