// What an element's styles tell a person that its text does not.

/** @typedef {CSSStyleDeclaration} Styles */
/** @typedef {{ left: number, right: number, top: number, bottom: number }} Edges */

const ICON_SIZE = 48;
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
/** @type {Map<string, string>} */
const colourNames = new Map();

/** A plain word for any CSS colour. Empty for a transparent one. @param {string} colour */
export function colourName(colour) {
  const known = colourNames.get(colour);
  if (known !== undefined) return known;
  swatch ??= new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  if (!swatch) return "";
  swatch.reset();
  swatch.fillStyle = "transparent";
  swatch.fillStyle = colour;
  swatch.fillRect(0, 0, 1, 1);
  const [red, green, blue, alpha] = swatch.getImageData(0, 0, 1, 1).data;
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

/** @param {Element} svg */
export function svgHints(svg) {
  const { fill, stroke } = getComputedStyle(svg.querySelector("path, use, circle, rect, line, polyline") ?? svg);
  const sprite = svg.querySelector("use")?.href.baseVal;
  const geometry = svg.innerHTML.replace(/ (id|class|style|fill|stroke|clip-path)="[^"]*"/g, "");
  return iconHints(svg, stroke === "none" ? fill : stroke, sprite, shapeHint(geometry));
}

/** Hints for a small picture that styles paint. @param {Element} element @param {Styles} style */
function paintedHints(element, style) {
  const address = /url\("(.*?)"\)/.exec(style.content + style.maskImage + style.backgroundImage)?.[1];
  if (!address) return undefined;
  return iconHints(element, style.backgroundColor, addressHint(address), shapeHint(address + style.backgroundPosition));
}

/**
 * Hints for an element without content that is an icon all the same.
 * @param {Element} element @param {Styles} style @param {boolean} inCell There, even a coloured dot is a value.
 */
export function emptyIconHints(element, style, inCell) {
  const box = element.getBoundingClientRect();
  if (!box.width || !box.height || !isIconSized(box)) return undefined;
  const isDot = inCell && !element.matches("td, th") && colourName(style.backgroundColor);
  return paintedHints(element, style) ?? (isDot ? iconHints(element, style.backgroundColor) : undefined);
}

/**
 * What `::before` or `::after` adds: text, an icon, or a line through the element.
 * @param {Element} element @param {string} pseudo @param {boolean} inCell
 * @returns {{ text?: string, icon?: string, strikes?: boolean } | undefined}
 */
export function generatedContent(element, pseudo, inCell) {
  const style = getComputedStyle(element, pseudo);
  const { content } = style;
  if (content === "none" || content === "normal") return undefined;
  if (style.display === "none" || style.visibility !== "visible" || Number(style.opacity) < 0.5) return undefined;
  const strings = content.replace(/url\(".*?"\)| \/ ".*/g, "").matchAll(/"((?:[^"\\]|\\.)*)"/g);
  const text = [...strings].map(([, part]) => part.replace(/\\a ?/g, " ").replace(/\\(.)/g, "$1")).join("");
  if (/\p{Co}/u.test(text)) return { icon: iconHints(element, style.color, GLYPHS.get(text), shapeHint(text)) };
  if (text.trim()) return { text: style.display === "inline" ? text : ` ${text} ` };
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

/** @param {Element} element @param {Styles} style @param {Styles} parent */
export function scriptPosition(element, style, parent) {
  const { verticalAlign } = style;
  if (element.localName === "sup" || verticalAlign === "super") return "superscript";
  if (element.localName === "sub" || verticalAlign === "sub") return "subscript";
  if (!style.display.startsWith("inline") || parseFloat(style.fontSize) >= parseFloat(parent.fontSize)) return "";
  const isRaised = verticalAlign.endsWith("top") || parseFloat(verticalAlign) > 0 || parseFloat(style.top) < -2;
  return isRaised && (element.textContent ?? "").trim().length <= 4 ? "superscript" : "";
}

/** Whether an inline element is visibly apart from the text beside it.
 * @param {Element} element @param {Styles} style @param {Styles} parent */
export function standsApart(element, style, parent) {
  if (style.display !== "inline") return true;
  const sides = [style.marginLeft, style.marginRight, style.paddingLeft, style.paddingRight];
  if (sides.some((side) => parseFloat(side) >= 2)) return true;
  // Smaller digits after larger ones are cents.
  return style.fontSize !== parent.fontSize && /^\d/.test(element.textContent ?? "");
}

/** A list item that is paler than the list's first, as a feature that a plan lacks is.
 * @param {Element} item @param {Styles} style */
export function isGreyedOut(item, style) {
  const first = item.parentElement?.firstElementChild;
  if (!first || first === item || [first, item].some((one) => one.querySelector("a, button"))) return false;
  const usual = getComputedStyle(first);
  const isGrey = colourName(style.color) === "grey" && colourName(usual.color) !== "grey";
  return isGrey || Number(style.opacity) < Number(usual.opacity) * 0.75;
}

/** Where an element cuts off its content for good, with no scrolling to it.
 * @param {Element} element @param {Styles} style @returns {Edges | undefined} */
export function clipEdges(element, style) {
  const [cutsAcross, cutsDown] = [style.overflowX, style.overflowY].map((overflow) => /hidden|clip/.test(overflow));
  if ((!cutsAcross && !cutsDown) || style.display === "inline" || style.display === "contents") return undefined;
  const { left, right, top, bottom } = element.getBoundingClientRect();
  return {
    ...(cutsAcross ? { left, right } : { left: -Infinity, right: Infinity }),
    ...(cutsDown ? { top, bottom } : { top: -Infinity, bottom: Infinity }),
  };
}

/**
 * How an element that is laid out is still kept from sight, if it is.
 * @param {Element} element @param {Styles} style @param {Edges} [clipBox] Where an ancestor cuts off its overflow.
 * @returns {"" | "hidden" | "screen reader"}
 */
export function concealment(element, style, clipBox) {
  const { position, opacity, overflowY } = style;
  const isOutOfFlow = position === "absolute" || position === "fixed";
  const clips = overflowY !== "visible";
  if (!isOutOfFlow && !clips && !clipBox && opacity !== "0") return "";
  if (style.display === "contents" || element === document.body) return "";
  const box = element.getBoundingClientRect();
  // Many pages fade each section in once it is scrolled to.
  const isOutOfView = box.top > innerHeight * 0.8 || box.bottom < 0;
  const fadesIn = !isOutOfFlow && isOutOfView && style.display !== "inline" && style.transitionDuration !== "0s";
  if (opacity === "0" && !fadesIn && !element.getAnimations().length) return "hidden";
  const isClippedAway = /^rect\(([01]px,? ?){4}\)$/.test(style.clip) || /^inset\((50|100)%\)$/.test(style.clipPath);
  if (isOutOfFlow && (isClippedAway || (clips && box.width <= 1 && box.height <= 1))) return "screen reader";
  if (clips && style.display !== "inline" && (box.width < 1 || box.height < 1)) return "hidden";
  if (!box.width || !box.height) return "";
  if (box.right + scrollX <= 0 && document.dir !== "rtl" && position !== "static") return "hidden";
  if (position === "fixed") return box.left >= innerWidth || box.right <= 0 ? "hidden" : "";
  if (!clipBox) return "";
  const isOutside =
    box.top >= clipBox.bottom || box.bottom <= clipBox.top || box.left >= clipBox.right || box.right <= clipBox.left;
  return isOutside ? "hidden" : "";
}
