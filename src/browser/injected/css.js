// CSS whose combinators cross open shadow roots, with pseudo-classes for text and visibility.

import { matches } from "../values.js";
import { NON_CONTENT, deepQuery, isVisible, parentOf, textReader } from "./tree.js";

/** @typedef {import("./tree.js").Scope} Scope */
/** @typedef {(element: Element) => boolean} Test */

const OWN_PSEUDO = /:(has-text|contains|text|text-is|text-matches|nth-match)\(|:visible\b/;

/**
 * Splits before each match of `separator` that is outside quotes and brackets.
 * @param {string} text @param {RegExp} separator Sticky.
 * @returns {{ lead: string, text: string }[]} Each piece, with the separator that came before it.
 */
export function splitOutside(text, separator) {
  const pieces = [{ lead: "", text: "" }];
  let [depth, quote] = [0, ""];
  for (let at = 0; at < text.length; at++) {
    const piece = pieces[pieces.length - 1];
    separator.lastIndex = at;
    const lead = depth || quote ? undefined : separator.exec(text)?.[0];
    if (lead) {
      pieces.push({ lead, text: "" });
      at += lead.length - 1;
      continue;
    }
    const char = /^\\([0-9a-f]{1,6} ?|.)/i.exec(text.slice(at, at + 8))?.[0] ?? text[at];
    // In `text=Don't go`, punctuation is only text.
    const prose = /^\s*text\s*=\s*[^\s"'/]/.test(piece.text);
    if (quote) quote = char === quote ? "" : quote;
    else if (!prose && `"'`.includes(char)) quote = char;
    else if (!prose) depth += Number("([".includes(char)) - Number(")]".includes(char));
    piece.text += char;
    at += char.length - 1;
  }
  return pieces;
}

/** A selector's literal: quoted or bare text, or `/expression/flags`. @param {string} source */
export function literal(source) {
  const text = source.trim();
  const expression = /^\/(.+)\/([a-z]*)$/s.exec(text);
  if (expression) return { pattern: new RegExp(expression[1], expression[2]), quoted: false };
  const quoted = /^(["'])(.*)\1[is]?$/s.exec(text);
  return { pattern: quoted ? quoted[2].replace(/\\(.)/g, "$1") : text, quoted: !!quoted };
}

/**
 * Passes the smallest elements whose text matches.
 * @param {import("../values.js").Pattern} pattern @param {boolean} [exact] @returns {Test}
 */
export function smallestWithText(pattern, exact) {
  const read = textReader();
  /** @type {Test} */
  const has = (element) => !NON_CONTENT.has(element.localName) && matches(read(element), pattern, exact);
  return (element) =>
    has(element) &&
    !element.closest("head") &&
    ![...element.children, ...(element.shadowRoot?.children ?? [])].some(has);
}

/** Passes elements that have the text as their whole text or as a text node. @param {any} text @returns {Test} */
export function withOwnText(text) {
  const whole = smallestWithText(text, true);
  /** @type {(node: Node) => boolean} */
  const isIt = (node) => node.nodeType === 3 && matches(node.nodeValue ?? "", text, true);
  return (element) => whole(element) || (!element.closest("head, script, style") && [...element.childNodes].some(isIt));
}

/** @param {import("../values.js").Pattern} pattern @returns {Test} */
export function containingText(pattern) {
  const read = textReader();
  return (element) => matches(read(element), pattern);
}

/** @param {Element[]} elements @returns {Test} */
export function among(elements) {
  const set = new Set(elements);
  return (element) => set.has(element);
}

/** The test for a pseudo-class that the browser cannot match itself.
 * @param {string} name @param {string} argument @returns {Test | undefined} */
function pseudoTest(name, argument) {
  const list = () => splitOutside(argument, /,/y).map((piece) => piece.text);
  if (name === "visible") return isVisible;
  if (name === "has-text" || name === "contains") return containingText(literal(argument).pattern);
  if (name === "text") return smallestWithText(literal(argument).pattern);
  if (name === "text-is") return withOwnText(literal(argument).pattern);
  if (name === "text-matches") {
    const [source, flags] = list().map((text) => String(literal(text).pattern));
    return smallestWithText(new RegExp(source, flags));
  }
  if (name === "nth-match") {
    const place = Number(list().at(-1));
    return among(queryCss(document, list().slice(0, -1).join(",")).slice(place - 1, place));
  }
  if (!["has", "not", "is", "where"].includes(name) || !OWN_PSEUDO.test(argument)) return undefined;
  if (name === "has") return (element) => queryCss(element, argument).length > 0;
  const listed = among(queryCss(document, argument));
  return name === "not" ? (element) => !listed(element) : listed;
}

/** @param {string} source One compound, such as `a.cta:visible`. */
function parseCompound(source) {
  /** @type {Test[]} */
  const tests = [];
  let native = "";
  for (const { lead, text } of splitOutside(source, /[:.#]/y)) {
    const pseudo = lead === ":" ? /^([\w-]+)(?:\((.*)\))?(\[.*)?$/s.exec(text) : null;
    const test = pseudo && pseudoTest(pseudo[1], pseudo[2] ?? "");
    if (test) tests.push(test);
    native += test ? (pseudo[3] ?? "") : lead + text;
  }
  return { native: native || "*", tests };
}

/** @param {Element} element @param {string} combinator @param {Set<Scope>} before */
function follows(element, combinator, before) {
  /** @type {(at: Element) => Element | null} */
  const step = combinator === "+" || combinator === "~" ? (at) => at.previousElementSibling : parentOf;
  for (let at = step(element); at; at = step(at)) {
    if (before.has(at)) return true;
    if (combinator === ">" || combinator === "+") break;
  }
  return false;
}

/** @param {Scope} scope @param {string} source A selector without commas. */
function queryChain(scope, source) {
  const [first, ...rest] = splitOutside(source.trim(), /\s*[>+~]\s*|\s+/y);
  /** @type {(root: Scope, text: string, related: Test) => Element[]} */
  const find = (root, text, related) => {
    if (!text) throw new SyntaxError("a combinator has nothing after it");
    const { native, tests } = parseCompound(text);
    return deepQuery(root, native).filter((element) => related(element) && tests.every((test) => test(element)));
  };
  const anchored = first.text === ":scope" || (!first.text && rest.length > 0);
  const self = scope instanceof Element ? scope : document.documentElement;
  const root = anchored && /[+~]/.test(rest[0]?.lead ?? "") ? (parentOf(self) ?? scope) : scope;
  let found = anchored ? [self] : find(root, first.text, () => true);
  for (const { lead, text } of rest) {
    const before = new Set(found);
    found = find(root, text, (element) => follows(element, lead.trim(), before));
  }
  return found;
}

/** Each element once, in document order. @param {Element[]} elements */
export function inOrder(elements) {
  return elements.length > 1 ? deepQuery(document, "*").filter(among(elements)) : elements;
}

/** @param {Scope} scope @param {string} css @returns {Element[]} */
export function queryCss(scope, css) {
  const lists = splitOutside(css, /,/y).map(({ text }) => queryChain(scope, text));
  return lists.length === 1 ? lists[0] : inOrder(lists.flat());
}
