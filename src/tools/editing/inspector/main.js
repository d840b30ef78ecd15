// Inspects a page that shows a draft variant. It is sent anew, with the modules that it imports, for each call.

import { isDead, tryInline, trySheet, withoutTransitions } from "./cascade.js";
import { contain, controlsOf, labelOf, pathOf, reachable, sleep, use } from "./controls.js";
import { readSheet } from "./syntax.js";

const QUIET_MS = 300;
const SETTLE_TIMEOUT_MS = 2500;
// Longer than the runtime waits for a framework to start.
const HYDRATION_TIMEOUT_MS = 5000;
const MAX_EACH = 15;

/** @returns {import("../../../session/variant/runtime.js").Variant} */
function draft() {
  const variants = /** @type {any} */ (window)[Symbol.for("errand.variants")]?.values() ?? [];
  return [...variants].find((variant) => variant.settings.draft);
}

/** @param {import("./syntax.js").Rule[]} rules */
function deadSelectors(rules) {
  return [...new Set([...rules.flatMap(({ selectors }) => selectors).filter(isDead), ...(draft()?.run?.dead ?? [])])];
}

async function started() {
  const deadline = performance.now() + HYDRATION_TIMEOUT_MS;
  while (draft()?.isWaiting && performance.now() < deadline) await sleep(30);
}

/** Scrolls each panel to its end and back, so that what loads lazily there does. */
async function sweepPanels() {
  const scrolls = (/** @type {Element} */ panel) =>
    panel.scrollHeight > panel.clientHeight + 1 && /auto|scroll/.test(getComputedStyle(panel).overflowY);
  const panels = [...document.querySelectorAll("body, body *")].filter(scrolls).map((it) => [it, it.scrollTop]);
  for (const [panel] of /** @type {[Element][]} */ (panels))
    panel.scrollTo({ top: panel.scrollHeight, behavior: "instant" });
  await sleep(100);
  for (const [panel, top] of /** @type {[Element, number][]} */ (panels)) panel.scrollTo({ top, behavior: "instant" });
}

/** Waits until the page has stopped adding to itself. One that is blank, or lacks what the variant needs, gets longer. */
async function settle() {
  const { rules } = readSheet(draft()?.settings.css ?? "");
  const isBlank = () => !document.body?.innerText.trim() && !document.querySelector("img, svg, canvas, iframe");
  const deadline = performance.now() + SETTLE_TIMEOUT_MS;
  let changedAt = performance.now();
  const observer = new MutationObserver(() => (changedAt = performance.now()));
  observer.observe(document, { subtree: true, childList: true });
  if (deadSelectors(rules).length) await sweepPanels();
  const isReady = () => performance.now() - changedAt > QUIET_MS && !isBlank() && !deadSelectors(rules).length;
  while (performance.now() < deadline && !isReady()) await sleep(50);
  observer.disconnect();
  await started();
}

/** What is wrong with the variant here, or null if the page shows none. */
async function faults() {
  await started();
  const variant = draft();
  if (!variant) return null;
  const { run, sheet, failure } = variant;
  const { rules, dropped } = readSheet(variant.settings.css);
  const isStyled = document.adoptedStyleSheets.includes(sheet);
  const { losses, futile } = withoutTransitions(() => {
    const tried = trySheet(isStyled ? rules : [], sheet);
    return { ...tried, losses: [...tried.losses, ...tryInline(run?.journal.styles ?? [])] };
  });
  const unmoved = [...(run?.refusals ?? [])].map(
    (element) =>
      `${element} was not moved: a framework renders it, and fields or media can only be reordered in a flex or grid parent`,
  );
  const unstarted = variant.isWaiting ? ["Its script has not run, because what it changes was never hydrated"] : [];
  const clip = (/** @type {string[]} */ texts) => texts.slice(0, MAX_EACH).map((text) => text.slice(0, 400));
  return {
    deadSelectors: clip(deadSelectors(rules)),
    ineffective: clip([...dropped, ...futile, ...unmoved, ...unstarted]),
    losses: losses.slice(0, MAX_EACH).map(({ element, ...loss }) => ({ ...loss, path: pathOf(element) })),
    error: run?.error?.slice(0, 500) ?? null,
    failure: failure?.slice(0, 500) ?? null,
  };
}

/** The elements that the variant has restyled or written to, and those where it has added, removed or moved others. */
function changes() {
  const { run, sheet, settings } = draft();
  const { rules } = readSheet(document.adoptedStyleSheets.includes(sheet) ? settings.css : "");
  /** @param {Iterable<unknown>} nodes */
  const elements = (nodes) =>
    [...nodes].flatMap((node) =>
      node instanceof Element ? node : node instanceof Node ? (node.parentElement ?? []) : [],
    );
  const { inserted = new Map(), displaced = new Map(), hidden = new Map(), targets = [] } = run?.journal ?? {};
  const emptied = [...hidden.keys(), ...[...displaced.values()].map(({ marker }) => marker)];
  return {
    changed: [...withoutTransitions(() => trySheet(rules, sheet)).changed, ...elements(targets)],
    rearranged: elements([...inserted.keys(), ...displaced.keys(), ...emptied.map((node) => node.parentNode)]),
    listened: [...(run?.listened ?? [])].filter((target) => target instanceof Element),
  };
}

/** Brings every animation to rest, so that two pictures differ only by the variant. */
function still() {
  // A screenshot resizes the page for a moment, which would start transitions and animations again.
  const sheet = new CSSStyleSheet();
  sheet.replaceSync(
    "@layer { *, ::before, ::after { transition: none !important; animation-duration: 0s !important; animation-delay: 0s !important } }",
  );
  document.adoptedStyleSheets = [...document.adoptedStyleSheets, sheet];
  for (const animation of document.getAnimations()) {
    if (animation.effect?.getComputedTiming().endTime === Infinity) animation.pause();
    else if (animation.playbackRate) animation.finish();
  }
  for (const video of document.querySelectorAll("video")) video.pause();
}

/** Scrolls the panels that hide changes, and gives how far down the page the first change is. */
function reveal() {
  const { changed, rearranged } = changes();
  still();
  /** @type {(element: Element | null) => Element | null} */
  const shown = (element) =>
    !element || element.checkVisibility() ? element : shown(element.previousElementSibling ?? element.parentElement);
  const places = [...new Set((changed.length ? changed : rearranged).slice(0, 200).map(shown))].filter((it) => !!it);
  const topOf = (/** @type {Element} */ element) => element.getBoundingClientRect().top + scrollY;
  const sorted = places.filter((element) => element.getClientRects().length).sort((a, b) => topOf(b) - topOf(a));
  for (const element of sorted) element.scrollIntoView({ block: "nearest", inline: "nearest", behavior: "instant" });
  scrollTo({ left: 0, top: 0, behavior: "instant" });
  return sorted.length ? Math.max(0, Math.min(...sorted.map(topOf))) : 0;
}

/** Takes the variant off the page, and gives the controls that it had changed, with their places before and after. */
function switchOff() {
  const { changed, rearranged, listened } = changes();
  const controls = controlsOf(changed, rearranged, listened);
  const found = controls.map((control) => ({ label: labelOf(control), with: pathOf(control) }));
  draft().enable(false);
  return found.map((control, at) => ({ ...control, without: pathOf(controls[at]) }));
}

const failure = () => draft()?.failure ?? null;

export const entry = { settle, faults, reveal, switchOff, contain, reachable, use, failure };
