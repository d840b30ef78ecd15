// Reads a style sheet as it was written. The browser's own view of it lacks what the browser dropped.

/**
 * @typedef {{ head: string, body?: Item[] }} Item A rule, or with no body a declaration.
 * @typedef {{ name: string, value: string, important: boolean, longhands: string[] }} Declaration
 * @typedef {{ selectors: string[], conditions: string[], declarations: Declaration[] }} Rule
 */

const TOKEN =
  /\/\*[^]*?(?:\*\/|$)|"(?:\\[^]|[^"\\\n])*"|'(?:\\[^]|[^'\\\n])*'|url\([^"')]*\)|\\[^]|[^/"'\\()[\]{};,u]+|[^]/gi;
// Written for another browser, so this one is right to drop it.
const OTHER_VENDOR = /(^|[\s:(,])-(moz|ms|o|webkit)-/;
const GROUPS = /^@(media|supports|container|layer)\b/i;
const MAX_DEPTH = 20;

/** Each token outside comments, and whether it is outside brackets too. @param {string} text */
function* tokens(text) {
  let depth = 0;
  for (const [token] of text.matchAll(TOKEN)) {
    if (token.startsWith("/*")) continue;
    depth = Math.max(0, depth + Number(token === "(" || token === "[") - Number(token === ")" || token === "]"));
    yield { token, isOutside: !depth };
  }
}

/** @param {string} css */
function parse(css) {
  const open = /** @type {Item[][]} */ ([[]]);
  let head = "";
  /** @param {Item[]} [body] */
  const end = (body) => {
    if (body || head.trim()) open[open.length - 1].push({ head: head.trim().replace(/\s+/g, " "), body });
    if (body) open.push(body);
    head = "";
  };
  for (const { token, isOutside } of tokens(css)) {
    const isNested = open.length > 1;
    if (isOutside && token === "{") end([]);
    // Outside a block, a stray `;` or `}` becomes part of the next selector, and the browser drops that rule.
    else if (isOutside && token === ";" && (isNested || head.trim().startsWith("@"))) end();
    else if (isOutside && token === "}" && isNested) {
      end();
      open.pop();
    } else head += token;
  }
  end();
  return open[0];
}

/** @param {string} list */
function members(list) {
  const found = [""];
  for (const { token, isOutside } of tokens(list)) {
    if (isOutside && token === ",") found.push("");
    else found[found.length - 1] += token;
  }
  return found.map((member) => member.trim());
}

/** @param {string} rule */
function isKept(rule) {
  const sheet = new CSSStyleSheet();
  sheet.replaceSync(rule);
  return sheet.cssRules.length > 0;
}

/** One with no longhands is invalid. @param {string} text @returns {Declaration} */
export function declaration(text) {
  const [, name = "", value = "", important] = /^([^:]*?) ?: ?(.*?)( ?! ?important)?$/i.exec(text) ?? [];
  const { style } = document.createElement("i");
  style.setProperty(name, value);
  // A shorthand resets the parts that it leaves out, and of those only a picture is likely to be meant.
  const isMeant = (/** @type {string} */ part) =>
    style.getPropertyValue(part) !== "initial" || part === "background-image";
  const meant = [...style].filter(isMeant);
  return { name, value, important: !!important, longhands: meant.length ? meant : [...style] };
}

/** A feature that the browser cannot read is neither true nor false. @param {string} query */
function unknownFeature(query) {
  const features = /^@media/i.test(query) ? (query.match(/(?<![\w-])\([^()]*\)/g) ?? []) : [];
  return features.find((test) => !OTHER_VENDOR.test(test) && !matchMedia(`${test} or (not ${test})`).matches);
}

/** The style rules that the browser keeps, with nesting resolved, and a sentence for each thing that it drops.
 * @param {string} css */
export function readSheet(css) {
  const [rules, dropped] = [/** @type {Rule[]} */ ([]), /** @type {string[]} */ ([])];
  /** @param {Item[]} items @param {string[]} selectors @param {string[]} conditions @param {number} depth */
  const read = (items, selectors, conditions, depth) => {
    const parent = selectors.join(", ");
    const written = items.filter(({ head, body }) => !body && !head.startsWith("@"));
    const declarations = parent ? written.map(({ head }) => declaration(head)).filter((it) => it.longhands.length) : [];
    if (parent) rules.push({ selectors, conditions, declarations });
    for (const { head } of written) {
      // A property may be given twice, as a fallback.
      const isCovered = declarations.some(({ name }) => name === declaration(head).name);
      if (!isCovered && !OTHER_VENDOR.test(head))
        dropped.push(`The browser drops "${head}"${parent && ` in "${parent}"`} as invalid`);
    }
    for (const { head, body } of depth < MAX_DEPTH ? items : []) {
      if (!body) continue;
      if (head.startsWith("@")) {
        const fault =
          /^@-/.test(head) || isKept(`${head} {}`) || /^@(property|font-face)/.test(head) ? unknownFeature(head) : head;
        if (fault) dropped.push(`The browser ignores all in "${head}": it cannot read "${fault}"`);
        else if (GROUPS.test(head)) read(body, selectors, [...conditions, head], depth + 1);
        continue;
      }
      const own = members(head);
      const whole = parent
        ? own.map((it) => (it.includes("&") ? it : `& ${it}`).replaceAll("&", `:is(${parent})`))
        : own;
      const invalid = own.find((_, at) => !isKept(`${whole[at]} {}`));
      if (invalid === undefined) read(body, whole, conditions, depth + 1);
      else if (!own.every((it) => OTHER_VENDOR.test(it))) {
        dropped.push(`The browser drops the whole rule "${head}": "${invalid}" is not a valid CSS selector`);
      }
    }
  };
  read(parse(css), [], [], 0);
  return { rules, dropped };
}
