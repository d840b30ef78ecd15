//! `errand backup` and `errand restore`, and databases that must be refused.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use rustix::process::Signal;
use serde_json::json;

use super::{ask, assert_sound, begin, database, done, files_in, model, with_files};
use crate::standin::{Gate, Reply};
use crate::support::{App, assert_has};

fn mode(path: impl AsRef<Path>) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

async fn refusal(app: &App, arguments: &[&str]) -> String {
    let output = app.try_cli(arguments).await;
    assert!(!output.status.success(), "{arguments:?} succeeded");
    String::from_utf8_lossy(&output.stderr).into()
}

async fn replace_with_backup(app: &mut App) {
    app.signal(Signal::KILL).await;
    fs::remove_dir_all(app.data()).unwrap();
    app.cli(&["restore", "saved.tar.gz"]).await;
    assert_eq!(mode(app.data()), 0o700);
    app.launch().await;
}

#[tokio::test]
async fn a_busy_servers_backup_restores_every_session_whole() {
    let gate = Gate::new();
    let held = gate.clone();
    let model = model(move |seen| match seen.user_texts[0].split('.').next().unwrap() {
        _ if !seen.results.is_empty() => done(),
        _ if seen.mentions("Look.") => Reply::call("view_image", json!({"source": "dot.png"})),
        "Ask" => ask(),
        "Wait" => done().held(&held),
        _ => done(),
    })
    .await;
    let mut app = App::start(&model).await;
    let looked = begin(&app, "Look.", with_files("né 東京")).await;
    let events = looked.events(&app).await;
    let picture = format!("{}/evidence/{}", looked.path, looked.get(&app, "/evidence").await["evidence"][0]["id"]);
    let picture = picture.replace('"', "");
    let shown = app.call("GET", &picture, "").await.bytes;
    let (parked, running) = (begin(&app, "Ask.", json!({})).await, begin(&app, "Wait.", json!({})).await);
    parked.stream(&app).await.until("input.requested").await;
    let queued = running.send(&app, "And then this.").await;

    let churn = async {
        loop {
            let doomed = begin(&app, "Go.", with_files("kept")).await;
            begin(&app, "Go.", with_files("kept")).await.end(&app).await;
            app.call("DELETE", &doomed.path, "").await.expect(200);
        }
    };
    let backups = async {
        for _ in 0..4 {
            app.cli(&["backup", "saved.tar.gz"]).await;
        }
    };
    tokio::select! { () = backups => {}, () = churn => {} }
    assert_eq!(mode(app.home.path().join("saved.tar.gz")), 0o600);
    assert_eq!(fs::read_dir(app.home.path()).unwrap().count(), 2, "only the data and the archive");

    replace_with_backup(&mut app).await;
    gate.open();
    assert_eq!(looked.events(&app).await, events);
    assert_eq!(app.call("GET", &format!("{}/files/note.txt", looked.path), "").await.text(), "né 東京");
    assert!(shown.starts_with(b"\x89PNG") && app.call("GET", &picture, "").await.bytes == shown);
    assert_eq!(running.end(&app).await["runId"], running.receipt["runId"]);
    for turn in [queued, parked.send(&app, "That one.").await] {
        assert_eq!(turn.value(&app).await, json!({"answer": "yes"}));
    }
    for session in app.get("/api/sessions?q=Go&limit=1000").await["sessions"].as_array().unwrap() {
        let note = format!("/api/sessions/{}/files/note.txt", session["sessionId"].as_str().unwrap());
        crate::support::eventually(async || (app.call("GET", &note, "").await.text() == "kept").then_some(())).await;
    }
    assert_sound(&app);
}

#[tokio::test]
async fn whatever_a_shell_leaves_in_a_workspace_no_link_is_followed() {
    let model = model(|_| done()).await;
    let mut app = App::start(&model).await;
    let turn = begin(&app, "Go.", with_files("kept")).await;
    turn.end(&app).await;
    let (workspace, outside) = (app.data().join("workspaces").join(&turn.session_id), app.home.path().join("outside"));
    fs::create_dir(&outside).unwrap();
    fs::write(outside.join("private"), "not the agent's").unwrap();
    symlink(&outside, workspace.join("folder")).unwrap();
    symlink("../../../outside/private", workspace.join("file")).unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, workspace.join("pipe"), rustix::fs::Mode::RWXU).unwrap();
    fs::File::create(workspace.join("sparse")).unwrap().set_len(1 << 40).unwrap();
    let script = workspace.join("a long name/".repeat(30)).join("run\nme");
    fs::create_dir_all(script.parent().unwrap()).unwrap();
    fs::write(&script, "true").unwrap();
    fs::set_permissions(&script, fs::Permissions::from_mode(0o4700)).unwrap();

    let output = app.try_cli(&["backup", "saved.tar.gz"]).await;
    assert_has(String::from_utf8_lossy(&output.stderr), "sparse\": its folder is far over the size limit");
    replace_with_backup(&mut app).await;
    assert_eq!(fs::read_link(workspace.join("folder")).unwrap(), outside);
    assert!(workspace.join("file").is_symlink());
    assert_eq!(fs::metadata(&script).unwrap().permissions().mode() & 0o7777, 0o700);
    assert_eq!(files_in(&workspace).len(), 3);
}

#[tokio::test]
async fn neither_command_destroys_anything_or_leaves_half() {
    let model = model(|_| done()).await;
    let app = App::start(&model).await;
    begin(&app, "Go.", with_files("kept")).await.end(&app).await;
    let home = app.home.path();
    fs::write(home.join("notes.txt"), "mine").unwrap();
    assert_has(refusal(&app, &["backup", "notes.txt"]).await, "is not an Errand backup");
    for own in ["data/errand.db", "data/errand.db-wal", "data/errand.lock", "data/workspaces/saved"] {
        assert_has(refusal(&app, &["backup", own]).await, "the server's own files");
    }
    app.cli(&["backup", "data/saved"]).await;
    assert_has(refusal(&app, &["backup", "saved", "--data", "nowhere"]).await, "no Errand data");
    assert_has(refusal(&app, &["restore", "notes.txt", "--data", "new"]).await, "not an archive made by");
    assert_eq!(fs::read_to_string(home.join("notes.txt")).unwrap(), "mine");

    app.cli(&["backup", "saved"]).await;
    assert_has(refusal(&app, &["restore", "saved"]).await, "is not empty");
    let whole = fs::read(home.join("saved")).unwrap();
    let mut flipped = whole.clone();
    // One bit is not enough: inside a run of zeros, it can leave the data as it was.
    flipped[whole.len() / 2..][..32].iter_mut().for_each(|byte| *byte = !*byte);
    for damaged in [&whole[..whole.len() / 2], &whole[..whole.len() - 1], &flipped] {
        fs::write(home.join("damaged"), damaged).unwrap();
        assert_has(refusal(&app, &["restore", "damaged", "--data", "new"]).await, "nothing was restored");
        assert_eq!(files_in(&home.join("new")), [home.join("new/errand.lock")]);
    }
    app.cli(&["restore", "saved", "--data", "new"]).await;
}

#[tokio::test]
async fn an_archive_cannot_write_through_its_own_links() {
    let app = App::without_model(&[]).await;
    for (link, file) in [("workspaces/session-1/out", "workspaces/session-1/out/planted"), ("workspaces", "other")] {
        let gzip = flate2::GzBuilder::new().comment("Errand backup").write(Vec::new(), Default::default());
        let (mut archive, mut header) = (tar::Builder::new(gzip), tar::Header::new_gnu());
        header.set_size(0);
        header.set_mode(0o700);
        header.set_entry_type(tar::EntryType::Directory);
        archive.append_data(&mut header.clone(), "workspaces/session-1", &[][..]).unwrap();
        header.set_entry_type(tar::EntryType::Symlink);
        archive.append_link(&mut header.clone(), link, app.home.path()).unwrap();
        header.set_entry_type(tar::EntryType::Regular);
        archive.append_data(&mut header, file, &[][..]).unwrap();
        fs::write(app.home.path().join("crafted"), archive.into_inner().unwrap().finish().unwrap()).unwrap();
        assert_has(refusal(&app, &["restore", "crafted", "--data", "new"]).await, "at \"workspaces");
        assert!(!app.home.path().join("planted").exists());
    }
}

#[tokio::test]
async fn a_newer_or_foreign_database_is_refused_untouched() {
    let mut app = App::without_model(&[]).await;
    database(&app).execute_batch("PRAGMA user_version = 999").unwrap();
    // Killed, so that the new version is in the write-ahead log alone.
    app.signal(Signal::KILL).await;
    let [foreign, text] = ["foreign", "text"].map(|name| app.home.path().join(name));
    [&foreign, &text].iter().for_each(|folder| fs::create_dir(folder).unwrap());
    rusqlite::Connection::open(foreign.join("errand.db")).unwrap().execute_batch("CREATE TABLE mine (x)").unwrap();
    fs::write(text.join("errand.db"), "Not a database at all. ".repeat(100)).unwrap();

    for (data, why) in [(app.data(), "newer version"), (foreign, "not an Errand"), (text, "not an Errand")] {
        let bytes = || ["errand.db", "errand.db-wal"].map(|name| fs::read(data.join(name)).ok());
        let before = bytes();
        for command in [&["serve", "--listen", "127.0.0.1:0"][..], &["keys", "list"], &["backup", "saved"], &["vacuum"]]
        {
            assert_has(refusal(&app, &[command, &["--data", data.to_str().unwrap()]].concat()).await, why);
            assert!(bytes() == before, "{command:?} changed {data:?}");
        }
    }
}
