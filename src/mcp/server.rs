//! One server's tools: connecting, listing and calling, across the loss of a session.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use indexmap::IndexMap;
use rmcp::model::{
    CallToolRequest, CallToolRequestParams, CancelledNotificationParam, ClientConfig, ClientRequest, Implementation,
    ListToolsRequest, PaginatedRequestParams, ProtocolVersion, RequestId, ServerResult, Tool,
};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, PeerRequestOptions, RunningService};
use rmcp::{RoleClient, ServiceExt};
use serde_json::{Map, Value, json};
use tokio::sync::Mutex;

use super::endpoint::Endpoint;
use super::error::Error;
use super::legacy_sse::LegacySse;
use super::{normalize, streamable};
use crate::net::Client;
use crate::session::{McpServer, McpTransport};

const MAX_TOOLS: usize = 2000;
const MAX_LISTING_BYTES: usize = 16 * 1024 * 1024;
/// How often, and after what pause, a call is repeated for a server that asks for that.
const MAX_ROUNDS: usize = 10;
const ROUND_PAUSE: Duration = Duration::from_millis(100);

/// Dropping it ends the session on the server.
type McpSession = RunningService<RoleClient, ClientConfig>;

pub(super) struct RemoteServer {
    client: Client,
    config: McpServer,
    session: Mutex<Arc<McpSession>>,
}

impl RemoteServer {
    pub async fn connect(client: &Client, config: &McpServer) -> Result<Self, Error> {
        let session = Mutex::new(Arc::new(open(client, config).boxed().await?));
        Ok(Self { client: client.clone(), config: config.clone(), session })
    }

    /// The callable tools in the server's order, and the names of those with invalid `x-mcp-header` marks.
    pub async fn list(&self) -> Result<(Vec<Tool>, Vec<String>), Error> {
        let (mut tools, mut names, mut cursors) = (IndexMap::new(), Vec::new(), HashSet::new());
        let (mut cursor, mut size) = (None, 0);
        loop {
            let request = ListToolsRequest::with_param(PaginatedRequestParams::default().with_cursor(cursor));
            let ServerResult::ListToolsResult(page) = self.request(request.into()).await? else {
                return Err(Error::Protocol("the server's answer to tools/list holds no list of tools".into()));
            };
            size += serde_json::to_vec(&page).map_or(0, |json| json.len());
            let listed = page.meta.iter().filter_map(|meta| meta.0.get(normalize::LISTED)?.as_array()).flatten();
            names.extend(listed.filter_map(Value::as_str).map(String::from));
            for tool in page.tools {
                tools.entry(tool.name.to_string()).or_insert(tool);
            }
            if tools.len() > MAX_TOOLS || size > MAX_LISTING_BYTES {
                let limits = format!("{MAX_TOOLS} tools or {} MiB", MAX_LISTING_BYTES >> 20);
                return Err(Error::Protocol(format!("the server's list of tools passes the limit of {limits}")));
            }
            cursor = page.next_cursor.filter(|next| cursors.insert(next.clone()));
            if cursor.is_none() {
                names.retain(|name| !tools.contains_key(name));
                return Ok((tools.into_values().collect(), names));
            }
        }
    }

    /// Not rmcp's `call_tool`, which refuses a whole result for one block of an unknown kind.
    pub async fn call(&self, name: &str, arguments: Map<String, Value>) -> Result<Value, Error> {
        let mut params = CallToolRequestParams::new(name.to_owned()).with_arguments(arguments);
        for _ in 0..MAX_ROUNDS {
            let result = json!(self.request(CallToolRequest::new(params.clone()).into()).await?);
            if result["resultType"] != "input_required" {
                return Ok(result);
            }
            params.request_state = result["requestState"].as_str().map(Into::into);
            if params.request_state.is_none() || result["inputRequests"].as_object().is_some_and(|it| !it.is_empty()) {
                return Err(Error::Protocol("the tool asks for input along the way, which Errand cannot give".into()));
            }
            tokio::time::sleep(ROUND_PAUSE).await;
        }
        Err(Error::Protocol(format!("the tool had no result after {MAX_ROUNDS} rounds")))
    }

    async fn request(&self, request: ClientRequest) -> Result<ServerResult, Error> {
        let lost = self.session.lock().await.clone();
        match send(&lost, request.clone()).await {
            Err(Error::SessionLost) => {}
            outcome => return outcome,
        }
        // Calls that lose the same session share its successor.
        let mut current = self.session.lock().await;
        if Arc::ptr_eq(&current, &lost) {
            *current = Arc::new(open(&self.client, &self.config).boxed().await?);
        }
        let session = current.clone();
        drop(current);
        send(&session, request).await
    }
}

/// The handshake goes first because nearly every server takes it, newer ones included. One that refuses it may speak
/// only the stateless version, or only the older transport. rmcp's futures are large enough to overflow a stack unboxed.
async fn open(client: &Client, server: &McpServer) -> Result<McpSession, Error> {
    let errand = || {
        ClientConfig::new(Default::default(), Implementation::new("errand", env!("CARGO_PKG_VERSION")))
            .with_protocol_version(ProtocolVersion::V_2025_11_25)
    };
    let endpoint = Endpoint::new(client, server)?;
    let over_sse = async { Ok(errand().serve(LegacySse::open(endpoint.clone()).await?).boxed().await?) };
    if server.transport == McpTransport::Sse {
        return over_sse.await;
    }
    let over_http =
        |lifecycle| errand().serve_with_lifecycle(streamable::transport(endpoint.clone()), lifecycle).boxed();
    let refusal = match over_http(ClientLifecycleMode::Initialize).await {
        Ok(session) => return Ok(session),
        Err(refusal) => Error::from(refusal),
    };
    let wrong_place = matches!(&refusal, Error::Status { status, .. } if matches!(status.as_u16(), 400 | 404 | 405));
    let stateless = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] };
    if (wrong_place || matches!(refusal, Error::Rpc { .. } | Error::Version(_)))
        && let Ok(session) = over_http(stateless).await
    {
        return Ok(session);
    }
    if wrong_place { over_sse.await.or(Err(refusal)) } else { Err(refusal) }
}

/// Dropping the future cancels the request on the server.
async fn send(session: &Arc<McpSession>, request: ClientRequest) -> Result<ServerResult, Error> {
    if session.is_transport_closed() {
        return Err(Error::SessionLost);
    }
    let handle = session.send_cancellable_request(request, PeerRequestOptions::no_options()).await?;
    let mut pending = PendingRequest { session, id: Some(handle.id.clone()) };
    let outcome = handle.await_response().await;
    pending.id = None;
    Ok(outcome?)
}

/// Keeps the session open until the cancellation is sent. rmcp's own guard can lose it when a turn's cancel drops both.
struct PendingRequest<'a> {
    session: &'a Arc<McpSession>,
    id: Option<RequestId>,
}

impl Drop for PendingRequest<'_> {
    fn drop(&mut self) {
        if let (Some(id), Ok(runtime)) = (self.id.take(), tokio::runtime::Handle::try_current()) {
            let session = self.session.clone();
            runtime
                .spawn(async move { session.notify_cancelled(CancelledNotificationParam::new(Some(id), None)).await });
        }
    }
}
