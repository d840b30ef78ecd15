// A form secret, as a script has it: only its name.

export class Secret {
  _kind = "secret";

  /** @param {string} name */
  constructor(name) {
    this._written = String(name);
  }

  toString() {
    throw new TypeError("A secret is not text. Pass it whole to fill: page.fill(selector, secret(name)).");
  }
}
