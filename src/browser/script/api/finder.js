// The ways to name elements, which pages, frames and locators share.

import { ask, explainMissing } from "./host.js";
import { Locator } from "./locator.js";

/** @typedef {import("../../injected/locate.js").Step} Step */
/** @typedef {import("../../values.js").Pattern} Pattern */
/** @typedef {{ exact?: boolean }} Exactness */

/** Arguments as the script wrote them, for messages. @param {any} value @returns {string} */
export function written(value) {
  if (value instanceof Finder) return value._written;
  if (value instanceof RegExp || typeof value !== "object" || !value) {
    return typeof value === "string" ? JSON.stringify(value) : String(value);
  }
  if (Array.isArray(value)) return `[${value.map(written).join(", ")}]`;
  return `{ ${Object.entries(value)
    .map(([key, item]) => `${key}: ${written(item)}`)
    .join(", ")} }`;
}

/** @param {Record<string, any>} [options] @returns {Step[]} */
export function filterSteps(options = {}) {
  const given = ["hasText", "hasNotText", "has", "hasNot", "visible"].filter((kind) => options[kind] !== undefined);
  return given.map((kind) => [kind, options[kind]._steps ? innermost(options[kind]._steps) : options[kind]]);
}

/** The steps after the last frame boundary. @param {Step[]} steps */
export function innermost(steps) {
  return steps.slice(steps.findLastIndex(([kind]) => kind === "enter") + 1);
}

export class Finder {
  /** @param {any} frame @param {Step[]} steps An `enter` step goes into the frame found so far. @param {string} text */
  constructor(frame, steps, text) {
    this._frame = frame;
    this._steps = steps;
    this._written = text;
  }

  /** @param {string} method @param {unknown[]} args @param {Step[]} steps @returns {Locator} */
  _then(method, args, ...steps) {
    const text = `${method}(${args
      .filter((arg) => arg !== undefined)
      .map(written)
      .join(", ")})`;
    return new Locator(this._frame, [...this._steps, ...steps], this._written ? `${this._written}.${text}` : text);
  }

  /** @param {string | Locator} selector @param {object} [options] */
  locator(selector, options) {
    if (typeof selector !== "string" && !selector?._steps) throw new TypeError("a selector must be a string");
    const page = this._frame.page();
    const located = typeof selector === "string" && ask("locate", { page: page._id, selector });
    if (located?.frame) {
      // A reference names one element, whatever frame it is in.
      const steps = [...located.steps, ...filterSteps(options)];
      return new Locator(page._frameWithId(located.frame), steps, `locator(${written(selector)})`);
    }
    /** @type {Step} */
    const step = typeof selector === "string" ? ["selector", selector] : ["within", innermost(selector._steps)];
    return this._then("locator", [selector, options], step, ...filterSteps(options));
  }

  /** @param {string} role @param {object} [options] */
  getByRole(role, options) {
    return this._then("getByRole", [role, options], ["role", role, options ?? {}]);
  }

  /** @param {Pattern} text @param {Exactness} [options] */
  getByText(text, options) {
    return this._then("getByText", [text, options], ["text", text, options?.exact]);
  }

  /** @param {Pattern} text @param {Exactness} [options] */
  getByLabel(text, options) {
    return this._then("getByLabel", [text, options], ["label", text, options?.exact]);
  }

  /** @param {Pattern} text @param {Exactness} [options] */
  getByPlaceholder(text, options) {
    return this._then("getByPlaceholder", [text, options], ["attribute", "placeholder", text, options?.exact]);
  }

  /** @param {Pattern} text @param {Exactness} [options] */
  getByAltText(text, options) {
    return this._then("getByAltText", [text, options], ["attribute", "alt", text, options?.exact]);
  }

  /** @param {Pattern} text @param {Exactness} [options] */
  getByTitle(text, options) {
    return this._then("getByTitle", [text, options], ["attribute", "title", text, options?.exact]);
  }

  /** @param {Pattern} id */
  getByTestId(id) {
    return this._then("getByTestId", [id], ["attribute", "data-testid", id, true]);
  }

  /** @param {string} selector @returns {FrameLocator} */
  frameLocator(selector) {
    return this.locator(selector).contentFrame();
  }
}

export class FrameLocator extends Finder {
  /** @param {Locator} owner */
  constructor(owner) {
    super(owner._frame, [...owner._steps, ["enter"]], `${owner._written}.contentFrame()`);
    this._owner = owner;
  }

  owner() {
    return this._owner;
  }

  first() {
    return this.nth(0);
  }

  last() {
    return this.nth(-1);
  }

  /** @param {number} index @returns {FrameLocator} */
  nth(index) {
    return this._owner.nth(index).contentFrame();
  }
}

explainMissing("frameLocator", Finder.prototype);
