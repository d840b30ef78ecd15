// Says which element is meant, in words and as a selector.

import { queryCss } from "./css.js";
import { clip, rectOf, shownText } from "./tree.js";

/** Names that a build tool or framework made up, which may differ at the next load. */
const GENERATED = /\d{3}|^(css|sc|jsx|svelte)-|[:«[/]|^_r_/;

/** @param {Element} element @returns {string[]} Ways to name it among its siblings, the best first. */
function namesOf(element) {
  const tag = CSS.escape(element.localName);
  const id = element.getAttribute("id");
  const attributes = ["data-testid", "name", "aria-label"].flatMap((name) => {
    const value = element.getAttribute(name);
    return value && /^[^\n"\\]{1,60}$/.test(value) ? [`${tag}[${name}="${value}"]`] : [];
  });
  const classes = [...element.classList].filter((name) => !GENERATED.test(name)).slice(0, 2);
  const classed = tag + classes.map((name) => `.${CSS.escape(name)}`).join("");
  return [...(id && !GENERATED.test(id) ? [`#${CSS.escape(id)}`] : []), ...attributes, classed];
}

/** CSS that finds the element alone in its own document or shadow root. @param {Element} element */
function pathInRoot(element) {
  const root = /** @type {Document} */ (element.getRootNode());
  let tail = "";
  for (let at = /** @type {Element | null} */ (element); at; at = at.parentElement) {
    const names = namesOf(at);
    const unique = names.find((name) => root.querySelectorAll(name + tail).length === 1);
    if (unique) return unique + tail;
    const [name, siblings] = [names[names.length - 1], [...(at.parentNode?.children ?? [])]];
    const twins = siblings.filter((sibling) => sibling.matches(name)).length > 1;
    tail = ` > ${name}${twins ? `:nth-child(${siblings.indexOf(at) + 1})` : ""}${tail}`;
  }
  return tail.slice(3);
}

/** A selector that finds this element and no other. @param {Element} element @returns {string} */
export function selectorOf(element) {
  const root = element.getRootNode();
  const path = root instanceof ShadowRoot ? `${selectorOf(root.host)} ${pathInRoot(element)}` : pathInRoot(element);
  const found = queryCss(document, path);
  return found.length > 1 ? `:nth-match(${path}, ${found.indexOf(element) + 1})` : path;
}

/** Such as `<button id="buy">Buy now</button>`. @param {Element} element */
export function previewOf(element) {
  const shown = ["id", "class", "role", "type"].filter((name) => element.getAttribute(name));
  const attributes = shown.map((name) => ` ${name}="${clip(element.getAttribute(name) ?? "", 40)}"`).join("");
  return `<${element.localName}${attributes}>${shownText(element, 50)}</${element.localName}>`;
}

/** In whole pixels from the top left of the document. @param {Element} element */
export function documentBox(element) {
  const { x, y, width, height } = rectOf(element);
  const [left, top] = width || height ? [x + scrollX, y + scrollY] : [0, 0];
  return { x: Math.round(left), y: Math.round(top), width: Math.round(width), height: Math.round(height) };
}
