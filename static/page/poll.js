// Keeping a page that has no live updates true, by asking for it again.

import { leaveIfGone, loadPage } from "./access.js";
import { keepingFocus } from "./focus.js";
import { morph } from "./morph.js";

const BUSY_POLL_MS = 1500;
const POLL_MS = 5000;
/** For a page that does not change, and only has to close. */
const IDLE_POLL_MS = 10_000;

/** @param {HTMLElement} region */
async function refresh(region) {
  const wanted = (await loadPage(region.dataset.source))?.getElementById(region.id);
  if (!wanted || (wanted.dataset.revision && wanted.dataset.revision === region.dataset.revision)) return;
  // The fresh page knows nothing of a refused post, and would take its text away.
  for (const field of region.querySelectorAll("input[aria-invalid]")) /** @type {HTMLInputElement} */ (field).value += "";
  const held = region.querySelector(".sessions:is(:hover, :focus-within)");
  if (!held) return keepingFocus(() => morph(region, wanted));
  // No row may come or go under the pointer or the keyboard, but each still says what is so.
  for (const row of held.children) morph(row, wanted.querySelector(`#${row.id}`) ?? row);
}

/** One request at a time, so that a slow answer never lands on top of a newer one. */
export async function poll() {
  for (;;) {
    /** @type {HTMLElement | null} */
    const region = document.querySelector("#sessions, #all-variants, #batch[data-refresh]");
    const delay = !region ? IDLE_POLL_MS : region.id === "batch" ? BUSY_POLL_MS : POLL_MS;
    await new Promise((resolve) => setTimeout(resolve, delay));
    if (!document.hidden) await (region ? refresh(region) : leaveIfGone());
  }
}
