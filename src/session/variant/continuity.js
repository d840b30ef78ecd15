// Keeps what a visitor is doing in the nodes that a variant has inserted or moved, which a new run would take out.

import { NUMBER, STATEFUL, numbersIn, selfAndInside } from "./nodes.js";

/** @typedef {import("./journal.js").Journal} Journal */
/** @typedef {import("./journal.js").Write} Write */

/** @param {Journal} journal @param {string} selector */
function placedBy({ inserted, displaced }, selector) {
  const nodes = [...inserted.keys(), ...displaced.keys()].filter((node) => node.isConnected);
  return nodes.flatMap((node) => (node instanceof Element ? selfAndInside(node, selector) : []));
}

/** Where a new run would cost fields, frames or media their state, spares a ticking number from needing one.
 * @param {Journal} journal */
export function followNumbers(journal) {
  const texts = journal.writes.filter(({ name, enforced }) => !name && enforced);
  const ticked = texts.filter(({ node, after }) => !node.isConnected || node.nodeValue !== after);
  if (!ticked.length || !placedBy(journal, STATEFUL).length) return false;
  const parents = [...new Set(ticked.map(({ parent }) => parent))];
  return parents.filter((parent) => parent && renumber(journal, parent, texts)).length > 0;
}

/** Puts the page's new numbers into the variant's wording, if only they have changed and it had copied all or none.
 * @param {Journal} journal @param {Node} parent @param {Write[]} texts */
function renumber(journal, parent, texts) {
  const [writes, children] = [texts.filter((write) => write.parent === parent), [...parent.childNodes]];
  // A page that sets `textContent` replaces the node.
  const isReplaced = writes.length === 1 && children.length === 1 && children[0] instanceof Text;
  if (isReplaced) journal.transfer(writes[0], children[0]);
  if (writes.some(({ node }) => node.parentNode !== parent)) return false;
  writes.sort(({ node }, other) =>
    node.compareDocumentPosition(other.node) & Node.DOCUMENT_POSITION_FOLLOWING ? -1 : 1,
  );

  const sources = writes.map(({ node, before, after }) => (node.nodeValue === after ? before : node.nodeValue));
  const [then, now] = [writes.map(({ before }) => before).join(""), sources.join("")];
  const shown = writes.flatMap(({ after }) => numbersIn(after ?? ""));
  if (then.replace(NUMBER, "0") !== now.replace(NUMBER, "0")) return false;
  if (shown.length && shown.join(" ") !== numbersIn(then).join(" ")) return false;
  const numbers = numbersIn(now);
  writes.forEach((write, at) => {
    write.before = sources[at];
    write.node.nodeValue = write.after = (write.after ?? "").replace(NUMBER, (old) => numbers.shift() ?? old);
  });
  return true;
}

/** Notes the focus and the fields of a run that is about to be taken back. The result hands them to the next run.
 * @param {Journal} journal @returns {(next: Journal) => void} */
export function handOver(journal) {
  const controls = (/** @type {Journal} */ of) =>
    /** @type {HTMLInputElement[]} */ (placedBy(of, "input, select, textarea, button, a"));
  const [olds, focus] = [controls(journal), /** @type {HTMLInputElement | null} */ (document.activeElement)];
  const [start, end] = [focus?.selectionStart, focus?.selectionEnd];
  const kind = (/** @type {HTMLInputElement} */ { localName, type, name, id }) => [localName, type, name, id].join();
  return (next) => {
    const news = controls(next);
    let focused = focus;
    for (const old of olds.filter((control) => !control.isConnected)) {
      const at = news.findIndex((control) => kind(control) === kind(old) && !olds.includes(control));
      const [fresh] = at < 0 ? [] : news.splice(at, 1);
      if (!fresh) continue;
      if (old === focus) focused = fresh;
      if (old.type === "file") fresh.files = old.files;
      else if (old.checked !== old.defaultChecked) fresh.checked = old.checked;
      else if (old.matches("input, select, textarea") && old.value !== old.defaultValue) fresh.value = old.value;
    }
    if (document.activeElement !== document.body || focused === document.body) return;
    focused?.focus({ preventScroll: true });
    if (typeof start === "number") focused?.setSelectionRange(start, end ?? start);
  };
}
