// Makes ordinary DOM code safe beside a framework.
//
// A framework keeps references to its nodes, and throws or stops updating if they are replaced. The variant's code
// runs on the real DOM. Then, before the page's code can see the result, the page's nodes are put back and the same
// look is made with them: text is written into the nodes that were there, a removed element is hidden, and a moved one
// is reordered by CSS or shown as a copy. Elements that no framework renders are really removed and moved.

import { isManaged } from "./frameworks.js";
import { writeValue } from "./journal.js";
import {
  STATEFUL,
  around,
  canReorder,
  copyOf,
  corresponds,
  selfAndInside,
  setChildren,
  textOf,
  withLiveNumbers,
} from "./nodes.js";

/** @typedef {import("./journal.js").Journal} Journal */

// How far ahead a new node looks for the old one that it stands for.
const MAX_SKIPPED = 100;

/** Puts right what one stretch of the variant's code has done. */
export class Reconciler {
  /** Elements that could not be moved safely. @type {string[]} */
  refusals = [];
  #journal;
  #held;
  #isFirst;
  /** Each node that was added or removed, and its parent before that. @type {Map<Node, Node | null>} */
  #homes = new Map();
  /** @type {Set<Node>} */
  #added = new Set();
  /** The children that each changed parent had. @type {Map<Node, Node[]>} */
  #before = new Map();
  /** Elements that are shown elsewhere, by the comment that holds that place. @type {Map<Comment, Element>} */
  #copied = new Map();
  /** Nodes that go back to their place unchanged. @type {Set<Node>} */
  #pinned = new Set();
  /** @type {Set<HTMLElement>} */
  #toHide = new Set();

  /** @param {Journal} journal
   * @param {Set<unknown>} held New nodes that the code may use again, so no node of the page can stand in for them.
   * @param {boolean} isFirst Whether this is the code's first pass. */
  constructor(journal, held, isFirst) {
    this.#journal = journal;
    this.#held = held;
    this.#isFirst = isFirst;
  }

  /** @param {MutationRecord[]} records */
  reconcile(records) {
    const changes = records.filter(({ type }) => type === "childList");
    for (const { target, addedNodes, removedNodes, nextSibling } of changes.reverse()) {
      const children = this.#before.get(target) ?? [...target.childNodes];
      const end = nextSibling ? children.lastIndexOf(nextSibling) : children.length;
      children.splice(end - addedNodes.length, addedNodes.length, ...removedNodes);
      this.#before.set(target, children);
      for (const node of addedNodes) this.#added.add(node);
      for (const node of addedNodes) this.#homes.set(node, null);
      for (const node of removedNodes) this.#homes.set(node, target);
    }
    const parents = [...this.#before].filter(([parent]) => this.#wasPages(parent));
    const reordered = new Set(parents.filter(([parent, before]) => this.#planMoves(parent, before)).map(([it]) => it));
    for (const [parent, before] of parents) {
      if (reordered.has(parent)) this.#reorder(/** @type {HTMLElement} */ (parent));
      this.#patch(parent, before, [...parent.childNodes]);
    }
    this.#showCopies();
    this.#toHide.forEach((element) => this.#hide(element));
    for (const [node, place] of this.#journal.displaced) {
      if (this.#homes.has(node)) place.parent = node.parentNode;
      if (this.#homes.has(node)) place.neighbour = node.previousSibling ?? node.nextSibling;
    }
  }

  /** Whether it was in the document, and not part of what the variant added. @param {Node | null} node */
  #wasPages(node) {
    while (node && node !== document && !this.#journal.inserted.has(node)) {
      if (this.#journal.displaced.has(node)) return true;
      node =
        node instanceof ShadowRoot
          ? node.host
          : this.#homes.has(node)
            ? (this.#homes.get(node) ?? null)
            : node.parentNode;
    }
    return node === document;
  }

  /** Whether it is in the page's own place for it. @param {Node} node */
  #isNative(node) {
    return !this.#journal.inserted.has(node) && !this.#journal.displaced.has(node);
  }

  /** Deals with the children that the code moved, and says whether CSS is to reorder them.
   * @param {Node} parent @param {Node[]} before */
  #planMoves(parent, before) {
    const natives = before.filter((node) => this.#isNative(node));
    const stayed = natives.filter((node) => node.parentNode === parent);
    const known = new Set(stayed);
    const isInOrder = [...parent.childNodes].filter((node) => known.has(node)).every((node, at) => node === stayed[at]);
    const managed = isManaged(parent);
    const byCss = !isInOrder && managed && canReorder(parent);
    for (const node of natives) {
      if (this.#added.has(node)) this.#journal.hidden.get(node)?.();
      if (node.parentNode === parent && (isInOrder || byCss || !this.#added.has(node))) continue;
      if (!node.isConnected) continue;
      const moved = /** @type {ChildNode} */ (node);
      if (!(moved instanceof Element)) moved.replaceWith(moved.cloneNode());
      else if (!managed) this.#displace(moved, before);
      else if (moved.shadowRoot || selfAndInside(moved, STATEFUL).length) {
        this.refusals.push(`<${moved.localName}${moved.id && ` id="${moved.id}"`}>`);
        this.#pinned.add(moved);
        moved.remove();
      } else {
        const place = new Comment();
        this.#copied.set(place, moved);
        moved.replaceWith(place);
      }
    }
    return byCss;
  }

  /** Lets an element leave, and puts a marker in its place among `siblings`. @param {Node} node @param {Node[]} siblings */
  #displace(node, siblings) {
    const marker = new Comment("errand");
    this.#journal.displaced.set(node, { marker, parent: null, neighbour: null });
    siblings[siblings.indexOf(node)] = marker;
  }

  /** Gives the children their present order by CSS, and takes out those that must go back. @param {HTMLElement} parent */
  #reorder(parent) {
    if (!/flex|grid/.test(getComputedStyle(parent).display)) this.#journal.columns.add(parent);
    const children = /** @type {HTMLElement[]} */ ([...parent.children]);
    children.forEach((child, at) => child.style.setProperty("order", String(at), "important"));
    for (const child of [...parent.childNodes]) {
      if (!this.#added.has(child) || this.#homes.get(child) !== parent || !this.#isNative(child)) continue;
      this.#pinned.add(child);
      child.remove();
    }
    this.#journal.conditions.set(parent, () =>
      [...parent.children].every((child) => /** @type {HTMLElement} */ (child).style.order),
    );
  }

  /** Makes `parent` look as if it held `after`, with the page's nodes of `before` still in it.
   * @param {Node} parent @param {Node[]} before @param {Node[]} after */
  #patch(parent, before, after) {
    const [journal, managed] = [this.#journal, isManaged(parent)];
    const isReworded = after.some((node) => node instanceof Text && !before.includes(node));
    const source = textOf(before);
    const present = new Set([...after, ...this.#pinned, ...this.#copied.values()]);
    const gone = new Set(before.filter((node) => !present.has(node) && this.#isNative(node)));
    if (isReworded && after.length === 1 && !this.#held.has(after[0])) {
      const wanted = textOf(after);
      after = around(this.#isFirst ? withLiveNumbers(parent, source, wanted) : wanted, gone);
    }
    for (const kind of [Element, Text]) this.#reuse(kind, before, after, gone);

    for (const node of gone) {
      if (node instanceof Text) node.data = "";
      else if (node instanceof Element && managed) this.#toHide.add(/** @type {HTMLElement} */ (node));
      else if (node instanceof Element) this.#displace(node, before);
    }
    const natives = before.filter((node) => this.#isNative(node));
    const places = new Map(natives.map((node, at) => [node, at]));
    const children = [];
    let next = 0;
    for (const node of after) {
      const place = places.get(node);
      if (place === undefined) children.push(node);
      else while (next <= place) children.push(natives[next++]);
    }
    setChildren(parent, [...children, ...natives.slice(next)]);

    for (const node of before) if (!node.parentNode) journal.inserted.delete(node);
    for (const node of children) {
      if (!places.has(node) && this.#isNative(node)) journal.inserted.set(node, this.#isFirst ? parent : null);
    }
    if (isReworded && (this.#isFirst || managed)) this.#watchWording(parent, new Set(natives), gone);
  }

  /** New wording may be made from the old, so it is out of date when the page adds text or changes hidden text.
   * @param {Node} parent @param {Set<Node>} known @param {Set<Node>} gone */
  #watchWording(parent, known, gone) {
    const { conditions } = this.#journal;
    const hidden = [...gone].filter((node) => node instanceof Element);
    const isNewText = (/** @type {Node} */ node) =>
      node instanceof Text && !known.has(node) && this.#isNative(node) && !this.#journal.successors.has(node);
    const wording = () => textOf([...[...parent.childNodes].filter(isNewText), ...hidden]);
    const written = wording();
    if (!conditions.has(parent)) conditions.set(parent, () => wording() === written);
  }

  /** Replaces new nodes of `after` by the page's nodes that they stand for, changed to match.
   * @param {typeof Element | typeof Text} kind @param {Node[]} before @param {Node[]} after @param {Set<Node>} gone */
  #reuse(kind, before, after, gone) {
    const places = new Map(before.filter((node) => this.#isNative(node)).map((node, at) => [node, at]));
    const natives = [...places.keys()];
    const staying = new Set(after);
    let next = 0;
    after.forEach((fresh, at) => {
      next = (places.get(fresh) ?? next - 1) + 1;
      if (!(fresh instanceof kind) || places.has(fresh) || !this.#isNative(fresh) || this.#held.has(fresh)) return;
      const fits = (/** @type {Node} */ node) => gone.has(node) && corresponds(node, fresh);
      // The page's nodes keep their order, so the search ends at the next one that is staying.
      const end = Math.min(natives.length, next + MAX_SKIPPED);
      let place = next;
      while (place < end && !staying.has(natives[place]) && !fits(natives[place])) place++;
      const old = natives[place];
      if (!old || !fits(old)) return;
      gone.delete(old);
      [after[at], next] = [old, place + 1];
      if (!(old instanceof Element && fresh instanceof Element)) return writeValue(old, null, fresh.nodeValue);
      for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
        writeValue(old, name, fresh.getAttribute(name));
      }
      this.#patch(old, [...old.childNodes], [...fresh.childNodes]);
    });
  }

  #showCopies() {
    const { inserted, conditions } = this.#journal;
    for (const [place, original] of this.#copied) {
      const copy = copyOf(original);
      place.replaceWith(copy);
      if (inserted.has(place)) inserted.set(copy, inserted.get(place) ?? null).delete(place);
      this.#hide(/** @type {HTMLElement} */ (original));
      const markup = original.outerHTML;
      conditions.set(original, () => original.outerHTML === markup);
    }
  }

  /** @param {HTMLElement} element */
  #hide(element) {
    /** @type {[Element, string, string | null][]} */
    const undone = [[element, "style", element.getAttribute("style")]];
    /** @type {(inner: Element, name: string, value: string | null) => void} */
    const write = (inner, name, value) => {
      undone.push([inner, name, inner.getAttribute(name)]);
      writeValue(inner, name, value);
    };
    element.style.setProperty("display", "none", "important");
    // As if removed, a field is neither required nor sent, and an id names what has taken the element's place.
    for (const field of selfAndInside(element, "input, select, textarea")) write(field, "disabled", "");
    for (const inner of selfAndInside(element, "[id]:not([id=''])")) {
      if (document.querySelectorAll(`#${CSS.escape(inner.id)}`).length > 1) write(inner, "id", null);
    }
    if (this.#journal.hidden.has(element)) return;
    this.#journal.hidden.set(element, () => {
      for (const change of undone) writeValue(...change);
      this.#journal.hidden.delete(element);
    });
  }
}
