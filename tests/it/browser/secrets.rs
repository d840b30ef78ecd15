//! Signing in through a form with the session's `secrets`.

use serde_json::{Value, json};

use super::{Site, execute, look, outputs, server};
use crate::standin::{Dialect, Reply, StandIn};
use crate::support::{App, assert_has, assert_lacks};

const PASSWORD: &str = "s3same & \"open\" | 42";
const FORM: &str =
    "<form action=/echo><input id=pass name=pass type=password><input id=plain><button>Go</button></form>
    <iframe src={{partner}}/login></iframe><iframe srcdoc='<input>' sandbox></iframe>";

fn session(site: &Site, path: &str) -> Value {
    let origins = [&site.origin];
    let secrets = json!({"password": {"value": PASSWORD, "origins": origins}, "code": {"totp": "jbsw y3dp ehpk 3pxp", "origins": origins}});
    json!({"targetUrl": site.url(path), "secrets": secrets})
}

#[tokio::test]
async fn a_secret_is_typed_at_its_origins_alone_and_never_comes_back() {
    let site = Site::start().await;
    site.add("/form", FORM);
    let steps = vec![
        execute("await page.fill('#plain', secret('password')); return [...await page.inputValue('#plain')].join(' ')"),
        execute("return [...await page.evaluate(() => plain.value)].join(' ')"),
        Reply::call("dom_query", json!({"selector": "#plain"})),
        Reply::call("save_cleaned_html", json!({"path": "form.html"})),
        execute("await page.frames()[1].fill('[type=password]', secret('password'))"),
        execute("await page.frames()[2].fill('input', secret('password'))"),
        execute("await page.fill('#plain', secret('other'))"),
        execute("await page.keyboard.type(`${secret('password')}`)"),
        execute(
            "await page.fill('#pass', secret('password')); await page.click('button'); return [...page.url()].join(' ')",
        ),
    ];
    let (app, model) = server(&site, steps, &[]).await;
    let turn = app.create(session(&site, "/form")).await;
    let told = outputs(&app, &turn).await;
    [0, 1, 8].iter().for_each(|&call| assert_has(&told[call], "[ r e d a c t e d ]"));
    assert_has(&told[0], "(textbox e2 filled)");
    assert_has(&told[4], &format!("is typed only at {}, and this field is at {}", site.origin, site.partner));
    assert_has(&told[5], "is typed only at");
    assert_has(&told[6], "[\"password\",\"code\"]");
    assert_has(&told[7], "A secret is not text");

    let sent = site.visits().into_iter().find(|visit| visit.path == "/echo").unwrap();
    assert_eq!(url::form_urlencoded::parse(sent.query.as_bytes()).next().unwrap().1, PASSWORD);
    let request = model.requests().last().unwrap().body.to_string();
    assert_has(&request, "secret('password')");
    let saved = app.call("GET", &format!("{}/files/form.html", turn.path), "").await.text();
    let everything = format!("{request} {saved} {} {}", app.log(), turn.get(&app, "").await);
    ["s3same", "jbsw", "JBSW"].iter().for_each(|secret| assert_lacks(&everything, secret));
}

#[tokio::test]
async fn a_one_time_code_goes_into_one_field_or_a_box_for_each_digit() {
    let site = Site::start().await;
    let boxes = "<input maxlength=1 name=d oninput=nextElementSibling.focus()>".repeat(6);
    site.add("/code", &format!("<form action=/echo><input id=code name=code>{boxes}<button>Go</button></form>"));
    let code = "await page.fill('#code', secret('code')); await page.fill('[name=d]', secret('code')); await page.click('button')";
    let (app, _model) = server(&site, vec![execute(code)], &[]).await;
    let now = || std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let began = now();
    outputs(&app, &app.create(session(&site, "/code")).await).await;
    let secret = errand::session::FormSecret { origins: Vec::new(), totp: true, value: "JBSWY3DPEHPK3PXP".into() };
    let valid = |code: &str| {
        (began..=now()).any(|time| secrecy::ExposeSecret::expose_secret(&secret.text_at(time).unwrap()) == code)
    };
    let sent = site.visits().into_iter().find(|visit| visit.path == "/echo").unwrap().query;
    let (whole, digits) = sent.trim_start_matches("code=").split_once('&').unwrap();
    assert!(valid(whole) && valid(&digits.replace(['d', '=', '&'], "")), "{sent}");
}

#[tokio::test]
async fn a_sign_in_clears_the_warning_only_if_it_works() {
    let site = Site::start().await;
    site.add("/inside", "<h1>Dashboard</h1>");
    site.add(
        "/elsewhere",
        "<form action=/inside><input type=password><button>Go</button></form><a href=/inside>Help</a>",
    );
    site.add("/wrong", "<form><input type=password><button>Go</button></form>");
    site.add("/app", "<input type=password><button onclick='document.body.innerHTML = `Dashboard`'>Go</button>");
    let sign_in = "await page.fill('input', secret('password')); await page.click('button')";
    let cases = [
        ("/redirect?/elsewhere", sign_in, None),
        ("/app", sign_in, None),
        ("/wrong", sign_in, Some("target_blocked")),
        ("/elsewhere", "await page.click('a')", Some("target_blocked")),
    ];
    let steps = cases.iter().flat_map(|(_, code, _)| [look(), execute(code), Reply::text("Done.")]).collect();
    let (app, _model) = server(&site, steps, &[]).await;
    for (path, _, warning) in cases {
        let turn = app.create(session(&site, path)).await;
        assert_has(&outputs(&app, &turn).await[0], "sign in with the browser");
        assert_eq!(turn.status(&app).await["warnings"][0]["code"].as_str(), warning, "{path}");
    }
}

#[tokio::test]
async fn a_sub_agent_inherits_the_secrets_across_a_restart() {
    let site = Site::start().await;
    site.add("/form", FORM);
    let model = StandIn::start(Dialect::Chat, |seen| match (seen.offers("submit_result"), seen.results.len()) {
        (true, 0) => execute("await page.fill('#pass', secret('password')); await page.click('button')"),
        (true, _) => Reply::call("submit_result", json!({"result": "Signed in."})),
        _ if seen.user_texts.len() == 1 => Reply::text("Ready."),
        (_, 0) => Reply::call("spawn_agents", json!({"agents": [{"objective": "Sign in.", "browser": "own"}]})),
        (_, 1) => Reply::call("wait_for_agents", json!({})),
        _ => Reply::text("Done."),
    })
    .await;
    let mut app = App::with(&model, &[("ERRAND_ALLOW_PRIVATE", &site.allowance())]).await;
    let mut fields = session(&site, "/form");
    fields["subAgents"] = true.into();
    let turn = app.create(fields).await;
    turn.end(&app).await;
    app.signal(rustix::process::Signal::KILL).await;
    app.launch().await;
    turn.send(&app, "Go.").await.end(&app).await;
    assert!(site.visits().iter().any(|visit| visit.query.starts_with("pass=s3same")));
}
