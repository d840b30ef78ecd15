// Finds the elements that a locator's steps lead to.

import { matches } from "../values.js";
import { ARIA_STATES, isAriaHidden, labelsOf, nameOf, roleOf } from "./aria.js";
import {
  among,
  containingText,
  inOrder,
  literal,
  queryCss,
  smallestWithText,
  splitOutside,
  withOwnText,
} from "./css.js";
import { elementWithKey } from "./references.js";
import { deepQuery, isVisible } from "./tree.js";

/** @typedef {import("./tree.js").Scope} Scope */
/** @typedef {[kind: string, ...args: any[]]} Step */

/** @param {Scope[]} scopes @param {(scope: Scope) => Element[]} find */
const inEach = (scopes, find) => [...new Set(scopes.flatMap(find))];
/** @param {Scope[]} scopes @param {import("./css.js").Test} test */
const descendants = (scopes, test, css = "*") => inEach(scopes, (scope) => deepQuery(scope, css).filter(test));
/** Text is also looked for in the scope itself. @param {Scope[]} scopes @param {import("./css.js").Test} test */
const withSelf = (scopes, test) =>
  inEach(scopes, (scope) => [...(scope instanceof Element ? [scope] : []), ...deepQuery(scope, "*")].filter(test));

/** Each step takes the elements so far. @type {Record<string, (found: any[], ...args: any[]) => Element[]>} */
const STEPS = {
  selector: (found, selector) => {
    try {
      return follow(
        found,
        splitOutside(selector, />>+/y).map((part) => parsePart(part.text.trim())),
      );
    } catch (error) {
      if (/** @type {Error} */ (error).name !== "SyntaxError") throw error;
      const kinds = "CSS (with :has-text() and :visible), text=, role= or xpath=";
      throw new Error(`${JSON.stringify(selector)} is not a valid selector. Use ${kinds}.`, { cause: error });
    }
  },
  css: (found, css) => inEach(found, (scope) => queryCss(scope, css)),
  xpath: (found, path) =>
    inEach(found, (scope) => {
      const relative = scope !== document && path.startsWith("/") ? `.${path}` : path;
      const result = document.evaluate(relative, scope, null, XPathResult.ORDERED_NODE_SNAPSHOT_TYPE);
      const nodes = [...Array(result.snapshotLength).keys()].map((index) => result.snapshotItem(index));
      return nodes.filter((node) => node instanceof Element);
    }),
  text: (found, pattern, exact) => withSelf(found, smallestWithText(pattern, exact)),
  ownText: (found, text) => withSelf(found, withOwnText(text)),
  label: (found, pattern, exact) =>
    descendants(found, (element) => labelsOf(element).some((label) => matches(label, pattern, exact))),
  attribute: (found, name, pattern, exact) =>
    descendants(found, (element) => matches(element.getAttribute(name) ?? "", pattern, exact), `[${name}]`),
  role: (found, role, options) =>
    descendants(
      found,
      (element) =>
        roleOf(element) === role.toLowerCase() &&
        Object.keys(ARIA_STATES).every(
          (key) => options[key] === undefined || ARIA_STATES[key](element) === options[key],
        ) &&
        (options.includeHidden || !isAriaHidden(element)) &&
        (options.name === undefined || matches(nameOf(element), options.name, options.exact)),
    ),
  nth: (found, index) => (found.at(index) ? [found.at(index)] : []),
  visible: (found, wanted) => found.filter((element) => isVisible(element) === wanted),
  hasText: (found, pattern) => found.filter(containingText(pattern)),
  hasNotText: (found, pattern) => without(found, STEPS.hasText(found, pattern)),
  has: (found, steps) => found.filter((element) => follow([element], steps).length),
  hasNot: (found, steps) => without(found, STEPS.has(found, steps)),
  within: (found, steps) => inEach(found, (scope) => follow([scope], steps)),
  and: (found, steps) => found.filter(among(locate(steps))),
  or: (found, steps) => inOrder([...found, ...locate(steps)]),
  reference: (_, key, message) => [elementWithKey(key, message)],
  held: (_, element) => [element],
};

/** @param {Element[]} found @param {Element[]} unwanted */
function without(found, unwanted) {
  const isUnwanted = among(unwanted);
  return found.filter((element) => !isUnwanted(element));
}

/** @param {string} part What stands between two `>>`. @returns {Step} */
function parsePart(part) {
  if (/^\(*\/|^\.\.|^\.\//.test(part)) return ["xpath", part];
  const [, engine, body] = /^([\w-]+)\s*=(.*)$/s.exec(part) ?? ["", /^["']/.test(part) ? "text" : "css", part];
  if (engine === "css" || engine === "xpath") return [engine, body];
  if (engine === "nth") return [engine, Number(body)];
  if (engine === "visible") return [engine, body.trim() === "true"];
  if (engine === "role") return parseRole(body);
  const { pattern, quoted } = literal(body);
  if (engine === "text") return [quoted ? "ownText" : "text", pattern];
  if (/^(id|data-test(-?id)?)$/.test(engine)) return ["attribute", engine, pattern, true];
  throw new SyntaxError(`there is no selector engine ${engine}`);
}

/** @param {string} body Such as `button[name="Save"][pressed]`. @returns {Step} */
function parseRole(body) {
  /** @type {Record<string, unknown>} */
  const options = {};
  for (const [, key, value = "true"] of body.matchAll(/\[\s*([\w-]+)\s*(?:=((?:"[^"]*"|'[^']*'|[^\]])*))?\]/g)) {
    if (key === "name") Object.assign(options, { name: literal(value).pattern, exact: /["']$/.test(value) });
    else options[key === "include-hidden" ? "includeHidden" : key] = JSON.parse(value);
  }
  return ["role", body.split("[")[0].trim(), options];
}

/** @param {any[]} found @param {Step[]} steps @returns {Element[]} */
function follow(found, steps) {
  for (const [kind, ...args] of steps) found = STEPS[kind](found, ...args);
  return found;
}

/** @param {Step[]} steps */
export function locate(steps) {
  return follow([document], steps);
}
