// Playwright as models write it. The tests run each case in Errand, and the browser benchmark runs the same cases in
// Playwright itself, so every expected value is also Playwright's. A case starts on the path in its name.
/* global document, window, location, innerWidth, matchMedia */

function same(actual, expected) {
  if (JSON.stringify(actual) !== JSON.stringify(expected)) {
    throw new Error(`expected ${JSON.stringify(expected)}, got ${JSON.stringify(actual)}`);
  }
}

async function fails(promise, part) {
  const message = await promise.then(() => "it did not fail", String);
  if (!message.includes(part)) throw new Error(`expected an error with "${part}", got: ${message}`);
}

export const cases = {
  async "/controls selectors"(page) {
    const counts = {
      "li.bean": 4, "css=li.bean": 4, "#beans > li:not(.sold-out)": 3, "li.bean:visible": 3, "h1, h2": 2, "h2 + ul b": 4,
      "li:has-text('peru')": 1, 'li:has(b:text-is("Java")) button': 1, "#beans li:not(:has-text('Java'))": 3,
      ":text('organic')": 1, ":text-matches('^ken', 'i')": 1, ":nth-match(li.bean, 2)": 1, "li.bean:has(> b):first-child": 1,
      "text=your ORDER": 1, 'text="Your order"': 1, 'text="your order"': 0, '"Kenya"': 1, 'text="estate"': 1,
      "text=/^Pe.u$/": 1, "text=It's a gift": 1, "text=Questions, answered": 1, "text=Place order": 1,
      "//li/b": 4, "xpath=//h1": 1, "(//li)[2]": 1, "#beans >> text=Java >> ..": 1, "li.bean >> nth=-1": 1,
      "li.bean >> visible=true": 3, "id=email": 1, "data-testid=coupon": 1, 'role=button[name="Add"]': 3,
      "role=heading[level=2]": 1, "input[placeholder='Coupon code']": 1, 'a[href*="#faq"]': 1, "[name=grind]:checked": 1,
    };
    for (const [selector, count] of Object.entries(counts)) same([selector, await page.locator(selector).count()], [selector, count]);
  },

  async "/controls roles and labels"(page) {
    const counts = [
      [page.getByRole("button", { name: "add" }), 3],
      [page.getByRole("button", { name: "add", exact: true }), 0],
      [page.getByRole("button", { name: "Add", includeHidden: true }), 4],
      [page.getByRole("button", { name: /^Place/ }), 1],
      [page.getByRole("button", { disabled: true }), 1],
      [page.getByRole("link", { name: "Journal" }), 1],
      [page.getByRole("textbox", { name: "Email address" }), 1],
      [page.getByRole("textbox", { name: "Coupon" }), 1],
      [page.getByRole("combobox", { name: "Roast", exact: true }), 1],
      [page.getByRole("radio", { checked: true }), 1],
      [page.getByRole("option"), 6],
      [page.getByRole("columnheader"), 2],
      [page.getByRole("row", { name: "250 g $9" }), 1],
      [page.getByRole("form"), 1],
      [page.getByLabel("Note"), 1],
      [page.getByLabel("Extras"), 1],
      [page.getByPlaceholder("coupon"), 1],
      [page.getByTestId("coupon"), 1],
      [page.getByTestId("coup"), 0],
      [page.getByAltText("Journal"), 1],
      [page.getByTitle(/journal/), 1],
      [page.getByText("Kenya AA"), 1],
      [page.getByText("Order", { exact: true }), 0],
    ];
    for (const [index, [locator, count]] of counts.entries()) same([index, await locator.count()], [index, count]);
  },

  async "/controls narrowing"(page) {
    const beans = page.locator("li.bean");
    same(await beans.locator("b").allTextContents(), ["Kenya", "Peru", "Java", "Secret"]);
    same(await beans.filter({ hasText: /organic/ }).locator("b").innerText(), "Peru");
    same(await beans.filter({ hasNotText: "Peru" }).filter({ visible: true }).count(), 2);
    same(await beans.filter({ has: page.locator(":disabled") }).getAttribute("class"), "bean sold-out");
    same(await page.locator("li.bean", { hasNot: page.locator(":disabled") }).count(), 3);
    same(await beans.last().isVisible(), false);
    same(await beans.nth(1).getByRole("button").isEnabled(), false);
    same(await beans.locator("ul b").count(), 0);
    same(await page.locator("#beans").locator("> li").count(), 4);
    same(await page.locator("h2").or(page.locator("h1")).allInnerTexts(), ["Your order", "Beans"]);
    same(await page.getByRole("button").and(page.locator("#later")).count(), 1);
    same((await beans.all()).length, 4);
    same(await page.textContent("b"), "Kenya");
    await fails(beans.click(), "strict mode violation");
    await beans.filter({ hasText: "Java" }).getByRole("button").click();
    same(await page.title(), "Added Java");
  },

  async "/controls forms"(page) {
    await page.getByLabel("Email address").fill("né@example.com");
    await page.type("[name=coupon]", "Half-off! 東京");
    await page.keyboard.press("Backspace");
    same(await page.inputValue("[name=coupon]"), "Half-off! 東");
    await page.keyboard.press("Control+A");
    await page.keyboard.press("Shift+KeyX");
    await page.getByLabel("Delivery day").fill("2030-01-02");
    same(await page.selectOption("[name=roast]", "Dark"), ["d"]);
    same(await page.getByLabel("Roast").selectOption({ index: 1 }), ["m"]);
    same(await page.locator("#extras").selectOption([{ value: "Filter" }, { label: "Scoop" }]), ["Filter", "Scoop"]);
    await page.getByLabel("gift").check();
    await page.getByText("Fine").check();
    same(await page.isChecked("[value=whole]"), false);
    await page.locator("#card").fill("Enjoy");
    same(await page.innerText("#card"), "Enjoy");
    await page.getByLabel("Email address").clear();
    await Promise.all([page.waitForNavigation(), page.getByTestId("coupon").press("Enter")]);
    same(new URL(page.url()).search, "?email=&coupon=X&day=2030-01-02&roast=m&gift=on&grind=fine");
  },

  async "/controls pointer"(page) {
    await page.hover("#menu");
    await page.getByRole("link", { name: "Questions" }).click();
    await page.waitForURL("**/controls#faq");
    await page.dblclick("#twice");
    same(await page.textContent("#twice"), "Doubled");
    await page.dragAndDrop("#from", "#to");
    await page.getByText("Dropped").waitFor();
    const box = await page.locator("#route").boundingBox();
    await page.mouse.click(box.x + 5, box.y + 5);
    await page.waitForURL((url) => url.pathname.endsWith("step-2"));
    await page.goBack({ timeout: 5000 });
    same(new URL(page.url()).hash, "#faq");
    await page.goForward({ timeout: 5000 });
    same(page.url().endsWith("step-2"), true);
  },

  async "/controls waiting"(page) {
    await page.click("#later");
    same(await page.getByRole("status").textContent(), "Ready now");
    await page.evaluate(() => setTimeout(() => (document.querySelector(".sold-out button").disabled = false), 100));
    await page.click(".sold-out button");
    await page.evaluate(() => setTimeout(() => document.querySelector("h2").remove(), 50));
    same(await page.waitForSelector("h2", { state: "detached" }), null);
    await page.evaluate(() => setTimeout(() => (window.answer = 42), 50));
    same(await (await page.waitForFunction((name) => window[name], "answer")).jsonValue(), 42);
    await fails(page.click("#absent", { timeout: 100 }), "Timeout 100ms exceeded");
    const [response] = await Promise.all([page.waitForResponse("**/api/*"), page.evaluate(() => void fetch("/api/reviews").then((r) => r.text()))]);
    same([response.status(), response.request().method(), (await response.json()).length], [200, "GET", 2]);
    await page.waitForLoadState("networkidle");
  },

  async "/controls evaluating"(page) {
    same(await page.evaluate("1 + 2"), 3);
    same(await page.evaluate(async ({ a, b }) => a + b.length, { a: 1, b: [1, 2] }), 3);
    same(await page.evaluate(function (text) { return text.toUpperCase(); }, "é🙂"), "É🙂");
    const odd = await page.evaluate((given) => [given, NaN, undefined, /a/g, 2n], new Date(5));
    same([odd[0].getTime(), Number.isNaN(odd[1]), odd[2] === undefined, odd[3].flags, odd[4] === 2n], [5, true, true, "g", true]);
    same(await page.$eval("h1", (element, end) => element.textContent + end, "!"), "Your order!");
    same(await page.$$eval("b", (elements) => elements.length), 4);
    same(await page.locator("h1").evaluate((element) => element.getBoundingClientRect().x), 8);
    same(await page.locator("nothing").evaluateAll((elements) => elements), []);
    same(await page.$("nothing"), null);
    const items = await page.$$("li.bean");
    same(await (await items[2].$("b")).textContent(), "Java");
    same(await page.evaluate(([item]) => item.className, [items[1]]), "bean sold-out");
    same(await (await (await page.$("#email")).getProperty("type")).jsonValue(), "email");
    await (await items[2].$("button")).click();
    same(await page.title(), "Added Java");
    await fails(page.evaluate(() => { throw new Error("boom"); }), "boom");
    await fails(page.$eval("nothing", () => 1), "nothing");
  },

  async "/controls details"(page) {
    page.context().setDefaultTimeout(5000);
    await fails(page.evaluate((a, b) => a + b, 1, 2), "Too many arguments");
    await fails(page.$$eval("b", (_, a, b) => a + b, 1, 2), "Too many arguments");
    same((await page.evaluate(() => new Uint8Array(2))).length, 2);
    same(await page.locator("#email").ariaSnapshot(), '- textbox "Email address": old@example.com');
    same((await page.ariaSnapshot()).includes("- /url: /tall"), true);
    same(await (await page.reload()).headerValue("Content-Type"), "text/html; charset=utf-8");
    const prefers = () => page.evaluate(() => ["color-scheme: dark", "reduced-motion"].map((it) => matchMedia(`(prefers-${it})`).matches));
    await page.emulateMedia({ colorScheme: "dark" });
    await page.emulateMedia({ reducedMotion: "reduce" });
    same(await prefers(), [true, true]);
    await page.emulateMedia({ reducedMotion: null });
    same(await prefers(), [true, false]);
  },

  async "/controls navigating"(page) {
    const start = page.url();
    await page.getByAltText("Journal").click();
    await page.waitForLoadState();
    same([await page.title(), page.url()], ["Journal", new URL("/tall", start).href]);
    await page.goBack();
    same(await page.title(), "Order");
    await page.goForward();
    same((await page.reload()).ok(), true);
    await page.addInitScript((value) => (window.early = value), 7);
    const response = await page.goto(new URL("/redirect?/login", start).href, { waitUntil: "domcontentloaded" });
    same([response.status(), response.url().endsWith("/login"), await page.evaluate("window.early")], [200, true, 7]);
    same(await page.goto(`${page.url()}#down`), null);
    await page.setViewportSize({ width: 400, height: 600 });
    await page.emulateMedia({ colorScheme: "dark" });
    same(await page.evaluate(() => [innerWidth, matchMedia("(prefers-color-scheme: dark)").matches]), [400, true]);
    same(page.viewportSize(), { width: 400, height: 600 });
    await page.setContent("<p>Hello</p>");
    await page.addStyleTag({ content: "p { display: none }" });
    same([await page.isHidden("p"), (await page.content()).includes("<p>Hello</p>")], [true, true]);
  },

  async "/ consent and shadow roots"(page) {
    await page.getByRole("dialog").waitFor();
    await fails(page.click("#hero-cta", { timeout: 1500 }), "Timeout");
    await page.getByRole("button", { name: "Accept all" }).click();
    const cta = page.getByRole("button", { name: "Start free trial" });
    await page.click("#billing");
    await cta.click();
    same([await page.title(), await cta.getAttribute("data-render")], ["Trial started", "2"]);
    same(await page.locator("#plans plan-card .price").allTextContents(), ["$9 a month", "$29 a month"]);
    same(await page.getByRole("heading", { name: "Team" }).count(), 1);
    await page.locator("plan-card", { hasText: "$29" }).getByText("Choose").click();
    same(await page.title(), "Chose Team");
    await page.locator("#reviews").scrollIntoViewIfNeeded();
    same(await page.locator("blockquote").first().innerText(), "Fresh every week");
  },

  async "/ frames"(page) {
    await page.click("text=Reject");
    const chat = page.frameLocator("iframe[name=chat]");
    await chat.getByLabel("Your question").fill("Decaf?");
    await chat.getByRole("button").click();
    await chat.getByText("Sent: Decaf?").waitFor();
    same(page.frames().map((frame) => frame.name()), ["", "chat"]);
    const frame = page.frame({ url: /widget/ });
    same([await frame.title(), await frame.evaluate(() => location.hostname), frame.parentFrame() === page.mainFrame()], ["Chat", "localhost", true]);
    same((await (await page.$("iframe")).contentFrame()) === frame, true);
    await frame.goto(new URL("/controls", page.url()).href);
    await frame.click("li:has-text('Java') button");
    same(await frame.title(), "Added Java");
  },

  async "/dialogs listeners"(page) {
    const seen = [];
    page.on("console", (message) => seen.push(`${message.type()} ${message.text()}`));
    page.on("pageerror", (error) => seen.push(error.message));
    page.once("dialog", (dialog) => dialog.accept(`${dialog.type()} ${dialog.message()}`));
    await page.click("#prompt");
    same(await page.title(), "prompt: prompt Your name?");
    await page.click("#confirm");
    same(await page.title(), "confirm: false");
    await page.addScriptTag({ content: "console.warn('low', 3); throw new Error('late')" });
    same(seen, ["warning low 3", "late"]);
    const [popup] = await Promise.all([page.waitForEvent("popup"), page.click("#popup")]);
    await popup.waitForLoadState();
    same([await popup.title(), page.context().pages().length], ["Order", 2]);
    await popup.close();
    same(popup.isClosed(), true);
  },

  async "/strict content security policy"(page) {
    same(await page.evaluate(() => document.title), "Strict");
    same(await page.locator("h1").evaluate((element) => element.textContent), "Locked down");
    await page.check("input");
  },
};
