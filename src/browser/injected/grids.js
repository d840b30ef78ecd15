// Flex boxes and CSS grids: the order in which they show their items, and the tables that are built from them.

/** @typedef {{ element?: Element, columns: number, rows?: number }} GridCell */

const MIN_COLUMNS = 3;
/** Taller boxes side by side are cards or columns of the page. */
const MAX_CELL_HEIGHT = 100;

/** @param {Node[]} children @param {CSSStyleDeclaration} style Their parent's. */
export function inVisualOrder(children, style) {
  if (children.length < 2 || !/(flex|grid)$/.test(style.display)) return children;
  if (style.display.endsWith("grid") && style.gridTemplateAreas !== "none") return byPosition(children);
  const orders = new Map(children.map((node) => [node, node instanceof Element ? getComputedStyle(node).order : 0]));
  children.sort((a, b) => Number(orders.get(a)) - Number(orders.get(b)));
  return style.display.endsWith("flex") && style.flexDirection.endsWith("reverse") ? children.reverse() : children;
}

/** From the top, and then from the left. Text between the elements has a place of its own. @param {Node[]} nodes */
function byPosition(nodes) {
  const placed = nodes.flatMap((node) => (node instanceof Element ? { node, box: node.getBoundingClientRect() } : []));
  placed.sort(({ box: a }, { box: b }) => (a.bottom <= b.top ? -1 : b.bottom <= a.top ? 1 : a.left - b.left));
  return [...placed.map(({ node }) => node), ...nodes.filter((node) => !(node instanceof Element))];
}

/** The boxes that a container lays out. @param {Element} container @returns {Element[]} */
function itemsOf(container) {
  return [...container.children].flatMap((child) => {
    const { display } = getComputedStyle(child);
    if (display === "contents") return itemsOf(child);
    return display === "none" && !child.textContent?.trim() ? [] : child;
  });
}

/** @param {Element} row */
function cellsOf(row) {
  return /** @type {Element[]} */ (inVisualOrder([...row.children], getComputedStyle(row)));
}

/** @param {Element} row @param {Element | null} other */
function linesUpWith(row, other) {
  if (other?.childElementCount !== row.childElementCount) return false;
  const [cells, others] = [cellsOf(row), cellsOf(other)];
  return cells.every((cell, at) => {
    const [own, theirs] = [cell.getBoundingClientRect(), others[at].getBoundingClientRect()];
    const isBeside = at === 0 || own.left >= cells[at - 1].getBoundingClientRect().right - 1;
    const isStacked = Math.abs(own.top - theirs.top) > 1;
    return isBeside && isStacked && Math.abs(own.left - theirs.left) < 2 && own.height <= MAX_CELL_HEIGHT;
  });
}

/** Where each of a grid's columns or rows ends. @param {string} template @param {string} gap @param {number} start */
function trackEnds(template, gap, start) {
  const between = parseFloat(gap) || 0;
  let edge = start - between / 2;
  return (template.match(/[\d.]+(?=px)/g) ?? []).map((size) => (edge += Number(size) + between));
}

/** The track that a coordinate lies in. A grid can have thousands of rows. @param {number[]} ends @param {number} at */
function trackAt(ends, at) {
  let [low, high] = [0, ends.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (ends[middle] < at) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** @param {Element} grid @param {CSSStyleDeclaration} style @returns {GridCell[][]} */
function rowsByTrack(grid, style) {
  const { x, y } = grid.getBoundingClientRect();
  const across = trackEnds(
    style.gridTemplateColumns,
    style.columnGap,
    x + grid.clientLeft + parseFloat(style.paddingLeft),
  );
  if (across.length < MIN_COLUMNS) return [];
  const down = trackEnds(style.gridTemplateRows, style.rowGap, y + grid.clientTop + parseFloat(style.paddingTop));
  /** @type {{ element: Element, first: number, last: number, row: number, lastRow: number }[]} */
  const placed = [];
  for (const element of itemsOf(grid)) {
    const { left, right, top, height } = element.getBoundingClientRect();
    if (height > MAX_CELL_HEIGHT || !element.checkVisibility()) return [];
    const [first, last] = [left + 1, Math.max(right - 1, left + 1)].map((edge) => trackAt(across, edge));
    const inset = Math.min(height / 2, 8);
    const [row, lastRow] = [top + inset, top + height - inset].map((edge) => trackAt(down, edge));
    placed.push({ element, first, last, row, lastRow });
  }
  placed.sort((a, b) => a.row - b.row || a.first - b.first);
  /** @type {GridCell[][]} */
  const rows = [];
  let next = Infinity;
  /** For each column, the last row that a cell covers. */
  const filledTo = across.map(() => -1);
  placed.forEach(({ element, first, last, row, lastRow }, at) => {
    if (first < next || row !== placed[at - 1].row) [next, rows[rows.length]] = [0, []];
    for (; next < first; next++) if (filledTo[next] < row) rows[rows.length - 1].push({ columns: 1 });
    rows[rows.length - 1].push({ element, columns: last - first + 1, rows: lastRow - row + 1 });
    filledTo.fill(lastRow, first, last + 1);
    next = last + 1;
  });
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
  return [cellsOf(container).map((element) => ({ element, columns: 1 }))];
}
