// The draft in the page's one box: the composer, or the form for a new session.

import { keepingFocus } from "./focus.js";
import { showProblems } from "./problems.js";

/** @type {HTMLFormElement | null} */
export const box = document.querySelector("form.box");
/** @type {HTMLInputElement | null} */
const picker = document.querySelector(".box [type=file]");
const storageKey = `draft:${location.pathname}`;
/** The question that the draft was begun for: "" for none, and undefined while there is no draft. @type {string | undefined} */
let tie;
/** Lasts as long as the draft, so that sending it again after a lost answer acts once. @type {string | undefined} */
let idempotencyKey;
/** The files and secrets that the draft had before this page was loaded. @type {string[]} */
let lost = [];
/** @type {File[]} */
let files = [];

const boxFields = () => /** @type {HTMLInputElement[]} */ ([...(box?.querySelectorAll("textarea, input:not([type=hidden], [type=file])") ?? [])]);
const openQuestion = () => box?.querySelector("[name=inputId]")?.getAttribute("value") ?? "";

export function showTie() {
  if (tie === undefined || tie === openQuestion()) box?.removeAttribute("data-tie");
  else box?.setAttribute("data-tie", tie ? "stale" : "follow-up");
}

/** Makes the draft one for the question that is open now, or for none. */
export function retie() {
  tie = undefined;
  saveDraft();
  showProblems(() => "");
  boxFields()[0].focus();
}

/** Keeps the draft for a reload. Of files and secrets it keeps only the names, to ask for them again. */
function saveDraft() {
  const filled = boxFields().filter((field) => field.value);
  const given = [...files.map((file) => file.name), ...filled.flatMap((field) => field.dataset.secret ?? [])];
  const values = Object.fromEntries(filled.filter((field) => !field.dataset.secret).map((field) => [field.name, field.value]));
  lost = lost.filter((name) => !given.includes(name));
  tie ??= openQuestion();
  idempotencyKey ??= crypto.getRandomValues(new Uint32Array(8)).join("-");
  if (!filled.length && !files.length) tie = idempotencyKey = undefined;
  showTie();
  box?.querySelector("[data-missing]")?.toggleAttribute("hidden", !lost.length);
  box?.querySelector("[data-missing] b")?.replaceChildren(lost.join(", "));
  try {
    sessionStorage.setItem(storageKey, JSON.stringify({ values, tie, idempotencyKey, lost: [...lost, ...given] }));
  } catch {
    // It is more than a browser will store, and an older draft must not come back in its place.
    sessionStorage.setItem(storageKey, JSON.stringify({ lost: ["the text", ...lost, ...given] }));
  }
}

export function restoreDraft() {
  /** @type {{values?: Record<string, string>, tie?: string, idempotencyKey?: string, lost?: string[]}} */
  const saved = JSON.parse(sessionStorage.getItem(storageKey) ?? "{}");
  [tie, idempotencyKey, lost] = [saved.tie, saved.idempotencyKey, saved.lost ?? []];
  for (const field of boxFields()) {
    field.value ||= saved.values?.[field.name] ?? "";
    if (field.value || lost.includes(field.dataset.secret ?? "")) field.closest("details")?.setAttribute("open", "");
  }
  takeChosenFiles();
  box?.addEventListener("input", ({ target }) => (target === picker ? takeChosenFiles() : saveDraft()));
}

const takeChosenFiles = () => setFiles([...files, ...(picker?.files ?? [])]);

/** @param {File[]} chosen */
function setFiles(chosen) {
  files = chosen;
  if (picker) picker.value = "";
  const template = /** @type {HTMLTemplateElement} */ (document.querySelector("[data-chip]"));
  const chips = files.map((file) => {
    const chip = document.importNode(template.content, true);
    chip.querySelector("[data-name]")?.append(file.name);
    chip.querySelector("button")?.setAttribute("aria-label", `Remove ${file.name}`);
    chip.querySelector("button")?.addEventListener("click", () => keepingFocus(() => setFiles(files.filter((other) => other !== file))));
    return chip;
  });
  box?.querySelector("[data-chosen]")?.replaceChildren(...chips);
  box?.querySelector("[data-too-large]")?.toggleAttribute("hidden", !hasTooMuch());
  saveDraft();
}

/** A browser that is still uploading would not show the server's refusal, so such files are never sent. */
export const hasTooMuch = () => files.reduce((sum, file) => sum + file.size, 0) > Number(picker?.dataset.limit);

/** Adds what the box's fields do not hold. @param {FormData} body */
export function addDraft(body) {
  saveDraft();
  files.forEach((file) => body.append("files", file));
  body.set("inputId", tie ?? openQuestion());
  body.set("idempotencyKey", idempotencyKey ?? "");
}

/** Empties the box, but for what was added since it was sent. @param {FormData} sent @param {boolean} isLeaving */
export function clearDraft(sent, isLeaving) {
  for (const field of boxFields()) {
    const text = String(sent.get(field.name) ?? "");
    if (isLeaving || field.value.startsWith(text)) field.value = isLeaving ? "" : field.value.slice(text.length);
  }
  [tie, idempotencyKey, lost] = [undefined, undefined, []];
  setFiles(files.filter((file) => !sent.getAll("files").includes(file)));
}
