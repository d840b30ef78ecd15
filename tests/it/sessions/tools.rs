//! How calls run, and the tools that need nothing outside the server.

use serde_json::json;

use super::{results_of, serving};
use crate::standin::{Dialect, Gate, Reply, StandIn};
use crate::support::{App, Site, assert_has, assert_lacks};

#[tokio::test]
async fn the_workspace_is_shared_with_the_files_routes_and_nothing_leads_out() {
    let read = |path: &str| Reply::call("read_file", json!({"path": path}));
    let write = Reply::call("write_file", json!({"path": "out/page.html", "content": "<script>1</script>"}));
    let (model, app) = serving([
        Reply::text("Ready."),
        read("in/data.csv"),
        write,
        read("../../errand.db"),
        read("none"),
        Reply::text("Done."),
    ])
    .await;
    let turn = app.create(json!({})).await;
    turn.end(&app).await;
    app.call("PUT", &format!("{}/files/in/data.csv", turn.path), &b"\xef\xbb\xbfa,b\n"[..]).await.expect(200);
    turn.send(&app, "Read it.").await.end(&app).await;

    let results = model.requests().pop().unwrap().results;
    assert_has(&results[0].text, "a,b");
    assert_eq!(super::each(&json!(turn.parts(&app, "tool-result").await), "isError"), [false, false, true, true]);
    let listed = turn.get(&app, "/files").await;
    assert_eq!(listed["files"], json!([{"path": "in/data.csv", "bytes": 7}, {"path": "out/page.html", "bytes": 18}]));
    assert_eq!(turn.get(&app, "/files/out").await["files"].as_array().unwrap().len(), 1);
    let page = app.call("GET", &format!("{}/files/out/page.html", turn.path), "").await;
    assert_eq!((&*page.text(), page.header("x-content-type-options")), ("<script>1</script>", "nosniff"));
    assert!(page.header("content-security-policy").starts_with("sandbox;"));
    for method in ["GET", "PUT"] {
        app.call(method, &format!("{}/files/..%2F..%2Ferrand.db", turn.path), "").await.error(400, "invalid_request");
    }
}

#[tokio::test]
async fn calls_run_together_unless_they_can_conflict() {
    let gate = Gate::new();
    let held = gate.clone();
    let site = Site::start(move |hit| {
        let gate = held.clone();
        async move { (gate.pass().await, hit.path).1 }
    })
    .await;
    let fetch = |reply: Reply, n| reply.and_call("fetch_url", json!({"url": format!("{}/{n}", site.url)}));
    let write = |reply: Reply, text| {
        reply.and_call("write_file", json!({"path": "a", "content": text})).and_call("read_file", json!({"path": "a"}))
    };
    let step = ["first", "second"].into_iter().fold((1..=3).fold(Reply::text(""), fetch), write);
    let (model, app) = serving([step, Reply::text("Done.")]).await;
    let turn = app.create(json!({})).await;
    gate.reached_by(3).await;
    gate.open();
    turn.end(&app).await;
    let results: Vec<_> = model.requests().pop().unwrap().results.into_iter().map(|result| result.text).collect();
    assert_eq!(
        [&results[0], &results[1], &results[2], &results[4], &results[6]],
        ["/1", "/2", "/3", "first", "second"]
    );
}

#[tokio::test]
async fn bad_arguments_are_results_that_say_what_to_send() {
    let step = Reply::call("read_file", json!({"file": "a"}))
        .and_raw_call("read_file", r#"{"path": "a"#)
        .and_raw_call("list_files", "[]");
    let (model, app) = serving([step, Reply::text("Done.")]).await;
    assert_eq!(app.create(json!({})).await.end(&app).await["outcome"], "succeeded");
    let results = model.requests().pop().unwrap().results;
    assert_has(&results[0].text, "missing field `path`");
    results[1..].iter().for_each(|result| assert_has(&result.text, "not a valid JSON object"));
}

#[tokio::test]
async fn a_long_result_is_clipped_and_can_be_paged_and_searched_whole() {
    let whole: String = (0..9_000).map(|n| format!("ligne é{n}\n")).collect();
    let model = StandIn::scripted(Dialect::Chat, |seen| {
        let id = seen.results.first().map(|result| &result.call_id);
        match seen.last_result().rsplit_once("The next page is at offset ") {
            _ if seen.results.is_empty() => Reply::call("read_file", json!({"path": "long.txt"})),
            _ if seen.results.len() == 1 => Reply::call("read_tool_result", json!({"id": id})),
            Some((_, rest)) => Reply::call(
                "read_tool_result",
                json!({"id": id, "offset": rest.trim_end_matches(".]").parse::<u64>().unwrap()}),
            ),
            None if seen.last_result().ends_with("That is the end.]") => {
                Reply::call("search_transcript", json!({"query": "LIGNE É4500"}))
            }
            None => Reply::text("Done."),
        }
    })
    .await;
    let app = App::start(&model).await;
    app.create(json!({"files": [{"path": "long.txt", "text": whole}]})).await.end(&app).await;
    let results = model.requests().pop().unwrap().results;
    let [shown, pages @ .., found] = &results[..] else { panic!() };
    assert!(shown.text.len() < 21_000 && shown.text.starts_with("ligne é0\n") && shown.text.contains("ligne é8999"));
    assert_has(&shown.text, &format!(r#"read_tool_result {{"id":"{}""#, shown.call_id));
    assert_lacks(&shown.text, "é4500");
    assert_eq!(pages.iter().map(|page| page.text.rsplit_once("\n\n[Bytes").unwrap().0).collect::<String>(), whole);
    assert_has(&found.text, &format!("msg-3 (read_tool_result id {}", shown.call_id));
}

#[tokio::test]
async fn the_transcript_tools_reach_this_session() {
    let calls = [
        ("list_transcript", json!({})),
        ("read_message", json!({"id": "msg-1"})),
        ("search_transcript", json!({"query": "100% (of"})),
        ("search_transcript", json!({"query": "absent"})),
        ("read_message", json!({"id": "msg-99"})),
        ("read_tool_result", json!({"id": "none"})),
    ];
    let results = results_of(&[], json!({"messages": App::messages("Check 100% (of it).")}), &calls).await;
    results[..3].iter().for_each(|result| assert_has(result, "msg-1 user: Check 100% (of it)."));
    assert_eq!(results[3], "Nothing matches.");
    assert_has(&results[4], "no such message");
    assert_has(&results[5], "No long result");
}

#[tokio::test]
async fn the_plan_and_requirements_are_kept_beside_the_transcript() {
    let plan =
        Reply::call("update_plan", json!({"steps": [{"title": "Look", "status": "completed"}, {"title": "Write"}]}));
    let (_model, app) =
        serving([plan.and_call("record_requirements", json!({"requirements": ["Three ideas"]})), Reply::text("Done.")])
            .await;
    let turn = app.create(json!({})).await;
    turn.end(&app).await;
    let profile = turn.get(&app, "").await;
    assert_eq!(
        profile["plan"],
        json!([{"title": "Look", "status": "completed"}, {"title": "Write", "status": "pending"}])
    );
    assert_eq!(profile["requirements"], json!(["Three ideas"]));
}

#[tokio::test]
async fn skills_load_as_people_save_them() {
    let root = tempfile::tempdir().unwrap();
    let clean = "---\nname: NAME\ndescription: Use when: auditing a café\n---\n\n# Steps\nRun scripts/go.sh.\n";
    let utf16 = |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let saved = [
        (
            "a",
            "SKILL.md",
            clean.replace("NAME", "a\nargument-hint: [url] [depth]").replace(" a café", "\n  a café").into_bytes(),
        ),
        ("b", "skill.md", format!("\u{feff}\n{}", clean.replace("NAME", "B")).replace('\n', "\r\n").into_bytes()),
        (
            "c",
            "SKILL.md",
            utf16(&clean.replace("NAME", "c").replace("Use when: auditing", ">-\n  Use when:\n  auditing")),
        ),
        ("broken", "SKILL.md", b"No front matter.".to_vec()),
    ];
    for (folder, file, bytes) in saved {
        std::fs::create_dir_all(root.path().join(folder).join("scripts")).unwrap();
        std::fs::write(root.path().join(folder).join(file), bytes).unwrap();
    }
    std::fs::write(root.path().join("b/scripts/go.sh"), "echo go").unwrap();
    let load = |name| ("load_skill", json!({"name": name}));
    let calls = [
        ("list_skills", json!({})),
        load("a"),
        load("c"),
        load("b"),
        ("read_file", json!({"path": "skills/b/scripts/go.sh"})),
        load("../a"),
    ];
    let results = results_of(&[("ERRAND_SKILLS_DIR", root.path().to_str().unwrap())], json!({}), &calls).await;
    assert_eq!(results[0], ["a", "b", "c"].map(|name| format!("{name}: Use when: auditing a café")).join("\n"));
    assert_eq!(results[1..3], ["# Steps\nRun scripts/go.sh."; 2]);
    assert!(results[3].starts_with(&results[1]) && results[3].contains("skills/b/scripts/go.sh"));
    assert_eq!(results[4], "echo go");
    assert_has(&results[5], "no such skill");
}
