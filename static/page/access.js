// Leaving a page that would no longer be served to its reader: signed out, revoked or deleted.

import { parse } from "./morph.js";

/** The sign-in page calls on it, so that the browser's other tabs leave too, with their drafts. */
const signOuts = new BroadcastChannel("sign-out");

/** Goes where `reply` led, which says why, unless that is the page that was asked for. @param {Response | null} reply */
function leaveFor(reply) {
  if (!reply || !(reply.redirected || reply.status === 404)) return false;
  location.replace(reply.url);
  return true;
}

export const leaveIfGone = async () => leaveFor(await fetch(location.href, { method: "HEAD" }).catch(() => null));

/** A fresh copy of this page or another, or null if there is none to be had. */
export async function loadPage(address = location.href) {
  try {
    const reply = await fetch(address);
    return leaveFor(reply) || !reply.ok ? null : parse(await reply.text());
  } catch {
    return null;
  }
}

/** A browser would save the sign-in page in place of the file. @param {HTMLAnchorElement} link */
export async function download(link) {
  if (!(await leaveIfGone())) /** @type {HTMLElement} */ (link.cloneNode()).click();
}

export function watchSignOuts() {
  if (!document.getElementById("sign-in")) return signOuts.addEventListener("message", leaveIfGone);
  // However a sign-in ended, the next person at this browser must not find its drafts.
  sessionStorage.clear();
  signOuts.postMessage(null);
}
