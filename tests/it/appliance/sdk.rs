//! The TypeScript SDK, as `npm pack` makes it, against the real binary.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::openapi::Description;
use super::{client, prepared, project, shell, succeeded};
use crate::standin::{Dialect, Gate, Kind, Reply, StandIn};
use crate::support::{App, soon};

/// The SDK's development tools.
fn tools() -> PathBuf {
    let script = r#"cp "$PROJECT"/packaging/sdk/package*.json .; npm ci --ignore-scripts --no-audit"#;
    prepared("sdk-tools", "packaging/sdk/package*.json", script)
}

/// A user's project, with the packed SDK and zod installed.
pub fn consumer() -> PathBuf {
    tools();
    let script = r#"
        rm -rf build node_modules ./*.tgz package*.json; mkdir build
        cp -R "$PROJECT"/packaging/sdk/src "$PROJECT"/packaging/sdk/*.json build; ln -s ../../sdk-tools/node_modules build
        (cd build; npm pack --pack-destination ..)
        echo '{"private": true}' >package.json; npm install --offline --no-audit ./errand-sdk-*.tgz
        for package in zod @types typescript; do ln -s "../../sdk-tools/node_modules/$package" node_modules; done"#;
    prepared("sdk-consumer", "packaging/sdk/*.json packaging/sdk/src/*", script)
}

#[tokio::test]
async fn the_wire_types_are_current() {
    let app = App::without_model(&[]).await;
    let Description(mut description) = Description::of(&app).await;
    let filters = description["paths"]["/api/sessions"]["get"]["parameters"].as_array().unwrap().iter();
    let filters: Value = filters.map(|filter| (filter["name"].as_str().unwrap(), filter["schema"].clone())).collect();
    description["components"]["schemas"]["ListFilters"] = json!({"type": "object", "properties": filters});
    (description["paths"], description["webhooks"]) = (json!({}), json!({}));
    fs::write(app.home.path().join("openapi.json"), description.to_string()).unwrap();
    let generator = tools().join("node_modules/.bin/openapi-typescript");
    shell(app.home.path(), &format!("'{}' openapi.json --output wire.ts", generator.display()));

    let (fresh, kept) =
        (fs::read_to_string(app.home.path().join("wire.ts")).unwrap(), project("packaging/sdk/src/wire.ts"));
    if std::env::var_os("UPDATE_SDK").is_some() {
        fs::write(&kept, &fresh).unwrap();
    }
    assert!(fs::read_to_string(kept).unwrap() == fresh, "run: UPDATE_SDK=1 cargo test --test it the_wire_types");
}

/// Acts by the words of each task. Its usual value is `word`.
pub async fn model(word: &'static str) -> StandIn {
    let never = Gate::new();
    StandIn::scripted(Dialect::Chat, move |seen| match seen.kind {
        Kind::Structured if seen.mentions("Refuse.") => Reply::refusal(),
        Kind::Structured => Reply::json(json!({"word": if seen.mentions("Again.") { "again" } else { word }})),
        _ if seen.mentions("Hang.") => Reply::text("Never sent.").held(&never),
        _ if seen.mentions("Ask.") && seen.results.is_empty() => {
            Reply::call("elicit_user_input", json!({"question": "Which?"}))
        }
        _ => Reply::text("Done: né 東京."),
    })
    .await
}

#[tokio::test]
async fn it_works_from_its_package() {
    let (home, model) = (consumer(), model("né 東京").await);
    let app = App::start(&model).await;
    fs::copy(project("tests/it/appliance/sdk.test.mjs"), home.join("sdk.test.mjs")).unwrap();
    succeeded(soon(client(&app, "node").arg(home.join("sdk.test.mjs")).output()).await.unwrap());
}
