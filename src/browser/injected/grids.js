// Flex boxes and CSS grids: the order in which they show their items, and the tables that are built from them.

/** @typedef {{ element?: Element, columns: number }} GridCell */

const MIN_COLUMNS = 3;
/** Taller boxes side by side are cards or columns of the page. */
const MAX_CELL_HEIGHT = 100;

/** @param {Node[]} children @param {CSSStyleDeclaration} style Their parent's. */
export function inVisualOrder(children, style) {
  if (children.length < 2 || !/(flex|grid)$/.test(style.display)) return children;
  const orders = new Map(children.map((node) => [node, node instanceof Element ? getComputedStyle(node).order : 0]));
  children.sort((a, b) => Number(orders.get(a)) - Number(orders.get(b)));
  return style.display.endsWith("flex") && style.flexDirection.endsWith("reverse") ? children.reverse() : children;
}

/** The boxes that a container lays out. @param {Element} container @returns {Element[]} */
function itemsOf(container) {
  return [...container.children].flatMap((child) => {
    const { display } = getComputedStyle(child);
    if (display === "contents") return itemsOf(child);
    return display === "none" && !child.textContent?.trim() ? [] : child;
  });
}

/** @param {Element} row @param {Element | null} other */
function linesUpWith(row, other) {
  if (other?.childElementCount !== row.childElementCount) return false;
  return [...row.children].every((cell, at) => {
    const [own, theirs] = [cell.getBoundingClientRect(), other.children[at].getBoundingClientRect()];
    const isBeside = at === 0 || own.left >= row.children[at - 1].getBoundingClientRect().right - 1;
    const isStacked = Math.abs(own.top - theirs.top) > 1;
    return isBeside && isStacked && Math.abs(own.left - theirs.left) < 2 && own.height <= MAX_CELL_HEIGHT;
  });
}

/** @param {Element} grid @param {CSSStyleDeclaration} style @returns {GridCell[][]} */
function rowsByTrack(grid, style) {
  const widths = style.gridTemplateColumns.match(/[\d.]+(?=px)/g)?.map(Number) ?? [];
  if (widths.length < MIN_COLUMNS) return [];
  const gap = parseFloat(style.columnGap) || 0;
  let edge = grid.getBoundingClientRect().left + grid.clientLeft + parseFloat(style.paddingLeft) - gap / 2;
  const ends = widths.map((width) => (edge += width + gap));
  /** @type {(x: number) => number} */
  const track = (x) => ends.filter((end) => end < x).length;
  /** @type {GridCell[][]} */
  const rows = [];
  let next = Infinity;
  for (const element of itemsOf(grid)) {
    const { left, right, height } = element.getBoundingClientRect();
    if (height > MAX_CELL_HEIGHT || !element.checkVisibility()) return [];
    const [first, last] = [track(left + 1), track(Math.max(right - 1, left + 1))];
    if (first < next) [next, rows[rows.length]] = [0, []];
    for (; next < first; next++) rows[rows.length - 1].push({ columns: 1 });
    rows[rows.length - 1].push({ element, columns: last - first + 1 });
    next = last + 1;
  }
  return rows;
}

/** The rows that this container shows, if it is a table or one row of a table.
 * @param {Element} container @param {CSSStyleDeclaration} style @returns {GridCell[][] | undefined} */
export function visualRows(container, style) {
  if (container.childElementCount < 2 || container.shadowRoot) return undefined;
  if ([...container.childNodes].some((node) => node.nodeType === 3 && node.nodeValue?.trim())) return undefined;
  const rows = style.display.endsWith("grid") ? rowsByTrack(container, style) : [];
  if (rows.length > 1) return rows;
  if (container.childElementCount < MIN_COLUMNS) return undefined;
  const neighbours = [container.previousElementSibling, container.nextElementSibling];
  // A header row often stands apart from the element that holds the other rows.
  neighbours.push(container.nextElementSibling?.firstElementChild ?? null);
  if (!neighbours.some((other) => linesUpWith(container, other))) return undefined;
  return [[...container.children].map((element) => ({ element, columns: 1 }))];
}
