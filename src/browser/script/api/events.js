// Listeners, and what each of the browser's events hands them.

import { TimeoutError, addMethods, call, startTimer, stopTimer, timeoutOf } from "./host.js";
import { explained, requestOf, responseOf } from "./network.js";

/** @typedef {(value: any) => unknown} Listener */

/** @type {Record<string, (page: any, facts: any) => unknown>} */
export const EVENT_VALUES = {
  close: (page) => page,
  load: (page) => page,
  domcontentloaded: (page) => page,
  framenavigated: (page, { frame }) => page._frameWithId(frame),
  popup: (page, { id }) => page.context()._pageWithId(id),
  console: (_, { level, text }) => explained("message", { type: () => level, text: () => text }),
  pageerror: (_, { text }) => new Error(text.replace(/^\w*Error: /, "")),
  request: (_, facts) => requestOf(facts),
  requestfailed: (_, facts) => requestOf(facts),
  requestfinished: (_, facts) => requestOf(facts),
  response: responseOf,
  download: (_, { id, url, name }) => {
    /** @type {Promise<string> | undefined} */
    let saved;
    const path = () => (saved ??= call("saveDownload", { id }));
    return explained("download", {
      url: () => url,
      suggestedFilename: () => name,
      path,
      saveAs: async (/** @type {string} */ to) => void (await (saved = call("saveDownload", { id, path: to }))),
      failure: () => path().then(() => null, String),
    });
  },
  dialog: (page, { kind, message, prompt, number }) =>
    explained("dialog", {
      type: () => kind,
      message: () => message,
      defaultValue: () => prompt,
      accept: (text = prompt) => call("answerDialog", { page: page._id, number, accept: true, text }),
      dismiss: () => call("answerDialog", { page: page._id, number, accept: false }),
    }),
};

let listenerCount = 0;

export function isListening() {
  return listenerCount > 0;
}

export class Emitter {
  /** @type {{ event: string, listener: Listener, once: boolean }[]} */
  _listeners = [];

  /** @param {string[]} events @param {(events: string[]) => void} [changed] Told which events have listeners. */
  constructor(events, changed) {
    this._events = events;
    this._changed = changed;
  }

  /** @param {Emitter["_listeners"]} listeners */
  _listen(listeners) {
    listenerCount += listeners.length - this._listeners.length;
    this._listeners = listeners;
    this._changed?.(listeners.map(({ event }) => event));
    return this;
  }

  /** @param {string} event @param {() => unknown} makeValue */
  async _emit(event, makeValue) {
    const called = this._listeners.filter((entry) => entry.event === event);
    if (!called.length) return;
    const value = makeValue();
    if (called.some(({ once }) => once))
      this._listen(this._listeners.filter((entry) => !entry.once || entry.event !== event));
    await Promise.all(called.map(({ listener }) => listener(value)));
  }

  /** @param {string} event @param {Listener} listener */
  on(event, listener, once = false) {
    if (!this._events.includes(event))
      throw new Error(`There is no event "${event}". There are: ${this._events.join(", ")}.`);
    return this._listen([...this._listeners, { event, listener, once }]);
  }

  /** @param {string} event @param {Listener} listener */
  once(event, listener) {
    return this.on(event, listener, true);
  }

  /** @param {string} event @param {Listener} listener */
  off(event, listener) {
    return this._listen(this._listeners.filter((entry) => entry.event !== event || entry.listener !== listener));
  }

  /** @param {string} [event] */
  removeAllListeners(event) {
    return this._listen(this._listeners.filter((entry) => event && entry.event !== event));
  }

  /** @param {string} event @param {any} [options] A predicate, or `predicate` and `timeout`. */
  waitForEvent(event, options) {
    const predicate = typeof options === "function" ? options : options?.predicate;
    const timeout = timeoutOf(options);
    return new Promise((resolve, reject) => {
      /** @type {Listener} */
      const listener = async (value) => {
        if (predicate && !(await predicate(value))) return;
        stopTimer(timer);
        this.off(event, listener);
        resolve(value);
      };
      this.on(event, listener);
      const timer = startTimer(() => {
        this.off(event, listener);
        reject(new TimeoutError(`Timeout ${timeout}ms exceeded while waiting for the event "${event}"`));
      }, timeout);
    });
  }
}

addMethods(Emitter.prototype, "addListener", () => Emitter.prototype.on);
addMethods(Emitter.prototype, "removeListener", () => Emitter.prototype.off);
