// Every page works without this script. It moves HTML that the server rendered into place, and writes none of its own.
// The files of this folder are served as one, so no two may declare the same name, and only this one starts anything.

import { download, watchSignOuts } from "./access.js";
import { copy } from "./clipboard.js";
import { box, restoreDraft, retie } from "./draft.js";
import { watchInputDevice } from "./focus.js";
import { follow } from "./follow.js";
import { send } from "./forms.js";
import { closeMenu, handleKey } from "./keys.js";
import { poll } from "./poll.js";
import { localiseTimes } from "./times.js";
import { showEarlier, showNewest, transcript } from "./transcript.js";

const CLOCK_MS = 30_000;

document.addEventListener("submit", (event) => {
  if (!(event.target instanceof HTMLFormElement && event.target.dataset.send)) return;
  event.preventDefault();
  send(event.target, event.submitter);
});

document.addEventListener("click", (event) => {
  const { target } = event;
  if (!(target instanceof Element)) return;
  const [button, link] = [target.closest("button"), target.closest("a")];
  // The second half of a double click may land on a button that has just taken the first one's place.
  if (button?.type === "submit" && button.form && event.detail > 1) event.preventDefault();
  if (button?.matches("[data-copy]")) copy(button);
  if (button?.matches("[data-retie]")) retie();
  if (link?.matches("[data-earlier], [download]")) {
    event.preventDefault();
    (link.hasAttribute("download") ? download : showEarlier)(link);
  }
  if (!target.closest(".menu")) closeMenu();
});

document.addEventListener("keydown", handleKey);
// A page that the browser kept for its Back button.
addEventListener("pageshow", () => box?.removeAttribute("aria-busy"));

watchInputDevice();
watchSignOuts();
localiseTimes(document);
setInterval(() => localiseTimes(document), CLOCK_MS);
if (box) restoreDraft();

if (transcript?.dataset.live) {
  const [arrival] = /** @type {PerformanceNavigationTiming[]} */ (performance.getEntriesByType("navigation"));
  if (arrival?.type === "navigate" && !location.hash) showNewest();
  follow(transcript.dataset.live, transcript.dataset.cursor ?? "");
} else if (document.querySelector(".bar")) poll();
