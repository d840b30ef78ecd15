use errand::session::{Deliverable, RunId, Verdict};

use super::*;

#[tokio::test]
async fn a_damaged_transcript_is_made_fit_to_send() {
    for dialect in Dialect::ALL {
        let mut talk = Talk::new(dialect, [Reply::text("ok")]).await;
        let broken = ToolCall { name: "made.up name".into(), ..call("functions.look:0") };
        talk.history = vec![
            result(call("gone").answer("orphan")),
            message(Role::Assistant, vec![Part::text("Hello.")]),
            message(Role::User, vec![Part::text(" \n")]),
            message(Role::Assistant, [call("a"), broken, call("c")].map(Part::ToolCall).into()),
            result(call("c").fail("no such thing")),
            result(call("a").answer("")),
            message(Role::User, vec![Part::text("One.")]),
            message(Role::User, vec![Part::text("Two.")]),
            message(Role::Assistant, vec![Part::text(""), Part::text("Bye.")]),
        ];
        let seen = talk.step().await;
        let results: Vec<_> =
            seen.results.iter().map(|result| &result.text.trim_start_matches("Error: ")[..11]).collect();
        assert_eq!(results, ["(no output)", "This call w", "no such thi"], "{dialect:?}");
        assert!(seen.mentions("One.") && seen.mentions("Two.") && !seen.mentions("orphan"));
        assert_eq!(seen.last_user_text(), "Continue.");
    }
}

#[tokio::test]
async fn the_structured_call_has_no_tools_and_still_tells_what_they_returned() {
    for dialect in Dialect::ALL {
        let mut talk = Talk::new(dialect, [look(), Reply::text("Blue."), Reply::json(json!({"city": "Oslo"}))]).await;
        talk.step().await;
        talk.step().await;
        talk.history.extend(screenshot("shot", true));
        let (plan, closing) = (talk.plan(), [(Role::User, "Value?"), (Role::Assistant, "{}"), (Role::User, "Fix it.")]);
        let answer = talk.send(Call { format: Some(&plan), closing: &closing, ..talk.call() }).await.unwrap();
        assert_eq!((&*answer.text(), answer.replay.is_none()), (r#"{"city":"Oslo"}"#, true));

        let seen = talk.last();
        assert_eq!((seen.tools.len(), seen.arguments.len(), seen.signatures, seen.images.len()), (0, 0, 0, 1));
        assert!(seen.mentions(r#"look with {"at":"sky"}"#) && seen.mentions("seen"));
        assert_eq!(seen.assistant_texts, ["Blue.", "{}"]);
        assert!(seen.last_user_text().starts_with("Fix it."));
        assert_eq!(seen.last_user_text().contains("Where"), dialect == Dialect::Chat);
    }
}

#[tokio::test]
async fn an_earlier_deliverable_is_a_note_on_the_users_side() {
    for dialect in Dialect::ALL {
        let mut talk = Talk::new(dialect, [Reply::text("Done."), Reply::text("ok")]).await;
        talk.step().await;
        let data =
            Deliverable { run_id: RunId::mint(), produced_by: None, verdict: Verdict::ready(json!({"city": "Oslo"})) };
        talk.history[1].parts.push(Part::DataDeliverable { data });
        let seen = talk.step().await;
        assert!(seen.last_user_text().contains(r#"{"city":"Oslo"}"#));
        assert_eq!(seen.assistant_texts, ["Done."]);
    }
}

#[tokio::test]
async fn each_request_starts_with_the_bytes_of_the_one_before() {
    for dialect in Dialect::ALL {
        let replies = [Reply::text("Hm.").and_call("wait", json!({})), Reply::text("Done."), look(), Reply::text("ok")];
        let mut talk = Talk::new(dialect, replies).await;
        let mut before = talk.step().await.raw;
        for _ in 0..3 {
            let next = talk.step().await.raw;
            assert!(next.starts_with(before.strip_suffix(b"]}").unwrap()), "{dialect:?}: {before:?} then {next:?}");
            before = next;
        }
    }
}

#[tokio::test]
async fn images_with_bytes_are_sent_within_the_providers_limits() {
    for dialect in Dialect::ALL {
        let mut talk = Talk::new(dialect, vec![Reply::text("ok"); 2]).await;
        talk.history.extend([screenshot("a", true), screenshot("b", false)].concat());
        assert_eq!(talk.step().await.images.len(), 1);
        talk.history.extend((0..110).flat_map(|n| screenshot(&n.to_string(), true)));
        assert_eq!(talk.step().await.images.len(), 70);
    }
}

#[tokio::test]
async fn any_tool_name_schema_and_count_is_accepted() {
    for dialect in Dialect::ALL {
        let stand_in = StandIn::start(dialect, |seen| parallel(seen.tools[..5].iter().map(String::as_str)));
        let mut talk = Talk::with(stand_in.await);
        let names = ["a.b".into(), "a_b".into(), "9lives".into(), "x".repeat(80) + "1", "x".repeat(80) + "2"];
        talk.tools = names.iter().cloned().chain((0..140).map(|n| format!("t{n}"))).map(|name| tool(&name)).collect();
        let union =
            json!({"oneOf": [{"type": "object", "properties": {"a b": {"type": "array"}}}, {"type": "object"}]});
        talk.tools.insert(5, Arc::new(ToolSpec::new("union", "", union)));
        assert_eq!(talk.step().await.tools.len(), talk.model.max_tools().min(146));
        assert_eq!(talk.history[1].calls().map(|call| call.name.clone()).collect::<Vec<_>>(), names);
        assert_eq!(talk.step().await.results.len(), 5);
    }
}
