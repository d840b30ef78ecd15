use serde_json::json;

use super::visitor::find_all;
use super::{Visitor, app_replying, finished, settled, text_of};
use crate::standin::{Dialect, Fault, Reply, StandIn};
use crate::support::{App, Site, assert_has, assert_lacks};

#[track_caller]
fn assert_in_order(text: &str, parts: &[&str]) {
    parts.iter().fold(text, |rest, part| rest.split_once(part).unwrap_or_else(|| panic!("no {part:?} in: {rest}")).1);
}

#[tokio::test]
async fn calls_retries_skipped_servers_and_errors_stand_where_they_happened() {
    let down = Site::start(async |_| axum::http::StatusCode::NOT_FOUND).await;
    let plan = json!({"steps": [{"title": "Look", "status": "completed"}, {"title": "Tell", "status": "in_progress"}]});
    let replies = [
        Reply::text("First.").and_call("update_plan", plan).and_call("read_file", json!({"path": "absent.txt"})),
        Reply::fault(Fault::Overloaded),
        Reply::call("record_requirements", json!({"requirements": ["Be brief"]})),
        Reply::fault(Fault::Invalid("no such luck".into())),
    ];
    let model = StandIn::replying(Dialect::Anthropic, replies).await;
    let app = App::start(&model).await;
    let server = json!({"url": down.url, "headers": {"Authorization": "Bearer mcp-secret"}});
    let turn = finished(&app, json!({"userId": "u-7", "mcpServers": {"crm": server}})).await;
    let html = Visitor::member(&app).await.open(turn.field("shareUrl")).await;
    let story = [
        "u-7 API",
        "Do the task.",
        "Skipped the MCP server crm",
        "First. update_plan",
        "read_file absent.txt",
        "Error",
        "Attempt 1 failed; retrying",
        "record_requirements",
        "no such luck",
        "Turn 1 errored",
        "tokens",
        "Cost",
        "Plan 1 of 2 Look Tell Requirements Be brief",
    ];
    assert_in_order(&text_of(&html), &story);
    assert_lacks(&html, "mcp-secret");
}

#[tokio::test]
async fn earlier_pages_hold_every_block_once() {
    let model = StandIn::scripted(Dialect::Chat, |seen| match seen.results_this_turn {
        ..70 => (0..7).fold(Reply::text(format!("Step {}.", seen.number)), |reply, n| {
            reply.and_call("list_evidence", json!({"unlike the others": [seen.number, n]}))
        }),
        _ => Reply::text(format!("Step {}.", seen.number)),
    });
    let model = model.await;
    let app = App::start(&model).await;
    let turn = app.create(json!({})).await;
    for _ in 0..4 {
        turn.send(&app, "Again").await;
    }
    settled(&app, &turn).await;
    let (member, mut pages) = (Visitor::member(&app).await, Vec::new());
    let mut next = Some(turn.field("shareUrl").to_owned());
    while let Some(address) = next {
        pages.insert(0, member.open(&address).await);
        next = find_all(&pages[0], r#"href="([^"]*)" data-earlier"#).pop();
    }
    assert!(pages.len() >= 3);
    let all = pages.concat();
    assert_eq!(find_all(&all, r"Step (\d+)\."), Vec::from_iter((0..55).map(|number| number.to_string())));
    assert_eq!(find_all(&all, r"Turn (\d) finished"), ["1", "2", "3", "4", "5"]);
    assert_eq!(all.matches(r#"aria-label="Done""#).count(), 350);
}

#[tokio::test]
async fn a_long_result_is_cut_short_and_linked_whole() {
    let content = format!("{}the end", "line\n".repeat(4_000));
    let (_model, app) = app_replying([Reply::call("read_file", json!({"path": "a.txt"})), Reply::text("Read.")]).await;
    let turn = finished(&app, json!({"files": [{"path": "a.txt", "text": content}]})).await;
    let member = Visitor::member(&app).await;
    let html = member.open(turn.field("shareUrl")).await;
    assert_lacks(&html, "the end");
    assert_has(member.open(&find_all(&html, r#"href="([^"]*)">Open all of it"#)[0]).await, &content);
}

#[tokio::test]
async fn compaction_is_marked_and_hides_nothing() {
    let model = StandIn::delivering(Dialect::Chat, json!({})).await;
    let app = App::with(&model, &[("ERRAND_CONTEXT_WINDOW", "16000")]).await;
    let turn = finished(&app, json!({"capabilities": {"sandbox": false}})).await;
    for number in 0..10 {
        turn.send(&app, &format!("Part {number}: {}", "some words ".repeat(700))).await.end(&app).await;
    }
    let html = Visitor::member(&app).await.open(turn.field("shareUrl")).await;
    assert_in_order(&text_of(&html), &["Part 0", "Context compacted to", "Turn 11 finished"]);
}
