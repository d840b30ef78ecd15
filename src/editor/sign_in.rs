//! The ways in: an API key, a one-time link, a guest link. And the way out.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use askama::Template;
use axum::extract::{ConnectInfo, Path, RawQuery, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use percent_encoding::percent_decode_str;
use secrecy::{ExposeSecret, SecretString};

use super::form::{Form, parameter};
use super::reply::{PageResult, ProblemPage, explain, page, refusal};
use super::{EditorState, assets, attempts, cookies, format};
use crate::service::access::SIGN_IN_LIFETIME;
use crate::service::keys::Hash;
use crate::service::{Error, Service};

const NEXT_LIFETIME: Duration = Duration::from_secs(3600);
/// A guest's cookie outlives its link, so that the sign-in page can say what happened.
const GUEST_COOKIE_GRACE: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignInPage<'a> {
    next: &'a str,
    /// Why the reader is here, if they were let in before.
    notice: &'a str,
    problem: &'a str,
}

#[derive(Template)]
#[template(path = "invitation.html")]
struct InvitationPage<'a> {
    name: &'a str,
    token: &'a str,
}

/// Only a path on this server: browsers read `//host` and `/\host` as another one.
fn destination(asked: Option<&str>) -> &str {
    let is_plain = |path: &str| path.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    asked.filter(|path| path.starts_with('/') && !path.starts_with("//") && is_plain(path)).unwrap_or("/")
}

fn enter(service: &Service, token: &SecretString, next: &str) -> Response {
    (cookies::set(service, cookies::SIGN_IN, token.expose_secret(), SIGN_IN_LIFETIME), Redirect::to(next))
        .into_response()
}

async fn why_here(service: &Service, headers: &HeaderMap, next: &str) -> &'static str {
    let credentials = cookies::credentials(headers);
    if credentials.sign_in.as_ref().is_some_and(|token| !token.expose_secret().is_empty())
        && matches!(service.member(&credentials).await, Err(Error::Unauthorized))
    {
        return "Your sign-in has ended: it expired, or was revoked.";
    }
    for token in credentials.links.iter().filter(|_| next.starts_with("/edit/")) {
        if matches!(service.open_link(token).await, Ok(None)) {
            return "Your guest link has expired or was revoked. Ask whoever sent it for a new one.";
        }
    }
    ""
}

pub async fn form(State(editor): EditorState, RawQuery(query): RawQuery, headers: HeaderMap) -> Response {
    let asked = parameter(query.as_deref(), "next");
    let next = destination(asked.as_deref());
    let notice = why_here(&editor.service, &headers, next).await;
    let remember =
        (next != "/").then(|| cookies::set(&editor.service, cookies::NEXT, &format::url_path(next), NEXT_LIFETIME));
    (remember, page(&SignInPage { next, notice, problem: "" })).into_response()
}

pub async fn by_key(
    State(editor): EditorState,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    headers: HeaderMap,
    form: Form,
) -> Response {
    let (next, key) = (destination(form.get("next")), Hash::of(form.raw("key")));
    let visitor = attempts::visitor(peer.ip(), &headers);
    let signed_in = match editor.attempts.begin(visitor, Instant::now()) {
        Ok(()) => editor.service.sign_in(key).await.inspect(|_| editor.attempts.succeed(visitor)),
        // Nobody can guess a key that Errand made, so its holder need not wait for others at the same address.
        Err(limit) => match editor.service.authenticate(key).await {
            Ok(caller) if caller.key_id.is_some() => editor.service.sign_in(key).await,
            _ => Err(limit),
        },
    };
    match signed_in {
        Ok(token) => enter(&editor.service, &token, next),
        Err(error @ Error::Unauthorized) => {
            refusal(&error, page(&SignInPage { next, notice: "", problem: "That is not a valid key." }))
        }
        Err(error) => refusal(&error, page(&SignInPage { next, notice: "", problem: &explain(&error) })),
    }
}

fn dead_link(message: &str) -> Response {
    (StatusCode::GONE, page(&ProblemPage { title: "This link no longer works", message })).into_response()
}

fn dead_invitation() -> Response {
    dead_link("A sign-in link works once, and for a limited time. Ask whoever sent it for a new one.")
}

/// Spends nothing, since chat programs fetch the links that they are sent.
pub async fn invitation(State(editor): EditorState, Path(token): Path<String>) -> PageResult {
    let person = editor.service.invited(Hash::of(&token)).await?;
    Ok(person.map_or_else(dead_invitation, |person| page(&InvitationPage { name: &person.name, token: token.trim() })))
}

pub async fn by_invitation(
    State(editor): EditorState,
    Path(token): Path<String>,
    headers: HeaderMap,
    form: Form,
) -> PageResult {
    let asked = cookies::get(&headers, cookies::NEXT).map(|next| percent_decode_str(next).decode_utf8_lossy());
    let token = editor.service.accept_invitation(Hash::of(&token), form.fingerprint).await?;
    Ok(token.map_or_else(dead_invitation, |token| enter(&editor.service, &token, destination(asked.as_deref()))))
}

/// Moves the link's token into a cookie, so that the address bar holds no secret.
pub async fn as_guest(State(editor): EditorState, Path(token): Path<String>) -> PageResult {
    let Some((link, session)) = editor.service.open_link(&token.as_str().into()).await? else {
        return Ok(dead_link("It has expired or was revoked. Ask whoever sent it for a new one."));
    };
    let name = format!("{}{session}", cookies::GUEST);
    let cookie = cookies::set(&editor.service, &name, token.trim(), link.expires_at.from_now() + GUEST_COOKIE_GRACE);
    Ok((cookie, Redirect::to(&format!("/edit/{session}"))).into_response())
}

pub async fn sign_out(State(editor): EditorState, headers: HeaderMap) -> PageResult {
    if let Some(token) = cookies::credentials(&headers).sign_in {
        editor.service.sign_out(&token).await?;
    }
    Ok((cookies::set(&editor.service, cookies::SIGN_IN, "", Duration::ZERO), Redirect::to("/sign-in")).into_response())
}
