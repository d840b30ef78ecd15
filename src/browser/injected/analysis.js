// What the analysis tools read from a document.

import { matches, normalizeSpace } from "../values.js";
import { nameOf, roleOf } from "./aria.js";
import { smallestWithText } from "./css.js";
import { documentBox, selectorOf } from "./describe.js";
import { NON_CONTENT, clip, closest, deepQuery, isVisible, renderedChildren, shownText } from "./tree.js";

const CONTROLS = `a[href], button, input:not([type=hidden]), select, textarea, summary, [contenteditable], [onclick],
  [role=button], [role=link], [role=tab], [role=menuitem], [role=checkbox], [role=radio], [role=switch],
  [role=combobox], [role=textbox], [role=option]`;

/** @param {Element} element */
function summary(element, maxLength = 160) {
  const [role, text, name] = [roleOf(element), shownText(element, maxLength), clip(nameOf(element), maxLength)];
  return {
    selector: selectorOf(element),
    tag: element.localName,
    ...(role && { role }),
    ...(text && { text }),
    ...(name && name !== text && { name }),
    ...(isVisible(element) ? { box: documentBox(element) } : { hidden: true }),
  };
}

/** Finds the phrase, or else all its words, in text and in what names a control or picture.
 * @param {string} query @param {number} limit */
export function search(query, limit) {
  const all = deepQuery(document, "*");
  const labelled = all
    .filter((element) => element.matches(`${CONTROLS}, img[alt], iframe[title], [aria-label]`))
    .map((element) => {
      const hints = ["placeholder", "name", "id", "title", "data-testid"].map((name) => element.getAttribute(name));
      return { element, label: [nameOf(element), roleOf(element), ...hints].join(" ") };
    });
  /** @type {(pattern: import("../values.js").Pattern) => Element[]} */
  const find = (pattern) => [
    ...labelled.filter(({ label }) => matches(label, pattern)).map(({ element }) => element),
    ...all
      .filter(smallestWithText(pattern))
      .map((element) => closest(element, (at) => at.matches(CONTROLS)) ?? element),
  ];
  let found = find(query);
  if (!found.length) {
    const words = normalizeSpace(query)
      .split(" ")
      .map((word) => `(?=.*${word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")})`);
    found = find(new RegExp(`^${words.join("")}`, "is"));
  }
  const unique = [...new Set(found)];
  const ranked = [...unique.filter(isVisible), ...unique.filter((element) => !isVisible(element))];
  return { total: ranked.length, matches: ranked.slice(0, limit).map((element) => summary(element)) };
}

/** @param {Element[]} elements @param {string[]} styles @param {number} limit */
export function inspect(elements, styles, limit) {
  const described = elements.slice(0, limit).map((element) => {
    const computed = getComputedStyle(element);
    /** @type {(name: string) => string} */
    const dashed = (name) => (name.startsWith("--") ? name : name.replace(/[A-Z]/g, "-$&").toLowerCase());
    const attributes = [...element.attributes].map(({ name, value }) => [name, clip(value, 300)]);
    const { value } = /** @type {HTMLInputElement} */ (element);
    return {
      ...summary(element, elements.length === 1 ? 4000 : 400),
      ...(element.matches("input:not([type=password]), textarea, select") && { value: clip(value, 300) }),
      ...(attributes.length && { attributes: Object.fromEntries(attributes) }),
      ...(styles.length && {
        styles: Object.fromEntries(styles.map((name) => [name, computed.getPropertyValue(dashed(name))])),
      }),
    };
  });
  return { total: elements.length, matches: described };
}

const DROPPED = new Set([...NON_CONTENT, "link", "meta", "base", "object", "embed", "source", "track"]);
const VOID = new Set(["area", "br", "col", "hr", "img", "input", "wbr"]);
const KEPT_ATTRIBUTE =
  /^(id|class|href|src|alt|title|role|name|type|placeholder|for|action|lang|colspan|rowspan|open|disabled|required|checked|selected|datetime|data-testid|aria-[a-z]+)$/;

/** @param {string} text */
function escaped(text) {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;").replaceAll('"', "&quot;");
}

/** @param {Node} node @returns {string} */
function cleaned(node) {
  if (node.nodeType === 3) {
    const text = node.nodeValue ?? "";
    return escaped(node.parentElement?.closest("pre, textarea") ? text : text.replace(/\s+/g, " "));
  }
  if (!(node instanceof Element) || DROPPED.has(node.localName) || node.matches("input[type=hidden]")) return "";
  const tag = node.localName;
  const inner = tag === "svg" || tag === "iframe" ? "" : renderedChildren(node).map(cleaned).join("");
  if (tag === "slot") return inner;
  const kept = [...node.attributes].filter(({ name }) => KEPT_ATTRIBUTE.test(name));
  const attributes = kept.flatMap(({ name, value }) => {
    if (!["href", "src", "action"].includes(name)) return ` ${name}="${escaped(clip(value, 300))}"`;
    const url = URL.parse(value, document.baseURI);
    return url && /^(https?|mailto|tel):$/.test(url.protocol) ? ` ${name}="${escaped(url.href)}"` : [];
  });
  if (node.matches("input[value]:not([type=password]), option[value]")) {
    attributes.push(` value="${escaped(clip(node.getAttribute("value") ?? "", 300))}"`);
  }
  if ((tag === "div" || tag === "span") && !inner.trim() && !node.matches("[id], [role], [aria-label]")) return inner;
  const { display } = getComputedStyle(node);
  const open = `<${tag}${attributes.join("")}${display === "none" ? " hidden" : ""}>`;
  return (display.startsWith("inline") ? "" : "\n") + (VOID.has(tag) ? open : `${open}${inner}</${tag}>`);
}

/** The page as rendered, with shadow roots written in place. */
export function cleanedHtml() {
  const description = document.querySelector("meta[name=description]")?.getAttribute("content");
  const meta = description ? `<meta name="description" content="${escaped(description)}">` : "";
  const head = `<head><meta charset="utf-8"><title>${escaped(document.title)}</title>${meta}</head>`;
  const root = document.documentElement;
  return `<!doctype html>\n<html lang="${escaped(root.lang ?? "")}">${head}${cleaned(document.body ?? root)}\n</html>\n`;
}

/** What is needed to recognise a sign-in wall. Waits for a blank page to render. @param {number} timeout */
export async function summarize(timeout) {
  const text = () => (document.body ? shownText(document.body, 4000) : "");
  const mayRender = () => document.scripts.length && !document.querySelector("img, canvas, video, iframe");
  let shown = text();
  for (let waited = 0; waited < timeout && !shown && mayRender(); waited += 50) {
    await new Promise((wake) => setTimeout(wake, 50));
    shown = text();
  }
  // Only a password field that shows makes a sign-in wall, and it may be in a shadow root.
  const source = document.documentElement?.outerHTML.slice(0, 200_000).replaceAll('type="password"', "") ?? "";
  const password = deepQuery(document, "[type=password]").some(isVisible) ? '<input type="password">' : "";
  return { title: clip(document.title, 200), textLength: shown.length, markup: source + password };
}
