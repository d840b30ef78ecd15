//! The browser over a session's life, through the binary: walls, credentials, losses and crashes.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use rustix::process::{Pid, Signal, kill_process};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::json;

use super::processes::{Process, all_ended, descendants};
use super::site::{COOKIE, PASSWORD, TOKEN};
use super::{Site, execute, outputs, server, until};
use crate::standin::{Gate, Reply};
use crate::support::{App, assert_has, assert_lacks};

fn processes_of(app: &App) -> Vec<Process> {
    descendants(app.pid().as_raw_nonzero().get())
}

fn heading() -> Reply {
    Reply::call("dom_query", json!({"selector": "h1"}))
}

#[tokio::test]
async fn a_target_that_was_not_read_is_a_warning() {
    let (site, forbidden) = (Site::start().await, Site::start().await);
    site.add("/challenge", "<title>Just a moment...</title>Checking your browser");
    site.add("/modal", "<h1>Welcome</h1><dialog><input type=password></dialog>");
    let cases = [
        (site.url("/redirect?/login"), Some("target_blocked"), "a sign-in form"),
        (site.url("/challenge"), Some("target_blocked"), "a bot challenge"),
        (site.url("/status/404"), Some("target_unreachable"), "HTTP 404"),
        (forbidden.url("/"), Some("target_unreachable"), "ERRAND_ALLOW_PRIVATE"),
        (site.url("/modal"), None, "Welcome"),
    ];
    let steps = cases.iter().flat_map(|_| [heading(), Reply::text("Done.")]).collect();
    let (app, _model) = server(&site, steps, &[]).await;
    for (target, code, told) in cases {
        let turn = app.create(json!({"targetUrl": target})).await;
        assert_has(&outputs(&app, &turn).await[0], told);
        assert_eq!(turn.status(&app).await["warnings"][0]["code"].as_str(), code, "{target}");
    }
}

#[tokio::test]
async fn a_browser_that_is_missing_or_switched_off_is_not_offered() {
    let site = Site::start().await;
    let (app, model) = server(&site, vec![Reply::text("Done.")], &[("ERRAND_CHROMIUM", "/no/such/chromium")]).await;
    let missing = app.create(json!({})).await;
    assert_has(&missing.receipt["warnings"], "browser_unavailable");
    missing.end(&app).await;
    let off = app.create(json!({"capabilities": {"browser": false}})).await;
    assert_lacks(&off.receipt["warnings"], "browser_unavailable");
    off.end(&app).await;
    assert!(model.requests().iter().all(|seen| !seen.offers("browser_execute") && seen.offers("fetch_url")));
}

#[tokio::test]
async fn a_site_behind_a_login_is_read_and_its_credentials_stay_secret() {
    let site = Site::behind_login().await;
    let steps = vec![
        heading(),
        Reply::call("capture_preview", json!({"viewport": "mobile"})),
        execute("await page.goto('/echo'); console.log(await page.content())"),
        Reply::call("save_cleaned_html", json!({"path": "echo.html"})),
    ];
    let (app, model) = server(&site, steps, &[]).await;
    let turn = app.create(json!({"targetUrl": site.url("/"), "siteAuth": site.auth()})).await;
    let told = outputs(&app, &turn).await;
    assert_has(&told[0], "Coffee worth waking for");
    assert_has(&told[1], "Bramble Coffee");
    let saved = app.call("GET", &format!("{}/files/echo.html", turn.path), "").await.text();
    assert_has(&saved, "[redacted]");
    let everything =
        format!("{} {saved} {} {:?}", model.requests().last().unwrap().body, app.log(), site.partner_visits());
    [COOKIE, PASSWORD, TOKEN, "dGVhbTpzdGFn"].iter().for_each(|secret| assert_lacks(&everything, secret));
}

#[tokio::test]
async fn the_model_is_told_of_each_way_to_lose_a_page() {
    let site = Site::start().await;
    let gates = [Gate::new(), Gate::new()];
    let steps = vec![
        execute("await page.goto('/tall')"),
        heading().held(&gates[0]),
        heading().held(&gates[1]),
        execute("await page.close()"),
        heading(),
        Reply::text("Done."),
        heading(),
        heading(),
    ];
    let (app, _model) = server(&site, steps, &[]).await;
    let turn = app.create(json!({"targetUrl": site.url("/controls")})).await;
    for (step, victim) in ["--type=renderer", "--remote-debugging-pipe"].into_iter().enumerate() {
        gates[step].reached().await;
        let mut doomed = processes_of(&app);
        doomed.retain(|process| process.arguments.contains(victim));
        doomed.iter().for_each(|process| _ = kill_process(Pid::from_raw(process.id).unwrap(), Signal::KILL));
        until(|| all_ended(&doomed)).await;
        gates[step].open();
    }
    turn.end(&app).await;
    let told = outputs(&app, &turn.send(&app, "Again.").await).await;
    assert_lacks(&told[0], "is gone");
    for (call, why) in
        [(1, "it crashed"), (2, "the browser crashed"), (4, "it crashed or was closed"), (5, "the browser is released")]
    {
        assert_has(&told[call], &format!("[Your earlier page is gone: {why}"));
        assert_has(&told[call], "Your order");
    }
    assert!(told[6].starts_with("1 match:"));
}

#[tokio::test]
async fn the_browser_and_its_profile_go_with_a_killed_server() {
    let site = Site::start().await;
    let steps = vec![execute("await page.evaluate(() => fetch('/never'))"), heading()];
    let (mut app, _model) = server(&site, steps, &[]).await;
    let turn = app.create(json!({"targetUrl": site.url("/controls")})).await;
    until(|| site.visits().iter().any(|visit| visit.path == "/never")).await;
    let processes = processes_of(&app);
    // The browser's helpers have the same flag, and come and go.
    let is_browser =
        |arguments: &str| arguments.contains("--user-data-dir=/tmp/profile") && !arguments.contains("--type=");
    let browser = processes.iter().rfind(|process| is_browser(&process.arguments)).unwrap();
    // The profile is in the jail's own memory, so no cleaning up can be missed.
    let mounts = std::fs::read_to_string(format!("/proc/{}/mounts", browser.id)).unwrap_or_default();
    assert!(processes.iter().any(|process| process.arguments.contains("--type=renderer")));
    assert_has(mounts, "tmpfs /tmp tmpfs");

    app.signal(Signal::KILL).await;
    until(|| all_ended(&processes)).await;
    app.launch().await;
    let told = outputs(&app, &turn).await;
    assert_has(&told[0], "its outcome is unknown");
    assert_has(&told[1], "Your earlier page is gone");
}

#[tokio::test]
async fn a_cancel_or_a_question_gives_the_slot_to_the_next_session() {
    let site = Site::start().await;
    let ask = Reply::call("elicit_user_input", json!({"question": "Go on?"}));
    let steps = vec![execute("await page.evaluate(() => { fetch('/began'); for (;;); })"), heading(), ask, heading()];
    let (app, _model) = server(&site, steps, &[("ERRAND_MAX_BROWSERS", "1")]).await;
    let fields = json!({"targetUrl": site.url("/controls")});
    let stuck = app.create(fields.clone()).await;
    until(|| site.visits().iter().any(|visit| visit.path == "/began")).await;
    let mut asking = app.create(fields.clone()).await.stream(&app).await;
    asking.until("tool.started").await;
    stuck.cancel(&app).await;
    asking.until("input.requested").await;
    assert_has(&outputs(&app, &app.create(fields).await).await[0], "Your order");
}

/// Serves one page on `localhost` under a new authority. Returns the port and the authority's certificate.
fn private_https() -> (u16, String) {
    let mut authority = rcgen::CertificateParams::default();
    authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    authority.distinguished_name.push(rcgen::DnType::CommonName, "Office authority");
    let authority = rcgen::CertifiedIssuer::self_signed(authority, rcgen::KeyPair::generate().unwrap()).unwrap();
    let key = rcgen::KeyPair::generate().unwrap();
    let leaf = rcgen::CertificateParams::new(["localhost".into()]).unwrap().signed_by(&key, &authority).unwrap();
    #[expect(deprecated, reason = "the provider that the crate is built with")]
    let config = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config =
        config.with_single_cert(vec![leaf.der().clone()], PrivatePkcs8KeyDer::from(key.serialize_der()).into());
    let (config, listener) = (Arc::new(config.unwrap()), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for socket in listener.incoming() {
            let mut stream = StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), socket.unwrap());
            std::thread::spawn(move || {
                BufReader::new(&mut stream).lines().map_while(Result::ok).find(String::is_empty);
                stream
                    .write_all(b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Length: 12\r\n\r\n<h1>Intranet")
            });
        }
    });
    (port, authority.pem())
}

#[tokio::test]
async fn a_private_authority_is_trusted_only_through_ssl_cert_file() {
    let (site, (port, authority)) = (Site::start().await, private_https());
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("\u{feff}# Ours\r\n{}{authority}", private_https().1.replace('\n', "\r\n"))).unwrap();
    let allowed = format!("localhost:{port}");
    for (trusted, told) in [("", "SSL_CERT_FILE"), (file.path().to_str().unwrap(), "Intranet")] {
        let (app, _model) =
            server(&site, vec![heading()], &[("ERRAND_ALLOW_PRIVATE", &allowed), ("SSL_CERT_FILE", trusted)]).await;
        let turn = app.create(json!({"targetUrl": format!("https://localhost:{port}/")})).await;
        assert_has(&outputs(&app, &turn).await[0], told);
    }
}

#[tokio::test]
async fn no_tool_reads_a_canary_or_reaches_a_server_that_is_not_allowed() {
    let (site, forbidden, folder) = (Site::start().await, Site::start().await, tempfile::tempdir().unwrap());
    // Open to all, so that only the jail stands in the way.
    std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o755)).unwrap();
    let (canary, closed) = (folder.path().join("canary.txt"), &forbidden.origin);
    std::fs::write(&canary, "canary-5521").unwrap();
    let canary = canary.display();
    let shell = |command: String| Reply::call("run_shell", json!({"command": command}));
    let attempts = [
        (shell(format!("cat {canary}")), "No such file"),
        (shell(format!("ln -s {canary} link; ls -A")), "link"),
        (Reply::call("read_file", json!({"path": "link"})), "link"),
        (shell(format!("curl -sS {closed}")), "ERRAND_ALLOW_PRIVATE"),
        (shell(format!("curl -sS --noproxy '*' {closed}")), "Exit code 7"),
        (shell(format!("curl -sS {}", site.url("/widget"))), "Send message"),
        (Reply::call("capture_preview", json!({"url": format!("file://{canary}")})), "only complete http"),
        (
            execute(&format!(
                "await page.goto('{}/controls'); await page.evaluate(() => fetch('file://{canary}'))",
                site.origin
            )),
            "Failed to fetch",
        ),
        (execute(&format!("require('fs').readFileSync('{canary}')")), "not Node"),
        (execute(&format!("fetch('{closed}')")), "fetch is not defined"),
        (execute(&format!("page.evaluate(() => fetch('{closed}'))")), "A request of the page was refused"),
        (execute(&format!("page.goto('/redirect?{closed}')")), "ERRAND_ALLOW_PRIVATE"),
    ];
    let (attempts, answers): (Vec<_>, Vec<_>) = attempts.into_iter().unzip();
    let theirs =
        [Reply::call("write_file", json!({"path": "theirs.txt", "content": "canary-5521"})), Reply::text("Done.")];
    let (app, _model) = server(&site, theirs.into_iter().chain(attempts).collect(), &[]).await;
    app.create(json!({})).await.end(&app).await;
    let told = outputs(&app, &app.create(json!({})).await).await;
    assert_eq!(told.len(), answers.len());
    for (told, answer) in told.iter().zip(answers) {
        assert_has(told, answer);
        ["canary-5521", "theirs.txt"].iter().for_each(|secret| assert_lacks(told, secret));
    }
    assert!(forbidden.visits().is_empty());
}

#[tokio::test]
async fn no_native_dialog_holds_up_a_turn() {
    let site = Site::start().await;
    let steps = vec![
        execute("await page.click('#confirm'); await page.click('#guard'); return page.title()"),
        Reply::call("capture_preview", json!({"url": site.url("/controls")})),
        heading(),
    ];
    let (app, _model) = server(&site, steps, &[]).await;
    let told = outputs(&app, &app.create(json!({"targetUrl": site.url("/dialogs")})).await).await;
    assert_has(&told[0], "confirm dialog \"Delete it?\" was dismissed");
    assert_has(&told[1], "beforeunload dialog was accepted");
    assert_has(&told[2], "Your order");
}

#[tokio::test]
async fn a_capability_that_is_off_starts_nothing() {
    let site = Site::start().await;
    let gate = Gate::new();
    let shell = Reply::call("run_shell", json!({"command": "touch made"}));
    let (app, model) = server(&site, vec![heading(), shell, Reply::text("Done.").held(&gate)], &[]).await;
    let turn = app.create(json!({"targetUrl": site.url("/"), "capabilities": {"sandbox": false}})).await;
    gate.reached().await;
    assert!(processes_of(&app).is_empty());
    gate.open();
    turn.end(&app).await;
    let results = turn.parts(&app, "tool-result").await;
    assert!(results.len() == 2 && results.iter().all(|result| result["isError"] == true), "{results:?}");
    assert!(model.requests().iter().all(|seen| !seen.offers("dom_query") && !seen.offers("run_shell")));
}
