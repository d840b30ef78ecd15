// A frame: one document at a time, and the navigation between them.

import { decode, encode } from "../../values.js";
import { Finder } from "./finder.js";
import { HANDLE_QUERIES, handleFor, refuseExtra, sourceOf } from "./handle.js";
import { addMethods, call, retry, sleep, timeoutOf, timeouts } from "./host.js";
import { responseOf, urlMatches } from "./network.js";

/** @typedef {Record<string, any>} Options */

/** Operations that run the script's code or keep handles need the page's own globals. */
const IN_MAIN_WORLD = ["evaluate", "holdAll", "holdIfTruthy"];

/** @param {unknown} request */
function encodeRequest(request, main = false) {
  const json = encode(request, (/** @type {any} */ value) => {
    if (value._steps && !value._handle)
      throw new TypeError("a locator cannot go into the page. Use locator.evaluate(fn).");
    main ||= !!value._handle;
    return value._handle;
  });
  return { request: json, world: main ? "main" : "isolated" };
}

/** @param {Options} [options] */
export function navigationOptions(options) {
  // Puppeteer's names are as much a habit.
  const until = String(options?.waitUntil ?? "load").replace(/^networkidle\d$/, "networkidle");
  return { until, timeout: timeoutOf(options, timeouts.navigation) };
}

export class Frame extends Finder {
  _kind = "frame";

  /** @param {any} page @param {string} id */
  constructor(page, id) {
    super(undefined, [], "");
    this._frame = this;
    this._page = page;
    this._id = id;
    this._address = { page: page._id, frame: id };
  }

  _facts() {
    return this._page._state().frames.find((/** @type {any} */ frame) => frame.id === this._id);
  }

  /** @param {string} method @param {object} params @returns {Promise<import("./locator.js").Answer>} */
  async _callInjected(method, params) {
    const answer = decode(await call(method, { ...this._address, ...params }));
    if (answer.error !== undefined) throw new Error(answer.error);
    return answer;
  }

  /** @param {string} operation @param {unknown[]} args */
  async _ask(operation, ...args) {
    return this._callInjected("ask", encodeRequest([operation, ...args], IN_MAIN_WORLD.includes(operation)));
  }

  /** @param {unknown} steps @param {unknown[]} files */
  async _setFiles(steps, files) {
    return this._callInjected("setFiles", { ...encodeRequest(steps), files });
  }

  /** @param {string} source @param {unknown} argument @param {Options} how */
  async _evaluate(source, argument, how) {
    const answer = await this._ask("evaluate", source, argument, how).catch((error) => {
      // The code may have had its effect, so it is not run again.
      throw Object.assign(error, { kind: undefined });
    });
    return how.keep && !answer.wait ? { value: handleFor(this, answer.value, "handle") } : answer;
  }

  /** The frame inside the element that the steps lead to. @param {unknown} steps */
  async _childAt(steps) {
    await this._ask("readIfAny", steps, "attached");
    const id = await call("contentFrame", { ...this._address, ...encodeRequest(steps) });
    return id && this._page._frameWithId(id);
  }

  /** @template {{ x: number, y: number }} T @param {T} point In this frame's viewport. @returns {Promise<T>} */
  async _inViewport(point) {
    const { x, y } = await call("frameOffset", this._address);
    return { ...point, x: point.x + x, y: point.y + y };
  }

  /** Turns a point of this frame into one of the page, unless the frame is covered there or still scrolling into view.
   * @param {{ x: number, y: number }} own @param {boolean} [force] */
  async _reach(own, force) {
    if (!this.parentFrame()) return { value: own };
    const point = await this._inViewport(own);
    const { wait } = await this._page.mainFrame()._ask("reachFrame", point.x, point.y);
    const after = await this._inViewport(own);
    if (after.x !== point.x || after.y !== point.y) return { wait: "the frame is still moving" };
    return wait && !force ? { wait } : { value: point };
  }

  page() {
    return this._page;
  }

  url() {
    return this._facts()?.url ?? "";
  }

  name() {
    return this._facts()?.name ?? "";
  }

  isDetached() {
    return !this._facts();
  }

  parentFrame() {
    const parent = this._facts()?.parent;
    return parent ? this._page._frameWithId(parent) : null;
  }

  childFrames() {
    return this._page.frames().filter((/** @type {Frame} */ frame) => frame.parentFrame() === this);
  }

  title() {
    return retry("title", undefined, () => this._ask("title"));
  }

  content() {
    return retry("content", undefined, () => this._ask("content"));
  }

  /** @param {unknown} fn @param {unknown} [argument] @param {unknown[]} extra */
  async evaluate(fn, argument, ...extra) {
    refuseExtra(extra);
    return retry("evaluate", undefined, () => this._evaluate(sourceOf(fn), argument, {}));
  }

  /** @param {unknown} fn @param {unknown} [argument] @param {unknown[]} extra */
  async evaluateHandle(fn, argument, ...extra) {
    refuseExtra(extra);
    return retry("evaluateHandle", undefined, () => this._evaluate(sourceOf(fn), argument, { keep: true }));
  }

  /** @param {string} url @param {Options} [options] */
  async goto(url, options) {
    const arrival = await call("goto", { ...this._address, url: String(url), ...navigationOptions(options) });
    return arrival && responseOf(this._page, arrival);
  }

  /** @param {string} html @param {Options} [options] */
  async setContent(html, options) {
    await call("setContent", { ...this._address, html });
    await this.waitForFunction("document.readyState === 'complete'", undefined, options);
  }

  /** @param {{ content?: string, url?: string }} source */
  addStyleTag({ content, url }) {
    return this._addTag(url ? "link" : "style", url ? { rel: "stylesheet", href: url } : { textContent: content });
  }

  /** @param {{ content?: string, url?: string, type?: string }} source */
  addScriptTag({ content, url, type = "" }) {
    return this._addTag("script", url ? { type, src: url } : { type, text: content });
  }

  /** @param {string} tag @param {object} properties */
  _addTag(tag, properties) {
    const add = `([tag, properties]) => new Promise((resolve, reject) => {
      const element = Object.assign(document.createElement(tag), properties);
      element.onload = () => resolve(element);
      element.onerror = () => reject(new Error("it did not load"));
      document.head.append(element);
      if (!element.src && !element.href) resolve(element);
    })`;
    return this.evaluateHandle(add, [tag, properties]);
  }

  /** @param {string} [state] @param {Options} [options] */
  async waitForLoadState(state, options) {
    await call("waitForLoad", { ...this._address, ...navigationOptions({ ...options, waitUntil: state }) });
  }

  /** @param {unknown} pattern @param {Options} [options] */
  async waitForURL(pattern, options) {
    await retry(`waitForURL(${pattern})`, options, async () =>
      urlMatches(this.url(), pattern) ? {} : { wait: `the address is ${this.url()}` },
    );
    await this.waitForLoadState(options?.waitUntil, options);
  }

  /** @param {Options} [options] */
  async waitForNavigation(options) {
    /** @type {(frame: Frame) => boolean} */
    const predicate = (frame) => frame === this && (!options?.url || urlMatches(this.url(), options.url));
    await this._page.waitForEvent("framenavigated", { predicate, timeout: options?.timeout });
    await this.waitForLoadState(options?.waitUntil, options);
    const { response } = this._facts();
    return response && responseOf(this._page, response);
  }

  /** @param {unknown} fn @param {unknown} [argument] @param {Options} [options] */
  async waitForFunction(fn, argument, options) {
    const kept = await retry("waitForFunction", options, () => this._ask("holdIfTruthy", sourceOf(fn), argument));
    return handleFor(this, kept, "handle");
  }

  /** @param {number} delay */
  waitForTimeout(delay) {
    return sleep(delay);
  }

  /** @param {string} source @param {string} target @param {Options} [options] */
  dragAndDrop(source, target, options) {
    return this.locator(source).first().dragTo(this.locator(target).first(), options);
  }
}

// Unlike a locator's, these act on the first of several matches.
addMethods(
  Frame.prototype,
  `check click dblclick dispatchEvent fill focus getAttribute hover innerHTML innerText inputValue isChecked isDisabled
  isEditable isEnabled isHidden isVisible press selectOption setChecked setInputFiles tap textContent type uncheck`,
  (name) =>
    /** @this {any} @param {string} selector @param {unknown[]} args */
    function (selector, ...args) {
      const first = this.locator(selector).first();
      return first[name](...args);
    },
);
Object.assign(Frame.prototype, HANDLE_QUERIES);
