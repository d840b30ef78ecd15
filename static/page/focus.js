// Keeping the keyboard's place while the page changes.

/** Focus is moved only for the keyboard: on a phone it would bring one up. */
export let isByKeyboard = false;

export function watchInputDevice() {
  addEventListener("keydown", () => (isByKeyboard = true), true);
  addEventListener("pointerdown", () => (isByKeyboard = false), true);
}

/** Makes a change that may take away the control that the keyboard is on, and then finds it another. @param {() => void} change */
export function keepingFocus(change) {
  const control = isByKeyboard ? document.activeElement : null;
  const fallbacks = [".box > textarea", ".dock a", "main :is(a[href], button, summary)"].map((selector) => document.querySelector(selector));
  const nearby = [control?.closest(".part")?.querySelector("summary"), control?.closest("#panel")?.querySelector("summary"), ...fallbacks];
  change();
  if (!control || control.checkVisibility()) return;
  const heir = nearby.find((element) => element?.checkVisibility());
  if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
}
