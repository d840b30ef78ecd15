use std::time::Instant;

use errand::provider::FailureKind;
use futures_util::future::join_all;

use super::*;
use crate::standin::Fault;

fn invalid(words: &str) -> Reply {
    Reply::fault(Fault::Invalid(words.into()))
}

#[tokio::test]
async fn errors_are_sorted_before_and_inside_a_stream() {
    let cases = [
        (Fault::Overloaded, FailureKind::Transient),
        (Fault::RateLimited(None), FailureKind::RateLimited),
        (Fault::Quota, FailureKind::Quota),
        (Fault::BadKey, FailureKind::BadKey),
        (Fault::Overflow, FailureKind::Overflow),
        (Fault::SchemaRefused, FailureKind::SchemaRefused),
        (Fault::Invalid(format!("bad header {MODEL_KEY} {}", "x".repeat(5000))), FailureKind::Rejected),
    ];
    for dialect in Dialect::ALL {
        for (fault, kind) in &cases {
            for reply in [Reply::fault(fault.clone()), Reply::text("ab").then_fault(fault.clone())] {
                let talk = Talk::with(StandIn::start(dialect, move |_| reply.clone()).await);
                let failure = talk.probe().await.unwrap_err();
                assert_eq!(failure.kind, *kind, "{failure}");
                assert!(failure.message.starts_with(talk.model.name()) && failure.message.len() < 1200);
                assert!(!failure.message.contains(MODEL_KEY), "{failure}");
            }
        }
    }
}

#[tokio::test]
async fn gateways_and_local_servers_errors_are_sorted() {
    let upstream = r#"{"error":{"code":400,"message":"Provider error","metadata":{"raw":"prompt is too long"}}}"#;
    let cases = [
        (Reply::verbatim(502, &[], "<html>Bad gateway</html>"), FailureKind::Transient),
        (Reply::verbatim(500, &[("x-should-retry", "false")], ""), FailureKind::Rejected),
        (Reply::verbatim(404, &[], ""), FailureKind::Rejected),
        (Reply::verbatim(200, &[], upstream), FailureKind::Overflow),
        (Reply::verbatim(400, &[], r#"{"error":{"type":"exceed_context_size_error"}}"#), FailureKind::Overflow),
    ];
    for (reply, kind) in cases {
        let failure = Talk::new(Dialect::Chat, [reply]).await.ask().await.unwrap_err();
        assert_eq!(failure.kind, kind, "{failure}");
    }
}

#[tokio::test]
async fn a_masked_echo_of_the_key_is_redacted_too() {
    let talk = Talk::new(Dialect::Chat, [invalid("Incorrect API key: proj-ab****9e7a. See the docs.")]).await;
    assert!(talk.ask().await.unwrap_err().message.ends_with("key: [redacted] See the docs."));
}

#[tokio::test]
async fn a_chat_servers_objections_are_met() {
    let stand_in = StandIn::start(Dialect::Chat, |seen| match seen.max_tokens {
        _ if seen.body.get("max_tokens").is_some() => invalid("Use 'max_completion_tokens' instead."),
        _ if !seen.images.is_empty() => invalid("image input is not supported"),
        Some(_) => invalid("Could not finish the message because max_tokens or model output limit was reached."),
        None => Reply::text("ok"),
    });
    let mut talk = Talk::with(stand_in.await);
    talk.probe().await.unwrap();
    talk.history.extend(screenshot("a", true));
    assert!(talk.step().await.mentions("cannot be shown"));
    talk.step().await;
    assert_eq!(talk.stand_in.requests().len(), 5, "each objection is made once");
}

#[tokio::test]
async fn a_second_rate_limits_hint_holds_back_the_next_call() {
    let hint = Duration::from_secs(1);
    let check = async |dialect| {
        let talk = Talk::new(dialect, vec![Reply::fault(Fault::RateLimited(Some(1))); 2]).await;
        talk.ask().await.unwrap_err();
        let start = Instant::now();
        assert_eq!(talk.ask().await.unwrap_err().retry_after, Some(hint));
        talk.model.admit().await;
        assert!(start.elapsed() >= hint);
    };
    join_all(Dialect::ALL.map(&check)).await;
}

#[tokio::test]
async fn a_batch_finishes_after_a_burst_of_rate_limits() {
    let script =
        |seen: &Seen| if seen.number < 50 { Reply::fault(Fault::RateLimited(Some(0))) } else { Reply::text("ok") };
    let talk = Talk::with(StandIn::start(Dialect::Chat, script).await);
    let session = async || {
        while let Err(failure) = talk.ask().await {
            assert_eq!(failure.kind, FailureKind::RateLimited, "{failure}");
        }
    };
    join_all((0..200).map(|_| session())).await;
    assert_eq!(talk.stand_in.requests().len(), 250);
}
