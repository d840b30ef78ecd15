//! What pages do to a visitor: dialogs, popups, downloads, hangs and great height.

use std::time::Duration;

use errand::browser::{Area, BrowserTimeouts, Error, Settings, TileFormat, Viewport};
use serde_json::json;

use super::{Fixture, Site};

#[tokio::test]
async fn dialogs_are_answered_by_rule_and_reported() {
    let fixture = Fixture::new().await;
    let tab = fixture.open("/dialogs").await;
    for (button, title, notice) in [
        ("confirm", "confirm: false", "confirm dialog \"Delete it?\" was dismissed. To accept one"),
        ("prompt", "prompt: null", "prompt dialog \"Your name?\" was dismissed"),
        ("alert", "alerted", "alert dialog \"Saved \u{fffd}\" was accepted"),
    ] {
        assert_eq!(tab.value(&format!("await page.click('#{button}'); return page.title()")).await, title);
        let notices = tab.notices();
        assert!(notices.contains(notice), "{notices}");
    }
    let only_looks = "page.on('dialog', () => {}); await page.click('#confirm'); return page.title()";
    assert_eq!(tab.value(only_looks).await, "confirm: false");
    assert_eq!(tab.value("await page.click('#guard'); await page.goto('/tall'); return page.title()").await, "Journal");
    assert!(tab.notices().contains("beforeunload dialog was accepted"));
}

#[tokio::test]
async fn popups_are_reported_and_capped_and_downloads_kept() {
    let fixture = Fixture::new().await;
    let tab = fixture.open("/dialogs").await;
    tab.value("await Promise.all([page.waitForEvent('download'), page.click('#download')])").await;
    let download = tab.context.read_download(&tab.context.unsaved_downloads().await[0]).await.unwrap();
    assert_eq!((download.name.as_str(), &download.bytes[..]), ("report.csv", &b"a,b\n1,2\n"[..]));
    tab.fails("page.goto('/report.csv')", &["a file, not a page"]).await;
    assert_eq!(tab.context.unsaved_downloads().await.len(), 1, "it is waited for, though it begins after the call");

    tab.value("await page.click('#popup')").await;
    assert!(tab.notices().contains("/controls in a popup"));
    tab.value("await context.pages().at(-1).bringToFront()").await;
    assert_ne!(tab.context.front().unwrap().id(), tab.page.id());

    assert_eq!(
        tab.value(
            "await page.evaluate(() => { for (let i = 0; i < 10; i++) open('/widget') }); return context.pages().length"
        )
        .await,
        "8"
    );
    assert!(tab.notices().contains("8 pages are open"));
}

#[tokio::test]
async fn a_popup_that_was_read_while_blank_is_read_again_once_it_has_loaded() {
    let fixture = Fixture::new().await;
    let tab = fixture.open("/dialogs").await;
    let code = "const [popup] = await Promise.all([page.waitForEvent('popup'), page.evaluate(() => void (window.side = open()))]);
         const before = await popup.locator('h1').count();
         await page.evaluate(() => void (side.location = '/controls'));
         return [before, await popup.innerText('h1')]";
    assert_eq!(tab.value(code).await, r#"[0,"Your order"]"#);
}

#[tokio::test]
async fn a_page_that_hangs_costs_one_command() {
    let timeouts = BrowserTimeouts { command: Duration::from_secs(5), ..BrowserTimeouts::default() };
    let fixture = Fixture::with(Site::start().await, Settings { timeouts, ..Settings::default() });
    fixture.site.add("/spin", "<title>Spin</title><button onclick='for (;;);'>Go</button>");
    let tab = fixture.open("/spin").await;
    tab.fails("page.click('button')", &["took longer than 5000ms"]).await;
    assert!(tab.notices().contains("stopped answering"));
    tab.fails("page.goto('/never', { timeout: 200 })", &["did not answer within 200ms"]).await;
    assert_eq!(tab.value("page.title()").await, "Spin");
}

#[tokio::test]
async fn a_page_that_replaces_built_ins_is_still_read() {
    let fixture = Fixture::new().await;
    let page = "<script>Array.from = Element.prototype.querySelectorAll = getComputedStyle = () => { throw 1 };
        Array.prototype.toJSON = () => 'no'</script><button onclick='document.title = 1'>Go</button>";
    fixture.site.add("/old", page);
    let tab = fixture.open("/old").await;
    assert_eq!(
        tab.value("await page.getByRole('button').click(); return page.evaluate(() => [[document.title]])").await,
        r#"[["1"]]"#
    );
}

#[tokio::test]
async fn console_output_and_uncaught_errors_are_kept() {
    let fixture = Fixture::new().await;
    fixture.site.embed("<script>console.warn('stock', { left: 2 }, [1]); missing()</script>");
    let lines: Vec<_> = fixture.open("/").await.page.take_console().iter().map(ToString::to_string).collect();
    assert_eq!(lines, ["[warning] stock {left: 2} [1]", "[pageerror] ReferenceError: missing is not defined"]);
}

#[tokio::test]
async fn a_new_page_reports_its_first_document_from_the_start() {
    let fixture = Fixture::new().await;
    let tab = fixture.open("/controls").await;
    let code = "const [fresh, seen] = [await context.newPage(), []];
        for (const event of ['request', 'framenavigated', 'load']) fresh.on(event, () => seen.push(event));
        const response = await fresh.goto(new URL('/login', page.url()).href);
        return [...seen, (await response.text()).slice(0, 14)].join()";
    assert_eq!(tab.value(code).await, "request,framenavigated,load,<title>Sign in");
}

#[tokio::test]
async fn a_visit_waits_for_requests_that_lead_to_more() {
    let fixture = Fixture::new().await;
    let chain = "<script>onload = async () => {
        for (let step = 1; step <= 4; step++) document.title = step + ' ' + (await (await fetch('/api/plans')).json()).length
    }</script>";
    fixture.site.add("/chain", chain);
    assert_eq!(fixture.open("/chain").await.page.evaluate("document.title", json!(null)).await.unwrap(), "4 2");
}

#[tokio::test]
async fn an_http_error_is_a_response() {
    let fixture = Fixture::with(Site::behind_login().await, Settings::default());
    let tab = fixture.open("/").await;
    assert_eq!(tab.page.response(tab.page.id()).unwrap().status, 401);
    for status in [403, 404, 502] {
        let response = tab.page.visit(&format!("{}/status/{status}", fixture.site.partner)).await;
        assert_eq!(response.unwrap().unwrap().status, status);
    }
}

#[tokio::test]
async fn a_named_script_runs_now_and_in_later_documents_until_replaced() {
    let fixture = Fixture::new().await;
    let tab = fixture.open("/controls").await;
    let marks = async || tab.page.evaluate("() => window.marks", json!(null)).await.unwrap();
    tab.page.set_script("variant", "(window.marks ??= []).push(1)").await.unwrap();
    tab.page.set_script("variant", "(window.marks ??= []).push(2); throw new Error('late')").await.unwrap();
    assert_eq!(marks().await, json!([1, 2]));
    assert_eq!(tab.page.take_console()[0].to_string(), "[pageerror] Error: late");
    tab.page.visit(&fixture.site.url("/tall")).await.unwrap();
    assert_eq!(marks().await, json!([2]));
    tab.page.set_script("variant", "").await.unwrap();
    tab.page.visit(&fixture.site.url("/controls")).await.unwrap();
    assert_eq!(marks().await, json!(null));
}

#[tokio::test]
async fn a_scratch_page_has_its_own_viewport_and_closes_on_drop() {
    let fixture = Fixture::new().await;
    let tab = fixture.open("/controls").await;
    let phone = tab.context.scratch_page(Viewport::MOBILE).await.unwrap();
    phone.visit(&fixture.site.url("/")).await.unwrap();
    let seen =
        phone.evaluate("[innerWidth, /Mobile/.test(navigator.userAgent), navigator.maxTouchPoints > 0]", json!(null));
    assert_eq!(seen.await.unwrap(), json!([390, true, true]));
    // This page has no viewport tag, so the phone zooms out.
    phone.visit(&fixture.site.url("/tall")).await.unwrap();
    for area in [Area::Viewport, Area::PageFrom(0.0)] {
        let picture = phone.screenshot(area, TileFormat::Png).await.unwrap().pictures.remove(0);
        let width = image::load_from_memory(&picture.bytes).unwrap().width();
        assert_eq!(f64::from(width), (picture.area.width * picture.scale).round(), "{area:?}");
    }
    let page = phone.clone();
    drop(phone);
    assert!(matches!(page.evaluate("1", json!(null)).await, Err(Error::Gone)));
    assert_eq!(tab.context.pages().len(), 1);
}

#[tokio::test]
async fn a_very_tall_page_comes_in_readable_parts() {
    let fixture = Fixture::new().await;
    let tab = fixture.open("/tall").await;
    let capture = tab.page.screenshot(Area::PageFrom(21_000.0), TileFormat::Png).await.unwrap();
    assert_eq!(capture.page_height, 30_000.0);
    let parts: Vec<_> = capture
        .pictures
        .iter()
        .map(|picture| {
            let image = image::load_from_memory(&picture.bytes).unwrap().into_rgb8();
            (image.dimensions(), image.get_pixel(900, 500)[0] / 8)
        })
        .collect();
    let whole = (1280, 2000);
    assert_eq!(parts, [(whole, 21), (whole, 23), (whole, 25), (whole, 27), ((1280, 1000), 29)]);

    let wide = tab.run("await page.setViewportSize({ width: 3840, height: 2160 }); await page.screenshot()").await;
    let image = image::load_from_memory(&wide.captures[0].pictures[0].bytes).unwrap();
    assert_eq!((image.width(), image.height()), (2000, 1125));
}

#[tokio::test]
async fn a_page_that_rewrites_its_address_is_not_taken_for_the_next_one() {
    let fixture = Fixture::new().await;
    fixture
        .site
        .add("/restless", "<script>setInterval(() => history.replaceState(0, '', `#${Date.now()}`), 1)</script>");
    let tab = fixture.open("/restless").await;
    let code = "const seen = new Set();
        for (let round = 0; round < 5; round++) {
          await page.goto('/tall');
          await page.goto('/restless');
          seen.add((await page.goBack()).status()).add(page.url().slice(-5));
          await page.goForward();
          await page.evaluate('window.old = true');
          seen.add((await page.reload()).status()).add(await page.evaluate('typeof old'));
          seen.add((await page.goto('/tall'))?.status()).add(page.url().slice(-5));
        }
        return seen";
    assert_eq!(tab.value(code).await, r#"[200,"/tall","undefined"]"#);
}
