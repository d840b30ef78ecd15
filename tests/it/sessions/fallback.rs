//! `ERRAND_FALLBACK_MODELS`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::json;

use super::services::work;
use super::{answer, each, short_answer, structured};
use crate::standin::Kind::{Probe, Step, Structured};
use crate::standin::{Dialect, Fault, Reply, Seen, Service, StandIn};
use crate::support::{App, assert_has, eventually};

async fn with_fallbacks(own: &StandIn, others: &[&StandIn], names: &str) -> App {
    let env: Vec<_> = others.iter().flat_map(|model| model.env()).filter(|(name, _)| name != "ERRAND_MODEL").collect();
    let env = env
        .iter()
        .map(|(name, value)| (&**name, &**value))
        .chain([("ERRAND_FALLBACK_MODELS", names), ("ERRAND_MODEL_RETRY_FOR", "1h")]);
    App::with(own, &env.collect::<Vec<_>>()).await
}

/// A model that works, but for the time that its switch is on.
async fn switchable(dialect: Dialect) -> (StandIn, Arc<AtomicBool>) {
    let is_down = Arc::new(AtomicBool::new(false));
    let switch = is_down.clone();
    let script = move |seen: &Seen| if is_down.load(SeqCst) { Reply::fault(Fault::Overloaded) } else { work(seen) };
    (StandIn::start(dialect, script).await, switch)
}

#[tokio::test]
async fn a_turn_goes_on_with_the_next_model_and_each_is_billed_its_own_calls() {
    let script = |seen: &Seen| if seen.number < 2 { work(seen) } else { Reply::fault(Fault::Overloaded) };
    let own = StandIn::start(Dialect::Anthropic, script).await;
    let (broke, gemini) = (
        StandIn::start(Dialect::Responses, |_| Reply::fault(Fault::Quota)).await,
        StandIn::start(Dialect::Gemini, work).await,
    );
    let app = with_fallbacks(&own, &[&broke, &gemini], "openai/gpt-6.2-sol, gemini/gemini-4-argon,").await;
    let turn = app.create(structured()).await;
    assert_eq!(turn.value(&app).await, answer("yes"));
    assert_eq!(
        [own.kinds(), broke.kinds(), gemini.kinds()],
        [vec![Probe, Step, Step, Probe], vec![Probe], vec![Probe, Step, Structured]]
    );
    assert_eq!(turn.parts(&app, "tool-result").await.len(), 2, "no work is done twice");

    let status = turn.request_status(&app).await;
    assert_eq!(status["model"], "gemini/gemini-4-argon");
    // Each call is 60 tokens in, 40 from the cache and 10 out.
    let cost = (2.0 * (120.0 + 4.0 + 100.0) + 3.0 * (240.0 + 8.0 + 200.0)) / 1e6;
    assert!((status["usage"]["costUsd"].as_f64().unwrap() - cost).abs() < 1e-9, "{status}");
    let days = app.cli(&["usage"]).await;
    ["claude-sonnet-5-6", "gemini-4-argon"].iter().for_each(|model| assert_has(&days, model));
}

#[tokio::test]
async fn a_batch_is_served_through_an_outage_and_the_own_model_again_after_it() {
    let ((own, is_down), other) =
        (switchable(Dialect::Anthropic).await, StandIn::serving(Service::DeepSeek, work).await);
    let app = with_fallbacks(&own, &[&other], Service::DeepSeek.model()).await;
    let served_by = async || {
        let turn = app.create(structured()).await;
        assert_eq!(turn.value(&app).await, answer("yes"));
        turn.status(&app).await["model"].take()
    };
    assert_eq!(served_by().await, Dialect::Anthropic.model());
    is_down.store(true, SeqCst);
    assert_eq!(futures_util::future::join_all((0..12).map(|_| served_by())).await, [Service::DeepSeek.model(); 12]);
    is_down.store(false, SeqCst);
    eventually(async || (served_by().await == Dialect::Anthropic.model()).then_some(())).await;
}

#[tokio::test]
async fn one_error_or_a_refused_request_changes_no_model() {
    let replies = [Reply::fault(Fault::Overloaded), Reply::text("Done."), Reply::fault(Fault::Invalid("no".into()))];
    let (own, other) =
        (StandIn::replying(Dialect::Anthropic, replies).await, StandIn::start(Dialect::Gemini, work).await);
    let app = with_fallbacks(&own, &[&other], Dialect::Gemini.model()).await;
    let ends = json!([app.create(json!({})).await.end(&app).await, app.create(json!({})).await.end(&app).await]);
    assert_eq!((each(&ends, "outcome"), other.kinds()), (vec![json!("succeeded"), json!("errored")], vec![]));
}

#[tokio::test]
async fn a_fallback_that_is_wrong_or_unpriced_does_not_end_a_turn_that_could_wait() {
    let (own, is_down) = switchable(Dialect::Anthropic).await;
    let wrong = StandIn::start(Dialect::Gemini, |_| Reply::verbatim(404, &[], "no such model")).await;
    let unpriced = StandIn::start(Dialect::Chat, work).await;
    let app = with_fallbacks(&own, &[&wrong, &unpriced], "openai-compatible/scripted,gemini/gemini-4-argon").await;
    app.create(structured()).await.end(&app).await;
    is_down.store(true, SeqCst);
    let turn = app.create(json!({"outputSchema": short_answer(), "limits": {"maxCostUsd": 1}})).await;
    wrong.wait_for_requests(7).await;
    is_down.store(false, SeqCst);
    assert_eq!(turn.value(&app).await, answer("yes"));
    assert!(unpriced.requests().is_empty());
}

#[tokio::test]
async fn a_fallback_whose_window_is_too_small_is_passed_over() {
    let own = StandIn::start(Dialect::Anthropic, |_| Reply::fault(Fault::Quota)).await;
    let small = StandIn::start(Dialect::Responses, |seen| match seen.kind {
        Probe => Reply::probe(),
        _ => Reply::fault(Fault::Overflow),
    });
    let (small, large) = (small.await, StandIn::start(Dialect::Gemini, work).await);
    let app = with_fallbacks(&own, &[&small, &large], "openai/gpt-6.2-sol,gemini/gemini-4-argon").await;
    assert_eq!(app.create(structured()).await.value(&app).await, answer("yes"));
    assert_eq!(small.kinds(), [Probe, Step]);
}
