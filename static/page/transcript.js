// Changing the transcript without losing the reader's place in it.

import { loadPage } from "./access.js";
import { showTie } from "./draft.js";
import { isByKeyboard, keepingFocus } from "./focus.js";
import { morph, parse } from "./morph.js";
import { reportOutage } from "./problems.js";

/** A reader this close to the end is following it. */
const END_PX = 80;

export const transcript = document.getElementById("transcript");
const root = document.documentElement;

const isAtEnd = () => root.scrollHeight - root.scrollTop - root.clientHeight < END_PX;
export const goToEnd = () => scrollTo(0, root.scrollHeight);

/** Scrolls to the end, but not past the top of a card that ends the transcript. */
export function showNewest() {
  goToEnd();
  const card = transcript?.querySelector(".card:nth-last-child(-n + 2)");
  const isSettled = !document.querySelector("#activity > *, #approvals > *");
  if (card && isSettled && card.getBoundingClientRect().top < END_PX) card.scrollIntoView();
}

/** An element that the page has is brought up to date; any other is the transcript's next block. @param {string} html */
export function patch(html) {
  const [wasAtEnd, height] = [isAtEnd(), root.scrollHeight];
  const blocks = transcript?.childElementCount;
  keepingFocus(() => {
    for (const wanted of [...parse(html).children]) {
      const present = document.getElementById(wanted.id);
      if (present) morph(present, wanted);
      else transcript?.append(wanted);
    }
  });
  showTie();
  if (wasAtEnd && blocks !== transcript?.childElementCount) showNewest();
  else if (wasAtEnd && root.scrollHeight > height) goToEnd();
}

/** @param {HTMLAnchorElement} link */
export async function showEarlier(link) {
  const holder = /** @type {HTMLElement} */ (link.parentElement);
  const anchor = /** @type {Element} */ (holder.nextElementSibling);
  holder.ariaBusy = "true";
  const earlier = (await loadPage(link.href))?.getElementById("transcript");
  holder.ariaBusy = null;
  if (!earlier) return reportOutage(link);
  if (!holder.isConnected) return;
  const top = anchor.getBoundingClientRect().top;
  const newest = earlier.lastElementChild;
  holder.replaceWith(...earlier.children);
  if (isByKeyboard && newest instanceof HTMLElement) {
    newest.tabIndex = -1;
    newest.focus({ preventScroll: true });
  }
  scrollBy(0, anchor.getBoundingClientRect().top - top);
}

/** Brings up to date the blocks that have a form which posts to `action`. @param {string} action */
export async function refreshBlocks(action) {
  const page = await loadPage();
  for (const form of [...document.forms].filter((form) => form.action === action)) {
    const block = form.closest("#transcript > *");
    const wanted = block && page?.getElementById(block.id);
    keepingFocus(() => (wanted ? morph(block, wanted) : form.remove()));
  }
}
