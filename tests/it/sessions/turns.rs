//! Status, the queue, retries, cancel and delete.

use serde_json::{Value, json};

use super::{agreeable, answer, each, serving, structured};
use crate::standin::{Dialect, Fault, Gate, Kind, Reply, StandIn};
use crate::support::{App, Turn, assert_has, assert_lacks, kinds};

fn pick(object: &Value, names: &[&str]) -> Value {
    names.iter().map(|name| object.pointer(&format!("/{name}")).cloned().unwrap_or("absent".into())).collect()
}

#[tokio::test]
async fn status_follows_a_turn_and_the_queue_behind_it() {
    let (first_value, second_step) = (Gate::new(), Gate::new());
    let (model, app) = serving([
        Reply::text("One."),
        Reply::json(answer("one")).held(&first_value),
        Reply::text("Two.").held(&second_step),
        Reply::json(answer("two")),
    ])
    .await;
    let first = app.create(structured()).await;
    first_value.reached().await;
    let second = first.send(&app, "Then this.").await;
    let (one, two) = (first.field("runId"), second.field("runId"));
    let standing = async || {
        pick(
            &first.status(&app).await,
            &["turnState", "activeRunId", "lastRunId", "deliverable/runId", "deliverable/status", "queued"],
        )
    };
    assert_eq!(standing().await, json!(["running", one, one, one, "pending", 1]));
    assert_eq!(
        pick(&second.request_status(&app).await, &["status", "runId", "deliverable", "outcome"]),
        json!(["pending", two, null, null])
    );
    assert_eq!(first.request_status(&app).await["status"], "running");
    assert_lacks(json!(first.messages(&app).await), "Then this.");

    first_value.open();
    second_step.reached().await;
    assert_eq!(standing().await, json!(["running", two, two, two, "pending", 0]));
    second_step.open();
    let end = second.end(&app).await;
    assert_eq!(standing().await, json!(["idle", null, two, two, "ready", 0]));
    assert_eq!(
        pick(&end, &["turn", "origin", "source", "attempt", "usage/outputTokens"]),
        json!([2, "external", "api", 1, 30])
    );
    let own = pick(&first.request_status(&app).await, &["success", "status", "outcome", "error", "deliverable"]);
    assert_eq!(
        own,
        json!([true, "completed", "succeeded", null, {"runId": one, "status": "ready", "value": answer("one"), "sources": {"checked": 1, "seen": 0, "unseen": ["/answer"]}}])
    );
    assert_eq!(first.status(&app).await["startupStatus"], "ready");

    let messages = json!(first.messages(&app).await);
    assert_eq!(each(&messages, "role"), ["user", "assistant", "assistant", "user", "assistant", "assistant"]);
    assert_eq!(messages[5]["parts"], json!([{"type": "data-deliverable", "data": end["deliverable"]}]));
    assert_has(model.requests_of(Kind::Step)[1].last_user_text(), "Then this.");
    let page = first.get(&app, "/messages?limit=4&cursor=").await;
    let rest = first.get(&app, &format!("/messages?cursor={}", page["nextCursor"].as_str().unwrap())).await;
    assert_eq!(
        (each(&rest["messages"], "id"), &rest["nextCursor"]),
        (vec![json!("msg-5"), json!("msg-6")], &Value::Null)
    );
}

#[tokio::test]
async fn without_a_schema_there_is_no_probe_and_no_deliverable() {
    let (model, app) = agreeable(&[]).await;
    let said = |role, text| json!({"role": role, "parts": [{"type": "text", "text": text}]});
    let messages = [said("user", "Earlier."), said("assistant", "Noted."), said("user", "Now.")];
    let turn = app.create(json!({"messages": messages, "capabilities": {"sandbox": false}})).await;
    assert_eq!(kinds(&turn.events(&app).await), ["run.started", "message.completed", "run.completed"]);
    assert_eq!(
        pick(&turn.status(&app).await, &["turnState", "deliverable", "startupStatus"]),
        json!(["idle", null, "uninitialized"])
    );
    let [step] = &model.requests()[..] else { panic!() };
    assert_eq!(
        (&step.user_texts[..], &step.assistant_texts[..]),
        (&["Earlier.".into(), "Now.".into()][..], &["Noted.".into()][..])
    );
    assert!(!app.data().join("workspaces").exists());
}

#[tokio::test]
async fn follow_ups_are_validated_and_idempotent_per_session() {
    let (model, app) = agreeable(&[]).await;
    let (a, b) = (app.create(json!({"userId": "owner"})).await, app.create(json!({})).await);
    for (body, start) in [
        (json!({}), "text: "),
        (json!({"text": " "}), "text: "),
        (json!({"Text": "x"}), "Text: "),
        (json!({"messages": []}), "messages: "),
    ] {
        assert!(a.try_send(&app, body).await.error(400, "invalid_request").starts_with(start));
    }
    let body = json!({"messages": App::messages("Again."), "idempotencyKey": "k", "userId": "guest"});
    let sent = a.try_send(&app, body.clone()).await.expect(202);
    let replay = a.try_send(&app, json!({"idempotencyKey": "k"})).await;
    assert_eq!((replay.expect(202), replay.header("idempotent-replayed")), (sent.clone(), "true"));
    assert_eq!(Turn::new(sent).end(&app).await["userId"], "guest");
    Turn::new(b.try_send(&app, body).await.expect(202)).end(&app).await;
    assert_eq!(a.send(&app, "Last.").await.end(&app).await["userId"], "owner");
    assert_eq!(model.requests().len(), 5);
}

#[tokio::test]
async fn five_fruitless_attempts_end_the_turn_and_a_step_starts_the_count_again() {
    let faults = |count| std::iter::repeat_n(Reply::fault(Fault::Overloaded), count);
    let script = faults(4).chain([Reply::call("list_files", json!({}))]).chain(faults(6));
    let (model, app) = serving(script.chain([Reply::text("Back."), Reply::json(answer("yes"))])).await;
    let turn = app.create(structured()).await;
    let end = turn.end(&app).await;
    assert_eq!(pick(&end, &["attempt", "outcome", "deliverable/status"]), json!([10, "errored", "failed"]));
    assert_has(&end["error"], "overloaded");
    assert_eq!(model.requests_of(Kind::Probe).len(), 10);
    assert_eq!(pick(&turn.status(&app).await, &["turnState", "lastRunId"]), json!(["errored", end["runId"]]));
    assert_eq!(turn.send(&app, "Try again.").await.value(&app).await, answer("yes"));
    assert_eq!(pick(&turn.status(&app).await, &["turnState", "error"]), json!(["idle", null]));
}

#[tokio::test]
async fn a_retry_grants_no_second_correction() {
    let miss = Reply::text("not JSON");
    let (model, app) = serving([Reply::text("Done."), miss.clone(), Reply::fault(Fault::Overloaded), miss]).await;
    let end = app.create(structured()).await.end(&app).await;
    assert_eq!(pick(&end, &["attempt", "outcome", "deliverable/rawText"]), json!([2, "succeeded", "not JSON"]));
    assert_eq!(model.requests_of(Kind::Structured).len(), 3);
}

#[tokio::test]
async fn a_turn_that_is_backing_off_reads_as_running_and_can_be_cancelled() {
    let model = StandIn::replying(Dialect::Chat, [Reply::fault(Fault::Overloaded)]).await;
    let app = App::with(&model, &[("ERRAND_MODEL_RETRY_BASE", "10m")]).await;
    let turn = app.create(structured()).await;
    turn.stream(&app).await.until("run.retrying").await;
    assert_eq!(
        pick(&turn.status(&app).await, &["turnState", "activeRunId", "deliverable/status"]),
        json!(["running", null, "pending"])
    );
    turn.cancel(&app).await;
    assert_eq!(turn.end(&app).await["outcome"], "cancelled");
}

#[tokio::test]
async fn cancel_closes_every_open_request_and_stops_the_stream() {
    let gate = Gate::new();
    let (model, app) =
        serving([Reply::text("Never finished.").held_midway(&gate), Reply::text("Fresh."), Reply::json(answer("yes"))])
            .await;
    let running = app.create(structured()).await;
    let queued = running.send(&app, "Never started.").await;
    gate.reached().await;
    assert_eq!(running.cancel(&app).await, json!({"success": true, "cancelled": 2}));
    gate.abandoned().await;

    assert_eq!(kinds(&running.events(&app).await), ["run.started", "deliverable.failed", "run.completed"]);
    assert_eq!(kinds(&queued.events(&app).await), ["deliverable.failed", "run.completed"]);
    for turn in [&running, &queued] {
        let own = pick(&turn.request_status(&app).await, &["status", "outcome", "deliverable/status"]);
        assert_eq!(own, json!(["completed", "cancelled", "failed"]));
    }
    let status = running.status(&app).await;
    let last = queued.field("runId");
    assert_eq!(
        pick(&status, &["turnState", "activeRunId", "lastRunId", "deliverable/runId", "queued"]),
        json!(["idle", null, last, last, 0])
    );
    assert_eq!(running.parts(&app, "data-deliverable").await.len(), 2);
    assert_eq!((running.cancel(&app).await["cancelled"].take(), running.status(&app).await), (json!(0), status));

    assert_eq!(running.send(&app, "Go on.").await.value(&app).await, answer("yes"));
    assert!(model.requests().iter().all(|seen| !seen.mentions("Never finished") && !seen.mentions("Never started")));
}

#[tokio::test]
async fn delete_erases_a_running_session_and_no_other() {
    let gate = Gate::new();
    let write = Reply::call("write_file", json!({"path": "a.txt", "content": "x"}));
    let (_model, app) = serving([Reply::text("Kept."), write, Reply::text("Held.").held(&gate)]).await;
    let kept = app.create(json!({})).await;
    kept.end(&app).await;
    let turn = app.create(json!({})).await;
    let stream = turn.stream(&app).await;
    gate.reached().await;
    assert_eq!(app.call("DELETE", &turn.path, "").await.expect(200), json!({"success": true}));
    gate.abandoned().await;
    assert_eq!(stream.rest().await.pop().unwrap().data["outcome"], "cancelled");
    app.call("GET", turn.field("statusUrl"), "").await.error(404, "not_found");
    assert!(!app.data().join("workspaces").join(&turn.session_id).exists());
    assert_eq!(each(&app.get("/api/sessions").await["sessions"], "sessionId"), [kept.session_id.as_str()]);
    assert_eq!(kept.messages(&app).await.len(), 2);
}

#[tokio::test]
async fn past_the_run_cap_turns_wait_as_pending_and_past_the_queue_cap_they_are_refused() {
    let gate = Gate::new();
    let held = gate.clone();
    let model = StandIn::scripted(Dialect::Chat, move |_| Reply::text("Done.").held(&held)).await;
    let app = App::with(&model, &[("ERRAND_MAX_RUNS", "1")]).await;
    let (first, second) = (app.create(json!({})).await, app.create(json!({})).await);
    gate.reached().await;
    assert_eq!(second.request_status(&app).await["status"], "pending");
    let status = second.status(&app).await;
    assert_eq!(pick(&status, &["turnState", "lastRunId", "deliverable"]), json!(["running", null, null]));
    assert_has(&status["waitingFor"], "ERRAND_MAX_RUNS");
    for _ in 0..100 {
        first.send(&app, "More.").await;
    }
    assert_has(first.try_send(&app, json!({"text": "More."})).await.error(429, "rate_limited"), "100 queued turns");
    assert_eq!(first.cancel(&app).await["cancelled"], 101);
    gate.open();
    assert_eq!(second.end(&app).await["outcome"], "succeeded");
}
