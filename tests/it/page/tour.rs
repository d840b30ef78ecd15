//! Every state of the page at two sizes, light and dark. The pictures are left in `target/tmp/page/`, to be looked at.

use serde_json::{Value, json};

use super::visitor::find_all;
use super::{ATTACH, Tab, finished, ideas};
use crate::standin::{Dialect, Fault, Gate, Kind, Reply, Seen, StandIn};
use crate::support::{App, Site};

const PRICING: &str = "<title>Pricing</title><body style='font:18px sans-serif;text-align:center;margin:70px;background:#f6f8fc'>
    <h1 style='font-size:52px'>Plans for every team</h1><p>Monthly · Annual</p><main style='display:flex;gap:24px;margin-top:50px'>
    <script>for (const [plan, price] of [['Starter', 12], ['Team', 40], ['Business', 96]]) document.write(
    `<div style='flex:1;padding:50px;border-radius:16px;background:#fff;border:1px solid #dde'><h2>${plan}</h2><h1>$${price}</h1>
    <p style='padding:16px;border-radius:8px;background:#2563eb;color:#fff'>Start a trial</div>`)</script>";

const FINDINGS: &str = "The page has **three plans** and a billing switch. Two things stand out:\n\n\
    1. The switch starts on *monthly*, and the discount is only in `.footnote`.\n2. No plan is recommended.\n\n\
    | Plan | Monthly | Annual |\n|---|--:|--:|\n| Starter | $12 | $115 |\n| Team | $40 | $384 |";

fn plan(done: usize) -> Value {
    let titles = ["Read the pricing page", "Compare it with past winners", "Write up the ideas"];
    let status = |at: usize| ["completed", "in_progress", "pending"][(at.cmp(&done) as isize + 1) as usize];
    json!({"steps": titles.iter().enumerate().map(|(at, title)| json!({"title": title, "status": status(at)})).collect::<Value>()})
}

/// The first word of a session's prompt picks its story.
fn script(seen: &Seen, site: &str, never: &Gate) -> Reply {
    let (prompt, whole) = (seen.user_texts.concat(), seen.body.to_string());
    let story = ["Suggest", "Compare", "Make", "Extract", "Check", "Triage", "Tidy"]
        .into_iter()
        .find(|word| prompt.contains(word));
    match (story, seen.kind, seen.results.len()) {
        (None, ..) if prompt.contains("Northwind") => Reply::call("submit_result", json!({"result": "Three plans."})),
        (None, ..) => Reply::text("Still reading.").held(never),
        (Some("Suggest"), Kind::Structured, _) => Reply::value(seen.dialect, &ideas::schema(), &ideas::value()),
        (Some("Extract"), Kind::Structured, _) => Reply::json(json!({"summary": "Two invoices", "total": "about 900", "invoices": []})),
        (Some(_), Kind::Structured, _) => {
            let proof = find_all(&whole, r"(ev-[0-9a-f]{10})").pop();
            let invoice = |id, paid, sum| json!({"number": id, "customer": "Northwind Traders", "paid": paid, "amount": sum});
            let total = if prompt.contains("second look") { 1250.5 } else { 940.0 };
            let summary = format!("One invoice is overdue because the plan's price changed; see {}.", proof.unwrap());
            let invoices = [invoice("INV-2041", true, 480.0), invoice("INV-2077", false, total - 480.0)];
            Reply::json(json!({"priority": "high", "total": total, "summary": summary, "tags": ["billing", "overdue"], "invoices": invoices}))
        }
        (Some("Tidy"), ..) => Reply::text("Two drafts are older than a year, so I will remove them.")
            .and_call("run_shell", json!({"command": "rm drafts/2024-spring.html drafts/2025-launch.html"})),
        (Some("Check"), _, 0) => Reply::call("fetch_url", json!({"url": format!("{site}/down")})),
        (Some("Check"), ..) => Reply::fault(Fault::Quota),
        (Some("Extract"), ..) => Reply::text("I found two invoices, but their totals are hard to read."),
        (_, _, 0) => Reply::text("I will start with the page itself.")
            .and_call("update_plan", plan(1))
            .and_call("capture_preview", json!({"url": site}))
            .and_call("read_file", json!({"path": "winners.csv"})),
        (Some("Suggest"), _, 3) => Reply::text(FINDINGS).and_call("update_plan", plan(3)),
        (Some("Make"), ..) => Reply::call(
            "elicit_user_input",
            json!({"question": "The brand has two greens. Which should the **hero button** use?", "options": ["Forest (#166534)", "Mint (#34d399)", "Try both"]}),
        ),
        (Some("Compare"), _, 3) => Reply::text(FINDINGS).and_call(
            "spawn_agents",
            json!({"agents": [{"objective": "Read the plans of Northwind"}, {"objective": "Read the plans of Contoso"}]}),
        ),
        (Some("Compare"), ..) => Reply::call("wait_for_agents", json!({})),
        _ => Reply::text("That is all I need."),
    }
}

fn invoices_schema() -> Value {
    let (text, number) = (json!({"type": "string"}), json!({"type": "number"}));
    let invoice = json!({"type": "object", "properties": {"number": text, "customer": text, "paid": {"type": "boolean"}, "amount": number}});
    let properties = json!({
        "priority": {"enum": ["low", "high"]},
        "total": {"type": "number", "title": "Total (USD)"},
        "summary": text,
        "tags": {"type": "array", "items": text},
        "invoices": {"type": "array", "minItems": 1, "description": "Every invoice of this quarter", "items": invoice},
    });
    json!({"title": "Billing review", "type": "object", "properties": properties, "required": ["summary", "total", "invoices"]})
}

pub async fn look(tab: &mut Tab, name: &str, path: &str, text: &str) {
    look_after(tab, name, path, &format!("await see('{text}')")).await;
}

/// Fails if the page scrolls sideways, has a control that a screen reader could not name, or breaks a rule of axe-core.
pub async fn look_after(tab: &mut Tab, name: &str, path: &str, steps: &str) {
    let folder = format!("{}/page", env!("CARGO_TARGET_TMPDIR"));
    let code = format!(
        "const faults = [];
         for (const [size, width, height] of [['desktop', 1280, 860], ['phone', 390, 844]]) {{
           await page.setViewportSize({{width, height}});
           await page.goto('{path}'); {steps};
           faults.push(...await picture(`{folder}/{name}-${{size}}`));
           if (await page.evaluate(() => document.documentElement.scrollWidth > innerWidth)) faults.push(size);
           await page.evaluate(() => document.querySelectorAll('details').forEach((details) => (details.open = true)));
           if (await page.evaluate(() => document.documentElement.scrollWidth > innerWidth)) faults.push(`${{size}}, opened`);
           faults.push(...await audit());
           faults.push(...(await page.locator('body').ariaSnapshot()).match(/- (button|link|textbox|searchbox|combobox|img):?$/gm) ?? []);
         }}
         return faults"
    );
    assert_eq!(tab.run(&code).await, json!([]), "{name}");
}

#[tokio::test]
async fn every_state_fits_the_screen_and_names_its_controls() {
    let status =
        |path: &str| if path == "/down" { axum::http::StatusCode::BAD_GATEWAY } else { axum::http::StatusCode::OK };
    let site = Site::start(move |hit| std::future::ready((status(&hit.path), axum::response::Html(PRICING)))).await;
    let (url, never) = (site.url.clone(), Gate::new());
    let model =
        StandIn::scripted(Dialect::Anthropic, move |seen| script(seen, &url, &never).using(9_400, 6_000, 420)).await;
    let app = App::start(&model).await;
    look(&mut Tab::open(&app).await, "sign-in", "/sign-in", "API key").await;
    let mut tab = Tab::signed_in(&app, "/").await;
    look(&mut tab, "empty", "/", "No sessions yet").await;

    let job = |prompt: &str, mut fields: Value| {
        fields["messages"] = App::messages(prompt);
        fields["files"] = json!([{"path": "winners.csv", "text": "id,verdict\nEXP-112,won\nEXP-087,flat\n"}]);
        fields.as_object_mut().unwrap().entry("targetUrl").or_insert(format!("{}/pricing", site.url).into());
        fields
    };
    let callback = json!({"url": site.url, "secret": "whsec_0123456789abcdef", "events": ["run.completed"]});
    let tools = json!({"externalTurnExclude": ["elicit_user_input"]});
    let errored = finished(
        &app,
        job("Check the staging site for broken links", json!({"targetUrl": format!("{}/down", site.url)})),
    )
    .await;
    let failed =
        finished(&app, job("Extract the invoices from this statement", json!({"outputSchema": invoices_schema()})))
            .await;
    let changed = finished(
        &app,
        job("Triage the billing complaint", json!({"outputSchema": invoices_schema(), "userId": "support"})),
    )
    .await;
    changed.send(&app, "Take a second look at the unpaid one.").await.end(&app).await;
    let ideas = json!({"outputSchema": ideas::schema(), "callback": callback, "tools": tools});
    let ready = finished(&app, job("Suggest experiments for our pricing page, based on past winners", ideas)).await;
    let asking = app.create(job("Make the hero button green", json!({"source": "slack", "userId": "design"}))).await;
    asking.stream(&app).await.until("input.requested").await;
    let running = app.create(job("Compare our plans with those of two competitors", json!({"subAgents": true}))).await;
    running.stream(&app).await.until("agent.completed").await;
    running.send(&app, "Include their free tiers too.").await;

    let approval = app.create(job("Tidy the drafts folder", json!({"tools": {"approve": ["run_shell"]}}))).await;
    approval.stream(&app).await.until("approval.requested").await;
    let stopped = app.create(job("Tidy the rest", json!({"tools": {"approve": ["run_shell"]}}))).await;
    stopped.stream(&app).await.until("approval.requested").await;
    stopped
        .try_send(&app, json!({"text": "Keep these.", "files": [{"path": "keep.txt", "text": "a"}]}))
        .await
        .expect(202);
    stopped.cancel(&app).await;
    app.post(&format!("{}/links", ready.path), json!({"role": "join", "name": "Kim"})).await.expect(201);

    look(&mut tab, "invitation", &app.cli(&["invite", "Ana"]).await, "Welcome").await;
    look(&mut tab, "dead-link", "/guest/x", "no longer works").await;
    look(&mut tab, "variants", &format!("{}/variants", ready.field("shareUrl")), "ariant").await;
    look(&mut tab, "list", "/", "Question").await;
    let mistakes = "await page.fill('[name=targetUrl]', '/pricing'); await attach('winners.csv', 'a');
         await page.locator('.options details').evaluateAll((all) => all.forEach((details) => (details.open = true)));
         await page.fill('[name=outputSchema]', '{'); await page.fill('[name=siteHeaders]', 'x');
         await page.getByText('Start session').click(); await see('Say what')";
    look_after(&mut tab, "mistakes", "/", &format!("{ATTACH} {mistakes}")).await;
    let stale = "await page.evaluate(() => sessionStorage.setItem(`draft:${location.pathname}`,
           JSON.stringify({values: {text: 'Yes'}, tie: 'closed', lost: ['logo.png']})));
         await page.reload(); await see('a question that has closed')";
    look_after(&mut tab, "stale-draft", asking.field("shareUrl"), stale).await;
    tab.run("await page.evaluate(() => sessionStorage.clear())").await;
    let panel = "if (size === 'phone') await page.getByRole('button', {name: 'Details'}).click();
         await page.getByText('Share with a guest').click(); await page.getByText('Make a link').scrollIntoViewIfNeeded()";
    look_after(&mut tab, "panel", ready.field("shareUrl"), panel).await;
    for (name, turn, text) in [
        ("running", running, "Waiting for sub-agents"),
        ("approval", approval, "Needs approval"),
        ("stopped", stopped, "Not sent"),
        ("question", asking, "two greens"),
        ("ready", ready, "Lead with the annual discount"),
        ("changed", changed, "changes since turn 1"),
        ("failed", failed, "did not match the schema"),
        ("errored", errored, "Turn 1 errored"),
    ] {
        look(&mut tab, name, turn.field("shareUrl"), text).await;
    }
    let share = "await page.getByRole('button', {name: 'Details'}).click();
                 await page.getByText('Make a link').click(); await see('Your guest link'); return audit()";
    assert_eq!(tab.run(share).await, json!([]));
}
