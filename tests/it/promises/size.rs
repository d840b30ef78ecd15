//! The write-ahead log stays bounded, and old sessions go only when the operator says so.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::http::StatusCode;
use errand::store::{KeyGrants, Store};
use serde_json::json;

use super::{ask, begin, database, done, files_in, model, with_files};
use crate::support::{App, Site, eventually};

/// Writes that many bytes, and returns the size of the log.
async fn grow(store: &Store, folder: &std::path::Path, bytes: usize) -> u64 {
    let (name, hash) = ("x".repeat(bytes), rand::random::<[u8; 32]>());
    store.write(move |tx| tx.add_key(&name, &hash, "", &KeyGrants::default())).await.unwrap();
    folder.join("errand.db-wal").metadata().unwrap().len()
}

#[tokio::test]
async fn readers_that_overlap_without_a_gap_do_not_let_the_log_grow() {
    let folder = tempfile::tempdir().unwrap();
    let (store, is_over) = (Store::open(&folder.path().join("errand.db")).unwrap(), Arc::new(AtomicBool::new(false)));
    for pause in [23, 31, 47] {
        let (store, is_over) = (store.clone(), is_over.clone());
        let linger =
            move |db: &errand::store::Db| db.erasures().map(|_| std::thread::sleep(Duration::from_millis(pause)));
        tokio::spawn(async move {
            while !is_over.load(Ordering::Relaxed) {
                store.read(linger).await.unwrap();
            }
        });
    }
    for _ in 0..2 {
        for _ in 0..200 {
            if grow(&store, folder.path(), 1 << 19).await > 16 << 20 {
                break;
            }
        }
        // The writes go on, so the readers never all catch up.
        eventually(async || (grow(&store, folder.path(), 1).await <= 16 << 20).then_some(())).await;
    }
    is_over.store(true, Ordering::Relaxed);
}

#[tokio::test]
async fn the_log_shrinks_by_itself_after_another_programs_long_read() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(&folder.path().join("errand.db")).unwrap();
    let reader = rusqlite::Connection::open(folder.path().join("errand.db")).unwrap();
    reader.execute_batch("BEGIN; CREATE TEMP TABLE seen AS SELECT count(*) FROM keys").unwrap();
    while grow(&store, folder.path(), 1 << 19).await < 24 << 20 {}
    drop(reader);
    eventually(async || (grow(&store, folder.path(), 1 << 19).await <= 16 << 20).then_some(())).await;
}

#[tokio::test]
async fn checkpoints_are_left_to_litestream_until_it_has_gone() {
    let model = model(|_| done()).await;
    let mut app = App::start(&model).await;
    let turn = begin(&app, "Go.", json!({})).await;
    turn.end(&app).await;
    let litestream = database(&app);
    litestream.execute_batch("CREATE TABLE _litestream_seq (id); BEGIN; SELECT 1 FROM _litestream_seq").unwrap();
    app.restart().await;
    app.logged("Litestream is reading").await;

    // Any checkpoint would move what the log held before that read into the file.
    let (file, log) = (app.data().join("errand.db"), app.data().join("errand.db-wal"));
    let before = file.metadata().unwrap().modified().unwrap();
    let large = begin(&app, "Go.", with_files(&"x".repeat(6 << 20))).await;
    large.end(&app).await;
    assert_eq!(app.call("DELETE", &turn.path, "").await.status, 200);
    assert_eq!(file.metadata().unwrap().modified().unwrap(), before);

    litestream.execute_batch("COMMIT").unwrap();
    app.logged("Litestream has stopped").await;
    eventually(async || (log.metadata().unwrap().len() == 0).then_some(())).await;
}

#[tokio::test]
async fn a_stream_left_open_holds_no_snapshot() {
    let model = model(|_| ask()).await;
    let app = App::start(&model).await;
    let mut stream = begin(&app, "Go.", json!({})).await.stream(&app).await;
    stream.until("input.requested").await;
    begin(&app, "Go.", json!({})).await;
    assert!(!super::query::<bool>(&app, "PRAGMA wal_checkpoint(TRUNCATE)"), "a reader is in the way");
}

#[tokio::test]
async fn retention_takes_only_old_settled_sessions_and_only_when_set() {
    let model = model(|seen| if seen.mentions("Ask.") { ask() } else { done() }).await;
    let down = Site::start(async |_| StatusCode::BAD_GATEWAY).await;
    let mut app = App::with(&model, &[("ERRAND_WEBHOOK_RETRY_BASE", "1h")]).await;
    let (old, revived) = (begin(&app, "Go.", with_files("old")).await, begin(&app, "Go.", json!({})).await);
    let undelivered = begin(&app, "Go.", json!({"callback": {"url": down.url}})).await;
    let parked = begin(&app, "Ask.", json!({})).await;
    parked.stream(&app).await.until("input.requested").await;
    for turn in [&old, &revived, &undelivered] {
        turn.end(&app).await;
    }
    database(&app).execute_batch("UPDATE sessions SET created_at = 1, updated_at = 1").unwrap();
    app.restart().await;
    revived.send(&app, "More.").await.end(&app).await;
    old.value(&app).await;

    app.set("ERRAND_RETENTION_DAYS", "30");
    app.restart().await;
    eventually(async || files_in(&app.data().join("workspaces")).is_empty().then_some(())).await;
    app.call("GET", &old.path, "").await.error(404, "not_found");
    for kept in [revived, undelivered, parked] {
        kept.status(&app).await;
    }
}
