//! `GET /api/sessions`.

use serde_json::json;

use super::{answer, each, short_answer};
use crate::standin::{Dialect, Fault, Gate, Kind, Reply, StandIn};
use crate::support::{App, assert_has};

#[tokio::test]
async fn filters_combine_and_pages_follow_a_cursor() {
    let gate = Gate::new();
    let model = StandIn::scripted(Dialect::Chat, move |seen| match seen.kind {
        _ if seen.mentions("broken") => Reply::fault(Fault::Quota),
        _ if seen.mentions("slow") => Reply::text("Late.").held(&gate),
        Kind::Structured => Reply::json(answer("yes")),
        _ => Reply::text("Done."),
    })
    .await;
    let app = App::start(&model).await;
    let sessions = [
        (
            "Café pricing",
            json!({"outputSchema": short_answer(), "userId": "ana", "metadata": {"batch": "b1", "n": 7, "on": true}}),
        ),
        (
            "broken pricing",
            json!({"outputSchema": short_answer(), "source": "cli", "metadata": {"batch": "b1", "n": 8}}),
        ),
        (
            "plain",
            json!({"targetUrl": "https://shop.example.com/", "userId": "ana", "tools": {"exclude": ["fetch_url", "browser_search"]}}),
        ),
        ("slow", json!({"outputSchema": short_answer()})),
    ];
    let mut turns = Vec::new();
    for (text, mut fields) in sessions {
        fields["messages"] = App::messages(text);
        turns.push(app.create(fields).await);
    }
    turns[2].send(&app, "a later pricing question").await.end(&app).await;
    futures_util::future::join_all(turns[..2].iter().map(|turn| turn.end(&app))).await;

    let found = async |query: &str| {
        let ids = each(&app.get(&format!("/api/sessions?{query}")).await["sessions"], "sessionId");
        ids.iter().map(|id| turns.iter().position(|turn| *id == turn.session_id).unwrap()).collect::<Vec<_>>()
    };
    let cases: [(&str, &[usize]); 20] = [
        ("", &[3, 2, 1, 0]),
        ("state=&q=", &[3, 2, 1, 0]),
        ("state=idle", &[2, 0]),
        ("state=Errored", &[1]),
        ("state=running", &[3]),
        ("deliverable=ready", &[0]),
        ("deliverable=failed", &[1]),
        ("deliverable=pending", &[3]),
        ("userId=ana", &[2, 0]),
        ("source=cli", &[1]),
        ("source=api&metadata.batch=b1", &[0]),
        ("metadata.batch=b1&metadata.n=8", &[1]),
        ("metadata.on=true", &[0]),
        ("q=PRIC", &[2, 1, 0]),
        ("q=cafe+pricing&metadata.n=7", &[0]),
        ("q=shop.example", &[2]),
        ("q=%22pricing%22+OR+NEAR(", &[]),
        ("since=2020-01-01&until=2999-01-01T00:00:00Z&limit=2", &[3, 2]),
        ("since=2999-01-01", &[]),
        ("until=2020-01-01", &[]),
    ];
    for (query, expected) in cases {
        assert_eq!(found(query).await, expected, "{query}");
    }
    for (filter, rest) in [("state=", [1, 0].as_slice()), ("q=pricing", &[0])] {
        let cursor = app.get(&format!("/api/sessions?limit=2&{filter}")).await["nextCursor"].take();
        assert_eq!(found(&format!("{filter}&cursor={}", cursor.as_str().unwrap())).await, rest);
    }
    for query in ["state=busy", "limit=0", "since=yesterday", "cursor=x", "user=ana"] {
        let error = app.call("GET", &format!("/api/sessions?{query}"), "").await.error(400, "invalid_request");
        assert!(error.starts_with(query.split('=').next().unwrap()), "{error}");
    }
    assert_has(app.cli(&["sessions", "list", "cafe", "--deliverable", "ready"]).await, "idle   ready   Café pricing");
}

#[tokio::test]
async fn a_typed_word_finds_every_word_that_it_begins() {
    let model = StandIn::scripted(Dialect::Chat, |_| Reply::text("Done.")).await;
    let app = App::start(&model).await;
    let numbered = (0..40).map(|n| format!("item{n:02}")).collect::<Vec<_>>().join(" ");
    let texts =
        ["the plan", "their planet", "Théâtre", "ΟΔΟΣ Москва", &numbered, "item99 or so", "北京大学", "किताब", "สวัสดี"];
    let mut ids = Vec::new();
    for text in texts {
        ids.push(app.create(json!({"messages": App::messages(text)})).await.session_id);
    }
    let cases: [(&str, &[usize]); 15] = [
        ("the", &[2, 1, 0]),
        ("THÉ", &[2, 1, 0]),
        ("thei", &[1]),
        ("plan the", &[1, 0]),
        ("planets", &[]),
        ("ΟΔΟΣ", &[3]),
        ("моск", &[3]),
        ("item", &[5, 4]),
        ("item3", &[4]),
        ("OR", &[5]),
        ("北京", &[6]),
        ("किताब", &[7]),
        ("สวัสดี", &[8]),
        ("The\u{301}a\u{302}tre", &[2]),
        ("x\u{19b0}y", &[]),
    ];
    for (typed, expected) in cases {
        let query = serde_urlencoded::to_string([("q", typed)]).unwrap();
        let found = each(&app.get(&format!("/api/sessions?{query}")).await["sessions"], "sessionId");
        assert_eq!(found, expected.iter().map(|at| json!(ids[*at])).collect::<Vec<_>>(), "{typed}");
    }
}

#[tokio::test]
async fn search_finds_unspaced_text_ids_and_users_in_any_case() {
    let (_model, app) = super::agreeable(&[]).await;
    let mut ids = Vec::new();
    for (prompt, user) in [("比较东京的价格方案v2", "Carla"), ("京东 サーバーの料金 ราคาแพ็กเกจ", "Émile Zola")]
    {
        ids.push(app.create(json!({"messages": App::messages(prompt), "userId": user})).await.session_id);
    }
    let (link, digits) = (format!("{}/edit/{}", app.url, ids[1]), ids[0]["session-".len()..].to_uppercase());
    let cases: [(&str, &str, &[usize]); 13] = [
        ("q", "东京", &[0]),
        ("q", "价格方案 v2", &[0]),
        ("q", "案", &[0]),
        ("q", "东", &[1, 0]),
        ("q", "バー", &[1]),
        ("q", "แพ็กเกจ", &[1]),
        ("q", &ids[0], &[0]),
        ("q", &link, &[1]),
        ("q", &digits, &[0]),
        ("q", "session", &[]),
        ("q", "???", &[]),
        ("userId", "carla", &[0]),
        ("userId", "émile zola", &[1]),
    ];
    for (name, value, expected) in cases {
        let list = app.get(&format!("/api/sessions?{}", serde_urlencoded::to_string([(name, value)]).unwrap())).await;
        assert_eq!(
            each(&list["sessions"], "sessionId"),
            Vec::from_iter(expected.iter().map(|at| json!(ids[*at]))),
            "{value}"
        );
    }
}
