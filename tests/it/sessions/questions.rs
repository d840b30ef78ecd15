//! Parking on a question, and answering it through the API.

use serde_json::{Value, json};

use super::{answer, serving, short_answer, structured};
use crate::standin::{Dialect, Gate, Kind, Reply, StandIn};
use crate::support::{App, Site, Turn, assert_has, kinds};

fn asking() -> Reply {
    Reply::call("elicit_user_input", json!({"question": "Which plan?", "options": ["Monthly", "Annual"]}))
}

#[tokio::test]
async fn a_question_parks_the_run_until_a_later_message_answers_it() {
    let gate = Gate::new();
    let step = asking().and_call("write_file", json!({"path": "a", "content": "x"})).held(&gate);
    let replies = [
        step,
        Reply::text("Meanwhile."),
        Reply::text("Annual it is."),
        Reply::json(answer("annual")),
        Reply::text("Next."),
        Reply::json(answer("next")),
    ];
    let (receiver, model) = (Site::receiver().await, StandIn::replying(Dialect::Chat, replies).await);
    let mut app = App::with(&model, &[("ERRAND_MAX_RUNS", "1")]).await;
    let turn = app
        .create(
            json!({"outputSchema": short_answer(), "callback": {"url": receiver.url, "events": ["input.requested"]}}),
        )
        .await;
    let earlier = turn.send(&app, "Sent before the question.").await;
    gate.open();
    let asked = receiver.wait_for(1).await[0].json()["data"].take();
    assert_eq!((&asked["question"], &asked["options"]), (&json!("Which plan?"), &json!(["Monthly", "Annual"])));

    // It holds no slot, and survives a crash.
    app.create(json!({})).await.end(&app).await;
    app.crash_and_restart().await;
    let status = turn.status(&app).await;
    assert_eq!(
        (&status["turnState"], &status["activeRunId"], &status["queued"]),
        (&json!("running"), &turn.receipt["runId"], &json!(1))
    );
    assert_eq!(status["pendingInput"]["inputId"], asked["inputId"]);

    turn.try_send(&app, json!({"text": "Annual", "inputId": "input-stale"})).await.error(409, "conflict");
    let body = json!({"text": "Annual", "inputId": asked["inputId"], "idempotencyKey": "a"});
    let reply = Turn::new(turn.try_send(&app, body.clone()).await.expect(202));
    assert_eq!(reply.receipt["runId"], turn.receipt["runId"]);
    assert_eq!(
        kinds(&reply.events(&app).await),
        ["input.answered", "tool.completed", "message.completed", "deliverable.ready", "run.completed"]
    );
    let own = reply.request_status(&app).await;
    assert_eq!((&own["requestId"], &own["deliverable"]["value"]), (&reply.receipt["requestId"], &answer("annual")));
    assert_eq!(turn.try_send(&app, body).await.expect(202), reply.receipt);
    turn.try_send(&app, json!({"text": "Late", "inputId": asked["inputId"]})).await.error(409, "conflict");

    assert_eq!(earlier.value(&app).await, answer("next"));
    let woken = &model.requests_of(Kind::Step)[2];
    assert_eq!(woken.results[0].text, "Annual");
    assert_has(&woken.results[1].text, "Not run");
    assert_eq!(model.requests_of(Kind::Probe).len(), 2);
    assert_eq!(
        (turn.get(&app, "/files").await["files"].take(), turn.status(&app).await["pendingInput"].take()),
        (json!([]), Value::Null)
    );
}

#[tokio::test]
async fn at_the_deadline_the_model_is_told_that_nobody_answered() {
    for wait in [0.0, 0.2] {
        let (model, app) = serving([asking(), Reply::text("Guessing.")]).await;
        let events = app.create(json!({"limits": {"maxWaitSeconds": wait}})).await.events(&app).await;
        assert_eq!(events.iter().find(|event| event.kind == "input.answered").unwrap().data["text"], Value::Null);
        assert_has(model.requests()[1].last_result(), "Nobody answered");
    }
}

#[tokio::test]
async fn cancel_closes_the_question_and_pairs_its_call() {
    let (model, app) = serving([asking(), Reply::text("Fresh."), Reply::json(answer("yes"))]).await;
    let turn = app.create(structured()).await;
    turn.stream(&app).await.until("input.requested").await;
    turn.cancel(&app).await;
    assert_eq!(turn.status(&app).await["pendingInput"], Value::Null);
    assert_eq!(turn.send(&app, "Something else.").await.end(&app).await["turn"], 2);
    assert_has(&model.requests_of(Kind::Step)[1].results[0].text, "Interrupted");
}

#[tokio::test]
async fn a_message_that_names_no_question_may_be_a_new_request_and_its_receipt_says_what_it_closed() {
    let (model, app) = serving([asking(), Reply::text("Done.")]).await;
    let turn = app.create(json!({})).await;
    turn.stream(&app).await.until("input.requested").await;
    let body = json!({"text": "Analyse the other page.", "idempotencyKey": "k"});
    let receipt = turn.try_send(&app, body.clone()).await.expect(202);
    assert_eq!(receipt["answeredInput"]["question"], "Which plan?");
    assert_eq!(turn.try_send(&app, body).await.expect(202), receipt);
    turn.end(&app).await;
    assert_has(model.requests()[1].last_result(), "may be a new request");
}

#[tokio::test]
async fn an_answered_question_stays_closed_while_its_turn_backs_off() {
    let model = StandIn::replying(Dialect::Chat, [asking(), Reply::fault(crate::standin::Fault::Overloaded)]).await;
    let app = App::with(&model, &[("ERRAND_MODEL_RETRY_BASE", "10m")]).await;
    let turn = app.create(json!({})).await;
    turn.stream(&app).await.until("input.requested").await;
    turn.send(&app, "Annual").await.stream(&app).await.until("run.retrying").await;
    assert_eq!(turn.send(&app, "A new task.").await.receipt["answeredInput"], Value::Null);
    let status = turn.status(&app).await;
    assert_eq!((&status["pendingInput"], &status["queued"]), (&Value::Null, &json!(1)));
}
