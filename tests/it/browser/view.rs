//! The page's view, its references, and what a script is told has changed.

use serde_json::{Value, json};

use super::{Site, execute, look, outputs, play, reference, server};
use crate::standin::Reply;
use crate::support::{assert_has, assert_lacks};

const MEANINGS: &str = include_str!("../../site/meanings.html");

#[tokio::test]
async fn what_means_something_else_reads_as_something_else() {
    let site = Site::start().await;
    site.add("/meanings", MEANINGS);
    let query = |selector| Reply::call("dom_query", json!({"selector": selector}));
    let steps = vec![
        look(),
        query("#sale, #toggle, #gift, nav"),
        Reply::call("browser_search", json!({"query": "$19"})),
        Reply::call("save_cleaned_html", json!({"path": "page.html"})),
        Reply::call("read_file", json!({"path": "page.html"})),
    ];
    let (app, _model) = server(&site, steps, &[]).await;
    let told = outputs(&app, &app.create(json!({"targetUrl": site.url("/meanings")})).await).await;
    let expected = r#"$19^{99}, 10^{6}, H_{2}O, $5^{50}
[12 e2] [24 e3] 3 6
~~$80~~ ~~$70~~ $64 €59
$29{hidden: $59}
{hidden: Folded}
[More e4 collapsed]
3. Third
4. Fourth
- Backups
- {greyed out: Audit log}
|  | Free | Pro |
| - | - | - |
| Export | {icon: times} | {icon: check} {screen reader: Included} |
| Seats | Unlimited {merged} | Unlimited {merged} |
| API |  | {icon: Yes} |
| Phone | {icon: dash} | {icon: green} |
| ~~Fax~~ | ~~1~~ | ~~2~~ |
| Region | EU | US |
| Hosting |  | Yes |
Between
| Disk |  | 1 TB |
| RAM | 2 GB | 8 GB |
[Size](select e5 ="M" or S)
[Gift wrap](checkbox e6 checked)
[Express](radio e7)
[Coupon](textbox e8 ="NEW") [PIN](password e9 filled) [Pay e10 disabled]
{equation: 1/2} {image: A red kettle} {canvas}
In the shadow: slotted
Sealed
"#;
    assert_has(&told[0], expected);
    assert_has(&told[0], "[Send message e");
    assert!(told[0].ends_with("{navigation}\n[Order e1]\n{hidden text left out in 3 places}"), "{}", told[0]);
    for part in ["~~$80~~ ~~$70~~ $64 €59", "\"$29{hidden: $59}\"", "\"ref\":\"e6\"", "\"states\":[\"checked\"]"] {
        assert_has(&told[1], part);
    }
    assert_has(&told[1], "\"text\":\"[Order e1]\"");
    assert_has(&told[2], "$19^{99}");
    for part in ["line-through\">$70", "hidden>$49", "value=\"NEW\"", "selected>M", "class=\"fa fa-check\""] {
        assert_has(&told[4], part);
    }
    told.iter().for_each(|told| assert_lacks(told, "9911"));
}

#[tokio::test]
async fn a_reference_is_a_selector_in_every_tool_until_it_is_stale() {
    let site = Site::start().await;
    site.add("/meanings", MEANINGS);
    let (_app, _, told) = play(&site.allowance(), json!({"targetUrl": site.url("/meanings")}), |told| {
        let of = |name| reference(&told[0], name);
        Some(match told.len() {
            0 => look(),
            1 => execute(&format!(
                "await page.check('{}'); await page.selectOption('{}', 'S'); await page.click('[ref={2}]');
                 return [await page.locator('{2}').evaluate((it) => it.textContent), await page.locator('{1} option').count()]",
                of("Express"),
                of("Size"),
                of("Send message"),
            )),
            2 => Reply::call("dom_query", json!({"selector": of("Send message")})),
            3 => Reply::call("capture_preview", json!({"highlight": [{"selector": of("Send message"), "label": "Chat"}]})),
            4 => execute(&format!("await page.reload(); await page.click('{}')", of("12"))),
            5 => Reply::call("dom_query", json!({"selector": of("Send message")})),
            6 => execute(&format!("return [await page.isVisible('{}'), await page.innerText('e9999').catch(String)]", of("12"))),
            _ => return None,
        })
    })
    .await;
    for part in ["[\"Send message\",2]", "+ [Size](select e5 =\"S\" or M)", "+ [Express](radio e7 checked)"] {
        assert_has(&told[1], part);
    }
    assert_has(&told[2], "\"frame\":1");
    assert_has(&told[3], "with boxes \"Chat\"");
    assert_has(&told[4], "the reference e2 is stale");
    assert_ne!(reference(&told[4], "12"), "e2");
    assert_has(&told[5], "is stale");
    assert!(told[6].starts_with("[false,") && told[6].contains("e9999 is stale: no view"), "{}", told[6]);
}

#[tokio::test]
async fn a_script_is_told_what_changed_and_a_failed_one_where_it_stands() {
    let site = Site::start().await;
    site.add(
        "/basket",
        "<h1>Basket</h1><p>Unchanged words<p>Total<p id=total>$9</p><button id=idle>Idle</button>
         <button id=add onclick=\"fetch('/api/plans').then((it) => it.json()).then((plans) => total.textContent = `$${plans[1].price}`)\">Add</button>
         <a href=/controls>Order</a>",
    );
    let steps =
        ["await page.click('#add')", "await page.click('#idle')", "page.title()", "missing()", "await page.click('a')"];
    let (app, _model) = server(&site, steps.map(execute).into(), &[]).await;
    let told = outputs(&app, &app.create(json!({"targetUrl": site.url("/basket")})).await).await;
    assert!(told[0].ends_with("]\nThe page changed:\n  Total\n- $9\n+ $29"), "{}", told[0]);
    assert_has(&told[1], "did not change");
    assert_lacks(&told[2], "Basket");
    assert_has(&told[3], "missing is not defined (line 1)\n\nThe page now:\n# Basket\nUnchanged words");
    assert_has(&told[4], "The page now:\n# Your order");
}

#[tokio::test]
async fn a_lone_goto_shows_the_page_in_full() {
    let site = Site::start().await;
    site.add("/words", &format!("{}<p>End", "<p>A line of some words".repeat(300)));
    let (app, _model) = server(&site, vec![execute(&format!("await page.goto('{}')", site.url("/words")))], &[]).await;
    assert!(outputs(&app, &app.create(json!({})).await).await[0].ends_with("words\nEnd"));
}

#[tokio::test]
async fn a_target_that_its_scripts_leave_empty_is_not_read_until_it_fills_in() {
    let site = Site::start().await;
    let data = r#"<script type="application/ld+json">{"price": "29"}</script>"#;
    site.add("/stub", &format!("<title>Plans</title>{data}<div id=root>Loading…</div><script>missing()</script>"));
    let steps = vec![Reply::text("Done."), execute("await page.evaluate(() => void (root.textContent = '$29'))")];
    let (app, _model) = server(&site, steps, &[]).await;
    let unread = app.create(json!({"targetUrl": site.url("/stub")})).await;
    unread.end(&app).await;
    assert_has(&unread.preloaded(&app).await[0]["output"], "embedded data, not shown on the page");
    assert_eq!(unread.status(&app).await["warnings"][0]["code"], "target_unreachable");
    let filled = app.create(json!({"targetUrl": site.url("/stub")})).await;
    assert_has(&outputs(&app, &filled).await[0], "+ $29");
    assert_lacks(filled.status(&app).await, "target_unreachable");
}

#[tokio::test]
async fn a_long_page_comes_in_parts_that_lose_no_row() {
    let site = Site::start().await;
    let rows: String =
        (0..2000).map(|row| format!("<tr><td>{row}<td>A row with some words in it, to fill a part")).collect();
    site.add("/long", &format!("<nav>Menu</nav><main><table><tr><th>Row<th>Words{rows}</table></main>"));
    let part = |part: usize| Reply::call("browser_search", json!({"part": part}));
    let (app, _model) = server(&site, vec![look(), part(2), part(3), part(4)], &[]).await;
    let told = outputs(&app, &app.create(json!({"targetUrl": site.url("/long")})).await).await;
    assert!(told[0].ends_with("|\n[Part 1 of 3. browser_search {\"part\":2} goes on.]"));
    assert!(told[1].starts_with("| Row | Words |\n| - | - |\n| "));
    assert!(told[2].ends_with("{navigation}\nMenu\n[Part 3 of 3.]"));
    assert_has(&told[3], "last part is 3");
    let seen: Vec<_> = told.iter().flat_map(|part| part.lines()).filter(|line| line.ends_with("a part |")).collect();
    assert_eq!(
        seen,
        Vec::from_iter((0..2000).map(|row| format!("| {row} | A row with some words in it, to fill a part |")))
    );
}

#[tokio::test]
async fn a_list_that_renders_only_some_rows_says_so() {
    let site = Site::start().await;
    let rows = "<div>Row</div>".repeat(10);
    site.add(
        "/feed",
        &format!("<div style='height: 150px; overflow: auto'><div style='height: 9000px'>{rows}</div></div>"),
    );
    let (app, _model) = server(&site, vec![look()], &[]).await;
    let told = outputs(&app, &app.create(json!({"targetUrl": site.url("/feed")})).await).await;
    assert_has(&told[0], "Row\n[{scroll for more rows}](list e1)");
}

#[tokio::test]
async fn a_full_page_shows_what_scrolls_inside_it() {
    let site = Site::start().await;
    let tall = "<div style='height: 4900px'></div><div style='height: 100px; background: lime'></div>";
    site.add("/inner", &format!("<body style='margin: 0'>{tall}"));
    let pages = [
        format!(
            "<style>html, body {{ height: 100%; overflow: hidden }}</style><div style='display: flex; height: 100vh'><main id=p style='flex: 1; overflow: auto'>{tall}</main></div>"
        ),
        format!(
            "<div style='position: fixed; inset: 0; overflow: hidden'><div id=p style='position: absolute; inset: 0; overflow-y: scroll'>{tall}</div></div>"
        ),
        format!("<div id=p style='max-height: 300px; overflow: auto'>{tall}</div>"),
        "<iframe id=p src=/inner style='display: block; border: 0; width: 100%; height: 400px'></iframe>".into(),
    ];
    let measure = || execute("page.evaluate(() => [p.clientHeight, document.documentElement.scrollHeight].join())");
    let capture = |input| Reply::call("capture_preview", input);
    let steps = || [measure(), capture(json!({})), capture(json!({"fullPage": true})), measure(), Reply::text("Done.")];
    let (app, _model) = server(&site, pages.iter().flat_map(|_| steps()).collect(), &[]).await;
    for page in pages {
        site.add("/panel", &format!("<!doctype html><body style='margin: 0'>{page}"));
        let turn = app.create(json!({"targetUrl": site.url("/panel")})).await;
        let told = outputs(&app, &turn).await;
        assert_has(&told[1], "scrolls inside the page. fullPage shows all of it.");
        assert_has(&told[2], "y 4000 to 5000 of 5000");
        assert!(told[0].ends_with(&told[3]), "{told:?}");
        let evidence: Value = turn.get(&app, "/evidence").await["evidence"][3]["id"].take();
        let last = app.call("GET", &format!("{}/evidence/{}", turn.path, evidence.as_str().unwrap()), "").await.bytes;
        let [red, green, _] = image::load_from_memory(&last).unwrap().into_rgb8().get_pixel(100, 950).0;
        assert!(red < 50 && green > 200, "{page}");
    }
}

#[tokio::test]
async fn a_cross_site_frame_that_is_cut_off_is_named() {
    let site = Site::start().await;
    site.add("/outer", "<iframe src={{partner}}/tall></iframe>");
    let (app, _model) = server(&site, vec![Reply::call("capture_preview", json!({"fullPage": true}))], &[]).await;
    let told = outputs(&app, &app.create(json!({"targetUrl": site.url("/outer")})).await).await;
    assert_has(&told[0], "\"e1\" scrolls inside the page. Scroll it with a script");
}
