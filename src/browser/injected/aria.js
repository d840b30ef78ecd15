// Roles, accessible names and states, after WAI-ARIA and its mapping for HTML.

import { normalizeSpace } from "../values.js";
import { NON_CONTENT, closest, isInputButton, renderedChildren } from "./tree.js";

/** @param {string} list Pairs written `key:value`. */
const table = (list) => new Map(list.split(/\s+/).map((pair) => /** @type {[string, string]} */ (pair.split(":"))));

const TAG_ROLES = table(`article:article aside:complementary blockquote:blockquote button:button caption:caption
  code:code dd:definition details:group dialog:dialog dt:term em:emphasis fieldset:group figure:figure h1:heading
  h2:heading h3:heading h4:heading h5:heading h6:heading hr:separator li:listitem main:main menu:list meter:meter
  nav:navigation ol:list optgroup:group option:option output:status p:paragraph progress:progressbar search:search
  strong:strong svg:img table:table tbody:rowgroup td:cell textarea:textbox tfoot:rowgroup thead:rowgroup time:time
  tr:row ul:list`);
const INPUT_ROLES = table(`button:button checkbox:checkbox file:button hidden: image:button number:spinbutton
  radio:radio range:slider reset:button search:searchbox submit:button`);
const NAMED_BY_CONTENT = new Set(
  `button cell checkbox columnheader gridcell heading link menuitem menuitemcheckbox menuitemradio option radio row
  rowheader switch tab tooltip treeitem`.split(/\s+/),
);

/** @param {Element} element @returns {string} Empty for an element without a role. */
export function roleOf(element) {
  const stated = element.getAttribute("role")?.trim().split(/\s+/)[0].toLowerCase();
  if (stated) return stated === "image" ? "img" : stated;
  if (element instanceof HTMLInputElement)
    return element.list ? "combobox" : (INPUT_ROLES.get(element.type) ?? "textbox");
  if (element instanceof HTMLSelectElement) return element.multiple || element.size > 1 ? "listbox" : "combobox";
  const labelled = () => element.matches("[aria-label], [aria-labelledby], [title]");
  const sectioned = () => element.parentElement?.closest("article, aside, main, nav, section");
  switch (element.localName) {
    case "a":
    case "area":
      return element.hasAttribute("href") ? "link" : "";
    case "img":
      return element.getAttribute("alt") === "" && !labelled() ? "presentation" : "img";
    case "header":
      return sectioned() ? "" : "banner";
    case "footer":
      return sectioned() ? "" : "contentinfo";
    case "section":
      return labelled() ? "region" : "";
    case "form":
      return labelled() ? "form" : "";
    case "th": {
      const scope = element.getAttribute("scope") ?? (element.parentElement?.querySelector("td") ? "row" : "col");
      return scope.startsWith("row") ? "rowheader" : "columnheader";
    }
    default:
      return TAG_ROLES.get(element.localName) ?? "";
  }
}

/** Hides its whole subtree from assistive technology. @param {Element} element */
function hidesSubtree(element) {
  if (NON_CONTENT.has(element.localName) || element.getAttribute("aria-hidden") === "true") return true;
  return getComputedStyle(element).display === "none";
}

/** @param {Element} element */
export function isAriaHidden(element) {
  const { visibility, display } = getComputedStyle(element);
  const boxless = display === "contents" || element.closest("select");
  return visibility !== "visible" || (!boxless && !element.checkVisibility()) || !!closest(element, hidesSubtree);
}

/** The texts that label an element, from the first source that has any. @param {Element} element @returns {string[]} */
export function labelsOf(element) {
  const root = /** @type {Document} */ (element.getRootNode());
  const ids = element.getAttribute("aria-labelledby")?.split(/\s+/) ?? [];
  const named = ids.flatMap((id) => root.getElementById?.(id) ?? []);
  if (named.length) return [named.map((label) => label.getAttribute("aria-label") ?? contentOf(label)).join(" ")];
  const stated = element.getAttribute("aria-label")?.trim();
  if (stated) return [stated];
  const { labels } = /** @type {HTMLInputElement} */ (element);
  return [...(labels ?? [])].map((label) => contentOf(label, element));
}

/** @param {Element} element @param {Element} [labelled] The control whose label is being read. @returns {string} */
function contentOf(element, labelled) {
  /** @type {(pseudo: string) => string} */
  const generated = (pseudo) => /"([^"]*)"$/.exec(getComputedStyle(element, pseudo).content)?.[1] ?? "";
  const parts = renderedChildren(element).map((node) => {
    if (!(node instanceof Element)) return node.nodeType === 3 ? node.nodeValue : "";
    if (node === labelled || hidesSubtree(node)) return "";
    const text = node.getAttribute("aria-label") || nativeName(node) || contentOf(node, labelled);
    const inline = ["inline", "contents"].includes(getComputedStyle(node).display) && node.localName !== "br";
    return inline ? text : ` ${text} `;
  });
  return generated("::before") + parts.join("") + generated("::after");
}

/** @param {Element} element @returns {string} */
function nativeName(element) {
  if (isInputButton(element)) return element.value || ({ submit: "Submit", reset: "Reset" }[element.type] ?? "");
  const captioned = element.matches("fieldset, figure, table, svg");
  const caption = captioned ? element.querySelector(":scope > :is(legend, figcaption, caption, title)") : null;
  return caption?.textContent ?? element.getAttribute("alt") ?? "";
}

/** @param {Element} element */
export function nameOf(element) {
  return (
    normalizeSpace(labelsOf(element).join(" ")) ||
    normalizeSpace(nativeName(element)) ||
    (NAMED_BY_CONTENT.has(roleOf(element)) && normalizeSpace(contentOf(element))) ||
    normalizeSpace(element.getAttribute("title") || element.getAttribute("placeholder") || "")
  );
}

/** What `getByRole` can ask of an element. @type {Record<string, (element: any) => boolean | number | undefined>} */
export const ARIA_STATES = {
  checked: (element) => (element.matches("input") ? element.checked : element.ariaChecked === "true"),
  disabled: (element) => element.matches(":disabled") || !!closest(element, (at) => at.ariaDisabled === "true"),
  expanded: (element) => (element.ariaExpanded ? element.ariaExpanded === "true" : undefined),
  pressed: (element) => element.ariaPressed === "true",
  selected: (element) => (element.matches("option") ? element.selected : element.ariaSelected === "true"),
  level: (element) => Number(element.ariaLevel ?? /^h([1-6])$/.exec(element.localName)?.[1]) || undefined,
};

/** An outline of roles, names and text, one to a line. @param {Node} node @returns {string[]} */
export function ariaOutline(node) {
  const text = node.nodeType === 3 ? normalizeSpace(node.nodeValue ?? "") : "";
  if (!(node instanceof Element) || hidesSubtree(node)) return text ? [`- text: ${text}`] : [];
  const role = roleOf(node);
  const children = renderedChildren(node).flatMap(ariaOutline);
  if (!role || role === "presentation" || role === "none") return children;
  const name = nameOf(node);
  const states = Object.entries(ARIA_STATES).map(([state, read]) => {
    const value = read(node);
    return value ? ` [${state}${value === true ? "" : `=${value}`}]` : "";
  });
  const line = `- ${role}${name && ` ${JSON.stringify(name)}`}${states.join("")}`;
  if (
    node.matches("textarea, input:not([type=password], [type=checkbox], [type=radio], [type=file])") &&
    role !== "button"
  ) {
    const value = normalizeSpace(/** @type {HTMLInputElement} */ (node).value);
    return [value ? `${line}: ${value}` : line];
  }
  if (role === "link" && node.hasAttribute("href")) children.unshift(`- /url: ${node.getAttribute("href")}`);
  const inner = children.filter((child) => !(child.startsWith("- text: ") && name.includes(child.slice(8))));
  if (inner.length === 1 && inner[0].startsWith("- text: ")) return [`${line}: ${inner[0].slice(8)}`];
  return inner.length ? [`${line}:`, ...inner.map((child) => `  ${child}`)] : [line];
}
