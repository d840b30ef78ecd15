//! The JSON and SSE routes. Each handler parses, calls the service and renders.

mod approvals;
mod auth;
mod batches;
mod bulk;
pub mod connections;
mod deliveries;
mod files;
mod links;
mod mcp;
mod metrics;
mod openapi;
mod published;
mod reply;
mod routes;
mod sessions;
mod stream;
mod tasks;
mod turns;
mod variants;

use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::Serialize;

use self::reply::{JsonReply, error_reply};
use self::routes::ApiRouter;
use crate::service::{Error, Result, Service};
use crate::session::variant::PUBLISHED;
use crate::tools::Hosting;

type ApiState = axum::extract::State<Arc<Service>>;

#[rustfmt::skip]
fn routes(service: Arc<Service>) -> ApiRouter {
    ApiRouter::default()
        .post("/api/session", "createSession", "Create a session and start its first turn", turns::create)
        .get("/api/sessions", "listSessions", "List sessions, newest first", sessions::list)
        .get("/api/sessions/{sessionId}", "getSession", "Read the profile, without secrets", sessions::profile)
        .delete("/api/sessions/{sessionId}", "deleteSession", "Cancel and erase a session", sessions::delete)
        .get("/api/sessions/{sessionId}/messages", "listMessages", "Read the transcript", sessions::messages)
        .get("/api/sessions/{sessionId}/agent/status", "getStatus", "Read the newest turn's state", turns::status)
        .post("/api/sessions/{sessionId}/agent/messages", "sendMessage", "Follow up, answer or steer", turns::send)
        .post("/api/sessions/{sessionId}/agent/cancel", "cancel", "End every open turn", turns::cancel)
        .get("/api/sessions/{sessionId}/agent/approvals",
            "listApprovals", "List the calls that needed approval, and who decided", approvals::list)
        .post("/api/sessions/{sessionId}/agent/approvals/{approvalId}",
            "decideApproval", "Approve or refuse a call", approvals::decide)
        .get("/api/sessions/{sessionId}/requests/{requestId}",
            "getRequest", "Read one request's state", turns::request_status)
        .get("/api/sessions/{sessionId}/requests/{requestId}/stream",
            "streamRequest", "Follow one request's events", stream::follow)
        .get("/api/sessions/{sessionId}/requests/{requestId}/sources",
            "listSources", "Read where each field of the value was seen", turns::sources)
        .get("/api/sessions/{sessionId}/files", "listFiles", "List the workspace", files::list)
        .get("/api/sessions/{sessionId}/files/{*path}", "getFile", "Read a file, or list a folder", files::read)
        .put("/api/sessions/{sessionId}/files/{*path}", "putFile", "Write a workspace file", files::write)
        .get("/api/sessions/{sessionId}/evidence", "listEvidence", "List what was captured", files::list_evidence)
        .get("/api/sessions/{sessionId}/evidence/{evidenceId}", "getEvidence", "Read one item", files::read_evidence)
        .get("/api/sessions/{sessionId}/variants", "listVariants", "List variants and landing pages", variants::list)
        .get("/api/sessions/{sessionId}/variants/{variantId}/script",
            "getVariantScript", "Read one version as a script", variants::script)
        .post("/api/sessions/{sessionId}/variants/{variantId}/publish",
            "publishVariant", "Publish one version", variants::publish)
        .delete("/api/sessions/{sessionId}/published/{token}",
            "withdrawPublication", "Withdraw a script or landing page", variants::withdraw)
        .post("/api/sessions/{sessionId}/published/{token}/restore",
            "restorePublication", "Undo a withdrawal", variants::restore)
        .post("/api/sessions/{sessionId}/published/{token}/live",
            "makePublicationLive", "Point a variant's lasting address at a script", variants::make_live)
        .get("/api/sessions/{sessionId}/deliveries", "listDeliveries", "List webhook attempts", deliveries::list)
        .post("/api/sessions/{sessionId}/deliveries/{deliveryId}/retry",
            "retryDelivery", "Send a dropped webhook again", deliveries::retry)
        .post("/api/deliveries/retry", "retryDeliveries", "Send all dropped webhooks again", deliveries::retry_since)
        .get("/api/sessions/{sessionId}/links", "listLinks", "List the guest links in force", links::list)
        .post("/api/sessions/{sessionId}/links", "createLink", "Make a guest link", links::create)
        .delete("/api/sessions/{sessionId}/links", "revokeLinks", "End every guest link", links::revoke_all)
        .patch("/api/sessions/{sessionId}/links/{linkId}", "changeLink", "Change a link's allowance", links::change)
        .delete("/api/sessions/{sessionId}/links/{linkId}", "revokeLink", "End one guest link", links::revoke)
        .get("/api/tasks", "listTasks", "List saved tasks, by name", tasks::list)
        .put("/api/tasks/{name}", "saveTask", "Save a task, as a new version if it has changed", tasks::save)
        .get("/api/tasks/{name}", "getTask", "Read a task, without secrets", tasks::read)
        .delete("/api/tasks/{name}", "deleteTask", "Delete a task, but not its batches", tasks::delete)
        .post("/api/tasks/{name}/pause", "pauseTask", "Pause the schedule", tasks::set_paused::<true>)
        .post("/api/tasks/{name}/resume", "resumeTask", "Resume the schedule", tasks::set_paused::<false>)
        .get("/api/tasks/{name}/history", "getHistory", "Read one key's runs, newest first", tasks::history)
        .get("/api/tasks/{name}/recipe", "getRecipe", "Read one key's recipe", tasks::recipe)
        .delete("/api/tasks/{name}/recipe", "discardRecipe", "Discard one key's recipe", tasks::discard_recipe)
        .post("/api/batches", "createBatch", "Run a task over many inputs", batches::create)
        .get("/api/batches", "listBatches", "List batches, newest first", batches::list)
        .get("/api/batches/{batchId}", "getBatch", "Read a batch's state and counts", batches::status)
        .delete("/api/batches/{batchId}", "deleteBatch", "Cancel and erase a batch and its sessions", batches::delete)
        .get("/api/batches/{batchId}/results", "listResults", "Read or download the results", batches::results)
        .post("/api/batches/{batchId}/cancel", "cancelBatch", "End every open input", batches::cancel)
        .post("/api/batches/{batchId}/retry", "retryBatch", "Run the failed inputs again", batches::retry)
        .get("/api/batches/{batchId}/deliveries", "listBatchDeliveries", "List webhook attempts", batches::deliveries)
        .get("/metrics", "getMetrics", "Read the counters and gauges", metrics::scrape)
        .with_trailing_slash("/api/sessions/{sessionId}/files/", files::list)
        .require_key(service)
        .get("/healthz", "getHealth", "Check that the server is up", health)
}

pub fn router(service: Arc<Service>, hosting: Arc<Hosting>) -> Router {
    routes(service.clone())
        .with_description("/api/openapi.json")
        .route(&format!("{PUBLISHED}{{*path}}"), axum::routing::get(published::serve).with_state(hosting))
        .route("/mcp", mcp::route(service.clone()))
        .method_not_allowed_fallback(async || {
            error_reply(StatusCode::METHOD_NOT_ALLOWED, "this address does not take that method".into())
        })
        .fallback(async || Error::NotFound("route"))
        .with_state(service)
}

#[derive(Serialize, JsonSchema)]
struct Health {
    status: &'static str,
}

async fn health() -> Result<JsonReply<Health>> {
    JsonReply::small(Health { status: "ok" })
}
