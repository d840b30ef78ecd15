//! `steer: true`: a message that joins the running turn.

use serde_json::{Value, json};

use super::{answer, serving, structured};
use crate::page::Visitor;
use crate::standin::{Dialect, Fault, Gate, Kind, Reply, StandIn};
use crate::support::{App, Turn, assert_has, eventually, kinds};

async fn steer(app: &App, turn: &Turn, mut body: Value) -> Turn {
    body["steer"] = true.into();
    Turn::new(turn.try_send(app, body).await.expect(202))
}

#[tokio::test]
async fn it_arrives_before_the_next_step_and_the_turn_has_one_value() {
    for dialect in [Dialect::Chat, Dialect::Anthropic, Dialect::Responses, Dialect::Gemini] {
        let (first, last) = (Gate::new(), Gate::new());
        let replies = [
            Reply::call("list_evidence", json!({})).held(&first),
            Reply::call("read_file", json!({"path": "more.txt"})),
            Reply::text("Finished.").held(&last),
            Reply::text("In euros, then."),
            Reply::value(dialect, &super::short_answer(), &answer("yes")),
        ];
        let model = StandIn::replying(dialect, replies).await;
        let app = App::start(&model).await;
        let turn = app.create(structured()).await;
        first.reached().await;
        let body =
            json!({"text": "See this.", "idempotencyKey": "k", "files": [{"path": "more.txt", "text": "Extra"}]});
        let early = steer(&app, &turn, body.clone()).await;
        assert_eq!(steer(&app, &turn, body).await.receipt, early.receipt);
        first.open();
        last.reached().await;
        let late = steer(&app, &turn, json!({"text": "Use euros.", "userId": "bo"})).await;
        last.open();

        assert_eq!((late.value(&app).await, &late.receipt["runId"]), (answer("yes"), &turn.receipt["runId"]));
        let steps = model.requests_of(Kind::Step);
        assert_eq!(steps[1].user_texts.concat().matches("See this.").count(), 1);
        assert_has(steps[2].last_result(), "Extra");
        assert_has(steps[3].last_user_text(), "Use euros.");
        assert_eq!(turn.parts(&app, "data-deliverable").await.len(), 1);
        let events = late.events(&app).await;
        assert_eq!(kinds(&events)[..2], ["message.completed", "input.steered"]);
        assert_eq!(events[1].data["userId"], "bo");
    }
}

#[tokio::test]
async fn past_the_work_and_between_turns_it_is_a_follow_up() {
    let gate = Gate::new();
    let turn_of = |word| [Reply::text("Done."), Reply::json(answer(word))];
    let first = [Reply::text("Done."), Reply::json(answer("one")).held(&gate)];
    let (_model, app) = serving([first, turn_of("two"), turn_of("three")].concat()).await;
    let turn = app.create(structured()).await;
    gate.reached().await;
    let late = steer(&app, &turn, json!({"text": "More."})).await;
    gate.open();
    assert_eq!([turn.value(&app).await, late.value(&app).await], [answer("one"), answer("two")]);
    assert_has(app.cli(&["run", "Again.", "--session", &turn.session_id, "--steer"]).await, "three");
}

#[tokio::test]
async fn it_outlives_a_crash_and_neither_answers_nor_hides_a_question() {
    let asking = Reply::call("elicit_user_input", json!({"question": "Which?"}));
    let (model, mut app) = serving([asking, Reply::text("Done.")]).await;
    let turn = app.create(json!({})).await;
    turn.stream(&app).await.until("input.requested").await;
    steer(&app, &turn, json!({"text": "Be brief."})).await;
    app.crash_and_restart().await;
    let question = turn.status(&app).await["pendingInput"]["inputId"].take();
    turn.try_send(&app, json!({"text": "That one.", "inputId": question})).await.expect(202);
    turn.end(&app).await;
    let seen = &model.requests()[1];
    assert_eq!((seen.results[0].text.as_str(), seen.last_user_text()), ("That one.", "Be brief."));
}

#[tokio::test]
async fn one_that_the_turn_has_no_step_for_becomes_a_turn_of_its_own() {
    let call = Reply::call("list_evidence", json!({}));
    let near_the_limit = |reply: Reply| reply.using(60_000, 0, 0);
    let first_value = Some(Reply::json(answer("one")));
    for (limits, step, value) in [
        (json!({"maxSteps": 1}), call.clone(), first_value.clone()),
        (json!({"maxTokens": 100_000}), near_the_limit(call), first_value.clone()),
        (json!({"maxTokens": 100_000}), near_the_limit(Reply::text("Done.")), first_value),
        (json!({}), Reply::fault(Fault::Invalid("no".into())), None),
    ] {
        let gate = Gate::new();
        let next =
            [Reply::call("read_file", json!({"path": "more.txt"})), Reply::text("Done."), Reply::json(answer("two"))];
        let (model, app) = serving([step.held(&gate)].into_iter().chain(value).chain(next)).await;
        let turn = app.create(json!({"outputSchema": super::short_answer(), "limits": limits})).await;
        gate.reached().await;
        let late =
            steer(&app, &turn, json!({"text": "See this.", "files": [{"path": "more.txt", "text": "Extra"}]})).await;
        // Only the limit on steps is known beforehand.
        assert_eq!(late.receipt["runId"] != turn.receipt["runId"], limits["maxSteps"] == 1);
        let mut stream = late.stream(&app).await;
        gate.open();
        assert_eq!(stream.until("run.completed").await.data["deliverable"]["value"], answer("two"), "{limits}");
        assert_eq!(late.request_status(&app).await["deliverable"]["value"], answer("two"));
        let last = model.requests_of(Kind::Step).pop().unwrap();
        assert_eq!((last.user_texts.concat().matches("See this.").count(), last.last_result()), (1, "Extra"));
    }
}

#[tokio::test]
async fn the_api_does_not_steer_a_turn_that_has_a_persons_tools() {
    let gate = Gate::new();
    let (model, app) = serving([Reply::text("One."), Reply::text("Two.").held(&gate), Reply::text("Three.")]).await;
    let turn = app.create(json!({"tools": {"externalTurnExclude": ["write_file"]}})).await;
    turn.end(&app).await;
    Visitor::member(&app).await.post(&format!("{}/messages", turn.field("shareUrl")), &[("text", "Typed.")]).await;
    gate.reached().await;
    let outside = steer(&app, &turn, json!({"text": "Write."})).await;
    eventually(async || (turn.status(&app).await["queued"] == 1).then_some(())).await;
    gate.open();
    assert_eq!(outside.end(&app).await["turn"], 3);
    assert_eq!(model.requests().iter().map(|seen| seen.offers("write_file")).collect::<Vec<_>>(), [false, true, false]);
}
