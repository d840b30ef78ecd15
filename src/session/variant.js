// Keeps one variant applied to a page that goes on changing. It is sent without its comment lines.
//
// The variant's code is plain DOM code. A run is recorded: what it looked up, what it changed, and what it left
// listening. When the page makes that stale, the run is taken back and made again, so nothing is ever added twice.

/**
 * @typedef {{ key: string, name: string, version: number, css: string, paths: string[], draft: boolean }} Settings
 * @typedef {{ selector: string, again: () => unknown[], found: unknown[], missed: boolean }} Lookup
 * @typedef {{ holds: () => boolean, undo: () => void }} Change
 * @typedef {{ lookups: Lookup[], changes: Change[], endings: (() => void)[], error?: string }} Run
 * @typedef {{ settings: Settings, stop: () => void, sync: () => void, state: () => object }} Entry
 */

const WATCHED = { subtree: true, childList: true, attributeOldValue: true, characterDataOldValue: true };
const ACTS_LATER = /\bawait\s|\.then\(|addEventListener|set(Timeout|Interval)|request[A-Z]|Observer|\.on[a-z]+\s*=[^=]/;
// A page that answers each run by undoing it must not be frozen by the fight.
const MAX_RUNS_PER_SECOND = 20;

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

/** @param {MutationRecord} record @returns {Change} */
function changeOf(record) {
  const { target, attributeName: name, attributeNamespace: space, oldValue, previousSibling, nextSibling } = record;
  if (record.type === "childList") {
    const added = [...record.addedNodes];
    const kept = added.filter((node) => node.parentNode === target);
    const texts = kept.map((node) => node.nodeValue);
    const removed = [...record.removedNodes].map((node) => ({ node, home: node.parentNode }));
    const isIntact = () => kept.every((node, at) => node.parentNode === target && node.nodeValue === texts[at]);
    const wasConnected = target.isConnected;
    const undo = () => {
      const wasIntact = isIntact();
      // Text that the page has written over is the page's.
      const adopted = new Set(kept.filter((node, at) => node.nodeValue !== texts[at]));
      for (const node of added) if (node.parentNode === target && !adopted.has(node)) target.removeChild(node);
      // Where the page has put new content, the old must not come back.
      const [left, right] = [previousSibling, nextSibling].map((node) => (node?.parentNode === target ? node : null));
      if (!wasIntact || (!left && !right && target.firstChild)) return;
      const place = right ?? left?.nextSibling ?? null;
      for (const { node } of removed) if (!node.parentNode) target.insertBefore(node, place);
    };
    const holds = () => isIntact() && removed.every(({ node, home }) => node.parentNode === home);
    return { holds: () => !wasConnected || (target.isConnected && holds()), undo };
  }
  const element = /** @type {Element} */ (target);
  const read = () => (name ? element.getAttributeNS(space, name) : target.nodeValue);
  const left = read();
  const undo = () => {
    if (name === "class" && left !== null) {
      // The page may have toggled classes of its own since.
      const [before, after] = [oldValue ?? "", left].map((list) => list.split(/\s+/).filter(Boolean));
      element.classList.remove(...after.filter((word) => !before.includes(word)));
      element.classList.add(...before.filter((word) => !after.includes(word)));
    } else if (read() !== left) return;
    else if (!name) target.nodeValue = oldValue;
    else if (oldValue === null) element.removeAttributeNS(space, name);
    else if (name === "style") /** @type {HTMLElement} */ (element).style.cssText = oldValue;
    else element.setAttributeNS(space, name, oldValue);
  };
  return { holds: () => read() === left, undo };
}

/** Of several writes to one attribute or text, only the first knows the page's own value. @param {MutationRecord[]} records */
function withoutRewrites(records) {
  /** @type {Map<Node, Set<string | null>>} */
  const written = new Map();
  return records.filter(({ type, target, attributeName }) => {
    const names = written.get(target) ?? new Set();
    if (type === "childList") return true;
    return !names.has(attributeName) && written.set(target, names.add(attributeName));
  });
}

/** @param {() => Promise<unknown>} code @param {string} name @returns {Run} */
function record(code, name) {
  /** @type {Run} */
  const run = { lookups: [], changes: [], endings: [] };
  const recorder = new MutationObserver(() => {});
  recorder.observe(document, WATCHED);
  /** @type {(() => void)[]} */
  const restores = [];
  /** @param {any} owner @param {string} method @param {(self: any, args: any[], result: any, real: Function) => void} note */
  const spy = (owner, method, note) => {
    const real = owner[method];
    restores.push(() => (owner[method] = real));
    owner[method] = function (/** @type {unknown[]} */ ...args) {
      const result = real.apply(this, args);
      note(this, args, result, real);
      return result;
    };
  };
  const finders = { querySelector: "", querySelectorAll: "", getElementById: "#", getElementsByClassName: "." };
  for (const [method, prefix] of Object.entries({ ...finders, getElementsByTagName: "" })) {
    for (const owner of [Document.prototype, Element.prototype].filter((owner) => method in owner)) {
      spy(owner, method, (self, args, result, real) => {
        const list = (/** @type {any} */ found) => (found instanceof Node ? [found] : [...(found ?? [])]);
        const again = () => list(real.apply(self, args));
        run.lookups.push({ selector: prefix + args[0], again, found: [], missed: !list(result).length });
      });
    }
  }
  spy(EventTarget.prototype, "addEventListener", (self, args) =>
    run.endings.push(() => (self ?? window).removeEventListener(...args)),
  );
  spy(MutationObserver.prototype, "observe", (self) => run.endings.push(() => self.disconnect()));
  for (const timer of ["setTimeout", "setInterval"]) {
    spy(window, timer, (_self, _args, id) => run.endings.push(() => clearTimeout(id)));
  }
  const outcome = code();
  restores.forEach((restore) => restore());
  run.changes = withoutRewrites(recorder.takeRecords()).map(changeOf);
  recorder.disconnect();
  for (const lookup of run.lookups) lookup.found = lookup.again();
  outcome.catch((error) => {
    run.error = String(error);
    // An element that is not there yet is no fault: the code runs again when it is.
    if (!run.lookups.some(isDead)) console.error(`Variant ${name}:`, error);
  });
  return run;
}

/** @param {Lookup} lookup */
function isDead({ missed, found }) {
  return missed && !found.length;
}

/** @param {Run} run @param {boolean} actsLater */
function isStale({ lookups, changes }, actsLater) {
  // What such code does afterwards, as a countdown or a toggle does, cannot be told from what the page does.
  if (actsLater) {
    return lookups.some(({ again, found }) => {
      const known = new Set(found);
      return again().some((node) => !known.has(node));
    });
  }
  const differs = (/** @type {Lookup} */ { again, found }) => {
    const now = again();
    return now.length !== found.length || now.some((node, at) => node !== found[at]);
  };
  return changes.some((change) => !change.holds()) || lookups.some(differs);
}

/** @param {Run} run */
function takeBack({ endings, changes }) {
  for (const step of [...endings, ...changes.map((change) => change.undo).reverse()]) {
    try {
      step();
    } catch {
      // The page has rebuilt that part beyond repair, and the rest can still be taken back.
    }
  }
}

/** @param {Settings} settings @param {() => Promise<unknown>} code */
export function start(settings, code) {
  const globals = /** @type {any} */ (window);
  /** @type {Map<string, Entry>} */
  const entries = (globals[Symbol.for("errand.variants")] ??= new Map());
  const existing = entries.get(settings.key);
  if (existing && !settings.draft && (existing.settings.draft || existing.settings.version >= settings.version)) {
    if (existing.settings.version === settings.version && existing.settings.paths.length) {
      existing.settings.paths.push(...(settings.paths.length ? settings.paths : ["*"]));
    }
    return existing.sync();
  }
  for (const entry of entries.values()) if (entry === existing || (settings.draft && entry.settings.draft)) entry.stop();

  // Adopted sheets come after the page's own, outlast a rebuilt <head>, and are not subject to a content security policy.
  const sheet = new CSSStyleSheet();
  sheet.replaceSync(settings.css);
  /** @type {Run | undefined} */
  let run;
  const actsLater = ACTS_LATER.test(String(code));
  let [stopped, runs, second, timer] = [false, 0, 0, 0];
  const sync = () => {
    const applies = !stopped && (!settings.paths.length || settings.paths.some(matchesPath));
    if (applies !== document.adoptedStyleSheets.includes(sheet)) {
      const others = document.adoptedStyleSheets.filter((other) => other !== sheet);
      document.adoptedStyleSheets = applies ? [...others, sheet] : others;
    }
    if (applies && (document.readyState === "loading" || (run && !isStale(run, actsLater)))) return;
    if (performance.now() - second > 1000) [second, runs] = [performance.now(), 0];
    if (applies && ++runs > MAX_RUNS_PER_SECOND) {
      clearTimeout(timer);
      timer = setTimeout(sync, 250);
      return;
    }
    if (run) takeBack(run);
    run = applies ? record(code, settings.name) : undefined;
    watcher.takeRecords();
  };
  const watcher = new MutationObserver(sync);
  watcher.observe(document, { subtree: true, childList: true, attributes: true, characterData: true });
  const listening = new AbortController();
  const { signal } = listening;
  document.addEventListener("DOMContentLoaded", sync, { signal });
  window.addEventListener("popstate", sync, { signal });
  globals.navigation?.addEventListener("currententrychange", sync, { signal });
  const stop = () => {
    stopped = true;
    listening.abort();
    watcher.disconnect();
    entries.delete(settings.key);
    sync();
  };
  const state = () => ({
    sheet,
    error: run?.error,
    dead: run?.lookups.filter(isDead).map((lookup) => lookup.selector) ?? [],
  });
  entries.set(settings.key, { settings, stop, sync, state });
  sync();
}
