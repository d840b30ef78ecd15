//! Saved tasks, batches and schedules, through the real binary.

mod exports;
mod paging;
mod people;
mod read_back;
mod recipes;
mod reuse;
mod running;
mod schedules;
mod secrets;
mod sheets;
mod tasks;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::http::StatusCode;
use axum::response::Html;
use regex::Regex;
use serde_json::{Value, json};

use crate::standin::{Dialect, Kind, Reply, Seen, StandIn};
use crate::support::{App, Site, eventually};

/// A site with a page `/N` for each product, which costs 1000 + N until a test says otherwise.
pub struct Shop {
    pub site: Site,
    pages: Arc<Mutex<HashMap<String, (u16, String)>>>,
}

impl Shop {
    pub async fn open() -> Self {
        let pages = Arc::<Mutex<HashMap<String, (u16, String)>>>::default();
        let served = pages.clone();
        let site = Site::start(move |hit| {
            let usual = || (200, Self::page(1000 + hit.path[1..].parse().unwrap_or(0)));
            let (status, html) = served.lock().unwrap().get(&hit.path).cloned().unwrap_or_else(usual);
            std::future::ready((StatusCode::from_u16(status).unwrap(), Html(html)))
        });
        Self { site: site.await, pages }
    }

    pub fn page(price: u32) -> String {
        format!("<!doctype html><title>Plans</title><h1>Plans</h1><p>Team costs <b id=price>{price}</b> a year</p>")
    }

    pub fn serve(&self, product: u32, status: u16, html: &str) {
        self.pages.lock().unwrap().insert(format!("/{product}"), (status, html.into()));
    }

    pub fn set_price(&self, product: u32, price: u32) {
        self.serve(product, 200, &Self::page(price));
    }

    pub fn url(&self, product: u32) -> String {
        format!("{}/{product}", self.site.url)
    }

    pub fn inputs(&self, count: u32) -> Value {
        (0..count).map(|n| json!({"key": format!("p{n}"), "targetUrl": self.url(n)})).collect()
    }
}

/// The price on the newest page that the model was shown.
pub fn price_in(seen: &Seen) -> Option<u32> {
    let (pattern, text) = (Regex::new(r"Team costs\D{1,24}(\d+)").unwrap(), seen.body.to_string());
    pattern.captures_iter(&text).last().map(|found| found[1].parse().unwrap())
}

/// What a model does with [`price_task`]: it reads the page unless it has been shown it, and gives the price or null.
pub fn read_price(seen: &Seen) -> Reply {
    let url = Regex::new(r"http://127\.0\.0\.1:\d+/\d+")
        .unwrap()
        .find(&seen.body.to_string())
        .map(|url| url.as_str().to_owned());
    match (seen.kind, price_in(seen)) {
        (Kind::Structured, price) => Reply::json(json!({"price": price})),
        (_, None) if seen.results.is_empty() && url.is_some() => Reply::call("fetch_url", json!({"url": url})),
        _ => Reply::text("Done."),
    }
}

/// With no browser, which is slow to start and which only recipes need.
pub fn price_task(more: Value) -> Value {
    let schema =
        json!({"type": "object", "properties": {"price": {"type": ["number", "null"]}}, "required": ["price"]});
    with(json!({"prompt": "Give the Team price.", "outputSchema": schema, "capabilities": {"browser": false}}), more)
}

pub fn with(mut fields: Value, more: Value) -> Value {
    fields.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    fields
}

pub async fn pricing() -> (StandIn, App, Shop) {
    let model = StandIn::scripted(Dialect::Chat, read_price).await;
    let app = App::start(&model).await;
    (model, app, Shop::open().await)
}

pub async fn save(app: &App, name: &str, task: Value) -> Value {
    app.call("PUT", &format!("/api/tasks/{name}"), task.to_string()).await.expect(200)
}

/// `/api/batches/ID`.
pub struct Batch(pub String);

impl Batch {
    pub async fn start(app: &App, request: Value) -> Self {
        Self(app.post("/api/batches", request).await.expect(201)["statusUrl"].as_str().unwrap().into())
    }

    /// Runs a batch to its end, and returns its results.
    pub async fn run(app: &App, request: Value) -> Value {
        let batch = Self::start(app, request).await;
        batch.end(app).await;
        batch.results(app, "").await
    }

    pub async fn end(&self, app: &App) -> Value {
        eventually(async || Some(app.get(&self.0).await).filter(|status| status["status"] == "completed")).await
    }

    pub async fn results(&self, app: &App, query: &str) -> Value {
        app.get(&format!("{}/results?{query}", self.0)).await["results"].take()
    }

    pub async fn download(&self, app: &App, query: &str) -> Vec<u8> {
        let response = app.call("GET", &format!("{}/results?{query}", self.0), "").await;
        assert_eq!(response.status, 200, "{}", response.text());
        response.bytes
    }
}

/// The first sheet's cells as text, after checking that none is a formula.
pub fn sheet(bytes: Vec<u8>) -> Vec<Vec<String>> {
    use calamine::Reader;
    let mut workbook = calamine::Xlsx::new(std::io::Cursor::new(bytes)).unwrap();
    assert!(workbook.worksheet_formula("Results").unwrap().used_cells().next().is_none());
    workbook
        .worksheet_range("Results")
        .unwrap()
        .rows()
        .map(|row| row.iter().map(ToString::to_string).collect())
        .collect()
}
