//! Tasks and batches from the page and from a shell.

use serde_json::{Value, json};

use super::{Batch, Shop, price_task, pricing, read_price, save};
use crate::page::tab::Tab;
use crate::page::visitor::{Visitor, text_of};
use crate::standin::{Dialect, Fault, Gate, Reply, StandIn};
use crate::support::{App, assert_has, assert_lacks};

#[tokio::test]
async fn a_session_becomes_a_task_and_a_list_becomes_a_table_with_its_changes() {
    let (_model, app, shop) = pricing().await;
    let login = json!([{"origin": shop.site.url, "headers": {"x-token": "hush-site-71ab"}}]);
    let session = app
        .create(price_task(
            json!({"targetUrl": shop.url(0), "siteAuth": login, "files": [{"path": "a.txt", "text": "a"}]}),
        ))
        .await;
    session.end(&app).await;
    let (member, form) = (Visitor::member(&app).await, format!("/edit/{}/task", session.session_id));
    assert_has(member.open(&form).await, "Do the task.");
    let fields = [("name", "prices"), ("prompt", "Price {{plan}}."), ("reuse", "never")];
    assert_eq!(member.post(&form, &fields).await.header("location"), "/tasks/prices");
    assert_has(member.post(&form, &fields).await.text(), "There is a task of that name already.");

    assert_eq!(app.get("/api/tasks/prices").await["filePaths"], json!(["a.txt"]));
    let refused =
        member.post("/tasks/prices", &[("list", &format!("url,plan\n{},a\n\nnonsense,b", shop.url(1)))]).await;
    assert_has(refused.text(), "ow 4, targetUrl: must be a full");
    let list = format!("\u{feff}Key;URL;Plan\r\n<b>one</b>;{};Team\r\ntwo;{};Team\r\n", shop.url(1), shop.url(2));
    let mut page = String::new();
    for price in [1001, 1500] {
        shop.set_price(1, price);
        page = member.upload("/tasks/prices", "", "pages.csv", list.as_bytes()).await.header("location").into();
        Batch(format!("/api{page}")).end(&app).await;
    }
    assert_eq!(shop.site.hits().pop().unwrap().header("x-token"), "hush-site-71ab");
    let html = member.open(&format!("{page}?changed=true")).await;
    assert_lacks(&html, "<b>one");
    assert_has(text_of(&html), "was 1001");
    assert_lacks(&html, ">1002");
    let history = text_of(&member.open("/tasks/prices/history?key=%3Cb%3Eone%3C/b%3E").await);
    assert!(history.contains("1500") && history.matches("1001").count() == 2, "{history}");
    assert_has(member.open(&format!("{page}/results?format=csv&q=two")).await, "two,ready,false,1002");
    assert_has(text_of(&member.open("/tasks").await), "1 changed");

    let stranger = Visitor::stranger(&app);
    for path in ["/tasks", "/tasks/prices", "/tasks/prices/history?key=two", &form, &page, &format!("{page}/results")] {
        assert!(stranger.get(path).await.header("location").starts_with("/sign-in"), "{path}");
    }
    assert_eq!(stranger.post(&format!("{page}/delete"), &[]).await.status, 401);
}

#[tokio::test]
async fn the_table_fills_in_while_it_is_open() {
    let gate = Gate::new();
    let held = gate.clone();
    let model = StandIn::scripted(Dialect::Chat, move |seen| read_price(seen).held(&held)).await;
    let (app, shop) = (App::start(&model).await, Shop::open().await);
    save(&app, "t", price_task(json!({}))).await;
    let mut tab = Tab::signed_in(&app, "/tasks/t").await;
    let paste = format!("await page.getByLabel('Addresses').fill('{}');", shop.url(3));
    tab.run(&format!(
        "{paste} await page.getByRole('button', {{name: 'Start a batch'}}).click(); await see('Running 1')"
    ))
    .await;
    gate.open();
    tab.run("await see('1003'); await see('Ready 1')").await;
}

#[tokio::test]
async fn the_command_writes_what_is_ready_and_fails_naming_what_is_not() {
    let model = StandIn::scripted(Dialect::Chat, |seen| match seen.mentions("Greet Bo.") {
        true => Reply::fault(Fault::Invalid("no".into())),
        false => Reply::text("Hello."),
    })
    .await;
    let app = App::start(&model).await;
    app.cli(&["tasks", "save", "greet", "--prompt", "Greet {{name}}."]).await;
    assert_has(app.cli(&["tasks", "list"]).await, "no schedule");
    std::fs::write(app.home.path().join("people.csv"), "Name\r\nAna\r\nBo\r\n").unwrap();
    for (out, why) in [("out.pdf", "--out must end in"), ("missing/out.csv", "cannot write")] {
        let refused = app.try_cli(&["batch", "run", "greet", "--inputs", "people.csv", "--out", out]).await;
        assert_has(String::from_utf8_lossy(&refused.stderr), why);
    }
    assert_eq!(app.get("/api/batches").await["batches"], json!([]));
    let output = app.try_cli(&["batch", "run", "greet", "--inputs", "people.csv"]).await;
    let first: Value = serde_json::from_str(String::from_utf8_lossy(&output.stdout).lines().next().unwrap()).unwrap();
    assert_eq!((&first["key"], &first["reply"], output.status.code()), (&json!("Ana"), &json!("Hello."), Some(1)));
    assert_has(String::from_utf8_lossy(&output.stderr), "\nBo: ");
    assert_has(app.cli(&["batch", "list", "greet"]).await, "1 of 2 ready, 0 changed, 1 failed");
}
