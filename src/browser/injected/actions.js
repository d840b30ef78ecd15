// What a script does to one element. Pointer and key events are the browser's own: this only prepares for them.

import { normalizeSpace } from "../values.js";
import { ARIA_STATES, ariaOutline, nameOf } from "./aria.js";
import { previewOf } from "./describe.js";
import { closest, elementAt, isVisible, nextFrame, rectOf, textReader } from "./tree.js";

/** The element is not ready; the caller tries again. */
export class NotReady extends Error {}

const PICKED_INPUTS = ["color", "date", "datetime-local", "month", "range", "time", "week"];
const UNFILLABLE_INPUTS = ["button", "checkbox", "file", "image", "radio", "reset", "submit"];

/** A label stands for its control. @param {Element} element @returns {any} */
function controlOf(element) {
  return element.matches("input, textarea, select, button, a")
    ? element
    : (element.closest("label")?.control ?? element);
}

/** @param {Element} element @param {{ force?: boolean }} options */
function mustBeUsable(element, { force }, enabled = true) {
  if (!element.isConnected) throw new NotReady("the element was removed from the page");
  if (!force && !isVisible(element)) throw new NotReady(`${previewOf(element)} is not visible`);
  if (!force && enabled && READ.disabled(element)) throw new NotReady(`${previewOf(element)} is disabled`);
}

/** @param {Element} element */
function announce(element) {
  for (const type of ["input", "change"]) element.dispatchEvent(new Event(type, { bubbles: true, composed: true }));
}

/** @param {Element} element @param {{ x: number, y: number }} [position] */
function aimAt(element, position) {
  const whole = rectOf(element);
  if (position) return { x: whole.x + element.clientLeft + position.x, y: whole.y + element.clientTop + position.y };
  // A link that wraps has several boxes, and the middle of them all may miss it.
  for (const rect of [...element.getClientRects(), whole]) {
    const [left, right] = [Math.max(rect.left, 0), Math.min(rect.right, innerWidth)];
    const [top, bottom] = [Math.max(rect.top, 0), Math.min(rect.bottom, innerHeight)];
    if (right > left && bottom > top) return { x: (left + right) / 2, y: (top + bottom) / 2 };
  }
  return { x: -1, y: -1 };
}

/** Empty if the pointer reaches the element there. @param {Element} element @param {{ x: number, y: number }} point */
function whyMissed(element, { x, y }) {
  const target = element.closest("button, a, [role=button], [role=link]") ?? element;
  const hit = elementAt(x, y);
  if (!hit) return "the element is outside the viewport";
  const reaches = closest(hit, (at) => at === target || (at instanceof HTMLLabelElement && at.control === target));
  return reaches ? "" : `${previewOf(hit)} intercepts pointer events`;
}

/** @param {Element} element */
function isChecked(element) {
  const control = controlOf(element);
  if (control.matches("input[type=checkbox], input[type=radio], [aria-checked]")) return ARIA_STATES.checked(control);
  throw new Error(`${previewOf(element)} is not a checkbox or radio button`);
}

/** @type {Record<string, (element: any, argument?: any) => unknown>} */
export const READ = {
  textContent: (element) => element.textContent,
  text: (element) => textReader()(element),
  content: (element) => (element.matches("input, textarea") ? element.value : element.textContent.trim()),
  innerText: (element) => element.innerText ?? element.textContent,
  innerHTML: (element) => element.innerHTML,
  attribute: (element, name) => element.getAttribute(name),
  style: (element, name) => getComputedStyle(element).getPropertyValue(name),
  name: nameOf,
  outline: (element) => ariaOutline(element).join("\n"),
  value: (element) => {
    if (controlOf(element).matches("input, textarea, select")) return controlOf(element).value;
    throw new Error(`${previewOf(element)} is not an input, textarea or select`);
  },
  box: (element) => {
    const { x, y, width, height } = rectOf(element);
    return element.getClientRects().length || width ? { x, y, width, height } : null;
  },
  attached: (element) => element.isConnected,
  visible: isVisible,
  checked: isChecked,
  disabled: (element) => ARIA_STATES.disabled(controlOf(element)),
  editable: (element) => !READ.disabled(element) && !controlOf(element).readOnly && element.ariaReadOnly !== "true",
  focused: (element) => element.getRootNode().activeElement === element,
  inViewport: (element) => isVisible(element) && aimAt(element).x >= 0,
};

/** @type {Record<string, (element: any, ...args: any[]) => unknown>} */
export const ACTIONS = {
  read: (element, what, argument) => READ[what](element, argument),

  /** Brings the element into view and gives a point where the pointer would reach it. */
  async aim(element, options, enabled) {
    mustBeUsable(element, options, enabled);
    let miss = "";
    // A sticky bar may cover the element in one scroll position and not in another.
    for (const block of /** @type {const} */ ([undefined, "center", "end", "start"])) {
      if (block) element.scrollIntoView({ block, inline: "center", behavior: "instant" });
      else element.scrollIntoViewIfNeeded(true);
      await nextFrame();
      const before = JSON.stringify(rectOf(element));
      const moved = () => JSON.stringify(rectOf(element)) !== before;
      await nextFrame();
      mustBeUsable(element, options, enabled);
      if (!options.force && moved()) throw new NotReady("the element is still moving");
      const point = aimAt(element, options.position);
      miss = options.force && point.x >= 0 ? "" : whyMissed(element, point);
      if (!miss) return point;
    }
    throw new NotReady(miss);
  },

  /** Moving the pointer may itself move the element, as when a menu closes. Says if a click will download. */
  confirmAim(element, point) {
    const miss = whyMissed(element, point);
    if (miss) throw new NotReady(miss);
    return !!element.closest("a[download][href]:not([href^='#'], [href^='javascript:'])");
  },

  setFiles(element, /** @type {{ name: string, type: string, base64: string }[]} */ files) {
    const control = controlOf(element);
    if (!control.matches("input[type=file]")) throw new Error(`${previewOf(control)} is not an input[type=file]`);
    if (files.length > 1 && !control.multiple) throw new Error("the input takes one file");
    const chosen = new DataTransfer();
    for (const { name, type, base64 } of files) {
      const text = atob(base64);
      const bytes = new Uint8Array(text.length).map((_, at) => text.charCodeAt(at));
      chosen.items.add(new File([bytes], name, { type }));
    }
    control.files = chosen.files;
    announce(control);
  },

  /** Selects the field's content, and says whether the text remains to be typed over it. */
  fill(element, text, options) {
    const control = controlOf(element);
    const isInput = control instanceof HTMLInputElement;
    if (
      isInput ? UNFILLABLE_INPUTS.includes(control.type) : !control.matches("textarea") && !control.isContentEditable
    ) {
      throw new Error(`${previewOf(control)} is not a text field. Use click, check or selectOption.`);
    }
    mustBeUsable(control, options);
    if (!READ.editable(control)) throw new NotReady(`${previewOf(control)} is read-only`);
    if (isInput && control.type === "number" && Number.isNaN(Number(text))) throw new Error("the field takes a number");
    ACTIONS.selectText(control);
    if (!isInput || !PICKED_INPUTS.includes(control.type)) return true;
    control.value = text.trim();
    if (control.value !== text.trim()) throw new Error(`the value is malformed for an input of type ${control.type}`);
    announce(control);
    return false;
  },

  select(element, /** @type {any[]} */ wanted, options) {
    const control = controlOf(element);
    if (!(control instanceof HTMLSelectElement))
      throw new Error(`${previewOf(control)} is not a <select>. Click it instead.`);
    mustBeUsable(control, options);
    const all = [...control.options];
    const chosen = wanted.map((want) => {
      const option = all.find(({ value, label, index }) =>
        typeof want === "object"
          ? (want.value ?? value) === value && (want.label ?? label) === label && (want.index ?? index) === index
          : value === String(want) || normalizeSpace(label) === want,
      );
      if (option) return option;
      const labels = all.slice(0, 30).map(({ label }) => label);
      throw new NotReady(`no option is ${JSON.stringify(want)}; the options are ${JSON.stringify(labels)}`);
    });
    control.selectedIndex = -1;
    for (const option of control.multiple ? chosen : chosen.slice(0, 1)) option.selected = true;
    announce(control);
    return [...control.selectedOptions].map(({ value }) => value);
  },

  /** Typing into a field that did not have the focus goes after its text. */
  focus(element) {
    const control = controlOf(element);
    if (READ.focused(control)) return;
    control.focus();
    if (typeof control.selectionStart === "number")
      control.setSelectionRange(control.value.length, control.value.length);
  },

  blur: (element) => element.blur(),

  selectText(element) {
    element.focus();
    if (element.matches("input, textarea")) element.select();
    else getSelection()?.selectAllChildren(element);
  },

  scroll(element) {
    mustBeUsable(element, {}, false);
    element.scrollIntoViewIfNeeded(true);
  },

  dispatch(element, type, init) {
    const Kind = /click|^mouse|^contextmenu/.test(type) ? MouseEvent : /^key/.test(type) ? KeyboardEvent : Event;
    element.dispatchEvent(new Kind(type, { bubbles: true, cancelable: true, composed: true, ...init }));
  },
};
