//! A fault harms its own session or connection, and no other.

use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::routing::get;
use errand::api::connections::{self, ConnectionLimits};
use rustix::process::Signal;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::{ask, begin, database, done, model};
use crate::standin::{Gate, Reply};
use crate::support::{App, KEY, Site, assert_has, soon};

pub async fn connect(url: &str, first_words: &str) -> TcpStream {
    let mut socket = TcpStream::connect(url.trim_start_matches("http://")).await.unwrap();
    socket.write_all(first_words.as_bytes()).await.unwrap();
    socket
}

/// Starts two sessions, damages the first one's row while the server is down, and starts it again.
async fn damage_one_of_two(sql: &str) -> (App, crate::standin::StandIn, crate::support::Turn) {
    let gate = Gate::new();
    let held = gate.clone();
    let model = model(move |seen| if seen.mentions("Ask.") { ask() } else { done() }.held(&held)).await;
    let mut app = App::start(&model).await;
    let (damaged, bystander) = (begin(&app, "Ask.", json!({})).await, begin(&app, "Go.", json!({})).await);
    app.signal(Signal::KILL).await;
    assert_eq!(database(&app).execute(&format!("UPDATE turns SET {sql} WHERE session_id = 1"), []), Ok(1));
    gate.open();
    app.launch().await;
    bystander.value(&app).await;
    (app, model, damaged)
}

#[tokio::test]
async fn a_panic_ends_its_own_turn_alone() {
    // Intake refuses a negative wait, and making a duration of one panics.
    let (app, _model, turn) = damage_one_of_two("terms = json_set(terms, '$.limits.maxWaitSeconds', -1)").await;
    let end = turn.end(&app).await;
    app.logged("panicked").await;
    assert_eq!([&end["outcome"], &end["deliverable"]["status"]], ["errored", "failed"]);
    assert_eq!(turn.parts(&app, "tool-result").await.len(), 1);
    turn.send(&app, "Again.").await.stream(&app).await.until("input.requested").await;
}

#[tokio::test]
async fn a_turn_that_cannot_be_read_holds_up_no_other() {
    let (app, _model, _) = damage_one_of_two("progress = 'damaged'").await;
    app.logged("a turn could not be started").await;
    begin(&app, "Go.", json!({})).await.value(&app).await;
}

#[tokio::test]
async fn stalled_readers_senders_and_receivers_hold_up_nobody() {
    let gate = Gate::new();
    let held = gate.clone();
    let model = model(move |_| Reply::text("long ".repeat(200_000)).held(&held)).await;
    let app = App::with(&model, &[("ERRAND_CONTEXT_WINDOW", "10000000")]).await;
    let (deaf, receiver) = (Site::start(async |_| std::future::pending::<()>().await).await, Site::receiver().await);
    let turn = begin(&app, "Go.", json!({"callback": {"url": deaf.url}})).await;
    let head =
        |line: &str| format!("{line} HTTP/1.1\r\nhost: a\r\nauthorization: Bearer {KEY}\r\nconnection: close\r\n");
    let small = tokio::net::TcpSocket::new_v4().unwrap();
    small.set_recv_buffer_size(4096).unwrap();
    let mut reader = small.connect(app.url.trim_start_matches("http://").parse().unwrap()).await.unwrap();
    reader.write_all((head(&format!("GET {}", turn.field("streamUrl"))) + "\r\n").as_bytes()).await.unwrap();
    let mut senders = Vec::new();
    for rest in ["", "content-length: 8000000\r\n\r\n{"].repeat(100) {
        senders.push(connect(&app.url, &(head("POST /api/session") + rest)).await);
    }

    gate.open();
    let events = turn.events(&app).await;
    begin(&app, "Go.", json!({"callback": {"url": receiver.url}})).await.value(&app).await;
    receiver.wait_for(2).await;
    let mut late = Vec::new();
    soon(reader.read_to_end(&mut late)).await.unwrap();
    assert_eq!(String::from_utf8_lossy(&late).lines().filter(|line| line.starts_with("id: ")).count(), events.len());
}

#[tokio::test]
async fn idle_and_stalled_connections_are_closed_to_make_room() {
    let chunk = || Ok::<_, std::io::Error>(Bytes::from_static(&[0; 1 << 16]));
    let endless = async move || Body::from_stream(futures_util::stream::repeat_with(chunk));
    let router = Router::new().route("/", get(async || "served")).route("/endless", get(endless));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let limits = ConnectionLimits { connections: 1, timeout: Duration::from_millis(300) };
    tokio::spawn(connections::serve(listener, router, limits, std::future::pending()));

    for words in ["", "GET / HTTP/1.1\r\nhost", "GET / HTTP/1.1\r\n\r\n", "GET /endless HTTP/1.1\r\n\r\n"] {
        let mut holder = connect(&address.to_string(), words).await;
        // The server runs on this thread, so this request is whole before its time starts.
        let mut next = std::net::TcpStream::connect(address).unwrap();
        std::io::Write::write_all(&mut next, b"GET / HTTP/1.1\r\nconnection: close\r\n\r\n").unwrap();
        let reply = tokio::task::spawn_blocking(|| std::io::read_to_string(next));
        assert_has(soon(reply).await.unwrap().unwrap(), "served");
        // It had the only place, so it must be closed by now, by an end or a reset.
        let _ = soon(tokio::io::copy(&mut holder, &mut tokio::io::sink())).await;
    }
}

#[tokio::test]
async fn a_write_that_fails_halfway_leaves_nothing_wherever_it_stands_in_a_commit() {
    use errand::store::{Error, KeyGrants, Store};
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(&folder.path().join("errand.db")).unwrap();
    // The first holds the writer until the rest are waiting, so that all share one commit.
    let (release, held) = std::sync::mpsc::channel::<()>();
    let mut held = Some(held);
    let writes = ["bad", "a", "panics", "bad", "b"].map(|name| {
        let held = held.take();
        store.write(move |tx| {
            held.inspect(|held| held.recv().unwrap());
            tx.add_key(name, &rand::random::<[u8; 32]>(), "", &KeyGrants::default())?;
            assert_ne!(name, "panics");
            if name == "bad" { Err(Error::RunClosed) } else { Ok(()) }
        })
    });
    release.send(()).unwrap();
    let succeeded: Vec<_> = futures_util::future::join_all(writes).await.iter().map(Result::is_ok).collect();
    assert_eq!(succeeded, [false, true, false, false, true]);
    let keys = store.read(|db| db.keys()).await.unwrap();
    assert_eq!(keys.iter().map(|key| key.name.as_str()).collect::<Vec<_>>(), ["a", "b"]);
}
