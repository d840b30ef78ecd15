// Which parts of a page a framework renders, and whether it has hydrated them yet.

// Frameworks keep their state on nodes under names such as __reactFiber$x, __vue_app__, __ngContext__ and _$litPart$.
const FRAMEWORK_KEY = /^(?!_reactListening)[_$]/;
const SERVER_ROOTS = "#__next, #___gatsby, #__nuxt, [data-reactroot], [data-server-rendered], [ngh]";
// The comments that React, Vue and Svelte put in server-rendered markup.
const SERVER_COMMENT = /^( |\$[?!]?|\[)$/;
// Server-rendered markup may never be hydrated, so the wait for a framework to start ends this long after loading.
const START_TIMEOUT_MS = 3000;

export const globals = /** @type {any} */ (window);
let announcedAt = 0;

/** The node and the elements around it, innermost first. @param {Node | null} node */
export function ancestry(node) {
  const nodes = [];
  for (; node; node = node instanceof ShadowRoot ? node.host : node.parentNode) nodes.push(node);
  return nodes;
}

/** Whether a framework may hold on to the node's children. In doubt it says yes, the safe answer. @param {Node} node */
export function isManaged(node) {
  const isAnchor = (/** @type {Node} */ child) => child.nodeValue === "";
  const hasState = (/** @type {Node} */ outer) => Object.keys(outer).some((key) => FRAMEWORK_KEY.test(key));
  return !!globals.__svelte || ancestry(node).some(hasState) || [...node.childNodes].some(isAnchor);
}

/** React's record of the tree that it renders in this container. @param {any} node @returns {any} */
function reactRoot(node) {
  const key = Object.keys(node).find((key) => key.startsWith("__reactContainer$"));
  return key && node[key]?.stateNode?.current;
}

/** @param {any} node */
function isAppRoot(node) {
  return !!(reactRoot(node) || node._reactRootContainer || node.__vue_app__ || node.__vue__);
}

/** @param {number} kinds A `NodeFilter` mask. */
function nodesOf(kinds) {
  const [walker, nodes] = [document.createTreeWalker(document, kinds), /** @type {Node[]} */ ([])];
  while (walker.nextNode()) nodes.push(walker.currentNode);
  return nodes;
}

/** Whether the page as a whole is still being parsed, or waits for its framework. */
export function isPageLoading() {
  const [timing] = /** @type {PerformanceNavigationTiming[]} */ (performance.getEntriesByType("navigation"));
  // Deferred scripts, which often hydrate, run after parsing and before this event.
  if (document.readyState !== "complete" && !timing?.domContentLoadedEventStart) return true;
  const comments = nodesOf(NodeFilter.SHOW_COMMENT).filter((node) => SERVER_COMMENT.test(node.nodeValue ?? ""));
  const marks = [...document.querySelectorAll(SERVER_ROOTS), ...comments.map((comment) => comment.parentElement)];
  const roots = [...new Set(marks)]
    .filter((mark) => !mark?.closest("astro-island"))
    .map((mark) => ancestry(mark).find(isAppRoot));
  if (roots.some((root) => root && reactRoot(root)?.memoizedState?.isDehydrated)) return true;

  const loadedAt = timing?.loadEventStart || (document.readyState === "complete" ? 0 : performance.now());
  if (performance.now() > Math.max(loadedAt, announcedAt) + START_TIMEOUT_MS) return false;
  // Svelte marks no root, but sets this up just before it first renders.
  if (globals.__svelte && "__e" in Element.prototype) return false;
  return roots.includes(undefined) || (!!globals.__VUE__ && !nodesOf(NodeFilter.SHOW_ELEMENT).some(isAppRoot));
}

/** Whether any of the nodes is in a part that hydrates by itself, later: a React root or boundary, or an Astro island.
 * @param {Node[]} nodes */
export function awaitsHydration(nodes) {
  const around = new Set(nodes.flatMap(ancestry));
  const fibers = [...around].map(reactRoot).filter(Boolean);
  while (fibers.length) {
    const { memoizedState: state, child, sibling } = fibers.pop();
    if (state?.isDehydrated || (state?.dehydrated && boundary(state.dehydrated).some((node) => around.has(node)))) {
      return true;
    }
    fibers.push(...[child, sibling].filter(Boolean));
  }
  return [...around].some((node) => node instanceof Element && node.matches("astro-island[ssr]"));
}

/** The nodes from the comment that opens a Suspense boundary to the one that closes it. @param {Node} opening */
function boundary(opening) {
  const nodes = [];
  for (let [node, depth] = [opening.nextSibling, 1]; node && depth; node = node.nextSibling) {
    if (node instanceof Comment) depth += Number(node.data[0] === "$") - Number(node.data === "/$");
    nodes.push(node);
  }
  return nodes;
}

/** Calls `listener` when a framework starts, which is the last moment to give it back the markup that it expects.
 * @param {() => void} listener */
export function onFrameworkStart(listener) {
  const announce = () => {
    announcedAt = performance.now();
    listener();
  };
  // Vue and Svelte set a global as they load. Another variant may be waiting for the same one.
  for (const name of ["__VUE__", "__svelte"].filter((name) => !globals[name])) {
    const earlier = Object.getOwnPropertyDescriptor(window, name)?.set;
    const set = (/** @type {unknown} */ value) => {
      Object.defineProperty(window, name, { value, writable: true, enumerable: true });
      earlier?.(value);
      announce();
    };
    Object.defineProperty(window, name, { set, configurable: true });
  }
  // React sets no global, but listens for this event as it creates its first root.
  const earlier = Object.getOwnPropertyDescriptor(document, "addEventListener")?.value;
  let seen = false;
  document.addEventListener = (/** @type {Parameters<EventTarget["addEventListener"]>} */ ...args) => {
    (earlier ?? EventTarget.prototype.addEventListener).apply(document, args);
    if (seen || args[0] !== "selectionchange") return;
    seen = Object.keys(document).some((key) => key.startsWith("_reactListening"));
    if (seen) announce();
  };
}
