//! Where the fields of a later turn's value were seen.

use serde_json::{Value, json};

use super::{done, record, serving, shell};
use crate::sessions::each;
use crate::standin::Reply;
use crate::support::{App, Site, Turn};

async fn origins(app: &App, turn: &Turn) -> Value {
    turn.value(app).await;
    json!(each(&app.get(&format!("{}/sources", turn.field("statusUrl"))).await["sources"], "from"))
}

fn figures(a: u32, b: u32) -> [Reply; 2] {
    [done(), Reply::json(json!({"a": a, "b": b}))]
}

fn fields(text: &str) -> Value {
    let schema = record(json!({"a": {"type": "number"}, "b": {"type": "number"}}));
    json!({"messages": App::messages(text), "outputSchema": schema})
}

#[tokio::test]
async fn a_carried_property_keeps_its_source_when_the_file_is_overwritten() {
    let rows: Value = (0..2000).map(|row| format!("R{row:05}")).collect();
    let body = json!({"rows": rows, "total": 2000}).to_string();
    let site = Site::start(move |_| std::future::ready(body.clone())).await;
    let (download, overwrite) = (
        shell(&format!("curl -s {} -o deliverable.json", site.url)),
        shell(r#"echo "{\"total\": $((40 * 100))}" > deliverable.json"#),
    );
    let answers = [Reply::json(json!({})), done(), Reply::json(json!({"total": 9999}))];
    let (_model, app) = serving([download, done(), overwrite, done()].into_iter().chain(answers)).await;
    let list = json!({"type": "array", "items": {"type": "string"}, "x-source": "quoted"});
    let turn = app.create(json!({"outputSchema": record(json!({"rows": list, "total": {"type": "number"}}))})).await;
    turn.value(&app).await;
    for (total, seen, unseen) in [(4000, 2001, json!([])), (9999, 2000, json!(["/total"]))] {
        let deliverable = turn.send(&app, "Count again.").await.end(&app).await["deliverable"].take();
        assert_eq!(deliverable["value"], json!({"rows": rows, "total": total}));
        assert_eq!(deliverable["sources"], json!({"checked": 2001, "seen": seen, "unseen": unseen}));
    }
}

#[tokio::test]
async fn earlier_turns_are_read_only_for_a_field_that_needs_them() {
    const QUIET_TURNS: usize = 18;
    let quiet = (0..=QUIET_TURNS).flat_map(|_| figures(111, 999));
    let (_model, app) =
        serving(quiet.chain([(222, 999), (333, 999), (333, 999)].into_iter().flat_map(|(a, b)| figures(a, b)))).await;
    let turn = app.create(fields("It is 111 or 222.")).await;
    assert_eq!(origins(&app, &turn).await, json!(["message", null]));
    for _ in 0..QUIET_TURNS {
        assert_eq!(origins(&app, &turn.send(&app, "Again.").await).await, json!(["message", null]));
    }
    assert_eq!(origins(&app, &turn.send(&app, "The other.").await).await, json!(["message", null]));

    // Were the first turn read again now, it would be found to hold the unseen figure.
    let database = rusqlite::Connection::open(app.data().join("errand.db")).unwrap();
    database.execute("UPDATE messages SET parts = replace(parts, '111', '999') WHERE seq = 1", []).unwrap();
    assert_eq!(origins(&app, &turn.send(&app, "Now 333.").await).await, json!(["message", null]));
    assert_eq!(origins(&app, &turn.send(&app, "And 999.").await).await, json!(["message", "message"]));
}

#[tokio::test]
async fn what_the_model_typed_in_an_earlier_turn_is_still_an_echo() {
    let write = Reply::call("write_file", json!({"path": "a.txt", "content": "444"}));
    let replies = [write].into_iter().chain(figures(111, 111)).chain([shell("cat a.txt")]).chain(figures(111, 444));
    let (_model, app) = serving(replies).await;
    let turn = app.create(fields("It is 111.")).await;
    turn.value(&app).await;
    assert_eq!(origins(&app, &turn.send(&app, "Read it.").await).await, json!(["message", null]));
}
