// Types a secret into this document's focused field. Key events could reach another frame if the focus moved.

function focusedField() {
  let field = document.activeElement;
  while (field?.shadowRoot?.activeElement) field = field.shadowRoot.activeElement;
  if (field instanceof HTMLInputElement || field instanceof HTMLTextAreaElement) return field;
  throw new Error("a secret can be typed only into an input or a textarea");
}

/** @param {string} value */
export async function entry(value) {
  // A one-time code often has a box for each digit, and the page moves the focus on.
  for (const text of focusedField().maxLength === 1 ? value : [value]) {
    // Keeps it out of screenshots and of the view.
    focusedField().style.setProperty("-webkit-text-security", "disc", "important");
    if (!document.execCommand("insertText", false, text)) throw new Error("the field did not take the secret");
    await new Promise((next) => setTimeout(next));
  }
}
