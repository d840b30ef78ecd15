// What a variant has changed on a page: whether it still holds, and how to undo it.

import { COLUMN, Columns } from "./columns.js";
import { ancestry, isManaged } from "./frameworks.js";

/**
 * An attribute, or with no name a node's text. The page may overwrite one that is not enforced.
 * @typedef {{ node: Node, parent: Node | null, name: string | null, before: string | null, after: string | null,
 *   enforced: boolean }} Write
 * @typedef {{ marker: Comment, parent: Node | null, neighbour: Node | null }} Displacement
 */

/** @param {Node} node @param {string | null} name */
function readValue(node, name) {
  return name ? /** @type {Element} */ (node).getAttribute(name) : node.nodeValue;
}

/** @param {Node} node @param {string | null} name @param {string | null} value */
export function writeValue(node, name, value) {
  const element = /** @type {HTMLElement} */ (node);
  if (readValue(node, name) === value) return;
  if (!name) node.nodeValue = value;
  else if (value === null) element.removeAttribute(name);
  // A content security policy may forbid setting this one as an attribute.
  else if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}

/** The page and the variant can each have their own entries in these attributes. @param {string | null} name */
function isList(name) {
  return name === "class" || name === "style";
}

/** @param {string | null} name @param {string | null} value */
function elementWith(name, value) {
  const element = document.createElement("i");
  writeValue(element, name, value);
  return element;
}

/** The classes, or the style's properties, with their values. @param {string | null} name @param {string | null} value */
function entriesOf(name, value) {
  const { classList, style } = elementWith(name, value);
  if (name === "class") return new Map([...classList].map((word) => [word, "set"]));
  // A shorthand that holds var() gives its longhands no value.
  const shorthands = [...style.cssText.matchAll(/([\w-]+): [^;]*var\(/g)].map((match) => match[1]);
  const keys = [...style, ...shorthands].filter((key) => style.getPropertyValue(key));
  const suffix = (/** @type {string} */ key) => (style.getPropertyPriority(key) ? "!important" : "");
  return new Map(keys.map((key) => [key, style.getPropertyValue(key) + suffix(key)]));
}

/** The entries that a write to `class` or `style` changed, as `[key, before, after]`. @param {Write} write */
function changedEntries({ name, before, after }) {
  const [old, now] = [entriesOf(name, before), entriesOf(name, after)];
  return [...new Set([...old.keys(), ...now.keys()])]
    .filter((key) => old.get(key) !== now.get(key))
    .map((key) => /** @type {const} */ ([key, old.get(key), now.get(key)]));
}

/** Merges a write into a list that the page has changed since: `before` becomes the page's alone, `after` has both.
 * @param {Write} write */
function rebase(write) {
  const { node, name } = write;
  const current = readValue(node, name);
  const [now, without, both] = [entriesOf(name, current), elementWith(name, current), elementWith(name, current)];
  /** @type {(element: HTMLElement, key: string, value?: string) => void} */
  const set = (element, key, value = "") => {
    if (name === "class") element.classList.toggle(key, !!value);
    else element.style.setProperty(key, value.replace(/!important$/, ""), /!(important)$/.exec(value)?.[1]);
  };
  for (const [key, before, after] of changedEntries(write)) {
    if (now.get(key) === after) set(without, key, before);
    else set(both, key, after);
  }
  [write.before, write.after] = [readValue(without, name) || null, readValue(both, name)];
}

export class Journal {
  /** @type {Map<Node, Map<string | null, Write>>} */
  #writes = new Map();
  /** The variant's own nodes, and the parent that each is to stay in, if any. @type {Map<Node, Node | null>} */
  inserted = new Map();
  /** The page's nodes that have left their place. A marker holds it. @type {Map<Node, Displacement>} */
  displaced = new Map();
  /** The page's elements that the variant removed and that are only hidden, with how to show them again.
   * @type {Map<Node, () => void>} */
  hidden = new Map();
  /** What else must stay true for the changes to be up to date, by the node that it concerns.
   * @type {Map<Node, () => boolean>} */
  conditions = new Map();
  columns = new Columns();
  /** Text nodes that have taken over the write to one that the page replaced. @type {WeakSet<Node>} */
  successors = new WeakSet();

  get writes() {
    return [...this.#writes.values()].flatMap((writes) => [...writes.values()]);
  }

  /** The nodes where something was changed. */
  get targets() {
    const places = [...this.inserted.keys(), ...[...this.displaced.values()].map(({ marker }) => marker)];
    return [...this.#writes.keys(), ...places];
  }

  /** The inline styles that were set, each as its element and its property. */
  get styles() {
    const writes = this.writes.filter(({ name }) => name === "style");
    return writes.flatMap((write) =>
      changedEntries(write).map(([key]) => /** @type {[HTMLElement, string]} */ ([write.node, key])),
    );
  }

  /** Whether the variant made it. One of the page's may have been moved inside such a node. @param {Node} node */
  #owns(node) {
    const nearest = ancestry(node).find((outer) => this.inserted.has(outer) || this.displaced.has(outer));
    return !!nearest && this.inserted.has(nearest);
  }

  /** Whether the page's scripts may look for an element, a class or an attribute and no longer find it. */
  takesAway() {
    /** @param {Write} write */
    const drops = (write) =>
      write.name === "class"
        ? changedEntries(write).some(([, before]) => before)
        : !!write.name && write.name !== "style" && write.before !== null;
    return this.displaced.size > 0 || this.writes.some(drops);
  }

  /** @param {MutationRecord[]} records @param {boolean} isFirst Whether they are from the code's first pass. */
  noteWrites(records, isFirst) {
    const noted = new Set();
    for (const { type, target: node, attributeName: name, oldValue } of records) {
      if (type === "childList" || name === COLUMN || !node.isConnected || this.#owns(node)) continue;
      const writes = this.#writes.get(node) ?? new Map();
      // A listener or timer may call the page's own code, such as a dialog's, whose changes the page must be free to
      // reverse. Only a framework overwrites without meaning to.
      const enforced = isFirst || ((!name || isList(name)) && isManaged(node));
      const parent = node.parentNode;
      const write = writes.get(name) ?? { node, parent, name, before: oldValue, after: oldValue, enforced };
      if (!noted.has(write) && !write.enforced && write.after !== oldValue) write.before = oldValue;
      write.after = readValue(node, name);
      noted.add(write);
      this.#writes.set(node, writes.set(name, write));
    }
  }

  /** Has a write to a text node go on in the node that replaced it. @param {Write} write @param {Node} node */
  transfer(write, node) {
    if (write.node === node) return;
    this.#writes.delete(write.node);
    this.#writes.set(node, new Map([[null, Object.assign(write, { node })]]));
    this.successors.add(node);
  }

  /** Puts back the classes and styles that the page has overwritten, and says whether there were any. */
  repair() {
    let repaired = false;
    for (const write of this.writes) {
      const { node, name, enforced } = write;
      if (!enforced || !isList(name) || readValue(node, name) === write.after) continue;
      rebase(write);
      repaired ||= readValue(node, name) !== write.after;
      writeValue(node, name, write.after);
    }
    this.columns.update();
    return repaired;
  }

  /** Whether all that cannot be repaired is as the variant left it. */
  holds() {
    /** @param {Write} write */
    const isIntact = ({ node, name, after, enforced }) =>
      !enforced || (node.isConnected && (isList(name) || readValue(node, name) === after));
    return (
      this.writes.every(isIntact) &&
      [...this.inserted].every(([node, parent]) => !parent || (node.isConnected && node.parentNode === parent)) &&
      [...this.displaced.values()].every(({ marker }) => marker.isConnected) &&
      [...this.conditions.values()].every((condition) => condition())
    );
  }

  /** What the page has written since stays. */
  undo() {
    this.columns.clear();
    for (const write of this.writes) {
      const isOverwritten = readValue(write.node, write.name) !== write.after;
      if (isOverwritten && isList(write.name)) rebase(write);
      if (!isOverwritten || isList(write.name)) writeValue(write.node, write.name, write.before);
    }
    const returning = [...this.displaced].filter(([node, { parent, neighbour }]) => {
      const wasDismissed = parent && !node.parentNode && neighbour?.parentNode === parent;
      return !wasDismissed;
    });
    for (const node of [...this.inserted.keys(), ...this.displaced.keys()]) node.parentNode?.removeChild(node);
    for (const [node, { marker }] of returning) marker.before(node);
    for (const { marker } of this.displaced.values()) marker.remove();
    for (const map of [this.#writes, this.inserted, this.displaced, this.hidden, this.conditions]) map.clear();
  }
}
