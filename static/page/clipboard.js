// The Copy buttons.

import { leaveIfGone } from "./access.js";

const COPIED_MS = 1500;

/** @param {HTMLElement} button */
export async function copy(button) {
  const shown = button.closest("footer, li, details, main")?.querySelector(button.dataset.copy ?? "");
  const label = /** @type {HTMLElement} */ (button.querySelector("span"));
  const source = button.dataset.source ?? "";
  button.dataset.label ??= label.textContent ?? "";
  // A value that is too long to show is fetched.
  const fetchValue = async () => {
    const reply = await fetch(source);
    return reply.ok && !reply.redirected ? reply.text() : null;
  };
  const text = shown ? shown.textContent : await fetchValue().catch(() => null);
  try {
    if (text === null) leaveIfGone();
    else await navigator.clipboard.writeText(text);
    label.textContent = text === null ? "Not copied" : "Copied";
  } catch {
    // A page served over plain HTTP has no clipboard.
    if (!shown) return location.assign(source);
    shown.closest("details")?.setAttribute("open", "");
    getSelection()?.selectAllChildren(shown);
    label.textContent = "Selected";
  }
  setTimeout(() => (label.textContent = button.dataset.label ?? ""), COPIED_MS);
}
