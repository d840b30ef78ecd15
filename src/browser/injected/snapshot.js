// Reads the rendered document into the tree that the server turns into text.

import {
  SYMBOLS,
  bulletHints,
  changedCase,
  colourName,
  emptyIconHints,
  generatedContent,
  hasEdges,
  isIconSized,
  isStruck,
  scriptPosition,
  shading,
  standsApart,
} from "./appearance.js";
import { roleOf } from "./aria.js";
import {
  blendsIn,
  clipEdges,
  concealment,
  coversAt,
  coversOver,
  coversWithin,
  isCovered,
  isGreyedOut,
  isInkless,
} from "./concealment.js";
import { CONTROLS, FIELDS, controlFacts, isReplacedByLabel, ownLabel } from "./controls.js";
import { inVisualOrder, visualRows } from "./grids.js";
import { holdsMoreThanItRenders, itemNumber, listMarker } from "./lists.js";
import { BREAK, EDGE, OMITTED, append, isContent, marked, plainText } from "./pieces.js";
import { keyOf } from "./references.js";
import { replacedContent } from "./replaced.js";
import { NON_CONTENT, clip, isInputButton, isVisible, renderedChildren } from "./tree.js";

/** @typedef {import("./appearance.js").Styles} Styles */
/** @typedef {import("./pieces.js").Piece} Piece */
/** @typedef {[children: Piece[], header?: boolean, columns?: number, rows?: number]} SnapshotCell */
/**
 * What an element's ancestors mean for it.
 * @typedef {object} Ancestry
 * @property {Styles} parent
 * @property {number} depth How deeply its pieces are nested.
 * @property {{ left: number, deadline: number, frames: string[] }} budget What may still be read, and the frames seen.
 * @property {import("./concealment.js").Edges} [clipBox]
 * @property {import("./concealment.js").Cover[]} [covers]
 * @property {boolean} [concealed]
 * @property {Element} [control] The control that it is a part of.
 * @property {boolean} [inCell]
 * @property {{ body: SnapshotCell[][], foot: SnapshotCell[][] }} [rows] Set between a table and its rows.
 * @property {SnapshotCell[]} [cells] Set between a row and its cells.
 * @property {string[][]} [rowMarks] What applies to each cell of the row.
 */

/** Deeper structure is read as plain blocks. The server parses JSON to a depth of 128. */
const MAX_NESTING = 90;
/** The server waits 30 s for an answer. */
const MAX_MILLISECONDS = 22_000;
const MAX_CLICKABLE_TEXT = 300;
const REGIONS = new Map(
  Object.entries({
    main: "main",
    banner: "header",
    navigation: "navigation",
    complementary: "aside",
    contentinfo: "footer",
    dialog: "dialog",
    alertdialog: "dialog",
  }),
);
const PHRASING = /^(a|abbr|b|button|code|del|em|i|img|input|ins|label|s|select|small|span|strong|sub|sup|svg|time)$/;

/** @param {Node} node @param {Piece[]} out @param {Ancestry} at */
function readText(node, out, at) {
  const [{ parent, budget }, raw] = [at, node.textContent ?? ""];
  if (!/\S/.test(raw)) return append(out, raw.includes("\n") && parent.whiteSpaceCollapse !== "collapse" ? BREAK : " ");
  if (parent.visibility !== "visible") return append(out, OMITTED);
  const text = clip(raw, budget.left);
  budget.left -= raw.length;
  const isHidden =
    !at.concealed && ((!at.control && isInkless(node, parent)) || (at.covers && isCovered(node, at.covers)));
  const label = isHidden ? "hidden" : changedCase(text, parent);
  if (label) return void out.push(/^\s/.test(text) ? " " : "", ["note", label, [text]], /\s$/.test(text) ? " " : "");
  if (SYMBOLS.test(text)) return void out.push(["symbols", text, colourName(parent.color)]);
  const lines = text.includes("\n") && parent.whiteSpaceCollapse !== "collapse" ? text.split("\n") : [text];
  lines.forEach((line, index) => {
    if (index) append(out, BREAK);
    append(out, line.replace(/\s+/g, " "));
  });
}

/** @param {Element} element @param {Styles} style @param {Piece[]} out @param {Ancestry} at */
function readChildren(element, style, out, at) {
  const inner = { ...at, parent: style, covers: coversWithin(element, style, at.covers) };
  const start = out.length;
  const [before, after] = ["::before", "::after"].map((pseudo) => generatedContent(element, pseudo, !!at.inCell));
  /** @type {(added: typeof before) => void} */
  const generate = (added) => {
    const name = added?.icon && !element.matches(CONTROLS) && (element.ariaLabel || element.getAttribute("title"));
    if (added?.icon) out.push(name && !element.textContent?.trim() ? ["note", "icon", [name]] : ["icon", added.icon]);
    else if (added?.text && SYMBOLS.test(added.text)) out.push(["symbols", added.text, colourName(added.colour ?? "")]);
    else if (added?.text) append(out, added.text);
  };
  if (element.localName === "li") generate({ icon: bulletHints(element, style) });
  generate(before);
  const children = inVisualOrder(renderedChildren(element), style);
  const isClosed = element.localName === "details" && !element.hasAttribute("open");
  const own = before?.strikes || after?.strikes ? [] : out;
  for (const child of children) {
    if (Date.now() > at.budget.deadline) at.budget.left = 0;
    if (at.budget.left <= 0) break;
    if (isClosed && child.nodeName !== "SUMMARY") append(own, child.textContent?.trim() ? OMITTED : " ");
    else if (child.nodeType === 3) readText(child, own, inner);
    else if (child instanceof Element) readElement(child, own, inner);
  }
  if (own !== out) out.push(["style", "struck", own]);
  generate(after);
  if (out.length > start || element.childElementCount || element.textContent?.trim()) return;
  if (style.visibility !== "visible" || element.matches(FIELDS)) return;
  const hints = emptyIconHints(element, style, !!at.inCell);
  const name = element.matches(CONTROLS)
    ? ""
    : element.ariaValueNow || element.ariaLabel || element.getAttribute("title");
  if (name && isVisible(element)) out.push(["note", element.role === "progressbar" ? "progress" : "icon", [name]]);
  else if (hints) out.push(["icon", hints]);
  else if (element.localName === "td" && shading(style)) out.push(["note", `shaded ${shading(style)}`, []]);
  // An icon font may have failed to load. Where an icon is a value or a name, its classes still say which.
  else if (element.className && (at.inCell || at.control || element.closest("li")))
    out.push(["classes", element.className]);
}

/** @param {any} element @param {Styles} style @param {Piece[]} out @param {Ancestry} at */
function readControl(element, style, out, at) {
  const field = element.localName === "label" ? element.control : element;
  const label = ownLabel(field);
  /** @type {Piece[]} */
  const content = isInputButton(field) ? [field.value || field.type] : field.type === "image" ? [field.alt] : [];
  const inner = { ...at, control: field, depth: at.depth + 2 };
  if (label) readChildren(label, getComputedStyle(label), content, { ...inner, clipBox: undefined });
  else if (!field.matches(FIELDS)) readContent(element, style, content, inner);
  const facts = controlFacts(field, plainText(content), element === label && isReplacedByLabel(field) ? label : field);
  if (content.some(isContent) || facts.name || isVisible(element)) out.push(["control", facts, content]);
}

/** @param {Element} element @param {Styles} style @param {Ancestry} at */
function takesClicks(element, style, at) {
  return element.hasAttribute("onclick") || (style.cursor === "pointer" && at.parent.cursor !== "pointer");
}

/** Whether the control is written here. A field and its label are written once, together.
 * @param {any} element @param {Styles} style @param {Ancestry} at @returns {"here" | "elsewhere" | ""} */
function controlPlace(element, style, at) {
  const field = element.localName === "label" ? element.control : element;
  const label = field && (element !== field || field.matches(FIELDS)) && ownLabel(field);
  if (label && (element === label || element === field)) {
    if (at.control === field) return "elsewhere";
    const isAtLabel = isReplacedByLabel(field) || (label.contains(field) && isVisible(field));
    if (isAtLabel || isVisible(field)) return isAtLabel === (element === label) ? "here" : "elsewhere";
  }
  if (element !== field) return "";
  const isPlain = () => at.control || at.rows || element.querySelector(CONTROLS);
  const isControl =
    element.matches(CONTROLS) ||
    (takesClicks(element, style, at) && !isPlain() && element.textContent.length <= MAX_CLICKABLE_TEXT);
  return isControl && style.visibility === "visible" ? "here" : "";
}

/** @param {Element} element @param {Styles} style @param {Piece[]} out @param {Ancestry} at */
function readTable(element, style, out, at) {
  /** @type {NonNullable<Ancestry["rows"]>} */
  const rows = { body: [], foot: [] };
  readChildren(element, style, out, { ...at, rows, cells: undefined, rowMarks: [], depth: at.depth + 5 });
  if (rows.body.length + rows.foot.length) out.push(["table", rows.body.concat(rows.foot)]);
}

/** @param {Element} element @param {Styles} style @param {Ancestry} at */
function readRow(element, style, at) {
  /** @type {[SnapshotCell[], Piece[]]} */
  const [cells, stray] = [[], []];
  readChildren(element, style, stray, { ...at, rows: undefined, cells });
  if (stray.some(isContent)) cells.push([stray]);
  if (takesClicks(element, style, at) && cells.length)
    cells[0][0] = [["control", controlFacts(element, "row"), cells[0][0]]];
  (element.parentElement?.localName === "tfoot" ? at.rows?.foot : at.rows?.body)?.push(cells);
}

/** @param {any} element @param {string} role @param {Piece[]} content @param {Ancestry} at @returns {SnapshotCell} */
function cellOf(element, role, content, at) {
  const children = marked(at.rowMarks ?? [], content);
  const isHeader = role.endsWith("header") || element.parentElement?.parentElement?.localName === "thead";
  const columns = element.colSpan ?? (Number(element.ariaColSpan) || 1);
  let rows = (element.rowSpan ?? (Number(element.ariaRowSpan) || 1)) || Infinity;
  // A cell ends with its group of rows.
  const row = element.parentElement;
  if (rows > 1 && row?.parentElement?.rows) rows = Math.min(rows, row.parentElement.rows.length - row.sectionRowIndex);
  return isHeader || columns > 1 || rows > 1 ? [children, isHeader, columns, rows] : [children];
}

/** @param {import("./grids.js").GridCell[][]} rows @param {Styles} style @param {Piece[]} out @param {Ancestry} at */
function readVisualRows(rows, style, out, at) {
  const inner = { ...at, parent: style, inCell: true, depth: at.depth + 5 };
  const cells = rows.map((row) =>
    row.map(({ element, columns, rows = 1 }) => {
      /** @type {Piece[]} */
      const content = [];
      if (element) readElement(element, content, inner);
      return [content, false, columns, rows];
    }),
  );
  const last = out.at(-2);
  if (Array.isArray(last) && last[0] === "table" && last[2] && out.at(-1) === BREAK) last[1].push(...cells);
  else out.push(["table", cells, true]);
}

/** What is inside an element, whatever it is itself.
 * @param {Element} element @param {Styles} style @param {Piece[]} out @param {Ancestry} at */
function readContent(element, style, out, at) {
  if (element.matches("iframe, frame")) {
    if (element.clientWidth <= 1 || element.clientHeight <= 1 || style.visibility !== "visible") return;
    at.budget.frames.push(keyOf(element));
    return void out.push(["frame", keyOf(element)]);
  }
  const replaced = replacedContent(element, !!at.inCell);
  if (replaced) return void (style.visibility === "visible" && out.push(...replaced));
  const { display } = style;
  const isTable = /^(table|grid|treegrid)$/.test(roleOf(element)) || (display.endsWith("table") && !element.role);
  if (isTable && at.depth < MAX_NESTING) return readTable(element, style, out, at);
  const mayBeRows = /(flex|grid)$/.test(display) && !at.rows && !at.cells && !at.inCell && !at.control;
  const rows = mayBeRows && at.depth < MAX_NESTING && visualRows(element, style);
  if (rows) readVisualRows(rows, style, out, at);
  else readChildren(element, style, out, at);
  if (holdsMoreThanItRenders(element, style))
    out.push(BREAK, ["control", { role: "list", key: keyOf(element) }, [["note", "scroll for more rows", []]]]);
  const isSealed = element.localName.includes("-") && !element.shadowRoot && !element.childElementCount;
  if (isSealed && !element.textContent?.trim() && isVisible(element) && !isIconSized(element.getBoundingClientRect()))
    out.push(["note", "unreadable; take a screenshot", []]);
}

/** The kinds of piece that enclose an element's content, outermost first.
 * @param {Element} element @param {Styles} style @param {string} role @param {Ancestry} at */
function marksOf(element, style, role, at) {
  /** @type {any[][]} */
  const marks = [];
  const region = REGIONS.get(role);
  // The tabs of a section belong to its content, as does the footer of a quotation.
  const isPart = () =>
    region === "footer"
      ? element.closest("blockquote, figure")
      : region === "navigation" && !element.matches(".navbar") && element.closest("article, section");
  if (region && !isPart()) marks.push(["region", region]);
  const { display } = style;
  if (display === "list-item" && element.localName !== "summary")
    marks.push(["item", listMarker(element, style, itemNumber(element))]);
  if (isGreyedOut(element, style, at.parent, role, display)) marks.push(["note", "greyed out"]);
  if (element.localName === "dd") marks.push(["item", ":"]);
  if (role === "heading") marks.push(["heading", Number(element.ariaLevel ?? element.localName[1]) || 2]);
  if (isStruck(element, style)) marks.push(["style", "struck"]);
  const position = scriptPosition(element, style, at.parent);
  if (position) marks.push(["style", position]);
  if (element.localName === "rt") marks.push(["note", "reading"]);
  if (element.localName === "ins" && element.textContent?.trim()) marks.push(["note", "inserted"]);
  return marks;
}

/** What separates an element from its neighbours. @param {Element} element @param {Styles} style @param {Styles} parent */
function gapAround(element, style, parent) {
  const { display } = style;
  if (display === "contents") return "";
  if (/^(inline|ruby|math)/.test(display))
    return standsApart(style) ? " " : hasEdges(element, style, parent) ? EDGE : "";
  const isInRow = parent.display.endsWith("flex") && parent.flexDirection.startsWith("row");
  const isBeside = isInRow || style.float !== "none" || style.position === "absolute";
  return isBeside && PHRASING.test(element.localName) ? " " : BREAK;
}

/** @param {Element} element @param {Piece[]} out @param {Ancestry} at */
function readElement(element, out, at) {
  if (NON_CONTENT.has(element.localName)) return;
  if (element.localName === "br") return append(out, BREAK);
  const style = getComputedStyle(element);
  if (style.display === "none" || style.contentVisibility === "hidden") {
    const hasText = !element.matches("datalist, title, rp") && /\S/.test(element.textContent ?? "");
    return hasText ? append(out, OMITTED) : undefined;
  }
  const place = controlPlace(element, style, at);
  if (place === "elsewhere") return;
  const role = roleOf(element);
  const marks = marksOf(element, style, role, at);
  // A styled box often lies, transparent, over its own picture.
  const concealed =
    at.concealed || element.matches("[type=checkbox], [type=radio], [type=file]")
      ? ""
      : concealment(element, style, at.clipBox) ||
        (!at.control && !place && blendsIn(element, style, at.parent) ? "hidden" : "");
  if (concealed === "hidden" || (concealed && !at.control)) marks.unshift(["note", concealed]);
  if (at.depth >= MAX_NESTING) marks.length = 0;

  const inner = { ...at, depth: at.depth + 2 * marks.length, concealed: at.concealed || !!concealed };
  if (style.overflowY !== "visible" && element !== document.body) inner.clipBox = clipEdges(element, style);
  else if (at.clipBox && style.position === "fixed") inner.clipBox = undefined;
  if (at.covers) inner.covers = coversOver(element, style, at.parent, at.covers);

  if (at.rows && (role === "row" || role === "rowgroup" || /^table-.*(row|group)$/.test(style.display))) {
    inner.rowMarks = [...(at.rowMarks ?? []), ...marks];
    const isRow = role === "row" || style.display === "table-row";
    return isRow ? readRow(element, style, inner) : readChildren(element, style, out, inner);
  }
  const isCell = at.cells && (/cell$|header$/.test(role) || style.display === "table-cell");
  if (isCell) Object.assign(inner, { cells: undefined, inCell: true });
  const isRaised = marks.some(([, kind]) => kind === "superscript" || kind === "subscript");
  const gap = isCell || isRaised ? "" : gapAround(element, style, at.parent);
  /** @type {Piece[]} */
  const target = isCell ? [] : out;
  if (gap !== "") append(target, gap);
  /** @type {Piece[]} */
  const content = marks.length ? [] : target;
  (place ? readControl : readContent)(element, style, content, inner);
  // Hidden decoration is not worth a marker.
  const isEmpty =
    concealed && !content.some((piece) => isContent(piece) && !/^(icon|classes)$/.test(/** @type {any} */ (piece)[0]));
  if (marks.length && !isEmpty) target.push(...marked(marks, content));
  if (gap !== "") append(target, gap);
  if (isCell) at.cells?.push(cellOf(element, role, target, at));
}

/** @param {number} maxLength @returns {Ancestry["budget"]} */
const newBudget = (maxLength) => ({ left: maxLength, deadline: Date.now() + MAX_MILLISECONDS, frames: [] });

/** The content of an element, even of a hidden one, up to `maxLength` characters of text.
 * @param {Element} element @param {number} maxLength */
export function contentOfElement(element, maxLength) {
  /** @type {Piece[]} */
  const out = [];
  const [style, budget] = [getComputedStyle(element), newBudget(maxLength)];
  const at = {
    parent: style,
    depth: 0,
    budget,
    covers: coversAt(element),
    control: element.matches(CONTROLS) ? element : undefined,
  };
  if (style.visibility !== "visible")
    readText(element, out, { ...at, parent: getComputedStyle(document.documentElement) });
  else if (!element.matches(FIELDS)) readContent(element, style, out, at);
  if (budget.left === 0) out.push("…");
  return isStruck(element, style) ? [["style", "struck", out]] : out;
}

/** @param {number} maxLength */
export function snapshot(maxLength) {
  /** @type {Piece[]} */
  const out = [];
  const [root, budget] = [document.documentElement, newBudget(maxLength)];
  if (root) readElement(document.body ?? root, out, { parent: getComputedStyle(root), depth: 0, budget });
  if (budget.left <= 0) out.push(BREAK, ["note", "the rest of the page is too long to read", []]);
  return { frames: budget.frames, pieces: out };
}
