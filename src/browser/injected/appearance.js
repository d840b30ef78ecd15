// What an element's styles tell a person that its text does not.

import { generatedText } from "./lists.js";

/** @typedef {CSSStyleDeclaration} Styles */

const ICON_SIZE = 48;
/** Characters that pages use as icons, whose colour can say on or off. */
export const SYMBOLS = /^\s*([★☆✓✔✗✘✕✖●⬤■◆♥]\ufe0f?\s*)+$/;
/** The characters that Font Awesome's tick and cross have in every version. */
const GLYPHS = new Map([
  ["\uf00c", "icon-check"],
  ["\uf00d", "icon-cross"],
]);
const HUES = /** @type {const} */ ([
  [15, "red"],
  [40, "orange"],
  [70, "yellow"],
  [175, "green"],
  [255, "blue"],
  [330, "purple"],
  [360, "red"],
]);

/** @type {OffscreenCanvasRenderingContext2D | null} */
let swatch = null;
/** @type {Map<string, number[]>} */
const knownChannels = new Map();
/** @type {Map<string, string>} */
const colourNames = new Map();

/** The red, green, blue and alpha of any CSS colour, each up to 255. @param {string} colour */
export function channelsOf(colour) {
  const known = knownChannels.get(colour);
  if (known) return known;
  swatch ??= new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  if (!swatch) return [0, 0, 0, 0];
  swatch.reset();
  swatch.fillStyle = "transparent";
  swatch.fillStyle = colour;
  swatch.fillRect(0, 0, 1, 1);
  const channels = [...swatch.getImageData(0, 0, 1, 1).data];
  knownChannels.set(colour, channels);
  return channels;
}

/** A plain word for any CSS colour. Empty for a transparent one. @param {string} colour */
export function colourName(colour) {
  const known = colourNames.get(colour);
  if (known !== undefined) return known;
  const [red, green, blue, alpha] = channelsOf(colour);
  const [max, min] = [Math.max(red, green, blue), Math.min(red, green, blue)];
  const hue = ((Math.atan2(Math.sqrt(3) * (green - blue), 2 * red - green - blue) * 180) / Math.PI + 360) % 360;
  const shade = min > 245 ? "white" : max > 105 || alpha < 160 ? "grey" : "black";
  const name = !alpha ? "" : max - min < 45 ? shade : (HUES.find(([end]) => hue <= end)?.[1] ?? "");
  colourNames.set(colour, name);
  return name;
}

/** Three characters that differ between different drawings. @param {string} drawing */
function shapeHint(drawing) {
  let hash = 0;
  for (let at = 0; at < drawing.length; at++) hash = (hash * 31 + drawing.charCodeAt(at)) % 899;
  return `shape:#${hash + 100}`;
}

/** @param {string} address */
function addressHint(address) {
  return /^(data|blob):/.test(address) ? shapeHint(address) : address;
}

/** @param {Element} element @param {string} colour @param {(string | undefined)[]} more */
function iconHints(element, colour, ...more) {
  const named = ["data-icon", "data-lucide", "data-feather"].map((name) => element.getAttribute(name));
  const hints = [...named.map((name) => name && `icon-${name}`), element.getAttribute("class"), ...more];
  return [...hints, colourName(colour) && `color:${colourName(colour)}`].filter(Boolean).join(" ");
}

/** @param {{ width: number, height: number }} box */
export function isIconSized({ width, height }) {
  return width <= ICON_SIZE && height <= ICON_SIZE;
}

/** @param {HTMLImageElement} image */
export function imageHints(image) {
  return iconHints(image, "transparent", addressHint(image.currentSrc || image.src));
}

/** For an element such as `<ion-icon name="close">`. @param {Element} element @param {string} name */
export function namedHints(element, name) {
  return iconHints(element, getComputedStyle(element).color, `icon-${name}`);
}

/** @param {Element} svg */
export function svgHints(svg) {
  const { fill, stroke } = getComputedStyle(svg.querySelector("path, use, circle, rect, line, polyline") ?? svg);
  const sprite = svg.querySelector("use")?.href.baseVal;
  const geometry = svg.innerHTML.replace(/ (id|class|style|fill|stroke|clip-path)="[^"]*"/g, "");
  return iconHints(svg, stroke === "none" ? fill : stroke, sprite, shapeHint(geometry));
}

/** Hints for a small picture that styles paint. @param {Element} element @param {Styles} style */
function paintedHints(element, style, images = style.content + style.maskImage + style.backgroundImage) {
  const address = /url\("(.*?)"\)/.exec(images)?.[1];
  if (!address) return undefined;
  return iconHints(element, style.backgroundColor, addressHint(address), shapeHint(address + style.backgroundPosition));
}

/** Hints for the picture that is a list item's bullet. @param {Element} item @param {Styles} style */
export function bulletHints(item, style) {
  const isBeside = style.backgroundRepeat === "no-repeat" && parseFloat(style.paddingLeft) > 8;
  return paintedHints(item, style, style.listStyleImage + (isBeside ? style.backgroundImage : ""));
}

/** The colour of an empty cell, unless it is only a stripe. @param {Styles} style */
export function shading(style) {
  const colour = colourName(style.backgroundColor);
  return /^(white|grey|black|)$/.test(colour) ? "" : colour;
}

/** A rating or a share is often drawn as a bar, and nothing but its width says how much. @param {any} element */
export function barWidth(element) {
  if (element.childElementCount || !element.hasAttribute("style")) return "";
  if (!element.matches("div[class], span[class], i") && !SYMBOLS.test(element.textContent)) return "";
  const { width } = element.style;
  return width.endsWith("%") && !/[\p{L}\p{N}]/u.test(element.textContent) && element.offsetHeight <= ICON_SIZE
    ? width
    : "";
}

/**
 * Hints for an element without content that is an icon all the same.
 * @param {Element} element @param {Styles} style @param {boolean} inCell There, even a grey dot is a value.
 */
export function emptyIconHints(element, style, inCell) {
  const box = element.getBoundingClientRect();
  if (!box.width || !box.height || !(inCell || isIconSized(box))) return undefined;
  const isSwatch = box.width >= 6 && Math.abs(box.width - box.height) < 2 && shading(style);
  const isDot =
    (inCell || isSwatch) && isIconSized(box) && !element.matches("td, th") && colourName(style.backgroundColor);
  return paintedHints(element, style) ?? (isDot ? iconHints(element, style.backgroundColor) : undefined);
}

/**
 * What `::before` or `::after` adds: text, an icon, or a line through the element.
 * @param {Element} element @param {string} pseudo @param {boolean} inCell
 * @returns {{ text?: string, colour?: string, icon?: string, strikes?: boolean } | undefined}
 */
export function generatedContent(element, pseudo, inCell) {
  const style = getComputedStyle(element, pseudo);
  const { content } = style;
  if (content === "none" || content === "normal") return undefined;
  if (style.display === "none" || style.visibility !== "visible" || Number(style.opacity) < 0.5) return undefined;
  const text = generatedText(element, pseudo, content);
  if (/\p{Co}/u.test(text)) return { icon: iconHints(element, style.color, GLYPHS.get(text), shapeHint(text)) };
  if (text.trim()) return { text: style.display === "inline" ? text : ` ${text} `, colour: style.color };
  const [width, height] = [parseFloat(style.width) || 0, parseFloat(style.height) || 0];
  const painted = isIconSized({ width, height }) && paintedHints(element, style);
  if (painted) return { icon: painted };
  if (!element.textContent?.trim()) {
    const drawing = [width, height, style.transform, style.borderWidth].join();
    return inCell && width + height > 0 ? { icon: iconHints(element, style.color, shapeHint(drawing)) } : undefined;
  }
  if (style.position !== "absolute" || height > 3) return undefined;
  const box = element.getBoundingClientRect();
  const depth = parseFloat(style.top) / box.height;
  return { strikes: depth > 0.3 && depth < 0.7 && width > box.width * 0.8 && width < box.width * 1.4 };
}

/** Whether a line is drawn through it, by its decoration or as a thin band of its background.
 * @param {Element} element @param {Styles} style */
export function isStruck(element, style) {
  if (style.textDecorationLine.includes("line-through") || element.localName === "del") return true;
  if (element.childElementCount || !element.hasAttribute("class")) return false;
  const image = style.backgroundImage;
  if (!/^linear-gradient\(([^(]*, )?rgba\(0, 0, 0, 0\).*rgba\(0, 0, 0, 0\)( [^,]*)?\)$/.test(image)) return false;
  const stops = (image.match(/[\d.]+(?=%)/g) ?? []).map(Number).filter((stop) => stop % 100);
  return stops.length > 1 && stops.every((stop) => stop >= 35 && stop <= 65);
}

/** The nearest text on one side of a node, in its own line.
 * @param {Node} node @param {"previous" | "next"} side @returns {string} */
function textBeside(node, side) {
  for (let other = node[`${side}Sibling`]; other; other = other[`${side}Sibling`])
    if (other.nodeType !== Node.COMMENT_NODE && other.textContent) return other.textContent;
  const parent = node.parentElement;
  return parent && getComputedStyle(parent).display === "inline" ? textBeside(parent, side) : "";
}

/** Which way styles move an element off its line. @param {Element} element @param {Styles} style @param {Styles} parent */
function shiftOf(element, style, parent) {
  const { verticalAlign } = style;
  if (verticalAlign === "sub") return "down";
  if (parseFloat(style.fontSize) >= parseFloat(parent.fontSize)) return "";
  // Cents, powers and ordinals are short. Anything longer is only aligned.
  const text = (element.textContent ?? "").trim();
  if (text.length > 4 || /\p{L}{3}/u.test(text)) return "";
  const rise = style.position === "relative" ? -parseFloat(style.top) : parseFloat(verticalAlign);
  return verticalAlign.endsWith("top") || parseFloat(verticalAlign) > 0 || rise > 2 ? "up" : rise < -2 ? "down" : "";
}

/** @param {Element} element @param {Styles} style @param {Styles} parent */
export function scriptPosition(element, style, parent) {
  if (element.localName === "sup" || style.verticalAlign === "super") return "superscript";
  if (element.localName === "sub") return "subscript";
  if (!style.display.startsWith("inline")) return "";
  const variant = style.fontVariantPosition;
  if (variant !== "normal" && variant !== parent.fontVariantPosition) return `${variant}script`;
  const shift = shiftOf(element, style, parent);
  if (!shift) return "";
  // Badges and units are nudged too. A script belongs to the word or number that it touches.
  const before = textBeside(element, "previous").slice(-20) + (parseFloat(style.marginLeft) >= 3 ? " " : "");
  if (shift === "up") return /(\S|\d\s+)$/.test(before) || /^\S/.test(textBeside(element, "next")) ? "superscript" : "";
  return /^([\p{L})\]][\p{L}\p{N}]|\d\d)/u.test((before.at(-1) ?? " ") + element.textContent) ? "subscript" : "";
}

/** Units whose case is their size, as in mW and Mb, and codes of letters and digits. */
const CASE_SENSITIVE =
  /(?<![\p{L}\d])(\d*([mM](Wh?|V|Ah?|Hz|J|Pa|Ω)|[µμ]\p{L}{1,2}|[kKMGT][bB](ps|it)?)|(?=[a-zA-Z\d]{5})\d*[a-zA-Z]+\d[a-zA-Z\d]*)(?![\p{L}\d])/gu;

/** A label for text that `text-transform` makes say something else. @param {string} text @param {Styles} style */
export function changedCase(text, { textTransform: transform }) {
  if (transform === "none") return "";
  /** @type {(name: string, change: (word: string) => string) => string} */
  const label = (name, change) =>
    text.match(CASE_SENSITIVE)?.some((word) => change(word) !== word) ? `shown in ${name} case` : "";
  if (transform === "uppercase") return label("upper", (word) => word.toUpperCase());
  if (transform === "lowercase") return label("lower", (word) => word.toLowerCase());
  return transform === "capitalize" ? label("title", (word) => word[0].toUpperCase() + word.slice(1)) : "";
}

/** Whether an inline element is visibly apart from the text beside it. @param {Styles} style */
export function standsApart(style) {
  if (style.display !== "inline") return true;
  const sides = [style.marginLeft, style.marginRight, style.paddingLeft, style.paddingRight];
  return sides.some((side) => parseFloat(side) >= 2);
}

/** Whether a person sees where an inline element starts and ends.
 * @param {Element} element @param {Styles} style @param {Styles} parent */
export function hasEdges(element, style, parent) {
  if (element.localName === "mark") return false;
  return style.fontSize !== parent.fontSize || style.borderLeftWidth !== "0px" || !!colourName(style.backgroundColor);
}
