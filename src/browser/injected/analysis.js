// What the analysis tools read from a document.

import { matches, normalizeSpace } from "../values.js";
import { svgHints } from "./appearance.js";
import { nameOf, roleOf } from "./aria.js";
import { concealment } from "./concealment.js";
import { CONTROLS, fieldValue, isMasked, statesOf } from "./controls.js";
import { smallestWithText } from "./css.js";
import { documentBox, selectorOf } from "./describe.js";
import { keyOf } from "./references.js";
import { contentOfElement } from "./snapshot.js";
import { NON_CONTENT, clip, closest, deepQuery, isVisible, renderedChildren, shownText } from "./tree.js";

/** The server turns `key` into a reference, and `text` into a line of the view. @param {Element} element */
function summary(element, maxLength = 160) {
  const [role, name] = [roleOf(element), clip(nameOf(element), maxLength)];
  const states = element.matches(CONTROLS) ? statesOf(element) : [];
  const { value } = fieldValue(element);
  const isSeen = isVisible(element) && !closest(element, (at) => concealment(at, getComputedStyle(at)));
  return {
    key: keyOf(element),
    selector: selectorOf(element),
    tag: element.localName,
    ...(role && { role }),
    text: contentOfElement(element, maxLength),
    ...(name && name !== shownText(element, maxLength) && { name }),
    ...(value !== undefined && { value: clip(element instanceof HTMLSelectElement ? element.value : value, 300) }),
    ...(element instanceof HTMLSelectElement && { selected: value }),
    ...(states.length && { states }),
    ...(isVisible(element) && { box: documentBox(element) }),
    ...(!isSeen && { hidden: true }),
  };
}

/** Finds the phrase, or else all its words, in text and in what names a control or picture.
 * @param {string} query @param {number} limit */
export function search(query, limit) {
  const all = deepQuery(document, "*");
  const labelled = all
    .filter((element) => element.matches(`${CONTROLS}, [onclick], img[alt], iframe[title], [aria-label]`))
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
    return {
      ...summary(element, elements.length === 1 ? 4000 : 400),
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
  /^(id|class|href|src|alt|title|role|name|type|placeholder|for|action|lang|colspan|rowspan|open|disabled|required|datetime|data-testid|aria-[a-z]+)$/;

/** @param {string} text */
function escaped(text) {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;").replaceAll('"', "&quot;");
}

/** The state and the styles that change what an element means, as they are now. @param {any} element */
function liveAttributes(element) {
  const style = getComputedStyle(element);
  const isHidden =
    style.display === "none" || style.visibility !== "visible" || concealment(element, style) === "hidden";
  const styles = [
    style.textDecorationLine.includes("line-through") && !element.matches("del, s") && "text-decoration:line-through",
    /^su(b|per)$/.test(style.verticalAlign) && !element.matches("sub, sup") && `vertical-align:${style.verticalAlign}`,
  ].filter(Boolean);
  const hasValue = element.matches("input, option[value]") && element.value && !isMasked(element);
  return [
    hasValue ? ` value="${escaped(clip(element.value, 300))}"` : "",
    element.matches(":checked") ? (element.matches("option") ? " selected" : " checked") : "",
    styles.length ? ` style="${styles.join(";")}"` : "",
    isHidden ? " hidden" : "",
  ];
}

/** @param {Element} element @returns {string} */
function cleanedContent(element) {
  if (element instanceof HTMLTextAreaElement) return isMasked(element) ? "" : escaped(element.value);
  if (element.localName === "iframe") return "<!-- a frame: save it with its number from inspect_frames -->";
  if (element.localName !== "svg") return renderedChildren(element).map(cleaned).join("");
  const words = [...element.querySelectorAll("title, text")].map((part) => part.textContent).join("; ");
  return `<title>${escaped(words || svgHints(element))}</title>`;
}

/** @param {Node} node @returns {string} */
function cleaned(node) {
  if (node.nodeType === 3) {
    const text = node.nodeValue ?? "";
    return escaped(node.parentElement?.closest("pre, textarea") ? text : text.replace(/\s+/g, " "));
  }
  if (!(node instanceof Element) || DROPPED.has(node.localName) || node.matches("input[type=hidden]")) return "";
  const tag = node.localName;
  const inner = cleanedContent(node);
  if (tag === "slot") return inner;
  const kept = [...node.attributes].filter(({ name }) => KEPT_ATTRIBUTE.test(name));
  const attributes = kept.flatMap(({ name, value }) => {
    if (!["href", "src", "action"].includes(name)) return ` ${name}="${escaped(clip(value, 300))}"`;
    const url = URL.parse(value, document.baseURI);
    return url && /^(https?|mailto|tel):$/.test(url.protocol) ? ` ${name}="${escaped(url.href)}"` : [];
  });
  attributes.push(...liveAttributes(node));
  if ((tag === "div" || tag === "span") && !inner.trim() && !node.matches("[id], [role], [aria-label], [class]:empty"))
    return inner;
  const open = `<${tag}${attributes.join("")}>`;
  return (
    (getComputedStyle(node).display.startsWith("inline") ? "" : "\n") +
    (VOID.has(tag) ? open : `${open}${inner}</${tag}>`)
  );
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
  let shown = text();
  const isStub = () =>
    /^((loading|please wait).{0,20})?$/i.test(shown) &&
    document.scripts.length > 0 &&
    !deepQuery(document, `img, canvas, video, iframe, embed, ${CONTROLS}`).some(isVisible);
  for (let waited = 0; waited < timeout && isStub(); waited += 50) {
    await new Promise((wake) => setTimeout(wake, 50));
    shown = text();
  }
  // Only a password field that shows makes a sign-in wall, and it may be in a shadow root.
  const source = document.documentElement?.outerHTML.slice(0, 200_000).replaceAll('type="password"', "") ?? "";
  const password = deepQuery(document, "[type=password], [autocomplete=one-time-code]").some(isVisible)
    ? '<input type="password">'
    : "";
  return { title: clip(document.title, 200), textLength: shown.length, markup: source + password, isStub: isStub() };
}
