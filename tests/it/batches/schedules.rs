//! Tasks that fire by themselves. A sixth cron field counts seconds.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Batch, save};
use crate::sessions::{agreeable, each};
use crate::standin::{Dialect, Gate, Reply, StandIn};
use crate::support::{App, Site, assert_has, eventually};

async fn batches(app: &App, task: &str) -> Value {
    app.get(&format!("/api/batches?task={task}")).await["batches"].take()
}

#[tokio::test]
async fn a_firing_waits_for_the_last_and_a_paused_task_has_none() {
    let gate = Gate::new();
    let held = gate.clone();
    let model = StandIn::scripted(Dialect::Chat, move |seen| match seen.mentions("Slow.") {
        true => Reply::text("Done.").held(&held),
        false => Reply::text("Done."),
    })
    .await;
    let (app, clock) = (App::start(&model).await, Site::receiver().await);
    let task = |prompt: &str| json!({"prompt": prompt, "inputs": [{}], "schedule": {"cron": "* * * * * *"}});
    save(&app, "slow", task("Slow.")).await;
    gate.reached().await;
    save(&app, "clock", super::with(task("Tick."), json!({"callback": {"url": clock.url}}))).await;
    assert_eq!(clock.wait_for(2).await[1].json()["data"]["scheduled"], true);
    assert_eq!(each(&batches(&app, "slow").await, "status"), ["running"]);

    let paused = app.call("POST", "/api/tasks/slow/pause", "").await.expect(200);
    assert_eq!((&paused["schedule"]["paused"], &paused["nextRunAt"]), (&json!(true), &Value::Null));
    assert_eq!(save(&app, "slow", task("Slow. Very.")).await["schedule"]["paused"], true);
    gate.open();
    Batch(paused["lastBatch"]["batchId"].as_str().map(|id| format!("/api/batches/{id}")).unwrap()).end(&app).await;
    clock.wait_for(clock.hits().len() + 2).await;
    assert_eq!(each(&batches(&app, "slow").await, "status"), ["completed"]);

    app.call("POST", "/api/tasks/slow/resume", "").await.expect(200);
    eventually(async || (batches(&app, "slow").await[0]["taskVersion"] == 2).then_some(())).await;
}

#[tokio::test]
async fn many_missed_firings_run_once_after_a_restart() {
    let (_model, mut app) = agreeable(&[]).await;
    let schedule = json!({"cron": "0 0 1 1 *", "timezone": "pacific/auckland"});
    let saved = save(&app, "t", json!({"prompt": "Go.", "inputs": [{}], "schedule": schedule})).await;
    assert_eq!(saved["schedule"]["timezone"], "Pacific/Auckland");
    assert!(saved["nextRunAt"].as_str().unwrap().ends_with("-12-31T11:00:00.000Z"));
    app.signal(Signal::KILL).await;
    rusqlite::Connection::open(app.data().join("errand.db"))
        .unwrap()
        .execute("UPDATE tasks SET due_at = 1", [])
        .unwrap();
    app.launch().await;
    eventually(async || (batches(&app, "t").await[0]["status"] == "completed").then_some(())).await;
    app.restart().await;
    assert_eq!(app.get("/api/tasks/t").await["nextRunAt"], saved["nextRunAt"]);
    assert_eq!(each(&batches(&app, "t").await, "scheduled"), [true]);
}

#[tokio::test]
async fn a_firing_is_not_retried_while_another_batch_of_its_task_runs() {
    let gate = Gate::new();
    let held = gate.clone();
    let model = StandIn::scripted(Dialect::Chat, move |_| Reply::text("Done.").held(&held)).await;
    let app = App::start(&model).await;
    save(&app, "t", json!({"prompt": "Go.", "inputs": [{}], "schedule": {"cron": "* * * * * *"}})).await;
    gate.reached().await;
    let paused = app.call("POST", "/api/tasks/t/pause", "").await.expect(200);
    let firing = Batch(format!("/api/batches/{}", paused["lastBatch"]["batchId"].as_str().unwrap()));
    app.call("POST", &format!("{}/cancel", firing.0), "").await.expect(200);

    let (other, retry) = (Batch::start(&app, json!({"task": "t"})).await, format!("{}/retry", firing.0));
    assert_has(app.post(&retry, json!({})).await.error(409, "conflict"), "never overlap");
    gate.open();
    other.end(&app).await;
    app.post(&retry, json!({})).await.expect(202);
    assert_eq!(firing.end(&app).await["counts"]["ready"], 1);
}
