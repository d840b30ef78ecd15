//! The page: the session list at `/`, each session at `/edit/<id>`, and signing in to them.
//!
//! All HTML is made here, from `templates/`. The script only moves rendered pieces into place.

mod actions;
mod assets;
mod attempts;
mod author;
mod badge;
mod card;
mod cookies;
mod downloads;
mod form;
mod format;
mod guard;
mod list;
mod live;
mod markdown;
mod new_session;
mod panel;
mod regions;
mod reply;
mod session;
mod sign_in;
mod tasks;
mod transcript;
mod variants;
mod variants_panel;
mod visit;

use std::sync::Arc;

use axum::Router;
use axum::routing::{get, post};
use tokio::sync::broadcast;

use crate::service::Service;
use crate::store::SessionKey;

const CHANGE_BACKLOG: usize = 16;

struct Editor {
    service: Arc<Service>,
    attempts: attempts::Attempts,
    /// Tells open pages of a change that no event announces, such as a queued message.
    changes: broadcast::Sender<SessionKey>,
}

type EditorState = axum::extract::State<Arc<Editor>>;

/// Must be served with each connection's `SocketAddr`, by which sign-in attempts are counted.
pub fn router(service: Arc<Service>) -> Router {
    let editor =
        Arc::new(Editor { service, attempts: Default::default(), changes: broadcast::Sender::new(CHANGE_BACKLOG) });
    Router::new()
        .route("/", get(list::show).post(new_session::create))
        .route("/deliverables.jsonl", get(downloads::deliverables))
        .route("/sign-in", get(sign_in::form).post(sign_in::by_key))
        .route("/sign-out", post(sign_in::sign_out))
        .route("/invite/{token}", get(sign_in::invitation).post(sign_in::by_invitation))
        .route("/guest/{token}", get(sign_in::as_guest))
        .route("/edit/{id}", get(session::show))
        .route("/edit/{id}/target", get(session::open_target))
        .route("/edit/{id}/live", get(live::follow))
        .route("/edit/{id}/messages", post(actions::send))
        .route("/edit/{id}/messages/{message}", get(downloads::message))
        .route("/edit/{id}/messages/{message}/list", get(card::list::show))
        .route("/edit/{id}/messages/{message}/csv", get(card::list::csv))
        .route("/edit/{id}/evidence/{evidence}", get(downloads::evidence))
        .route("/edit/{id}/files/{*path}", get(downloads::file))
        .route("/edit/{id}/variants", get(variants::show))
        .route("/edit/{id}/variants/{variant}/script", get(variants::download))
        .route("/edit/{id}/variants/{variant}/publish", post(variants::publish))
        .route("/edit/{id}/published/{token}/{action}", post(variants::change))
        .route("/edit/{id}/approvals/{approval}", post(actions::decide))
        .route("/edit/{id}/turns/{turn}/resend", post(actions::resend))
        .route("/edit/{id}/stop", post(actions::stop))
        .route("/edit/{id}/delete", post(actions::delete))
        .route("/edit/{id}/links", post(actions::make_link))
        .route("/edit/{id}/links/{link}", post(actions::change_link))
        .route("/edit/{id}/links/{link}/revoke", post(actions::revoke_link))
        .route("/edit/{id}/deliveries/{delivery}/retry", post(actions::retry_delivery))
        .merge(tasks::routes())
        .route("/static/{name}", get(assets::serve))
        .route_layer(axum::middleware::from_fn_with_state(editor.clone(), guard::protect))
        .with_state(editor)
}
