//! Errand as an MCP server. It keeps no state of its own: a call starts or follows a turn, which outlives the call.

mod tasks;
mod tools;
mod waiting;

use std::sync::Arc;

use axum::http::request::Parts;
use axum::routing::MethodRouter;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler};

use crate::service::{Caller, Error, Sender, Service};
use crate::session::Origin;

const MAX_BODY_BYTES: usize = 8 << 20;
const INSTRUCTIONS: &str = "Errand is an agent that browses, reads documents and runs tools. Work can take minutes, and goes \
    on whether or not you wait. When a call says that it is still running, call get_result; do not start it again.";

pub fn route(service: Arc<Service>) -> MethodRouter<Arc<Service>> {
    // Any host may be named, since a page that rebinds its name to this server still has no key.
    let config = StreamableHttpServerConfig::default()
        .disable_allowed_hosts()
        .with_allowed_origins([&service.settings.origin])
        .with_legacy_session_mode(false)
        .with_max_request_body_bytes(MAX_BODY_BYTES);
    let check = axum::middleware::from_fn_with_state(service.clone(), super::auth::require_key);
    let handler = move || Ok(McpHandler(service.clone()));
    let server = StreamableHttpService::new(handler, Arc::new(NeverSessionManager::default()), config);
    axum::routing::any_service(server).layer(check)
}

struct McpHandler(Arc<Service>);

/// One call of a tool.
struct Invocation<'a> {
    service: &'a Arc<Service>,
    sender: Sender,
    traceparent: Option<String>,
    context: &'a RequestContext<RoleServer>,
}

impl ServerHandler for McpHandler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("errand", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let saved =
            self.0.task_signatures().await.map_err(|error| ErrorData::internal_error(error.to_string(), None))?;
        let general = tools::general();
        let saved: Vec<_> = saved
            .into_iter()
            .filter(|task| general.iter().all(|tool| tool.name != task.name))
            .map(tasks::tool)
            .collect();
        Ok(ListToolsResult::with_all_items([general, saved].concat()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let http = context.extensions.get::<Parts>();
        let caller = http.and_then(|http| http.extensions.get::<Caller>().cloned());
        let caller = caller.ok_or_else(|| ErrorData::internal_error(Error::Unauthorized.to_string(), None))?;
        let header = || http?.headers.get("traceparent")?.to_str().ok();
        let traceparent = context.meta.get("traceparent").and_then(|it| it.as_str()).or_else(header).map(Into::into);
        let sender = Sender::new(caller, Origin::External);
        let invocation = Invocation { service: &self.0, sender, traceparent, context: &context };
        match invocation.run(&request.name, request.arguments.unwrap_or_default()).await {
            Ok(result) => Ok(result.into()),
            Err(Error::NotFound(tools::TOOL)) => Err(ErrorData::invalid_params("there is no such tool", None)),
            // As a result, so that the calling model reads it and can correct itself.
            Err(error) => Ok(CallToolResult::error(vec![ContentBlock::text(error.to_string())]).into()),
        }
    }
}
