use rmcp::ServiceError;
use rmcp::model::ErrorData;
use rmcp::service::ClientInitializeError;
use rmcp::transport::DynamicTransportError;
use rmcp::transport::streamable_http_client::StreamableHttpError;
use serde_json::Value;

use crate::net;
use crate::net::http::StatusCode;

/// May quote the server, so it is redacted before anyone sees it.
#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error(transparent)]
    Net(#[from] net::Error),
    #[error("the server answered {status}{}{text}", if text.is_empty() { "" } else { ": " })]
    Status { status: StatusCode, text: String },
    #[error("the server reported error {code}: {message}")]
    Rpc { code: i32, message: String },
    #[error("the server speaks MCP version \"{0}\", which Errand does not")]
    Version(String),
    /// The server did not take the request, so a new session may send it again.
    #[error("the server has forgotten the session")]
    SessionLost,
    #[error("the connection ended before the answer came, so the outcome is unknown")]
    Interrupted,
    #[error("{0}")]
    Protocol(String),
}

/// The code of an error of our own that reaches rmcp as a JSON-RPC message, its only way to fail an open stream.
pub(super) const OWN_CODE: i32 = i32::MIN;

/// A JSON-RPC error's message, and its data, which often names the argument at fault.
pub(super) fn describe(message: &str, data: Option<&Value>) -> String {
    data.filter(|data| !data.is_null()).map_or_else(|| message.into(), |data| format!("{message} {data}"))
}

impl Error {
    /// Recognises a forgotten session in a refusal. The protocol says 404, but the reference server, and the many
    /// modelled on it, say 400.
    pub fn or_session_lost(self) -> Self {
        let blames_session = |text: String| text.contains("session") || text.contains("not initialized");
        match &self {
            Self::Status { status: StatusCode::NOT_FOUND, .. } => Self::SessionLost,
            Self::Status { status: StatusCode::BAD_REQUEST, text } if blames_session(text.to_lowercase()) => {
                Self::SessionLost
            }
            _ => self,
        }
    }
}

impl From<ErrorData> for Error {
    fn from(ErrorData { code, message, data, .. }: ErrorData) -> Self {
        match code.0 {
            OWN_CODE => Self::Protocol(message.into()),
            code => Self::Rpc { code, message: describe(&message, data.as_ref()) },
        }
    }
}

/// Recovers the error that one of our two transports gave.
impl From<DynamicTransportError> for Error {
    fn from(failure: DynamicTransportError) -> Self {
        match failure.error.downcast().map(|error| *error) {
            Ok(StreamableHttpError::Client(ours)) => ours,
            _ => Self::Interrupted,
        }
    }
}

impl From<ServiceError> for Error {
    fn from(error: ServiceError) -> Self {
        match error {
            ServiceError::McpError(error) => error.into(),
            ServiceError::TransportSend(error) => error.into(),
            ServiceError::TransportClosed => Self::Interrupted,
            error => Self::Protocol(error.to_string()),
        }
    }
}

impl From<ClientInitializeError> for Error {
    fn from(error: ClientInitializeError) -> Self {
        match error {
            ClientInitializeError::JsonRpcError(error) => error.into(),
            ClientInitializeError::TransportError { error, .. } => error.into(),
            ClientInitializeError::NoCompatibleProtocolVersion { server_supported, .. } => {
                Self::Version(server_supported.first().map(ToString::to_string).unwrap_or_default())
            }
            error => Self::Protocol(error.to_string()),
        }
    }
}
