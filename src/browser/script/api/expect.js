// Assertions. Those about a page or a locator keep trying until they hold.

import { matches, normalizeSpace } from "../../values.js";
import { written } from "./finder.js";
import { addMethods, explainMissing, retry, timeoutOf, timeouts } from "./host.js";
import { Locator } from "./locator.js";
import { explained, urlMatches } from "./network.js";
import { Page } from "./page.js";

/** @param {any} a @param {any} b @param {boolean} [partly] Whether `a` may have more keys. @returns {boolean} */
function isEqual(a, b, partly) {
  if (typeof a !== "object" || typeof b !== "object" || !a || !b) return Object.is(a, b);
  if (a instanceof Date || a instanceof RegExp) return String(a.valueOf()) === String(b.valueOf());
  if (a instanceof Map || a instanceof Set)
    return b instanceof a.constructor && isEqual([...a], [.../** @type {any} */ (b)]);
  if (Array.isArray(a) !== Array.isArray(b) || (Array.isArray(a) && a.length !== b.length)) return false;
  return Object.keys(partly ? b : { ...a, ...b }).every((key) => isEqual(a[key], b[key], partly));
}

/** @type {Record<string, (actual: any, ...expected: any[]) => boolean>} */
const VALUE_MATCHERS = {
  toBe: Object.is,
  toEqual: (actual, expected) => isEqual(actual, expected),
  toStrictEqual: (actual, expected) => isEqual(actual, expected),
  toMatchObject: (actual, expected) => isEqual(actual, expected, true),
  toBeTruthy: (actual) => !!actual,
  toBeFalsy: (actual) => !actual,
  toBeNull: (actual) => actual === null,
  toBeDefined: (actual) => actual !== undefined,
  toBeUndefined: (actual) => actual === undefined,
  toBeGreaterThan: (actual, bound) => actual > bound,
  toBeGreaterThanOrEqual: (actual, bound) => actual >= bound,
  toBeLessThan: (actual, bound) => actual < bound,
  toBeLessThanOrEqual: (actual, bound) => actual <= bound,
  toBeCloseTo: (actual, expected, digits = 2) => Math.abs(actual - expected) < 10 ** -digits / 2,
  toContain: (actual, part) => (typeof actual === "string" ? actual : [...actual]).includes(part),
  toContainEqual: (actual, part) => [...actual].some((item) => isEqual(item, part)),
  toBeInstanceOf: (actual, kind) => actual instanceof kind,
  toBeNaN: Number.isNaN,
  toHaveProperty(actual, path, ...expected) {
    const keys = Array.isArray(path) ? path : path.match(/[^.[\]]+/g);
    const value = keys.reduce((/** @type {any} */ at, /** @type {string} */ key) => at?.[key], actual);
    return expected.length ? isEqual(value, expected[0]) : value !== undefined;
  },
  toHaveLength: (actual, length) => actual.length === length,
  toMatch: (actual, pattern) => (typeof pattern === "string" ? actual.includes(pattern) : actual.search(pattern) >= 0),
};

/** @typedef {{ holds: boolean, actual: unknown, missing?: boolean }} Finding */
/** @typedef {(subject: any, ...expected: any[]) => Promise<Finding>} Check */

/** @param {any} actual @param {any} expected */
const fits = (actual, expected) =>
  actual !== null && (expected instanceof RegExp ? actual.search(expected) >= 0 : actual === expected);

/** Judges one element. Without it, neither the assertion nor its opposite holds.
 * @param {Locator} locator @param {string[]} what @param {(actual: any) => boolean} judge @returns {Promise<Finding>} */
async function judged(locator, what, judge) {
  const { value, wait } = await locator._inFrame((frame, steps) => frame._ask("act", steps, "read", ...what));
  return wait ? { holds: false, actual: wait, missing: true } : { holds: judge(value), actual: value };
}

/** @param {string} what @param {boolean} wanted @returns {Check} */
const hasState = (what, wanted) => (locator) => judged(locator, [what], (actual) => actual === wanted);

/** As `hasState`, for states that a missing element simply lacks. @param {string} what @param {boolean} wanted @returns {Check} */
const mayHaveState = (what, wanted) => async (locator) => {
  const { value = false } = await locator._inFrame((/** @type {any} */ frame, /** @type {any} */ steps) =>
    frame._ask("readIfAny", steps, what),
  );
  return { holds: value === wanted, actual: value ? what : `not ${what}` };
};

/** @param {boolean} whole @returns {Check} */
const hasText = (whole) => async (locator, expected, options) => {
  /** @type {(text: string) => string} */
  const cased = (text) => (options?.ignoreCase ? normalizeSpace(text).toLowerCase() : normalizeSpace(text));
  /** @type {(text: string, want: any) => boolean} */
  const is = (text, want) =>
    want instanceof RegExp
      ? matches(text, want)
      : whole
        ? cased(text) === cased(want)
        : cased(text).includes(cased(want));
  const what = options?.useInnerText ? "innerText" : "text";
  if (!Array.isArray(expected)) return judged(locator, [what], (text) => is(text, expected));
  /** @type {string[]} */
  const texts = await locator._now("expect", [], "readAll", what);
  const matched = texts.reduce(
    (count, text) => count + Number(count < expected.length && is(text, expected[count])),
    0,
  );
  return { holds: matched === expected.length && (!whole || texts.length === matched), actual: texts };
};

/** @type {Record<string, Check>} */
const LOCATOR_MATCHERS = {
  toBeVisible: mayHaveState("visible", true),
  toBeHidden: mayHaveState("visible", false),
  toBeAttached: mayHaveState("attached", true),
  toBeInViewport: mayHaveState("inViewport", true),
  toBeEnabled: hasState("disabled", false),
  toBeDisabled: hasState("disabled", true),
  toBeEditable: hasState("editable", true),
  toBeFocused: hasState("focused", true),
  toBeChecked: (locator, options) => hasState("checked", options?.checked ?? true)(locator),
  toBeEmpty: (locator) => judged(locator, ["content"], (actual) => !actual),
  toHaveText: hasText(true),
  toContainText: hasText(false),
  toHaveValue: (locator, value) => judged(locator, ["value"], (actual) => fits(actual, value)),
  toHaveId: (locator, id) => judged(locator, ["attribute", "id"], (actual) => fits(actual, id)),
  toHaveClass: (locator, names) => judged(locator, ["attribute", "class"], (actual) => fits(actual ?? "", names)),
  toContainClass: (locator, /** @type {string} */ names) =>
    judged(locator, ["attribute", "class"], (actual) =>
      names.split(" ").every((name) => actual?.split(/\s+/).includes(name)),
    ),
  toHaveAccessibleName: (locator, name) => judged(locator, ["name"], (actual) => fits(actual, name)),
  toHaveCSS: (locator, name, value) => judged(locator, ["style", name], (actual) => fits(actual, value)),
  toHaveAttribute: (locator, name, value) =>
    judged(locator, ["attribute", name], (actual) =>
      fits(actual, typeof value === "string" || value instanceof RegExp ? value : /^/),
    ),
  async toHaveCount(locator, count) {
    const actual = await locator.count();
    return { holds: actual === count, actual };
  },
};

/** @type {Record<string, Check>} */
const PAGE_MATCHERS = {
  toHaveURL: async (page, url) => ({ holds: urlMatches(page.url(), url), actual: page.url() }),
  async toHaveTitle(page, title) {
    const actual = await page.title();
    return { holds: fits(actual, title), actual };
  },
};

/** @type {Record<string, Check>} */
const FUNCTION_MATCHERS = {
  async toPass(attempt) {
    try {
      await attempt();
      return { holds: true, actual: "no error" };
    } catch (error) {
      return { holds: false, actual: String(error) };
    }
  },
};

/** The value matchers, on what a function gives each time. @type {Record<string, Check>} */
const POLLING_MATCHERS = {};
addMethods(POLLING_MATCHERS, Object.keys(VALUE_MATCHERS).join(" "), (name) => {
  /** @type {Check} */
  const check = async (read, ...expected) => {
    const actual = await read();
    return { holds: VALUE_MATCHERS[name](actual, ...expected), actual };
  };
  return check;
});

/** @typedef {{ checks?: Record<string, Check>, message?: string, timeout?: number }} Manner Without `checks`, at once. */

/** @param {any} subject @param {boolean} negated @param {Manner} manner */
function matchersFor(subject, negated, { checks, message, timeout }) {
  const matchers = {};
  addMethods(
    matchers,
    Object.getOwnPropertyNames(checks ?? VALUE_MATCHERS).join(" "),
    (name) =>
      (/** @type {any[]} */ ...expected) => {
        const claim = () => {
          const shown = subject instanceof Page ? "page" : typeof subject === "function" ? "…" : written(subject);
          return `${message ? `${message}: ` : ""}expect(${shown}).${negated ? "not." : ""}${name}(${expected.map(written).join(", ")})`;
        };
        if (!checks) {
          if (VALUE_MATCHERS[name](subject, ...expected) === negated) throw new Error(`${claim()} failed`);
          return undefined;
        }
        return retry(claim(), { timeout: timeout ?? timeoutOf(expected.at(-1), timeouts.expect) }, async () => {
          const { holds, actual, missing } = await checks[name](subject, ...expected);
          return missing ? { wait: String(actual) } : holds === negated ? { wait: `received ${written(actual)}` } : {};
        });
      },
  );
  return explained("expect(…)", matchers);
}

/** @param {unknown} subject @param {Manner} manner */
function assertion(subject, manner) {
  return Object.defineProperty(matchersFor(subject, false, manner), "not", {
    get: () => matchersFor(subject, true, manner),
  });
}

/** @param {unknown} subject @param {string} [message] */
export function expect(subject, message) {
  if (subject instanceof Promise) throw new TypeError("expect was given a promise. Write expect(await …).");
  if (subject instanceof Locator) return assertion(subject, { message, checks: LOCATOR_MATCHERS });
  if (subject instanceof Page) return assertion(subject, { message, checks: PAGE_MATCHERS });
  return assertion(subject, { message, checks: typeof subject === "function" ? FUNCTION_MATCHERS : undefined });
}

/** Ends the script as any other does. @param {unknown} subject @param {string} [message] */
expect.soft = (subject, message) => expect(subject, message);
/** @param {() => unknown} read @param {{ message?: string, timeout?: number }} [options] */
expect.poll = (read, options) => assertion(read, { ...options, checks: POLLING_MATCHERS });
explainMissing("expect", expect);
