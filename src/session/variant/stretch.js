// A stretch of a variant's code: its first pass, one call of a callback, or what follows an `await`.
//
// While it lasts, and only then, some DOM methods are wrapped to tell its run what the code looks up and starts.

import { globals } from "./frameworks.js";

/** @typedef {(real: Function, self: any, args: any[]) => unknown} Wrapper */

const FINDERS = {
  querySelector: "",
  querySelectorAll: "",
  getElementById: "#",
  getElementsByClassName: ".",
  getElementsByTagName: "",
};
const SCHEDULERS = {
  setTimeout: "clearTimeout",
  setInterval: "clearInterval",
  requestAnimationFrame: "cancelAnimationFrame",
  requestIdleCallback: "cancelIdleCallback",
  queueMicrotask: "",
};
// The classes, besides the window's, that define handlers such as `onload`, or a field's value.
const HANDLER_OWNERS = `Document HTMLElement HTMLInputElement SVGElement XMLHttpRequest XMLHttpRequestEventTarget
  FileReader WebSocket EventSource Worker MessagePort BroadcastChannel MediaQueryList Animation`.split(/\s+/);

export class Stretch {
  /** New nodes that the code may use again. @type {Set<unknown>} */
  held = new Set();
  /** @type {Promise<unknown>[]} */
  awaited = [];
  focus = /** @type {HTMLElement | null} */ (document.activeElement);
  #run;
  /** @type {(() => void)[]} */
  #restores = [];

  /** @param {import("./run.js").Run} run */
  constructor(run) {
    this.#run = run;
    this.#trackLookups();
    this.#trackListeners();
    this.#trackCallbacks();
    if (globals.jQuery?.fn) this.#trackJQuery(globals.jQuery);
    if (/\bawait\b|\.then\(/.test(run.source)) this.#trackPromises();
  }

  end() {
    for (const restore of this.#restores.splice(0).reverse()) restore();
    const leave = () => this.#run.leave();
    for (const promise of this.awaited) promise.then(leave, leave);
  }

  /** Redefines a property until the stretch ends.
   * @param {any} owner @param {string} name @param {(real: PropertyDescriptor) => PropertyDescriptor} change */
  #redefine(owner, name, change) {
    const real = Object.getOwnPropertyDescriptor(owner, name);
    if (!real?.configurable) return;
    Object.defineProperty(owner, name, change(real));
    this.#restores.push(() => Object.defineProperty(owner, name, real));
  }

  /** @param {any} owner @param {string} name @param {Wrapper} wrapper @param {"value" | "get" | "set"} [part] */
  #wrap(owner, name, wrapper, part = "value") {
    // Code may keep the wrapped function, and call it after the stretch.
    /** @type {Wrapper} */
    const apply = (real, self, args) => (this.#restores.length ? wrapper(real, self, args) : real.apply(self, args));
    this.#redefine(owner, name, (real) => (real[part] ? { [part]: new Proxy(real[part], { apply }) } : {}));
  }

  #trackLookups() {
    for (const [method, prefix] of Object.entries(FINDERS)) {
      /** @type {Wrapper} */
      const find = (real, self, args) => {
        const result = real.apply(self, args);
        // jQuery looks for these inside whatever it inserts or removes.
        if (self !== document && ["*", "script"].includes(args[0])) return result;
        const list = (/** @type {any} */ found) => (found instanceof Node ? [found] : [...(found ?? [])]);
        this.#run.watch(prefix + args[0], () => list(real.apply(self, args)), list(result));
        return result;
      };
      for (const { prototype } of [Document, Element, DocumentFragment]) this.#wrap(prototype, method, find);
    }
    /** @type {Wrapper} */
    const enterShadow = (real, self) => {
      const root = real.call(self);
      if (root) this.#run.follow(root);
      return root;
    };
    this.#wrap(Element.prototype, "shadowRoot", enterShadow, "get");
    for (const method of ["createElement", "createElementNS", "createTextNode"]) {
      this.#wrap(Document.prototype, method, (real, self, args) => {
        const node = real.apply(self, args);
        this.held.add(node);
        return node;
      });
    }
  }

  #trackListeners() {
    this.#wrap(EventTarget.prototype, "addEventListener", (real, self, [type, callback, options]) => {
      const [target, own] = [self ?? window, this.#run.own(callback)];
      const isPast =
        type === "DOMContentLoaded" || (type === "load" && target === window && document.readyState === "complete");
      if (own && isPast) return queueMicrotask(() => own.call(target, new Event(type)));
      if (own) this.#run.listenTo(target, () => target.removeEventListener(type, own, options));
      return real.call(target, type, own ?? callback, options);
    });
    this.#wrap(EventTarget.prototype, "removeEventListener", (real, self, [type, callback, options]) =>
      real.call(self, type, this.#run.own(callback) ?? callback, options),
    );
    this.#wrap(globals.jQuery?.event ?? {}, "add", (real, self, [target, types, callback, data, selector]) => {
      const own = this.#run.own(callback);
      if (own) this.#run.listenTo(target, () => self.remove(target, types, own, selector));
      return real.call(self, target, types, own ?? callback, data, selector);
    });
    // No mutation observer sees a handler such as `onclick` being set, or a field's value.
    for (const [, name] of this.#run.source.matchAll(/\.(on[a-z]+|value|checked)\s*=(?!=)/g)) {
      /** @type {Wrapper} */
      const set = (real, self, [given]) => {
        const [before, own] = [self[name], this.#run.own(given)];
        real.call(self, own ?? given);
        const after = self[name];
        if (own || this.#run.isFirst) this.#run.listenTo(self, () => self[name] === after && real.call(self, before));
      };
      const owners = [window, ...HANDLER_OWNERS.map((kind) => globals[kind]?.prototype ?? {})];
      for (const owner of owners) this.#wrap(owner, name, set, "set");
    }
    // These run the page's own listeners, whose changes are not the variant's.
    /** @type {Wrapper} */
    const unrecorded = (real, self, args) => {
      this.#run.leave();
      try {
        return real.apply(self, args);
      } finally {
        this.#run.enter();
      }
    };
    for (const method of ["dispatchEvent", "click", "focus", "blur", "requestSubmit"]) {
      for (const { prototype } of [EventTarget, HTMLElement, HTMLFormElement])
        this.#wrap(prototype, method, unrecorded);
    }
  }

  #trackCallbacks() {
    for (const [method, cancel] of Object.entries(SCHEDULERS)) {
      this.#wrap(window, method, (real, _self, [callback, ...rest]) => {
        const own = this.#run.own(callback);
        const id = real.call(window, own ?? callback, ...rest);
        // Once the run is over its callbacks do nothing, so only what repeats need be cancelled.
        if (own && (this.#run.isFirst || method === "setInterval"))
          this.#run.cleanUps.push(() => globals[cancel]?.(id));
        return id;
      });
    }
    this.#wrap(Function.prototype, "bind", (real, self, args) => {
      const own = this.#run.own(self);
      const bound = real.apply(own ?? self, args);
      if (own) this.#run.adopt(bound);
      return bound;
    });
    for (const name of ["MutationObserver", "IntersectionObserver", "ResizeObserver"]) {
      /** @type {(Real: any, args: unknown[]) => object} */
      const construct = (Real, [callback, ...rest]) => {
        const own = this.#run.own(callback);
        const observer = new Real(own ?? callback, ...rest);
        if (own) this.#run.cleanUps.push(() => observer.disconnect());
        if (own && name === "MutationObserver") this.#run.observers.push(observer);
        return observer;
      };
      this.#redefine(window, name, ({ value }) => ({ value: new Proxy(value, { construct }) }));
    }
  }

  /** jQuery calls back from functions of its own, so the variant's are recorded as they are handed over.
   * @param {any} jQuery */
  #trackJQuery(jQuery) {
    const own = (/** @type {unknown} */ given) => this.#run.own(given) ?? given;
    /** @param {any} given A callback, or options that may hold some. */
    const inside = (given) =>
      jQuery.isPlainObject(given) && Object.values(given).some((value) => own(value) !== value)
        ? Object.fromEntries(Object.entries(given).map(([key, value]) => [key, own(value)]))
        : own(given);
    /** @type {Wrapper} */
    const recorded = (real, self, args) => real.apply(self, args.map(inside));
    for (const method of ["ready", "load", "queue"]) this.#wrap(jQuery.fn, method, recorded);
    for (const method of ["ajax", "speed"]) this.#wrap(jQuery, method, recorded);
    this.#wrap(jQuery, "Deferred", (real, self, args) => {
      const deferred = real.apply(self, args);
      // A request copies these methods, and may be subscribed to in a later stretch, so they stay wrapped.
      for (const owner of [deferred, deferred.promise()]) {
        for (const method of ["done", "fail", "progress", "then"]) {
          owner[method] = new Proxy(owner[method], { apply: recorded });
        }
      }
      return deferred;
    });
  }

  // `await` calls no method that could be wrapped, but it reads the promise's `constructor` just before it subscribes.
  // A promise's subscribers run in order, so one added then and one added when the stretch ends enclose the code that
  // follows the `await`.
  #trackPromises() {
    const [{ awaited }, { then, constructor }] = [this, Promise.prototype];
    const enter = () => this.#run.enter();
    let isThen = false;
    /** @type {Wrapper} */
    const subscribe = (real, self, callbacks) => {
      isThen = true;
      try {
        return real.apply(self, callbacks);
      } finally {
        isThen = false;
      }
    };
    this.#wrap(Promise.prototype, "then", (real, self, callbacks) =>
      subscribe(
        real,
        self,
        callbacks.map((callback) => this.#run.own(callback) ?? callback),
      ),
    );
    /** @this {Promise<unknown>} */
    function get() {
      if (isThen || this === Promise.prototype) return constructor;
      awaited.push(this);
      subscribe(then, this, [enter, enter]);
      return constructor;
    }
    this.#redefine(Promise.prototype, "constructor", () => ({ get }));
  }
}
