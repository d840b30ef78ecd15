// The script's only ways out: calls to the server, and time.
/// <reference lib="es2024" />

/**
 * @typedef {object} Host
 * @property {(id: number, call: string) => void} send Starts a call, which `deliver` ends.
 * @property {(question: string) => string} ask Answers at once.
 */
/** @typedef {{ resolve: (value: any) => void, reject: (error: Error) => void }} Settler */

/** @type {Host} */
let host;
/** @param {Host} given */
export function connect(given) {
  host = given;
}

const MAX_CALLS_AT_ONCE = 32;
/** @type {Map<number, Settler>} */
const calls = new Map();
/** @type {[number, string][]} */
const unsent = [];
let lastId = 0;

export class TimeoutError extends Error {
  name = "TimeoutError";
}

/** @param {string} method @param {object} params */
function hostJson(method, params) {
  return JSON.stringify({ method, ...params }, (_, value) =>
    typeof value === "string" ? value.toWellFormed() : value,
  );
}

/** @param {string} method @param {object} params @returns {Promise<any>} */
export function call(method, params) {
  return new Promise((resolve, reject) => {
    const json = hostJson(method, params);
    calls.set(++lastId, { resolve, reject });
    if (calls.size > MAX_CALLS_AT_ONCE) unsent.push([lastId, json]);
    else host.send(lastId, json);
  });
}

/** @param {string} method @param {object} [params] @returns {any} */
export function ask(method, params = {}) {
  return JSON.parse(host.ask(hostJson(method, params)));
}

/** @param {number} id @param {string} json */
export function deliver(id, json) {
  const { value, error, kind } = JSON.parse(json);
  const settler = calls.get(id);
  calls.delete(id);
  const next = unsent.shift();
  if (next) host.send(...next);
  if (error === undefined) settler?.resolve(value);
  else settler?.reject(Object.assign(kind === "timeout" ? new TimeoutError(error) : new Error(error), { kind }));
}

/** @type {Map<number, { due: number, run: () => void, every?: number }>} */
const timers = new Map();

/** @param {() => void} run @param {number} [delay] @param {boolean} [repeat] */
export function startTimer(run, delay, repeat) {
  const wait = Math.max(Number(delay) || 0, 0);
  timers.set(++lastId, { due: Date.now() + wait, run, every: repeat ? Math.max(wait, 1) : undefined });
  return lastId;
}

/** @param {number} id */
export function stopTimer(id) {
  timers.delete(id);
}

export function runDueTimers() {
  const now = Date.now();
  for (const [id, timer] of [...timers].filter(([, { due }]) => due <= now).sort((a, b) => a[1].due - b[1].due)) {
    if (timer.every) timer.due = now + timer.every;
    else timers.delete(id);
    Promise.resolve().then(timer.run);
  }
}

/** Milliseconds until the next timer, or a minute. */
export function timeToNextTimer() {
  return Math.max(
    [...timers.values()].reduce((soonest, { due }) => Math.min(soonest, due - Date.now()), 60_000),
    0,
  );
}

export function isBusy() {
  return calls.size > 0 || [...timers.values()].some((timer) => !timer.every);
}

/** @param {number} delay @returns {Promise<void>} */
export function sleep(delay) {
  return new Promise((resolve) => startTimer(resolve, delay));
}

export const timeouts = { action: 10_000, navigation: 30_000, expect: 5_000 };

/** A timeout of 0 means none; the script's own limit still holds. @param {any} options @param {number} fallback */
export function timeoutOf(options, fallback = timeouts.action) {
  return Number(options?.timeout ?? fallback) || 3_600_000;
}

/**
 * Repeats an attempt until it has nothing to wait for.
 * @param {string} what @param {any} options @param {() => Promise<{ value?: any, wait?: string }>} attempt
 */
export async function retry(what, options, attempt) {
  const timeout = timeoutOf(options);
  const deadline = Date.now() + timeout;
  for (let pause = 10; ; pause = Math.min(pause * 2, 100)) {
    const { value, wait } = await attempt().catch((error) => {
      if (error.kind === "navigated") return { value: undefined, wait: "the page is navigating" };
      throw Object.assign(error, { message: `${what}: ${error.message}` });
    });
    if (!wait) return value;
    if (Date.now() >= deadline) throw new TimeoutError(`${what}: Timeout ${timeout}ms exceeded: ${wait}`);
    await sleep(Math.min(pause, deadline - Date.now()));
  }
}

/**
 * Makes a member that does not exist answer with those that do.
 * @param {string} name What to call an object that has no `_kind`.
 * @param {object} base The last link of the prototype chain.
 */
export function explainMissing(name, base) {
  const hidden = typeof base === "function" ? /^(length|name|prototype)$/ : /^_|^constructor$/;
  const probed = ["then", "toJSON", "nodeType", "applyVariant"];
  /** @type {ProxyHandler<object>} */
  const handler = {
    get(plain, key, receiver) {
      if (typeof key === "symbol" || key in plain || probed.includes(key) || key.startsWith("_")) {
        return Reflect.get(plain, key, receiver);
      }
      const members = new Set();
      for (let at = receiver; at !== end; at = Object.getPrototypeOf(at)) {
        for (const member of Object.getOwnPropertyNames(at)) if (!hidden.test(member)) members.add(member);
      }
      const kind = receiver._kind ?? name;
      throw new TypeError(`${kind}.${key} does not exist here. ${kind} has: ${[...members].sort().join(", ")}.`);
    },
  };
  const end = new Proxy(typeof base === "function" ? Object.create(Function.prototype) : {}, handler);
  Object.setPrototypeOf(base, end);
}

/** Adds methods that differ only by name. @param {object} target @param {string} names @param {(name: string) => Function} make */
export function addMethods(target, names, make) {
  for (const name of names.trim().split(/\s+/)) {
    Object.defineProperty(target, name, { value: make(name), writable: true, configurable: true });
  }
}
