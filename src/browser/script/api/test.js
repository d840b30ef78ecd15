// Playwright Test's `test()`, so that a script written as a test file runs.

import { explainMissing } from "./host.js";

/** @typedef {(fixtures: object) => unknown} Body */
/** @typedef {Record<"beforeAll" | "beforeEach" | "afterEach" | "afterAll", Body[]>} Hooks */
/** @typedef {{ title: string, hooks: Hooks, members: (Suite | { title: string, body: Body })[] }} Suite */

/** @param {string} title @returns {Suite} */
function newSuite(title) {
  return { title, hooks: { beforeAll: [], beforeEach: [], afterEach: [], afterAll: [] }, members: [] };
}

const rootSuite = newSuite("");
let openSuite = rootSuite;

/** Options may stand between the title and the body. @param {string} title @param {any[]} rest */
export function test(title, ...rest) {
  openSuite.members.push({ title, body: rest.at(-1) });
}

for (const name of /** @type {(keyof Hooks)[]} */ (Object.keys(rootSuite.hooks))) {
  Object.assign(test, { [name]: (/** @type {any[]} */ ...args) => void openSuite.hooks[name].push(args.at(-1)) });
}
/** @param {string} title @param {any[]} rest */
test.describe = (title, ...rest) => {
  const outer = openSuite;
  outer.members.push((openSuite = newSuite(title)));
  rest.at(-1)();
  openSuite = outer;
};
/** @param {string} _title @param {() => unknown} body */
test.step = async (_title, body) => body();
explainMissing("test", test);

/**
 * Runs the tests that the script declared, until one fails. Each after the first starts on a fresh load.
 * @param {{ page: any }} fixtures @param {(line: string) => void} print
 */
export async function runTests(fixtures, print) {
  if (!rootSuite.members.length) return;
  const { page } = fixtures;
  const [start, size] = [page.url(), page.viewportSize()];
  let isFresh = true;
  const runAll = async (/** @type {Body[]} */ bodies) => {
    for (const body of bodies) await body(fixtures);
  };
  /** @type {(suite: Suite, before: Body[], after: Body[]) => Promise<void>} */
  const runSuite = async ({ hooks, members }, outerBefore, outerAfter) => {
    const before = [...outerBefore, ...hooks.beforeEach];
    const after = [...hooks.afterEach, ...outerAfter];
    await runAll(hooks.beforeAll);
    for (const member of members) {
      if ("members" in member) {
        await runSuite(member, before, after);
        continue;
      }
      if (!isFresh) {
        if (JSON.stringify(page.viewportSize()) !== JSON.stringify(size)) await page.setViewportSize(size);
        // Going to an address that differs only by its fragment loads nothing.
        if (!(await page.goto(start))) await page.reload();
      }
      isFresh = false;
      await runAll([...before, member.body, ...after]).catch((error) => {
        print(`Failed: ${member.title}`);
        throw error;
      });
      print(`Passed: ${member.title}`);
    }
    await runAll(hooks.afterAll);
  };
  await runSuite(rootSuite, [], []);
}
