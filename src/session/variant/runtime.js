// Keeps one variant applied to a page that goes on changing. It is sent with the modules that it imports, as one script.
//
// When the page makes a run of the variant's code stale, the run is taken back and made again, so nothing is ever
// added twice.

import { watchErrors } from "./blame.js";
import { followNumbers, handOver } from "./continuity.js";
import { isPageLoading, onFrameworkStart } from "./frameworks.js";
import { OBSERVED, Run } from "./run.js";

/**
 * @typedef {{ key: string, name: string, version: number, css: string, paths: string[], draft: boolean }} Settings
 * @typedef {{ name: string, version: number, state: "applied" | "removed" | "failed", error?: string }} Report
 * @typedef {["enable" | "disable", string] | ["subscribe", (report: Report) => void]} Command
 */

const site = /** @type {any} */ (window);
// A page that answers each run by undoing it must not be frozen by the fight.
const MAX_RUNS_PER_SECOND = 20;
// Hydration changes nothing that an observer would see.
const POLL_MS = 30;

/** @param {string} pattern */
function matchesPath(pattern) {
  const plain = (/** @type {string} */ path) => path.replace(/%[0-9a-f]{2}/gi, (code) => code.toUpperCase());
  const [first, ...rest] = plain(pattern).split("*");
  const path = plain(location.pathname).replace(/\/$/, "");
  return [path, `${path}/`].some((text) => {
    if (!rest.length) return text === first;
    let at = text.startsWith(first) ? first.length : -1;
    for (const part of rest.slice(0, -1)) {
      const found = at < 0 ? -1 : text.indexOf(part, at);
      at = found < 0 ? -1 : found + part.length;
    }
    return at >= 0 && text.slice(at).endsWith(rest[rest.length - 1]);
  });
}

/** Carries out the commands that the site has pushed to `errandVariants`, and those that it will.
 * @param {(command: Command) => void} execute */
function takeCommands(execute) {
  /** @type {Command[]} */
  const queue = (site.errandVariants ??= []);
  const push = queue.push;
  queue.push = (...commands) => {
    const length = push.apply(queue, commands);
    commands.forEach(execute);
    return length;
  };
  queue.forEach(execute);
}

export class Variant {
  // Adopted sheets come after the page's own, outlast a rebuilt <head>, and are not subject to a content security policy.
  sheet = new CSSStyleSheet();
  /** @type {Run | undefined} */
  run;
  /** Why it has taken itself back. @type {string | undefined} */
  failure;
  /** Whether its code has yet to run because the page is not ready. */
  isWaiting = false;
  #code;
  #isEnabled = document.currentScript?.dataset.start !== "off";
  #watcher = new MutationObserver(() => this.sync());
  #lifetime = new AbortController();
  /** @type {((report: Report) => void)[]} */
  #subscribers = [];
  /** @type {Report | undefined} */
  #report;
  #rate = { since: 0, runs: 0 };
  #timer = 0;
  /** True until it has started, and while it syncs: its code may navigate, which asks for another sync. */
  #isBusy = true;

  /** @param {Settings} settings @param {import("./run.js").Code | null} code */
  constructor(settings, code) {
    this.settings = settings;
    this.#code = code;
    this.sheet.replaceSync(settings.css);
  }

  start() {
    const [sync, { signal }] = [() => this.sync(), this.#lifetime];
    this.#watcher.observe(document, { subtree: true, childList: true });
    document.addEventListener("DOMContentLoaded", sync, { signal });
    window.addEventListener("popstate", sync, { signal });
    site.navigation?.addEventListener("currententrychange", sync, { signal });
    if (this.#code) {
      this.#watcher.observe(document, OBSERVED);
      watchErrors(
        () => this.run,
        (message) => this.#fail(message),
        signal,
      );
      onFrameworkStart(() => {
        this.#takeBack();
        this.#syncIn(0);
      });
    }
    // The site may keep its published version off, but the agent must see its draft.
    if (!this.settings.draft) takeCommands((command) => signal.aborted || this.#execute(command));
    this.#isBusy = false;
    sync();
  }

  /** Another version takes its place. */
  stop() {
    this.#lifetime.abort();
    this.#watcher.disconnect();
    this.enable(false);
  }

  /** @param {boolean} isEnabled */
  enable(isEnabled) {
    this.#isEnabled = isEnabled;
    this.sync();
  }

  /** Brings the page in line with the variant, its paths and its switch. */
  sync() {
    if (this.#isBusy) return;
    const { paths, css } = this.settings;
    const applies = this.#isEnabled && !this.failure && (!paths.length || paths.some(matchesPath));
    this.#isBusy = true;
    try {
      if (applies && this.#code) this.#keepRunning(this.#code);
      else this.#takeBack();
    } catch (error) {
      queueMicrotask(() => this.#fail(String(error)));
    }
    this.#isBusy = false;
    // Code that threw with all its elements at hand has been taken back, and its style must not stay alone.
    const isStyled = applies && !(this.run?.error && !this.run.dead.length);
    if (isStyled !== document.adoptedStyleSheets.includes(this.sheet)) {
      const others = document.adoptedStyleSheets.filter((other) => other !== this.sheet);
      document.adoptedStyleSheets = isStyled ? [...others, this.sheet] : others;
    }
    // What the code throws is known only after its promise has settled.
    queueMicrotask(() => {
      const { run } = this;
      const error = this.failure ?? (run?.dead.length ? undefined : run?.error);
      const hasActed = run && !run.error && !this.isWaiting && (css || run.journal.targets.length || !run.dead.length);
      if (error) this.#publish("failed", error);
      else if (!document.adoptedStyleSheets.includes(this.sheet)) this.#publish("removed");
      else if (!this.#code || hasActed) this.#publish("applied");
    });
  }

  /** @param {import("./run.js").Code} code */
  #keepRunning(code) {
    const now = performance.now();
    if (now - this.#rate.since > 1000) this.#rate = { since: now, runs: 0 };
    if (this.#rate.runs >= MAX_RUNS_PER_SECOND) return this.#syncIn(250);
    if (this.run?.journal.repair()) this.#rate.runs++;
    if (this.run && followNumbers(this.run.journal)) this.#rate.runs++;
    let resume;
    if (this.run?.isStale()) {
      // A listener that is replaced in the middle of a click would miss it. The next frame is soon enough.
      const isInEvent = site.event?.target instanceof Element && this.run.listened.size > 0;
      if (isInEvent) return void requestAnimationFrame(() => this.sync());
      resume = handOver(this.run.journal);
      this.#takeBack();
    }
    // While the parser is at work this is called for every batch of nodes, and the event is sure to come.
    if (!this.run && document.readyState !== "loading" && !isPageLoading()) {
      this.#rate.runs++;
      this.run = new Run(code, this.#watcher, (error) => this.#onThrow(error));
      resume?.(this.run.journal);
    }
    this.#watcher.takeRecords();
    this.isWaiting = !this.run || this.run.waitsFor.length > 0;
    if (this.isWaiting) this.#syncIn(POLL_MS);
  }

  #takeBack() {
    const { run } = this;
    this.run = undefined;
    run?.takeBack();
  }

  /** @param {number} delay */
  #syncIn(delay) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.sync(), delay);
  }

  /** @param {unknown} error */
  #onThrow(error) {
    // An element that is not there yet is no fault: the code runs again when it is.
    if (this.run?.dead.length) return;
    console.error(`Variant ${this.settings.name}:`, error);
    this.run?.takeBack();
    this.sync();
  }

  /** @param {string} message */
  #fail(message) {
    this.failure = message;
    console.warn(`Variant ${this.settings.name} has taken itself back after this error: ${message}`);
    this.sync();
  }

  /** @param {Command} command */
  #execute([action, argument]) {
    if (action === "subscribe") {
      this.#subscribers.push(argument);
      if (this.#report) this.#notify(argument, this.#report);
    } else if (String(argument).toLowerCase() === this.settings.name.toLowerCase()) {
      if (action === "enable" || action === "disable") this.enable(action === "enable");
    }
  }

  /** @param {Report["state"]} state @param {string} [error] */
  #publish(state, error) {
    if (state === (this.#report?.state ?? "removed")) return;
    const { name, version } = this.settings;
    const report = (this.#report = { name, version, state, ...(error && { error }) });
    for (const subscriber of this.#subscribers) this.#notify(subscriber, report);
  }

  /** In a task of its own, so that what a subscriber throws stops nothing here.
   * @param {(report: Report) => void} subscriber @param {Report} report */
  #notify(subscriber, report) {
    queueMicrotask(() => subscriber({ ...report }));
  }
}

/** @param {Settings} settings @param {import("./run.js").Code | null} code */
export function entry(settings, code) {
  // Scripts of every release share this map, so its entries keep `settings`, `sync` and `stop`.
  /** @type {Map<string, Variant>} */
  const variants = (site[Symbol.for("errand.variants")] ??= new Map());
  const existing = variants.get(settings.key);
  if (existing && !settings.draft && (existing.settings.draft || existing.settings.version >= settings.version)) {
    if (existing.settings.version === settings.version && existing.settings.paths.length) {
      existing.settings.paths.push(...(settings.paths.length ? settings.paths : ["*"]));
    }
    return existing.sync();
  }
  for (const [key, other] of variants) {
    if (other !== existing && !(settings.draft && other.settings.draft)) continue;
    other.stop();
    variants.delete(key);
  }
  const variant = new Variant(settings, code);
  variants.set(settings.key, variant);
  variant.start();
}
