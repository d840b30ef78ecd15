//! Publishing without surprises: the lasting address, withdrawing and restoring, and what deleting would end.

use serde_json::{Value, json};

use super::{BLUE, GREEN, GREEN_CSS, Studio, apply, named, write};
use crate::page::{Tab, Visitor};
use crate::standin::{Dialect, Reply, StandIn};
use crate::support::{App, Turn, assert_has, assert_lacks, eventually, send};

const RED: &str = "rgb(200, 0, 0)";

async fn first_variant(app: &App, turn: &Turn) -> Value {
    turn.get(app, "/variants").await["variants"][0].take()
}

async fn fetch(app: &App, path: &Value) -> crate::support::Response {
    send("GET", &format!("{}{}", app.url, path.as_str().unwrap()), &[], "").await
}

fn database(app: &App) -> rusqlite::Connection {
    rusqlite::Connection::open(app.data().join("errand.db")).unwrap()
}

#[tokio::test]
async fn a_person_points_one_address_at_a_version_goes_back_and_undoes_a_withdrawal() {
    let studio = Studio::open().await;
    let (turn, [_, first]) = studio.blind([apply("cta", GREEN_CSS, ""), named("publish_variant", "cta")]).await;
    let tag = first_variant(&studio.app, &turn).await["lasting"]["snippet"].as_str().unwrap().to_owned();
    first.says(&format!("which serves this version:\n{tag}"));
    studio.site.embed(&tag);
    let on_site = format!(
        "const visitor = await page.context().newPage();
         await visitor.goto('{}');
         return visitor.locator('#hero-cta').evaluate((cta) => getComputedStyle(cta).backgroundColor)",
        studio.site.url("/")
    );
    let base = turn.field("shareUrl");
    let mut tab = Tab::signed_in(&studio.app, &format!("{base}/variants")).await;
    tab.run("await see('Version 1 is live'); await see('not been checked. It was published'); await page.fill('#paths-1', '/ty')")
        .await;

    let red = format!("#hero-cta {{ background: {RED} }}");
    let [_, second] = studio.go_on(&turn, [apply("cta", &red, ""), named("publish_variant", "cta")]).await;
    second.says("only once a person makes it live");
    assert_has(Visitor::member(&studio.app).await.open(base).await, "Version 1 is live. Published: version 2");
    let typed = "await see('Make live', '#version-2'); return page.evaluate(() => document.activeElement.value)";
    assert_eq!(tab.run(typed).await, "/ty");
    assert_eq!(tab.run(&on_site).await, GREEN);

    for (steps, colour) in [
        ("await page.click('text=Make live'); await see('Version 2 is live')", RED),
        ("await page.click('text=Go back to version 1'); await see('Version 1 is live')", GREEN),
        ("await page.click('#version-1 .confirm summary'); await see('or the lasting one')", GREEN),
        ("await page.click('#version-1 >> text=Withdraw now'); await see('No version is live')", BLUE),
        ("await page.getByRole('button', {name: 'Restore'}).click(); await see('Version 1 is live')", GREEN),
    ] {
        tab.run(steps).await;
        assert_eq!(tab.run(&on_site).await, colour, "{steps}");
    }
    let overflowing = "await page.setViewportSize({width: 320, height: 640});
        return page.locator('.published .button:visible').evaluateAll((all) => all.filter((button) =>
            button.getBoundingClientRect().right > button.closest('.published').getBoundingClientRect().right).length)";
    assert_eq!(tab.run(overflowing).await, 0);

    let lasting = first_variant(&studio.app, &turn).await["lasting"].take();
    assert_eq!((&lasting["live"]["version"], &lasting["previous"]["version"]), (&json!(1), &json!(2)));
    assert_lacks(studio.app.cli(&["export", &turn.session_id]).await, lasting["url"].as_str().unwrap());
}

#[tokio::test]
async fn the_api_makes_live_and_restores_only_what_is_the_sessions_own() {
    let studio = Studio::open().await;
    let (app, publish) = (&studio.app, || named("publish_variant", "cta"));
    let (turn, _) = studio.blind([apply("cta", GREEN_CSS, ""), publish(), apply("cta", "b {}", ""), publish()]).await;
    let (other, _) = studio.blind([apply("cta", GREEN_CSS, ""), publish()]).await;
    let variant = first_variant(app, &turn).await;
    let token = variant["versions"][1]["publications"][0]["token"].as_str().unwrap();
    let post =
        async |turn: &Turn, action| app.call("POST", &format!("{}/published/{token}/{action}", turn.path), "").await;
    let (url, before) = (&variant["lasting"]["url"], fetch(app, &variant["lasting"]["url"]).await);
    let revalidate = async || {
        let address = format!("{}{}", app.url, url.as_str().unwrap());
        send("GET", &address, &[("if-none-match", before.header("etag"))], "").await.status
    };

    post(&other, "live").await.error(404, "not_found");
    assert_eq!(revalidate().await, 304);
    post(&turn, "live").await.expect(200);
    assert_eq!(revalidate().await, 200);
    assert_has(fetch(app, url).await.text(), "b {}");

    app.call("DELETE", &format!("{}/published/{token}", turn.path), "").await.expect(200);
    assert_eq!(turn.get(app, "/variants").await["withdrawn"][0]["token"], token);
    post(&turn, "live").await.error(404, "not_found");
    post(&other, "restore").await.error(404, "not_found");
    assert_eq!(revalidate().await, 404);
    post(&turn, "restore").await.expect(200);
    assert_has(fetch(app, url).await.text(), "b {}");
}

#[tokio::test]
async fn withdrawn_publications_give_way_at_the_limit() {
    let studio = Studio::open().await;
    let (app, (turn, _)) = (&studio.app, studio.blind([apply("cta", GREEN_CSS, "")]).await);
    let address = format!("{}/variants/1/publish", turn.path);
    let publish = async |number: u32| app.post(&address, json!({"paths": [format!("/{number}")]})).await;
    let first = publish(0).await.expect(201);
    for number in 1..200 {
        publish(number).await.expect(201);
    }
    publish(200).await.error(409, "conflict");
    app.call("DELETE", &format!("{}/published/{}", turn.path, first["token"].as_str().unwrap()), "").await.expect(200);
    publish(200).await.expect(201);
    assert_eq!(turn.get(app, "/variants").await["withdrawn"], json!([]));
}

#[tokio::test]
async fn download_takes_the_typed_paths_and_a_bad_one_is_shown_beside_its_field() {
    let studio = Studio::open().await;
    let (turn, _) = studio.blind([apply("cta", GREEN_CSS, "")]).await;
    let mut tab = Tab::signed_in(&studio.app, &format!("{}/variants", turn.field("shareUrl"))).await;
    let seen = tab
        .run(
            "const kept = [];
             for (const name of ['Publish anyway', 'Download']) {
                 await page.fill('[name=paths]', `/, ${name[0]}lans`);
                 await page.getByRole('button', {name}).click();
                 await see(`\"${name[0]}lans\" must be a path alone`, '#version-1');
                 kept.push(await page.inputValue('[name=paths]'));
             }
             await page.fill('[name=paths]', '/plans, /blog/*');
             const [file] = await Promise.all([page.waitForEvent('download'), page.click('text=Download')]);
             return [kept, Buffer.concat(await (await file.createReadStream()).toArray()).toString()]",
        )
        .await;
    assert_eq!(seen[0], json!(["/, Plans", "/, Dlans"]));
    assert_has(seen[1].as_str().unwrap(), r#""paths":["/plans","/blog/*"]"#);
    let script =
        async |paths| studio.app.call("GET", &format!("{}/variants/1/script?paths={paths}", turn.path), "").await;
    assert_eq!(script("/plans,/blog/*").await.text(), seen[1]);
    script("plans").await.error(400, "invalid_request");
}

#[tokio::test]
async fn publishing_a_version_with_problems_says_so() {
    let studio = Studio::open().await;
    studio.site.add("/", "<h1>Plain</h1>");
    let calls = [apply("cta", GREEN_CSS, ""), named("check_variant", "cta"), named("publish_variant", "cta")];
    let (turn, [.., published]) = studio.edit(calls).await;
    published
        .says("check found problems. Fix that and publish again, or tell the user.\n- \"#hero-cta\" matches nothing");
    let page = Visitor::member(&studio.app).await.open(&format!("{}/variants", turn.field("shareUrl"))).await;
    assert_has(page, "check found problems. It was published all the same.");
}

#[tokio::test]
async fn a_landing_pages_link_opens_the_real_site_with_its_cookies_and_storage() {
    let studio = Studio::open().await;
    studio.site.add("/", "<script>document.cookie = 'a=1'; localStorage.b = 2</script>");
    let link = format!("<a href={} target=_blank>Shop</a>", studio.site.url("/"));
    let (_, [_, deployed]) =
        studio.blind([write("index.html", &link), ("deploy_landing_page", json!({"directory": "/"}))]).await;
    let code = format!(
        "await page.goto('{}');
         const [shop] = await Promise.all([page.waitForEvent('popup'), page.click('a')]);
         await shop.waitForURL(/^http/);
         return [await page.evaluate('origin'), await shop.evaluate('[document.cookie, localStorage.b]')]",
        deployed.url()
    );
    assert_eq!(Tab::open(&studio.app).await.run(&code).await, json!(["null", ["a=1", "2"]]));
}

#[tokio::test]
async fn what_a_sub_agent_published_shows_on_its_parents_page_and_holds_off_deletion() {
    let model = StandIn::scripted(Dialect::Chat, |seen| {
        let (name, input) = match (seen.tools.contains(&"submit_result".into()), seen.results.len()) {
            (true, 0) => apply("childs-cta", GREEN_CSS, ""),
            (true, 1) => named("publish_variant", "childs-cta"),
            (true, _) => ("submit_result", json!({"result": "Published."})),
            (false, 0) if seen.tools.contains(&"spawn_agents".into()) => {
                ("spawn_agents", json!({"agents": [{"objective": "Make it green"}]}))
            }
            (false, 1) => ("wait_for_agents", json!({})),
            _ => return Reply::text("Done."),
        };
        Reply::call(name, input)
    })
    .await;
    let mut app = App::start(&model).await;
    let (turn, idle) = (app.create(json!({"subAgents": true})).await, app.create(json!({"subAgents": false})).await);
    tokio::join!(turn.end(&app), idle.end(&app));

    database(&app).execute_batch("UPDATE sessions SET created_at = 1, updated_at = 1").unwrap();
    app.set("ERRAND_RETENTION_DAYS", "30");
    app.restart().await;
    eventually(async || (app.call("GET", &idle.path, "").await.status == 404).then_some(())).await;
    assert_eq!(turn.get(&app, "/variants").await["published"], 1);

    let mut tab = Tab::signed_in(&app, turn.field("shareUrl")).await;
    tab.run(
        "await see('By the sub-agent “Make it green”', '#variants');
         await see('Version 1 is live', '#variants');
         await page.click('summary:text-is(\"Delete\")');
         await page.getByRole('button', {name: 'Delete this session'}).click();
         await see('It has a published script');",
    )
    .await;
    assert_eq!(app.call("GET", &turn.path, "").await.status, 200);
    tab.run("await page.click('text=take everything offline'); await page.waitForURL('/')").await;
    app.call("GET", &turn.path, "").await.error(404, "not_found");
}

#[tokio::test]
async fn the_command_line_says_what_a_delete_takes_offline() {
    let studio = Studio::open().await;
    let (turn, _) = studio.blind([apply("cta", GREEN_CSS, ""), named("publish_variant", "cta")]).await;
    let mut delete = studio.app.command(&["sessions", "delete", &turn.session_id]);
    let output = delete.stdin(std::process::Stdio::null()).output().await.unwrap();
    assert!(output.status.success());
    assert_has(String::from_utf8_lossy(&output.stderr), "go offline with this session: 1");
}

#[tokio::test]
async fn addresses_of_the_first_release_keep_working_and_gain_a_lasting_one() {
    let mut app = App::stopped_on_first_release().await;
    let rows = "INSERT INTO variants (session_id, id, name, version, turn, created_at, css, js)
                VALUES (1, 1, 'cta', 1, 1, 1, 'a {}', ''), (1, 2, 'cta', 2, 1, 1, 'b {}', '');
                INSERT INTO publications SELECT format('%040d', id), 1,
                    json_object('kind', 'script', 'variantId', id, 'paths', json_array()), randomblob(32), 2, 1 FROM variants;
                INSERT INTO published_files SELECT format('%040d', id), 'variant.js', 1, CAST(css AS BLOB) FROM variants;";
    database(&app).execute_batch(rows).unwrap();
    let id: String =
        database(&app).query_row("SELECT public_id FROM sessions WHERE id = 1", [], |row| row.get(0)).unwrap();
    app.launch().await;

    let variant = app.get(&format!("/api/sessions/{id}/variants")).await["variants"][0].take();
    assert_eq!(fetch(&app, &json!(format!("/p/{:040}/variant.js", 1))).await.text(), "a {}");
    assert_eq!(fetch(&app, &variant["lasting"]["url"]).await.text(), "b {}");
}
