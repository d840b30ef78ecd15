// How values cross between a script and a page: JSON, with a tag for what JSON cannot say.
/// <reference lib="es2024" />

const TAG = "$errand";

/** @typedef {string | RegExp} Pattern */

/**
 * @param {unknown} value
 * @param {(value: object) => string | undefined} [handleOf] The id of a value that stays in the page.
 */
export function encode(value, handleOf) {
  const ancestors = new Set();
  /** @type {(kind: string, data?: unknown) => object} */
  const tagged = (kind, data) => ({ [TAG]: kind, data });
  /** @type {(item: any) => unknown} */
  const walk = (item) => {
    if (typeof item === "string") return item.toWellFormed();
    if (typeof item === "number") return Number.isFinite(item) ? item : tagged("number", String(item));
    if (typeof item === "bigint") return tagged("bigint", String(item));
    if (typeof item === "boolean" || item === null) return item;
    if (typeof item !== "object") return tagged("undefined");
    if (ancestors.has(item)) return "[Circular]";
    const handle = handleOf?.(item);
    if (handle) return tagged("handle", handle);
    ancestors.add(item);
    const encoded = walkObject(item);
    ancestors.delete(item);
    return encoded;
  };
  /** @type {(item: any) => unknown} */
  const walkObject = (item) => {
    if (Array.isArray(item) || (ArrayBuffer.isView(/** @type {unknown} */ (item)) && "length" in item))
      return [...item].map(walk);
    const kind = Object.prototype.toString.call(item).slice(8, -1);
    if (kind === "Date") return tagged(kind, item.toJSON());
    if (kind === "RegExp") return tagged(kind, [item.source, item.flags]);
    if (kind === "Error") return tagged(kind, walk([item.name, item.message]));
    if (kind === "Map" || kind === "Set") return tagged(kind, walk([...item]));
    if (kind === "Window" || (kind !== "Object" && item.nodeType)) return `ref: <${kind}>`;
    if (kind !== "Object" && typeof item.toJSON === "function") return walk(item.toJSON());
    const entries = Object.keys(item).map((key) => [key.toWellFormed(), walk(item[key])]);
    return TAG in item ? tagged("Object", entries) : Object.fromEntries(entries);
  };
  return stringify(walk(value));
}

/** Older libraries give arrays a `toJSON` that returns a string. @param {unknown} tree */
function stringify(tree) {
  if (!("toJSON" in [])) return JSON.stringify(tree);
  return JSON.stringify(tree, function (key, value) {
    return Array.isArray(this[key]) ? this[key] : value;
  });
}

/**
 * @param {string} json
 * @param {(id: string) => unknown} [held] The value that a handle stands for.
 * @returns {any}
 */
export function decode(json, held) {
  /** @type {Record<string, (data: any) => unknown>} */
  const kinds = {
    undefined: () => undefined,
    number: Number,
    bigint: BigInt,
    handle: (id) => held?.(id),
    Date: (text) => new Date(text ?? NaN),
    RegExp: ([source, flags]) => new RegExp(source, flags),
    Error: ([name, message]) => Object.assign(new Error(message), { name }),
    Map: (entries) => new Map(walk(entries)),
    Set: (items) => new Set(walk(items)),
    Object: (entries) => Object.fromEntries(walk(entries)),
  };
  /** @type {(item: any) => any} */
  const walk = (item) => {
    if (typeof item !== "object" || item === null) return item;
    if (TAG in item) return kinds[item[TAG]](item.data);
    for (const key of Object.keys(item)) item[key] = walk(item[key]);
    return item;
  };
  return walk(JSON.parse(json));
}

/** Text as it reads: one space between words, and no invisible characters. @param {string} text */
export function normalizeSpace(text) {
  return text
    .replace(/[\u200b\u00ad]/g, "")
    .replace(/\s+/g, " ")
    .trim();
}

/**
 * A string matches in any letter case and anywhere in the text, unless `exact`.
 * @param {string} text @param {Pattern} pattern @param {boolean} [exact]
 */
export function matches(text, pattern, exact) {
  if (typeof pattern === "object") return text.search(pattern) >= 0 || normalizeSpace(text).search(pattern) >= 0;
  const [have, want] = [normalizeSpace(text), normalizeSpace(String(pattern))];
  return exact ? have === want : have.toLowerCase().includes(want.toLowerCase());
}
