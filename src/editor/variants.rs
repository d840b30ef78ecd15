//! A session's page of variants, and publishing them.

use askama::Template;
use axum::extract::{Path, RawQuery, State};
use axum::response::{IntoResponse, Redirect, Response};
use sha2::{Digest, Sha256};

use super::form::{Form, parameter};
use super::reply::{PageResult, explain, large_page, refusal};
use super::variants_panel::{VariantOwner, badges};
use super::visit::Visit;
use super::{Editor, EditorState, assets, downloads, format};
use crate::service::{Error, Published, Variants};
use crate::session::SessionId;
use crate::session::variant::{Subject, split_paths};
use crate::web::{SCRIPT_TYPE, untrusted_headers};

#[derive(Template)]
#[template(path = "variants.html")]
struct VariantsPage {
    visit: Visit,
    base: String,
    all: Variants,
    sub_agents: Vec<VariantOwner>,
    refused: Option<RefusedPaths>,
}

/// What was typed beside a version, and why it was not taken.
struct RefusedPaths {
    variant_id: u32,
    typed: String,
    problem: String,
}

impl VariantsPage {
    async fn render_for(visit: Visit, refused: Option<RefusedPaths>) -> PageResult {
        let (all, viewer) = (visit.service.variants(visit.session.id.clone()).await?, visit.clone());
        let sub_agents = visit.service.read(move |db| VariantOwner::sub_agents(db, &viewer)).await?;
        large_page(Self { base: visit.path(), visit, all, sub_agents, refused }).await
    }

    /// Changes when the page's content does, which is when an open page replaces it.
    fn revision(&self) -> String {
        let summaries = self.sub_agents.iter().flat_map(|owner| &owner.variants);
        let others: Vec<_> = summaries.map(|summary| (summary.newest.id, &summary.note)).collect();
        let sites: Vec<_> = self.sub_agents.iter().map(|owner| owner.sites).collect();
        hex::encode(&Sha256::digest(serde_json::json!([self.all, others, sites]).to_string())[..8])
    }

    fn refused_at(&self, variant_id: &u32) -> Option<&RefusedPaths> {
        self.refused.as_ref().filter(|refused| refused.variant_id == *variant_id)
    }

    fn is_live(&self, published: &Published) -> bool {
        let mut live = self.all.variants.iter().filter_map(|named| named.lasting.as_ref()?.live.as_ref());
        live.any(|release| release.token == published.token)
    }

    /// The withdrawn publications of a version or, with no id, the withdrawn landing pages.
    fn withdrawn(&self, variant_id: Option<&u32>) -> Vec<&Published> {
        self.all.withdrawn.iter().filter(|published| published.subject.variant_id().as_ref() == variant_id).collect()
    }
}

pub async fn show(visit: Visit) -> PageResult {
    VariantsPage::render_for(visit, None).await
}

pub async fn download(visit: Visit, Path((_, id)): Path<(SessionId, u32)>, RawQuery(query): RawQuery) -> PageResult {
    let typed = parameter(query.as_deref(), "paths").unwrap_or_default();
    match visit.service.variant_script(&visit.session, id, &split_paths(&typed)).await {
        Ok((script, name)) => Ok((untrusted_headers(SCRIPT_TYPE), downloads::save_as(&name), script).into_response()),
        Err(error) => refuse(visit, id, typed, error).await,
    }
}

pub async fn publish(
    State(editor): EditorState,
    visit: Visit,
    Path((_, id)): Path<(SessionId, u32)>,
    form: Form,
) -> PageResult {
    visit.viewer.member()?;
    match visit.service.publish(&visit.session, id, &split_paths(form.raw("paths"))).await {
        Ok(published) => Ok(done(&editor, &visit, &format!("#{}", published.token))),
        Err(error) => refuse(visit, id, form.raw("paths").into(), error).await,
    }
}

/// Shows the page again, with the problem beside what was typed.
async fn refuse(visit: Visit, variant_id: u32, typed: String, error: Error) -> PageResult {
    let problem = match &error {
        Error::Invalid(fields) => fields.iter().map(|field| format::sentence(&field.problem)).collect(),
        Error::Conflict(_) => explain(&error),
        _ => return Err(error.into()),
    };
    Ok(refusal(&error, VariantsPage::render_for(visit, Some(RefusedPaths { variant_id, typed, problem })).await?))
}

pub async fn change(
    State(editor): EditorState,
    visit: Visit,
    Path((_, token, action)): Path<(SessionId, String, String)>,
) -> PageResult {
    visit.viewer.member()?;
    match action.as_str() {
        "withdraw" => visit.service.withdraw(&visit.session, token).await?,
        "restore" => visit.service.restore(&visit.session, token).await?,
        "live" => visit.service.make_live(&visit.session, token).await?,
        _ => return Err(Error::NotFound("page").into()),
    }
    Ok(done(&editor, &visit, ""))
}

fn done(editor: &Editor, visit: &Visit, fragment: &str) -> Response {
    for session in [visit.session.key, visit.session.root] {
        let _ = editor.changes.send(session);
    }
    Redirect::to(&format!("{}/variants{fragment}", visit.path())).into_response()
}
