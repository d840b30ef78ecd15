// Runs in a page that shows a draft variant. The exported function is sent as one expression.

export function faults() {
  const entries = /** @type {any} */ (window)[Symbol.for("errand.variants")]?.values() ?? [];
  const state = [...entries].find((entry) => entry.settings.draft)?.state();
  if (!state) return null;
  // A state such as :hover, or a part such as ::before, is judged by the element that would have it.
  const passing =
    /::[\w-]+(\([^)]*\))?(:[\w-]+)*|(?<!\\):(hover|active|focus(-\w+)?|visited|target|checked|disabled|invalid)\b/g;
  const isLive = (/** @type {string} */ selector) => {
    try {
      return document.querySelector(selector.replace(passing, ":where(*)")) ?? document.querySelector(selector);
    } catch {
      // What is left of it is no selector, so nothing can be said against it.
      return true;
    }
  };
  /** @param {CSSRuleList} rules @param {string} [parent] @returns {string[]} */
  const deadIn = (rules, parent) =>
    [...rules].flatMap((rule) => {
      if (!(rule instanceof CSSStyleRule)) return rule instanceof CSSGroupingRule ? deadIn(rule.cssRules, parent) : [];
      const whole = parent ? rule.selectorText.replaceAll("&", `:is(${parent})`) : rule.selectorText;
      return isLive(whole) ? deadIn(rule.cssRules, whole) : [whole];
    });
  const deadSelectors = [...new Set([...deadIn(state.sheet.cssRules), ...state.dead])].slice(0, 30);
  return { deadSelectors: deadSelectors.map((text) => text.slice(0, 200)), error: state.error?.slice(0, 500) ?? null };
}
