//! Secrets at rest, with `ERRAND_SECRET_KEY` and without it.

use serde_json::json;

use super::{Batch, price_task, pricing, save};
use crate::sessions::webhooks::assert_signed;
use crate::support::{App, Site, assert_has, assert_lacks, eventually};

fn on_disk(app: &App) -> String {
    let files = ["errand.db", "errand.db-wal"].map(|name| std::fs::read(app.data().join(name)).unwrap_or_default());
    String::from_utf8_lossy(&files.concat()).into()
}

#[tokio::test]
async fn a_key_encrypts_old_and_new_secrets_and_without_it_only_they_are_lost() {
    let ((_model, mut app, shop), receiver) = (pricing().await, Site::receiver().await);
    let secrets = json!({
        "siteAuth": [{"origin": shop.site.url, "headers": {"x-token": "hush-site-71ab"}}],
        "callback": {"url": format!("{}/?token=hush-url-71ab", receiver.url), "secret": "hush-hook-71ab"},
    });
    save(&app, "old", price_task(secrets.clone())).await;
    save(&app, "plain", price_task(json!({}))).await;
    let batch = Batch::start(&app, json!({"task": "old", "inputs": shop.inputs(1)})).await;
    receiver.wait_for(1).await;
    let session = format!("/api/sessions/{}", batch.results(&app, "").await[0]["sessionId"].as_str().unwrap());
    app.set("ERRAND_JARVIS_TOKEN", "hush-jarvis-71ab");
    app.cli(&["keys", "create", "house", "--jarvis"]).await;
    assert_has(on_disk(&app), "hush-site");

    app.set("ERRAND_SECRET_KEY", "first key");
    app.restart().await;
    save(&app, "new", price_task(secrets)).await;
    eventually(async || (!on_disk(&app).contains("hush-")).then_some(())).await;

    for wrong in ["", "another key"] {
        app.set("ERRAND_SECRET_KEY", wrong);
        app.restart().await;
        assert_eq!(batch.results(&app, "").await[0]["value"], json!({"price": 1000}));
        assert_has(app.get("/api/tasks/new").await, "Give the Team price.");
        assert_eq!(Batch::run(&app, json!({"task": "plain", "inputs": shop.inputs(1)})).await[0]["status"], "ready");
        assert_has(
            app.post("/api/batches", json!({"task": "new", "inputs": [{}]})).await.error(409, "conflict"),
            "ERRAND_SECRET_KEY",
        );
        let turn = crate::support::Turn::new(
            app.post(&format!("{session}/agent/messages"), json!({"text": "Again."})).await.expect(202),
        );
        assert_has(&turn.end(&app).await["error"], "ERRAND_SECRET_KEY");
    }

    app.set("ERRAND_SECRET_KEY", "first key");
    app.restart().await;
    let before = receiver.hits().len();
    Batch::run(&app, json!({"task": "old", "inputs": shop.inputs(1)})).await;
    let hook = receiver.wait_for(before + 1).await.pop().unwrap();
    assert_signed(&hook, "hush-hook-71ab");
    assert_eq!(
        (&*hook.path, shop.site.hits().pop().unwrap().header("x-token")),
        ("/?token=hush-url-71ab", "hush-site-71ab")
    );
    assert_lacks(on_disk(&app), "hush-");
}

#[tokio::test]
async fn a_firing_without_the_key_says_why_it_failed_and_sends_nothing() {
    let (model, mut app, shop) = pricing().await;
    app.set("ERRAND_SECRET_KEY", "first key");
    app.restart().await;
    let nightly = json!({
        "siteAuth": [{"origin": shop.site.url, "headers": {"x-token": "hush-site-71ab"}}],
        "inputs": shop.inputs(1),
        "schedule": {"cron": "* * * * * *", "paused": true},
    });
    save(&app, "t", price_task(nightly)).await;
    app.set("ERRAND_SECRET_KEY", "");
    app.restart().await;
    app.call("POST", "/api/tasks/t/resume", "").await.expect(200);
    let last = async || app.get("/api/batches?task=t").await["batches"][0]["statusUrl"].as_str().map(String::from);
    let firing = Batch(eventually(last).await);
    assert_eq!(firing.end(&app).await["counts"]["failed"], 1);
    assert_has(&firing.results(&app, "").await[0]["error"], "ERRAND_SECRET_KEY");
    assert_eq!((model.requests().len(), shop.site.hits().len()), (0, 0));
}
