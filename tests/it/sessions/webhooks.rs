//! Callbacks, their retries, and the address guard in front of them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::http::StatusCode;
use axum::response::Redirect;
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};

use super::{agreeable, each, serving, short_answer};
use crate::standin::{Gate, Reply};
use crate::support::{App, Hit, Site, Turn, assert_has, eventually};

pub fn assert_signed(hit: &Hit, secret: &str) {
    let mac = Hmac::<sha2::Sha256>::new_from_slice(secret.as_bytes()).unwrap().chain_update(&hit.body);
    assert_eq!(hit.header("x-coframe-signature"), format!("sha256={}", hex::encode(mac.finalize().into_bytes())));
}

fn on_completion(url: &str) -> Value {
    json!({"callback": {"url": url, "secret": "s", "events": ["run.completed"]}})
}

/// The session's first delivery, once it has that status.
async fn delivery(app: &App, turn: &Turn, status: &str) -> Value {
    eventually(async || {
        Some(turn.get(app, "/deliveries").await["deliveries"].get(0)?.clone()).filter(|first| first["status"] == status)
    })
    .await
}

#[tokio::test]
async fn each_turn_is_announced_with_the_exact_bytes_signed() {
    let (receiver, (_model, app)) = (Site::receiver().await, agreeable(&[]).await);
    let callback = json!({"url": format!("{}/hook?a=1", receiver.url), "secret": "whsec_é"});
    let turn = app
        .create(json!({"outputSchema": short_answer(), "callback": callback, "metadata": {"t": "é 🙂", "n": 1.0}}))
        .await;
    let events = turn.events(&app).await;
    let hits = receiver.wait_for(2).await;
    for (hit, event) in hits.iter().zip([&events[0], events.last().unwrap()]) {
        assert_signed(hit, "whsec_é");
        assert_eq!(
            (hit.method.as_str(), &*hit.path, hit.header("content-type")),
            ("POST", "/hook?a=1", "application/json")
        );
        assert_eq!(hit.header("x-coframe-event"), event.kind);
        assert!(uuid::Uuid::parse_str(hit.header("x-coframe-delivery").strip_prefix("whd-").unwrap()).is_ok());
        let expected = json!({
            "event": event.kind, "sessionId": turn.session_id, "requestId": turn.field("requestId"), "runId": turn.field("runId"),
            "timestamp": event.data["timestamp"], "data": event.data,
        });
        assert_eq!(hit.json(), expected);
        assert_has(String::from_utf8_lossy(&hit.body), r#"{"t":"é 🙂","n":1.0}"#);
    }
    let second = turn.send(&app, "More.").await;
    assert_eq!(receiver.wait_for(4).await[3].json()["runId"], second.receipt["runId"]);
    assert_eq!(delivery(&app, &turn, "delivered").await["attempts"][0]["statusCode"], 200);
}

#[tokio::test]
async fn a_large_value_is_left_out_and_no_secret_means_no_signature() {
    let value = json!({"text": "x".repeat(70_000)});
    let (receiver, (_model, app)) =
        (Site::receiver().await, serving([Reply::text("Done."), Reply::json(value.clone())]).await);
    let schema = json!({"type": "object", "properties": {"text": {"type": "string"}}});
    let turn = app
        .create(json!({"outputSchema": schema, "callback": {"url": receiver.url, "events": ["run.completed"]}}))
        .await;
    let hit = receiver.wait_for(1).await.remove(0);
    assert_eq!((hit.header("x-coframe-signature"), &hit.json()["truncated"]), ("", &json!(true)));
    assert_eq!(
        hit.json()["data"]["deliverable"],
        json!({"runId": turn.field("runId"), "status": "ready", "truncated": true, "sources": {"checked": 1, "seen": 0, "unseen": ["/text"]}})
    );
    assert_eq!(turn.status(&app).await["deliverable"]["value"], value);
}

#[tokio::test]
async fn five_attempts_send_the_same_bytes_then_it_is_dropped_until_sent_again() {
    let is_up = Arc::new(AtomicBool::new(false));
    let state = is_up.clone();
    let status = move |_| {
        std::future::ready(if state.load(Ordering::SeqCst) { StatusCode::NO_CONTENT } else { StatusCode::BAD_GATEWAY })
    };
    let (receiver, (_model, app)) = (Site::start(status).await, agreeable(&[]).await);
    let (turn, other) =
        (app.create(on_completion(&receiver.url)).await, app.create(on_completion(&receiver.url)).await);
    let dropped = delivery(&app, &turn, "dropped").await;
    delivery(&app, &other, "dropped").await;
    assert_eq!(each(&dropped["attempts"], "statusCode"), [502; 5]);
    let times: Vec<jiff::Timestamp> =
        each(&dropped["attempts"], "at").iter().map(|at| at.as_str().unwrap().parse().unwrap()).collect();
    assert!(times[4].as_millisecond() - times[3].as_millisecond() >= 5 * 4 * 4 * 4);

    is_up.store(true, Ordering::SeqCst);
    let retry = format!("{}/deliveries/{}/retry", turn.path, dropped["id"].as_str().unwrap());
    app.call("POST", &retry, "").await.expect(202);
    delivery(&app, &turn, "delivered").await;
    app.call("POST", &retry, "").await.error(409, "conflict");
    let own: Vec<_> =
        receiver.hits().into_iter().filter(|hit| hit.header("x-coframe-delivery") == dropped["id"]).collect();
    assert!(own.len() == 6 && own.iter().all(|hit| hit.body == own[0].body));

    assert_eq!(app.cli(&["deliveries", "retry", "--since", "2999-01-01"]).await, "Deliveries queued again: 0");
    assert_eq!(app.cli(&["deliveries", "retry", "--since", "2020-01-01"]).await, "Deliveries queued again: 1");
    delivery(&app, &other, "delivered").await;
}

async fn stalling(gate: &Gate) -> Site {
    let gate = gate.clone();
    Site::start(move |_| {
        let gate = gate.clone();
        async move { gate.pass().await }
    })
    .await
}

#[tokio::test]
async fn a_delivery_survives_a_crash() {
    let gate = Gate::new();
    let (receiver, (_model, mut app)) = (stalling(&gate).await, agreeable(&[]).await);
    let turn = app.create(on_completion(&receiver.url)).await;
    gate.reached().await;
    app.crash_and_restart().await;
    gate.open();
    let hits = receiver.wait_for(2).await;
    assert_eq!(
        (&hits[0].body, hits[0].header("x-coframe-delivery")),
        (&hits[1].body, hits[1].header("x-coframe-delivery"))
    );
    assert_signed(&hits[1], "s");
    delivery(&app, &turn, "delivered").await;
}

#[tokio::test]
async fn a_stalled_receiver_delays_no_other_and_times_out() {
    let gate = Gate::new();
    let (slow, quick, (_model, app)) = (stalling(&gate).await, Site::receiver().await, agreeable(&[]).await);
    let stuck = futures_util::future::join_all((0..70).map(|_| app.create(on_completion(&slow.url)))).await;
    gate.reached_by(64).await;
    delivery(&app, &app.create(on_completion(&quick.url)).await, "delivered").await;
    let attempt =
        eventually(async || stuck[0].get(&app, "/deliveries").await["deliveries"][0]["attempts"].get(0).cloned()).await;
    assert_has(&attempt["error"], "timed out");
    assert!(attempt["durationMs"].as_u64().unwrap() >= 9_900);
}

#[tokio::test]
async fn private_receivers_are_refused_in_every_spelling_and_at_every_connection() {
    let (private, (_model, mut app)) = (Site::receiver().await, agreeable(&[("ERRAND_ALLOW_PRIVATE", "")]).await);
    for host in ["127.0.0.1", "[::ffff:127.0.0.1]", "2130706433", "0x7f.1", "localhost", "LOCALHOST."] {
        let error = app
            .try_create(on_completion(&format!("http://{host}:{}/", private.port)))
            .await
            .error(400, "invalid_request");
        assert!(error.starts_with("callback.url: ") && error.contains("ERRAND_ALLOW_PRIVATE"), "{error}");
    }

    let elsewhere = private.url.clone();
    let allowed = Site::start(move |_| std::future::ready(Redirect::temporary(&elsewhere))).await;
    app.set("ERRAND_ALLOW_PRIVATE", &format!("callback=127.0.0.1:{}", allowed.port));
    app.restart().await;
    app.try_create(on_completion(&private.url)).await.error(400, "invalid_request");
    let turn = app.create(on_completion(&allowed.url)).await;
    assert_has(&delivery(&app, &turn, "dropped").await["attempts"][0]["error"], "redirects are not followed");

    // What intake allowed is checked again when it is dialled.
    app.set("ERRAND_ALLOW_PRIVATE", "");
    app.restart().await;
    app.cli(&["deliveries", "retry", "--since", "2020-01-01"]).await;
    assert_has(&delivery(&app, &turn, "dropped").await["attempts"][9]["error"], "ERRAND_ALLOW_PRIVATE");
    assert_eq!((private.hits().len(), allowed.hits().len()), (0, 5));
}
