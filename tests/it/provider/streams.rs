use errand::provider::{FailureKind, StopReason};

use tokio::sync::mpsc;

use super::*;
use crate::standin::{Gate, Kind};

#[tokio::test]
async fn text_and_parallel_calls_survive_any_chunking() {
    const TEXT: &str = "né 東京 🙂 \"quoted\"\n";
    for dialect in Dialect::ALL {
        let reply = Reply::text(TEXT).and_call("look", json!({"at": TEXT})).and_call("wait", json!({}));
        let talk = Talk::new(dialect, [reply.clone(), reply.byte_by_byte()]).await;
        for _ in 0..2 {
            let (show, shown) = std::sync::mpsc::channel();
            let on_text = move |text: &str| show.send(text.to_owned()).unwrap();
            let answer = talk
                .model
                .complete(talk.model.admit().await, talk.call(), &talk.model.meter(0), on_text)
                .await
                .unwrap();
            assert_eq!((answer.text(), shown.try_iter().collect()), (TEXT.to_owned(), TEXT.to_owned()), "{dialect:?}");
            let calls: Vec<_> = calls(&answer).iter().map(|call| json!([call.name, call.input])).collect();
            assert_eq!(
                (answer.stop, calls),
                (StopReason::Done, vec![json!(["look", {"at": TEXT}]), json!(["wait", {}])])
            );
        }
    }
}

#[tokio::test]
async fn empty_arguments_are_an_object_and_broken_ones_replay_as_one() {
    for dialect in Dialect::ALL {
        let replies = [
            Reply::text("").and_raw_call("wait", ""),
            Reply::text("").and_raw_call("look", "{\"at\":"),
            Reply::text("ok"),
        ];
        let mut talk = Talk::new(dialect, replies).await;
        talk.step().await;
        if dialect == Dialect::Gemini {
            // It reports broken arguments itself, and sends no call.
            assert_eq!(talk.ask().await.unwrap_err().kind, FailureKind::Transient);
            assert_eq!(talk.step().await.arguments, [json!({})]);
            continue;
        }
        talk.step().await;
        let stored: Vec<_> = talk.history.iter().flat_map(Message::calls).map(|call| call.input.clone()).collect();
        assert!(stored[0] == json!({}) && stored[1].is_string(), "{dialect:?}: {stored:?}");
        assert_eq!(talk.step().await.arguments, [json!({}), json!({})]);
    }
}

#[tokio::test]
async fn a_cut_off_or_refused_value_says_so() {
    for dialect in Dialect::ALL {
        let talk = Talk::new(dialect, [Reply::cut_off("{\"items\":[\"a\",\"b"), Reply::refusal()]).await;
        let plan = talk.plan();
        let call = Call { format: Some(&plan), ..talk.call() };
        let answer = talk.send(call).await.unwrap();
        assert_eq!((&*answer.text(), answer.stop), ("{\"items\":[\"a\",\"b", StopReason::CutOff));
        let stop = talk.send(call).await.unwrap().stop;
        assert!(matches!(&stop, StopReason::Refused(why) if !why.is_empty()), "{dialect:?}: {stop:?}");
    }
}

#[tokio::test]
async fn a_broken_stream_is_never_a_short_answer() {
    for dialect in Dialect::ALL {
        let partial = Reply::text("Half an ans");
        let replies = [
            partial.clone().then_silence(),
            partial.clone().then_error(),
            partial.bad_output(),
            Reply::verbatim(200, &[], "<html>Sign in</html>"),
            Reply::verbatim(200, &[], "data: {\"type\":\n\n"),
        ];
        let talk = Talk::new(dialect, replies).await;
        for words in ["ended before", "verloaded", "failed", "not an event stream", "could not be read"] {
            let failure = talk.ask().await.unwrap_err();
            assert!(failure.kind == FailureKind::Transient && failure.message.contains(words), "{failure:?}");
        }
    }
}

#[tokio::test]
async fn a_paused_reply_is_continued() {
    for dialect in [Dialect::Anthropic, Dialect::Gemini] {
        let mut talk =
            Talk::new(dialect, [Reply::text("One, ").paused(), Reply::text("two."), Reply::text("ok")]).await;
        let second = talk.step().await;
        assert!(second.assistant_texts == ["One, "] || second.body["continuationToken"].is_string());
        assert_eq!(talk.history[1].text(), "One, two.");
        assert_eq!(talk.step().await.assistant_texts, ["One, two."]);
    }
}

#[tokio::test]
async fn text_arrives_live_and_dropping_the_call_hangs_up() {
    for dialect in Dialect::ALL {
        let gate = Gate::new();
        let talk = Talk::new(dialect, [Reply::text("abcdef").held_midway(&gate)]).await;
        let (show, mut shown) = mpsc::unbounded_channel();
        let meter = talk.model.meter(7);
        tokio::select! {
            _ = talk.model.complete(talk.model.admit().await, talk.call(), &meter, move |text| _ = show.send(text.to_owned())) => {
                panic!("the reply is held")
            }
            (text, ()) = async { tokio::join!(shown.recv(), gate.reached()) } => assert_eq!(text.unwrap(), "ab"),
        }
        gate.abandoned().await;
        // Only Anthropic reports the input at the start of its stream.
        let input = if dialect == Dialect::Anthropic { Reply::USAGE[0] } else { 7 };
        assert_eq!((meter.usage().input_tokens, meter.usage().estimated), (input, true));
    }
}

#[tokio::test]
async fn usage_is_counted_alike_and_priced_by_kind_of_token() {
    let costs = [None, Some(0.0019), Some(0.0019), Some(0.0038)];
    for (dialect, cost) in Dialect::ALL.into_iter().zip(costs) {
        let talk = Talk::new(dialect, [Reply::text("ok").using(1400, 1000, 100)]).await;
        let usage = talk.ask().await.unwrap().usage;
        assert_eq!((usage.input_tokens, usage.cached_tokens, usage.output_tokens), (1400, 1000, 100));
        assert_eq!(usage.cost_usd, cost, "{dialect:?}");
    }
}

#[tokio::test]
async fn a_probe_carries_only_the_format_and_passes_when_cut_off() {
    for dialect in Dialect::ALL {
        let talk = Talk::new(dialect, []).await;
        assert_eq!(talk.probe().await.unwrap().usage.output_tokens, Reply::USAGE[2]);
        let seen = talk.last();
        assert_eq!((seen.kind, seen.max_tokens, seen.tools.len(), &*seen.system), (Kind::Probe, Some(16), 0, ""));
    }
}

#[tokio::test]
async fn chat_servers_quirks_are_understood() {
    let stream = |deltas: &[Value]| {
        let chunks = deltas.iter().map(|call| json!({"choices": [{"delta": {"tool_calls": [call]}}]}));
        let last = json!({"choices": [{"delta": {}, "finish_reason": "stop"}]});
        events(chunks.chain([last]))
    };
    let look = |at: &str| json!({"name": "look", "arguments": json!({"at": at}).to_string()});
    let whole = json!({"choices": [{"finish_reason": "stop", "message": {"tool_calls": [
        {"id": "old", "function": look("a")}, {"id": "x", "function": look("b")}]}}]});
    let replies = [
        stream(&[
            json!({"index": 0, "id": "x", "function": look("a")}),
            json!({"index": 0, "id": "y", "function": look("b")}),
        ]),
        stream(&[json!({"function": look("a")}), json!({"function": {"name": "look", "arguments": {"at": "b"}}})]),
        Reply::verbatim(200, &[], whole.to_string()),
    ];
    let mut talk = Talk::new(Dialect::Chat, replies).await;
    talk.history.extend(screenshot("old", false));
    for _ in 0..3 {
        let answer = talk.ask().await.unwrap();
        let [a, b] = calls(&answer)[..] else { panic!("{answer:?}") };
        assert_eq!([&a.input["at"], &b.input["at"]], ["a", "b"]);
        assert!(![&*b.call_id, "", "old"].contains(&&*a.call_id));
    }
}

#[tokio::test]
async fn a_reply_without_bounds_is_refused() {
    for dialect in Dialect::ALL {
        let talk = Talk::new(dialect, [parallel(["wait"; 1100])]).await;
        let failure = talk.ask().await.unwrap_err();
        assert!(failure.kind == FailureKind::Rejected && failure.message.contains("1024 parts"), "{failure:?}");
    }
}

#[tokio::test]
async fn cache_writes_and_long_prompts_cost_more() {
    let usage = json!({"input_tokens": 0, "cache_creation_input_tokens": 1_000_000});
    let written =
        events([json!({"type": "message_start", "message": {"usage": usage}}), json!({"type": "message_stop"})]);
    let long = Reply::text("ok").using(1_000_000, 0, 100_000);
    for (dialect, reply, cost) in [(Dialect::Anthropic, written, 2.5), (Dialect::Responses, long, 5.5)] {
        let usage = Talk::new(dialect, [reply]).await.ask().await.unwrap().usage;
        assert_eq!((usage.input_tokens, usage.cost_usd), (1_000_000, Some(cost)));
    }
}
