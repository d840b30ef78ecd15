//! Oversize and deeply nested input on every route, to a server whose memory is capped.

use std::sync::Arc;

use rustix::process::{Resource, Rlimit, prlimit};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::isolation::connect;
use super::{begin, done, model};
use crate::standin::{Reply, StandIn};
use crate::support::{App, KEY, Turn, assert_has, assert_lacks, eventually, soon};

const MEMORY_CAP: u64 = 768 << 20;

/// A line of the server's `/proc` status, in bytes.
pub fn memory(app: &App, name: &str) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", app.pid().as_raw_nonzero())).unwrap();
    let line = status.lines().find(|line| line.starts_with(name)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() << 10
}

async fn capped() -> (App, StandIn, Turn) {
    let model = model(|_| done()).await;
    // Thread stacks count toward the cap, so their number must not depend on the machine.
    let app = App::with(&model, &[("TOKIO_WORKER_THREADS", "2")]).await;
    prlimit(Some(app.pid()), Resource::Data, Rlimit { current: Some(MEMORY_CAP), maximum: None }).unwrap();
    let turn = begin(&app, "Go.", json!({"capabilities": {"browser": false}})).await;
    turn.end(&app).await;
    (app, model, turn)
}

fn head(method: &str, path: &str, header: &str) -> String {
    format!("{method} {path} HTTP/1.1\r\nhost: a\r\nauthorization: Bearer {KEY}\r\n{header}\r\n\r\n")
}

/// Reads the status while it sends, since a refusal may come before the end. `None` if the server hung up.
async fn status_of(app: &App, head: String, body: &[u8], times: usize) -> Option<u16> {
    let (reader, mut writer) = connect(&app.url, "").await.into_split();
    let send = async {
        for bytes in std::iter::once(head.as_bytes()).chain(std::iter::repeat_n(body, times)) {
            if writer.write_all(bytes).await.is_err() {
                break;
            }
        }
        std::future::pending().await
    };
    let mut lines = BufReader::new(reader).lines();
    let line = tokio::select! { line = soon(lines.next_line()) => line, never = send => never };
    line.ok()??.split(' ').nth(1)?.parse().ok()
}

/// Each path in the routers' source, so that a route added later is tried too.
fn routes(turn: &Turn) -> Vec<String> {
    let sources = super::files_in(&std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
    let source: String = sources.iter().flat_map(std::fs::read_to_string).collect();
    let paths = regex::Regex::new(r#""(/(?:api|edit|sign-|invite|guest|healthz|metrics)[^" ?]*)""#).unwrap();
    let segment = regex::Regex::new(r"\{[^}]*\}").unwrap();
    let fill = |path: &str| {
        let path = path.replace("{id}", &turn.session_id).replace("{request}", turn.field("requestId"));
        segment.replace_all(&path, "x").into_owned()
    };
    let routes: std::collections::BTreeSet<_> = paths.captures_iter(&source).map(|found| fill(&found[1])).collect();
    assert!(routes.contains("/api/session") && routes.len() > 15, "{routes:?}");
    routes.into_iter().chain(["/".into()]).collect()
}

#[tokio::test]
async fn every_route_outlives_oversize_and_deeply_nested_requests() {
    let (app, _model, turn) = capped().await;
    let chunk = [b"100000\r\n", &[b' '; 1 << 20][..], b"\r\n"].concat();
    let (nested, long) = (format!(r#"{{"text":{}"#, "[".repeat(100_000)), "a/".repeat(100_000));
    for path in routes(&turn) {
        for method in ["GET", "POST", "PUT"] {
            let statuses = [
                status_of(&app, head(method, &path, "content-length: 1099511627776"), b"", 0).await,
                status_of(&app, head(method, &path, "transfer-encoding: chunked"), &chunk, 2048).await,
                status_of(
                    &app,
                    head(method, &path, &format!("content-length: {}", nested.len())),
                    nested.as_bytes(),
                    1,
                )
                .await,
            ];
            assert!(
                statuses[0].is_some() && statuses.iter().flatten().all(|status| *status < 500),
                "{method} {path}: {statuses:?}"
            );
        }
        for request in [head("GET", &format!("{path}?q={long}"), "a: b"), head("GET", &path, &format!("a: {long}"))] {
            assert!(matches!(status_of(&app, request, b"", 0).await, None | Some(414 | 431)), "{path}");
        }
    }
    turn.send(&app, "Still there?").await.value(&app).await;
    assert_lacks(app.log(), "panicked");
}

#[tokio::test]
async fn each_limit_on_a_body_is_named() {
    let (app, _model, turn) = capped().await;
    let message = App::messages("Go.");
    let cases = [
        ("files", format!("[{}0]", "0,".repeat(20 << 20)), "200000 JSON values"),
        ("unknown", format!("[{}0]", r#"{"a":{}},"#.repeat(800_000)), "200000 JSON values"),
        ("unknown", format!("\"{}\"", "x".repeat(8 << 20)), "8 MiB"),
        ("files", json!([{"path": "a", "text": "x".repeat((32 << 20) + 1)}]).to_string(), "32 MiB"),
        ("files", json!([{"path": "a/".repeat(100_000) + "a", "text": ""}]).to_string(), "files[0].path"),
        ("metadata", "[".repeat(90_000) + &"]".repeat(90_000), "127 levels"),
        ("outputSchema", r#"{"not":"#.repeat(90_000) + "{}" + &"}".repeat(90_000), "127 levels"),
    ];
    for (field, value, named) in cases {
        let body = bytes::Bytes::from(format!(r#"{{"messages":{message},"{field}":{value}}}"#));
        for path in ["/api/session".into(), format!("{}/agent/messages", turn.path)] {
            let refused = app.call("POST", &path, body.clone()).await;
            assert!(matches!(refused.status, 400 | 413), "{field}: {}", refused.status);
            assert_has(refused.text(), named);
        }
    }
    // Commas and brackets inside a string are text.
    let commas = json!([{"path": "a.csv", "text": "\\\",[{".repeat(100_000)}]);
    turn.try_send(&app, json!({"text": "Go.", "files": commas})).await.expect(202);
}

#[tokio::test]
async fn many_large_bodies_at_once_are_held_back_while_small_ones_get_in() {
    let (app, _model, turn) = capped().await;
    let (app, megabyte) = (Arc::new(app), Arc::new(vec![b' '; 1 << 20]));
    let mut senders = tokio::task::JoinSet::new();
    for _ in 0..30 {
        let (app, megabyte, head) =
            (app.clone(), megabyte.clone(), head("POST", "/api/session", "content-length: 40000000"));
        senders.spawn(async move { status_of(&app, head, &megabyte, 30).await });
    }
    // Four of them fit in one key's share, and stall.
    for _ in 0..26 {
        assert!(matches!(senders.join_next().await.unwrap().unwrap(), None | Some(429)));
    }
    turn.send(&app, "Small.").await.value(&app).await;
    let other = app.cli(&["keys", "create", "other"]).await;
    app.call_as(&other, "PUT", &format!("{}/files/other", turn.path), vec![0; 30 << 20]).await.expect(200);
    senders.shutdown().await;
    let path = format!("{}/files/large", turn.path);
    let upload = async || status_of(&app, head("PUT", &path, "content-length: 31457280"), &megabyte, 30).await;
    eventually(async || (upload().await == Some(200)).then_some(())).await;
}

#[tokio::test]
async fn a_models_deepest_arguments_can_be_stored_resumed_and_cancelled() {
    let nested = |depth| format!(r#"{{"a":{}{}}}"#, "[".repeat(depth), "]".repeat(depth));
    let model = StandIn::replying(
        crate::standin::Dialect::Chat,
        [
            Reply::text("").and_raw_call("list_evidence", &nested(126)),
            Reply::text("").and_raw_call("list_evidence", &nested(100_000)),
            super::ask(),
        ],
    )
    .await;
    let mut app = App::start(&model).await;
    let turn = begin(&app, "Go.", json!({})).await;
    turn.stream(&app).await.until("input.requested").await;
    app.crash_and_restart().await;
    assert_eq!(app.call("GET", &format!("{}/messages", turn.path), "").await.status, 200);
    assert_eq!(turn.cancel(&app).await["cancelled"], 1);
}

#[tokio::test]
async fn a_file_larger_than_the_servers_memory_can_be_downloaded() {
    let (app, _model, turn) = capped().await;
    app.call("PUT", &format!("{}/files/large", turn.path), "start").await.expect(200);
    let file =
        std::fs::File::options().write(true).open(app.data().join("workspaces").join(&turn.session_id).join("large"));
    file.unwrap().set_len(MEMORY_CAP).unwrap();
    let mut reader = connect(&app.url, &head("GET", &format!("{}/files/large", turn.path), "connection: close")).await;
    let mut reader = BufReader::with_capacity(1 << 20, &mut reader);
    assert!(soon(tokio::io::copy_buf(&mut reader, &mut tokio::io::sink())).await.unwrap() > MEMORY_CAP);
}
