// Sets up a script's globals, runs it, and reports how it ended.

import { decode, encode } from "../../values.js";
import { isListening } from "./events.js";
import { expect } from "./expect.js";
import { ask, call, connect, deliver, isBusy, runDueTimers, startTimer, stopTimer, timeToNextTimer } from "./host.js";
import { explained } from "./network.js";
import { BrowserContext } from "./page.js";
import { Secret } from "./secret.js";
import { runTests, test } from "./test.js";
import { ScriptSearchParams, ScriptUrl } from "./url.js";

const WHAT_THERE_IS = "This is not Node. The script has page, context, expect, test and console.";

/** A value as the model reads it. @param {unknown} value */
function show(value) {
  if (typeof value === "string") return value;
  /** @type {unknown[]} */
  const ancestors = [];
  const json = JSON.stringify(value, function (_, item) {
    if (typeof item === "bigint" || item instanceof Error || item instanceof RegExp) return String(item);
    if (typeof item === "number" && !Number.isFinite(item)) return String(item);
    if (typeof item !== "object" || !item) return item;
    if (item instanceof Promise) return "[a promise that was not awaited]";
    if (typeof item._kind === "string") return `[${item._kind}${item._written ? ` ${item._written}` : ""}]`;
    ancestors.length = ancestors.indexOf(this) + 1;
    if (ancestors.includes(item)) return "[Circular]";
    const plain = item instanceof Map ? Object.fromEntries(item) : item instanceof Set ? [...item] : item;
    ancestors.push(item, plain);
    return plain;
  });
  return json ?? String(value);
}

/** @param {any} error */
function explain(error) {
  if (!(error instanceof Error))
    return error === null ? "The script ran out of memory." : `The script threw ${show(error)}`;
  // The function that wraps the script takes two lines.
  const line = Number(/<input>:(\d+)/.exec(error.stack ?? "")?.[1]) - 2;
  return `${error.name}: ${error.message}${line > 0 ? ` (line ${line})` : ""}`;
}

/** A line that asks Playwright Test for what the script already has. */
const TEST_IMPORT =
  /^[ \t]*(import|const|let|var)\s*\{[\w\s,]*\}\s*(from|=\s*require\()\s*["']@?playwright\/test["']\)?;?/gm;

/** Takes a function body, one expression or a whole function, in a code fence or not. @param {string} code */
function compile(code) {
  const AsyncFunction = /** @type {FunctionConstructor} */ ((async () => {}).constructor);
  const body = code
    .replace(/^\s*```\w*\r?\n([\s\S]*)```\s*$/, "$1")
    .replace(TEST_IMPORT, (line) => line.replace(/./g, ""));
  try {
    return AsyncFunction(`return (${body.replace(/;\s*$/, "")}\n)`);
  } catch {
    try {
      return AsyncFunction(body);
    } catch (error) {
      if (!/^\s*(import|export)\s/m.test(body)) throw error;
      throw new SyntaxError(`import and export do not exist here. ${WHAT_THERE_IS}`, { cause: error });
    }
  }
}

/** @param {unknown[]} values */
function print(...values) {
  ask("print", { line: values.map(show).join(" ") });
}

/** @param {BrowserContext} context @param {any} page */
function defineGlobals(context, page) {
  /** @type {(repeat: boolean) => Function} */
  const timer =
    (repeat) =>
    (/** @type {Function} */ run, /** @type {number} */ delay, /** @type {unknown[]} */ ...args) =>
      startTimer(() => run(...args), delay, repeat);
  Object.assign(globalThis, {
    page,
    context,
    expect,
    test,
    secret: (/** @type {string} */ name) => new Secret(name),
    console: explained(
      "console",
      Object.fromEntries(["log", "info", "warn", "error", "debug", "table", "dir"].map((level) => [level, print])),
    ),
    structuredClone: (/** @type {unknown} */ value) => decode(encode(value)),
    setTimeout: timer(false),
    setInterval: timer(true),
    clearTimeout: stopTimer,
    clearInterval: stopTimer,
    URL: ScriptUrl,
    URLSearchParams: ScriptSearchParams,
  });
  const hints = {
    "document window location navigator localStorage getComputedStyle fetch Intl TextEncoder TextDecoder":
      "Use it inside page.evaluate(() => …).",
    "require process browser chromium Buffer": WHAT_THERE_IS,
  };
  for (const [names, hint] of Object.entries(hints)) {
    for (const name of names.split(" ")) {
      const get = () => {
        throw new ReferenceError(`${name} is not defined. ${hint}`);
      };
      Object.defineProperty(globalThis, name, { get, configurable: true });
    }
  }
}

/**
 * The server drives the script through the object returned.
 * @param {import("./host.js").Host} host @param {string} pageId @param {boolean} mayApplyVariant
 */
export function entry(host, pageId, mayApplyVariant) {
  connect(host);
  const context = new BrowserContext();
  const page = context._pageWithId(pageId);
  if (mayApplyVariant)
    Object.assign(page, { applyVariant: (/** @type {unknown[]} */ ...args) => call("applyVariant", { args }) });
  defineGlobals(context, page);

  /** @type {Map<unknown, unknown>} */
  const unhandled = new Map();
  /** @type {{ value?: string, error?: string } | undefined} */
  let ending;
  const run = async (/** @type {string} */ code) => {
    const fixtures = { page, context, expect };
    let value = await compile(code)();
    if (typeof value === "function") value = await value(/^[^(]*\(\s*\{/.test(String(value)) ? fixtures : page);
    await runTests(fixtures, print);
    return value === undefined ? {} : { value: show(value).toWellFormed() };
  };

  return {
    start: (/** @type {string} */ code) =>
      void run(code).then(
        (result) => (ending = result),
        (error) => (ending = { error: explain(error).toWellFormed() }),
      ),
    deliver,
    runDueTimers,
    timeToNextTimer,
    dispatch: (/** @type {string} */ event) => void context._dispatch(JSON.parse(event)),
    /** @param {unknown} promise @param {unknown} reason @param {boolean} handled */
    rejected: (promise, reason, handled) => void (handled ? unhandled.delete(promise) : unhandled.set(promise, reason)),
    /** How the script ended, or nothing while it goes on. One that returns nothing also finishes what it did not await. */
    ending() {
      if (ending?.value !== undefined || ending?.error) {
        // A listener that threw may be why the value is empty.
        for (const error of [...new Set([...unhandled.values()].map(explain))].slice(0, 5)) print(`Uncaught ${error}`);
        return JSON.stringify(ending);
      }
      if (ending && unhandled.size)
        return JSON.stringify({ error: explain([...unhandled.values()][0]).toWellFormed() });
      if (isBusy()) return undefined;
      if (ending) return "{}";
      return isListening() || timeToNextTimer() < 60_000
        ? undefined
        : JSON.stringify({ error: "The script awaits a promise that nothing will settle." });
    },
  };
}
