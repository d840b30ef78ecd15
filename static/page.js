// Every page works without this script. It moves HTML that the server rendered into place, and writes none of its own.

const RETRY_MS = 500;
const MAX_RETRY_MS = 8000;
const LIST_REFRESH_MS = 5000;
const BATCH_REFRESH_MS = 1500;
const OUTAGE_POLL_MS = 1000;
const CLOCK_MS = 30_000;
/** A reader this close to the end is following it. */
const END_PX = 80;
/** The reader's doing, not the server's. */
const OWN_ATTRIBUTES = ["open", "aria-busy"];

const transcript = document.getElementById("transcript");
const root = document.documentElement;
/** Focus is moved only for the keyboard: on a phone it would bring one up. */
let isByKeyboard = false;
addEventListener("keydown", () => (isByKeyboard = true), true);
addEventListener("pointerdown", () => (isByKeyboard = false), true);

// Times

const formats = {
  thisYear: new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" }),
  day: new Intl.DateTimeFormat(undefined, { dateStyle: "medium" }),
  full: new Intl.DateTimeFormat(undefined, { dateStyle: "full", timeStyle: "long" }),
};

/** @param {ParentNode} scope */
function localiseTimes(scope) {
  for (const element of scope.querySelectorAll("time")) {
    const time = new Date(element.dateTime);
    const minutes = (Date.now() - time.getTime()) / 60_000;
    let text = formats[time.getFullYear() === new Date().getFullYear() ? "thisYear" : "day"].format(time);
    if (minutes > -0.1 && minutes < 60) text = minutes < 1 ? "just now" : `${Math.floor(minutes)} min ago`;
    if (element.textContent !== text) element.textContent = text;
    element.title = formats.full.format(time);
  }
}

// Putting the server's HTML in place

/** @param {string} html */
function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  localiseTimes(template.content);
  return template.content;
}

/**
 * Makes `present` look like `wanted` while touching as little as it can, so that focus, selection and whatever
 * the reader has opened all stay.
 * @param {ChildNode} present @param {ChildNode} wanted
 */
function morph(present, wanted) {
  if (present.isEqualNode(wanted)) return;
  if (present instanceof Text && wanted instanceof Text) {
    if (wanted.data.startsWith(present.data)) present.appendData(wanted.data.slice(present.length));
    else present.data = wanted.data;
  } else if (present instanceof Element && wanted instanceof Element && present.tagName === wanted.tagName) {
    for (const name of new Set([...present.getAttributeNames(), ...wanted.getAttributeNames()])) {
      const value = wanted.getAttribute(name);
      if (OWN_ATTRIBUTES.includes(name) || value === present.getAttribute(name)) continue;
      if (value === null) present.removeAttribute(name);
      else present.setAttribute(name, value);
    }
    morphChildren(present, [...wanted.childNodes]);
  } else {
    present.replaceWith(wanted);
  }
}

/**
 * A child with an id only ever becomes the one with the same id, so that a button never comes to mean another thing.
 * @param {Element} parent @param {ChildNode[]} wanted
 */
function morphChildren(parent, wanted) {
  const idOf = (/** @type {Node} */ node) => (node instanceof Element ? node.id : "");
  let next = parent.firstChild;
  for (const child of wanted) {
    const twin = idOf(child) && parent.children.namedItem(idOf(child));
    while (twin && next && next !== twin) {
      const passed = next;
      next = next.nextSibling;
      passed.remove();
    }
    if (next && idOf(next) === idOf(child)) {
      const present = next;
      next = next.nextSibling;
      morph(present, child);
    } else parent.insertBefore(child, next);
  }
  while (parent.childNodes.length > wanted.length) parent.lastChild?.remove();
}

/** Makes a change that may take away the control that the keyboard is on, and then finds it another. @param {() => void} change */
function keepingFocus(change) {
  const control = isByKeyboard ? document.activeElement : null;
  const nearby = [control?.closest(".part")?.querySelector("summary"), document.querySelector(".box > textarea"), document.querySelector(".dock a")];
  change();
  if (!control || control.checkVisibility()) return;
  const heir = nearby.find((element) => element?.checkVisibility());
  if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
}

const isAtEnd = () => root.scrollHeight - root.scrollTop - root.clientHeight < END_PX;
const goToEnd = () => scrollTo(0, root.scrollHeight);

/** Scrolls to the end, but not past the top of a card that ends the transcript. */
function showNewest() {
  goToEnd();
  const card = transcript?.querySelector(".card:nth-last-child(-n + 2)");
  const isSettled = !document.querySelector("#activity > *, #approvals > *");
  if (card && isSettled && card.getBoundingClientRect().top < END_PX) card.scrollIntoView();
}

/** An element that the page has is brought up to date; any other is the transcript's next block. @param {string} html */
function patch(html) {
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

// Following a session

/** Whether this page would no longer be served to its reader. */
async function isGone() {
  const reply = await fetch(location.href, { method: "HEAD" }).catch(() => null);
  return Boolean(reply && (reply.redirected || reply.status === 404));
}

/** @param {string} address @param {string} cursor */
function follow(address, cursor) {
  const offline = /** @type {HTMLElement} */ (document.getElementById("offline"));
  /** @type {EventSource | undefined} */
  let source;
  let [delay, timer] = [RETRY_MS, 0];

  function disconnect() {
    source?.close();
    clearTimeout(timer);
  }

  function connect() {
    disconnect();
    // A browser has only six connections to a server, so tabs out of sight hold none.
    if (document.hidden) return;
    source = new EventSource(`${address}?from=${cursor}`);
    source.addEventListener("patch", (event) => {
      patch(JSON.parse(event.data));
      [cursor, delay, offline.hidden] = [event.lastEventId, RETRY_MS, true];
    });
    source.addEventListener("reload", () => {
      disconnect();
      location.reload();
    });
    source.addEventListener("error", async () => {
      const wasRefused = source?.readyState === EventSource.CLOSED;
      disconnect();
      offline.hidden = delay === RETRY_MS;
      timer = setTimeout(connect, delay);
      delay = Math.min(delay * 2, MAX_RETRY_MS);
      // Signed out or deleted, as against a proxy whose server is restarting.
      if (wasRefused && (await isGone())) location.reload();
    });
  }

  document.addEventListener("visibilitychange", connect);
  addEventListener("online", connect);
  connect();
}

/** @param {HTMLAnchorElement} link */
async function showEarlier(link) {
  const holder = /** @type {HTMLElement} */ (link.parentElement);
  const anchor = /** @type {Element} */ (holder.nextElementSibling);
  holder.ariaBusy = "true";
  const reply = await fetch(link.href).catch(() => null);
  const earlier = reply?.ok && parse(await reply.text()).getElementById("transcript");
  holder.ariaBusy = null;
  if (!earlier || !holder.isConnected) return;
  const top = anchor.getBoundingClientRect().top;
  const [hadFocus, newest] = [isByKeyboard, earlier.lastElementChild];
  holder.replaceWith(...earlier.children);
  if (hadFocus && newest instanceof HTMLElement) {
    newest.tabIndex = -1;
    newest.focus({ preventScroll: true });
  }
  scrollBy(0, anchor.getBoundingClientRect().top - top);
}

/** @param {HTMLElement} list */
async function refreshList(list) {
  const reply = !document.hidden && (await fetch(location.href).catch(() => null));
  if (!reply || !reply.ok) return;
  if (reply.redirected) return location.replace(reply.url);
  const wanted = parse(await reply.text()).getElementById(list.id);
  // Rows must not move under the pointer or the keyboard.
  if (wanted && !list.querySelector(".sessions:is(:hover, :focus-within)")) morph(list, wanted);
}

// The draft in the page's one box: the composer, or the form for a new session

/** @type {HTMLFormElement | null} */
const box = document.querySelector("form.box");
/** @type {HTMLInputElement | null} */
const picker = document.querySelector(".box [type=file]");
const draftKey = `draft:${location.pathname}`;
/** The question that the draft was begun for: "" for none, and undefined while there is no draft. @type {string | undefined} */
let tie;
/** The files and secrets that the draft had before this page was loaded. @type {string[]} */
let lost = [];
/** @type {File[]} */
let files = [];

const boxFields = () => /** @type {HTMLInputElement[]} */ ([...(box?.querySelectorAll("textarea, input:not([type=hidden], [type=file])") ?? [])]);
const openQuestion = () => box?.querySelector("[name=inputId]")?.getAttribute("value") ?? "";

function showTie() {
  if (tie === undefined || tie === openQuestion()) box?.removeAttribute("data-tie");
  else box?.setAttribute("data-tie", tie ? "stale" : "follow-up");
}

/** Keeps the draft for a reload. Of files and secrets it keeps only the names, to ask for them again. */
function saveDraft() {
  const filled = boxFields().filter((field) => field.value);
  const given = [...files.map((file) => file.name), ...filled.flatMap((field) => field.dataset.secret ?? [])];
  const values = Object.fromEntries(filled.filter((field) => !field.dataset.secret).map((field) => [field.name, field.value]));
  lost = lost.filter((name) => !given.includes(name));
  tie = filled.length + files.length ? (tie ?? openQuestion()) : undefined;
  showTie();
  box?.querySelector("[data-missing]")?.toggleAttribute("hidden", !lost.length);
  box?.querySelector("[data-missing] b")?.replaceChildren(lost.join(", "));
  sessionStorage.setItem(draftKey, JSON.stringify({ values, tie, lost: [...lost, ...given] }));
}

function restoreDraft() {
  /** @type {{values?: Record<string, string>, tie?: string, lost?: string[]}} */
  const saved = JSON.parse(sessionStorage.getItem(draftKey) ?? "{}");
  [tie, lost] = [saved.tie, saved.lost ?? []];
  for (const field of boxFields()) {
    field.value ||= saved.values?.[field.name] ?? "";
    if (field.value || lost.includes(field.dataset.secret ?? "")) field.closest("details")?.setAttribute("open", "");
  }
  chooseFiles([...(picker?.files ?? [])]);
}

/** @param {File[]} chosen */
function chooseFiles(chosen) {
  files = chosen;
  if (picker) picker.value = "";
  const template = /** @type {HTMLTemplateElement} */ (document.querySelector("[data-chip]"));
  const chips = files.map((file) => {
    const chip = document.importNode(template.content, true);
    chip.querySelector("[data-name]")?.append(file.name);
    chip.querySelector("button")?.setAttribute("aria-label", `Remove ${file.name}`);
    chip.querySelector("button")?.addEventListener("click", () => keepingFocus(() => chooseFiles(files.filter((other) => other !== file))));
    return chip;
  });
  box?.querySelector("[data-chosen]")?.replaceChildren(...chips);
  saveDraft();
}

/** Empties the box, but for what was added since it was sent. @param {FormData} sent @param {boolean} isLeaving */
function clearDraft(sent, isLeaving) {
  for (const field of boxFields()) {
    const text = String(sent.get(field.name) ?? "");
    if (isLeaving || field.value.startsWith(text)) field.value = isLeaving ? "" : field.value.slice(text.length);
  }
  box?.querySelector("[name=idempotencyKey]")?.setAttribute("value", crypto.getRandomValues(new Uint32Array(8)).join(""));
  [tie, lost] = [undefined, []];
  chooseFiles(files.filter((file) => !sent.getAll("files").includes(file)));
}

/** Replaces the page of variants when it has changed, keeping what the reader has opened, typed and focused. */
async function refreshVariants() {
  const shown = /** @type {HTMLElement} */ (document.getElementById("all-variants"));
  const reply = !document.hidden && (await fetch(shown.dataset.source ?? "").catch(() => null));
  const fresh = reply && reply.ok && parse(await reply.text());
  const wanted = fresh && fresh.getElementById(shown.id);
  if (!wanted || wanted.dataset.revision === shown.dataset.revision) return;
  for (const old of shown.querySelectorAll("details[id], input[id]")) {
    const state = old instanceof HTMLInputElement ? { value: old.value } : { open: old.hasAttribute("open") };
    Object.assign(fresh.getElementById(old.id) ?? {}, state);
  }
  const focused = document.activeElement?.id;
  shown.replaceWith(wanted);
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

// Forms

/** Shows each text in the place with its id, and empties the others. @param {(id: string) => string | null | undefined} textFor */
function showProblems(textFor) {
  for (const problem of document.querySelectorAll(".problem")) {
    problem.textContent = textFor(problem.id) ?? "";
    if (problem.textContent) problem.closest("details")?.setAttribute("open", "");
    const field = document.querySelector(`#new [aria-describedby~="${problem.id}"]`);
    if (field) field.ariaInvalid = problem.textContent ? "true" : null;
  }
}

/** Says that the server cannot be reached, for as long as that is so. @param {string} place */
async function reportOutage(place) {
  const text = "The server cannot be reached. Nothing you wrote is lost; try again.";
  showProblems((id) => (id === place ? text : ""));
  const isShown = () => document.getElementById(place)?.textContent === text;
  do await new Promise((resolve) => setTimeout(resolve, OUTAGE_POLL_MS));
  while (isShown() && !(await fetch("/healthz").catch(() => null))?.ok);
  if (isShown()) showProblems(() => "");
}

/** Posts without leaving the page, and shows a refusal beside its field. @param {HTMLFormElement} form @param {HTMLElement | null} submitter */
async function send(form, submitter) {
  if (form.ariaBusy) return;
  const body = new FormData(form, submitter);
  // On a phone the panel covers the composer.
  const place = form.closest("#panel") ? "problem-panel" : "problem";
  if (form === box) {
    files.forEach((file) => body.append("files", file));
    body.set("inputId", tie ?? openQuestion());
    const limit = Number(picker?.dataset.limit);
    const tooLarge = `The files are over their limit of ${limit / 2 ** 20} MiB. Remove some.`;
    const filesPlace = form.querySelector("#problem-files")?.id ?? place;
    // A browser that is still uploading would not show the server's refusal.
    if (files.reduce((sum, file) => sum + file.size, 0) > limit) return showProblems((id) => (id === filesPlace ? tooLarge : ""));
  }
  const leaves = form.dataset.send === "go";
  form.ariaBusy = "true";
  const reply = await fetch(form.action, { method: "POST", body, redirect: leaves ? "follow" : "manual" }).catch(() => null);
  const isDone = reply && (reply.ok || reply.type === "opaqueredirect");
  form.ariaBusy = isDone && leaves ? "true" : null;
  // A proxy answers so for a server that is down.
  if (!reply || reply.status === 502 || reply.status === 504) return reportOutage(place);
  if (isDone) {
    showProblems(() => "");
    if (form === box) clearDraft(body, leaves);
    if (leaves) location.assign(reply.url);
    else if (form === box) goToEnd();
    // Live updates do not reach that far back.
    else if (form.dataset.send === "once") await refreshBlocks(form.action);
    return;
  }
  const refusal = parse(await reply.text());
  const hasText = refusal.querySelector("#problem:not(:empty), .problem:not(:empty)");
  if (!hasText) showProblems((id) => (id === place ? `That did not work (${reply.status}).` : ""));
  else if (form === box) showProblems((id) => refusal.getElementById(id)?.textContent);
  else showProblems((id) => (id === place ? hasText.textContent : ""));
  /** @type {HTMLElement | null} */ (form.querySelector("[aria-invalid]"))?.focus();
}

/** Brings up to date the blocks that have a form which posts to `action`. @param {string} action */
async function refreshBlocks(action) {
  const reply = await fetch(location.href).catch(() => null);
  const page = parse(reply?.ok ? await reply.text() : "");
  for (const form of [...document.forms].filter((form) => form.action === action)) {
    const block = form.closest("#transcript > *");
    const wanted = block && page.getElementById(block.id);
    keepingFocus(() => (wanted ? morph(block, wanted) : form.remove()));
  }
}

/** @param {HTMLElement} button */
async function copy(button) {
  const shown = button.closest("footer, li, details, main")?.querySelector(button.dataset.copy ?? "");
  const label = button.querySelector("span");
  if (!label) return;
  button.dataset.label ??= label.textContent ?? "";
  try {
    // A value that is too long to show is fetched.
    const reply = shown ? null : await fetch(button.dataset.source ?? "");
    if (reply && (!reply.ok || reply.redirected)) return location.reload();
    await navigator.clipboard.writeText(reply ? await reply.text() : (shown?.textContent ?? ""));
    label.textContent = "Copied";
  } catch {
    // A page served over plain HTTP has no clipboard.
    if (!shown) return location.assign(button.dataset.source ?? "");
    shown.closest("details")?.setAttribute("open", "");
    getSelection()?.selectAllChildren(shown);
    label.textContent = "Selected";
  }
  setTimeout(() => (label.textContent = button.dataset.label ?? ""), 1500);
}

/** A browser would save the sign-in page in place of the file. @param {HTMLAnchorElement} link */
async function download(link) {
  if (await isGone()) location.reload();
  else /** @type {HTMLElement} */ (link.cloneNode()).click();
}

document.addEventListener("submit", (event) => {
  if (!(event.target instanceof HTMLFormElement && event.target.dataset.send)) return;
  event.preventDefault();
  send(event.target, event.submitter);
});

box?.addEventListener("input", ({ target }) => (target === picker ? chooseFiles([...files, ...(picker?.files ?? [])]) : saveDraft()));

// A page that the browser kept for its Back button.
addEventListener("pageshow", () => box?.removeAttribute("aria-busy"));

document.addEventListener("click", (event) => {
  const { target } = event;
  if (!(target instanceof Element)) return;
  const [button, link] = [target.closest("button"), target.closest("a")];
  // The second half of a double click may land on a button that has just taken the first one's place.
  if (button?.type === "submit" && button.form && event.detail > 1) event.preventDefault();
  if (button?.matches("[data-copy]")) copy(button);
  if (button?.matches("[data-retie]")) {
    tie = undefined;
    saveDraft();
    showProblems(() => "");
    boxFields()[0].focus();
  }
  if (link?.matches("[data-earlier], [download]")) {
    event.preventDefault();
    (link.download ? download : showEarlier)(link);
  }
  if (!target.closest(".menu")) document.querySelector(".menu")?.removeAttribute("open");
});

document.addEventListener("keydown", (event) => {
  const { target, key } = event;
  const isCommand = event.metaKey || event.ctrlKey;
  if (!(target instanceof HTMLElement) || event.isComposing) return;
  if (key === "Escape") {
    document.querySelector(".menu")?.removeAttribute("open");
    if (target.matches("input, textarea")) target.blur();
  } else if (key === "Enter" && target instanceof HTMLTextAreaElement) {
    // A touch keyboard has no other way to start a new line.
    const isChat = target.id === "text" && !event.shiftKey && matchMedia("(pointer: fine)").matches;
    if (!isCommand && !isChat) return;
    event.preventDefault();
    target.form?.requestSubmit();
  } else if (!isCommand && !event.altKey && !target.matches("input, textarea, select")) {
    const control = document.querySelector(`[data-key="${CSS.escape(key)}"]`);
    if (!(control instanceof HTMLElement)) return;
    event.preventDefault();
    if (control instanceof HTMLAnchorElement) control.click();
    else control.focus();
  }
});

// Starting

localiseTimes(document);
setInterval(() => localiseTimes(document), CLOCK_MS);

const list = document.getElementById("sessions");
if (list) setInterval(() => refreshList(list), LIST_REFRESH_MS);
if (document.getElementById("all-variants")) setInterval(refreshVariants, LIST_REFRESH_MS);

const batch = document.getElementById("batch");
if (batch) setInterval(() => batch.hasAttribute("data-refresh") && refreshList(batch), BATCH_REFRESH_MS);

if (transcript?.dataset.live) {
  const [arrival] = /** @type {PerformanceNavigationTiming[]} */ (performance.getEntriesByType("navigation"));
  if (arrival?.type === "navigate" && !location.hash) showNewest();
  follow(transcript.dataset.live, transcript.dataset.cursor ?? "");
}

if (box) restoreDraft();
// However a sign-in ended, the next person at this browser must not find its drafts.
if (document.getElementById("sign-in")) sessionStorage.clear();
