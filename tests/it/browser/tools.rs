//! The analysis tools, through the binary.

use serde_json::{Value, json};

use super::{Site, execute, outputs, server};
use crate::standin::{Dialect, Kind, Reply, StandIn};
use crate::support::{App, Turn, assert_has, assert_lacks};

/// The lines of a result that are JSON objects.
fn rows(output: &str) -> Vec<Value> {
    output.lines().filter_map(|line| serde_json::from_str(line).ok()).filter(Value::is_object).collect()
}

async fn evidence(app: &App, turn: &Turn) -> Vec<Value> {
    turn.get(app, "/evidence").await["evidence"].as_array().unwrap().clone()
}

async fn download(app: &App, turn: &Turn, item: &Value) -> Vec<u8> {
    app.call("GET", &format!("{}/evidence/{}", turn.path, item["id"].as_str().unwrap()), "").await.bytes
}

/// Asserts that the picture has its stated size, and a strongly coloured line to the left of each stated box.
async fn assert_boxes_are_drawn(app: &App, turn: &Turn, item: &Value) {
    let picture = image::load_from_memory(&download(app, turn, item).await).unwrap().into_rgb8();
    assert_eq!(json!([picture.width(), picture.height()]), json!([item["width"], item["height"]]));
    for found in item["boxes"].as_array().unwrap() {
        let [x, y, height] = ["x", "y", "height"].map(|side| found[side].as_u64().unwrap() as u32);
        let line = picture.get_pixel(x - 2, y + height / 2).0;
        assert!(line.iter().max().unwrap() - line.iter().min().unwrap() > 60, "{found}: {line:?}");
    }
}

#[tokio::test]
async fn a_page_is_browsed_and_experiment_ideas_come_back() {
    let site = Site::start().await;
    let model = StandIn::start(Dialect::Anthropic, |seen| match (seen.kind, seen.results.len()) {
        (Kind::Probe, _) => Reply::probe(),
        (Kind::Structured, _) => {
            let said = seen.user_texts.join(" ");
            let cited = said.rsplit_once("Screenshot ").unwrap().1.split(':').next().unwrap();
            Reply::json(json!({"experiments": [{"title": "Name the price in the hero", "evidence": cited}]}))
        }
        (_, 0) => Reply::call("browser_search", json!({"query": "accept ALL"})),
        (_, 1) => execute(&format!(
            "await page.click({}); console.log('accepted')",
            rows(&seen.results[0].text)[0]["selector"]
        )),
        (_, 2) => Reply::call("dom_query", json!({"selector": "#hero-cta", "styles": ["backgroundColor"]}))
            .and_call("dom_query", json!({"selector": ".price"}))
            .and_call("inspect_frames", json!({}))
            .and_call("browser_search", json!({"query": "message send"}))
            .and_call("save_cleaned_html", json!({"path": "home.html"}))
            .and_call("read_file", json!({"path": "home.html"}))
            .and_call(
                "capture_preview",
                json!({"highlight": [{"selector": "#hero-cta", "label": "No <price> here"}, {"selector": "#absent"}]}),
            ),
        _ => Reply::text("I have an idea."),
    })
    .await;
    let app = App::with(&model, &[("ERRAND_ALLOW_PRIVATE", &site.allowance())]).await;
    let idea = json!({"type": "object", "properties": {"title": {"type": "string"}, "evidence": {"type": "string"}}, "required": ["title", "evidence"]});
    let schema = json!({"type": "object", "properties": {"experiments": {"type": "array", "minItems": 1, "items": idea}}, "required": ["experiments"]});
    let messages = App::messages("Browse this page and return experiment ideas.");
    let turn = app.create(json!({"messages": messages, "targetUrl": site.url("/"), "outputSchema": schema})).await;
    let value = turn.value(&app).await;
    assert_eq!(turn.status(&app).await["warnings"], json!([]));

    let last = model.requests().into_iter().rfind(|seen| seen.kind == Kind::Step).unwrap();
    let (calls, results) = (turn.parts(&app, "tool-call").await, turn.parts(&app, "tool-result").await);
    assert!(results.iter().all(|result| result["isError"] == false), "{results:#?}");
    assert!(last.images.len() == 1 && !last.offers("screenshot"));
    let told = |call: usize| {
        results.iter().find(|result| result["callId"] == calls[call]["callId"]).unwrap()["output"].as_str().unwrap()
    };
    let opened = turn.preloaded(&app).await;
    assert_has(
        opened[0]["output"].as_str().unwrap(),
        &format!("[Opened {}, titled \"Bramble Coffee\".]", site.url("/")),
    );
    assert_has(told(1), "Logged:\naccepted");
    let cta = rows(told(2)).remove(0);
    assert_eq!(
        (&cta["text"], &cta["styles"]),
        (&json!("Start free trial"), &json!({"backgroundColor": "rgb(37, 99, 235)"}))
    );
    let prices: Vec<_> = rows(told(3)).iter().map(|row| row["text"].clone()).collect();
    assert_eq!(prices, ["$9 a month", "$29 a month"]);
    let (frame, send) = (rows(told(4)).remove(1), rows(told(5)).remove(0));
    assert_eq!((&frame["name"], &frame["url"]), (&json!("chat"), &json!(format!("{}/widget", site.partner))));
    let depth = send["box"]["y"].as_i64().unwrap() - frame["box"]["y"].as_i64().unwrap();
    assert!(send["frame"] == 1 && send["role"] == "button" && (0..160).contains(&depth), "{send} {frame}");
    for part in ["Coffee worth waking for", "$29 a month", "Best beans in town"] {
        assert_has(told(7), part);
    }
    assert_has(told(8), "\"#absent\" matches nothing visible");

    let [page, shot] = &evidence(&app, &turn).await[..] else { panic!() };
    let html = String::from_utf8(download(&app, &turn, page).await).unwrap();
    ["<script", "<style", "<template", "data-render"].iter().for_each(|noise| assert_lacks(&html, noise));
    assert_eq!(value["experiments"][0]["evidence"], shot["id"]);
    let mut expected = json!({"label": "No <price> here", "selector": "#hero-cta"});
    expected.as_object_mut().unwrap().extend(cta["box"].as_object().unwrap().clone());
    assert_eq!(shot["boxes"], json!([expected]));
    assert_boxes_are_drawn(&app, &turn, shot).await;
}

#[tokio::test]
async fn screenshots_reach_the_model_in_every_dialect() {
    let site = Site::start().await;
    for dialect in Dialect::ALL {
        let model = StandIn::replying(dialect, [Reply::call("screenshot", json!({})), Reply::text("Seen.")]).await;
        let app = App::with(&model, &[("ERRAND_ALLOW_PRIVATE", &site.allowance())]).await;
        let turn = app.create(json!({"targetUrl": site.url("/widget")})).await;
        assert_has(&outputs(&app, &turn).await[0], "y 0 to 800 of 800");
        assert_eq!(model.requests().last().unwrap().images.len(), 1, "{dialect:?}");
    }
}

#[tokio::test]
async fn captures_follow_their_highlights_sizes_and_heights() {
    let site = Site::start().await;
    let capture = |input| Reply::call("capture_preview", input);
    let far_apart = json!([{"selector": "#reviews h2"}, {"selector": "button", "frame": 1, "label": "Chat"}]);
    let steps = vec![
        capture(json!({"highlight": [{"selector": "text=Accept all"}]})),
        execute(
            "await page.click('text=Accept all'); await page.mouse.wheel(0, 300); await page.waitForFunction('scrollY === 300')",
        ),
        capture(json!({"highlight": far_apart})),
        capture(json!({"viewport": "Mobile", "highlight": [{"selector": ".cta"}]})),
        execute("[page.viewportSize().width, context.pages().length, await page.locator('errand-box').count()]"),
        capture(json!({"url": site.url("/tall"), "fullPage": true, "viewport": {"width": 1280, "height": 800}})),
        capture(json!({"viewport": "huge"})),
    ];
    let (app, _model) = server(&site, steps, &[]).await;
    let turn = app.create(json!({"targetUrl": site.url("/")})).await;
    let told = outputs(&app, &turn).await;
    assert_eq!(told[4], "[1280,1,0]");
    assert_has(
        &told[5],
        "y 8000 to 10000 of 30000.\nThe page goes on. For the rest, call capture_preview with fromY 10000.",
    );
    assert_has(&told[6], "desktop, tablet, mobile");
    let shots = evidence(&app, &turn).await;
    let labels: Vec<_> = shots.iter().map(|shot| shot["boxes"][0]["label"].as_str().unwrap_or("")).collect();
    assert_eq!(labels, ["text=Accept all", "Chat", "#reviews h2", ".cta", "", "", "", "", ""]);
    assert_eq!(shots[3]["viewport"], json!({"width": 390, "height": 844}));
    for shot in &shots[..4] {
        assert_boxes_are_drawn(&app, &turn, shot).await;
    }
}

#[tokio::test]
async fn each_selector_given_finds_its_own_element_alone() {
    let site = Site::start().await;
    let twins = "<ul><li><a href=#1>Buy</a><li><a href=#2 id=css-1234 class='a:b'>Buy</a></ul><p id=x>Buy<p id=x>Buy</p>
        <div><b>Buy</b></div><script>document.querySelector('div').attachShadow({ mode: 'open' }).innerHTML = '<b>Buy</b><slot>'</script>";
    site.add("/twins", twins);
    let model = StandIn::start(Dialect::Chat, |seen| match &seen.results[..] {
        [] => Reply::call("browser_search", json!({"query": "buy"})),
        [found] => {
            let selectors: Value = rows(&found.text).iter().map(|row| row["selector"].clone()).collect();
            execute(&format!("for (const one of {selectors}) await page.locator(one).evaluate((e) => e.append('!')); return page.getByText('Buy!', {{ exact: true }}).count()"))
        }
        _ => Reply::text("Done."),
    })
    .await;
    let app = App::with(&model, &[("ERRAND_ALLOW_PRIVATE", &site.allowance())]).await;
    let told = outputs(&app, &app.create(json!({"targetUrl": site.url("/twins")})).await).await;
    assert_has(&told[0], "6 matches:");
    assert_eq!(told[1], "6");
}

#[tokio::test]
async fn without_a_target_the_model_is_told_how_to_open_a_page() {
    let site = Site::start().await;
    let query = || Reply::call("dom_query", json!({"selector": "button"}));
    let failing = execute(&format!(
        "await page.goto({:?}); await page.screenshot(); await page.click('#confirm'); throw new Error('late')",
        site.url("/dialogs")
    ));
    let steps = vec![query(), failing, query(), Reply::call("dom_query", json!({"selector": "a", "frame": 3}))];
    let (app, _model) = server(&site, steps, &[]).await;
    let told = outputs(&app, &app.create(json!({})).await).await;
    assert_has(&told[0], "No page is open");
    for part in [
        "/dialogs, titled",
        "[The page's confirm dialog \"Delete it?\" was dismissed",
        "Error: late (line 1)",
        "Screenshot ev-",
    ] {
        assert_has(&told[1], part);
    }
    assert!(told[2].starts_with("4 matches:"));
    assert_has(&told[3], "no such frame");
}

#[tokio::test]
async fn the_first_screenshot_shows_what_a_late_cross_site_frame_fetched() {
    let site = Site::start().await;
    let frame = "<iframe src={{partner}}/late style='position: fixed; inset: 0'></iframe>";
    site.add("/outer", &format!("<h1>Hi</h1><script>fetch('/api/plans').then((it) => it.json()).then(() => document.body.innerHTML = `{frame}`)</script>"));
    site.add("/late", "<body><script src=/late.js></script>");
    site.add(
        "/late.js",
        "fetch('/api/plans').then((it) => it.json()).then(() => document.body.style.background = 'lime')",
    );
    let (app, _model) = server(&site, vec![Reply::call("capture_preview", json!({}))], &[]).await;
    let turn = app.create(json!({"targetUrl": site.url("/outer")})).await;
    outputs(&app, &turn).await;
    let picture = image::load_from_memory(&download(&app, &turn, &evidence(&app, &turn).await[0]).await).unwrap();
    let [red, green, _] = picture.into_rgb8().get_pixel(100, 100).0;
    assert!(red < 50 && green > 200, "{red} {green}");
}

#[tokio::test]
async fn zero_is_the_top_of_the_page_and_the_main_frame() {
    let site = Site::start().await;
    site.add("/framed", "<h1 style='height: 3000px'>Hi</h1><iframe srcdoc='<button>In</button>'></iframe>");
    let steps = vec![
        Reply::call("capture_preview", json!({"fromY": 0})),
        Reply::call("dom_query", json!({"selector": "button", "frame": 0, "limit": 0})),
    ];
    let (app, _model) = server(&site, steps, &[]).await;
    let told = outputs(&app, &app.create(json!({"targetUrl": site.url("/framed")})).await).await;
    assert_has(&told[0], "y 2000 to ");
    assert_has(&told[1], "No element matches");
}

#[tokio::test]
async fn evidence_is_listed_and_can_be_looked_at_again() {
    let site = Site::start().await;
    let model = StandIn::start(Dialect::Chat, |seen| match &seen.results[..] {
        [] => Reply::call("capture_preview", json!({})),
        [_] => Reply::call("save_cleaned_html", json!({})),
        [_, _] => Reply::call("list_evidence", json!({})),
        [_, _, listed] => {
            Reply::call("view_image", json!({"source": listed.text[listed.text.find("ev-").unwrap()..][..13]}))
        }
        _ => Reply::text("Done."),
    })
    .await;
    let app = App::with(&model, &[("ERRAND_ALLOW_PRIVATE", &site.allowance())]).await;
    let turn = app.create(json!({"targetUrl": site.url("/controls")})).await;
    let told = outputs(&app, &turn).await;
    evidence(&app, &turn).await[..2].iter().for_each(|item| assert_has(&told[2], item["id"].as_str().unwrap()));
    assert_eq!(model.requests().last().unwrap().images.len(), 2, "{told:?}");
}
