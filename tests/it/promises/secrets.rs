//! A secret reaches neither the model nor any reader, and ordinary text is left alone.

use axum::http::StatusCode;
use axum::response::Html;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::{begin, done, model};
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
        "targetUrl": site.url.replace("://", "://ann:zqxpassword@"),
        "siteAuth": [{"origin": site.url, "headers": {"X-Api-Key": "sk_live_zqx42", "X-Env": "production"}}],
        "mcpServers": {"lost": {"url": format!("{}/mcp/zqx9path9token?api_key=zqxquery", lost.url)}},
        "callback": {"url": format!("{}/hooks/zqx7hook7token", receiver.url), "events": ["run.completed"]},
    });
    let turn = begin(&app, "Go.", fields).await;
    let events = turn.events(&app).await;
    assert_has(&events.last().unwrap().data["warnings"], "nothing at /mcp/[redacted]?api_key=[redacted]");
    assert_eq!(site.hits()[0].header("authorization"), format!("Basic {}", BASE64_STANDARD.encode("ann:zqxpassword")));
    assert_eq!(turn.parts(&app, "tool-result").await.iter().filter(|result| result["output"] == own).count(), 1);

    let mut seen =
        vec![app.log(), app.cli(&["export", &turn.session_id]).await, app.get("/api/sessions").await.to_string()];
    seen.extend(events.iter().map(|event| event.data.to_string()));
    seen.extend(model.requests().iter().map(|seen| seen.body.to_string()));
    seen.push(receiver.wait_for(1).await[0].json().to_string());
    for route in ["", "/agent/status", "/messages", "/deliveries"] {
        seen.push(turn.get(&app, route).await.to_string());
    }
    for secret in ["zqx", &BASE64_STANDARD.encode("sk_live_zqx4"), &BASE64_STANDARD.encode("ann:zqxpassw")] {
        assert_lacks(seen.concat(), secret);
    }
}
