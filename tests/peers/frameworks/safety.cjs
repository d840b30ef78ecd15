// Runs the variants of variants.json on real frameworks: node safety.cjs BROWSER EXECUTABLE SCRIPTS
// BROWSER is chrome or firefox. SCRIPTS is JSON that gives each variant's published address by its name.

/* global document, window, getComputedStyle, NodeFilter */

const assert = require("node:assert/strict");
const { once } = require("node:events");
const { readFileSync } = require("node:fs");
const { createServer } = require("node:http");
const { after, before, describe, it } = require("node:test");
const puppeteer = require("puppeteer-core");
const { REACT_18, SHOPS, build, react } = require("./shops.cjs");

const [kind, executablePath, scripts] = process.argv.slice(2);
const ADDRESSES = JSON.parse(scripts);
const [GREEN, BLACK] = ["rgb(0, 128, 0)", "rgb(0, 0, 0)"];
const DEAD_SELECTORS = "[...window[Symbol.for('errand.variants')].values()][0].run.dead";
const REST = "Free delivery|Item 1|Item 0|Send|Bramble";

const files = new Map([["/jquery.js", readFileSync(require.resolve("jquery"))]]);
const server = createServer((request, response) => {
  const path = request.url.split("?")[0];
  response.writeHead(200, { "content-type": path.endsWith(".js") ? "text/javascript" : "text/html" });
  response.end(files.get(path));
});
let browser, page, origin;

before(async () => {
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address();
  origin = `http://127.0.0.1:${port}`;
  // Firefox has no switch for its background requests, so they go to this server.
  const proxy = ["http", "ssl"].flatMap((scheme) => [
    [`network.proxy.${scheme}`, "127.0.0.1"],
    [`network.proxy.${scheme}_port`, port],
  ]);
  const extraPrefsFirefox = { "network.proxy.type": 1, ...Object.fromEntries(proxy) };
  const args = kind === "chrome" ? ["--no-sandbox", "--disable-background-networking"] : [];
  const headless = executablePath.includes("shell") ? "shell" : true;
  browser = await puppeteer.launch({ browser: kind, executablePath, args, headless, extraPrefsFirefox, timeout: 0 });
  page = await browser.newPage();
});

after(async () => {
  await browser?.close();
  server.close();
  server.closeAllConnections();
});

/** Runs first on each page. It notes errors, and gives `look()`: the text that shows, from top to bottom. */
function instrument() {
  window.errors = [];
  window.reports = [];
  window.addEventListener("error", (event) => window.errors.push(event.message));
  window.addEventListener("unhandledrejection", (event) => window.errors.push(String(event.reason)));
  console.error = console.warn = (...words) => window.errors.push(words.join(" "));
  window.errandVariants = [["subscribe", ({ state }) => window.reports.push(state)]];
  window.look = () =>
    [...document.querySelectorAll("h1, p, button, aside, li, footer")]
      .filter((element) => element.checkVisibility())
      .sort((one, other) => one.getBoundingClientRect().top - other.getBoundingClientRect().top)
      .map((element) => element.innerText.trim())
      .join("|");
  window.nodes = () => {
    const [walker, nodes] = [document.createTreeWalker(document.body, NodeFilter.SHOW_ALL), []];
    while (walker.nextNode()) nodes.push([walker.currentNode, walker.currentNode.parentNode]);
    return nodes;
  };
}

let opened = 0;

/** Opens a page with a variant's tag in its head. A framework's script starts late, as a lazily loaded one does. */
async function open(variant, { markup, script = "", isLate = true, attributes = "" }) {
  const load = `document.head.append(Object.assign(document.createElement("script"), { src: "/app.js?${++opened}" }))`;
  files.set("/app.js", `${script}; window.started = true`);
  files.set(
    "/",
    `<!doctype html><script>(${instrument})()</script>${variant.startsWith("jquery") ? "<script src=/jquery.js></script>" : ""}
     <script src="${ADDRESSES[variant]}" ${attributes}></script><body><div id="root">${markup}</div>
     ${isLate ? `<script>onload = () => setTimeout(() => ${load}, 50)</script>` : `<script defer src="/app.js?${opened}"></script>`}`,
  );
  await page.goto(`${origin}/?${opened}`);
  await until("window.started", true);
}

/** Waits for an expression of the page to have a value. */
async function until(expression, expected) {
  const deadline = Date.now() + 30_000;
  for (;;) {
    const [seen, errors] = await page.evaluate(`[${expression}, errors]`);
    if (JSON.stringify(seen) === JSON.stringify(expected)) return;
    if (Date.now() > deadline) assert.deepEqual(seen, expected, `${JSON.stringify(seen)}; errors: ${errors}`);
    await page.evaluate(() => new Promise((resolve) => setTimeout(resolve, 20)));
  }
}

const shows = (text) => until("look()", text);
const colour = () => page.$eval("h1", (h1) => getComputedStyle(h1).color);
const command = (...words) => page.evaluate((words) => void window.errandVariants.push(words), words);

/** What the shop shows after `count` clicks. */
function plainShop(count) {
  const items = Array.from({ length: count + 2 }, (_, at) => `Item ${at}`).reverse();
  const promo = count % 2 ? [] : ["Free delivery"];
  return [
    "Coffee",
    `In cart: ${count}`,
    `Total of ${count} items`,
    "Buy now",
    ...promo,
    ...items,
    "Send",
    "Bramble",
  ].join("|");
}

/** How each variant changes what the shop shows. */
const EFFECTS = {
  label: (text) => text.replace("Buy now", "Try it free"),
  markup: (text) => text.replace("Buy now", "Try it free"),
  counts: (text) => text.replace("In cart", "Basket").replace("items", "bags"),
  "fixed-count": (text) => text.replace("In cart", "Basket"),
  rewrite: (text) => text.replace("Coffee", "Tea").replace("Buy now", "Buy now|New"),
  reorder: (text) => `Send|${text.replace("|Send", "")}`,
  move: (text) => text.replace(/\|(In cart: \d)(.*)\|Buy now(.*)/, "$2$3|Buy now|$1"),
  later: (text) => text.replace("Buy now", "Try it free").replace("|Free delivery", ""),
  watcher: (text) => text.replace("|Bramble", ""),
  jquery: (text) => text.replace("Buy now", "Try it free").replace("In cart", "Basket"),
  helpers: (text) =>
    `Bramble|${text.replace("In cart", "Basket").replace("Total of", "Total is").replace("Coffee", "Coffee|New")}`.replace(
      /\|(Free delivery|Bramble)/g,
      "",
    ),
};

for (const [name, recipe] of Object.entries(SHOPS)) {
  describe(name, () => {
    let shop;
    before(async () => (shop = { ...(await build(recipe)), isLate: name !== "plain" }));

    /** Opens the shop and waits until it answers clicks, which a hydrated one does not at once. */
    const visit = async (variant) => {
      await open(variant, shop);
      if (name.startsWith("React")) await until("Object.keys(document.querySelector('footer') ?? {}).length > 0", true);
      await until("reports.at(-1)", "applied");
    };
    const isUnharmed = async (variant, count) => {
      await command("disable", variant);
      await shows(plainShop(count));
      await page.click("#hero-cta");
      await shows(plainShop(count + 1));
      assert.deepEqual(await page.evaluate("errors"), []);
    };

    for (const [variant, effect] of Object.entries(EFFECTS)) {
      it(`${variant}: follows the shop through clicks, and leaves no trace`, async () => {
        await visit(variant);
        for (const count of [0, 1, 2]) {
          await shows(effect(plainShop(count)));
          await page.click("#hero-cta");
        }
        await shows(effect(plainShop(3)));
        if (variant === "jquery") assert.deepEqual(await page.evaluate(`[clicks, ${DEAD_SELECTORS}]`), [3, []]);
        await isUnharmed(variant, 3);
      });
    }

    it("keeps a class, a style and one listener when the shop sets its own class", async () => {
      await visit("class");
      const state =
        "((cta) => [[...cta.classList].sort().join(), cta.style.color, clicks])(document.querySelector('#hero-cta'))";
      await page.click("#hero-cta");
      await until(state, ["busy,cta,green", "red", 1]);
      await page.click("#hero-cta");
      await until(state, ["cta,green", "red", 2]);
      await isUnharmed("class", 2);
      await until(state, ["busy,cta", "", 2]);
    });

    it("removes elements, and a required field does not block its form", async () => {
      await visit("remove");
      await shows("Coffee|In cart: 0|Total of 0 items|Buy now|Send|Bramble");
      await page.click("#send");
      await until("look().split('|')[1]", "In cart: 1");
      await page.click("#send");
      await until("look().split('|').filter((text) => /cart|Free/.test(text))", ["In cart: 2"]);
      await isUnharmed("remove", 2);
    });

    it("does not take the shop's answer to a scripted click for its own work", async () => {
      await visit("proxy");
      await page.click("#bar");
      await until("look().split('|')[1]", "In cart: 1");
      // A run that a click has made stale is replaced, with its button, in the next frame.
      await page.evaluate("new Promise(requestAnimationFrame)");
      await page.click("#bar");
      await until("look().split('|')[1]", "In cart: 2");
      await isUnharmed("proxy", 2);
    });

    if (name === "plain") return;
    it("leaves every node of the framework in its parent", async () => {
      for (const variant of ["markup", "remove", "rewrite", "reorder", "move", "pinned"]) {
        await visit(variant);
        await command("disable", variant);
        await page.evaluate("void (window.before = nodes())");
        await command("enable", variant);
        await until("reports.at(-1)", "applied");
        assert.ok(await page.evaluate("before.every(([node, parent]) => node.parentNode === parent)"), variant);
      }
    });
  });
}

describe("any page", () => {
  const markup = "<h1>Coffee</h1><button id=hero-cta>Buy now</button><input id=phone><ul></ul>";
  const plain = (script, attributes) => ({ markup, script, attributes, isLate: false });

  it("gives React its markup back when nothing had shown that it would hydrate", async () => {
    const { markup, script } = await build(react(REACT_18));
    await open("label", { markup: markup.replace("<!-- -->", "<!--x-->"), script });
    await until("Object.keys(document.querySelector('footer')).length > 0", true);
    await page.click("#hero-cta");
    await shows(EFFECTS.label(plainShop(1)));
    assert.deepEqual(await page.evaluate("errors"), []);
  });

  for (const variant of "jquery-ready jquery-get jquery-then jquery-fade bound handler idle request".split(" ")) {
    it(`${variant}: a callback leaves React its nodes`, async () => {
      const { script } = await build(SHOPS["React 18"]);
      await open(variant, { markup: "", script, attributes: "data-start=off" });
      await shows(plainShop(0));
      await command("enable", variant);
      await shows(EFFECTS.label(plainShop(0)));
      await page.click("#hero-cta");
      await shows(EFFECTS.label(plainShop(1)));
      assert.deepEqual(await page.evaluate("errors"), []);
    });
  }

  it("pairs copied numbers with the page's by position", async () => {
    await open("numbers", { markup: "<p id=cart>0 items, $0</p><p id=offer>1 item</p>", isLate: false });
    await shows("Basket: 0 for $0|Buy 1 get 1 free");
    await page.evaluate("cart.textContent = '2 items, $59'; offer.textContent = '2 items'");
    await shows("Basket: 2 for $59|Buy 1 get 1 free");
  });

  it("lets the page hide and show a parent whose children it has reordered", async () => {
    const style = "<style>main.open { display: block } main.shut, :checked ~ main { display: none }</style>";
    const markup = `${style}<input type=checkbox id=box><main><h1>Coffee</h1><form><p>Send</p></form></main>`;
    await open("reorder", { markup, script: "root.__managed = true; main = root.lastChild", isLate: false });
    for (const [hide, show] of [
      ["main.hidden = true", "main.hidden = false"],
      ["main.className = 'shut'", "main.className = 'open'"],
      ["main.style.display = 'none'", "main.style.display = 'block'"],
      ["main.style.display = ''; box.click()", "box.click()"],
    ]) {
      await shows("Send|Coffee");
      await page.evaluate(hide);
      await shows("");
      await page.evaluate(show);
    }
    await shows("Send|Coffee");
    assert.equal(await page.evaluate("main.firstChild.localName"), "h1");
  });

  it("keeps the focus, typed text and frames beside a reworded timer", async () => {
    await open("ticking", { markup: "<p id=timer>Ends in 10</p><form><input id=phone></form>", isLate: false });
    await shows("Only 10");
    await page.evaluate("void (window.frame = document.querySelector('iframe').contentWindow)");
    await page.type("#phone", "12");
    for (const [tick, text] of [
      ["timer.textContent = 'Ends in 9'", "Only 9"],
      ["timer.firstChild.data = 'Ends in 8'", "Only 8"],
    ]) {
      await page.evaluate(tick);
      await shows(text);
      await page.keyboard.type("3");
    }
    assert.ok(await page.evaluate("frame === document.querySelector('iframe').contentWindow"));
    // Other words take a new run.
    await page.evaluate("timer.textContent = 'Ends in a moment'");
    await shows("Only a moment");
    await page.keyboard.type("4");
    await page.type("#code", "ac");
    await page.keyboard.press("ArrowLeft");
    await page.evaluate("timer.textContent = 'Ends in no time'");
    await shows("Only no time");
    await page.keyboard.type("b");
    assert.deepEqual(await page.evaluate("[phone.value, code.value, errors]"), ["12334", "abc", []]);
  });

  it("takes itself back after an error that Vue only logs, and not after a failed request", async () => {
    const client = `import { createApp, h } from "vue";
      const onClick = ({ target }) => JSON.parse({ "Buy now": 1 }[target.textContent]);
      const onKeydown = () => console.error(new TypeError("Failed to fetch"));
      createApp(() => h("button", { id: "hero-cta", onClick, onKeydown }, "Buy now")).mount(root)`;
    await open("label", await build({ client }));
    await shows("Try it free");
    await page.type("button", "a");
    await until("[errors.length, reports]", [1, ["applied"]]);
    await page.click("button");
    await until("[look(), reports]", ["Buy now", ["applied", "failed"]]);
  });

  it("acts on server-rendered markup that nothing hydrates", async () => {
    await open("label", { markup: (await build(react(REACT_18))).markup });
    await shows(`Coffee|In cart: 0|Total of 0 items|Try it free|${REST}`);
  });

  it("takes itself back when the page misses what it removed", async () => {
    await open("remove", plain("window.send = () => document.querySelector('#phone').value"));
    assert.deepEqual([await colour(), await page.$("#phone")], [GREEN, null]);
    await page.evaluate("void setTimeout(send)");
    await until("reports", ["applied", "failed"]);
    assert.deepEqual([await colour(), await page.evaluate("send()")], [BLACK, ""]);
  });

  it("takes itself back when a changed control throws, and not for the page's other errors", async () => {
    const script = `document.querySelector('button').onclick = ({ target }) => JSON.parse({ 'Buy now': 1 }[target.textContent]);
                    window.advertise = () => window.absent.slot`;
    await open("label", plain(script));
    await page.evaluate("void setTimeout(advertise)");
    await until("errors.length", 1);
    await shows("Coffee|Try it free");
    await page.click("button");
    await shows("Coffee|Buy now");
    assert.deepEqual([await colour(), await page.evaluate("reports")], [BLACK, ["applied", "failed"]]);
  });

  it("takes itself back when a changed control throws only after a long time at work", async () => {
    const script = `document.querySelector('button').onclick = () => {
      for (const end = performance.now() + 600; performance.now() < end; );
      JSON.parse("");
    }`;
    await open("label", plain(script));
    await page.click("button");
    await until("[look(), reports]", ["Coffee|Buy now", ["applied", "failed"]]);
  });

  it("leaves nothing of code that throws half way", async () => {
    await open("throws", plain(""));
    await until("reports", ["failed"]);
    assert.deepEqual([await colour(), await page.evaluate("look()")], [BLACK, "Coffee|Buy now"]);
  });

  for (const variant of ["label", "style"]) {
    it(`${variant}: is switched by the site's experiment tool, and tells it`, async () => {
      await open(variant, plain("", "data-start=off"));
      assert.deepEqual([await colour(), await page.evaluate("[look(), reports]")], [BLACK, ["Coffee|Buy now", []]]);
      await command("enable", "another");
      await command("enable", variant.toUpperCase());
      await until("reports", ["applied"]);
      assert.equal(await colour(), GREEN);
      const late = await page.evaluate("new Promise((resolve) => errandVariants.push(['subscribe', resolve]))");
      assert.deepEqual(late, { name: variant, version: 1, state: "applied" });
      await command("disable", variant);
      await until("[look(), reports]", ["Coffee|Buy now", ["applied", "removed"]]);
      assert.equal(await colour(), BLACK);
    });
  }
});
