// Locators: elements found anew for each action, which waits until it can be done.

import { Finder, FrameLocator, filterSteps, innermost } from "./finder.js";
import { handleFor, refuseExtra, sourceOf } from "./handle.js";
import { addMethods, call, retry } from "./host.js";
import { Secret } from "./secret.js";

/** @typedef {import("./finder.js").Step} Step */
/** @typedef {{ value?: any, wait?: string }} Answer */
/** @typedef {Record<string, any>} Options */

export class Locator extends Finder {
  _kind = "locator";

  /** Enters the frames on the way, then runs `use` on the steps that remain.
   * @param {(frame: any, steps: Step[]) => Promise<Answer>} use @returns {Promise<Answer>} */
  async _inFrame(use) {
    let [frame, steps] = [this._frame, /** @type {Step[]} */ ([])];
    for (const step of this._steps) {
      if (step[0] !== "enter") steps.push(step);
      else [frame, steps] = [await frame._childAt(steps), []];
      if (!frame) return { wait: "no frame matches" };
    }
    return use(frame, steps);
  }

  /** @param {string} method @param {Options | undefined} options @param {(frame: any, steps: Step[]) => Promise<Answer>} use */
  _retry(method, options, use) {
    return retry(`${this._written}.${method}`, options, () => this._inFrame(use));
  }

  /** @param {string} method @param {Options | undefined} options @param {unknown[]} action */
  _act(method, options, ...action) {
    return this._retry(method, options, (frame, steps) => frame._ask("act", steps, ...action));
  }

  /** Asks without waiting for an element or its frame.
   * @param {string} method @param {unknown} otherwise @param {string} operation @param {unknown[]} args */
  _now(method, otherwise, operation, ...args) {
    return retry(`${this._written}.${method}`, undefined, async () => {
      const { value = otherwise } = await this._inFrame((frame, steps) => frame._ask(operation, steps, ...args));
      return { value };
    });
  }

  /** Moves the pointer onto the element, and gives the point of the viewport where it is.
   * @param {string} method @param {Options} options @returns {Promise<{ x: number, y: number, downloads?: boolean }>} */
  _aim(method, options, toPress = false) {
    const { force, position, steps: moves } = options;
    return this._retry(method, options, async (frame, steps) => {
      const aimed = await frame._ask("act", steps, "aim", { force, position }, toPress);
      if (aimed.wait) return aimed;
      const reached = await frame._reach(aimed.value, force);
      if (reached.wait) return reached;
      await this.page().mouse.move(reached.value.x, reached.value.y, { steps: moves });
      const confirmed = toPress && !force ? await frame._ask("act", steps, "confirmAim", aimed.value) : {};
      return confirmed.wait ? confirmed : { value: { ...reached.value, downloads: confirmed.value } };
    });
  }

  page() {
    return this._frame.page();
  }

  toString() {
    return this._written;
  }

  /** @param {Options} options */
  filter(options) {
    return this._then("filter", [options], ...filterSteps(options));
  }

  /** @param {Locator} other */
  and(other) {
    return this._then("and", [other], ["and", innermost(other._steps)]);
  }

  /** @param {Locator} other */
  or(other) {
    return this._then("or", [other], ["or", innermost(other._steps)]);
  }

  first() {
    return this._then("first", [], ["nth", 0]);
  }

  last() {
    return this._then("last", [], ["nth", -1]);
  }

  /** @param {number} index */
  nth(index) {
    return this._then("nth", [index], ["nth", index]);
  }

  /** @returns {FrameLocator} */
  contentFrame() {
    return new FrameLocator(this);
  }

  count() {
    return this._now("count", 0, "count");
  }

  async all() {
    return [...Array(await this.count()).keys()].map((index) => this.nth(index));
  }

  allTextContents() {
    return this._now("allTextContents", [], "readAll", "textContent");
  }

  allInnerTexts() {
    return this._now("allInnerTexts", [], "readAll", "innerText");
  }

  isVisible() {
    return this._now("isVisible", false, "readIfAny", "visible");
  }

  async isHidden() {
    return !(await this.isVisible());
  }

  /** @param {Options} [options] */
  async isEnabled(options) {
    return !(await this._act("isEnabled", options, "read", "disabled"));
  }

  /** @param {string} name @param {Options} [options] */
  getAttribute(name, options) {
    return this._act("getAttribute", options, "read", "attribute", name);
  }

  /** @param {Options} [options] */
  boundingBox(options) {
    return this._retry("boundingBox", options, async (frame, steps) => {
      const answer = await frame._ask("act", steps, "read", "box");
      return answer.value ? { value: await frame._inViewport(answer.value) } : answer;
    });
  }

  /** @param {Options} [options] */
  async waitFor(options) {
    const state = options?.state ?? "visible";
    if (!/^(visible|hidden|attached|detached)$/.test(state))
      throw new Error("state is visible, hidden, attached or detached");
    const what = state.endsWith("tached") ? "attached" : "visible";
    await retry(`${this._written}.waitFor`, options, async () => {
      const { value = false } = await this._inFrame((frame, steps) => frame._ask("readIfAny", steps, what));
      return value === (state === what) ? {} : { wait: `it is not ${state}` };
    });
  }

  /** @param {Options} options */
  async click(options = {}) {
    const { x, y, downloads } = await this._aim("click", options, true);
    if (options.trial) return;
    if (downloads) await call("expectDownload", {});
    const { keyboard, mouse } = this.page();
    for (const key of options.modifiers ?? []) await keyboard.down(key);
    await mouse.click(x, y, options);
    for (const key of options.modifiers ?? []) await keyboard.up(key);
  }

  /** @param {Options} [options] */
  dblclick(options) {
    return this.click({ ...options, clickCount: 2 });
  }

  /** @param {Options} options */
  async hover(options = {}) {
    await this._aim("hover", options);
  }

  /** @param {Locator} target @param {Options} options */
  async dragTo(target, options = {}) {
    const { mouse } = this.page();
    await this.hover({ ...options, position: options.sourcePosition });
    await mouse.down();
    await target._aim("dragTo", { steps: 5, ...options, position: options.targetPosition });
    await mouse.up();
  }

  /** @param {boolean} checked @param {Options} [options] */
  async setChecked(checked, options) {
    const isDone = async () => (await this._act("setChecked", options, "read", "checked")) === checked;
    if (await isDone()) return;
    await this.click(options);
    if (!(await isDone())) throw new Error(`${this._written}: clicking it did not change whether it is checked`);
  }

  /** @param {Options} [options] */
  check(options) {
    return this.setChecked(true, options);
  }

  /** @param {Options} [options] */
  uncheck(options) {
    return this.setChecked(false, options);
  }

  /** @param {Secret} secret @param {Options} [options] */
  async _fillSecret(secret, options) {
    await this._retry("fill", options, async (frame, steps) => {
      const selected = await frame._ask("act", steps, "fill", "", { force: options?.force });
      return selected.wait
        ? selected
        : { value: await call("typeSecret", { ...frame._address, name: secret._written }) };
    });
  }

  /** @param {unknown} files Paths in the workspace. @param {Options} [options] */
  async setInputFiles(files, options) {
    await this._retry("setInputFiles", options, (frame, steps) => frame._setFiles(steps, [files].flat()));
    await call("afterInput", { page: this.page()._id });
  }

  /** @param {string | Secret} text @param {Options} [options] */
  async fill(text, options) {
    if (text instanceof Secret) return this._fillSecret(text, options);
    if (!(await this._act("fill", options, "fill", String(text), { force: options?.force }))) return;
    const { keyboard } = this.page();
    await (text === "" ? keyboard.press("Delete") : keyboard.insertText(text));
  }

  /** @param {Options} [options] */
  clear(options) {
    return this.fill("", options);
  }

  /** @param {string} key @param {Options} [options] */
  async press(key, options) {
    await this._act("press", options, "focus");
    await this.page().keyboard.press(key, options);
  }

  /** @param {string | Secret} text @param {Options} [options] */
  async pressSequentially(text, options) {
    if (text instanceof Secret) return this._fillSecret(text, options);
    await this._act("pressSequentially", options, "focus");
    await this.page().keyboard.type(text, options);
  }

  /** @param {unknown} values @param {Options} [options] */
  async selectOption(values, options) {
    const chosen = await this._act("selectOption", options, "select", [values ?? []].flat(), { force: options?.force });
    await call("afterInput", { page: this.page()._id });
    return chosen;
  }

  /** @param {string} type @param {object} [init] @param {Options} [options] */
  dispatchEvent(type, init, options) {
    return this._act("dispatchEvent", options, "dispatch", type, init);
  }

  /** @param {Options} [options] */
  async screenshot(options) {
    await this._act("screenshot", options, "scroll");
    return this.page().screenshot({ clip: await this.boundingBox(options) });
  }

  /** @param {unknown} fn @param {unknown} [argument] @param {Options} [options] */
  evaluate(fn, argument, options) {
    return this._retry("evaluate", options, (frame, steps) => frame._evaluate(sourceOf(fn), argument, { steps }));
  }

  /** @param {unknown} fn @param {unknown} [argument] @param {unknown[]} extra */
  async evaluateAll(fn, argument, ...extra) {
    refuseExtra(extra);
    return this._retry("evaluateAll", {}, (frame, steps) =>
      frame._evaluate(sourceOf(fn), argument, { steps, all: true }),
    );
  }

  /** @param {unknown} fn @param {unknown} [argument] @param {Options} [options] */
  evaluateHandle(fn, argument, options) {
    return this._retry("evaluateHandle", options, (frame, steps) =>
      frame._evaluate(sourceOf(fn), argument, { steps, keep: true }),
    );
  }

  /** @param {Options} [options] */
  elementHandle(options) {
    return this.evaluateHandle("(element) => element", undefined, options);
  }

  /** @returns {Promise<any[]>} */
  elementHandles() {
    return this._retry("elementHandles", undefined, async (frame, steps) => {
      const { value } = await frame._ask("holdAll", steps);
      return { value: value.map((/** @type {any} */ kept) => handleFor(frame, kept, this._written)) };
    });
  }
}

/** @type {Record<string, string[]>} */
const PLAIN_ACTIONS = {
  textContent: ["read", "textContent"],
  innerText: ["read", "innerText"],
  innerHTML: ["read", "innerHTML"],
  inputValue: ["read", "value"],
  ariaSnapshot: ["read", "outline"],
  isChecked: ["read", "checked"],
  isDisabled: ["read", "disabled"],
  isEditable: ["read", "editable"],
  focus: ["focus"],
  blur: ["blur"],
  selectText: ["selectText"],
  scrollIntoViewIfNeeded: ["scroll"],
};
addMethods(
  Locator.prototype,
  Object.keys(PLAIN_ACTIONS).join(" "),
  (name) =>
    /** @this {Locator} @param {Options} [options] */
    function (options) {
      return this._act(name, options, ...PLAIN_ACTIONS[name]);
    },
);
Object.assign(Locator.prototype, { type: Locator.prototype.pressSequentially, tap: Locator.prototype.click });
