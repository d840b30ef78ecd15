//! A disk that is really full: a small tmpfs, in a mount namespace that the test re-enters itself in.

use std::path::PathBuf;

use rustix::process::Signal;
use serde_json::json;

use super::{assert_sound, begin, done, files_in, model, query};
use crate::standin::{Gate, Reply};
use crate::support::{App, Site, assert_has, eventually, kinds};

/// True inside the namespace, where every temporary folder is on the small disk. Outside, runs the test there.
fn is_on_small_disk() -> bool {
    if std::env::var_os("SMALL_DISK").is_some() {
        return true;
    }
    let disk = tempfile::tempdir().unwrap();
    let mut command = std::process::Command::new("bwrap");
    command.args(["--die-with-parent", "--dev-bind", "/", "/", "--size", "16777216", "--tmpfs"]).arg(disk.path());
    command.arg(std::env::current_exe().unwrap()).args(["--exact", std::thread::current().name().unwrap()]);
    let output = command.env("SMALL_DISK", "1").env("TMPDIR", disk.path()).output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && said.contains("1 passed"), "{said}");
    false
}

/// Takes all the room but `spare` bytes, until it is dropped.
struct Filler(PathBuf);

impl Filler {
    fn leaving(app: &App, spare: u64) -> Self {
        let path = app.home.path().join("filler");
        let mut file = std::fs::File::create(&path).unwrap();
        assert_eq!(
            std::io::copy(&mut std::io::repeat(1), &mut file).unwrap_err().kind(),
            std::io::ErrorKind::StorageFull
        );
        file.set_len(file.metadata().unwrap().len() - spare).unwrap();
        Self(path)
    }
}

impl Drop for Filler {
    fn drop(&mut self) {
        std::fs::remove_file(&self.0).unwrap();
    }
}

#[tokio::test]
async fn intake_is_refused_and_work_goes_on_when_there_is_room() {
    if !is_on_small_disk() {
        return;
    }
    let gate = Gate::new();
    let held = gate.clone();
    let model = model(move |seen| match seen.results.len() {
        0 => Reply::call("write_file", json!({"path": "a", "content": "b"})).held(&held),
        _ => done(),
    })
    .await;
    let (app, receiver) = (App::start(&model).await, Site::receiver().await);
    let fields =
        json!({"capabilities": {"browser": false}, "callback": {"url": receiver.url, "events": ["run.completed"]}});
    let turn = begin(&app, "Go.", fields).await;
    gate.reached().await;

    let filler = Filler::leaving(&app, 0);
    gate.open();
    app.logged("a commit failed").await;
    let refused = app.try_create(json!({"idempotencyKey": "later"})).await;
    assert_has(refused.error(503, "unavailable"), "nothing was changed");
    turn.try_send(&app, json!({"text": "More."})).await.error(503, "unavailable");
    app.call("PUT", &format!("{}/files/upload", turn.path), "bytes").await.error(503, "unavailable");
    assert_eq!(turn.status(&app).await["turnState"], "running");
    assert!(!app.try_cli(&["backup", "saved"]).await.status.success());
    assert_eq!(std::fs::read_dir(app.home.path()).unwrap().count(), 2, "only the data and the filler");
    assert_eq!(files_in(&app.data().join("workspaces")).len(), 0);

    drop(filler);
    let step = ["message.completed", "tool.started", "tool.completed", "message.completed"];
    assert_eq!(
        kinds(&turn.events(&app).await),
        [&["run.started"], &step[..], &["deliverable.ready", "run.completed"]].concat()
    );
    assert_eq!(turn.parts(&app, "tool-result").await[0]["isError"], false);
    assert_eq!(receiver.wait_for(1).await[0].json()["data"]["outcome"], "succeeded");
    assert_eq!(query::<i64>(&app, "SELECT count(*) FROM turns"), 1);
    assert_eq!(app.try_create(json!({"idempotencyKey": "later"})).await.header("idempotent-replayed"), "");
    assert_sound(&app);
}

#[tokio::test]
async fn the_server_stops_and_starts_while_it_is_full() {
    if !is_on_small_disk() {
        return;
    }
    let gate = Gate::new();
    let held = gate.clone();
    let model = model(move |_| done().held(&held)).await;
    let mut app = App::with(&model, &[("ERRAND_MAX_RUNS", "1")]).await;
    let turns = [begin(&app, "Go.", json!({})).await, begin(&app, "Go.", json!({})).await];
    gate.reached().await;

    let filler = Filler::leaving(&app, 0);
    app.restart().await;
    app.signal(Signal::KILL).await;
    app.launch().await;
    assert_eq!(turns[1].request_status(&app).await["status"], "pending");
    app.try_create(json!({})).await.error(503, "unavailable");
    gate.open();
    drop(filler);
    for turn in turns {
        let end = turn.end(&app).await;
        assert_eq!([&end["outcome"], &end["runId"]], ["succeeded", turn.field("runId")]);
    }
    assert_sound(&app);
}

#[tokio::test]
async fn accepted_files_wait_for_room_in_the_workspace() {
    if !is_on_small_disk() {
        return;
    }
    let never = Gate::new();
    let model = model(move |seen| if seen.mentions("Hang.") { done().held(&never) } else { done() }).await;
    let app = App::with(&model, &[("ERRAND_MAX_RUNS", "1")]).await;
    let ahead = begin(&app, "Hang.", json!({})).await;
    let files = [("a", 1), ("large", 2 << 20), ("z", 1)].map(|(path, n)| json!({"path": path, "text": "x".repeat(n)}));
    let turn = begin(&app, "Go.", json!({"capabilities": {"browser": false}, "files": files})).await;
    let filler = Filler::leaving(&app, 1 << 20);
    ahead.cancel(&app).await;
    // A small one is written, and then the large one does not fit.
    eventually(async || (turn.get(&app, "/files").await["files"] != json!([])).then_some(())).await;
    assert_eq!(turn.status(&app).await["turnState"], "running");
    drop(filler);
    turn.value(&app).await;
    assert_eq!(app.call("GET", &format!("{}/files/large", turn.path), "").await.bytes.len(), 2 << 20);
}

#[tokio::test]
async fn waiting_for_room_is_not_counted_as_work() {
    if !is_on_small_disk() {
        return;
    }
    let gate = Gate::new();
    let held = gate.clone();
    let model = model(
        move |seen| if seen.results.is_empty() { Reply::call("list_files", json!({})).held(&held) } else { done() },
    )
    .await;
    let app = App::start(&model).await;
    let turn = begin(&app, "Go.", json!({"capabilities": {"browser": false}, "limits": {"maxSeconds": 4}})).await;
    gate.reached().await;

    let (filler, began) = (Filler::leaving(&app, 0), std::time::Instant::now());
    gate.open();
    eventually(async || (began.elapsed().as_secs() >= 5).then_some(())).await;
    let failures = app.log().matches("a commit failed").count() as u64;
    assert!((1..=4 * began.elapsed().as_secs()).contains(&failures), "{failures} attempts: it must pause between them");
    drop(filler);
    assert_eq!(turn.end(&app).await["outcome"], "succeeded");
}
