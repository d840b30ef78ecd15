// The one entry point in a document. It takes and gives encoded values.

import { decode, encode } from "../values.js";
import { ACTIONS, NotReady, READ } from "./actions.js";
import { cleanedHtml, summarize, inspect, search } from "./analysis.js";
import { documentBox, selectorOf, previewOf } from "./describe.js";
import { locate } from "./locate.js";
import { drawBoxes, finishAnimations, scrollThrough } from "./overlay.js";
import { cutPanels, frameKeys, frameOverflow, refoldPanels, unfoldPanels } from "./panels.js";
import { Stale } from "./references.js";
import { snapshot } from "./snapshot.js";
import { elementAt, isVisible, nextFrame } from "./tree.js";

/** @typedef {import("./locate.js").Step} Step */

const MAX_CHARACTERS = 8 * 1024 * 1024;

/** What scripts have handles to. An id from another document finds nothing here. @type {Map<string, unknown>} */
const held = new Map();
const documentId = Math.random().toString(36).slice(2);

/** @param {unknown} value */
function hold(value) {
  const id = `${documentId}.${held.size}`;
  held.set(id, value);
  return { id, isElement: value instanceof Element };
}

/** @param {string} id */
function heldValue(id) {
  if (!held.has(id)) throw new Error("the handle is from a document that is gone. Use a locator instead.");
  return held.get(id);
}

/** @param {Step[]} steps */
function one(steps) {
  const found = locate(steps);
  if (!found.length) throw new NotReady("no element matches");
  if (found.length === 1) return found[0];
  const listed = found.slice(0, 5).map((element) => `\n  ${selectorOf(element)}  ${previewOf(element)}`);
  throw new Error(
    `strict mode violation: ${found.length} elements match. Narrow it, or use first().${listed.join("")}`,
  );
}

/** For questions to which "it is gone" is an answer. @param {Step[]} steps */
function countOf(steps) {
  try {
    return locate(steps).length;
  } catch (error) {
    if (error instanceof Stale) return 0;
    throw error;
  }
}

/** Must be reached before any `await`: only until then does DevTools lift a page's ban on `eval`.
 * @param {string} source @param {unknown[]} args */
function invoke(source, args) {
  const value = (0, eval)(source);
  return typeof value === "function" ? value(...args) : value;
}

/** @type {Record<string, (...args: any[]) => unknown>} */
const OPERATIONS = {
  act: (steps, action, ...args) => ACTIONS[action](one(steps), ...args),
  count: countOf,
  readAll: (steps, what, argument) => locate(steps).map((element) => READ[what](element, argument)),
  readIfAny: (steps, what) => (countOf(steps) ? READ[what](one(steps)) : false),
  holdAll: (steps) => locate(steps).map(hold),
  async evaluate(source, argument, { steps, all, keep }) {
    const subject = steps ? [all ? locate(steps) : one(steps)] : [];
    const value = await invoke(source, [...subject, argument]);
    return keep ? hold(value) : value;
  },
  async holdIfTruthy(source, argument) {
    const value = await invoke(source, [argument]);
    if (!value) throw new NotReady(`it gives ${value}`);
    return hold(value);
  },
  /** Something in the top document may cover the frame that an action aims into. */
  async reachFrame(x, y) {
    await nextFrame();
    const hit = elementAt(x, y);
    if (hit?.matches("iframe, frame")) return;
    throw new NotReady(hit ? `${previewOf(hit)} intercepts pointer events` : "the element is outside the viewport");
  },
  render: () => nextFrame().then(nextFrame),
  title: () => document.title,
  content: () => (document.doctype ? "<!DOCTYPE html>" : "") + (document.documentElement?.outerHTML ?? ""),
  inspect: (steps, styles, limit) => inspect(locate(steps), styles, limit),
  boxes: (steps) => locate(steps).filter(isVisible).map(documentBox),
  scroll: () => [scrollX, scrollY],
  search,
  cleanedHtml,
  summarize,
  drawBoxes,
  scrollThrough,
  finishAnimations,
  overflow: frameOverflow,
  cutPanels,
  frameKeys,
  unfoldPanels,
  refoldPanels,
};

export const entry = {
  /** @param {string} request An operation's name and arguments. Answers with `value`, `wait` or `error`. */
  async run(request) {
    try {
      const [name, ...args] = decode(request, heldValue);
      const answer = encode({ value: await OPERATIONS[name](...args) });
      if (answer.length <= MAX_CHARACTERS) return answer;
      return encode({ error: "the result is larger than the limit of 8 MiB. Return less." });
    } catch (error) {
      if (error instanceof NotReady) return encode({ wait: error.message });
      return encode({
        error: String(error)
          .replace(/^Error: /, "")
          .slice(0, 4000),
      });
    }
  },

  /** The keys of the document's frames on one line, then its pieces as JSON. */
  snapshot() {
    const { frames, pieces } = snapshot(MAX_CHARACTERS);
    return `${frames.join(" ")}\n${JSON.stringify(pieces)}`;
  },

  /** The element that the steps lead to, for DevTools to describe. @param {string} steps */
  element: (steps) => locate(decode(steps, heldValue))[0],
};
