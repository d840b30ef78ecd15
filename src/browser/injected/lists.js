// The markers of list items, CSS counters, and lists that render only some of their rows.

import { renderedChildren } from "./tree.js";

/** @typedef {CSSStyleDeclaration} Styles */
/** @typedef {{ value: number, parent: Element | null }} Counter It lasts until `parent` ends. */

const ALPHABETS = { latin: "abcdefghijklmnopqrstuvwxyz", greek: "αβγδεζηθικλμνξοπρστυφχψω" };
const ROMAN = { m: 1000, cm: 900, d: 500, cd: 400, c: 100, xc: 90, l: 50, xl: 40, x: 10, ix: 9, v: 5, iv: 4, i: 1 };
const BULLETS = /^(disc|circle|square|disclosure)/;
/** A string, or a counter with its name, separator and style. An address matches too, so that it is passed over. */
const CONTENT_PART =
  /url\(".*?"\)|"((?:[^"\\]|\\.)*)"|counters?\(([^,)]+)(?:, "((?:[^"\\]|\\.)*)")?(?:, ([^)]+))?\)|\//g;

/** @param {number} number @param {string} type A counter style. One that is not known gives digits. */
function numeral(number, type) {
  if (type === "none") return "";
  if (BULLETS.test(type)) return "-";
  let [rest, letters] = [number, ""];
  if (/-(alpha|latin|greek)$/.test(type)) {
    const alphabet = type.endsWith("greek") ? ALPHABETS.greek : ALPHABETS.latin;
    for (; rest-- > 0; rest = Math.floor(rest / alphabet.length)) letters = alphabet[rest % alphabet.length] + letters;
  } else if (type.endsWith("-roman") && number < 4000) {
    for (const [letter, value] of Object.entries(ROMAN)) for (; rest >= value; rest -= value) letters += letter;
  }
  const written = letters || String(number).padStart(type === "decimal-leading-zero" ? 2 : 1, "0");
  return type.startsWith("upper") ? written.toUpperCase() : written;
}

/** @param {string} content @param {(name: string) => number[]} valuesOf A counter's values, outermost first. */
function contentText(content, valuesOf) {
  let text = "";
  for (const [part, string, name, separator, type = "decimal"] of content.matchAll(CONTENT_PART)) {
    // What follows is for screen readers.
    if (part === "/") break;
    const values = name ? valuesOf(name).slice(separator === undefined ? -1 : 0) : [];
    text += string ?? values.map((value) => numeral(value, type)).join(separator);
  }
  return text.replace(/\\a ?/g, " ").replace(/\\(.)/g, "$1");
}

/** The text of each pseudo-element that shows a counter. The browser tells only the rules, so they are run again. */
function countDocument() {
  /** @type {Map<Element, Record<string, string>>} */
  const texts = new Map();
  /** @type {Map<string, Counter[]>} */
  const counters = new Map();
  /** @type {(name: string, value: number, parent: Element | null) => Counter} */
  const create = (name, value, parent) => {
    const [outer, counter] = [(counters.get(name) ?? []).filter((other) => other.parent !== parent), { value, parent }];
    counters.set(name, [...outer, counter]);
    return counter;
  };
  /** @type {(list: string) => [string, number][]} */
  const pairs = (list) =>
    list === "none" ? [] : [...list.matchAll(/(\S+) (-?\d+)/g)].map(([, name, value]) => [name, Number(value)]);
  /** @type {(name: string, parent: Element | null) => Counter} */
  const innermost = (name, parent) => counters.get(name)?.at(-1) ?? create(name, 0, parent);
  /** @type {(style: Styles, parent: Element | null, element?: Element) => void} */
  const apply = (style, parent, element) => {
    for (const [name, value] of pairs(style.counterReset)) {
      // A counter inside another of its name does not reach its element's siblings.
      const isNested = counters.get(name)?.some((other) => other.parent !== parent);
      create(name, value, (isNested && element) || parent);
    }
    for (const [name, step] of pairs(style.counterIncrement)) innermost(name, parent).value += step;
    for (const [name, value] of pairs(style.counterSet)) innermost(name, parent).value = value;
  };
  /** @type {(element: Element, pseudo: string) => void} */
  const generate = (element, pseudo) => {
    const style = getComputedStyle(element, pseudo);
    const { content } = style;
    if (content === "none" || content === "normal" || style.display === "none") return;
    apply(style, element);
    const text = contentText(content, (name) => counters.get(name)?.map(({ value }) => value) ?? [0]);
    texts.set(element, { ...texts.get(element), [pseudo]: text });
  };
  /** @type {(element: Element, parent: Element | null) => void} */
  const visit = (element, parent) => {
    const style = getComputedStyle(element);
    const { display } = style;
    if (display === "none") return;
    apply(style, parent, element);
    if (display === "list-item") {
      create("list-item", itemNumber(element), parent);
      generate(element, "::marker");
    }
    generate(element, "::before");
    for (const child of renderedChildren(element)) if (child instanceof Element) visit(child, element);
    generate(element, "::after");
    for (const [name, nested] of counters) {
      while (nested.at(-1)?.parent === element) nested.pop();
      if (!nested.length) counters.delete(name);
    }
  };
  visit(document.documentElement, null);
  return texts;
}

/** Kept until the page's scripts can run again. @type {ReturnType<typeof countDocument> | undefined} */
let counted;

/** The text that a pseudo-element's `content` stands for.
 * @param {Element} element @param {string} pseudo @param {string} content */
export function generatedText(element, pseudo, content) {
  if (!/counters?\(/.test(content)) return contentText(content, () => []);
  if (!counted) queueMicrotask(() => (counted = undefined));
  counted ??= countDocument();
  return counted.get(element)?.[pseudo] ?? contentText(content, () => []);
}

/** @param {Element} item @param {Styles} style @param {number} number */
export function listMarker(item, { listStyleType: type, listStyleImage }, number) {
  const { content } = getComputedStyle(item, "::marker");
  const given = content === "normal" ? type : content;
  if (/^("|counter)/.test(given)) return generatedText(item, "::marker", given).trim();
  if (type === "none") return listStyleImage === "none" ? "" : "-";
  return BULLETS.test(type) ? "-" : `${numeral(number, type)}.`;
}

/** @type {WeakMap<Element, number>} */
const itemNumbers = new WeakMap();

/** Items are read in order, so the one before has its number. @param {Element} item */
export function itemNumber(item) {
  const list = item.parentElement;
  const isOrdered = list instanceof HTMLOListElement;
  const step = isOrdered && list.reversed ? -1 : 1;
  let before = item.previousElementSibling;
  while (before && !(itemNumbers.has(before) && before.checkVisibility())) before = before.previousElementSibling;
  const first = !isOrdered ? 1 : step < 0 && !list.hasAttribute("start") ? list.childElementCount : list.start;
  const number = Number(item.getAttribute("value") ?? (before ? Number(itemNumbers.get(before)) + step : first));
  itemNumbers.set(item, number);
  return number;
}

/** A list that renders only the rows in view leaves most of its height empty.
 * @param {Element} element @param {Styles} style */
export function holdsMoreThanItRenders(element, style) {
  if (!/auto|scroll/.test(style.overflowY) || element.scrollHeight < 2 * element.clientHeight + 200) return false;
  const leaves = [...element.querySelectorAll("*")].filter((leaf) => !leaf.childElementCount && leaf.textContent);
  const tops = leaves.map((leaf) => leaf.getBoundingClientRect()).flatMap(({ top, height }) => (height ? top : []));
  const spread = tops.reduce((a, b) => Math.max(a, b), -Infinity) - tops.reduce((a, b) => Math.min(a, b), Infinity);
  return tops.length > 3 && spread < element.scrollHeight / 2;
}
