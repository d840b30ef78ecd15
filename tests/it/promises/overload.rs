//! More work than there is room for waits its turn, and none of it fails.

use std::time::{Duration, Instant};

use errand::session::{Origin, SessionId};
use errand::store::{Store, Terms};
use errand::turn::{NewTurn, Turns};
use futures_util::StreamExt;
use parking_lot::Mutex;
use serde_json::json;

use super::{begin, done, model, query};
use crate::standin::{Dialect, Fault, Gate, Kind, Reply, StandIn};
use crate::support::{App, assert_has, eventually};

#[tokio::test]
async fn past_the_cap_turns_wait_in_order_and_a_persons_goes_first() {
    let gate = Gate::new();
    let held = gate.clone();
    let model = model(move |seen| if seen.last_user_text() == "first" { done().held(&held) } else { done() }).await;
    let app = App::with(&model, &[("ERRAND_MAX_RUNS", "1")]).await;
    let watched = begin(&app, "earlier", json!({})).await;
    watched.end(&app).await;
    let mut turns = Vec::new();
    for text in ["first", "second", "third"] {
        turns.push(begin(&app, text, json!({})).await);
    }
    gate.reached().await;
    let waiting = turns[2].request_status(&app).await;
    assert_eq!(waiting["status"], "pending");
    assert_has(&waiting["waitingFor"], "ERRAND_MAX_RUNS=1");
    let (id, typed) = (SessionId(watched.session_id), NewTurn::of_text("typed", Origin::Person, Terms::default()));
    let turns_of_app = Turns::new(Store::open(&app.data().join("errand.db")).unwrap(), Default::default());
    turns_of_app
        .write(move |tx| tx.send(&tx.find_session(&id)?.unwrap(), typed, None, &errand::turn::Intent::Next))
        .await
        .unwrap()
        .unwrap();

    gate.open();
    turns[2].value(&app).await;
    let steps = model.requests().into_iter().filter(|seen| seen.kind == Kind::Step);
    let order: Vec<_> = steps.map(|seen| seen.last_user_text().to_owned()).collect();
    assert_eq!(order, ["earlier", "first", "typed", "second", "third"]);
}

#[tokio::test]
async fn waiting_turns_are_rows_and_not_memory() {
    let never = Gate::new();
    let model = model(move |_| done().held(&never)).await;
    let app = App::with(&model, &[("ERRAND_MAX_RUNS", "1")]).await;
    let text = format!("{}.", " ".repeat(250_000));
    let mut before = 0;
    for count in 0..200 {
        begin(&app, &text, json!({})).await;
        before = if count == 20 { super::oversize::memory(&app, "RssAnon") } else { before };
    }
    let grown = super::oversize::memory(&app, "RssAnon").saturating_sub(before);
    assert!(grown < 20 << 20, "45 MB of waiting prompts took {grown} bytes");
}

#[tokio::test]
async fn a_rate_limit_slows_two_hundred_sessions_and_fails_none() {
    // Eight calls in each tenth of a second, and no hint of how long to wait.
    let (window, start) = (Mutex::new((Instant::now(), 0)), Gate::new());
    let all_are_in = start.clone();
    let model = StandIn::start(Dialect::Chat, move |seen| {
        let mut window = window.lock();
        *window = if window.0.elapsed() > Duration::from_millis(100) {
            (Instant::now(), 1)
        } else {
            (window.0, window.1 + 1)
        };
        match seen.kind {
            // Nobody is served while these are held, and a refusal would then count as an outage.
            Kind::Probe if seen.number < 200 => Reply::probe().held(&all_are_in),
            // The burst that follows meets the limit on a machine of any speed.
            _ if window.1 > 8 || seen.number < 216 => Reply::fault(Fault::RateLimited(None)),
            Kind::Probe => Reply::probe(),
            Kind::Step => done(),
            Kind::Structured => Reply::json(json!({"answer": "yes"})),
        }
    })
    .await;
    let app = App::with(&model, &[("ERRAND_MODEL_RETRY_BASE", "50ms")]).await;
    futures_util::stream::iter(0..200)
        .for_each_concurrent(20, async |_| drop(begin(&app, "Go.", json!({})).await))
        .await;
    start.open();
    let turns = |condition: &str| query::<i64>(&app, &format!("SELECT count(*) FROM turns WHERE {condition}"));
    eventually(async || (turns("state = 'done'") == 200).then_some(())).await;
    assert_eq!(turns("result = 'ready'"), 200);
    assert!(turns("attempt > 1") > 0, "the limit was never met");
}
