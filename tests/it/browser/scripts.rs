//! A model's script: Playwright's calls, what it is told when it errs, and its limits.

use std::time::Duration;

use errand::browser::{BrowserTimeouts, Settings, script};
use futures_util::FutureExt;
use serde_json::json;

use super::{Fixture, Site, execute, outputs, server};
use crate::standin::Reply;
use crate::support::assert_has;

const HABITS: &str = include_str!("habits.mjs");

#[tokio::test]
async fn playwright_habits_work_as_they_do_in_playwright() {
    let site = Site::start().await;
    let names: Vec<_> = HABITS.lines().filter_map(|line| line.strip_prefix("  async \"")?.split('"').next()).collect();
    assert!(names.len() >= 13);
    let case =
        |name| execute(&format!("{}\nawait cases[{name:?}](page); return 'held'", HABITS.replace("export ", "")));
    let (app, _model) =
        server(&site, names.iter().flat_map(|name| [case(name), Reply::text("Done.")]).collect(), &[]).await;
    let mut failures = Vec::new();
    for name in &names {
        let turn = app.create(json!({"targetUrl": site.url(name.split(' ').next().unwrap())})).await;
        let told = outputs(&app, &turn).await.remove(0);
        failures.extend(told.lines().all(|line| line != "held").then(|| format!("{name}: {told}")));
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[tokio::test]
async fn code_runs_in_each_form_that_models_write() {
    let fixture = Fixture::new().await;
    let tab = fixture.open("/controls").await;
    for code in [
        "const title = await page.title();\nreturn title; // done",
        "await page.title();",
        "async (page) => { return page.title() }",
        "async ({ page }) => page.title()",
        "(async () => { return await page.title(); })();",
        "```js\r\nreturn page.title()\r\n```",
        "\u{feff}const page = context.pages()[0]; return page.title()",
    ] {
        assert_eq!(tab.value(code).await, "Order", "{code}");
    }
    let unawaited = tab.run("async function main() { await page.waitForTimeout(5); console.log(await page.title(), { a: 1 }) }\nmain();").await;
    assert_eq!((unawaited.result, unawaited.printed.as_str()), (Ok(None), "Order {\"a\":1}\n"));
    let odd = "const a = { set: new Set([1]), h1: page.locator('h1'), late: page.title(), half: '\\ud83d' }; a.a = a; return a";
    let shown = r#"{"set":[1],"h1":"[locator locator(\"h1\")]","late":"[a promise that was not awaited]","half":"\ud83d","a":"[Circular]"}"#;
    assert_eq!(tab.value(odd).await, shown);
    assert_eq!(tab.value("(await Promise.all([...Array(300)].map(() => page.title()))).length").await, "300");
    assert_eq!(
        tab.value("const u = new URL('/a?b=1', page.url()); u.searchParams.set('c', 'x y'); return u.search").await,
        "?b=1&c=x+y"
    );
    assert!(tab.value("page.locator('table').ariaSnapshot()").await.contains("- cell \"250 g\""));
}

#[tokio::test]
async fn a_mistake_is_answered_with_what_to_do() {
    let fixture = Fixture::new().await;
    let tab = fixture.open("/controls").await;
    tab.fails("await page.pdf()", &["page.pdf does not exist", "getByRole", "waitForSelector"]).await;
    tab.fails("page.locator('a').text()", &["locator.text does not exist", "textContent"]).await;
    tab.fails("page.keyboard.sendCharacter('a')", &["keyboard has:", "press"]).await;
    tab.fails("page.on('worker', () => {})", &["There are:", "dialog"]).await;
    tab.fails("const a = 1;\nreturn document.title", &["inside page.evaluate", "(line 2)"]).await;
    tab.fails("const a = 1;\nconst = 2", &["SyntaxError", "(line 2)"]).await;
    tab.fails("page.locator('input:right-of(:text(\"Email\"))').count()", &["is not a valid selector"]).await;
    tab.fails("import fs from 'fs'", &["import and export do not exist", "page, context"]).await;
    tab.fails("expect.any(String)", &["expect.any does not exist here. expect has: poll, soft."]).await;
    tab.fails("test.use({})", &["test.use does not exist", "beforeEach"]).await;
    tab.fails("console.time('a')", &["console has:"]).await;
    tab.fails("expect(page.isVisible('#absent')).toBeTruthy()", &["expect(await"]).await;
    tab.fails("page.emulateMedia({ colourScheme: 'dark' })", &["colorScheme"]).await;
    let deaf = "const seen = []; page.on('request', (it) => seen.push(it.timing())); await page.reload(); return seen";
    assert_has(tab.run(deaf).await.printed, "Uncaught TypeError: request.timing does not exist");
    tab.fails("page.click('a[')", &["is not a valid selector"]).await;
    tab.fails("page.locator('li.bean').click()", &["4 elements match", "li.bean.sold-out"]).await;
    tab.fails("page.click('.sold-out button', { timeout: 50 })", &["TimeoutError", "is disabled"]).await;
    tab.fails("page.selectOption('[name=roast]', 'Burnt', { timeout: 50 })", &[r#"["Light","Medium","Dark"]"#]).await;
    tab.fails("page.fill('h1', 'x')", &["not a text field"]).await;
    tab.fails("page.frameLocator('h1').locator('a').click()", &["not an iframe"]).await;
    tab.fails("page.keyboard.press('Control+V')", &["no pasting"]).await;
    tab.fails("page.goto('/tall', { waitUntil: 'idle' })", &["networkidle"]).await;
    tab.fails("page.evaluate((a) => a, page.locator('h1'))", &["locator.evaluate"]).await;
    tab.fails("page.evaluate(() => 'x'.repeat(9e6))", &["limit of 8 MiB"]).await;
    tab.fails("const h1 = await page.$('h1'); await page.reload(); await h1.click()", &["Use a locator"]).await;
    tab.fails("page.evaluate(() => new Promise(() => location.reload()))", &["navigated"]).await;
    let home = fixture.open("/").await;
    home.fails("page.click('#hero-cta', { timeout: 50 })", &["<dialog id=\"consent\">", "intercepts pointer events"])
        .await;
    home.value("page.frameLocator('iframe').locator('button').waitFor()").await;
    home.fails(
        "page.frameLocator('iframe').locator('button').click({ timeout: 1500 })",
        &["intercepts pointer events"],
    )
    .await;
}

#[tokio::test]
async fn expect_retries_and_says_what_it_saw() {
    let fixture = Fixture::new().await;
    let tab = fixture.open("/controls").await;
    let passing = "
        await page.click('#later');
        await expect(page.getByRole('status')).toHaveText('Ready now');
        await expect(page).toHaveTitle(/Ord/);
        await expect(page).toHaveURL('/controls');
        await expect(page.locator('b')).toHaveText(['Kenya', /Per/, 'Java', 'Secret']);
        await expect(page.locator('b')).toHaveCount(4);
        await expect(page.locator('h1')).toHaveCSS('display', 'block');
        await expect(page.locator('#email')).toHaveAttribute('type');
        await expect(page.locator('#email')).not.toHaveValue('');
        await expect(page.locator('#absent')).not.toBeVisible();
        expect({ a: [1] }).toEqual({ a: [1] });
        await expect.soft(page.locator('textarea')).toBeEmpty();
        await expect(page.locator('#email')).not.toBeEmpty();
        let tries = 0;
        await expect.poll(() => ++tries).toBe(3);
        await expect(() => expect(++tries).toBe(6)).toPass();
        expect(structuredClone({ a: [{ b: 2 }] })).toHaveProperty('a[0].b', 2);
        expect([{ a: 1 }]).toContainEqual({ a: 1 });
        expect([1, 2]).not.toContain(3);
        return 'passed'";
    assert_eq!(tab.value(passing).await, "passed");
    tab.fails("expect(page.locator('h1')).toContainText('Basket', { timeout: 50 })", &["received \"Your order\""])
        .await;
    tab.fails("expect(page.locator('#absent')).not.toHaveText('x', { timeout: 50 })", &["no element matches"]).await;
    tab.fails("expect({ a: 1 }, 'shape').toEqual({ a: 1, b: 2 })", &["shape: expect({ a: 1 }).toEqual"]).await;
    tab.fails("const a = 1; expect(page.locator('h1')).toBeHidden({ timeout: 50 });", &["received \"visible\""]).await;
    tab.fails("expect(page.locator('h1')).toHaveScreenshot()", &["toBeVisible"]).await;
    tab.fails("expect.poll(() => 1, { timeout: 50 }).toBe(2)", &["Timeout 50ms", "received 1"]).await;
}

#[tokio::test]
async fn a_playwright_test_file_runs_as_it_is_written() {
    let site = Site::start().await;
    let file = "import { test, expect } from '@playwright/test';
        test.describe('order', () => {
          test.beforeEach(({ page }) => page.fill('#email', 'a@example.com'));
          test('adds', async ({ page }) => {
            await test.step('click', () => page.click('li:has-text(\"Java\") button'));
            await expect(page).toHaveTitle('Added Java');
          });
          test('starts afresh', { tag: '@quick' }, async ({ page }) => {
            await expect(page).toHaveTitle('Order');
            await expect(page.locator('#email')).toHaveValue('a@example.com');
          });
        });
        test('counts', async ({ page }) => expect(await page.locator('b').count()).toBe(5));";
    let required = "const { test } = require('@playwright/test'); test('one', () => {})";
    let steps = vec![
        execute(file),
        Reply::call("write_file", json!({"path": "tests/a.spec.js", "content": file})),
        Reply::call("write_file", json!({"path": "tests/b.spec.js", "content": required})),
        Reply::call("run_tests", json!({})),
        Reply::call("wait_for_test_results", json!({})),
    ];
    let (app, _model) = server(&site, steps, &[]).await;
    let told = outputs(&app, &app.create(json!({"targetUrl": site.url("/controls")})).await).await;
    for told in [&told[0], &told[4]] {
        assert_has(told, "expect(4).toBe(5) failed (line 13)");
        assert_has(told, "Passed: adds\nPassed: starts afresh\nFailed: counts");
    }
    assert_has(&told[4], "tests/b.spec.js passed\nPassed: one");
}

#[tokio::test]
async fn a_script_is_held_to_its_time() {
    let timeouts = BrowserTimeouts { script: Duration::from_secs(3), ..BrowserTimeouts::default() };
    let fixture = Fixture::with(Site::start().await, Settings { timeouts, ..Settings::default() });
    let tab = fixture.open("/controls").await;
    let stopped = tab.run("console.log('began'); for (;;) try { for (;;); } catch {}").await;
    assert!(stopped.result.unwrap_err().contains("stopped after 3 s"));
    assert_eq!(stopped.printed, "began\n");
    tab.fails("page.evaluate(() => { for (;;); })", &["stopped after 3 s"]).await;
    assert_eq!(tab.value("page.title()").await, "Order");
}

#[tokio::test]
async fn a_script_is_held_to_its_memory_and_cannot_wait_for_nothing() {
    let fixture = Fixture::new().await;
    let tab = fixture.open("/controls").await;
    tab.fails(
        "const kept = []; for (;;) kept.push('x'.repeat(1e6) + kept.length, new Uint8Array(1e6))",
        &["out of memory"],
    )
    .await;
    tab.fails("const dive = () => dive() + 1; return dive()", &["stack"]).await;
    tab.fails("await new Promise(() => {})", &["nothing will settle"]).await;
    assert_eq!(tab.value("page.title()").await, "Order");
}

#[tokio::test]
async fn dropping_a_script_stops_it() {
    let fixture = Fixture::new().await;
    let tab = fixture.open("/controls").await;
    let started = tokio::sync::Notify::new();
    let signal = |_| {
        started.notify_one();
        async { Ok(json!(null)) }.boxed()
    };
    let code = "page.applyVariant(); for (;;);";
    tokio::select! {
        outcome = script::run(&tab.context, &tab.page, code, script::Hooks { apply_variant: Some(&signal), workspace: None }) => panic!("{outcome:?}"),
        () = started.notified() => {}
    }
    let is_script =
        |task: std::fs::DirEntry| std::fs::read(task.path().join("comm")).is_ok_and(|name| name == b"script\n");
    super::until(|| !std::fs::read_dir("/proc/self/task").unwrap().flatten().any(is_script)).await;
}

#[tokio::test]
async fn apply_variant_exists_only_with_its_callback() {
    let fixture = Fixture::new().await;
    let tab = fixture.open("/controls").await;
    assert_eq!(tab.value("typeof page.applyVariant").await, "undefined");
    let echo = |args| async move { Ok(json!({"got": args})) }.boxed();
    let outcome = script::run(
        &tab.context,
        &tab.page,
        "page.applyVariant({ name: 'a' })",
        script::Hooks { apply_variant: Some(&echo), workspace: None },
    )
    .await;
    assert_eq!(outcome.result.unwrap().unwrap(), r#"{"got":[{"name":"a"}]}"#);
}
