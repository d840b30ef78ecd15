//! A batch from its start to its webhook: pace, budget, cancel, retry and kills.

use serde_json::{Value, json};

use super::{Batch, Shop, price_task, pricing, read_price, save};
use crate::sessions::each;
use crate::sessions::webhooks::assert_signed;
use crate::standin::{Dialect, Fault, Gate, Kind, Reply, StandIn};
use crate::support::{App, Site, assert_has, eventually};

fn counts(ready: u32, failed: u32, changed: u32) -> Value {
    json!({"total": ready + failed, "pending": 0, "running": 0, "ready": ready, "failed": failed, "changed": changed})
}

fn numbered(count: u32) -> Value {
    (0..count).map(|n| json!({"values": {"n": n}})).collect()
}

/// A server whose model holds each request for a batch's input until the gate opens.
async fn gated(settings: &[(&str, &str)]) -> (StandIn, App, Gate) {
    let gate = Gate::new();
    let held = gate.clone();
    let script = move |seen: &crate::standin::Seen| match seen.mentions("Count") {
        true => Reply::text("Counted.").held(&held),
        false => Reply::text("Done."),
    };
    let model = StandIn::scripted(Dialect::Chat, script).await;
    let app = App::with(&model, settings).await;
    (model, app, gate)
}

#[tokio::test]
async fn a_batch_pages_its_results_and_ends_in_one_signed_webhook() {
    let ((_model, app, shop), receiver) = (pricing().await, Site::receiver().await);
    save(&app, "t", price_task(json!({}))).await;
    let first = Batch::run(&app, json!({"task": "t", "inputs": shop.inputs(7)})).await;
    assert_eq!(each(&first, "value"), (0..7).map(|n| json!({"price": 1000 + n})).collect::<Vec<_>>());
    assert_eq!((&first[0]["producedBy"], &first[0]["changes"]), (&json!("model"), &json!([])));

    shop.set_price(4, 2000);
    let callback = json!({"url": receiver.url, "secret": "s", "events": ["batch.completed"]});
    let request = json!({"task": "t", "inputs": shop.inputs(7), "callback": callback, "idempotencyKey": "night-2"});
    let (batch, again) = tokio::join!(Batch::start(&app, request.clone()), Batch::start(&app, request));
    assert_eq!(batch.0, again.0);
    let hook = receiver.wait_for(1).await.remove(0);
    assert_signed(&hook, "s");
    let (data, status) = (hook.json()["data"].take(), app.get(&batch.0).await);
    assert_eq!((hook.header("x-coframe-event"), &data["changedKeys"]), ("batch.completed", &json!(["p4"])));
    assert_eq!(
        (&data["counts"], &status["counts"], &status["status"]),
        (&counts(7, 0, 1), &counts(7, 0, 1), &json!("completed"))
    );
    let all = batch.results(&app, "").await;
    let tokens: u64 = each(&all, "usage").iter().map(|usage| usage["inputTokens"].as_u64().unwrap()).sum();
    assert!(tokens > 0 && status["usage"]["inputTokens"] == tokens);

    let page = app.get(&format!("{}/results?limit=5", batch.0)).await;
    let rest = batch.results(&app, &format!("cursor={}", page["nextCursor"].as_str().unwrap())).await;
    assert_eq!([each(&page["results"], "key"), each(&rest, "key")].concat(), each(&all, "key"));
    assert_eq!(each(&batch.results(&app, "changed=true&status=ready&q=P4").await, "key"), ["p4"]);
    assert_eq!(app.get(&format!("{}/deliveries", batch.0)).await["deliveries"].as_array().unwrap().len(), 1);

    app.call("DELETE", &batch.0, "").await.expect(200);
    app.call("GET", &batch.0, "").await.error(404, "not_found");
    assert_eq!((app.get("/api/sessions").await["sessions"].as_array().unwrap().len(), receiver.hits().len()), (7, 1));
}

#[tokio::test]
async fn a_site_gets_only_so_many_inputs_of_all_batches_and_holds_up_no_other() {
    let (_model, app, gate) = gated(&[]).await;
    let (busy, other) = (Shop::open().await, Shop::open().await);
    let task = json!({"prompt": "Count.", "capabilities": {"browser": false}});
    let mut inputs = busy.inputs(6);
    inputs.as_array_mut().unwrap().push(json!({"targetUrl": other.url(0)}));
    let first = Batch::start(&app, json!({"task": task, "inputs": inputs})).await;
    let second = Batch::start(&app, json!({"task": task, "inputs": busy.inputs(3)})).await;
    assert_eq!(each(&first.results(&app, "status=pending").await, "key"), ["p4", "p5"]);
    assert_eq!(app.get(&second.0).await["counts"]["running"], 0);
    gate.open();
    assert_eq!(
        (&first.end(&app).await["counts"], &second.end(&app).await["counts"]),
        (&counts(7, 0, 0), &counts(3, 0, 0))
    );
    assert_eq!(first.results(&app, "").await[0]["reply"], "Counted.");
}

#[tokio::test]
async fn a_batch_leaves_room_for_others_and_keeps_its_version_through_cancel_and_retry() {
    let (model, app, gate) = gated(&[("ERRAND_MAX_RUNS", "4")]).await;
    save(&app, "t", json!({"prompt": "Count to {{n}}."})).await;
    let batch = Batch::start(&app, json!({"task": "t", "inputs": numbered(8), "concurrency": 100})).await;
    gate.reached_by(3).await;
    assert_eq!(app.create(json!({})).await.end(&app).await["outcome"], "succeeded");
    save(&app, "t", json!({"prompt": "Something else."})).await;
    app.call("DELETE", "/api/tasks/t", "").await.expect(200);

    assert_eq!(app.call("POST", &format!("{}/cancel", batch.0), "").await.expect(200)["cancelled"], 8);
    let status = app.get(&batch.0).await;
    assert_eq!((&status["outcome"], &status["counts"]), (&json!("cancelled"), &counts(0, 8, 0)));
    let errors = each(&batch.results(&app, "").await, "error");
    assert_eq!(
        (&errors[0], &errors[7]),
        (&json!("the turn was cancelled"), &json!("not run: the batch was cancelled"))
    );

    gate.open();
    assert_eq!(app.call("POST", &format!("{}/retry", batch.0), "").await.expect(202)["retried"], 8);
    assert_eq!(batch.end(&app).await["counts"], counts(8, 0, 0));
    assert!(model.requests().iter().all(|seen| !seen.mentions("Something else.")));
}

#[tokio::test]
async fn nobody_is_waited_for_and_a_failure_is_its_inputs_alone() {
    let model = StandIn::scripted(Dialect::Chat, |seen| match seen.results.len() {
        _ if seen.mentions("to 1.") => Reply::fault(Fault::Invalid("no".into())),
        0 => Reply::call("elicit_user_input", json!({"question": "Which?"})),
        _ => Reply::text("Done."),
    })
    .await;
    let app = App::start(&model).await;
    let results = Batch::run(&app, json!({"task": {"prompt": "Count to {{n}}."}, "inputs": numbered(3)})).await;
    assert_eq!(
        (each(&results, "key"), each(&results, "status")),
        (vec![json!("0"), json!("1"), json!("2")], vec![json!("ready"), json!("failed"), json!("ready")])
    );
}

#[tokio::test]
async fn the_budget_bounds_the_whole_batch_and_a_retry_may_raise_it() {
    let model = StandIn::scripted(Dialect::Anthropic, |_| Reply::text("Done.").using(100_000, 0, 10)).await;
    let app = App::start(&model).await;
    let task = json!({"prompt": "Count to {{n}}."});
    let each_costs =
        Batch::run(&app, json!({"task": task, "inputs": numbered(1)})).await[0]["usage"]["costUsd"].as_f64().unwrap();
    let budget = json!({"maxCostUsd": each_costs * 10.5});
    let batch = Batch::start(&app, json!({"task": task, "inputs": numbered(30), "limits": budget})).await;
    let status = batch.end(&app).await;
    assert_eq!((&status["outcome"], &status["counts"]), (&json!("errored"), &counts(10, 20, 0)));
    assert_has(&batch.results(&app, "").await[29]["error"], "limits.maxCostUsd");

    let retry = format!("{}/retry", batch.0);
    assert_has(app.post(&retry, json!({})).await.error(409, "conflict"), "higher limits.maxCostUsd");
    app.post(&retry, json!({"limits": {"maxCostUsd": each_costs * 31.0}})).await.expect(202);
    assert_eq!((&batch.end(&app).await["counts"], model.requests().len()), (&counts(30, 0, 0), 31));
}

#[tokio::test]
async fn kills_lose_no_input_and_start_none_twice() {
    let model = StandIn::scripted(Dialect::Chat, read_price).await;
    let (mut app, shop, receiver) = (App::start(&model).await, Shop::open().await, Site::receiver().await);
    let request = json!({"task": price_task(json!({})), "inputs": shop.inputs(40), "callback": {"url": receiver.url}});
    let batch = Batch::start(&app, request).await;
    for done in [0, 8, 20] {
        eventually(async || (model.requests_of(Kind::Structured).len() >= done).then_some(())).await;
        app.kill_and_restart().await;
    }
    assert_eq!(batch.end(&app).await["counts"], counts(40, 0, 0));
    assert_eq!(
        each(&batch.results(&app, "").await, "value"),
        (0..40).map(|n| json!({"price": 1000 + n})).collect::<Vec<_>>()
    );
    assert_eq!(app.get("/api/sessions?limit=100").await["sessions"].as_array().unwrap().len(), 40);
    assert_eq!(receiver.wait_for(1).await[0].json()["data"]["counts"], counts(40, 0, 0));
}

#[tokio::test]
async fn the_largest_batch_makes_sessions_only_as_it_goes() {
    let (_model, app, gate) = gated(&[]).await;
    let batch = Batch::start(
        &app,
        json!({"task": {"prompt": "Count to {{n}}."}, "inputs": numbered(100_000), "concurrency": 2}),
    )
    .await;
    gate.reached_by(2).await;
    let session = batch.results(&app, "limit=1").await[0]["sessionId"].take();
    app.call("DELETE", &format!("/api/sessions/{}", session.as_str().unwrap()), "").await.expect(200);
    let counts = json!({"total": 100_000, "pending": 99_997, "running": 2, "ready": 0, "failed": 1, "changed": 0});
    assert_eq!(app.get(&batch.0).await["counts"], counts);
    assert_eq!(batch.results(&app, "limit=1").await[0]["error"], "its session has been deleted");
}

#[tokio::test]
async fn batches_share_their_slots_and_a_revoked_keys_batch_stops() {
    let (_model, app, gate) = gated(&[("ERRAND_MAX_RUNS", "4")]).await;
    let key = app.cli(&["keys", "create", "leaked"]).await;
    let request = json!({"task": {"prompt": "Count to {{n}}."}, "inputs": numbered(8)});
    let receipt = app.call_as(&key, "POST", "/api/batches", request.to_string()).await.expect(201);
    let (leaked, own) = (Batch(receipt["statusUrl"].as_str().unwrap().into()), Batch::start(&app, request).await);
    assert_eq!(app.get(&own.0).await["counts"]["running"], 0);
    app.cli(&["keys", "revoke", "leaked"]).await;
    gate.open();
    assert_eq!(
        (&leaked.end(&app).await["counts"], &own.end(&app).await["counts"]),
        (&counts(3, 5, 0), &counts(8, 0, 0))
    );
    assert_has(app.post(&format!("{}/retry", leaked.0), json!({})).await.error(409, "conflict"), "revoked");
}

#[tokio::test]
async fn an_input_that_the_budget_cuts_short_has_failed() {
    let step = |_: &crate::standin::Seen| Reply::call("list_files", json!({})).using(100_000, 0, 10);
    let model = StandIn::scripted(Dialect::Anthropic, step).await;
    let app = App::start(&model).await;
    let request = json!({"task": {"prompt": "Go."}, "inputs": [{}], "limits": {"maxCostUsd": 0.9}});
    let result = Batch::run(&app, request).await[0].take();
    assert_eq!(result["status"], "failed", "{result}");
    assert_has(&result["error"], "cut short");
}

#[tokio::test]
async fn retention_takes_an_old_batch_once_its_sessions_have_gone() {
    let (_model, mut app, shop) = pricing().await;
    let request = json!({"task": price_task(json!({})), "inputs": shop.inputs(2)});
    let (old, used) = (Batch::start(&app, request.clone()).await, Batch::start(&app, request).await);
    tokio::join!(old.end(&app), used.end(&app));
    let kept = used.results(&app, "").await[1]["sessionId"].take();
    let database = rusqlite::Connection::open(app.data().join("errand.db")).unwrap();
    database
        .execute("UPDATE sessions SET created_at = 1, updated_at = 1 WHERE public_id <> ?", [kept.as_str()])
        .unwrap();
    database.execute("UPDATE batches SET completed_at = 1", []).unwrap();
    app.set("ERRAND_RETENTION_DAYS", "30");
    app.restart().await;
    eventually(async || (app.call("GET", &old.0, "").await.status == 404).then_some(())).await;
    assert_eq!(each(&used.results(&app, "").await, "value"), [Value::Null, json!({"price": 1001})]);
}
