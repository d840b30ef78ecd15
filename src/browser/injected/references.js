// Keys for the elements that a view names. The server gives each key a short reference such as `e12`.

/** No key of another document finds anything here. */
const KEY_PREFIX = Math.random().toString(36).slice(2, 8);
const [LOOK_UP, FOUND] = ["errand-look-up", "errand-found"];

/** @type {WeakMap<Element, string>} */
const keys = new WeakMap();
/** @type {Map<string, WeakRef<Element>>} */
const keyed = new Map();

/** The reference's element is no longer in the document. */
export class Stale extends Error {}

/** @param {Event} event */
function answerLookUp(event) {
  const element = keyed.get(/** @type {CustomEvent} */ (event).detail)?.deref();
  // A node cannot cross between worlds in an event's detail, but it can as its target.
  element?.dispatchEvent(new Event(FOUND, { composed: true }));
}

/** @param {Element} element */
export function keyOf(element) {
  // Added each time, because `document.open()` removes all listeners.
  addEventListener(LOOK_UP, answerLookUp);
  let key = keys.get(element);
  if (!key) {
    keys.set(element, (key = KEY_PREFIX + keyed.size));
    keyed.set(key, new WeakRef(element));
  }
  return key;
}

/** Keys are made in the isolated world, so the page's own world has to ask it. @param {string} key */
function fromIsolatedWorld(key) {
  /** @type {EventTarget | undefined} */
  let found;
  /** @type {(event: Event) => void} */
  const take = (event) => void (found = event.composedPath()[0]);
  addEventListener(FOUND, take, true);
  dispatchEvent(new CustomEvent(LOOK_UP, { detail: key }));
  removeEventListener(FOUND, take, true);
  return /** @type {Element | undefined} */ (found);
}

/** @param {string} key @param {string} message What to say if the element is gone. */
export function elementWithKey(key, message) {
  const element = keyed.get(key)?.deref() ?? fromIsolatedWorld(key);
  if (!element?.isConnected) throw new Stale(message);
  return element;
}
