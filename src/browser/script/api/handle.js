// Handles: values that stay in the page, for scripts written in the older style.

import { explainMissing } from "./host.js";
import { Locator } from "./locator.js";

/** Text that evaluates to the function, or the expression as it is. @param {unknown} fn */
export function sourceOf(fn) {
  const source = String(fn).trim();
  return typeof fn === "function" || /^(async\s+)?function\b/.test(source) ? `(${source})` : source;
}

/** A further argument would be lost on the way. @param {unknown[]} extra */
export function refuseExtra(extra) {
  if (extra.length) throw new TypeError("Too many arguments. The function takes one: wrap them in an object.");
}

/** `$`, `$$` and their relatives, for whatever can make a locator. @type {Record<string, (this: any, ...args: any[]) => any>} */
export const HANDLE_QUERIES = {
  async $(selector) {
    return (await this.locator(selector).first().elementHandles())[0] ?? null;
  },
  $$(selector) {
    return this.locator(selector).elementHandles();
  },
  async $eval(selector, fn, argument, ...extra) {
    refuseExtra(extra);
    const element = await this.$(selector);
    if (!element) throw new Error(`$eval: no element matches ${JSON.stringify(selector)}`);
    return element.evaluate(fn, argument);
  },
  async $$eval(selector, fn, argument, ...extra) {
    refuseExtra(extra);
    return this.locator(selector).evaluateAll(fn, argument);
  },
  async waitForSelector(selector, options) {
    const first = this.locator(selector).first();
    await first.waitFor(options);
    return /hidden|detached/.test(options?.state) ? null : first.elementHandle(options);
  },
};

/** What every handle can do. @type {Record<string, (this: any, ...args: any[]) => any>} */
const HANDLE_METHODS = {
  jsonValue() {
    return this.evaluate("(value) => value");
  },
  getProperty(name) {
    return this.evaluateHandle("(value, name) => value[name]", name);
  },
  asElement() {
    return this instanceof ElementHandle ? this : null;
  },
  // The page lets go of a handle's value when its document goes.
  async dispose() {},
};

class ElementHandle extends Locator {
  _kind = "elementHandle";

  /** @param {any} frame @param {string} id @param {string} text */
  constructor(frame, id, text) {
    super(frame, [["held", { _handle: id }]], text);
    this._handle = id;
  }
}

class ValueHandle {
  /** @param {any} frame @param {string} id */
  constructor(frame, id) {
    this._frame = frame;
    this._handle = id;
  }

  /** @param {unknown} fn @param {unknown} [argument] */
  evaluate(fn, argument) {
    return this._frame.evaluate(`([value, argument]) => (${sourceOf(fn)})(value, argument)`, [this, argument]);
  }

  /** @param {unknown} fn @param {unknown} [argument] */
  evaluateHandle(fn, argument) {
    return this._frame.evaluateHandle(`([value, argument]) => (${sourceOf(fn)})(value, argument)`, [this, argument]);
  }
}

Object.assign(ElementHandle.prototype, HANDLE_METHODS, HANDLE_QUERIES, {
  /** @this {ElementHandle} */
  contentFrame() {
    return this._frame._childAt(this._steps);
  },
});
Object.assign(ValueHandle.prototype, HANDLE_METHODS);
explainMissing("handle", ValueHandle.prototype);

/** @param {any} frame @param {{ id: string, isElement: boolean }} kept @param {string} text */
export function handleFor(frame, { id, isElement }, text) {
  return isElement ? new ElementHandle(frame, id, text) : new ValueHandle(frame, id);
}
