//! The programs in `docs/examples/` run as they are written.

use std::fs;

use axum::response::Html;
use serde_json::{Value, json};

use super::{client, project, shell, succeeded};
use crate::standin::{Dialect, Kind, Reply, StandIn};
use crate::support::{App, Site, soon};

fn plans() -> Value {
    json!([{"name": "Team", "monthlyUsd": 12.5}, {"name": "Enterprise", "monthlyUsd": null}])
}

/// A server whose model fetches the target and then gives [`plans`].
async fn stage() -> (App, StandIn, Site) {
    let site = Site::start(async |_| Html("<h1>Plans</h1>")).await;
    let url = site.url.clone();
    let model = StandIn::scripted(Dialect::Chat, move |seen| match seen.kind {
        Kind::Structured => Reply::json(json!({"plans": plans()})),
        _ if seen.results.is_empty() => Reply::call("fetch_url", json!({"url": format!("{url}/pricing")})),
        _ => Reply::text("Done."),
    })
    .await;
    (App::start(&model).await, model, site)
}

fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[tokio::test]
async fn curl() {
    let (app, _model, site) = stage().await;
    let run = client(&app, project("docs/examples/session.sh")).arg(format!("{}/pricing", site.url)).output();
    assert_eq!(json(&succeeded(soon(run).await.unwrap())), json!({"plans": plans()}));
}

#[tokio::test]
async fn typescript() {
    let home = super::sdk::consumer();
    fs::copy(project("docs/examples/session.mts"), home.join("session.mts")).unwrap();
    shell(
        &home,
        "node node_modules/typescript/bin/tsc --strict --skipLibCheck --module nodenext --types node session.mts",
    );
    let (app, _model, site) = stage().await;
    let run = client(&app, "node").arg(home.join("session.mjs")).arg(format!("{}/pricing", site.url)).output();
    assert_eq!(json(&succeeded(soon(run).await.unwrap())), json!({"plans": plans()}));
}
