//! Jobs inside a company: through its proxy, and on a site behind its login.

use std::process::Stdio;

use axum::response::Html;
use serde_json::json;

use super::{each, serving};
use crate::mcp::scripted::Scripted;
use crate::standin::{Dialect, Reply, StandIn};
use crate::support::{App, Port, Site, assert_has, assert_lacks, eventually};

#[tokio::test]
async fn fetches_webhooks_mcp_the_shell_and_the_browser_go_through_a_real_proxy() {
    let port = Port::reserve();
    let address = port.address();
    let config = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&config, format!("Listen 127.0.0.1\nPort {}\nBasicAuth ana hidden\n", address.port())).unwrap();
    let mut tinyproxy = tokio::process::Command::new("tinyproxy");
    let _proxy =
        tinyproxy.arg("-d").arg("-c").arg(config.path()).stdout(Stdio::null()).kill_on_drop(true).spawn().unwrap();
    eventually(async || tokio::net::TcpStream::connect(address).await.ok()).await;

    let (site, forbidden) = (Site::start(async |_| Html("<h1>Pricing</h1>")).await, Site::receiver().await);
    let mcp = Scripted::start(|_| None).await;
    let step = Reply::call("fetch_url", json!({"url": format!("{}/fetch", site.url)}))
        .and_call("dom_query", json!({"selector": "h1"}))
        .and_call("run_shell", json!({"command": format!("curl -s {}/shell", site.url)}))
        .and_call("fetch_url", json!({"url": forbidden.url}))
        .and_call("mcp_acme__t", json!({}));
    let model = StandIn::replying(Dialect::Chat, [step, Reply::text("Done.")]).await;
    let (proxy, allowed) = (format!("http://ana:hidden@{address}"), format!("127.0.0.1:{}, mcp=127.0.0.1", site.port));
    let app = App::with(&model, &[("ERRAND_EGRESS_PROXY", &proxy), ("ERRAND_ALLOW_PRIVATE", &allowed)]).await;
    let callback = json!({"url": format!("{}/hook", site.url), "events": ["run.completed"]});
    app.create(json!({"targetUrl": format!("{}/browser", site.url), "callback": callback, "mcpServers": {"acme": {"url": mcp.url}}})).await.end(&app).await;

    let results = model.requests().pop().unwrap().results;
    results[..3].iter().for_each(|result| assert_has(&result.text, "Pricing"));
    assert_has(&results[3].text, "ERRAND_ALLOW_PRIVATE");
    for path in ["/fetch", "/browser", "/shell", "/hook"] {
        let hit = eventually(async || site.hits().into_iter().find(|hit| hit.path == path)).await;
        assert_has(hit.header("via"), "tinyproxy");
    }
    assert_has(mcp.seen("tools/call")[0].header("via").unwrap(), "tinyproxy");
    assert!(forbidden.hits().is_empty());
    assert_lacks(app.log(), "hidden");
}

#[tokio::test]
async fn a_variant_is_made_and_checked_behind_basic_auth_and_a_cookie() {
    let site = crate::browser::site::Site::behind_login().await;
    let color = "return page.evaluate(() => getComputedStyle(document.querySelector('#hero-cta')).color)";
    let (model, app) = serving([
        Reply::call("apply_variant", json!({"name": "green", "css": "#hero-cta { color: rgb(0, 128, 0) !important }"})),
        Reply::call("check_variant", json!({"name": "green"})),
        Reply::call("browser_execute", json!({"code": color})),
        Reply::text("Done."),
    ])
    .await;
    let turn = app.create(json!({"targetUrl": site.url("/"), "siteAuth": site.auth()})).await;
    assert_eq!(turn.end(&app).await["warnings"], json!([]));
    let results = json!(turn.parts(&app, "tool-result").await);
    assert_eq!(each(&results, "isError"), [false; 3], "{results}");
    assert_has(model.requests().pop().unwrap().last_result(), "rgb(0, 128, 0)");
}
