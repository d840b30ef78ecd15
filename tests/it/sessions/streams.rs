//! `streamUrl`.

use futures_util::future::join_all;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::{answer, serving, structured};
use crate::standin::{Dialect, Gate, Reply, StandIn};
use crate::support::{App, KEY, assert_has, kinds, send, soon};

#[tokio::test]
async fn text_is_live_only_and_the_rest_replays_the_same() {
    let (start, midway) = (Gate::new(), Gate::new());
    let call = Reply::call("list_files", json!({"path": "."})).held(&start);
    let (_model, app) =
        serving([call, Reply::text("one\ntwo\r\n3").held_midway(&midway), Reply::json(answer("yes"))]).await;
    let body = r#"{"messages": [{"role": "user", "parts": [{"type": "text", "text": "Go."}]}], "source": "cli", "metadata": {
        "big": 12345678901234567890123, "text": "a\nb"
    }, "outputSchema": {"type": "object", "properties": {"answer": {"type": "string"}}}}"#;
    let turn = crate::support::Turn::new(app.call("POST", "/api/session", body).await.expect(201));
    let (mut watcher, whole) = (turn.stream(&app).await, turn.stream(&app).await);
    start.open();
    assert_eq!(watcher.until("text.delta").await.data["text"], "one\n");
    midway.open();

    let live = whole.rest().await;
    let (deltas, stored): (Vec<_>, Vec<_>) = live.iter().cloned().partition(|event| event.kind == "text.delta");
    assert_eq!(deltas.iter().map(|event| event.data["text"].as_str().unwrap()).collect::<String>(), "one\ntwo\r\n3");
    assert!(deltas.iter().all(|event| event.id.is_none()));
    let mut order = kinds(&live);
    order.dedup();
    let tool = ["message.completed", "tool.started", "tool.completed"];
    assert_eq!(
        order,
        [&["run.started"], &tool[..], &["text.delta", "message.completed", "deliverable.ready", "run.completed"]]
            .concat()
    );
    for event in &live {
        assert_eq!(event.data["kind"], event.kind);
        ["sessionId", "requestId", "runId"].iter().for_each(|name| assert_eq!(event.data[name], turn.receipt[name]));
        assert!(event.data["timestamp"].as_str().unwrap().parse::<jiff::Timestamp>().is_ok());
    }
    assert_eq!(turn.stream(&app).await.rest().await, stored);
    assert_eq!(turn.stream_after(&app, "3").await.rest().await, stored[3..]);

    let raw = app.call("GET", turn.field("streamUrl"), "").await;
    assert_has(
        raw.text(),
        r#""source":"cli","origin":"external","turn":1,"userId":null,"metadata":{"big": 12345678901234567890123,"#,
    );
    let headers = ["content-type", "cache-control", "x-accel-buffering"].map(|name| raw.header(name));
    assert_eq!(headers, ["text/event-stream", "no-cache", "no"]);
    let (url, bearer) = (format!("{}{}", app.url, turn.field("streamUrl")), format!("Bearer {KEY}"));
    for (last, status) in [("7", 204), ("99999999999", 204), ("seven", 400)] {
        assert_eq!(send("GET", &url, &[("authorization", &bearer), ("last-event-id", last)], "").await.status, status);
    }
}

#[tokio::test]
async fn each_request_has_its_own_events_and_ids_rise_through_the_session() {
    let (_model, app) = serving([Reply::text("One."), Reply::text("Two.")]).await;
    let first = app.create(json!({})).await;
    let second = first.send(&app, "More.").await;
    let ids = async |turn: &crate::support::Turn| {
        turn.events(&app).await.iter().map(|event| event.id.unwrap()).collect::<Vec<_>>()
    };
    assert_eq!((ids(&second).await, ids(&first).await), (vec![4, 5, 6], vec![1, 2, 3]));
}

#[tokio::test]
async fn readers_that_join_during_a_flood_get_each_event_once_and_in_order() {
    let model = StandIn::scripted(Dialect::Chat, |seen| match seen.results.len() {
        300.. => Reply::text("Done."),
        // One commit of these is more than a live reader's backlog.
        100 => (0..150).fold(Reply::text(""), |reply, n| reply.and_call("unknown", json!({"n": n}))),
        _ => (0..5)
            .fold(Reply::text("More."), |reply, n| reply.and_call("list_evidence", json!({"n": [seen.number, n]}))),
    })
    .await;
    let app = App::start(&model).await;
    let turn = app.create(json!({})).await;
    let read = async |joins_at: usize| {
        model.wait_for_requests(joins_at).await;
        turn.stream_after(&app, "5").await.rest().await.iter().filter_map(|event| event.id).collect::<Vec<_>>()
    };
    let readers = join_all((1..30).step_by(3).map(read)).await;
    let expected: Vec<u64> = (6..=turn.events(&app).await.len() as u64).collect();
    assert!(expected.len() > 600);
    readers.iter().for_each(|ids| assert_eq!(ids, &expected));
}

#[tokio::test]
async fn a_quiet_stream_gets_heartbeats_until_its_key_is_revoked() {
    let gate = Gate::new();
    let (_model, app) = serving([Reply::text("Late.").held(&gate)]).await;
    let (turn, doomed) = (app.create(structured()).await, app.cli(&["keys", "create", "doomed"]).await);
    let url = format!("{}{}", app.url, turn.field("streamUrl"));
    let revoked = crate::support::Events::open(&url, &[("x-jarvis-api-key", &doomed)]).await;
    app.cli(&["keys", "revoke", "doomed"]).await;

    let mut socket = tokio::net::TcpStream::connect(app.url.trim_start_matches("http://")).await.unwrap();
    let request =
        format!("GET {} HTTP/1.1\r\nhost: errand\r\nx-jarvis-api-key: {KEY}\r\n\r\n", turn.field("streamUrl"));
    socket.write_all(request.as_bytes()).await.unwrap();
    let mut lines = BufReader::new(socket).lines();
    while !soon(lines.next_line()).await.unwrap().unwrap().starts_with(':') {}
    assert_eq!(kinds(&revoked.rest().await), ["run.started"]);
}

#[tokio::test]
async fn stored_events_read_back_as_they_were_sent() {
    let replies = [Reply::call("list_files", json!({})), Reply::text("Done."), Reply::json(super::answer("yes"))];
    let (_model, app) = super::serving(replies).await;
    let turn = app.create(json!({"outputSchema": super::short_answer(), "metadata": {"a": [1, null]}})).await;
    for sent in turn.events(&app).await {
        let event: errand::session::Event = serde_json::from_value(sent.data.clone()).unwrap();
        assert_eq!(event.kind().as_str(), sent.kind);
        json!(event).as_object().unwrap().iter().for_each(|(field, value)| assert_eq!(&sent.data[field], value));
    }
}
