//! The tour of [`super::tour`], for the pages of tasks and batches.

use serde_json::json;

use super::tour::{look, look_after};
use super::{Tab, finished};
use crate::standin::{Dialect, Fault, Gate, Kind, Reply, StandIn};
use crate::support::{App, eventually};

#[tokio::test]
async fn every_page_of_tasks_fits_the_screen_and_names_its_controls() {
    let never = Gate::new();
    let model = StandIn::scripted(Dialect::Chat, move |seen| match seen.kind {
        _ if seen.mentions("Fabrikam") => Reply::fault(Fault::Invalid("the prompt was refused".into())),
        _ if seen.mentions("Tailspin") => Reply::text("Reading.").held(&never),
        Kind::Structured => Reply::json(json!({"plan": "Team", "price": 40 + seen.number})),
        _ => Reply::text("Done."),
    })
    .await;
    let app = App::start(&model).await;
    let mut tab = Tab::signed_in(&app, "/tasks").await;
    look(&mut tab, "tasks-empty", "/tasks", "Tasks").await;

    let properties = json!({"plan": {"type": "string"}, "price": {"type": "number"}});
    let schema = json!({"type": "object", "properties": properties, "required": ["plan", "price"]});
    let task = json!({"prompt": "Find the price at {{shop}}.", "outputSchema": schema});
    app.call("PUT", "/api/tasks/prices", task.to_string()).await.expect(200);
    let mut pages = Vec::new();
    for (last, ended) in [("Fabrikam", 3), ("Fabrikam", 3), ("Tailspin", 2)] {
        let inputs = ["Northwind", "Contoso", last].map(|shop| json!({"key": shop, "values": {"shop": shop}}));
        let batch = app.post("/api/batches", json!({"task": "prices", "inputs": inputs})).await.expect(201);
        eventually(async || {
            let counts = app.get(batch["statusUrl"].as_str().unwrap()).await["counts"].take();
            (counts["ready"].as_u64()? + counts["failed"].as_u64()? == ended).then_some(())
        })
        .await;
        pages.push(batch["shareUrl"].as_str().unwrap().to_owned());
    }
    let session = finished(&app, json!({"outputSchema": schema})).await;

    look(&mut tab, "tasks", "/tasks", "prices").await;
    look(&mut tab, "task", "/tasks/prices", "Start a batch").await;
    look_after(
        &mut tab,
        "task-refused",
        "/tasks/prices",
        "await page.getByRole('button', {name: 'Start a batch'}).click(); await see(/./, '.problem')",
    )
    .await;
    look(&mut tab, "batch", &pages[1], "failed again").await;
    look(&mut tab, "batch-running", &pages[2], "Cancel").await;
    look(&mut tab, "history", "/tasks/prices/history?key=Contoso", "Team").await;
    look(&mut tab, "save-as-task", &format!("{}/task", session.field("shareUrl")), "Name").await;
}
