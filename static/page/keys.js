// The keyboard's shortcuts.

export const closeMenu = () => document.querySelector(".menu")?.removeAttribute("open");

/** @param {KeyboardEvent} event */
export function handleKey(event) {
  const { target, key } = event;
  const isCommand = event.metaKey || event.ctrlKey;
  if (!(target instanceof HTMLElement) || event.isComposing) return;
  if (key === "Escape") {
    closeMenu();
    const opener = target.closest(".menu")?.querySelector("summary");
    if (opener) opener.focus();
    else if (target.matches("input, textarea")) target.blur();
  } else if (key === "Enter" && target instanceof HTMLTextAreaElement) {
    // A touch keyboard has no other way to start a new line.
    const isChat = target.id === "text" && !event.shiftKey && matchMedia("(pointer: fine)").matches;
    // A reason is for either of two buttons, so no key may choose one.
    if ((!isCommand && !isChat) || target.closest(".choices")) return;
    event.preventDefault();
    target.form?.requestSubmit();
  } else if (!isCommand && !event.altKey && !target.matches("input, textarea, select")) {
    const control = document.querySelector(`[data-key="${CSS.escape(key)}"]`);
    if (!(control instanceof HTMLElement)) return;
    event.preventDefault();
    if (control instanceof HTMLAnchorElement) control.click();
    else control.focus();
  }
}
