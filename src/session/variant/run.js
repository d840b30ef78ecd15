// One run of a variant's code, with the listeners, timers and observers that it leaves behind.

import { awaitsHydration } from "./frameworks.js";
import { helpers } from "./helpers.js";
import { Journal } from "./journal.js";
import { Reconciler } from "./reconcile.js";
import { Stretch } from "./stretch.js";

/**
 * @typedef {(errand: ReturnType<typeof helpers>) => () => Promise<unknown>} Code
 * @typedef {{ selector: string, again: () => Node[], found: Node[], missed: boolean }} Lookup
 */

export const OBSERVED = { subtree: true, childList: true, attributeOldValue: true, characterDataOldValue: true };

export class Run {
  journal = new Journal();
  /** @type {Lookup[]} */
  lookups = [];
  /** What the code listens to. @type {Set<unknown>} */
  listened = new Set();
  /** @type {Set<string>} */
  refusals = new Set();
  /** Nodes that the code needs and that are not hydrated yet. @type {Node[]} */
  waitsFor = [];
  /** What its first pass threw. @type {string | undefined} */
  error;
  /** What one of its callbacks threw last. @type {unknown} */
  thrown;
  source;
  #watcher;
  #recorder = new MutationObserver(() => {});
  /** Each stops something that the code has started. @type {(() => void)[]} */
  cleanUps = [];
  /** @type {MutationObserver[]} */
  observers = [];
  /** @type {WeakMap<object, Function>} */
  #callbacks = new WeakMap();
  /** @type {Set<Node>} */
  #roots = new Set([document]);
  /** Set while the code is running. @type {Stretch | undefined} */
  #stretch;
  /** Whether the code is in its first pass, and not in a callback or after an `await`. */
  isFirst = true;
  #isOver = false;

  /** @param {Code} code
   * @param {MutationObserver} watcher Follows the page, and is shown the shadow roots that the code enters.
   * @param {(error: unknown) => void} onError */
  constructor(code, watcher, onError) {
    this.source = String(code);
    this.#watcher = watcher;
    this.enter();
    const outcome = code(helpers((sought, find) => this.watch(sought, find, find())))();
    this.leave();
    this.isFirst = false;
    outcome.catch((error) => {
      if (this.#isOver) return;
      this.error = String(error);
      onError(error);
    });
  }

  /** The selectors that have found nothing. */
  get dead() {
    return this.lookups.filter(({ missed, found }) => missed && !found.length).map(({ selector }) => selector);
  }

  isStale() {
    if (this.waitsFor.length) return !awaitsHydration(this.waitsFor);
    /** @param {Lookup} lookup */
    const differs = ({ again, found }) => {
      const [known, now] = [new Set(found), again()];
      // Another run would reset a countdown or reopen a closed banner, so such code runs again only for new elements.
      return now.some((node) => !known.has(node)) || (!this.cleanUps.length && now.length !== found.length);
    };
    return (!this.#isOver && !this.journal.holds()) || this.lookups.some(differs);
  }

  takeBack() {
    // The variant's own listener may have switched it off, or left its paths.
    this.leave();
    this.#isOver = true;
    for (const cleanUp of this.cleanUps.splice(0)) cleanUp();
    this.journal.undo();
    this.#refreshLookups();
  }

  #refreshLookups() {
    for (const lookup of this.lookups) lookup.found = lookup.again();
  }

  /** Starts recording, and says whether it was off. */
  enter() {
    if (this.#stretch) return false;
    for (const root of this.#roots) this.#recorder.observe(root, OBSERVED);
    this.#stretch = new Stretch(this);
    return true;
  }

  /** Stops recording, and makes what was done safe. */
  leave() {
    if (!this.#stretch) return;
    const { held, awaited, focus } = this.#stretch;
    this.#stretch.end();
    this.#stretch = undefined;
    if (this.cleanUps.length || awaited.length) {
      for (const node of this.lookups.flatMap(({ found }) => found)) held.add(node);
    }
    const records = this.#recorder.takeRecords();
    const reconciler = new Reconciler(this.journal, held, this.isFirst);
    reconciler.reconcile([...records]);
    this.journal.noteWrites([...records, ...this.#recorder.takeRecords()], this.isFirst);
    this.#recorder.disconnect();
    for (const refusal of reconciler.refusals) this.refusals.add(refusal);
    const needed = this.isFirst ? this.lookups.flatMap(({ found }) => (found.length === 1 ? found : [])) : [];
    if (records.length) needed.push(...this.journal.targets.map((node) => node.parentNode ?? node));
    if (awaitsHydration(needed)) this.waitsFor = needed;
    // Code after an `await` cannot be stopped, only undone.
    if (this.#isOver || this.waitsFor.length) this.takeBack();
    if (!records.length) return;
    // Its observers would remove again, for ever, what was only hidden.
    for (const observer of this.observers) observer.takeRecords();
    this.#refreshLookups();
    if (document.activeElement === document.body) focus?.focus({ preventScroll: true });
  }

  /** The callback, recorded, if it is the variant's own. The code may call the page's, which sets timers too.
   * @param {any} callback A function, or a listener with `handleEvent`. @returns {Function | undefined} */
  own(callback) {
    if (typeof callback !== "function") {
      const handle = typeof callback?.handleEvent === "function" && this.own(callback.handleEvent);
      if (handle && !this.#callbacks.has(callback)) {
        this.#callbacks.set(callback, (/** @type {Event} */ event) => handle.call(callback, event));
      }
      return handle ? this.#callbacks.get(callback) : undefined;
    }
    if (!this.#callbacks.has(callback) && this.source.includes(String(callback))) {
      const apply = (/** @type {Function} */ real, /** @type {unknown} */ self, /** @type {unknown[]} */ args) => {
        if (this.#isOver) return undefined;
        const entered = this.enter();
        try {
          return real.apply(self, args);
        } catch (error) {
          throw (this.thrown = error);
        } finally {
          if (entered) this.leave();
        }
      };
      this.#callbacks.set(callback, new Proxy(callback, { apply }));
    }
    return this.#callbacks.get(callback);
  }

  /** A bound function shows no source, so it is known as the variant's own from here on. @param {Function} bound */
  adopt(bound) {
    this.#callbacks.set(bound, bound);
  }

  /** What a listener or timer looks up is no reason to run again.
   * @param {string} selector @param {() => Node[]} again @param {Node[]} found */
  watch(selector, again, found) {
    if (this.isFirst) this.lookups.push({ selector, again, found, missed: !found.length });
    else found.forEach((node) => this.#stretch?.held.add(node));
  }

  /** @param {unknown} target @param {() => void} cleanUp */
  listenTo(target, cleanUp) {
    this.#stretch?.held.add(target);
    this.listened.add(target);
    this.cleanUps.push(cleanUp);
  }

  /** Has changes inside the shadow root recorded, and the page's own there watched. @param {ShadowRoot} root */
  follow(root) {
    this.#roots.add(root);
    for (const observer of [this.#recorder, this.#watcher]) observer.observe(root, OBSERVED);
  }
}
