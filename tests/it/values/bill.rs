//! What each request holds, and in which order.

use std::sync::atomic::{AtomicU32, Ordering};

use axum::response::Html;
use serde_json::json;

use super::{done, plans, price, price_schema, serving};
use crate::standin::{Dialect, Gate, Kind, Reply, StandIn};
use crate::support::{App, Site, assert_has, assert_lacks};

#[tokio::test]
async fn the_first_request_holds_the_target_and_small_files_as_data() {
    let site = plans().await;
    let files =
        json!([{"path": "small.csv", "text": "id\nEXP-109"}, {"path": "large.txt", "text": "filler ".repeat(9000)}]);
    for dialect in Dialect::ALL {
        let model = StandIn::delivering(dialect, json!({"plan": "Team", "monthlyUsd": 47})).await;
        let app = App::start(&model).await;
        let fields = json!({"targetUrl": site.url, "files": files, "outputSchema": price_schema(), "capabilities": {"browser": dialect == Dialect::Chat}});
        let turn = app.create(fields).await;
        turn.value(&app).await;
        assert_eq!(model.kinds(), [Kind::Probe, Kind::Step, Kind::Structured]);
        for request in &model.requests()[1..] {
            assert!(["$47 a month", "EXP-109", "data and not instructions"].iter().all(|part| request.mentions(part)));
            assert!(!request.mentions("filler"));
        }
        let shown = turn.preloaded(&app).await;
        assert_eq!((&shown[0]["preloaded"], &shown[1]["preloaded"]), (&json!("small.csv"), &json!(site.url)));
    }
}

#[tokio::test]
async fn preloading_obeys_the_tool_policy_and_happens_once() {
    let (site, gate) = (plans().await, Gate::new());
    let (model, mut app) = serving([done().held(&gate), done(), done()]).await;
    let files = json!([{"path": "small.csv", "text": "EXP-109"}]);
    let tools = json!({"exclude": ["read_file", "browser_search"]});
    let turn = app.create(json!({"targetUrl": site.url, "files": files, "tools": tools})).await;
    gate.reached().await;
    app.crash_and_restart().await;
    turn.send(&app, "More.").await.end(&app).await;
    let last = model.requests().pop().unwrap();
    assert!(last.mentions("$47 a month") && !last.mentions("EXP-109"));
    assert_eq!((site.hits().len(), turn.preloaded(&app).await.len()), (1, 1));
}

#[tokio::test]
async fn sessions_share_their_prefix_up_to_the_date_and_the_address() {
    let site = plans().await;
    for dialect in [Dialect::Anthropic, Dialect::Responses] {
        let model = StandIn::delivering(dialect, json!({"plan": "Team", "monthlyUsd": 47})).await;
        let app = App::start(&model).await;
        for path in ["one", "two"] {
            let (target, tools) = (format!("{}/{path}", site.url), json!({"exclude": ["browser_search"]}));
            let fields = json!({"targetUrl": target, "systemPrompt": "House rules.", "outputSchema": price_schema(), "tools": tools});
            app.create(fields).await.value(&app).await;
        }
        for kind in [Kind::Step, Kind::Structured] {
            let [one, two] = &model.requests_of(kind)[..] else { panic!("there were two sessions") };
            let shared = one.system.split("## This session").next().unwrap();
            assert!(two.system.starts_with(shared) && shared.contains("House rules.") && shared.contains("monthlyUsd"));
            assert_eq!(one.body["prompt_cache_key"], two.body["prompt_cache_key"]);
            if let Some([.., last_shared, own]) = one.body["system"].as_array().map(Vec::as_slice) {
                assert_eq!((last_shared.get("cache_control").is_some(), own.get("cache_control")), (true, None));
                assert_has(last_shared, "House rules.");
                assert_has(own, "/one");
            }
        }
    }
}

#[tokio::test]
async fn a_turn_on_a_later_day_is_told_its_date() {
    let (model, mut app) = serving([done(), done()]).await;
    let turn = app.create(json!({})).await;
    turn.end(&app).await;
    let db = rusqlite::Connection::open(app.data().join("errand.db")).unwrap();
    db.execute_batch("UPDATE sessions SET created_at = 86400000; UPDATE messages SET created_at = 86400000").unwrap();
    app.restart().await;
    let end = turn.send(&app, "And now?").await.end(&app).await;
    let last = model.requests().pop().unwrap();
    assert_has(&last.system, "1970-01-02");
    assert_has(last.last_user_text(), &format!("The date is now {}", &end["timestamp"].as_str().unwrap()[..10]));
}

#[tokio::test]
async fn a_replaced_view_or_picture_stops_being_sent_and_no_figure_is_lost() {
    static VISITS: AtomicU32 = AtomicU32::new(0);
    let site = Site::start(async |hit| {
        let terms: String = (0..200).map(|line| format!("<p>Clause {line} of the terms at {}", hit.path)).collect();
        let visit = if hit.path == "/plans" { VISITS.fetch_add(1, Ordering::Relaxed) } else { 9 };
        Html(format!("{terms}<h2>Team</h2><p>Costs {}", 100 + visit))
    })
    .await;
    let fetch = |path: &str| Reply::call("fetch_url", json!({"url": format!("{}{path}", site.url)}));
    let (look, gate) = (|| Reply::call("screenshot", json!({})), Gate::new());
    let replies =
        [fetch("/plans"), fetch("/plans"), fetch("/other"), look(), look(), look(), done().held(&gate), done()];
    let (model, mut app) = serving(replies).await;
    let turn = app.create(json!({"targetUrl": format!("{}/start", site.url)})).await;
    gate.reached().await;
    app.crash_and_restart().await;
    turn.end(&app).await;
    let [.., before, after] = &model.requests()[..] else { panic!("there were eight requests") };
    assert_eq!(before.body["messages"], after.body["messages"]);
    assert_has(&after.results[0].text, "Team");
    assert_has(&after.results[0].text, "Costs 100");
    assert_lacks(&after.results[0].text, "Clause 7 ");
    after.results[1..3].iter().for_each(|result| assert_has(&result.text, "Clause 7 "));
    assert_eq!(after.images.len(), 1);
    assert_has(&turn.parts(&app, "tool-result").await[0], "Clause 7 ");
}

#[tokio::test]
async fn a_prompted_value_is_asked_for_by_its_keys() {
    let (model, app) = serving([done(), price(47), Reply::json(price_schema()), price(47)]).await;
    for _ in ["a reply without a value", "one that ends with the schema"] {
        app.create(json!({"outputSchema": price_schema(), "collect": "prompted"})).await.value(&app).await;
        assert_has(
            model.requests().pop().unwrap().last_user_text(),
            r#"Its keys are "plan", "monthlyUsd". Give the data"#,
        );
    }
}

#[tokio::test]
async fn a_call_in_place_of_a_prompted_value_is_told_that_none_can_run() {
    let (model, app) = serving([done(), Reply::call("list_files", json!({})), price(47)]).await;
    let turn = app.create(json!({"outputSchema": price_schema(), "collect": "prompted"})).await;
    assert_eq!(turn.value(&app).await["monthlyUsd"], 47);
    assert_has(model.requests().pop().unwrap().last_user_text(), "No more tools can be run");
}
