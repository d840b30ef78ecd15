//! What a person does on a session's page.

use askama::Template;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Redirect, Response};
use secrecy::ExposeSecret;

use super::form::{Form, LargeForm};
use super::list::Filters;
use super::reply::{PageResult, explain, large_page, page, refusal};
use super::session::{RefusedMessage, SessionPage};
use super::visit::Visit;
use super::{Editor, EditorState, assets, format};
use crate::service::request::SendMessage;
use crate::service::{AllowanceInput, DecisionInput, Error, NewLink};
use crate::session::{ApprovalId, DeliveryId, InputId, SessionId, Source};
use crate::store::{Link, LinkRole};

/// Brings open pages up to date, and sends a browser without script back to its own.
pub fn done(editor: &Editor, visit: &Visit) -> Response {
    let _ = editor.changes.send(visit.session.key);
    Redirect::to(&visit.path()).into_response()
}

pub async fn send(State(editor): EditorState, visit: Visit, LargeForm(mut form): LargeForm) -> PageResult {
    let (sender, files) = (visit.viewer.sender()?, form.take_files());
    let missing = files.iter().map(|file| file.path.clone()).collect();
    let files = editor.service.with_free_names(Some(&visit.session), files).await?;
    let request = SendMessage {
        text: Some(form.get("option").unwrap_or(form.raw("text")).into()),
        input_id: form.get("inputId").map(|id| InputId(id.into())),
        steer: Some(form.get("steer").is_some()),
        is_follow_up: true,
        idempotency_key: form.fingerprint.clone(),
        files: Some(files),
        user_id: Some(visit.viewer.signature()),
        source: Some(Source::Web),
        ..SendMessage::default()
    };
    let Err(error) = editor.service.send(sender, visit.session.id.clone(), request).await else {
        return Ok(done(&editor, &visit));
    };
    let problem = match &error {
        Error::Invalid(fields) => Vec::from_iter(fields.iter().map(|field| match field.path.as_str() {
            "text" => "Write a message first.".into(),
            path if path.starts_with("files") => format::complaint(&field.problem),
            _ => field.to_string(),
        }))
        .join(" "),
        error => explain(error),
    };
    let mut again = SessionPage::load(visit, Filters::default(), None).await?;
    again.refused = RefusedMessage { text: form.raw("text").into(), problem, missing };
    Ok(refusal(&error, large_page(again).await?))
}

pub async fn resend(State(editor): EditorState, visit: Visit, Path((_, turn)): Path<(SessionId, u32)>) -> PageResult {
    editor.service.resend(visit.viewer.sender()?, visit.viewer.signature(), visit.session.id.clone(), turn).await?;
    Ok(done(&editor, &visit))
}

pub async fn decide(
    State(editor): EditorState,
    visit: Visit,
    Path((id, approval)): Path<(SessionId, ApprovalId)>,
    form: Form,
) -> PageResult {
    let by = visit.viewer.member()?.name.clone();
    let given = DecisionInput {
        approve: form.raw("approve").parse().map_err(|_| Error::invalid("approve", "must be true or false"))?,
        reason: form.get("reason").map(Into::into),
        user_id: None,
    };
    editor.service.decide(id, approval, by, given).await?;
    Ok(done(&editor, &visit))
}

pub async fn stop(State(editor): EditorState, visit: Visit) -> PageResult {
    if !visit.can_join() {
        return Err(Error::Forbidden("this page is read-only for you".into()).into());
    }
    editor.service.cancel(visit.session.id.clone()).await?;
    Ok(done(&editor, &visit))
}

#[derive(Template)]
#[template(path = "confirm_delete.html")]
struct ConfirmDeletePage {
    base: String,
    published: u32,
}

pub async fn delete(visit: Visit, form: Form) -> PageResult {
    visit.viewer.member()?;
    let published = visit.service.count_published(&visit.session).await?;
    if published > 0 && form.get("confirmed").is_none() {
        return Ok(page(&ConfirmDeletePage { base: visit.path(), published }));
    }
    visit.service.delete(visit.session.id.clone()).await?;
    Ok(Redirect::to("/").into_response())
}

pub async fn retry_delivery(
    State(editor): EditorState,
    visit: Visit,
    Path((id, delivery)): Path<(SessionId, DeliveryId)>,
) -> PageResult {
    visit.viewer.member()?;
    editor.service.retry_delivery(id, delivery).await?;
    Ok(done(&editor, &visit))
}

#[derive(Template)]
#[template(path = "link.html")]
struct LinkPage {
    link: Link,
    address: String,
    back: String,
}

pub async fn make_link(visit: Visit, headers: HeaderMap, form: Form) -> PageResult {
    let new = NewLink {
        role: (form.get("role") == Some("join")).then_some(LinkRole::Join),
        name: form.get("name").map(Into::into),
        files: Some(form.get("files").is_some()),
        token: form.fingerprint.clone().map(Into::into),
        expires_in_seconds: form.number("expiresInSeconds")?,
        max_turns: form.number("maxTurns")?,
        max_cost_usd: form.number("maxCostUsd")?,
    };
    let (link, path) = visit.service.make_link(&visit.session, visit.viewer.member()?.holder, new).await?;
    let public = visit.service.settings.public_url.as_ref().map(|url| url.origin().ascii_serialization());
    let origin = public.as_deref().or_else(|| headers.get(header::ORIGIN)?.to_str().ok()).unwrap_or_default();
    Ok(page(&LinkPage { link, address: format!("{origin}{}", path.expose_secret()), back: visit.path() }))
}

pub async fn change_link(
    State(editor): EditorState,
    visit: Visit,
    Path((_, link)): Path<(SessionId, String)>,
    form: Form,
) -> PageResult {
    visit.viewer.member()?;
    let allowance = AllowanceInput { max_turns: form.number("maxTurns")?, max_cost_usd: form.number("maxCostUsd")? };
    editor.service.change_link(&visit.session, link, allowance).await?;
    Ok(done(&editor, &visit))
}

pub async fn revoke_link(
    State(editor): EditorState,
    visit: Visit,
    Path((_, link)): Path<(SessionId, String)>,
) -> PageResult {
    visit.viewer.member()?;
    editor.service.revoke_links(&visit.session, Some(link)).await?;
    Ok(done(&editor, &visit))
}
