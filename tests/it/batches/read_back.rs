//! A task that is read and then saved again.

use serde_json::{Value, json};

use super::{Batch, price_task, pricing, save, with};
use crate::support::{App, Site, assert_has};

async fn refusal(app: &App, name: &str, task: &Value) -> String {
    app.call("PUT", &format!("/api/tasks/{name}"), task.to_string()).await.error(400, "invalid_request")
}

#[tokio::test]
async fn what_a_read_hid_or_left_out_is_never_lost_by_saving_it() {
    let (_model, app, shop) = pricing().await;
    let (site, file) = (&shop.site.url, json!([{"path": "a.txt", "text": "a"}]));
    let address = format!("{}?access_token=zqx1a2b3c", shop.url(0));
    for (more, named) in [
        (json!({"inputs": [{"targetUrl": address}]}), r#"inputs[0].targetUrl: has "redacted""#),
        (json!({"targetUrl": format!("{site}/?key=a1b2c3d4e5")}), r#"targetUrl: has "redacted""#),
        (json!({"targetPageUrls": ["/a?sig=a1b2c3d4e5"]}), r#"targetPageUrls[0]: has "redacted""#),
        (json!({"callback": {"url": format!("{site}/hooks/T04AB9")}}), r#"callback.url: has "redacted""#),
        (json!({"mcpServers": {"crm": {"url": format!("{site}/?region=eu")}}}), r#"crm.url: has "redacted""#),
        (json!({"targetUrl": site.replace("://", "://ann:hunter@")}), "lose siteAuth"),
        (json!({"siteAuth": [{"origin": site, "cookies": {"sid": "a1b2"}}]}), "lose siteAuth"),
        (json!({"callback": {"url": site.replace("://", "://ann:hunter@")}}), "lose callback.url"),
        (json!({"callback": {"url": site, "secret": "hush"}}), "lose callback.secret"),
        (json!({"mcpServers": {"crm": {"url": site, "headers": {"x-key": "hush"}}}}), "lose mcpServers.crm.headers"),
        (json!({"secrets": {"password": {"value": "hush", "origins": [site]}}}), "lose secrets"),
        (json!({"files": file, "inputs": [{"files": file}]}), "lose files, inputs[].files"),
    ] {
        let task = save(&app, "t", price_task(more.clone())).await;
        for name in ["t", "copy"] {
            assert_has(refusal(&app, name, &task).await, named);
        }
        assert_eq!(app.get("/api/tasks/t").await, task);
        let mended = with(with(task.clone(), json!({"siteAuth": null, "withheld": null})), more);
        assert_eq!(save(&app, "t", mended).await["withheld"], task["withheld"]);
    }

    // Nor can an address from a result be taken for the real one.
    save(&app, "t", price_task(json!({}))).await;
    let shown = Batch::run(&app, json!({"task": "t", "inputs": [{"targetUrl": address}]})).await[0]["targetUrl"].take();
    let again = app.post("/api/batches", json!({"task": "t", "inputs": [{"targetUrl": shown}]})).await;
    assert_has(again.error(400, "invalid_request"), "send the address with its token");
    let plain = format!("{}?state=redacted", shop.url(0));
    assert_eq!(Batch::run(&app, json!({"task": "t", "inputs": [{"targetUrl": plain}]})).await[0]["status"], "ready");
}

#[tokio::test]
async fn a_task_without_secrets_comes_back_as_the_same_version() {
    let ((_model, app, shop), receiver) = (pricing().await, Site::receiver().await);
    for events in [json!(null), json!(["batch.completed"]), json!(["run.started", "run.completed"])] {
        let more = json!({
            "inputs": shop.inputs(2), "reuse": "unchanged", "callback": {"url": receiver.url, "events": events},
            "schedule": {"cron": "0 3 * * *", "timezone": "Europe/Berlin", "paused": true},
            "metadata": {"team": "a"}, "limits": {"maxSteps": 9}, "batchLimits": {"maxSteps": 5}, "concurrency": 3,
        });
        let task = save(&app, "t", price_task(more)).await;
        assert_eq!(save(&app, "t", app.get("/api/tasks/t").await).await, task);
    }
}
