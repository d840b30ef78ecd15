//! Delete overwrites a session, and `errand vacuum` removes the fragments that SQLite left between other rows.

use errand::session::{Origin, SessionId};
use errand::store::{NewSession, Store};
use errand::turn::{NewTurn, Turns};
use futures_util::future::join_all;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rustix::process::Signal;
use serde_json::json;

use super::{begin, database, done, files_in, model, with_files};
use crate::standin::Reply;
use crate::support::{App, Site, assert_has, errand, eventually};

fn traces(app: &App, words: &[&str]) -> Vec<String> {
    traces_in(&app.data(), words)
}

/// Each file that has one of the words in its name or bytes, with the text around it.
fn traces_in(folder: &std::path::Path, words: &[&str]) -> Vec<String> {
    let mut found = Vec::new();
    for path in files_in(folder) {
        let bytes = [path.to_str().unwrap().as_bytes(), &std::fs::read(&path).unwrap_or_default()].concat();
        for at in words.iter().flat_map(|word| memchr::memmem::find_iter(&bytes, word)) {
            found.push(format!(
                "{path:?} at {at}: {}",
                bytes[at.saturating_sub(40)..bytes.len().min(at + 40)].escape_ascii()
            ));
        }
    }
    found
}

#[tokio::test]
async fn nothing_is_left_of_any_part_of_a_session() {
    let model = model(|seen| match seen.results.len() {
        _ if seen.offers("submit_result") => Reply::call("submit_result", json!({"result": "zqxsecret result"})),
        0 => Reply::text("zqxsecret said")
            .and_call("view_image", json!({"source": "dot.png"}))
            .and_call("read_file", json!({"path": "note.txt"}))
            .and_call("record_requirements", json!({"requirements": ["zqxsecret need"]}))
            .and_call("spawn_agents", json!({"agents": [{"objective": "zqxsecret child"}]}))
            .and_call("wait_for_agents", json!({})),
        _ => Reply::call("elicit_user_input", json!({"question": "zqxsecret question"})),
    })
    .await;
    let (app, receiver) = (App::start(&model).await, Site::receiver().await);
    let mut fields = with_files(&"zqxsecret file\n".repeat(9000));
    let more = json!({
        "subAgents": true, "userId": "zqxsecret user", "idempotencyKey": "zqxsecret key", "systemPrompt": "zqxsecret system",
        "metadata": {"zqxsecret name": "zqxsecret value"}, "callback": {"url": receiver.url, "secret": "zqxsecret hook"},
        "siteAuth": [{"origin": "https://zqxsecret.example", "cookies": {"id": "zqxsecret"}}],
    });
    fields.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    let turn = begin(&app, "zqxsecret prompt", fields).await;
    turn.stream(&app).await.until("input.requested").await;
    turn.send(&app, "zqxsecret answer").await.stream(&app).await.until("input.requested").await;
    assert_eq!(app.get("/api/sessions?q=zqxsecret").await["sessions"][0]["sessionId"], turn.session_id);
    let child = turn.get(&app, "").await["children"][0]["id"].as_str().unwrap().to_owned();
    let words = ["zqxsecret", &turn.session_id, &child, turn.field("requestId"), turn.field("runId")];
    assert!(traces(&app, &words).iter().any(|trace| trace.contains("evidence")));

    app.call("DELETE", &turn.path, "").await.expect(200);
    assert_eq!(app.get("/api/sessions?q=zqxsecret").await["sessions"], json!([]));
    eventually(async || traces(&app, &words).is_empty().then_some(())).await;
}

/// Sessions share pages, and SQLite moves their rows about as pages split and merge.
#[tokio::test]
async fn a_vacuum_leaves_nothing_between_the_rows_of_other_sessions() {
    let folder = tempfile::tempdir().unwrap();
    let (store, mut rng) = (Store::open(&folder.path().join("errand.db")).unwrap(), StdRng::seed_from_u64(1));
    let turns = Turns::new(store.clone(), Default::default());
    let creates = (0..1500).map(|number| {
        let word = if number % 3 == 0 { "staying" } else { "zqxsecret" };
        let mut text = || format!("{:x}{word}{}", rng.random::<u32>(), " x".repeat(rng.random_range(0..80)));
        let session = NewSession {
            idempotency_key: Some(text()),
            key_id: None,
            user_id: Some(text()),
            source: Default::default(),
            title: text(),
            metadata: serde_json::value::to_raw_value(&json!({"tag": text()})).unwrap(),
            profile: Default::default(),
            warnings: Vec::new(),
        };
        let turn = NewTurn::of_text(&text(), Origin::External, Default::default());
        turns.write(|tx| tx.create_session(session, turn))
    });
    let created = join_all(creates.collect::<Vec<_>>()).await.into_iter().enumerate();
    let mut doomed: Vec<_> = created.filter(|(at, _)| at % 3 != 0).map(|(_, it)| it.unwrap().session_id).collect();
    doomed.shuffle(&mut rng);
    let deletes = doomed.into_iter().map(|id| {
        store.write(move |tx| tx.erase_session(&tx.find_session(&id)?.unwrap()).and_then(|_| tx.finish_erasure(&id)))
    });
    join_all(deletes.collect::<Vec<_>>()).await.into_iter().for_each(Result::unwrap);
    let size = || folder.path().join("errand.db").metadata().unwrap().len();
    let (fragments, before) = (traces_in(folder.path(), &["zqxsecret"]).len(), size());
    assert!(fragments < 300, "{fragments} fragments are left of some 5,000 copies");

    drop(store);
    let output = errand().arg("vacuum").arg("--data").arg(folder.path()).output().await.unwrap();
    assert_has(String::from_utf8_lossy(&output.stderr), "Rewrote");
    assert_eq!(traces_in(folder.path(), &["zqxsecret"]), [""; 0]);
    assert!(size() < before / 2, "{} of {before} bytes", size());
    let database = rusqlite::Connection::open(folder.path().join("errand.db")).unwrap();
    assert_eq!(database.query_row("PRAGMA integrity_check", [], |row| row.get(0)), Ok("ok".to_owned()));
    assert_eq!(database.query_row("SELECT count(*) FROM sessions", [], |row| row.get(0)), Ok(500));
}

#[tokio::test]
async fn a_vacuum_is_refused_beside_a_server_or_reader_and_loses_nothing_after_a_crash() {
    let model = model(|_| done()).await;
    let mut app = App::start(&model).await;
    let turn = begin(&app, "Find me.", json!({})).await;
    let value = turn.value(&app).await;
    assert_has(String::from_utf8_lossy(&app.try_cli(&["vacuum"]).await.stderr), "holds the lock");
    let reader = database(&app);
    reader.execute_batch("SELECT count(*) FROM sessions").unwrap();
    app.signal(Signal::KILL).await;
    assert_has(String::from_utf8_lossy(&app.try_cli(&["vacuum"]).await.stderr), "such as Litestream");
    drop(reader);
    app.cli(&["vacuum"]).await;
    app.launch().await;
    assert_eq!(turn.value(&app).await, value);
    assert_eq!(app.get("/api/sessions?q=find").await["sessions"][0]["sessionId"], turn.session_id);
}

#[tokio::test]
async fn a_delete_beside_a_long_reader_is_finished_when_the_reader_has_gone() {
    let model = model(|_| done()).await;
    let app = App::start(&model).await;
    let turn = begin(&app, "zqxsecret", json!({})).await;
    turn.end(&app).await;
    let reader = database(&app);
    reader.execute_batch("BEGIN; CREATE TEMP TABLE seen AS SELECT count(*) FROM sessions").unwrap();
    app.call("DELETE", &turn.path, "").await.expect(200);
    begin(&app, "Go.", json!({})).await.value(&app).await;
    drop(reader);
    eventually(async || traces(&app, &["zqxsecret"]).is_empty().then_some(())).await;
}

#[tokio::test]
async fn a_delete_that_a_crash_cut_short_is_finished_at_the_next_start() {
    let model = model(|_| done()).await;
    let mut app = App::start(&model).await;
    let turn = begin(&app, "zqxsecret", with_files("zqxsecret")).await;
    turn.end(&app).await;
    app.signal(Signal::KILL).await;
    // The delete's first transaction, and nothing after it.
    let (store, id) = (Store::open(&app.data().join("errand.db")).unwrap(), turn.session_id.clone());
    let id = SessionId(id);
    store.write(move |tx| tx.erase_session(&tx.find_session(&id)?.unwrap())).await.unwrap();
    app.launch().await;
    eventually(async || traces(&app, &["zqxsecret", &turn.session_id]).is_empty().then_some(())).await;
}
