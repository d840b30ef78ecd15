// A page, and the session's context that holds it.

import { EVENT_VALUES, Emitter } from "./events.js";
import { Finder } from "./finder.js";
import { Frame, navigationOptions } from "./frame.js";
import { sourceOf } from "./handle.js";
import { addMethods, ask, call, explainMissing, startTimer, timeouts } from "./host.js";
import { Keyboard, Mouse } from "./input.js";
import { responseOf, urlMatches } from "./network.js";

/** @typedef {Record<string, any>} Options */

export class Page extends Emitter {
  _kind = "page";
  /** @type {Map<string, Frame>} */
  _frames = new Map();

  /** @param {BrowserContext} context @param {string} id */
  constructor(context, id) {
    super(Object.keys(EVENT_VALUES), (events) => ask("holdDialogs", { page: id, hold: events.includes("dialog") }));
    this._context = context;
    this._id = id;
    this.keyboard = new Keyboard(id);
    this.mouse = new Mouse(this.keyboard);
  }

  /** @returns {{ closed: boolean, viewport: object | null, frames: { id: string }[] }} */
  _state() {
    return ask("state", { page: this._id }) ?? { closed: true, viewport: null, frames: [] };
  }

  /** @param {string} id */
  _frameWithId(id) {
    const frame = this._frames.get(id) ?? new Frame(this, id);
    this._frames.set(id, frame);
    return frame;
  }

  /** @param {number} step @param {Options} [options] */
  async _traverse(step, options) {
    const arrival = await call("traverse", { page: this._id, step, ...navigationOptions(options) });
    return arrival && responseOf(this, arrival);
  }

  /** @param {string} event @param {any} wanted @param {Options} [options] */
  _waitForTraffic(event, wanted, options) {
    const predicate =
      typeof wanted === "function" ? wanted : (/** @type {any} */ seen) => urlMatches(seen.url(), wanted);
    return this.waitForEvent(event, { predicate, timeout: options?.timeout });
  }

  context() {
    return this._context;
  }

  /** A page and its main frame have one id. */
  mainFrame() {
    return this._frameWithId(this._id);
  }

  frames() {
    return this._state().frames.map(({ id }) => this._frameWithId(id));
  }

  /** @param {string | { name?: string, url?: unknown }} wanted */
  frame(wanted) {
    const { name, url } = typeof wanted === "string" ? { name: wanted, url: undefined } : wanted;
    return this.frames().find((frame) => (name ? frame.name() === name : urlMatches(frame.url(), url))) ?? null;
  }

  /** @param {Options} [options] */
  reload(options) {
    return this._traverse(0, options);
  }

  /** @param {Options} [options] */
  goBack(options) {
    return this._traverse(-1, options);
  }

  /** @param {Options} [options] */
  goForward(options) {
    return this._traverse(1, options);
  }

  viewportSize() {
    return this._state().viewport;
  }

  /** @param {{ width: number, height: number }} size */
  async setViewportSize({ width, height }) {
    await call("setViewport", { page: this._id, width: Math.round(width), height: Math.round(height) });
  }

  /** @param {Options} options */
  async emulateMedia(options = {}) {
    const given = Object.entries(options).map(([name, value]) => [name, value === null ? "" : value]);
    await call("emulateMedia", { page: this._id, changes: Object.fromEntries(given) });
  }

  /** @param {Options} [options] */
  ariaSnapshot(options) {
    return /** @type {any} */ (this.mainFrame().locator("body")).ariaSnapshot(options);
  }

  /** Each table of the view, frames included, as rows keyed by its header. */
  tables() {
    return call("tables", { page: this._id });
  }

  /** The pictures go to the model; the script gets a line about them. @param {Options} options */
  screenshot({ fullPage = false, clip } = {}) {
    return call("screenshot", { page: this._id, fullPage, clip });
  }

  /** @param {any} script @param {unknown} [argument] */
  async addInitScript(script, argument) {
    const source =
      typeof script === "function" ? `${sourceOf(script)}(${JSON.stringify(argument)})` : (script.content ?? script);
    await call("addInitScript", { page: this._id, source });
  }

  /** @param {unknown} wanted @param {Options} [options] */
  waitForRequest(wanted, options) {
    return this._waitForTraffic("request", wanted, options);
  }

  /** @param {unknown} wanted @param {Options} [options] */
  waitForResponse(wanted, options) {
    return this._waitForTraffic("response", wanted, options);
  }

  /** @param {number} timeout */
  setDefaultTimeout(timeout) {
    timeouts.action = timeouts.navigation = timeout;
  }

  /** @param {number} timeout */
  setDefaultNavigationTimeout(timeout) {
    timeouts.navigation = timeout;
  }

  /** Makes this the page that the tools and later scripts use. */
  async bringToFront() {
    await call("bringToFront", { page: this._id });
  }

  async close() {
    await call("close", { page: this._id });
  }

  isClosed() {
    return this._state().closed;
  }
}

const FRAME_ONLY = /^(_|constructor$|page$|name$|isDetached$|parentFrame$|childFrames$)/;
const frameMethods = [Finder, Frame].flatMap((kind) => Object.getOwnPropertyNames(kind.prototype));
addMethods(
  Page.prototype,
  frameMethods.filter((name) => !FRAME_ONLY.test(name)).join(" "),
  (name) =>
    /** @this {any} @param {unknown[]} args */
    function (...args) {
      return this.mainFrame()[name](...args);
    },
);

export class BrowserContext extends Emitter {
  _kind = "context";
  /** @type {Map<string, Page>} */
  _pages = new Map();

  constructor() {
    super(["page"]);
  }

  /** @param {string} id */
  _pageWithId(id) {
    const page = this._pages.get(id) ?? new Page(this, id);
    this._pages.set(id, page);
    return page;
  }

  /** @param {{ page: string, name: string, facts: any }} event */
  async _dispatch({ page: id, name, facts }) {
    const page = this._pageWithId(id);
    const value = () => EVENT_VALUES[name](page, facts);
    try {
      await Promise.all([page._emit(name, value), name === "popup" && this._emit("page", value)]);
    } finally {
      // A listener that only looked must not leave the page blocked.
      if (name === "dialog")
        startTimer(() => call("answerDialog", { page: id, number: facts.number }).catch(() => {}), 50);
    }
  }

  /** @returns {Page[]} */
  pages() {
    return ask("pages").map((/** @type {string} */ id) => this._pageWithId(id));
  }

  async newPage() {
    return this._pageWithId(await call("newPage", {}));
  }
}

addMethods(
  BrowserContext.prototype,
  "setDefaultTimeout setDefaultNavigationTimeout",
  (name) => /** @type {any} */ (Page.prototype)[name],
);

explainMissing("page", Emitter.prototype);
