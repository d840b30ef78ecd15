//! Sessions longer than the model's window.

use serde_json::json;

use super::{answer, short_answer};
use crate::standin::{Dialect, Fault, Gate, Kind, Reply, Seen, StandIn};
use crate::support::{App, assert_has, kinds};

/// As a provider might count them.
fn tokens(seen: &Seen) -> usize {
    seen.body.to_string().len() / 4
}

fn is_summary(seen: &Seen) -> bool {
    seen.system.starts_with("You write the working notes")
}

#[tokio::test]
async fn two_hundred_turns_stay_inside_the_window() {
    let model = StandIn::scripted(Dialect::Chat, |seen| match seen.kind {
        _ if tokens(seen) > 32_000 => Reply::fault(Fault::Invalid("over the window".into())),
        _ if is_summary(seen) => Reply::text("The notes."),
        Kind::Structured => Reply::json(answer("yes")),
        _ if seen.last_user_text().ends_with("Look back.") && seen.results_this_turn == 0 => {
            Reply::call("search_transcript", json!({"query": "Turn 2:"}))
        }
        _ => Reply::text("reply ".repeat(650)).using(tokens(seen) as u64, 0, 1_000),
    })
    .await;
    let app = App::with(&model, &[("ERRAND_CONTEXT_WINDOW", "32000")]).await;
    let first = app.create(json!({"outputSchema": short_answer(), "systemPrompt": "Be brief.", "messages": App::messages("The first task.")})).await;
    for number in 2..=200 {
        assert_eq!(
            first.send(&app, &format!("Turn {number}: {}", "words ".repeat(650))).await.value(&app).await,
            answer("yes")
        );
    }
    first.send(&app, "Look back.").await.value(&app).await;
    let last = model.requests_of(Kind::Step).pop().unwrap();
    assert!(["The first task.", "The notes.", "Be brief.", "Turn 200:"].iter().all(|part| last.mentions(part)));
    assert!(!last.user_texts.iter().any(|text| text.contains("Turn 2:")));
    assert_has(last.last_result(), "msg-4 user: Turn 2:");
    assert!((10..40).contains(&model.requests().iter().filter(|seen| is_summary(seen)).count()));
}

#[tokio::test]
async fn old_results_go_first_then_steps_become_a_summary_that_keeps_the_plan() {
    let gate = Gate::new();
    let (held, steps) = (gate.clone(), std::sync::atomic::AtomicUsize::new(0));
    let model = StandIn::scripted(Dialect::Anthropic, move |seen| {
        if tokens(seen) > 20_000 {
            return Reply::fault(Fault::Invalid("over the window".into()));
        } else if is_summary(seen) {
            return Reply::text("The notes.").held(&held);
        }
        let read = |reply: Reply| {
            reply.and_call("read_file", json!({"path": "a.txt"})).and_call("read_file", json!({"path": "a.txt"}))
        };
        match steps.fetch_add(1, std::sync::atomic::Ordering::SeqCst) {
            0 => Reply::call("update_plan", json!({"steps": [{"title": "Read it all"}]})),
            1..5 => read(Reply::text("")),
            5..14 => read(Reply::text("thought ".repeat(500))),
            _ => Reply::text("Done."),
        }
    })
    .await;
    let mut app = App::with(&model, &[("ERRAND_CONTEXT_WINDOW", "20000")]).await;
    let turn = app
        .create(
            json!({"files": [{"path": "a.txt", "text": "data ".repeat(1_000)}], "capabilities": {"browser": false}}),
        )
        .await;
    gate.reached().await;
    assert_eq!(turn.status(&app).await["turnState"], "compacting");
    assert!(
        model.requests().iter().any(|seen| seen.mentions("Shortened to save room") && !seen.mentions("The notes."))
    );
    app.crash_and_restart().await;
    gate.open();

    assert_eq!(turn.end(&app).await["outcome"], "succeeded");
    let last = model.requests().pop().unwrap();
    assert!(["Do the task.", "Read it all", "The notes."].iter().all(|part| last.user_texts[0].contains(part)));
    assert_eq!(turn.status(&app).await["turnState"], "idle");
    let stored = turn.parts(&app, "tool-result").await;
    assert!(stored[1..].iter().all(|result| result["output"].as_str().unwrap().len() >= 4_999));
}

#[tokio::test]
async fn where_nothing_can_make_room_the_run_ends_with_the_reason() {
    let model = StandIn::scripted(Dialect::Chat, |seen| match tokens(seen) {
        10_000.. => Reply::fault(Fault::Overflow),
        _ => Reply::text("Done."),
    })
    .await;
    let app = App::start(&model).await;
    let turn = app.create(json!({"messages": App::messages(&"word ".repeat(20_000))})).await;
    let events = turn.events(&app).await;
    assert_eq!(kinds(&events), ["run.started", "run.completed"]);
    assert_has(&events[1].data["error"], "compaction cannot make room");
    assert_eq!(model.requests().len(), 1);
    // The session is not lost to it.
    assert_eq!(turn.send(&app, "Never mind.").await.end(&app).await["outcome"], "succeeded");
    assert!(model.requests().len() <= 12);
}

#[tokio::test]
async fn a_call_id_that_comes_again_after_a_summary_keeps_both_long_results() {
    let read = |path: &str| {
        let function = json!({"name": "read_file", "arguments": json!({"path": path}).to_string()});
        let delta = json!({"tool_calls": [{"index": 0, "id": "call_0", "type": "function", "function": function}]});
        let chunk = json!({"choices": [{"index": 0, "delta": delta, "finish_reason": "tool_calls"}]});
        Reply::verbatim(200, &[("content-type", "text/event-stream")], format!("data: {chunk}\n\ndata: [DONE]\n\n"))
    };
    let page = |message| Reply::call("read_tool_result", json!({"id": "call_0", "message": message}));
    let (overflow, notes, done) = (Reply::fault(Fault::Overflow), Reply::text("Notes."), Reply::text("Done."));
    let replies =
        [read("a"), overflow, notes, read("b"), page(json!("msg-3")), page(json!("msg-5")), page(json!(null)), done];
    let (model, app) = super::serving(replies).await;
    let files = ["a", "b"].map(|name| json!({"path": name, "text": name.repeat(300_000)}));
    app.create(json!({"files": files})).await.end(&app).await;
    let results = model.requests().pop().unwrap().results;
    assert_has(&results[0].text, r#"{"id":"call_0","message":"msg-5""#);
    assert!(results[1].text.starts_with("aaaa") && results[2].text.starts_with("bbbb"));
    assert_has(&results[3].text, r#"["msg-3","msg-5"]"#);
}
