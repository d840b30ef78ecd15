//! Variants: their section of the panel, their own page, and publishing them.

use askama::Template;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Redirect, Response};

use super::badge::Badge;
use super::form::Form;
use super::reply::{PageResult, large_page};
use super::visit::Visit;
use super::{Editor, EditorState, assets, downloads, format};
use crate::service::Variants;
use crate::session::SessionId;
use crate::session::variant::{Subject, TestRun, TestStatus, Variant};
use crate::store::{self, Db};
use crate::web::{SCRIPT_TYPE, untrusted_headers};

#[derive(Template)]
#[template(path = "variants_panel.html")]
pub struct VariantsPanel {
    base: String,
    /// Each variant's newest version, and what there is to say of it.
    newest: Vec<(Variant, Vec<Badge>)>,
    sites: usize,
    tests: Option<Badge>,
}

impl VariantsPanel {
    pub fn load(db: &Db, visit: &Visit) -> store::Result<Self> {
        let session = visit.session.key;
        let (runs, publications) = (db.test_runs(session)?, db.publications(session)?);
        let published = |id| publications.iter().filter(|publication| publication.variant_id() == id).count();
        let with_badges = |variant: Variant| {
            let badges = badges(&variant, TestRun::newest(&runs, Some(variant.id)), published(Some(variant.id)));
            (variant, badges)
        };
        Ok(Self {
            base: visit.path(),
            newest: db.newest_variants(session)?.into_iter().map(with_badges).collect(),
            sites: published(None),
            tests: TestRun::newest(&runs, None).map(tests_badge),
        })
    }
}

fn badges(variant: &Variant, tests: Option<&TestRun>, publications: usize) -> Vec<Badge> {
    let check = match &variant.check {
        None => Badge { tone: "quiet", label: "Not checked" },
        Some(check) if check.passed => Badge { tone: "good", label: "Checked" },
        Some(_) => Badge { tone: "warn", label: "Has problems" },
    };
    let published = (publications > 0).then_some(Badge { tone: "accent", label: "Published" });
    [Some(check), tests.map(tests_badge), published].into_iter().flatten().collect()
}

fn tests_badge(run: &TestRun) -> Badge {
    let status = run.status();
    let label = match status {
        TestStatus::Passed => "Tests passed",
        TestStatus::Failed => "Tests failed",
        TestStatus::Unfinished => "Tests unfinished",
    };
    Badge { tone: status.tone(), label }
}

#[derive(Template)]
#[template(path = "variants.html")]
struct VariantsPage {
    visit: Visit,
    base: String,
    all: Variants,
}

pub async fn show(visit: Visit) -> PageResult {
    let all = visit.service.variants(visit.session.id.clone()).await?;
    large_page(VariantsPage { base: visit.path(), visit, all }).await
}

pub async fn download(visit: Visit, Path((_, id)): Path<(SessionId, u32)>) -> PageResult {
    let (script, name) = visit.service.variant_script(&visit.session, id).await?;
    Ok((untrusted_headers(SCRIPT_TYPE), downloads::save_as(&name), script).into_response())
}

pub async fn publish(
    State(editor): EditorState,
    visit: Visit,
    Path((_, id)): Path<(SessionId, u32)>,
    form: Form,
) -> PageResult {
    visit.viewer.member()?;
    let paths: Vec<_> = form.raw("paths").split([',', ' ', '\n']).map(String::from).collect();
    let published = visit.service.publish(&visit.session, id, &paths).await?;
    Ok(done(&editor, &visit, &format!("#{}", published.token)))
}

pub async fn withdraw(
    State(editor): EditorState,
    visit: Visit,
    Path((_, token)): Path<(SessionId, String)>,
) -> PageResult {
    visit.viewer.member()?;
    visit.service.withdraw(&visit.session, token).await?;
    Ok(done(&editor, &visit, ""))
}

fn done(editor: &Editor, visit: &Visit, fragment: &str) -> Response {
    let _ = editor.changes.send(visit.session.key);
    Redirect::to(&format!("{}/variants{fragment}", visit.path())).into_response()
}
