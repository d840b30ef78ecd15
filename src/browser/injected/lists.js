// The markers of list items, and lists that render only some of their rows.

/** @typedef {CSSStyleDeclaration} Styles */

const UNITS = ["", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix"];

/** @param {Element} item @param {Styles} style @param {number} number */
export function listMarker(item, { listStyleType: type, listStyleImage }, number) {
  const { content } = getComputedStyle(item, "::marker");
  const given = /^"([^"]*)"$/.exec(content === "normal" ? type : content)?.[1];
  if (given !== undefined) return given.trim();
  if (type === "none") return listStyleImage === "none" ? "" : "-";
  if (/^(disc|circle|square|disclosure)/.test(type)) return "-";
  const letter = /-(alpha|latin)$/.test(type) && number >= 1 && number <= 26 && String.fromCharCode(96 + number);
  const roman = type.endsWith("-roman") && number >= 1 && number < 40 && "x".repeat(number / 10) + UNITS[number % 10];
  const written = letter || roman || String(number);
  return `${type.startsWith("upper") ? written.toUpperCase() : written}.`;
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
