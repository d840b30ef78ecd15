// Telling the errors that a variant causes from those that a page throws anyway.

import { ancestry } from "./frameworks.js";

/** @typedef {import("./run.js").Run} Run */

// What frameworks throw when the DOM is not as they left it.
const MISMATCH = /NotFoundError|HierarchyRequestError|hydrat|React error #4(18|2[1-5])/i;
const MISSING = /^TypeError.*\b(null|undefined)\b/;
// An error this soon after the use of a changed element is taken for its result.
const REACTION_MS = 500;
// Pages log their failed requests, which they have dealt with.
const REQUEST = /fetch|network|load failed|abort|timeout|status code/i;

/** Calls `onFault` when the page throws or logs an error, and the run is the likely cause.
 * @param {() => Run | undefined} current @param {(message: string) => void} onFault @param {AbortSignal} signal */
export function watchErrors(current, onFault, signal) {
  /** What the page has thrown with no change of the variant's on it. */
  const usual = new Set();
  /** @type {Event | undefined} */
  let use;
  let usedAt = 0;
  /** @param {Run} run */
  const followsUse = ({ journal }) => {
    // However slow the device, what is thrown while the event is still being handled is its result.
    if (!use || (use.eventPhase === Event.NONE && performance.now() - usedAt > REACTION_MS)) return false;
    const used = /** @type {Node} */ (use.target);
    const control = used instanceof Element ? (used.closest("a, button, label, form, [role]") ?? used) : used;
    return journal.targets.some((node) => node.contains(used) || ancestry(node).includes(control));
  };
  /** @param {unknown} error @param {string} message */
  const judge = (error, message) => {
    const run = current();
    if (run && error && run.thrown === error) {
      // While the code waits for an element, its callbacks may miss it too.
      if (!(run.error && run.dead.length)) onFault(message);
    } else if (!run?.journal.targets.length) usual.add(message);
    else if (usual.has(message)) return;
    else if (MISMATCH.test(message) || (MISSING.test(message) && run.journal.takesAway()) || followsUse(run)) {
      onFault(message);
    }
  };
  /** @param {Event} event */
  const noteUse = (event) => void ([use, usedAt] = [event, performance.now()]);
  for (const type of ["click", "input", "change", "submit", "keydown"]) {
    addEventListener(type, noteUse, { capture: true, passive: true, signal });
  }
  addEventListener("error", ({ error, message }) => judge(error, String(error ?? message)), { signal });
  addEventListener("unhandledrejection", ({ reason }) => judge(reason, String(reason)), { signal });
  // Vue and error boundaries catch what is thrown, and only log it.
  console.error = new Proxy(console.error, {
    apply(log, self, words) {
      const error = words.find((word) => word instanceof Error);
      const isVariants = typeof words[0] === "string" && words[0].startsWith("Variant ");
      // The framework may be in the middle of rendering.
      if (error && !isVariants && !REQUEST.test(String(error))) {
        queueMicrotask(() => signal.aborted || judge(error, String(error)));
      }
      return Reflect.apply(log, self, words);
    },
  });
}
