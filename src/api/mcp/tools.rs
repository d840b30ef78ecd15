//! The tools that the MCP server offers.

use std::sync::Arc;

use rmcp::model::{CallToolResult, JsonObject, Tool, ToolAnnotations};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Invocation;
use super::waiting::{TurnReport, WaitSeconds};
use crate::service::request::{CreateSession, MessageInput, SendMessage};
use crate::service::{Error, ListQuery, Result};
use crate::session::{InputId, RequestId, SessionId};

pub const TOOL: &str = "tool";
const LISTED_SESSIONS: &str = "20";

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct StartSession {
    /// The task, with all that the agent needs to know.
    prompt: String,
    /// The page that the task is about.
    target_url: Option<String>,
    /// A JSON Schema with an object at its root. The result then has a `value` that matches it.
    output_schema: Option<JsonObject>,
    /// A repeat with the same key joins the first session, and starts nothing.
    idempotency_key: Option<String>,
    #[serde(default)]
    wait_seconds: WaitSeconds,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct FollowUp {
    session_id: SessionId,
    text: String,
    /// The question that this answers.
    input_id: Option<InputId>,
    /// A repeat with the same key joins the first, and starts nothing.
    idempotency_key: Option<String>,
    #[serde(default)]
    wait_seconds: WaitSeconds,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct GetResult {
    session_id: SessionId,
    /// By default, the session's newest.
    request_id: Option<RequestId>,
    #[serde(default)]
    wait_seconds: WaitSeconds,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct CancelSession {
    session_id: SessionId,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ListSessions {
    /// Words of the prompt or of the target's address.
    query: Option<String>,
}

pub fn general() -> Vec<Tool> {
    let reporting = |tool: Tool| tool.with_raw_output_schema(schema::<TurnReport>());
    let reading = |tool: Tool| tool.with_annotations(ToolAnnotations::new().read_only(true));
    vec![
        reporting(Tool::new(
            "start_session",
            "Gives Errand a task, and waits for its result.",
            schema::<StartSession>(),
        )),
        reporting(Tool::new("send_message", "Follows up in a session, or answers its question.", schema::<FollowUp>())),
        reading(reporting(Tool::new(
            "get_result",
            "Waits for a session's result, or reads it again.",
            schema::<GetResult>(),
        ))),
        reading(Tool::new(
            "list_sessions",
            "Lists the newest sessions, such as one whose call timed out.",
            schema::<ListSessions>(),
        )),
        Tool::new("cancel_session", "Stops a session's work.", schema::<CancelSession>()),
    ]
}

pub fn schema<T: JsonSchema>() -> Arc<JsonObject> {
    let settings = SchemaSettings::draft2020_12().with(|it| (it.inline_subschemas, it.meta_schema) = (true, None));
    let mut schema = std::mem::take(settings.into_generator().into_root_schema_for::<T>().ensure_object());
    schema.shift_remove("title");
    Arc::new(schema)
}

pub fn parse<T: DeserializeOwned>(arguments: impl Into<Value>) -> Result<T> {
    serde_path_to_error::deserialize(arguments.into()).map_err(|error| match error.path().to_string() {
        path if path == "." => Error::invalid("arguments", error.inner()),
        path => Error::invalid(&path, error.inner()),
    })
}

impl Invocation<'_> {
    pub async fn run(&self, name: &str, arguments: JsonObject) -> Result<CallToolResult> {
        let (service, sender, traceparent) = (self.service, self.sender.clone(), self.traceparent.clone());
        let result = match name {
            "start_session" => {
                let StartSession { prompt, target_url, output_schema, idempotency_key, wait_seconds } =
                    parse(arguments)?;
                let (messages, output_schema) = (vec![MessageInput::user(prompt)], output_schema.map(Value::Object));
                let request = CreateSession {
                    messages,
                    target_url,
                    output_schema,
                    idempotency_key,
                    traceparent,
                    ..Default::default()
                };
                let accepted = service.create(sender, request).await?;
                return self.wait(accepted.session_id, accepted.request_id, wait_seconds).await?.into_result().await;
            }
            "send_message" => {
                let FollowUp { session_id, text, input_id, idempotency_key, wait_seconds } = parse(arguments)?;
                let request =
                    SendMessage { text: Some(text), input_id, idempotency_key, traceparent, ..Default::default() };
                let accepted = service.send(sender, session_id, request).await?;
                return self.wait(accepted.session_id, accepted.request_id, wait_seconds).await?.into_result().await;
            }
            "get_result" => {
                let GetResult { session_id, request_id, wait_seconds } = parse(arguments)?;
                let request_id = match request_id {
                    Some(id) => id,
                    None => service.newest_request(session_id.clone()).await?,
                };
                return self.wait(session_id, request_id, wait_seconds).await?.into_result().await;
            }
            "list_sessions" => {
                let ListSessions { query } = parse(arguments)?;
                let filters = [("q".into(), query.unwrap_or_default()), ("limit".into(), LISTED_SESSIONS.into())];
                let sessions = service.list(ListQuery::parse(&filters)?).await?.items.into_iter().map(|it| {
                    json!({"sessionId": it.session_id, "title": it.title, "state": it.turn_state, "createdAt": it.created_at})
                });
                json!({"sessions": sessions.collect::<Value>()})
            }
            "cancel_session" => {
                json!({"cancelled": service.cancel(parse::<CancelSession>(arguments)?.session_id).await?})
            }
            _ => return self.run_task(name, arguments).await,
        };
        Ok(CallToolResult::structured(result))
    }
}
