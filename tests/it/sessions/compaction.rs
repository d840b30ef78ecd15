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
            // The same file, but never by the same call, which would be taken for a loop.
            let path = json!({"path": format!("{}a.txt", "./".repeat(seen.number))});
            reply.and_call("read_file", path.clone()).and_call("read_file", path)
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
    app.committed().await;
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
    let (overflow, done) = (Reply::fault(Fault::Overflow), Reply::text("Done."));
    let replies = [read("a"), overflow, read("b"), page(json!("msg-3")), page(json!("msg-5")), page(json!(null)), done];
    let replies = parking_lot::Mutex::new(replies.into_iter());
    let script =
        move |seen: &Seen| if is_summary(seen) { Reply::text("Notes.") } else { replies.lock().next().unwrap() };
    let model = StandIn::scripted(Dialect::Chat, script).await;
    let app = App::start(&model).await;
    let files = ["a", "b"].map(|name| json!({"path": name, "text": name.repeat(300_000)}));
    app.create(json!({"files": files})).await.end(&app).await;
    let results = model.requests().pop().unwrap().results;
    assert_has(&results[0].text, r#"{"id":"call_0","message":"msg-5""#);
    assert!(results[1].text.starts_with("aaaa") && results[2].text.starts_with("bbbb"));
    assert_has(&results[3].text, r#"["msg-3","msg-5"]"#);
}

#[tokio::test]
async fn a_summary_that_is_not_whole_loses_nothing_that_the_user_said() {
    for bad in [Reply::text(" "), Reply::cut_off("The user"), Reply::refusal()] {
        let model = StandIn::scripted(Dialect::Chat, move |seen| match is_summary(seen) {
            true => bad.clone(),
            false => Reply::text("filler ".repeat(1_500)),
        })
        .await;
        let app = App::with(&model, &[("ERRAND_CONTEXT_WINDOW", "16000")]).await;
        let (turn, mut warnings) = (app.create(json!({"capabilities": {"sandbox": false}})).await, String::new());
        for text in ["Never name the client.", "Next.", "Next.", "Next.", "Next."] {
            warnings += &turn.send(&app, text).await.end(&app).await["warnings"].to_string();
        }
        let last = model.requests().pop().unwrap();
        assert!(last.user_texts[0].contains("Never name the client.") && last.user_texts[0].contains("are missing"));
        assert_has(warnings, "summary_failed");
    }
}

#[tokio::test]
async fn each_summary_is_shown_all_of_the_one_before() {
    let facts: String = (0..100).map(|number| format!("Fact {number} is kept.\n")).collect();
    let notes = facts.clone();
    let model = StandIn::scripted(Dialect::Chat, move |seen| match is_summary(seen) {
        true => Reply::text(&notes),
        false => Reply::text("filler ".repeat(100)),
    })
    .await;
    let app = App::with(&model, &[("ERRAND_CONTEXT_WINDOW", "10000")]).await;
    let turn = app.create(json!({"capabilities": {"sandbox": false}})).await;
    while model.requests().iter().filter(|seen| is_summary(seen)).count() < 3 {
        turn.send(&app, "Next.").await.end(&app).await;
    }
    assert!(model.requests().into_iter().filter(is_summary).skip(1).all(|seen| seen.user_texts[0].contains(&facts)));
}

#[tokio::test]
async fn with_no_known_window_a_huge_message_fails_its_own_turn_alone() {
    let model = StandIn::scripted(Dialect::Chat, |seen| match tokens(seen) {
        10_000.. => Reply::fault(Fault::Overflow),
        _ => Reply::text("Done."),
    })
    .await;
    let app = App::start(&model).await;
    let turn = app.create(json!({"messages": App::messages(&"word ".repeat(400_000))})).await;
    assert_eq!(turn.end(&app).await["outcome"], "errored");
    for text in ["Never mind.", "And again."] {
        assert_eq!(turn.send(&app, text).await.end(&app).await["outcome"], "succeeded");
    }
}
