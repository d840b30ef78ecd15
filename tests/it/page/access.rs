use serde_json::json;

use super::visitor::find_all;
use super::{Visitor, finished, plain_app};
use crate::support::{App, KEY, assert_has, assert_lacks};

async fn invited(app: &App, name: &str) -> Visitor {
    let (visitor, link) = (Visitor::stranger(app), app.cli(&["invite", name]).await);
    assert_eq!(visitor.post(&link, &[]).await.status, 303);
    visitor
}

#[tokio::test]
async fn an_id_alone_shows_nothing_and_a_key_leads_back_to_the_page() {
    let (_model, app) = plain_app().await;
    let turn = finished(&app, json!({})).await;
    let (page, visitor) = (turn.field("shareUrl"), Visitor::stranger(&app));
    for route in ["", "/live?from=1", "/messages/msg-1", "/files/a", "/evidence/ev-1"] {
        assert!(!visitor.is_let_in(&format!("{page}{route}")).await);
    }
    for path in ["/", "/deliverables.jsonl", "/edit/session-000000000000"] {
        assert!(!visitor.is_let_in(path).await);
    }
    let form = visitor.open(visitor.get(page).await.header("location")).await;
    let next = &find_all(&form, r#"name="next" value="([^"]*)""#)[0];

    let wrong = visitor.post("/sign-in", &[("key", "wrong-key"), ("next", next)]).await;
    assert_eq!((wrong.status, wrong.header("set-cookie")), (401, ""));
    assert_lacks(wrong.text(), "wrong-key");

    let right = visitor.post("/sign-in", &[("key", &format!(" {KEY}\r\n")), ("next", next)]).await;
    assert_eq!(right.header("location"), page);
    assert!(right.header("set-cookie").ends_with("; HttpOnly; SameSite=Lax"));
    let shown = visitor.get(page).await;
    assert_has(shown.text(), "Do the task.");
    assert_has(shown.header("content-security-policy"), "script-src 'self';");
    assert_has(shown.header("content-security-policy"), "frame-ancestors 'none'");
    assert_eq!(visitor.get("/edit/session-000000000000").await.status, 404);
    // The cookie is no API key.
    assert_eq!(visitor.get(&turn.path).await.status, 401);

    let cookie = visitor.cookie();
    visitor.post("/sign-out", &[]).await;
    assert_eq!(crate::support::send("GET", &app.url, &[("cookie", &cookie)], "").await.status, 303);
}

#[tokio::test]
async fn signing_in_never_leads_to_another_site() {
    let (_model, app) = plain_app().await;
    for next in ["//other.test", "/\\other.test", "https://other.test/", "/\t/other.test", "/\r\nx: y"] {
        let response = Visitor::stranger(&app).post("/sign-in", &[("key", KEY), ("next", next)]).await;
        assert_eq!(response.header("location"), "/", "{next:?}");
    }
}

#[tokio::test]
async fn a_post_needs_the_cookie_and_the_same_origin() {
    let (_model, app) = plain_app().await;
    let turn = finished(&app, json!({})).await;
    let (member, bearer) = (Visitor::member(&app).await, format!("Bearer {KEY}"));
    let own = |route| format!("{}{route}", turn.field("shareUrl"));
    let elsewhere: [&[(&str, &str)]; 5] = [
        &[],
        &[("origin", "null")],
        &[("origin", "http://127.0.0.1:1")],
        &[("sec-fetch-site", "cross-site")],
        &[("sec-fetch-site", "same-site"), ("origin", &app.url)],
    ];
    for path in [own("/messages"), own("/stop"), own("/delete"), own("/links"), "/".into(), "/sign-out".into()] {
        for headers in elsewhere {
            assert_eq!(member.call("POST", &path, headers, "text=Hi").await.status, 403, "{path} {headers:?}");
        }
    }
    let stranger = Visitor::stranger(&app);
    assert_eq!(stranger.call("POST", "/sign-in", elsewhere[2], format!("key={KEY}")).await.status, 403);
    let headers = [("origin", &*app.url), ("authorization", &bearer)];
    assert_eq!(stranger.call("POST", &own("/messages"), &headers, "text=Hi").await.status, 401);
    assert_eq!(turn.messages(&app).await.len(), 2);
}

#[tokio::test]
async fn a_one_time_link_is_spent_by_its_button_alone() {
    let (_model, mut app) = plain_app().await;
    let turn = finished(&app, json!({})).await;
    let (link, visitor) = (app.cli(&["invite", "Ana Lima"]).await, Visitor::stranger(&app));
    visitor.open(visitor.get(turn.field("shareUrl")).await.header("location")).await;
    for _ in 0..2 {
        assert_has(visitor.open(&link).await, "Welcome, Ana Lima");
    }
    assert!(!visitor.is_let_in("/").await);
    assert_eq!(visitor.post(&link, &[]).await.header("location"), turn.field("shareUrl"));
    assert_eq!(Visitor::stranger(&app).post(&link, &[]).await.status, 410);
    assert_lacks(app.cli(&["people", "list"]).await, "never");

    app.set("ERRAND_PUBLIC_URL", "https://errand.test");
    app.restart().await;
    assert_has(visitor.open("/").await, "Ana Lima");
    let absolute = app.cli(&["invite", "ana lima"]).await;
    let second = Visitor::stranger(&app).post(absolute.strip_prefix("https://errand.test").unwrap(), &[]).await;
    assert!(second.header("set-cookie").ends_with("; Secure"));
    assert_eq!(app.cli(&["people"]).await.lines().count(), 2);
    assert_lacks(app.log(), "/invite/");
}

#[tokio::test]
async fn a_first_start_shows_a_link_beside_its_key() {
    let mut app = App::without_model(&[("ERRAND_API_KEY", "")]).await;
    let link = find_all(&app.logged("/invite/").await, r"(http://\S+/invite/\w+)").remove(0);
    let visitor = Visitor::stranger(&app);
    visitor.post(link.strip_prefix(&app.url).unwrap(), &[]).await;
    assert_has(visitor.open("/").await, "No sessions yet");
    let refused = visitor.post("/", &[("text", "Say hello")]).await;
    assert_eq!(refused.status, 503);
    assert_has(refused.text(), "Say hello</textarea>");
    app.restart().await;
    assert_eq!(app.log().matches("/invite/").count(), 1);
}

#[tokio::test]
async fn revoking_ends_sign_ins_and_their_streams() {
    let (_model, mut app) = plain_app().await;
    let turn = finished(&app, json!({})).await;
    let page = turn.field("shareUrl");
    let by_key = Visitor::with_key(&app, &app.cli(&["keys", "create", "laptop"]).await).await;
    let (person, other, operator) =
        (invited(&app, "Ana").await, invited(&app, "Bo").await, Visitor::member(&app).await);
    let (unused, streams) = (app.cli(&["invite", "Ana"]).await, [by_key.follow(page).await, person.follow(page).await]);

    app.cli(&["keys", "revoke", "laptop"]).await;
    app.cli(&["people", "revoke", "ANA"]).await;
    assert!(!by_key.is_let_in(page).await && !person.is_let_in(page).await);
    assert_eq!(person.post(&unused, &[]).await.status, 410);
    for stream in streams {
        assert_eq!(stream.rest().await.last().unwrap().kind, "reload");
    }

    assert!(operator.is_let_in(page).await);
    app.set("ERRAND_API_KEY", "another-key-0123456789");
    app.restart().await;
    assert!(!operator.is_let_in(page).await && other.is_let_in(page).await);
}

#[tokio::test]
async fn guessing_keys_is_limited_and_a_link_still_works() {
    let (_model, app) = plain_app().await;
    let api_only = app.cli(&["keys", "create", "backend", "--api-only"]).await;
    for _ in 0..12 {
        Visitor::member(&app).await;
    }
    let visitor = Visitor::stranger(&app);
    assert_eq!(visitor.post("/sign-in", &[("key", &api_only)]).await.status, 403);
    for _ in 1..10 {
        assert_eq!(visitor.post("/sign-in", &[("key", "guess")]).await.status, 401);
    }
    let limited = visitor.post("/sign-in", &[("key", KEY)]).await;
    assert_eq!((limited.status, limited.header("retry-after")), (429, "60"));
    assert!(invited(&app, "Ana").await.is_let_in("/").await);
}

#[tokio::test]
async fn one_visitors_guesses_hold_up_no_other_behind_a_proxy() {
    let (_model, app) = plain_app().await;
    let made = app.cli(&["keys", "create", "laptop"]).await;
    let sign_in = async |forwarded: &str, key: &str| {
        let headers = [("x-forwarded-for", forwarded), ("content-type", "application/x-www-form-urlencoded")];
        Visitor::stranger(&app).call("POST", "/sign-in", &headers, format!("key={key}")).await.status
    };
    for claimed in 0..10 {
        assert_eq!(sign_in(&format!("198.51.100.{claimed}, 192.0.2.1"), "guess").await, 401);
    }
    assert_eq!(sign_in("192.0.2.2", KEY).await, 303);
    // Where visitors do share an address, a key that Errand made still gets in.
    for (key, status) in [(&*made, 303), ("guess", 429), (KEY, 429)] {
        assert_eq!(sign_in("192.0.2.1", key).await, status);
    }
}

#[tokio::test]
async fn scripts_and_styles_are_small_and_all_our_own() {
    let (_model, app) = plain_app().await;
    let visitor = Visitor::member(&app).await;
    let mut bytes = 0;
    for address in find_all(&visitor.open("/").await, r#"<(?:script|link)[^>]* (?:src|href)="([^"]*)""#) {
        assert!(address.starts_with("/static/"), "{address}");
        bytes += visitor.open(&address).await.len();
    }
    assert!((10_000..60_000).contains(&bytes), "{bytes}");
}
