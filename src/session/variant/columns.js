// Block parents that are laid out as flex columns, so that `order` can arrange their children.
//
// The page must stay free to hide one, by an attribute, a class or its own inline style. So the layout comes from a
// sheet, which can be switched off to see what the page wants, and applies only while that is a block.

// Each script has its own, so that two variants do not undo each other's.
export const COLUMN = `data-errand-${Math.random().toString(36).slice(2)}`;

export class Columns {
  /** @type {Set<HTMLElement>} */
  #parents = new Set();
  /** @type {Set<Document | ShadowRoot>} */
  #roots = new Set();
  #sheet = new CSSStyleSheet();
  #listening = new AbortController();

  /** @param {HTMLElement} parent */
  add(parent) {
    if (!this.#parents.size) {
      this.#sheet.replaceSync(`[${COLUMN}] { display: flex !important; flex-direction: column !important }`);
      // With these a page's rules can hide an element though no node has changed.
      for (const type of ["resize", "change", "hashchange", "toggle"]) {
        addEventListener(type, () => this.update(), { capture: true, signal: this.#listening.signal });
      }
    }
    const root = parent.getRootNode();
    if ((root instanceof Document || root instanceof ShadowRoot) && !this.#roots.has(root)) {
      root.adoptedStyleSheets = [...root.adoptedStyleSheets, this.#sheet];
      this.#roots.add(root);
    }
    this.#parents.add(parent);
    parent.toggleAttribute(COLUMN, true);
  }

  update() {
    if (!this.#parents.size) return;
    this.#sheet.disabled = true;
    for (const parent of this.#parents) parent.toggleAttribute(COLUMN, getComputedStyle(parent).display === "block");
    this.#sheet.disabled = false;
  }

  clear() {
    for (const parent of this.#parents) parent.removeAttribute(COLUMN);
    for (const root of this.#roots) {
      root.adoptedStyleSheets = root.adoptedStyleSheets.filter((other) => other !== this.#sheet);
    }
    this.#parents.clear();
    this.#roots.clear();
    this.#listening.abort();
    this.#listening = new AbortController();
  }
}
