//! What a person does on a session's page.

use askama::Template;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Redirect, Response};
use secrecy::ExposeSecret;

use super::form::{Form, LargeForm};
use super::list::Filters;
use super::reply::{PageResult, explain, large_page, page, refusal};
use super::session::SessionPage;
use super::visit::Visit;
use super::{Editor, EditorState, assets, format};
use crate::service::request::SendMessage;
use crate::service::{Error, NewLink};
use crate::session::{DeliveryId, InputId, SessionId, Source};
use crate::store::{Link, LinkRole};

/// Brings open pages up to date, and sends a browser without script back to its own.
pub fn done(editor: &Editor, visit: &Visit) -> Response {
    let _ = editor.changes.send(visit.session.key);
    Redirect::to(&visit.path()).into_response()
}

pub async fn send(State(editor): EditorState, visit: Visit, LargeForm(mut form): LargeForm) -> PageResult {
    let request = SendMessage {
        text: Some(form.get("option").unwrap_or(form.raw("text")).into()),
        input_id: form.get("inputId").map(|id| InputId(id.into())),
        idempotency_key: form.get("idempotencyKey").map(Into::into),
        files: Some(form.take_files()),
        user_id: Some(visit.viewer.name().into()),
        source: Some(Source::Web),
        ..SendMessage::default()
    };
    let sent = editor.service.send(visit.viewer.sender()?, visit.session.id.clone(), request).await;
    let Err(error) = sent else { return Ok(done(&editor, &visit)) };
    let problem = match &error {
        Error::Invalid(fields) if fields.iter().any(|field| field.path == "text") => "Write a message first.".into(),
        error => explain(error),
    };
    let again = SessionPage::load(visit, Filters::default(), None).await?;
    Ok(refusal(&error, large_page(again.with_draft(form.raw("text"), problem)).await?))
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
    let session = visit.session.key;
    let published = visit.service.read(move |db| db.count_published(session)).await?;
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
    let seconds = form.get("expiresInSeconds").map(str::parse).transpose();
    let new = NewLink {
        role: (form.get("role") == Some("join")).then_some(LinkRole::Join),
        name: form.get("name").map(Into::into),
        expires_in_seconds: seconds.map_err(|error| Error::invalid("expiresInSeconds", error))?,
    };
    let (link, path) = visit.service.make_link(&visit.session, visit.viewer.member()?.holder, new).await?;
    let public = visit.service.settings.public_url.as_ref().map(|url| url.origin().ascii_serialization());
    let origin = public.as_deref().or_else(|| headers.get(header::ORIGIN)?.to_str().ok()).unwrap_or_default();
    Ok(page(&LinkPage { link, address: format!("{origin}{}", path.expose_secret()), back: visit.path() }))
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
