// Uses a page's controls as a visitor would. The page's requests are blocked from outside.

const CONTROL = "a[href], button, input, select, textarea, summary, [onclick], [role=button], [role=tab], [role=link]";
const MAX_CONTROLS = 8;
// Long enough for what a control starts to throw.
const REACTION_MS = 150;

/** @param {number} ms */
export function sleep(ms) {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

/** A selector for the element's place in the document. @param {Element} element @returns {string | null} */
export function pathOf(element) {
  const parent = element.parentElement;
  if (!parent) return element === document.documentElement ? ":root" : null;
  const above = pathOf(parent);
  return above && `${above} > :nth-child(${[...parent.children].indexOf(element) + 1})`;
}

/** @param {Element} control */
export function labelOf(control) {
  const words = (control.textContent ?? "").trim().replace(/\s+/g, " ").slice(0, 40);
  return `${control.localName}${control.id && `#${control.id}`}${words && ` "${words}"`}`;
}

/** The controls that are or hold one of `changed`, then those inside one of `rearranged`.
 * @param {Element[]} changed @param {Element[]} rearranged @param {Element[]} listened */
export function controlsOf(changed, rearranged, listened) {
  const controls = [
    ...[...rearranged, ...changed].map((element) => element.closest(CONTROL)),
    ...listened,
    ...rearranged.flatMap((element) => [...element.querySelectorAll(CONTROL)]),
  ];
  const usable = [...new Set(controls)].filter((control) => control?.checkVisibility() && pathOf(control));
  return /** @type {Element[]} */ (usable.slice(0, MAX_CONTROLS));
}

/** Whether a click in the middle of each control would reach it. @param {(string | null)[]} paths */
export function reachable(paths) {
  return paths.map((path) => {
    const control = path && document.querySelector(path);
    if (!control) return null;
    control.scrollIntoView({ block: "center", inline: "center", behavior: "instant" });
    const [{ x, y, width, height } = new DOMRect()] = control.getClientRects();
    return control.contains(document.elementFromPoint(x + width / 2, y + height / 2));
  });
}

/** Keeps the page from leaving, from writing to an open socket, and from changing what the session's pages share. */
export function contain() {
  const announce = () => void dispatchEvent(new Event("errand:effect"));
  /** @type {any} */ (window).navigation?.addEventListener("navigate", (/** @type {any} */ event) => {
    if (!event.destination.sameDocument) event.preventDefault();
    announce();
  });
  Object.defineProperty(document, "cookie", { value: cookies(), writable: true });
  for (const method of ["setItem", "removeItem", "clear"]) Object.assign(Storage.prototype, { [method]: announce });
  for (const { prototype } of [WebSocket, RTCDataChannel]) prototype.send = announce;
  // A new window may send its first request before it can be closed, so none opens, as under a popup blocker.
  window.open = () => {
    announce();
    return null;
  };
  /** @type {[any, string][]} */
  const senders = [
    [window, "fetch"],
    [XMLHttpRequest.prototype, "send"],
  ];
  for (const [owner, method] of senders) {
    owner[method] = new Proxy(owner[method], { apply: (...call) => announce() ?? Reflect.apply(...call) });
  }
}

function cookies() {
  try {
    return document.cookie;
  } catch {
    // A sandboxed page has none.
    return "";
  }
}

/** Clicks the control or fills it in, and says whether the page answered at once. @param {string} path */
export async function use(path) {
  const control = document.querySelector(path);
  if (!(control instanceof HTMLElement)) return null;
  let answered = false;
  const [note, done] = [() => (answered = true), new AbortController()];
  const observer = new MutationObserver(note);
  observer.observe(document, { subtree: true, childList: true, attributes: true, characterData: true });
  addEventListener("errand:effect", note, { signal: done.signal });
  const fire = (/** @type {string} */ type) => control.dispatchEvent(new PointerEvent(type, { bubbles: true }));
  ["pointerover", "mouseover", "pointerdown", "mousedown", "pointerup", "mouseup"].forEach(fire);
  control.focus();
  if (control instanceof HTMLSelectElement) {
    control.selectedIndex = (control.selectedIndex + 1) % control.length;
    for (const type of ["input", "change"]) control.dispatchEvent(new Event(type, { bubbles: true }));
  } else if (!control.matches("input:read-write, textarea") || !document.execCommand("insertText", false, "1")) {
    control.click();
  }
  await sleep(0);
  observer.disconnect();
  done.abort();
  await sleep(REACTION_MS);
  return answered;
}
