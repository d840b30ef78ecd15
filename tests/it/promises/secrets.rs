//! A secret reaches neither the model nor any reader, and ordinary text is left alone.

use axum::http::StatusCode;
use axum::response::Html;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::{begin, done, model};
use crate::batches::{Batch, price_task, pricing, save};
use crate::page::Visitor;
use crate::standin::Reply;
use crate::support::{App, Hit, Site, assert_has, assert_lacks};

#[tokio::test]
async fn no_spelling_of_a_secret_and_no_token_in_an_address_comes_back() {
    let site = Site::start(async |hit: Hit| {
        let (key, login) = (hit.header("x-api-key"), hit.header("authorization"));
        Html(format!("<p>{key} {} {} {login}</p>", key.replace('_', "%5F"), BASE64_STANDARD.encode(key)))
    })
    .await;
    let lost = Site::start(async |hit: Hit| (StatusCode::NOT_FOUND, format!("nothing at {}", hit.path))).await;
    let (receiver, url) = (Site::receiver().await, site.url.clone());
    let model = model(move |seen| match seen.results.len() {
        0 => Reply::call("fetch_url", json!({"url": url})).and_call("read_file", json!({"path": "own.txt"})),
        _ => done(),
    })
    .await;
    let app = App::start(&model).await;
    let own = "The reproduction rate in production";
    let fields = json!({
        "capabilities": {"browser": false},
        "files": [{"path": "own.txt", "text": own}],
        "targetUrl": site.url.replace("://", "://ann:zqxjvsecret@"),
        "siteAuth": [{"origin": site.url, "headers": {"X-Api-Key": "sk_zqxjv_4242", "X-Env": "production"}}],
        "mcpServers": {"lost": {"url": format!("{}/mcp/zqxjv9path9tok?api_key=zqxjvqry", lost.url)}},
        "callback": {"url": format!("{}/hooks/zqxjv7hook7tok", receiver.url), "events": ["run.completed"]},
    });
    let turn = begin(&app, "Go.", fields).await;
    let events = turn.events(&app).await;
    assert_has(&events.last().unwrap().data["warnings"], "nothing at /mcp/[redacted]?api_key=[redacted]");
    assert_eq!(site.hits()[0].header("authorization"), format!("Basic {}", BASE64_STANDARD.encode("ann:zqxjvsecret")));
    assert_eq!(turn.parts(&app, "tool-result").await.iter().filter(|result| result["output"] == own).count(), 1);

    let mut seen =
        vec![app.log(), app.cli(&["export", &turn.session_id]).await, app.get("/api/sessions").await.to_string()];
    seen.extend(events.iter().map(|event| event.data.to_string()));
    seen.extend(model.requests().iter().map(|seen| seen.body.to_string()));
    seen.push(receiver.wait_for(1).await[0].json().to_string());
    for route in ["", "/agent/status", "/messages", "/deliveries"] {
        seen.push(turn.get(&app, route).await.to_string());
    }
    for secret in ["zqxjv", &BASE64_STANDARD.encode("sk_zqxjv_424"), &BASE64_STANDARD.encode("ann:zqxjvsec")] {
        assert_lacks(seen.concat(), secret);
    }
}

#[tokio::test]
async fn a_token_in_the_targets_query_reaches_its_site_and_no_reader() {
    for status in [StatusCode::OK, StatusCode::NOT_FOUND, StatusCode::FOUND] {
        // The redirect leads to itself, so the load fails.
        let site = Site::start(move |hit: Hit| async move {
            (status, [("location", hit.path.clone())], Html(format!("<p>Plan enterprise at {}</p>", hit.path)))
        })
        .await;
        let model = model(|_| done()).await;
        let app = App::start(&model).await;
        let turn =
            begin(&app, "Go.", json!({"targetUrl": format!("{}/?plan=enterprise&access_token=zqxjvtok", site.url)}))
                .await;
        let mut seen: Vec<_> = turn.events(&app).await.iter().map(|event| event.data.to_string()).collect();
        assert_eq!(site.hits()[0].path, "/?plan=enterprise&access_token=zqxjvtok");
        assert_has(&turn.get(&app, "").await["targetUrl"], "/?plan=enterprise&access_token=redacted");
        let (link, guest) =
            (app.post(&format!("{}/links", turn.path), json!({})).await.expect(201), Visitor::stranger(&app));
        guest.get(link["url"].as_str().unwrap()).await;
        seen.extend([guest.open(turn.field("shareUrl")).await, app.cli(&["export", &turn.session_id]).await]);
        for route in ["/agent/status", "/messages", "/evidence"] {
            seen.push(turn.get(&app, route).await.to_string());
        }
        seen.push(app.get("/api/sessions").await.to_string());

        let (member, onward) = (Visitor::member(&app).await, format!("/edit/{}/target", turn.session_id));
        let page = member.open(turn.field("shareUrl")).await;
        assert_has(&page, &onward);
        assert_has(member.get(&onward).await.header("location"), "/?plan=enterprise&access_token=zqxjvtok");
        seen.extend([page, format!("{:?}", guest.get(&onward).await)]);
        seen.iter().for_each(|text| assert_lacks(text, "zqxjv"));
    }
}

#[tokio::test]
async fn a_targets_ordinary_query_leaves_its_page_true() {
    const TEXT: &str = "A seasonal pass for store 12345678 is standard, and is paid in ethereum.";
    let site = Site::start(async |_| TEXT).await;
    let model = model(|_| done()).await;
    let app = App::start(&model).await;
    let plain =
        format!("{}/ethereum?pass_type=seasonal&sid=12345678&key_type=standard&pageToken=CAoQAA7x9k2", site.url);
    let turn = begin(&app, "Go.", json!({"targetUrl": format!("{plain}&token=ethereum")})).await;
    turn.end(&app).await;
    assert!(model.requests().last().unwrap().mentions(TEXT));
    assert_eq!(turn.get(&app, "").await["targetUrl"], format!("{plain}&token=redacted"));
}

#[tokio::test]
async fn the_token_of_an_input_is_in_no_key_title_or_task() {
    let (_model, app, shop) = pricing().await;
    let inputs =
        ["zqxjv1a2b", "zqxjv4d5e"].map(|token| json!({"targetUrl": format!("{}?access_token={token}", shop.url(0))}));
    let task = save(&app, "prices", price_task(json!({"inputs": inputs}))).await;
    let results = Batch::run(&app, json!({"task": "prices"})).await;
    assert_eq!(shop.site.hits().iter().filter(|hit| hit.path.ends_with("zqxjv4d5e")).count(), 1);
    assert_has(&results[1]["key"], "access_token=redacted ");
    // The keys differ by their digests, and not by the order of the list.
    assert_lacks(&results[1]["key"], "(2)");
    [&task, &results, &app.get("/api/sessions").await].iter().for_each(|seen| assert_lacks(seen, "zqxjv"));
}

#[tokio::test]
async fn settings_beside_a_secret_leave_ordinary_text_true() {
    const TEXT: &str =
        "It is true: 2 of acme-corporation are in strict production by Smith, in office365, for invoice8841.";
    let site = Site::start(async |_| format!("{TEXT} s:zqx/cookie.sig")).await;
    let (receiver, url) = (Site::receiver().await, site.url.clone());
    let model = model(move |seen| match seen.results.len() {
        0 => Reply::call("fetch_url", json!({"url": url})),
        _ => done(),
    })
    .await;
    let app = App::start(&model).await;
    let headers = json!({
        "X-Env": "production", "X-Auth-Version": "2", "X-Auth-Mode": "strict", "X-Set-Bypass-Cookie": "true",
        "X-Tenant": "acme-corporation", "Author": "Smith",
    });
    let fields = json!({
        "siteAuth": [{"origin": site.url, "headers": headers, "cookies": {"connect.sid": "s%3Azqx%2Fcookie.sig"}}],
        "mcpServers": {"office": {"url": format!("{}/mcp/office365", receiver.url)}},
        "callback": {"url": format!("{}/done/invoice8841", receiver.url)},
    });
    let turn = begin(&app, "Go.", fields).await;
    turn.end(&app).await;
    assert_eq!(turn.parts(&app, "tool-result").await[0]["output"], format!("{TEXT} [redacted]"));
    // Nothing tells such a name in a path from a token.
    let profile = turn.get(&app, "").await;
    ["office365", "invoice8841"].iter().for_each(|part| assert_lacks(&profile, part));
}
