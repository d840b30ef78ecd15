//! MCP servers and Jarvis, as a session uses them.

use serde_json::{Value, json};

use super::{agreeable, each, serving, short_answer};
use crate::mcp::peers::{Kind as Server, Peer};
use crate::mcp::scripted::{Scripted, endless, tools};
use crate::standin::{Dialect, Kind, Reply, StandIn};
use crate::support::{App, Turn, assert_has, assert_lacks};

fn entry(peer: &Peer) -> Value {
    json!({"url": peer.url, "type": peer.transport, "headers": {"Authorization": "Bearer hidden-token"}})
}

#[tokio::test]
async fn real_servers_are_called_over_both_transports_on_every_dialect() {
    let (a, b) = tokio::join!(Peer::start(Server::Everything), Peer::start(Server::EverythingSse));
    let (c, d) = tokio::join!(Peer::start(Server::Python), Peer::start(Server::PythonSse));
    for dialect in Dialect::ALL {
        let model = StandIn::scripted(dialect, |seen| match (seen.kind, seen.results.len()) {
            (Kind::Structured, _) => Reply::json(super::answer("yes")),
            (_, 0) => Reply::call("mcp_a__get-sum", json!({"a": 40, "b": 2}))
                .and_call("mcp_b__get-tiny-image", json!({}))
                .and_call(seen.tools.iter().find(|name| name.starts_with("mcp_c__who")).unwrap(), json!({}))
                .and_call("mcp_d__add", json!({"a": 1, "b": 2}))
                .and_call("mcp_d__fail", json!({}))
                .and_call("mcp_a__echo", json!({"message": "excluded"})),
            _ => Reply::text("Done."),
        })
        .await;
        let app = App::start(&model).await;
        let servers = json!({"a": entry(&a), "b": entry(&b), "c": entry(&c), "d": entry(&d)});
        let turn = app
            .create(
                json!({"outputSchema": short_answer(), "mcpServers": servers, "tools": {"exclude": ["mcp_a__ec*"]}}),
            )
            .await;
        turn.value(&app).await;
        let step = model.requests_of(Kind::Step).pop().unwrap();
        let expected = ["42", "image", "[redacted]", "3", "", "is not available"];
        step.results.iter().zip(expected).for_each(|(result, part)| assert_has(&result.text, part));
        assert!(step.images.len() == 1 && step.offers("mcp_b__echo"));
        assert_lacks(format!("{:?} {:?} {}", turn.messages(&app).await, model.requests(), app.log()), "hidden-token");
    }
}

#[tokio::test]
async fn a_server_that_is_down_is_skipped_for_that_turn() {
    let is_up = std::sync::Arc::new(std::sync::atomic::AtomicBool::new(false));
    let state = is_up.clone();
    let server = Scripted::start(move |_| {
        let unavailable = axum::response::IntoResponse::into_response(axum::http::StatusCode::SERVICE_UNAVAILABLE);
        (!state.load(std::sync::atomic::Ordering::SeqCst)).then_some(unavailable)
    })
    .await;
    // The change of tools must not trip reasoning that was bound to the old ones.
    let model = StandIn::scripted(Dialect::Anthropic, |seen| match seen.results_this_turn {
        0 => Reply::call("list_files", json!({})),
        _ => Reply::text("Done."),
    })
    .await;
    let app = App::start(&model).await;
    let turn = app.create(json!({"mcpServers": {"acme": {"url": server.url}}})).await;
    let events = turn.events(&app).await;
    assert_eq!((&*events[1].kind, &events[1].data["server"]), ("mcp.skipped", &json!("acme")));
    assert_eq!(each(&events.last().unwrap().data["warnings"], "code"), ["mcp_skipped"]);
    for up in [true, false, true] {
        is_up.store(up, std::sync::atomic::Ordering::SeqCst);
        let end = turn.send(&app, "Again.").await.end(&app).await;
        assert_eq!((model.requests().pop().unwrap().offers("mcp_acme__t"), end["warnings"] == json!([])), (up, up));
    }
}

#[tokio::test]
async fn a_call_cut_off_by_a_crash_is_not_made_again() {
    let server = Scripted::on("tools/call", |_| endless(String::new())).await;
    let (model, mut app) = serving([Reply::call("mcp_acme__t", json!({})), Reply::text("Done.")]).await;
    let turn =
        app.create(json!({"mcpServers": {"acme": {"url": server.url, "headers": {"X-Key": "kept-secret"}}}})).await;
    server.wait_for("tools/call", 1).await;
    app.kill_and_restart().await;
    turn.end(&app).await;
    assert_has(model.requests()[1].last_result(), "its outcome is unknown");
    assert_eq!(server.seen("tools/call").len(), 1);
    assert_eq!(server.seen("tools/list")[1].header("x-key"), Some("kept-secret"));
}

#[tokio::test]
async fn more_tools_than_a_model_takes_are_left_out_with_a_warning() {
    let server = Scripted::on("tools/list", |seen| {
        seen.reply(json!({"tools": tools(&(0..200).map(|n| format!("t{n}")).collect::<Vec<_>>())}))
    })
    .await;
    let (model, app) = agreeable(&[]).await;
    let end = app.create(json!({"mcpServers": {"acme": {"url": server.url}}})).await.end(&app).await;
    assert_has(&end["warnings"][0]["message"], "tools.exclude");
    assert_eq!(model.requests()[0].tools.len(), 128);
}

#[tokio::test]
async fn jarvis_is_for_keys_with_a_token_and_is_pinned_only_to_listed_hosts() {
    let (house, preview, stranger) =
        tokio::join!(Scripted::start(|_| None), Scripted::start(|_| None), Scripted::start(|_| None));
    let host = |server: &Scripted| server.url.split('/').nth(2).unwrap().to_owned();
    let settings = [
        ("ERRAND_JARVIS_URL", &*house.url),
        ("ERRAND_JARVIS_HOSTS", &host(&preview)),
        ("ERRAND_JARVIS_TOKEN", "ana-token"),
    ];
    let (model, app) = agreeable(&settings).await;
    let key = app.cli(&["keys", "create", "ana", "--jarvis"]).await;
    let create =
        async |key: &str, fields| app.call_as(key, "POST", "/api/session", App::body(fields).to_string()).await;
    let pin = |server: &Scripted| json!({"mcpServers": {"jarvis": {"url": server.url}}});
    let cases = [
        (crate::support::KEY, json!({}), false),
        (crate::support::KEY, pin(&preview), false),
        (&key, json!({}), true),
        (&key, pin(&preview), true),
    ];
    for (key, fields, expected) in cases {
        Turn::new(create(key, fields).await.expect(201)).end(&app).await;
        assert_eq!(model.requests().pop().unwrap().offers("mcp_jarvis__t"), expected);
    }
    for server in [&house, &preview] {
        let [listing] = &server.seen("tools/list")[..] else { panic!() };
        assert_eq!(listing.header("authorization"), Some("Bearer ana-token"));
    }
    assert_has(create(&key, pin(&stranger)).await.error(400, "invalid_request"), "ERRAND_JARVIS_HOSTS");
}
