//! Saving tasks, and running one.

use serde_json::json;

use super::{Batch, price_task, pricing, save};
use crate::sessions::each;
use crate::support::{Turn, assert_has, assert_lacks};

#[tokio::test]
async fn a_change_is_a_version_and_no_reply_holds_a_secret() {
    let (_model, app, shop) = pricing().await;
    let secrets = json!({
        "siteAuth": [{"origin": shop.site.url, "headers": {"x-token": "hush-site-token"}}],
        "callback": {"url": format!("{}/hook?token=hush-url", shop.site.url), "secret": "hush-hook"},
    });
    let first = save(&app, "prices", price_task(secrets.clone())).await;
    assert_eq!((&first["name"], &first["version"], &first["reuse"]), (&json!("prices"), &json!(1), &json!("never")));
    assert_eq!(save(&app, "Prices", price_task(secrets.clone())).await["version"], 1);
    let rotated = serde_json::from_str(&secrets.to_string().replace("hush-hook", "hush-new")).unwrap();
    assert_eq!(save(&app, "prices", price_task(rotated)).await["version"], 2);
    for reply in [first, app.get("/api/tasks").await, app.get("/api/tasks/prices").await] {
        assert_has(&reply, "Give the Team price.");
        assert_lacks(reply, "hush");
    }
    app.call("DELETE", "/api/tasks/prices", "").await.expect(200);
    assert_eq!(app.call("GET", "/api/tasks/prices", "").await.error(404, "not_found"), "there is no such task");
    app.post("/api/session", json!({"task": "prices"})).await.error(404, "not_found");
}

#[tokio::test]
async fn a_task_and_a_batch_are_checked_as_a_create_request_is() {
    let (_model, app, _shop) = pricing().await;
    let nightly = |schedule| json!({"inputs": [{}], "schedule": schedule});
    for (more, expected) in [
        (json!({"prompt": " "}), "prompt: must not be blank"),
        (json!({"messages": []}), "messages: a task has a prompt"),
        (json!({"outputSchema": {"type": "string"}}), "outputSchema:"),
        (json!({"output_schema": {}}), "did you mean outputSchema?"),
        (json!({"limits": {"maxSteps": 0}}), "limits.maxSteps:"),
        (json!({"batchLimits": {"maxCostUsd": 1}}), "batchLimits.maxCostUsd:"),
        (json!({"reuse": "always"}), "reuse: must be \"never\" or"),
        (json!({"reuse": "script", "outputSchema": null}), "reuse: needs an outputSchema"),
        (json!({"schedule": {"cron": "0 2 * * *"}}), "inputs: are required with a schedule"),
        (nightly(json!({"cron": "nightly"})), "schedule.cron: must be like"),
        (nightly(json!({"cron": "0 0 30 2 *"})), "schedule.cron: names a time that never comes"),
        (nightly(json!({"cron": "0 2 * * *", "timezone": "Berlin"})), "schedule.timezone: must be an IANA name"),
    ] {
        assert_has(
            app.call("PUT", "/api/tasks/t", price_task(more).to_string()).await.error(400, "invalid_request"),
            expected,
        );
    }
    assert_has(app.call("PUT", "/api/tasks/a%20b", price_task(json!({})).to_string()).await.text(), "name: must be");
    save(&app, "t", json!({"prompt": "Greet {{who}}."})).await;
    let ana = json!({"key": "a", "values": {"who": "Ana"}});
    for (request, expected) in [
        (json!({"inputs": [ana]}), "task: is required"),
        (json!({"task": 1, "inputs": [ana]}), "task: must be the name of a saved task, or a task"),
        (json!({"task": "t"}), "inputs: needs at least one item"),
        (json!({"task": "t", "inputs": [ana, {"key": "b"}]}), "inputs[1].values.who: is required"),
        (json!({"task": "t", "inputs": [ana, ana]}), "inputs[1].key: \"a\" is used twice"),
        (json!({"task": "t", "inputs": ["a"]}), "inputs[0]: must be a JSON object"),
        (json!({"task": "t", "inputs": [{"targetUrl": "x"}]}), "inputs[0].targetUrl: must be a full"),
        (json!({"task": "t", "inputs": [ana], "concurrency": 0}), "concurrency: must be"),
        (json!({"task": "t", "inputs": vec![json!({}); 100_001]}), "inputs: must have at most 100000 items"),
        (json!({"task": {"prompt": "Go.", "tools": 1}, "inputs": [ana]}), "task.tools: must be an object"),
    ] {
        assert_has(app.post("/api/batches", request).await.error(400, "invalid_request"), expected);
    }
    assert_eq!(app.get("/api/batches").await["batches"], json!([]));
}

#[tokio::test]
async fn one_run_fills_the_prompt_and_joins_its_keys_history() {
    let (model, app, shop) = pricing().await;
    let files = json!([{"path": "rules.txt", "text": "task"}, {"path": "own.txt", "text": "task"}]);
    save(&app, "t", price_task(json!({"prompt": "Price {{plan}} for {{ seats }}.", "files": files}))).await;
    let refusal = app.post("/api/session", json!({"task": "t", "values": {"plan": "Team"}})).await;
    assert_eq!(refusal.error(400, "invalid_request"), "values.seats: is required: the prompt has {{seats}}");

    let values = json!({"plan": "{{seats}} $1", "seats": 5});
    let input = json!({"key": "k", "targetUrl": shop.url(1), "values": values, "files": [{"path": "own.txt", "text": "input"}]});
    let request = super::with(input.clone(), json!({"task": "t", "idempotencyKey": "once"}));
    let turn = Turn::new(app.post("/api/session", request.clone()).await.expect(201));
    assert_eq!(turn.value(&app).await, json!({"price": 1001}));
    assert!(model.requests().last().unwrap().mentions("Price {{seats}} $1 for 5."));
    assert_eq!(app.post("/api/session", request).await.expect(201)["sessionId"], turn.session_id);
    for (path, text) in [("rules.txt", "task"), ("own.txt", "input")] {
        assert_eq!(app.call("GET", &format!("{}/files/{path}", turn.path), "").await.text(), text);
    }

    shop.set_price(1, 1200);
    let results = Batch::run(&app, json!({"task": "t", "inputs": [input]})).await;
    assert_eq!(results[0]["changes"], json!([{"pointer": "/price", "before": 1001, "after": 1200}]));
    assert_eq!(results[0]["comparedWith"], turn.session_id);
    let page = app.get("/api/tasks/t/history?key=k&limit=1").await;
    let rest = app.get(&format!("/api/tasks/t/history?key=k&cursor={}", page["nextCursor"].as_str().unwrap())).await;
    assert_eq!(
        [each(&page["results"], "value"), each(&rest["results"], "value")],
        [[json!({"price": 1200})], [json!({"price": 1001})]]
    );
}
