//! The browser tools against Playwright, then under a crowd: `cargo bench --bench browser`.
//! `-- playwright` or `-- crowd` runs one half. The first needs Node and npm.

#![allow(dead_code, unused_imports, reason = "the tests' support code, of which this uses a part")]

#[path = "../it/browser/processes.rs"]
mod processes;
#[path = "../it/schema"]
mod schema {
    pub mod subset;
}
#[path = "../site/mod.rs"]
mod site;
#[path = "../it/standin/mod.rs"]
mod standin;
#[path = "../it/support/mod.rs"]
mod support;

use std::process::{ExitCode, Stdio};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;

use self::site::Site;
use self::standin::{Dialect, Reply, StandIn};
use self::support::{App, Turn, eventually};

const PLAYWRIGHT: &str = "playwright-core@1.64.1";
const WARM_UP_ROUNDS: usize = 3;
const ROUNDS: usize = 25;
const SESSIONS: usize = 200;
const LONGEST_WAIT: Duration = Duration::from_secs(900);
/// Lets one side's closing page go before the other side is timed.
const LULL: Duration = Duration::from_millis(150);

#[tokio::main]
async fn main() -> ExitCode {
    let site = Site::start().await;
    let model = StandIn::start(Dialect::Chat, |seen| match seen.results.len() {
        0 => Reply::call("dom_query", json!({"selector": "h1", "styles": ["color"]})),
        1 => Reply::call("capture_preview", json!({})),
        _ => Reply::text("Done."),
    })
    .await;
    let app = App::with(&model, &[("ERRAND_ALLOW_PRIVATE", &site.allowance())]).await;
    let skipped = |other: &str| std::env::args().any(|argument| argument == other);
    let keeps_up = skipped("crowd") || against_playwright(&app, &site).await;
    if !skipped("playwright") {
        crowd(&app, &site).await;
    }
    if keeps_up { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// The milliseconds that a finished turn's two calls took. Both must have worked.
async fn time_in_tools(app: &App, turn: &Turn) -> f64 {
    let results = turn.parts(app, "tool-result").await;
    support::assert_has(&results[0]["output"], "1 match:");
    assert_eq!(results[1]["images"].as_array().map(Vec::len), Some(1), "{}", results[1]);
    results.iter().map(|result| result["durationMs"].as_f64().unwrap()).sum()
}

/// Each page's name and path.
fn pages(site: &Site) -> [(&'static str, &'static str); 4] {
    let mut article = String::from("<!doctype html><link rel=stylesheet href=/article.css><h1>A year of beans</h1>");
    for n in 0..24 {
        let shape = format!("<circle cx='100' cy='60' r='{}' fill='peru'/>", 30 + n);
        site.add(&format!("/{n}.svg"), &format!("<svg xmlns='http://www.w3.org/2000/svg'>{shape}</svg>"));
        article += &format!("<h2>Week {n}</h2><img src=/{n}.svg><p>{}", "The roast came out well. ".repeat(40));
    }
    site.add("/article", &article);
    site.add("/article.css", "body { max-width: 50em; margin: auto; font: 18px/1.6 serif } img { float: right }");
    site.add(
        "/orders",
        "<!doctype html><body><script type=module>
         const get = async (path) => (await fetch(path)).json();
         const [plans, reviews] = [await get('/api/plans'), await get('/api/reviews')];
         const row = (_, n) => `<tr><td>${n}<td>${plans[n % 2].name}<td>${reviews[n % 2]}`;
         document.body.innerHTML = `<h1>Orders</h1><table>${Array.from({ length: 300 }, row).join('')}</table>`;
         </script>",
    );
    [
        ("static page", "/controls"),
        ("scripted page with a cross-site frame", "/"),
        ("article with 24 pictures", "/article"),
        ("table rendered from two requests in a row", "/orders"),
    ]
}

async fn against_playwright(app: &App, site: &Site) -> bool {
    let packages = concat!(env!("CARGO_TARGET_TMPDIR"), "/playwright");
    let install = ["install", "--silent", "--no-audit", "--no-fund", "--prefix", packages, PLAYWRIGHT];
    assert!(Command::new("npm").args(install).status().await.unwrap().success());
    let mut node = Command::new("node");
    node.args([concat!(env!("CARGO_MANIFEST_DIR"), "/tests/bench/browser.mjs"), packages]);
    node.arg(which::which("chromium-headless-shell").unwrap()).arg(&site.origin);
    let mut node = node.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut jobs, mut answers) = (node.stdin.take().unwrap(), BufReader::new(node.stdout.take().unwrap()).lines());
    let mut playwright = async move |job: &str| {
        jobs.write_all(format!("{job}\n").as_bytes()).await.unwrap();
        serde_json::from_str::<Value>(&answers.next_line().await.unwrap().unwrap()).unwrap()
    };

    println!("Open, query and screenshot in a new context; medians of {ROUNDS} alternating rounds, {PLAYWRIGHT}");
    let mut keeps_up = true;
    for (name, path) in pages(site) {
        let mut times = [Vec::new(), Vec::new()];
        for _ in 0..WARM_UP_ROUNDS + ROUNDS {
            let turn = app.create(json!({"targetUrl": site.url(path)})).await;
            turn.end(app).await;
            times[0].push(time_in_tools(app, &turn).await);
            tokio::time::sleep(LULL).await;
            times[1].push(playwright(path).await.as_f64().unwrap());
            tokio::time::sleep(LULL).await;
        }
        let [ours, theirs] =
            times.map(|mut times| *times[WARM_UP_ROUNDS..].select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1);
        println!("  {name}: Errand {ours:.0} ms, Playwright {theirs:.0} ms");
        keeps_up &= ours <= theirs;
    }
    let differences = playwright("habits").await;
    println!("Cases of the tests' script habits that fail in Playwright itself: {differences:#}");
    drop(playwright);
    node.wait().await.unwrap();
    keeps_up && differences == json!([])
}

async fn crowd(app: &App, site: &Site) {
    let browser = || processes::descendants(app.pid().as_raw_nonzero().get());
    let started = Instant::now();
    let turns = join_all((0..SESSIONS).map(|_| app.create(json!({"targetUrl": site.url("/")})))).await;
    let mut seen = Vec::new();
    let (mut most_processes, mut most_memory) = (0, 0);
    for turn in &turns {
        // A session at the back of the queue can wait longer than the tests' event streams do.
        while turn.request_status(app).await["status"] != "completed" {
            assert!(started.elapsed() < LONGEST_WAIT, "{} never finished", turn.session_id);
            let now = browser();
            most_processes = most_processes.max(now.len());
            most_memory = most_memory.max(now.iter().filter_map(|process| proportional_kib(process.id)).sum());
            seen.extend(now);
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
    let took = started.elapsed();
    for turn in &turns {
        assert_eq!(turn.end(app).await["outcome"], "succeeded");
        time_in_tools(app, turn).await;
    }
    println!("{SESSIONS} browsing sessions sent at once all finished in {took:.1?}");
    println!("  the browser was seen with up to {most_processes} processes and {} MiB (PSS)", most_memory >> 10);
    let idle = Instant::now();
    eventually(async || (browser().is_empty() && processes::all_ended(&seen)).then_some(())).await;
    println!("  {:.0?} later no process was left, nor the jail whose memory held the profile", idle.elapsed());
}

fn proportional_kib(process: i32) -> Option<u64> {
    let memory = std::fs::read_to_string(format!("/proc/{process}/smaps_rollup")).ok()?;
    memory.lines().find_map(|line| line.strip_prefix("Pss:"))?.trim_end_matches("kB").trim().parse().ok()
}
