//! What a check finds, and what it must not mistake for a problem.

use serde_json::{Value, json};

use super::{Studio, apply, execute, named};
use crate::support::{assert_has, assert_lacks};

const HEAD: &str = "<!doctype html><meta name=viewport content='width=device-width'>";

impl Studio {
    /// The check of this code on the home page.
    async fn check(&self, css: &str, js: &str) -> Value {
        let (turn, [_, checked]) = self.edit([apply("cta", css, js), named("check_variant", "cta")]).await;
        checked.text();
        self.versions(&turn).await[0]["check"].clone()
    }

    #[track_caller]
    fn assert_nothing_was_sent(&self) {
        let sent: Vec<_> = self.site.visits().into_iter().filter(|visit| visit.path.starts_with("/sent")).collect();
        assert!(sent.is_empty(), "{sent:?}");
    }
}

async fn studio_with(body: &str) -> Studio {
    let studio = Studio::open().await;
    studio.site.add("/", &format!("{HEAD}{body}"));
    studio
}

#[tokio::test]
async fn what_the_browser_drops_is_named_beside_a_rule_that_works() {
    let studio = studio_with("<h1>Plain</h1><p id=1-hero>Hero</p>").await;
    let css = "h1 { color: red; colour: blue; margin: 4; width: -moz-available; height: wrong; height: 50px }
        p:has-text('Hero') { color: red } #1-hero, p { color: red } h1, .absent { top: 0 } /* } */
        h1::-moz-focus-inner { border: 0 } @media (max-width: 600) { p { color: red } }
        h1::after { content: '};{'; background: url(data:image/gif;base64,R0lGOD==) } p { color: var(--brand) }";
    assert_eq!(
        studio.check(css, "errand.reword('h1', 'Fancy', 'New')").await["problems"],
        json!([
            "\".absent\" matches nothing",
            "\"the text Fancy\" matches nothing",
            "The browser drops \"colour: blue\" in \"h1\" as invalid",
            "The browser drops \"margin: 4\" in \"h1\" as invalid",
            "The browser drops the whole rule \"p:has-text('Hero')\": \"p:has-text('Hero')\" is not a valid CSS selector",
            "The browser drops the whole rule \"#1-hero, p\": \"#1-hero\" is not a valid CSS selector",
            "The browser ignores all in \"@media (max-width: 600)\": it cannot read \"(max-width: 600)\"",
            "\"p { color: var(--brand) }\" has no effect: --brand is not set there",
        ])
    );
}

#[tokio::test]
async fn a_declaration_that_loses_is_named_with_the_rule_that_won() {
    let studio = studio_with(
        "<link rel=stylesheet href={{partner}}/site.css>
         <main id=app><h1 style='font-size: 30px'>Plain</h1><b class=cta>Buy</b><p class=muted>Note</p><i>Sale</i></main>",
    )
    .await;
    let sheet = "#app .cta { background: blue; transition: all 9s } .muted { color: gray !important }
                 i { background-image: linear-gradient(blue, navy) }";
    studio.site.add("/site.css", sheet);
    let css = ".cta { background-color: green; color: white } h1 { font-size: 50px; color: red } h1 { color: green }
               i { background-color: green }";
    let js = "document.querySelector('p').style.color = 'red'";
    let (turn, [applied, checked]) = studio.edit([apply("cta", css, js), named("check_variant", "cta")]).await;
    let expected = [
        "\"i { background-color: green }\" is covered by background-image: linear-gradient(rgb(0, 0, 255), rgb(0, 0, 128))",
        "\".cta { background-color: green }\" loses to \"#app .cta { background: blue }\": \
         background-color is rgb(0, 0, 255) before and rgb(0, 0, 255) after",
        "\"h1 { font-size: 50px }\" loses to \"style attribute { font-size: 30px }\": font-size is 30px before and 30px after",
        "Its script's \"color: red\" loses to \".muted { color: gray !important }\": \
         color is rgb(128, 128, 128) before and rgb(128, 128, 128) after",
    ];
    assert_eq!(studio.versions(&turn).await[0]["check"]["problems"], json!(expected));
    expected.iter().for_each(|problem| [&applied, &checked].iter().for_each(|told| told.says(problem)));
}

#[tokio::test]
async fn a_late_page_and_a_change_deep_in_a_panel_are_seen() {
    let studio = studio_with(
        "<body style='margin: 0'><script>setTimeout(() => document.body.innerHTML = `
           <div style='height: 100vh; overflow: auto'><h1>Top</h1><p style='margin-top: 3000px'>Deep</p></div>`, 900)</script>",
    )
    .await;
    let calls = [apply("deep", "p { background: rgb(255, 0, 0) }", ""), named("check_variant", "deep")];
    let (turn, [_, checked]) = studio.edit(calls).await;
    checked.says("passed the check");
    let comparison = studio.versions(&turn).await[0]["check"]["comparisons"][1].clone();
    for (side, is_red) in [("before", false), ("after", true)] {
        let path = format!("{}/evidence/{}", turn.path, comparison[side].as_str().unwrap());
        let picture = image::load_from_memory(&studio.app.call("GET", &path, "").await.bytes).unwrap().into_rgb8();
        assert_eq!(picture.pixels().filter(|pixel| pixel[0] > 200 && pixel[1] < 60).count() > 2000, is_red, "{side}");
    }
}

#[tokio::test]
async fn what_changes_by_itself_is_not_credited_to_the_variant() {
    let studio = studio_with(
        "<style>@keyframes turn { to { rotate: 1turn } } i { display: inline-block; animation: turn 3s infinite }
         body { height: 3000px; transition: margin 9s } @media (min-width: 300px) { body { margin-left: 90px } }</style>
         <h1>Plain</h1><i>Busy</i><p id=visitor></p><p id=clock></p>
         <script>visitor.append(Math.random()); setInterval(() => clock.textContent = performance.now(), 20)</script>",
    )
    .await;
    assert_eq!(studio.check("h1 { color: black }", "").await["problems"], json!(["No pixel changed"]));
}

#[tokio::test]
async fn changed_controls_are_used_and_nothing_leaves_the_page() {
    let studio = studio_with(
        "<p id=price>9</p><button id=buy>Buy</button> <button id=more>More</button> <button id=faulty>Faulty</button>
         <p><button id=under>Under</button></p>
         <form method=post action=/sent/form><button>Send</button></form>
         <a href=/sent/link>Link</a> <a href=/sent/popup target=_blank rel=noopener>Popup</a>
         <script>
           buy.addEventListener('click', () => {
             fetch('/sent/fetch', { method: 'POST', keepalive: true });
             navigator.sendBeacon('/sent/beacon');
             new Image().src = '/sent/pixel';
             open('/sent/window');
             addEventListener('pagehide', () => navigator.sendBeacon('/sent/leaving'));
             document.cookie = 'bought=1';
             localStorage.setItem('bought', 1);
             document.title = document.querySelector('#price').textContent;
           });
           more.addEventListener('click', () => document.title += '!');
           faulty.addEventListener('click', () => usualFault());
         </script>",
    )
    .await;
    let css = "button, a { color: green }";
    let shared = execute("return page.evaluate(() => [document.cookie, localStorage.length])");
    let (_, [_, harmless, shared]) =
        studio.edit([apply("green", css, ""), named("check_variant", "green"), shared]).await;
    harmless.says("passed the check");
    assert_eq!(shared.value(), json!(["", 0]));

    let js = "document.querySelector('#more').addEventListener('click', (event) => event.stopPropagation(), true)";
    let problems = studio.check(&format!("{css} #under {{ pointer-events: none }}"), js).await["problems"].to_string();
    assert_has(&problems, r#"On desktop, button#more \"More\" no longer does anything"#);
    assert_has(&problems, r#"On mobile, a click no longer reaches button#under \"Under\""#);
    assert_lacks(&problems, "usualFault");

    let problems = studio.check(css, "document.querySelector('#price').remove()").await["problems"].to_string();
    assert_has(&problems, r#"using button#buy \"Buy\" throws TypeError: Cannot read properties of null"#);
    studio.assert_nothing_was_sent();
}

#[tokio::test]
async fn no_window_that_a_control_opens_reaches_the_site() {
    let studio = studio_with(
        "<base target=_blank><a href=/sent/base>Base</a> <a href=/sent/opener rel=opener>Opener</a>
         <a href=/sent/named target=side>Named</a> <a href=/sent/named-again target=side>Again</a>
         <form id=order method=post action=/sent/form target=_self><button formtarget=_blank>Send</button></form>
         <button onclick='order.target = `receipt`; order.submit()'>Submit</button>
         <button onclick='Object.assign(document.createElement(`a`), { href: `/sent/made`, target: `_blank` }).click()'>Made</button>
         <button onclick='frames[0].open(`/sent/framed`)'>Framed</button><iframe></iframe>",
    )
    .await;
    let calls = [
        apply("green", "button, a { color: green }", ""),
        named("check_variant", "green"),
        execute("return context.pages().length"),
    ];
    let (_, [_, checked, pages]) = studio.edit(calls).await;
    checked.says("passed the check");
    assert_eq!(pages.value(), 1);
    studio.assert_nothing_was_sent();
}

#[tokio::test]
async fn a_variant_that_would_take_itself_back_fails_its_check() {
    let studio = studio_with(
        "<h1>Plain</h1><p id=clock>0</p>
         <script>setInterval(() => document.querySelector('#clock').title = 'Now', 20)</script>",
    )
    .await;
    let check = studio.check("", "document.querySelector('#clock').remove()").await;
    assert_has(check["problems"][0].as_str().unwrap(), "it takes itself back, because the page throws TypeError");
}
