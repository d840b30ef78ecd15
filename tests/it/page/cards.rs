use serde_json::{Value, json};

use super::visitor::find_all;
use super::{Visitor, app_replying, finished, ideas, ok_schema, text_of};
use crate::standin::{Dialect, Reply, StandIn};
use crate::support::{App, assert_has, assert_lacks};

fn delivery(schema: &Value, value: &Value) -> [Reply; 2] {
    [Reply::text("Done."), Reply::value(Dialect::Chat, schema, value)]
}

/// The HTML of the laid-out value, without the raw JSON and the marks of what was seen.
async fn card(schema: Value, value: Value) -> String {
    let (_model, app) = app_replying(delivery(&schema, &value)).await;
    let turn = app.create(json!({"outputSchema": schema})).await;
    turn.value(&app).await;
    let html = Visitor::member(&app).await.open(turn.field("shareUrl")).await;
    let marks = regex::Regex::new(r#"<details class="source.*?</details>|<span[^>]*>[^<]* seen</span>"#).unwrap();
    marks.replace_all(&find_all(&html, r#"(?s)(<section[^>]*class="card".*?)<footer>"#)[0], "").into()
}

#[tokio::test]
async fn labels_come_from_the_schema_through_references_and_unions() {
    let branch = |kind, title| {
        let properties = json!({"kind": {"const": kind}, "amount": {"type": "number", "title": title}});
        json!({"type": "object", "properties": properties, "required": ["kind", "amount"]})
    };
    let schema = json!({
        "title": "QuarterlyReview",
        "type": "object",
        "$defs": {"Money": {"title": "Money", "anyOf": [branch("fee", "Fee charged"), branch("refund", "Sum returned")]}},
        "properties": {
            "is_paid": {"type": "boolean", "title": "Is Paid"},
            "lastItem": {"$ref": "#/$defs/Money", "description": "The newest entry"},
            "stock": {"type": "object", "additionalProperties": {"type": "integer"}},
            "notes": {"type": "string", "contentMediaType": "text/markdown"},
            "formula": {"type": "string"},
        },
        "required": ["is_paid", "lastItem", "stock", "notes", "formula"],
    });
    let (item, notes) = (json!({"kind": "refund", "amount": 12.5}), "All **good**.\n\n- one");
    let value =
        json!({"is_paid": false, "lastItem": item, "stock": {"iPhone_x": 3}, "notes": notes, "formula": "a*b*c"});
    let html = card(schema, value).await;
    assert_eq!(
        text_of(&html),
        "Quarterly review Ready Turn 1 Is paid No Formula a*b*c Last item The newest entry Kind refund Sum returned 12.5 \
         Stock iPhone_x 3 Notes All good . one"
    );
}

#[tokio::test]
async fn a_huge_or_deep_value_is_bounded_and_says_so() {
    let deep = (0..20).fold(json!("bottom"), |inner, _| json!({"in": inner}));
    let rows: Vec<_> = (0..1_000).map(|number| json!({"n": number})).collect();
    let schema = json!({"type": "object", "properties": {"deep": {}, "rows": {}}, "required": ["deep", "rows"]});
    let html = card(schema, json!({"deep": deep, "rows": rows})).await;
    assert!(html.matches(r#"class="record""#).count() < 10);
    assert_has(&html, "bottom");
    assert_eq!(html.matches("<td").count(), 200);
    assert_has(&html, "800 more in the raw JSON");
}

#[tokio::test]
async fn a_later_card_says_what_changed_and_downloads_whole() {
    let (schema, mut later) = (ideas::schema(), ideas::value());
    later["experiments"][0]["p_better"] = json!(0.8);
    later["experiments"].as_array_mut().unwrap().pop();
    let (_model, app) = app_replying([delivery(&schema, &ideas::value()), delivery(&schema, &later)].concat()).await;
    let turn = finished(&app, json!({"outputSchema": schema})).await;
    turn.send(&app, "Keep the best one").await.end(&app).await;
    let member = Visitor::member(&app).await;
    let html = member.open(turn.field("shareUrl")).await;
    assert_has(
        text_of(&html),
        "2 changes since turn 1 Experiments › Lead with the annual discount › P better 0.68 0.8 \
         Experiments Give the Team plan the only filled button",
    );
    assert_eq!(member.get(&find_all(&html, r#"href="([^"]*)" download="#)[1]).await.json(), later);
}

#[tokio::test]
async fn a_failed_card_has_the_violations_and_the_raw_text() {
    let miss = || Reply::json(json!({"ok": "perhaps"}));
    let (_model, app) = app_replying([Reply::text("Done."), miss(), miss()]).await;
    let turn = finished(&app, json!({"outputSchema": ok_schema()})).await;
    let shown = text_of(&Visitor::member(&app).await.open(turn.field("shareUrl")).await);
    assert_has(&shown, "Failed Turn 1 The model's answer did not match the schema. /ok: type:");
    assert_has(&shown, r#"What the model wrote {"ok":"perhaps"}"#);
}

#[tokio::test]
async fn evidence_is_shown_at_its_call_in_the_gallery_and_where_it_is_cited() {
    let model =
        StandIn::scripted(Dialect::Chat, |seen| match find_all(&seen.body.to_string(), r"(ev-[0-9a-f]{10})").pop() {
            None => Reply::call("view_image", json!({"source": "dot.png"})),
            Some(id) if seen.format.is_some() => Reply::json(json!({"proof": format!("See {id}, not ev-0000000000.")})),
            Some(_) => Reply::text("Seen."),
        });
    let model = model.await;
    let app = App::start(&model).await;
    let mut png = std::io::Cursor::new(Vec::new());
    image::RgbImage::new(8, 8).write_to(&mut png, image::ImageFormat::Png).unwrap();
    let file =
        json!({"path": "dot.png", "base64": base64::Engine::encode(&base64::prelude::BASE64_STANDARD, png.get_ref())});
    let schema = json!({"type": "object", "properties": {"proof": {"type": "string"}}, "required": ["proof"]});
    let turn = finished(&app, json!({"outputSchema": schema, "files": [file]})).await;
    let member = Visitor::member(&app).await;
    let html = member.open(turn.field("shareUrl")).await;
    let pictures = find_all(&html, r#"<img src="(/edit/[^"]*)""#);
    assert_eq!(pictures.len(), 3, "{}", text_of(&html));
    assert_eq!(html.matches("<figure>").count(), 1);
    assert_lacks(&html, "evidence/ev-0000000000");
    assert!(member.get(&pictures[1]).await.header("content-type").starts_with("image/"));
}
