//! Public addresses: what they serve, who reaches them, and how they end.

use serde_json::json;

use super::{GREEN_CSS, Studio, apply, execute, named, write};
use crate::standin::{Dialect, Reply, StandIn};
use crate::support::{App, Response, assert_has, send};

async fn fetch(url: &str) -> Response {
    send("GET", url, &[], "").await
}

fn deploy(directory: &str) -> super::Call {
    ("deploy_landing_page", json!({"directory": directory}))
}

#[tokio::test]
async fn a_script_is_frozen_until_it_is_withdrawn_or_its_session_goes() {
    let mut studio = Studio::open().await;
    let publish = || named("publish_variant", "cta");
    let (turn, [_, first, same, _, second, bad]) = studio
        .blind([
            apply("cta", GREEN_CSS, ""),
            publish(),
            publish(),
            apply("cta", "b { top: 0 }", ""),
            publish(),
            ("publish_variant", json!({"name": "cta", "paths": ["https://example.com/plans"]})),
        ])
        .await;
    first.says("has not been checked");
    bad.fails("must be a path alone");
    assert!(first.url() == same.url() && first.url() != second.url());
    studio.app.crash_and_restart().await;

    let (app, script) = (&studio.app, fetch(&first.url()).await);
    assert_has(script.text(), GREEN_CSS);
    assert_eq!(script.header("content-type"), "text/javascript; charset=utf-8");
    assert_eq!((script.header("x-content-type-options"), script.header("cache-control")), ("nosniff", "no-cache"));
    assert_eq!(app.call("GET", &format!("{}/variants/1/script", turn.path), "").await.text(), script.text());
    let revalidate = async || send("GET", &first.url(), &[("if-none-match", script.header("etag"))], "").await.status;
    assert_eq!(revalidate().await, 304);

    let token = studio.versions(&turn).await[0]["publications"][0]["token"].as_str().unwrap().to_owned();
    let (other, _) = studio.blind([]).await;
    app.call("DELETE", &format!("{}/published/{token}", other.path), "").await.error(404, "not_found");
    app.call_as("wrong", "DELETE", &format!("{}/published/{token}", turn.path), "").await.error(401, "unauthorized");
    assert_eq!(revalidate().await, 304);
    app.call("DELETE", &format!("{}/published/{token}", turn.path), "").await.expect(200);
    assert_eq!(revalidate().await, 404);
    assert_eq!(studio.versions(&turn).await[0]["publishedUrl"], json!(null));

    let by_hand = format!("{}/variants/1/publish", turn.path);
    assert!(app.post(&by_hand, json!({"paths": ["plans"]})).await.error(400, "invalid_request").starts_with("paths"));
    app.post(&by_hand, json!({"path": ["/plans"]})).await.error(400, "invalid_request");
    app.call("POST", &format!("{}/variants/9/publish", turn.path), "").await.error(404, "not_found");
    let anew = format!("{}{}", app.url, app.call("POST", &by_hand, "").await.expect(201)["url"].as_str().unwrap());
    assert_eq!((fetch(&anew).await.status, fetch(&first.url()).await.status), (200, 404));

    app.call("DELETE", &turn.path, "").await.expect(200);
    assert_eq!((fetch(&anew).await.status, fetch(&second.url()).await.status), (404, 404));
}

#[tokio::test]
async fn a_folder_is_frozen_as_a_site_without_its_hidden_files() {
    let studio = Studio::open().await;
    let (turn, [missing, outside, _, no_index, .., deployed, _, file]) = studio
        .blind([
            deploy("site"),
            deploy("../site"),
            write("site/über uns/index.html", "<h1>About</h1>"),
            deploy("site"),
            write("site/index.html", "<h1>Café</h1>"),
            write("site/plans.html", "<h1>Plans</h1>"),
            write("site/.env", "KEY=1"),
            write("private.txt", "Private"),
            deploy("/workspace/site/"),
            write("site/index.html", "<h1>Later</h1>"),
            deploy("site/index.html"),
        ])
        .await;
    missing.fails("no file or folder");
    outside.fails("`..`");
    no_index.fails("index.html");
    file.fails("is not a folder");
    deployed.says("Files: 3.");
    let url = deployed.url();
    let home = fetch(&url).await;
    assert_eq!((home.text().as_str(), home.header("content-type")), ("<h1>Café</h1>", "text/html; charset=utf-8"));
    let policy = home.header("content-security-policy");
    assert!(policy.starts_with("sandbox ") && !policy.contains("same-origin"), "{policy}");
    for (path, status) in [("plans", 200), ("%C3%BCber%20uns/", 200), (".env", 404), ("..%2Fprivate.txt", 404)] {
        assert_eq!(fetch(&format!("{url}{path}")).await.status, status, "{path}");
    }
    for folder in [url.trim_end_matches('/'), &format!("{url}%C3%BCber%20uns")] {
        assert_eq!(format!("{}{}", studio.app.url, fetch(folder).await.header("location")), format!("{folder}/"));
    }
    let site = turn.get(&studio.app, "/variants").await["sites"][0].clone();
    assert_eq!(site["directory"], "site");

    let big = format!("{}/files/site/film.bin", turn.path);
    studio.app.call("PUT", &big, vec![0; 32 << 20]).await.expect(200);
    studio.go_on(&turn, [deploy("site")]).await[0].fails("limit of 32 MiB");
}

#[tokio::test]
async fn the_agent_reaches_published_pages_and_nothing_else_of_errand() {
    let studio = Studio::open().await;
    let (turn, [.., deployed]) = studio
        .start(
            json!({}),
            [
                write("index.html", "<h1>Landing</h1><script type=module src=app.js></script>"),
                write("app.js", "document.title = `Origin ${origin}`"),
                deploy("."),
            ],
        )
        .await;
    let (url, own) = (deployed.url(), format!("{}/healthz", studio.app.url));
    let get = |url: &str| ("fetch_url", json!({"url": url}));
    let goto = |url: &str| execute(&format!("await page.goto('{url}'); return page.title()"));
    let climbing = format!("{url}../../healthz");
    let calls = [
        get(url.trim_end_matches('/')),
        goto(url.trim_end_matches('/')),
        get(&own),
        goto(&own),
        get(&climbing),
        goto(&climbing),
    ];
    let [fetched, opened, refused @ ..] = studio.go_on(&turn, calls).await;
    fetched.says("# Landing");
    assert_eq!(opened.value(), "Origin null");
    refused.iter().for_each(|told| told.fails("Errand's own address"));
}

#[tokio::test]
async fn a_page_that_was_open_before_the_first_publication_can_load_it() {
    let site = crate::browser::site::Site::start().await;
    let model = StandIn::start(Dialect::Chat, |seen| {
        let (name, input) = match &seen.results[..] {
            [] => execute("return 1"),
            [_] => write("index.html", "Fresh"),
            [_, _] => deploy("."),
            [_, _, deployed] => {
                let url = deployed.text.split_whitespace().find(|word| word.starts_with("http://")).unwrap();
                execute(&format!("return page.evaluate(async () => (await fetch('{url}')).text())"))
            }
            _ => return Reply::text("Done."),
        };
        Reply::call(name, input)
    })
    .await;
    let app = App::with(&model, &[("ERRAND_ALLOW_PRIVATE", &site.allowance())]).await;
    let turn = app.create(json!({"targetUrl": site.url("/controls")})).await;
    turn.end(&app).await;
    assert_eq!(turn.parts(&app, "tool-result").await[3]["output"], "=> \"Fresh\"");
}
