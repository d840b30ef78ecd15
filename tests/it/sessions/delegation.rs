//! Sub-agents.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{agreeable, answer, each, short_answer};
use crate::standin::{Dialect, Fault, Gate, Kind, Reply, Seen, StandIn};
use crate::support::{App, Site, Turn, assert_has, kinds};

fn spawn(objectives: &[&str]) -> Reply {
    Reply::call(
        "spawn_agents",
        json!({"agents": objectives.iter().map(|text| json!({"objective": text})).collect::<Vec<_>>()}),
    )
}

fn wait() -> Reply {
    Reply::call("wait_for_agents", json!({}))
}

fn is_child(seen: &Seen) -> bool {
    seen.offers("submit_result")
}

/// The `agents` of the parent's result number `index`.
fn agents(seen: &Seen, index: usize) -> Value {
    serde_json::from_str::<Value>(&seen.results[index].text).unwrap()["agents"].take()
}

fn last_parent_step(model: &StandIn) -> Seen {
    model.requests_of(Kind::Step).into_iter().rfind(|seen| !is_child(seen)).unwrap()
}

/// A parent that takes these steps and then finishes, and children that follow `child`.
async fn family(
    steps: impl Fn(&Seen) -> Option<Reply> + Send + Sync + 'static,
    child: impl Fn(&Seen) -> Reply + Send + Sync + 'static,
) -> StandIn {
    StandIn::scripted(Dialect::Chat, move |seen| match seen.kind {
        Kind::Structured => Reply::json(answer("yes")),
        _ if is_child(seen) => child(seen),
        _ => steps(seen).unwrap_or(Reply::text("Done.")),
    })
    .await
}

fn in_order(steps: Vec<Reply>) -> impl Fn(&Seen) -> Option<Reply> {
    move |seen| steps.get(seen.results.len()).cloned()
}

fn submit(seen: &Seen) -> Reply {
    Reply::call("submit_result", json!({"result": format!("did {}", seen.last_user_text())}))
}

async fn children(app: &App, parent: &Turn) -> Vec<Turn> {
    each(&parent.get(app, "").await["children"], "id")
        .into_iter()
        .map(|id| Turn::new(json!({"sessionId": id})))
        .collect()
}

#[tokio::test]
async fn children_work_in_parallel_inherit_the_profile_and_survive_a_crash() {
    let gate = Gate::new();
    let held = gate.clone();
    let child = move |seen: &Seen| match seen.last_user_text() {
        "a" => submit(seen).held(&held),
        "b" => Reply::text("last words").held(&held),
        _ => Reply::fault(crate::standin::Fault::Quota).held(&held),
    };
    let (receiver, model) =
        (Site::receiver().await, family(in_order(vec![spawn(&["a", "b", "c"]), wait(), wait()]), child).await);
    let mut app = App::start(&model).await;
    let fields = json!({
        "subAgents": true, "outputSchema": short_answer(), "systemPrompt": "Parent only.", "callback": {"url": receiver.url, "events": ["run.completed"]},
        "tools": {"exclude": ["run_shell"], "externalTurnExclude": ["fetch_url"]},
    });
    let turn = app.create(fields).await;
    gate.reached_by(3).await;
    let first = children(&app, &turn).await.remove(0);
    first.try_send(&app, json!({"text": "Hi."})).await.error(409, "conflict");
    app.call("DELETE", &first.path, "").await.error(409, "conflict");
    app.signal(Signal::KILL).await;
    // The calls in flight are billed if they had lasted long enough to be noted.
    let noted = "SELECT coalesce(sum(progress ->> '$.openCall[1].inputTokens'), 0) FROM turns";
    let database = rusqlite::Connection::open(app.data().join("errand.db")).unwrap();
    let cut_off: u32 = database.query_row(noted, [], |row| row.get(0)).unwrap();
    app.launch().await;
    gate.open();

    let events = turn.events(&app).await;
    let count = |kind| kinds(&events).iter().filter(|seen| **seen == kind).count();
    assert_eq!([count("agent.spawned"), count("agent.completed"), count("tool.started")], [3, 3, 3]);
    let parent = last_parent_step(&model);
    assert_eq!(each(&agents(&parent, 1), "status"), ["succeeded", "succeeded", "errored"]);
    assert_eq!(each(&agents(&parent, 1), "result")[..2], ["did a", "last words"]);
    assert_has(&agents(&parent, 1)[2]["result"], "quota");
    assert_eq!(agents(&parent, 2), json!([]));
    // The probe, four steps and the value, and two children's steps.
    assert_eq!(events.last().unwrap().data["usage"]["inputTokens"], 800 + cut_off);

    let child = model.requests().into_iter().find(is_child).unwrap();
    let lost = [
        "elicit_user_input",
        "browser_execute",
        "browser_search",
        "dom_query",
        "inspect_frames",
        "save_cleaned_html",
        "capture_preview",
    ];
    let inherited =
        parent.tools.iter().map(String::as_str).filter(|name| !lost.contains(name)).chain(["submit_result"]);
    assert_eq!(child.tools, inherited.collect::<Vec<_>>());
    assert!(!child.mentions("Parent only.") && !child.mentions("Structured result"));
    assert_eq!(
        (receiver.wait_for(1).await.len(), app.get("/api/sessions").await["sessions"].as_array().unwrap().len()),
        (1, 1)
    );
    app.call("DELETE", &turn.path, "").await.expect(200);
    app.call("GET", &first.path, "").await.error(404, "not_found");
}

#[tokio::test]
async fn one_slot_is_enough_and_caps_count_the_whole_tree() {
    let child = |seen: &Seen| match (seen.last_user_text(), seen.results.len()) {
        ("middle", 0) => spawn(&["x", "y"]),
        ("middle", 1) => spawn(&["leaf"]),
        ("middle", 2) => wait(),
        ("middle", _) => Reply::call(
            "submit_result",
            json!({"result": {"refused": seen.results[0].text, "got": agents(seen, 2)[0]["result"]}}),
        ),
        _ => submit(seen),
    };
    let browsers = Reply::call("spawn_agents", json!({"agents": [{"objective": "x", "browser": "own"}]}));
    let model = family(in_order(vec![spawn(&["a", "b", "c"]), browsers, spawn(&["middle"]), wait()]), child).await;
    let app = App::with(&model, &[("ERRAND_MAX_RUNS", "1")]).await;
    let turn = app.create(json!({"subAgents": true, "delegation": {"maxLiveChildren": 2, "maxLiveBrowsers": 0}})).await;
    turn.end(&app).await;
    let parent = last_parent_step(&model);
    assert_has(&parent.results[0].text, "0 live and 3 more would pass maxLiveChildren, which is 2");
    assert_has(&parent.results[1].text, "maxLiveBrowsers, which is 0");
    let result = &agents(&parent, 3)[0]["result"];
    assert_has(result, "1 live and 2 more");
    assert_has(result, "did leaf");
}

#[tokio::test]
async fn a_parent_can_message_list_and_cancel_its_own() {
    let gate = Gate::new();
    let steps = |seen: &Seen| {
        let id = |index: usize| agents(seen, 0)[index]["id"].clone();
        Some(match seen.results.len() {
            0 => spawn(&["quick", "stuck"]),
            1 | 3 => Reply::call("wait_for_agents", json!({"ids": [id(0)]})),
            2 => Reply::call("message_agent", json!({"id": id(0), "text": "more"})),
            4 => Reply::call("list_agents", json!({})),
            5 => Reply::call("cancel_agent", json!({"id": id(1)})),
            6 => wait(),
            7 => Reply::call("cancel_agent", json!({"id": "session-000000000000"})),
            _ => return None,
        })
    };
    let model = family(
        steps,
        move |seen| if seen.last_user_text() == "stuck" { submit(seen).held(&gate) } else { submit(seen) },
    )
    .await;
    let app = App::start(&model).await;
    app.create(json!({"subAgents": true})).await.end(&app).await;
    let parent = last_parent_step(&model);
    assert_eq!([&agents(&parent, 1)[0]["result"], &agents(&parent, 3)[0]["result"]], ["did quick", "did more"]);
    assert_eq!(each(&agents(&parent, 4), "status"), ["succeeded", "running"]);
    assert_eq!(each(&agents(&parent, 6), "status"), ["cancelled"]);
    assert_has(parent.last_result(), "You have no sub-agent");
}

#[tokio::test]
async fn children_end_with_a_cancel_and_before_the_deliverable_call() {
    for is_cancelled in [true, false] {
        let (child_gate, parent_gate, value_gate) = (Gate::new(), Gate::new(), Gate::new());
        let gates = (child_gate.clone(), parent_gate.clone(), value_gate.clone());
        let model = StandIn::scripted(Dialect::Chat, move |seen| match seen.results.len() {
            _ if seen.kind == Kind::Structured => Reply::json(answer("yes")).held(&gates.2),
            _ if is_child(seen) => submit(seen).held(&gates.0),
            0 => spawn(&["a"]),
            _ => Reply::text("Done.").held(&gates.1),
        })
        .await;
        let app = App::start(&model).await;
        let turn = app.create(json!({"subAgents": true, "outputSchema": short_answer()})).await;
        child_gate.reached().await;
        if is_cancelled {
            turn.cancel(&app).await;
        } else {
            parent_gate.open();
            value_gate.reached().await;
        }
        child_gate.abandoned().await;
        assert_eq!(turn.get(&app, "").await["children"][0]["outcome"], "cancelled");
    }
}

#[tokio::test]
async fn children_count_toward_the_parents_limits() {
    let model = family(in_order(vec![spawn(&["a", "b"]), wait()]), |seen| {
        Reply::call("list_files", json!({"n": seen.number})).using(3_000, 0, 10)
    })
    .await;
    let app = App::start(&model).await;
    let end = app.create(json!({"subAgents": true, "limits": {"maxTokens": 30_000}})).await.end(&app).await;
    assert_has(&end["warnings"], "limits.maxTokens");
    assert!((4..=12).contains(&model.requests().len()), "{}", model.requests().len());
    assert_eq!(end["usage"]["outputTokens"], model.requests().len() * 10);
}

#[tokio::test]
async fn the_web_source_follows_the_keys_flag_and_a_lowered_ceiling_applies_at_once() {
    let (model, mut app) = agreeable(&[]).await;
    let (flagged, plain) = (app.cli(&["keys", "create", "--sub-agents"]).await, app.cli(&["keys", "create"]).await);
    let cases = [
        (&plain, json!({}), false),
        (&flagged, json!({}), false),
        (&plain, json!({"subAgents": true}), true),
        (&plain, json!({"subAgents": true, "source": "web"}), false),
        (&flagged, json!({"source": "web"}), true),
    ];
    for (key, fields, expected) in cases {
        Turn::new(app.call_as(key, "POST", "/api/session", App::body(fields).to_string()).await.expect(201))
            .end(&app)
            .await;
        assert_eq!(model.requests().pop().unwrap().offers("spawn_agents"), expected);
    }
    let turn = app.create(json!({"subAgents": true, "delegation": {"maxLiveChildren": 3}})).await;
    app.set("DELEGATION_MAX_LIVE_CHILDREN", "1");
    app.restart().await;
    assert_eq!(turn.status(&app).await["delegation"], json!({"maxLiveChildren": 1, "maxLiveBrowsers": 1}));
}

#[tokio::test]
async fn a_child_that_was_cut_off_has_not_succeeded_and_its_warning_reaches_the_parent() {
    let model = family(in_order(vec![spawn(&["a"]), wait()]), |_| Reply::cut_off("Half of")).await;
    let app = App::start(&model).await;
    let end = app.create(json!({"subAgents": true})).await.end(&app).await;
    let child = &agents(&last_parent_step(&model), 1)[0];
    assert_eq!(
        (&child["status"], each(&end["warnings"], "code")),
        (&json!("errored"), vec![json!("reply_incomplete")])
    );
    assert_has(&child["result"], "cut off at its output limit.\\nIts last words: Half of");
    assert_has(&end["warnings"], "In a sub-agent");
}

#[tokio::test]
async fn a_child_that_its_provider_refuses_leaves_a_warning_on_the_parents_turn() {
    let refusal = |_: &Seen| Reply::fault(Fault::Invalid("no such region".into()));
    let model = family(in_order(vec![spawn(&["a", "b"]), wait()]), refusal).await;
    let app = App::start(&model).await;
    let end = app.create(json!({"subAgents": true})).await.end(&app).await;
    assert_eq!(
        (&end["outcome"], each(&end["warnings"], "code")),
        (&json!("succeeded"), vec![json!("reply_incomplete")])
    );
    ["In a sub-agent", "no such region"].iter().for_each(|words| assert_has(&end["warnings"], words));
}
