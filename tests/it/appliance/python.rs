//! The Python SDK, installed from the wheel that `packaging/package` makes, against the real binary.

use std::fs;

use serde_json::json;

use super::openapi::Description;
use super::sdk::model;
use super::{client, prepared, project, shell, succeeded};
use crate::standin::{Dialect, Kind, Reply, StandIn};
use crate::support::{App, Site, soon};

#[tokio::test]
async fn the_wire_types_are_current() {
    let script = r#"python3 -m venv .; bin/pip install -q -r "$PROJECT"/packaging/sdk-python/requirements.txt"#;
    let python = prepared("python-generator", "packaging/sdk-python/requirements.txt", script).join("bin/python");
    let app = App::without_model(&[]).await;
    fs::write(app.home.path().join("openapi.json"), Description::of(&app).await.0.to_string()).unwrap();
    shell(
        app.home.path(),
        &format!(r#"'{}' "$PROJECT"/packaging/sdk-python/generate.py openapi.json ."#, python.display()),
    );
    for name in ["wire.py", "_sync.py"] {
        let (fresh, kept) =
            (fs::read(app.home.path().join(name)).unwrap(), project("packaging/sdk-python/errand").join(name));
        if std::env::var_os("UPDATE_SDK").is_some() {
            fs::write(&kept, &fresh).unwrap();
        }
        assert!(fs::read(kept).unwrap() == fresh, "run: UPDATE_SDK=1 cargo test --test it the_wire_types");
    }
}

/// A user's environment, with the wheel and mypy installed.
pub fn consumer() -> std::path::PathBuf {
    let script = r#"
        rm -rf dist; DIST=dist "$PROJECT"/packaging/package wheel
        python3 -m venv .; bin/pip uninstall -qy errand-sdk; bin/pip install -q dist/*.whl "$(grep mypy "$PROJECT"/.ci/requirements.txt)""#;
    prepared("python-consumer", "packaging/sdk-python/*.toml packaging/sdk-python/errand/*.py", script)
}

#[tokio::test]
async fn it_works_from_its_wheel() {
    let (home, model) = (consumer(), model("né 東京\u{2028}").await);
    let app = App::start(&model).await;
    let mut tests = client(&app, home.join("bin/python"));
    succeeded(soon(tests.arg(project("tests/it/appliance/sdk_test.py")).output()).await.unwrap());
}

#[tokio::test]
async fn the_manuals_first_example_runs_and_is_typed() {
    let page = fs::read_to_string(project("docs/sdk-python.md")).unwrap();
    let example = page.split("```python\n").nth(1).unwrap().split("```").next().unwrap();
    let (home, value) = (consumer(), json!({"plans": ["Free", "Team"]}));
    let model = StandIn::scripted(Dialect::Chat, move |seen| match seen.kind {
        Kind::Structured => Reply::json(value.clone()),
        _ => Reply::text("Done."),
    })
    .await;
    let (app, site) = (App::start(&model).await, Site::receiver().await);
    let example = example.replace("https://example.com", &site.url);
    fs::write(app.home.path().join("example.py"), &example).unwrap();
    let printed = succeeded(soon(client(&app, home.join("bin/python")).arg("example.py").output()).await.unwrap());
    assert_eq!(printed, "['Free', 'Team']\n");

    let wrong = format!("{example}pricing.planz\nErrand().run('Go.', Pricing, target='x')\n");
    fs::write(app.home.path().join("wrong.py"), wrong).unwrap();
    let checked = client(&app, home.join("bin/mypy"))
        .arg("--strict")
        .arg("--cache-dir")
        .arg(home.join("cache"))
        .arg("wrong.py")
        .output()
        .await;
    let report = String::from_utf8(checked.unwrap().stdout).unwrap();
    assert!(
        report.contains(r#""Pricing" has no attribute "planz""#) && report.contains(r#"argument "target""#),
        "{report}"
    );
    assert!(report.contains("Found 2 errors"), "{report}");
}
