// Opens the browser at argv[3] on the server at argv[2], then runs each line of standard input, a JSON string of
// Playwright code, and answers with a line of JSON. It ends with its input. With `--no-script` the pages run none.
/* global MutationObserver */

const { createInterface } = require("node:readline");
const axe = require("axe-core");
const { chromium, firefox } = require("playwright-core");

const [baseURL, executablePath, ...flags] = process.argv.slice(2);
const isFirefox = executablePath.includes("firefox");
/** The hash of `body {}`, which Playwright itself adds for a screenshot in Firefox. */
const SCREENSHOT_STYLE = "sha256-YjaKGiklmzC6wjXA513HAMmzus8VE61XCOT+SmwNZWA=";
const AsyncFunction = (async () => {}).constructor;

function launch() {
  if (!isFirefox) return chromium.launch({ executablePath, args: ["--disable-background-networking"] });
  const firefoxUserPrefs = {
    // It can look up no name, and so calls no service of its own.
    "network.dns.disabled": true,
    // A headless Firefox otherwise says that it has no mouse.
    "ui.primaryPointerCapabilities": 6,
    "ui.allPointerCapabilities": 6,
    "dom.events.testing.asyncClipboard": true,
    "dom.confirm_repost.testing.always_accept": true,
  };
  // This channel drives an unpatched Firefox, over WebDriver BiDi. Playwright 1.66 sends it a command that Debian's lacks.
  return firefox.launch({ executablePath, channel: "moz-firefox", firefoxUserPrefs });
}

async function main() {
  const browser = await launch();
  const javaScriptEnabled = !flags.includes("--no-script");
  const context = await browser.newContext({ baseURL, viewport: { width: 1280, height: 800 }, locale: "en-US", javaScriptEnabled });
  // Firefox ignores that option, so there the script never arrives.
  if (isFirefox && !javaScriptEnabled) await context.route(/page\.js/, (route) => route.abort());
  context.setDefaultTimeout(60_000);
  const page = await context.newPage();

  // What no test may cause: a script error, a dialog, a breach of the policy, or a request to another server.
  const faults = [];
  page.on("pageerror", (error) => error.message.includes(SCREENSHOT_STYLE) || faults.push(error.message));
  page.on("dialog", (dialog) => faults.push(`a dialog: ${dialog.message()}`) && dialog.dismiss());
  const isBreach = (text) => /Content.Security.Policy|page’s settings blocked/.test(text) && !text.includes(SCREENSHOT_STYLE);
  page.on("console", (message) => isBreach(message.text()) && faults.push(message.text()));
  page.on("request", (request) => new URL(request.url()).hostname !== "127.0.0.1" && faults.push(request.url()));

  /**
   * Waits for the text, and then until the page is at rest: a live update can show a post's result before its form has
   * the reply, and a new page can show text before the rest of it and its script have come.
   */
  const see = async (text, within = "body") => {
    await page.locator(within).getByText(text).filter({ visible: true }).first().waitFor();
    await page.locator("form[aria-busy]").first().waitFor({ state: "detached" });
    await page.waitForLoadState();
  };
  /** What axe-core finds on the page as it is now. */
  const audit = async () => {
    await page.evaluate(`window.axe || (() => { ${axe.source} })(); 0`);
    const { violations } = await page.evaluate("axe.run({ preload: false })");
    return violations.flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.target}`));
  };
  /** Saves and audits the page in each theme. Firefox cannot be told to change its theme. */
  const picture = async (stem) => {
    const found = [];
    for (const theme of isFirefox ? ["firefox"] : ["dark", "light"]) {
      if (!isFirefox) await page.emulateMedia({ colorScheme: theme });
      await page.screenshot({ path: `${stem}-${theme}.png`, animations: "disabled", caret: "initial" });
      found.push(...(await audit()));
    }
    return found;
  };
  /** Presses Copy, and gives what the button then says, which it does only for a moment, and the clipboard's text. */
  const copy = async () => {
    if (!isFirefox) await context.grantPermissions(["clipboard-read", "clipboard-write"]);
    const button = page.getByRole("button", { name: "Copy" });
    const answer = await button.evaluateHandle((button) => ({
      label: new Promise((resolve) => {
        new MutationObserver(() => resolve(button.textContent.trim())).observe(button, { subtree: true, childList: true });
      }),
    }));
    await button.click();
    return answer.evaluate(async ({ label }) => [await label, await navigator.clipboard.readText()]);
  };
  const helpers = { page, see, audit, picture, copy };
  for await (const line of createInterface({ input: process.stdin })) {
    try {
      const value = await new AsyncFunction(...Object.keys(helpers), JSON.parse(line))(...Object.values(helpers));
      console.log(JSON.stringify({ value, faults }));
    } catch (error) {
      console.log(JSON.stringify({ faults: [...faults, error.message, await page.innerText("body")] }));
    }
  }
  await browser.close();
}

main();
