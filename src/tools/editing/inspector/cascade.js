// What a variant's declarations do to the page, found by trying each with and without.

/**
 * @typedef {import("./syntax.js").Rule} Rule
 * @typedef {import("./syntax.js").Declaration} Declaration
 * @typedef {{ element: Element, pseudo: string }} Subject
 * @typedef {{ selector: string, declaration: Declaration, subjects: Subject[] }} Use
 * @typedef {Subject & { source: string, property: string, before: string, after: string }} Loss
 */

// A state such as :hover, or a part such as ::before, is judged by the element that would have it.
const TRANSIENT =
  /::[\w-]+(\([^)]*\))?(:[\w-]+)*|(?<!\\):(before|after|hover|active|focus(-\w+)?|visited|target|checked|disabled|invalid)\b/g;
const PSEUDO = /::?(before|after)$/;
const MAX_SUBJECTS = 20;
const MAX_USES = 500;

/** @param {string} selector */
export function isDead(selector) {
  try {
    return !document.querySelector(selector.replace(TRANSIENT, ":where(*)")) && !document.querySelector(selector);
  } catch {
    // What is left of it is no selector, so nothing can be said against it.
    return false;
  }
}

/** @param {string} selector @returns {Subject[]} */
function subjectsOf(selector) {
  const pseudo = PSEUDO.exec(selector)?.[1] ?? "";
  const own = pseudo ? selector.replace(PSEUDO, ":where(*)") : selector;
  // One that the variant hides does not show, but its place does.
  const elements = [...document.querySelectorAll(own)].filter((it) => (it.parentElement ?? it).checkVisibility());
  return elements.slice(0, MAX_SUBJECTS).map((element) => ({ element, pseudo }));
}

/** @param {Subject} subject @param {string} property */
function computed({ element, pseudo }, property) {
  // Unlike getComputedStyle, the map gives `auto` and percentages as they are, whatever the layout around.
  if (!pseudo) return String(element.computedStyleMap().get(property) ?? "");
  return getComputedStyle(element, `::${pseudo}`).getPropertyValue(property);
}

/** @param {Use} use */
function valuesOf({ subjects, declaration }) {
  return subjects.map((subject) => declaration.longhands.map((property) => computed(subject, property)));
}

/** @template T @param {string} css @param {() => T} measure */
function withSheet(css, measure) {
  const sheet = new CSSStyleSheet();
  sheet.replaceSync(css);
  document.adoptedStyleSheets = [...document.adoptedStyleSheets, sheet];
  try {
    return measure();
  } finally {
    document.adoptedStyleSheets = document.adoptedStyleSheets.filter((other) => other !== sheet);
  }
}

/** Runs `measure` with every style change taking effect at once. @template T @param {() => T} measure */
export function withoutTransitions(measure) {
  return withSheet("@layer { *, ::before, ::after { transition: none !important } }", () => {
    const result = measure();
    // Styles must be up to date before transitions come back.
    document.documentElement.getBoundingClientRect();
    return result;
  });
}

/** The variant's declarations that share a property with `like`, in their own order, but above all the page's rules.
 * @param {Rule[]} rules @param {Declaration} like */
function forced(rules, like) {
  const texts = rules.flatMap(({ selectors, conditions, declarations }) =>
    declarations
      .filter(({ longhands }) => longhands.some((property) => like.longhands.includes(property)))
      .map(({ name, value, important }) => {
        const groups = [`@layer errand-${important}`, ...conditions.filter((it) => !/^@layer/i.test(it)), selectors];
        return `${groups.join(" { ")} { ${name}: ${value} !important ${"}".repeat(groups.length)}`;
      }),
  );
  return `@layer errand-true, errand-false; ${texts.join("\n")}`;
}

/** @param {string} condition */
function isMet(condition) {
  return !/^@media/i.test(condition) || matchMedia(condition.slice("@media".length)).matches;
}

/** The elements whose style the sheet changes, the declarations that lose, and those that win to no effect.
 * @param {Rule[]} rules @param {CSSStyleSheet} sheet */
export function trySheet(rules, sheet) {
  const active = rules.filter(({ conditions }) => conditions.every(isMet));
  const uses = active
    .flatMap(({ selectors, declarations }) =>
      selectors.flatMap((selector) => {
        const subjects = subjectsOf(selector);
        return subjects.length ? declarations.map((declaration) => ({ selector, declaration, subjects })) : [];
      }),
    )
    .slice(0, MAX_USES);
  sheet.disabled = true;
  const before = uses.map(valuesOf);
  sheet.disabled = false;
  const after = uses.map(valuesOf);
  /** @type {Map<Use, string[][]>} */
  const wanted = new Map();
  for (const name of new Set(uses.map(({ declaration }) => declaration.name))) {
    const alike = uses.filter(({ declaration }) => declaration.name === name);
    withSheet(forced(active, alike[0].declaration), () => alike.forEach((use) => wanted.set(use, valuesOf(use))));
  }

  const [changed, losses, futile] = [new Set(), /** @type {Loss[]} */ ([]), /** @type {string[]} */ ([])];
  uses.forEach((use, at) => {
    const { name, value, longhands } = use.declaration;
    const source = `"${use.selector} { ${name}: ${value} }"`;
    const lost = use.subjects.flatMap((subject, index) => {
      const [was, is, should] = [before[at][index], after[at][index], wanted.get(use)?.[index] ?? []];
      if (String(was) !== String(is)) changed.add(subject.element);
      if (name.startsWith("transition") || subject.element.getAnimations().length) return [];
      const inline = /** @type {HTMLElement} */ (subject.element).style;
      // Nothing in a sheet can beat an important inline style, so forcing shows no difference there.
      const isPinned = (/** @type {string} */ property) =>
        !subject.pseudo && inline.getPropertyPriority(property) && inline.getPropertyValue(name) !== value;
      const part = longhands.findIndex((property, part) => is[part] !== should[part] || isPinned(property));
      return part < 0 ? [] : [{ ...subject, source, property: longhands[part], before: was[part], after: is[part] }];
    });
    const share = lost.length < use.subjects.length ? ` on ${lost.length} of ${use.subjects.length} elements` : "";
    if (lost.length) losses.push({ ...lost[0], source: source + share });
    else futile.push(...futility(use, uses).map((why) => `${source} ${why}`));
  });
  return { changed: /** @type {Element[]} */ ([...changed]), losses, futile };
}

/** Why a declaration that wins shows nothing. @param {Use} use @param {Use[]} uses */
function futility({ declaration: { name, value }, subjects: [subject] }, uses) {
  const unset = [...value.matchAll(/var\(\s*(--[\w-]+)\s*\)/g)].find(([, variable]) => !computed(subject, variable));
  if (unset) return [`has no effect: ${unset[1]} is not set there`];
  const picture = name === "background-color" ? computed(subject, "background-image") : "";
  const isOwn = uses.some(({ declaration }) => declaration.longhands.includes("background-image"));
  return !isOwn && /gradient\((?!.*rgba)/.test(picture) ? [`is covered by background-image: ${picture}`] : [];
}

/** The inline styles that the variant's script set and that an important rule overrides.
 * @param {[HTMLElement, string][]} written @returns {Loss[]} */
export function tryInline(written) {
  return written.slice(0, MAX_USES).flatMap(([element, property]) => {
    const [subject, { style }] = [{ element, pseudo: "" }, element];
    const [value, text, after] = [style.getPropertyValue(property), style.cssText, computed(subject, property)];
    if (!value || value === "initial" || property.startsWith("transition") || element.getAnimations().length) return [];
    style.setProperty(property, value, "important");
    const wanted = computed(subject, property);
    style.removeProperty(property);
    const before = computed(subject, property);
    style.cssText = text;
    return wanted === after
      ? []
      : [{ ...subject, source: `Its script's "${property}: ${value}"`, property, before, after }];
  });
}
