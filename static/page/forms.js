// Posting a form without leaving the page.

import { addDraft, box, clearDraft, hasTooMuch } from "./draft.js";
import { parse } from "./morph.js";
import { reportOutage, showProblem, showProblems } from "./problems.js";
import { goToEnd, refreshBlocks } from "./transcript.js";

/**
 * A form's `data-send` says what follows: `stay` for nothing, `go` for the page that the server names, and `once` for
 * a fresh copy of its block, since live updates do not reach that far back.
 * @param {HTMLFormElement} form @param {HTMLElement | null} submitter
 */
export async function send(form, submitter) {
  if (form.ariaBusy) return;
  if (form === box && hasTooMuch()) return /** @type {HTMLElement} */ (form.querySelector("[data-chosen] button")).focus();
  const body = new FormData(form, submitter);
  if (form === box) addDraft(body);
  const leaves = form.dataset.send === "go";
  form.ariaBusy = "true";
  const reply = await fetch(form.action, { method: "POST", body, redirect: leaves ? "follow" : "manual" }).catch(() => null);
  const isDone = reply && (reply.ok || reply.type === "opaqueredirect");
  form.ariaBusy = isDone && leaves ? "true" : null;
  if (!reply) return reportOutage(form);
  if (!isDone) return showRefusal(form, reply);
  showProblems(() => "");
  if (form === box) clearDraft(body, leaves);
  if (leaves) location.assign(reply.url);
  else if (form === box) goToEnd();
  else if (form.dataset.send === "once") await refreshBlocks(form.action);
}

/** Shows each problem of the server's answer beside its field. @param {HTMLFormElement} form @param {Response} reply */
async function showRefusal(form, reply) {
  const refusal = parse(await reply.text().catch(() => ""));
  const text = refusal.querySelector("#problem:not(:empty), .problem:not(:empty)")?.textContent;
  // A proxy answers so for a server that is down.
  if (!text && [502, 503, 504].includes(reply.status)) return reportOutage(form);
  if (!text || form.id !== "new") return showProblem(form, text || `That did not work (${reply.status}).`);
  showProblems((id) => refusal.getElementById(id)?.textContent);
  /** @type {HTMLElement | null} */ (form.querySelector("[aria-invalid]"))?.focus();
}
