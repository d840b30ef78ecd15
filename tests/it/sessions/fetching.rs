//! `fetch_url`, `web_search`, and being honest about the target.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{AppendHeaders, Html, IntoResponse, Redirect};
use flate2::read::{DeflateEncoder, GzEncoder, ZlibEncoder};
use serde_json::{Value, json};

use super::{each, results_of, serving};
use crate::standin::Reply;
use crate::support::{Site, assert_has, assert_lacks};

fn fetch(url: String) -> (&'static str, Value) {
    ("fetch_url", json!({"url": url}))
}

#[tokio::test]
async fn pages_come_as_markdown_in_their_charset_and_json_as_it_is() {
    let site = Site::start(async |hit| match &*hit.path {
        "/latin" => (
            [("content-type", "text/html; charset=ISO-8859-1")],
            &b"<h1>Caf\xe9</h1><script>hidden()</script><a href=/x>x</a>"[..],
        )
            .into_response(),
        "/moved" => Redirect::permanent("/json").into_response(),
        "/json" => ([("content-type", "application/json")], r#"{"a": 1.0, "b": "<i>"}"#).into_response(),
        "/deep" => Html(format!("{}bottom", "<div>".repeat(2_000))).into_response(),
        _ => Redirect::temporary("/loop").into_response(),
    })
    .await;
    let calls = ["/latin", "/moved", "/deep", "/loop"].map(|path| fetch(format!("{}{path}", site.url)));
    let results = results_of(&[], json!({}), &[&calls[..], &[fetch("file:///etc/passwd".into())]].concat()).await;
    assert_has(&results[0], "# Café");
    assert_has(&results[0], &format!("[x]({}/x)", site.url));
    assert_lacks(&results[0], "hidden");
    assert_eq!(results[1], r#"{"a": 1.0, "b": "<i>"}"#);
    assert_has(&results[2], "bottom");
    assert_has(&results[3], "redirects more than 10 times");
    assert_has(&results[4], "only http and https");
}

#[tokio::test]
async fn a_redirect_s_cookies_are_sent_on_to_its_own_site_alone() {
    let site = Site::start(async |hit| match (&*hit.path, hit.header("cookie")) {
        (_, cookie) if cookie.contains("seen=1") => cookie.to_owned().into_response(),
        _ => {
            let cookies =
                ["seen=1; Path=/", "zone=new", "other=1; Domain=shop.test", "deep=1; Path=/deep", "old=1; Max-Age=0"];
            (AppendHeaders(cookies.map(|cookie| ("set-cookie", cookie))), Redirect::temporary("/")).into_response()
        }
    })
    .await;
    let auth = json!({"siteAuth": [{"origin": site.url, "cookies": {"zone": "eu", "lang": "de"}}]});
    results_of(&[], auth, &[fetch(site.url.clone())]).await;
    let sent: Vec<_> = site.hits().iter().map(|hit| hit.header("cookie").to_owned()).collect();
    assert_eq!(sent, ["zone=eu; lang=de", "zone=new; lang=de; seen=1"]);
}

#[tokio::test]
async fn a_compressed_body_is_decoded_or_refused() {
    const BROTLI: &[u8] = b"\x1bY\x00\xf8\x1d\tvl\xca\xc6\xc4f}H\tB\x03\xd52eirJg,\x00\x0c\x05P_\t";
    fn all(mut reader: impl std::io::Read) -> Vec<u8> {
        let mut bytes = Vec::new();
        reader.read_to_end(&mut bytes).unwrap();
        bytes
    }
    let (text, level) = ("Price: 42 ".repeat(9), flate2::Compression::fast());
    let bodies = [
        ("br", BROTLI.to_vec()),
        ("Deflate", all(ZlibEncoder::new(text.as_bytes(), level))),
        ("deflate", all(DeflateEncoder::new(text.as_bytes(), level))),
        ("gzip", all(GzEncoder::new(text.as_bytes(), level))),
        ("br, gzip", all(GzEncoder::new(BROTLI, level))),
        ("utf-8", text.clone().into_bytes()),
        ("br", BROTLI[..20].to_vec()),
        ("zstd", BROTLI.to_vec()),
        ("deflate", all(ZlibEncoder::new(&vec![b'a'; 33 << 20][..], level))),
    ];
    let count = bodies.len();
    let site = Site::start(move |hit| {
        let (coding, body) = bodies[hit.path[1..].parse::<usize>().unwrap()].clone();
        std::future::ready(([("content-encoding", coding)], body))
    })
    .await;
    let calls: Vec<_> = (0..count).map(|index| fetch(format!("{}/{index}", site.url))).collect();
    let results = results_of(&[], json!({}), &calls).await;
    assert_eq!(results[..6], vec![text; 6]);
    assert_has(&results[6], "its br compression is damaged");
    assert_has(&results[7], "compressed with zstd");
    assert_has(&results[8], "The page was not read");
}

#[tokio::test]
async fn every_hop_is_guarded() {
    let private = Site::receiver().await;
    let elsewhere = private.url.clone();
    let allowed = Site::start(move |_| std::future::ready(Redirect::temporary(&elsewhere))).await;
    let allowance = format!("agent=127.0.0.1:{}, callback=127.0.0.1", allowed.port);
    let calls = [fetch(allowed.url.clone()), fetch(format!("http://localhost:{}/", private.port))];
    let results = results_of(&[("ERRAND_ALLOW_PRIVATE", &allowance)], json!({}), &calls).await;
    results.iter().for_each(|result| assert_has(result, "ERRAND_ALLOW_PRIVATE"));
    assert_eq!((allowed.hits().len(), private.hits().len()), (1, 0));
}

#[tokio::test]
async fn the_agent_never_reaches_errand_itself() {
    let model = crate::standin::StandIn::scripted(crate::standin::Dialect::Chat, |seen| match seen.results.len() {
        0 => Reply::call("fetch_url", json!({"url": seen.last_user_text()})),
        _ => Reply::text("Done."),
    })
    .await;
    let app = crate::support::App::start(&model).await;
    let turn = app.create(json!({"messages": crate::support::App::messages(&format!("{}/healthz", app.url))})).await;
    turn.end(&app).await;
    assert_eq!(turn.parts(&app, "tool-result").await[0]["isError"], true);
}

#[tokio::test]
async fn a_target_that_was_not_read_is_a_warning_everywhere() {
    let site = Site::start(async |hit| match &*hit.path {
        "/ok" | "/ok/" => Html("<h1>Pricing</h1>").into_response(),
        "/private" => Redirect::temporary("/login").into_response(),
        "/login" => Html("<form><input type=\"password\"></form>").into_response(),
        "/guarded" => (StatusCode::SERVICE_UNAVAILABLE, Html("<title>Just a moment...</title>")).into_response(),
        "/stub" => Html("<div id=root></div><script src=app.js></script>").into_response(),
        "/basic" => StatusCode::UNAUTHORIZED.into_response(),
        _ => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    })
    .await;
    let cases = [
        ("/ok", vec!["/broken", "/ok/#plans"], None, "Pricing"),
        ("/broken", vec!["/ok", "/broken"], Some("target_unreachable"), "HTTP 500"),
        ("/private", vec!["/private"], Some("target_blocked"), "a sign-in form answered"),
        ("/guarded", vec!["/guarded"], Some("target_blocked"), "a bot challenge answered"),
        ("/stub", vec!["/stub"], Some("target_unreachable"), "a stub that its scripts fill in"),
        ("/basic", vec!["/basic"], Some("target_blocked"), "asks for a sign-in"),
    ];
    let steps = |paths: &[&str]| -> Vec<_> {
        let calls = paths.iter().map(|path| Reply::call("fetch_url", json!({"url": format!("{}{path}", site.url)})));
        calls.chain([Reply::text("Done.")]).collect()
    };
    let (receiver, (model, app)) =
        (Site::receiver().await, serving(cases.iter().flat_map(|case| steps(&case.1))).await);
    for (number, (target, _, code, told)) in cases.iter().enumerate() {
        let callback = json!({"url": receiver.url, "events": ["run.completed"]});
        let turn = app.create(json!({"targetUrl": format!("{}{target}", site.url), "callback": callback, "capabilities": {"browser": false}})).await;
        let warnings = turn.end(&app).await["warnings"].take();
        assert_eq!(each(&warnings, "code"), Vec::from_iter(*code));
        assert_has(model.requests().pop().unwrap().last_result(), told);
        assert_eq!(turn.status(&app).await["warnings"], warnings);
        assert_eq!(app.get("/api/sessions").await["sessions"][0]["warnings"], warnings);
        assert_eq!(receiver.wait_for(number + 1).await[number].json()["data"]["warnings"], warnings);
    }
}

#[tokio::test]
async fn site_credentials_reach_their_origin_alone_and_never_the_model() {
    let other = Site::receiver().await;
    let elsewhere = other.url.clone();
    let site = Site::start(move |hit| {
        std::future::ready(match &*hit.path {
            "/away" => Redirect::temporary(&elsewhere).into_response(),
            _ => format!("you sent {:?} for pass&word-1", hit.headers).into_response(),
        })
    })
    .await;
    let auth = json!([{
        "origin": site.url, "basic": {"username": "ana", "password": "pass&word-1"},
        "headers": {"X-Preview": "header-secret"}, "cookies": {"sid": "cookie-secret", "consent": "true"},
    }]);
    let results =
        results_of(&[], json!({"siteAuth": auth}), &[fetch(site.url.clone()), fetch(format!("{}/away", site.url))])
            .await;
    let sent =
        |site: &Site| ["authorization", "x-preview", "cookie"].map(|name| site.hits()[0].header(name).to_owned());
    assert_eq!(sent(&site), ["Basic YW5hOnBhc3Mmd29yZC0x", "header-secret", "sid=cookie-secret; consent=true"]);
    assert_eq!(sent(&other), ["", "", ""]);
    ["YW5h", "-secret", "word-1"].iter().for_each(|secret| assert_lacks(&results[0], secret));
}

#[tokio::test]
async fn search_speaks_to_searxng_and_to_brave() {
    let service = Site::start(async |hit| match (&*hit.path, hit.header("x-subscription-token")) {
        (_, "") if !hit.header("accept").contains("text/html") => StatusCode::TOO_MANY_REQUESTS.into_response(),
        ("/searx/search?format=json&q=a+%26+b", "") => {
            Json(json!({"results": [{"title": "T", "url": "https://example.com/", "content": "S"}], "unresponsive_engines": []})).into_response()
        }
        ("/searx/search?format=json&q=none", "") => Json(json!({"results": [], "unresponsive_engines": [["bing", "timeout"]]})).into_response(),
        ("/res/v1/web/search?count=10&text_decorations=false&q=a+%26+b", "brave-key") => {
            Json(json!({"web": {"results": [{"title": "T", "url": "https://example.com/", "description": "S"}]}})).into_response()
        }
        (path, "brave-key") if path.ends_with("q=none") => Json(json!({"type": "search"})).into_response(),
        (path, _) if path.ends_with("q=limited") => StatusCode::TOO_MANY_REQUESTS.into_response(),
        _ => StatusCode::FORBIDDEN.into_response(),
    })
    .await;
    let calls = ["a & b", "none", "forbidden", "limited"].map(|query| ("web_search", json!({"query": query})));
    let guarded = ("ERRAND_ALLOW_PRIVATE", "");
    let searxng =
        results_of(&[guarded, ("ERRAND_SEARCH_URL", &format!("{}/searx/", service.url))], json!({}), &calls).await;
    let brave =
        results_of(&[guarded, ("BRAVE_API_KEY", "brave-key"), ("ERRAND_BRAVE_URL", &service.url)], json!({}), &calls)
            .await;
    assert_eq!([&searxng[0], &brave[0]], ["T\nhttps://example.com/\nS"; 2]);
    assert_has(&searxng[1], "1 of the search engines did not answer");
    assert_eq!(brave[1], "Nothing was found.");
    assert_has(&searxng[2], "search.formats");
    assert_has(&searxng[3], "pass_ip");
    assert_has(&brave[3], "search less often");
    assert_has(&results_of(&[], json!({}), &calls[..1]).await[0], "is not available");
}
