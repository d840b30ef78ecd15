// What the view says of a control: its role, its name, its value and its state.

import { normalizeSpace } from "../values.js";
import { ARIA_STATES, labelsOf, roleOf } from "./aria.js";
import { keyOf } from "./references.js";
import { clip, isInputButton, isVisible } from "./tree.js";

export const CONTROLS = `a[href], button, input:not([type=hidden]), select, textarea, summary,
  [contenteditable]:not([contenteditable=false]), [role=button], [role=link], [role=tab], [role^=menuitem],
  [role=checkbox], [role=radio], [role=switch], [role=combobox], [role=textbox], [role=searchbox], [role=option],
  [role=slider], [role=spinbutton]`;
export const FIELDS = "input, select, textarea";

const TEXT_TYPES = ["text", "search", "email", "tel", "url"];
const MAX_OPTIONS = 300;
const MAX_VALUE = 2000;

/** @param {Element} element */
function shownRole(element) {
  if (element instanceof HTMLSelectElement) return "select";
  if (element instanceof HTMLElement && element.isContentEditable) return "textbox";
  if (element.localName === "summary") return "button";
  const role = roleOf(element);
  if (element instanceof HTMLInputElement && !element.role && (role !== "button" || element.type === "file"))
    return TEXT_TYPES.includes(element.type) ? "textbox" : element.type;
  // Anything else that takes a click reads like a link.
  return element.matches(CONTROLS) && role ? role : "link";
}

/** A password, or a field that a secret was typed into. @param {Element} element */
export function isMasked(element) {
  const security = getComputedStyle(element).getPropertyValue("-webkit-text-security");
  return element.matches("input[type=password]") || security !== "none";
}

/** @param {any} element */
export function statesOf(element) {
  const expanded = element.localName === "summary" ? element.parentElement?.open : ARIA_STATES.expanded(element);
  const item = element.parentElement?.localName === "li" ? element.parentElement : element;
  /** @type {(names: string) => boolean} Many toggles and pagers show their state by a class alone. */
  const classed = (names) => element.matches(names) || item.matches(names);
  const isMixed = element.indeterminate || element.ariaChecked === "mixed";
  const isOn = ARIA_STATES.pressed(element) || ARIA_STATES.selected(element);
  const states = {
    checked: !isMixed && ARIA_STATES.checked(element),
    mixed: isMixed,
    selected: isOn || (element.ariaCurrent ?? "false") !== "false" || classed(".active, .is-active, .selected"),
    expanded: expanded === true,
    collapsed: expanded === false,
    disabled: element.matches(":disabled, [aria-disabled=true], [aria-disabled=true] *") || classed(".disabled"),
    readonly: element.readOnly,
    invalid: element.ariaInvalid === "true" || element.matches(":user-invalid"),
    filled: element.matches("input, textarea") && element.value && isMasked(element),
  };
  // A size that has sold out is often only paler than the others.
  const opacity = states.disabled || element.matches(FIELDS) ? 1 : Number(getComputedStyle(element).opacity);
  return Object.entries({ ...states, faded: opacity > 0.05 && opacity < 0.45 }).flatMap(([state, holds]) =>
    holds ? state : [],
  );
}

/** @param {Element} element @returns {{ value?: string, options?: string[] }} */
export function fieldValue(element) {
  if (element instanceof HTMLSelectElement) {
    /** @type {(option: HTMLOptionElement) => string} */
    const label = (option) => normalizeSpace(option.label) + (option.disabled && !option.selected ? " {disabled}" : "");
    /** @type {(option?: HTMLOptionElement) => string | undefined} */
    const groupOf = (option) => option?.closest("optgroup")?.label;
    /** @type {(option: HTMLOptionElement, at: number, all: HTMLOptionElement[]) => string} */
    const grouped = (option, at, all) =>
      (groupOf(option) === groupOf(all[at - 1]) ? "" : `{${groupOf(option) ?? "no group"}} `) + label(option);
    const others = [...element.options].filter((option) => !option.selected && !option.hidden).map(grouped);
    const more = others.length > MAX_OPTIONS ? [`{${others.length - MAX_OPTIONS} more}`] : [];
    const value = [...element.selectedOptions].map(grouped).join("; ");
    return { value, options: [...others.slice(0, MAX_OPTIONS), ...more] };
  }
  if (!(element instanceof HTMLInputElement || element instanceof HTMLTextAreaElement)) {
    const value = element.ariaValueText ?? element.ariaValueNow;
    return value === null ? {} : { value };
  }
  if (element instanceof HTMLInputElement && element.files?.length)
    return { value: [...element.files].map(({ name }) => name).join("; ") };
  const hasNone = isInputButton(element) || ["checkbox", "radio", "image"].includes(element.type) || isMasked(element);
  return hasNone || !element.value ? {} : { value: clip(element.value, MAX_VALUE) };
}

/** The label that is written as a part of this field, and not as text of its own. @param {any} field */
export function ownLabel(field) {
  /** @type {HTMLLabelElement | undefined} */
  const label = field.matches(FIELDS) ? field.labels?.[0] : undefined;
  if (!label?.checkVisibility({ visibilityProperty: true })) return undefined;
  return label.closest("td, th") === field.closest("td, th") ? label : undefined;
}

/** Styled boxes and file buttons hide the real input, and its label takes the click. @param {Element} field */
export function isReplacedByLabel(field) {
  if (!field.matches("[type=checkbox], [type=radio], [type=file]")) return false;
  const { width, right } = field.getBoundingClientRect();
  return !isVisible(field) || width <= 1 || right < 0 || getComputedStyle(field).clip !== "auto";
}

/**
 * @param {any} element @param {string} text What its content or its label says.
 * @param {Element} [target] The element that its reference is to.
 */
export function controlFacts(element, text, target = element) {
  const stated = () => labelsOf(element).join(" ").trim() || element.getAttribute("title") || "";
  const name = /[\p{L}\p{N}]/u.test(text) ? "" : stated();
  const placeholder = element.value && (text || name) ? "" : (element.getAttribute("placeholder") ?? "");
  return {
    role: shownRole(element),
    key: keyOf(target),
    name: placeholder.includes(name) ? placeholder : name.includes(placeholder) ? name : `${name}: ${placeholder}`,
    states: statesOf(element),
    ...fieldValue(element),
  };
}
