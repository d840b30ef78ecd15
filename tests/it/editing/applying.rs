//! Saving variants, and showing them in the agent's browser.

use serde_json::json;

use super::{BLUE, COLOUR, GREEN, GREEN_CSS, Studio, accept_cookies, apply, execute, named, write};
use crate::support::{App, assert_has};

#[tokio::test]
async fn the_hero_cta_is_made_green_and_published() {
    let studio = Studio::open().await;
    let fields = json!({"messages": App::messages("Make the hero CTA green"), "targetUrl": studio.site.url("/")});
    let calls = [
        accept_cookies(),
        apply("green-cta", GREEN_CSS, ""),
        execute(&format!("const now = {COLOUR}; await page.reload(); return [now, {COLOUR}]")),
        named("check_variant", "green-cta"),
        write(
            "tests/cta.js",
            &format!("await expect(page.locator('#hero-cta')).toHaveCSS('background-color', '{GREEN}')"),
        ),
        ("run_tests", json!({})),
        ("wait_for_test_results", json!({})),
        named("publish_variant", "Green-CTA"),
    ];
    let (turn, [_, applied, colours, checked, _, _, tested, published]) = studio.start(fields, calls).await;
    assert_eq!(applied.text(), "Saved \"green-cta\" version 1.\nIt is applied to the open page.");
    assert_eq!(colours.value(), json!([GREEN, GREEN]));
    checked.says("passed the check");
    tested.says("1 of 1 passed");
    assert_eq!(studio.model.requests().last().unwrap().images.len(), 2);

    let [version] = &studio.versions(&turn).await[..] else { panic!() };
    assert_eq!((&version["css"], &version["check"]["passed"]), (&json!(GREEN_CSS), &json!(true)));
    assert_eq!(version["tests"]["results"], json!([{"path": "tests/cta.js", "status": "passed", "output": ""}]));
    assert_eq!(published.url(), format!("{}{}", studio.app.url, version["publishedUrl"].as_str().unwrap()));
    for comparison in version["check"]["comparisons"].as_array().unwrap() {
        assert!((0.0005..0.02).contains(&comparison["changed"].as_f64().unwrap()), "{comparison}");
        for (side, is_green) in [("before", false), ("after", true)] {
            let path = format!("{}/evidence/{}", turn.path, comparison[side].as_str().unwrap());
            let picture = image::load_from_memory(&studio.app.call("GET", &path, "").await.bytes).unwrap().into_rgb8();
            let green = picture.pixels().filter(|pixel| pixel[0] < 50 && pixel[1] > 140 && pixel[2] < 100).count();
            assert_eq!(green > 2000, is_green, "{side} of {comparison}: {green}");
        }
    }

    // Another session sees the real site, without the snippet and then with it.
    let (_, [plain]) = studio.edit([execute(&format!("return {COLOUR}"))]).await;
    assert_eq!(plain.value(), BLUE);
    studio.site.embed(version["publications"][0]["snippet"].as_str().unwrap());
    let visit = format!("const now = {COLOUR}; await page.evaluate('rerender()'); return [now, {COLOUR}]");
    assert_eq!(studio.edit([execute(&visit)]).await.1[0].value(), json!([GREEN, GREEN]));
}

#[tokio::test]
async fn one_version_shows_at_a_time_on_the_target_site_and_in_later_turns() {
    let studio = Studio::open().await;
    let heading = "document.querySelector('h1')";
    let look = || execute(&format!("return [{COLOUR}, await page.textContent('h1')]"));
    studio.site.add("/other", "<button id=hero-cta style='all: revert-layer'>Other</button><h1>Other</h1>");
    let (turn, [_, _, first, _, second, _, third, elsewhere, again]) = studio
        .edit([
            apply("hero", GREEN_CSS, &format!("{heading}.textContent += '!'")),
            ("apply_variant", json!({"name": " HERO ", "js": format!("{heading}.append('?')")})),
            look(),
            apply("other", "h1 { color: red }", ""),
            look(),
            named("apply_variant", "hero"),
            look(),
            execute(&format!("await page.goto('{}/other'); return page.textContent('h1')", studio.site.partner)),
            ("apply_variant", json!({"name": "hero", "css": format!("\u{feff}{GREEN_CSS}")})),
        ])
        .await;
    assert_eq!(first.value(), json!([GREEN, "Coffee worth waking for?"]));
    assert_eq!(second.value(), json!([BLUE, "Coffee worth waking for"]));
    assert_eq!((third.value(), elsewhere.value()), (first.value(), json!("Other")));
    again.says("The code is that of \"hero\" version 2");
    assert_eq!(studio.versions(&turn).await.len(), 2);
    assert_eq!(studio.go_on(&turn, [look()]).await[0].value(), first.value());
}

#[tokio::test]
async fn a_script_applies_a_variant_as_the_tool_does() {
    let studio = Studio::open().await;
    let code = format!(
        "const first = await page.applyVariant({{name: 'cta', css: '.gone {{ top: 0 }}'}});
         await page.applyVariant('cta', {{css: '{GREEN_CSS}'}});
         return [first, {COLOUR}]"
    );
    let (turn, [applied, wrong]) =
        studio.edit([execute(&code), execute("await page.applyVariant('cta', 'b {}')")]).await;
    let first = json!({"name": "cta", "version": 1, "deadSelectors": [".gone"], "error": null});
    assert_eq!(applied.value(), json!([first, GREEN]));
    wrong.fails("applyVariant takes {name, css, js}");
    assert_eq!(studio.versions(&turn).await.len(), 2);
}

#[tokio::test]
async fn without_apply_variant_nothing_changes_a_variant() {
    let studio = Studio::open().await;
    let (source, _) = studio.blind([apply("cta", GREEN_CSS, "")]).await;
    let files = json!([{"path": "old.json", "text": studio.app.cli(&["export", &source.session_id]).await}]);
    let schema = json!({"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]});
    for mut fields in [
        json!({"tools": {"exclude": ["apply_variant"]}}),
        json!({"tools": {"externalTurnExclude": ["apply_*"]}}),
        json!({"tools": {"include": ["import_legacy_session"]}, "outputSchema": schema}),
    ] {
        fields["files"] = files.clone();
        let import = ("import_legacy_session", json!({"source": "old.json"}));
        let calls = [apply("cta", GREEN_CSS, ""), execute("return typeof page.applyVariant"), import];
        let (turn, [tool, helper, imported]) = studio.start(fields, calls).await;
        tool.fails("not available");
        assert_eq!(helper.value(), "undefined");
        imported.says("Its variants were left out");
        assert_eq!(turn.get(&studio.app, "/variants").await["variants"], json!([]));
    }
}

#[tokio::test]
async fn bad_code_is_refused_by_its_cause_and_saves_nothing() {
    let studio = Studio::open().await;
    let (calls, causes): (Vec<_>, Vec<_>) = [
        (apply(" ", GREEN_CSS, ""), "name must have 1 to 80"),
        (apply(&"n".repeat(81), GREEN_CSS, ""), "name must have 1 to 80"),
        (named("apply_variant", "cta"), "give css, js or both"),
        (apply("cta", "<style>b {}</style>", ""), "no <style> or <script> tag"),
        (apply("cta", "@import url(font.css);", ""), "@font-face"),
        (apply("cta", &"b{}".repeat(100_000), ""), "256 KiB"),
        (apply("cta", "", "let a = 1;\nlet b = ;"), "js:2"),
        (apply("cta", "", "}); outside(); (() => {"), "syntax error"),
        (apply("cta", "", "}, outside(), () => {"), "syntax error"),
        (apply("cta", "", &"(".repeat(100_000)), "syntax error"),
        (named("publish_variant", "cta"), "There is no variant \"cta\". There are none yet"),
    ]
    .into_iter()
    .unzip();
    let (turn, told) = studio.blind::<11>(calls.try_into().unwrap()).await;
    told.iter().zip(causes).for_each(|(told, cause)| told.fails(cause));
    assert_eq!(studio.versions(&turn).await.len(), 0);
}

#[tokio::test]
async fn a_variant_is_kept_when_its_page_does_not_load() {
    let studio = Studio::open().await;
    let (turn, [applied, checked]) = studio
        .start(
            json!({"targetUrl": studio.site.url("/status/500")}),
            [apply("cta", GREEN_CSS, ""), named("check_variant", "cta")],
        )
        .await;
    applied.says("Saved \"cta\" version 1");
    assert_has(&turn.preloaded(&studio.app).await[0]["output"], "HTTP 500");
    checked.fails("500");
    assert_eq!(studio.versions(&turn).await[0]["check"], json!(null));
}
