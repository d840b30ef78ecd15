// Every page works without this script. It moves HTML that the server rendered into place, and makes none of its own.

const RETRY_MS = 500;
const MAX_RETRY_MS = 8000;
const LIST_REFRESH_MS = 5000;
const BATCH_REFRESH_MS = 1500;
const CLOCK_MS = 30_000;
/** A reader this close to the end is following it. */
const END_PX = 80;
/** The reader's doing, not the server's. */
const OWN_ATTRIBUTES = ["open", "aria-busy"];

const transcript = document.getElementById("transcript");
const root = document.documentElement;

/** @param {string} id @param {string} text */
function setText(id, text) {
  const element = document.getElementById(id);
  if (element) element.textContent = text;
}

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
    const [had, wants] = [[...present.childNodes], [...wanted.childNodes]];
    wants.forEach((child, index) => (had[index] ? morph(had[index], child) : present.append(child)));
    had.slice(wants.length).forEach((child) => child.remove());
  } else {
    present.replaceWith(wanted);
  }
}

const isAtEnd = () => root.scrollHeight - root.scrollTop - root.clientHeight < END_PX;
const goToEnd = () => scrollTo(0, root.scrollHeight);

/** Scrolls to the end, but not past the top of a card that ends the transcript. */
function showNewest() {
  goToEnd();
  const card = transcript?.querySelector(".card:nth-last-child(-n + 2)");
  const isSettled = !document.querySelector("#activity > *");
  if (card && isSettled && card.getBoundingClientRect().top < END_PX) card.scrollIntoView();
}

/** An element that the page has is brought up to date; any other is the transcript's next block. @param {string} html */
function patch(html) {
  const [wasAtEnd, height] = [isAtEnd(), root.scrollHeight];
  const blocks = transcript?.childElementCount;
  for (const wanted of [...parse(html).children]) {
    const present = document.getElementById(wanted.id);
    if (present) morph(present, wanted);
    else transcript?.append(wanted);
  }
  if (wasAtEnd && blocks !== transcript?.childElementCount) showNewest();
  else if (wasAtEnd && root.scrollHeight > height) goToEnd();
}

// Following a session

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
      const reply = wasRefused && (await fetch(location.href, { method: "HEAD" }).catch(() => null));
      if (reply && (reply.redirected || reply.status === 404)) location.reload();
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
  holder.replaceWith(...earlier.children);
  scrollBy(0, anchor.getBoundingClientRect().top - top);
}

/** @param {HTMLElement} list */
async function refreshList(list) {
  // Rows must not move under the pointer or the keyboard.
  const isInUse = () => list.querySelector(".sessions:is(:hover, :focus-within)");
  const reply = !document.hidden && !isInUse() && (await fetch(location.href).catch(() => null));
  const wanted = reply && reply.ok && parse(await reply.text()).getElementById(list.id);
  if (wanted && !isInUse()) morph(list, wanted);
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

/** By form, the key of a post whose fate is unknown, so that sending the same again cannot double it. */
const unconfirmed = new WeakMap();

/** Where a form's text waits out a reload. @param {HTMLFormElement} form */
const draftKey = (form) => `draft:${location.pathname}#${form.id}`;

/** Posts without leaving the page, and shows a refusal beside its field. @param {HTMLFormElement} form @param {HTMLElement | null} submitter */
async function send(form, submitter) {
  if (form.ariaBusy) return;
  const body = new FormData(form, submitter);
  if (form.matches(".box")) {
    if (!unconfirmed.has(form)) unconfirmed.set(form, crypto.getRandomValues(new Uint32Array(4)).join("-"));
    body.set("idempotencyKey", unconfirmed.get(form));
  }
  const limit = Number(form.querySelector("[data-limit]")?.getAttribute("data-limit"));
  const bytes = body.getAll("files").reduce((sum, file) => sum + (file instanceof File ? file.size : 0), 0);
  // A browser that is still uploading would not show the server's refusal.
  if (bytes > limit) return setText("problem", `The files are over their limit of ${limit / 2 ** 20} MiB.`);
  const stays = form.dataset.send === "stay";
  form.ariaBusy = "true";
  const reply = await fetch(form.action, { method: "POST", body, redirect: stays ? "manual" : "follow" }).catch(() => null);
  form.ariaBusy = null;
  if (!reply) return setText("problem", "The server cannot be reached. Nothing you wrote is lost; try again.");
  const problems = [...document.querySelectorAll(".problem")];
  problems.forEach((problem) => problem.replaceChildren());
  if (reply.ok || reply.type === "opaqueredirect") {
    unconfirmed.delete(form);
    sessionStorage.removeItem(draftKey(form));
    if (!stays) return location.assign(reply.url);
    clear(form, String(body.get("text") ?? ""));
    return form.id === "composer" ? goToEnd() : undefined;
  }
  const refusal = parse(await reply.text());
  for (const problem of problems) {
    problem.textContent = refusal.getElementById(problem.id)?.textContent ?? "";
    if (problem.textContent) problem.closest("details")?.setAttribute("open", "");
  }
  if (problems.every((problem) => !problem.textContent)) setText("problem", `That did not work (${reply.status}).`);
}

/** Empties a form that was sent, but for what was typed since. @param {HTMLFormElement} form @param {string} sent */
function clear(form, sent) {
  const text = form.querySelector("textarea");
  const rest = text?.value.startsWith(sent) ? text.value.slice(sent.length) : text?.value;
  form.reset();
  if (text) text.value = rest ?? "";
  nameFiles(form);
}

/** @param {HTMLFormElement} form */
function nameFiles(form) {
  const [label, input] = [form.querySelector("[data-files]"), form.querySelector("input[type=file]")];
  const names = input instanceof HTMLInputElement ? [...(input.files ?? [])].map((file) => file.name) : [];
  if (label) label.textContent = names.length > 1 ? `${names.length} files` : (names[0] ?? "Attach");
}

/** @param {HTMLElement} button */
async function copy(button) {
  const source = button.closest("footer, li, details, main")?.querySelector(button.dataset.copy ?? "");
  const label = button.querySelector("span");
  if (!source || !label) return;
  button.dataset.label ??= label.textContent ?? "";
  try {
    await navigator.clipboard.writeText(source.textContent ?? "");
    label.textContent = "Copied";
  } catch {
    // A page served over plain HTTP has no clipboard.
    source.closest("details")?.setAttribute("open", "");
    getSelection()?.selectAllChildren(source);
    label.textContent = "Selected";
  }
  setTimeout(() => (label.textContent = button.dataset.label ?? ""), 1500);
}

document.addEventListener("submit", (event) => {
  if (!(event.target instanceof HTMLFormElement && event.target.dataset.send)) return;
  event.preventDefault();
  send(event.target, event.submitter);
});

document.addEventListener("input", ({ target }) => {
  const form = target instanceof Element && target.closest("form.box");
  if (!(form instanceof HTMLFormElement)) return;
  unconfirmed.delete(form);
  nameFiles(form);
  sessionStorage.setItem(draftKey(form), form.querySelector("textarea")?.value ?? "");
});

document.addEventListener("click", (event) => {
  if (!(event.target instanceof Element)) return;
  const [button, link] = [event.target.closest("[data-copy]"), event.target.closest("[data-earlier]")];
  if (button instanceof HTMLElement) copy(button);
  if (link instanceof HTMLAnchorElement) {
    event.preventDefault();
    showEarlier(link);
  }
  if (!event.target.closest(".menu")) document.querySelector(".menu")?.removeAttribute("open");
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

const box = document.querySelector(".box > textarea");
if (box instanceof HTMLTextAreaElement && box.form) box.value ||= sessionStorage.getItem(draftKey(box.form)) ?? "";
