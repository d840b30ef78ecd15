//! `collect: "prompted"`, and what open models write in place of a value or a call.

use serde_json::{Value, json};

use super::{answer, each, results_of, serving, short_answer, structured};
use crate::standin::Kind::{Probe, Step, Structured};
use crate::standin::{Dialect, Fault, Gate, Reply, StandIn};
use crate::support::{App, assert_has};

const WRITTEN_CALL: &str =
    "<tool_call>\n{\"name\": \"write_file\", \"arguments\": {\"path\": \"a\", \"content\": \"b\"}}\n</tool_call>";

fn prompted() -> Value {
    json!({"outputSchema": short_answer(), "collect": "prompted"})
}

#[tokio::test]
async fn the_last_reply_holds_the_value_and_nothing_else_is_sent() {
    let mut schema = short_answer();
    schema["description"] = format!("{} The end.", "Long. ".repeat(5000)).into();
    for dialect in Dialect::ALL {
        let model = StandIn::replying(
            dialect,
            [Reply::text("Like {\"answer\": \"no\"}:\r\n```json\r\n{\"answer\": \"yes\"}\r\n```")],
        )
        .await;
        let app = App::start(&model).await;
        let turn = app.create(json!({"outputSchema": schema, "collect": "prompted"})).await;
        assert_eq!(turn.value(&app).await, answer("yes"));
        assert_eq!(model.kinds(), [Step]);
        assert_has(&model.requests()[0].system, &schema.to_string());
    }
}

#[tokio::test]
async fn a_missing_value_is_asked_for_and_a_miss_corrected_once_at_the_end_of_the_same_request() {
    let [long, short] = ["far too long", "short"].map(|text| Reply::json(answer(text)));
    for dialect in Dialect::ALL {
        let replies = [Reply::text("Done."), long.clone(), short.clone(), long.clone(), long.clone()];
        let model = StandIn::replying(dialect, replies).await;
        let app = App::start(&model).await;
        let turn = app.create(prompted()).await;
        assert_eq!(turn.value(&app).await, answer("short"));
        let missed = turn.send(&app, "Again.").await.end(&app).await["deliverable"].take();
        assert_eq!((&missed["status"], &missed["rawText"]), (&json!("failed"), &json!(r#"{"answer":"far too long"}"#)));

        assert_eq!(model.kinds(), [Step; 5]);
        let requests = model.requests();
        for (before, after) in [(0, 1), (1, 2), (3, 4)] {
            assert!(requests[after].raw.starts_with(requests[before].raw.strip_suffix(b"]}").unwrap()), "{dialect:?}");
        }
        assert_has(requests[4].last_user_text(), "maxLength");
    }
}

#[tokio::test]
async fn a_correction_survives_a_crash_with_its_prefix() {
    let gate = Gate::new();
    let short = Reply::json(answer("short"));
    let (model, mut app) = serving([Reply::json(answer("far too long")), short.clone().held(&gate), short]).await;
    let turn = app.create(prompted()).await;
    gate.reached().await;
    app.kill_and_restart().await;
    assert_eq!(turn.value(&app).await, answer("short"));
    assert_eq!(model.requests()[1].body, model.requests()[2].body);
}

#[tokio::test]
async fn a_cut_off_reply_or_an_earlier_turns_is_not_taken_for_the_value() {
    let replies = [
        Reply::cut_off(r#"{"answer":"cut"}"#),
        Reply::json(answer("one")),
        Reply::text(""),
        Reply::json(answer("two")),
    ];
    let (_model, app) = serving(replies).await;
    let turn = app.create(prompted()).await;
    assert_eq!(turn.value(&app).await, answer("one"));
    assert_eq!(turn.send(&app, "Again.").await.value(&app).await, answer("two"));
}

#[tokio::test]
async fn a_refused_schema_names_the_way_out_and_collect_is_checked() {
    let model = StandIn::start(Dialect::Anthropic, |_| Reply::fault(Fault::SchemaRefused)).await;
    let app = App::start(&model).await;
    assert_has(app.create(structured()).await.end(&app).await["error"].as_str().unwrap(), r#""collect": "prompted""#);
    for fields in [json!({"collect": "prompted"}), json!({"outputSchema": short_answer(), "collect": "tool"})] {
        assert_has(&app.try_create(fields).await.expect(400)["error"], "collect");
    }
}

#[tokio::test]
async fn thinking_is_neither_value_nor_reply() {
    let thought = |text: &str| Reply::text(format!("<think>\nOr {}?\n</think>\n\n{text}", answer("no")));
    let (_model, app) = serving([thought("Done."), thought(r#"{"answer":"yes"}"#)]).await;
    let turn = app.create(structured()).await;
    assert_eq!(turn.value(&app).await, answer("yes"));
    assert_eq!(turn.parts(&app, "text").await.pop().unwrap()["text"], "Done.");
}

#[tokio::test]
async fn a_call_written_as_text_is_not_run_and_the_model_is_told() {
    let replies = [
        Reply::text(WRITTEN_CALL),
        Reply::call("list_files", json!({})),
        Reply::text("None."),
        Reply::json(answer("none")),
    ];
    let (model, app) = serving(replies).await;
    let turn = app.create(structured()).await;
    assert_eq!(turn.value(&app).await, answer("none"));
    assert_eq!(model.kinds(), [Probe, Step, Step, Step, Structured]);
    assert_has(model.requests()[2].last_user_text(), "nothing was run");
    assert_eq!(each(&turn.parts(&app, "tool-call").await.into(), "name"), ["list_files"]);
}

#[tokio::test]
async fn a_model_that_only_writes_its_calls_delivers_no_value() {
    let (model, app) = serving(vec![Reply::text(WRITTEN_CALL); 3]).await;
    let turn = app.create(structured()).await;
    let deliverable = turn.end(&app).await["deliverable"].take();
    assert_eq!((&deliverable["status"], model.kinds()), (&json!("failed"), vec![Probe, Step, Step, Step]));
    assert_has(&deliverable["error"], "--tool-call-parser");
    assert_eq!(each(&turn.status(&app).await["warnings"], "code"), ["tool_call_as_text"]);
}

#[tokio::test]
async fn neither_a_written_call_nor_the_last_of_several_objects_is_a_value() {
    let call = Reply::text(r#"{"name":"fetch_url","arguments":{}}"#);
    let several = Reply::text("{\"name\":\"A\"}\n{\"name\":\"B\"}");
    let schema = json!({"type": "object", "properties": {"name": {"type": "string"}}});
    for wrong in [call, several] {
        let (model, app) = serving(vec![wrong; 3]).await;
        let request = json!({"outputSchema": schema, "collect": "prompted", "limits": {"maxSteps": 1}});
        let end = app.create(request).await.end(&app).await;
        assert_eq!((&end["deliverable"]["status"], model.requests().len()), (&json!("failed"), 3), "{end}");
    }
}

#[tokio::test]
async fn loose_arguments_and_blank_optional_ones_are_understood() {
    let calls = [
        ("write_file", json!({"arguments": {"path": "n.txt", "content": 1234}})),
        ("read_file", json!({"path": "n.txt", "page": 0, "sheet": "", "row": "0", "count": 0})),
        ("read_file", json!({"Path": ["n.txt"], "row": 1.0, "count": "null"})),
        ("functions.list_files", json!({"path": null})),
        ("list_files", json!({"path": 0})),
        ("write_file", json!({"path": "list.json", "content": ["a"]})),
    ];
    let results = results_of(&[], json!({}), &calls).await;
    assert_eq!(results[1..3], ["1234", "1234"]);
    assert_has(&results[3], "n.txt");
    assert_has(&results[4], "n.txt");
    assert_has(&results[5], "Invalid arguments: content");
}
