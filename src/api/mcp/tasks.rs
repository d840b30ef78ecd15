//! Each saved task as a tool of its own name.

use std::sync::Arc;

use indexmap::IndexMap;
use rmcp::model::{CallToolResult, ContentBlock, JsonObject, Tool};
use serde_json::value::to_raw_value;
use serde_json::{Value, json};

use super::Invocation;
use super::tools::{TOOL, parse, schema};
use super::waiting::{ReportStatus, TurnReport, WaitSeconds};
use crate::service::request::RunTask;
use crate::service::{Error, Result, TaskSignature, blocking};
use crate::session::placeholders;
use crate::session::text::excerpt;

const TARGET: &str = "targetUrl";
const WAIT: &str = "waitSeconds";
const MAX_DESCRIPTION_CHARS: usize = 1000;

pub fn tool(task: TaskSignature) -> Tool {
    let mut required: Vec<_> = placeholders(&task.prompt).filter(|name| *name != TARGET || !task.has_target).collect();
    required.sort_unstable();
    required.dedup();
    let mut properties: JsonObject =
        required.iter().map(|name| (name.to_string(), json!({"type": "string"}))).collect();
    properties.insert(TARGET.into(), json!({"type": "string", "description": "The page that the task is about."}));
    properties.entry(WAIT).or_insert(json!(schema::<WaitSeconds>()));
    let input = JsonObject::from_iter([
        ("type".into(), "object".into()),
        ("properties".into(), properties.into()),
        ("required".into(), json!(required)),
        ("additionalProperties".into(), false.into()),
    ]);
    let output = task.output_schema.and_then(|schema| serde_json::from_str::<JsonObject>(schema.get()).ok());
    // Errand takes a root that is only a reference to an object, and MCP does not.
    let output = output.map(|schema| Arc::new(schema.into_iter().chain([("type".into(), "object".into())]).collect()));
    let description = format!("Runs this saved task: {}", excerpt(&task.prompt, MAX_DESCRIPTION_CHARS));
    Tool::new(task.name, description, input).with_raw_output_schema(output.unwrap_or_else(schema::<TurnReport>))
}

impl Invocation<'_> {
    pub async fn run_task(&self, name: &str, mut arguments: JsonObject) -> Result<CallToolResult> {
        let task = self.service.task_signature(name.into()).await.map_err(|error| match error {
            Error::NotFound(_) => Error::NotFound(TOOL),
            error => error,
        })?;
        let is_own = !placeholders(&task.prompt).any(|name| name == WAIT);
        let wait = is_own
            .then(|| arguments.shift_remove(WAIT))
            .flatten()
            .map(parse::<WaitSeconds>)
            .transpose()?
            .unwrap_or_default();
        let target_url = arguments.shift_remove(TARGET).map(parse::<Option<String>>).transpose()?.flatten();
        // A run without a misnamed target would still give a value, and a wrong one.
        if let Some(stray) = arguments.keys().find(|given| !placeholders(&task.prompt).any(|name| name == *given)) {
            return Err(Error::invalid(
                &excerpt(stray, 64),
                format!("is no argument of this task; its page is {TARGET}"),
            ));
        }
        let values =
            arguments.iter().map(|(name, value)| Ok((name.clone(), to_raw_value(value).map_err(Error::internal)?)));
        let values = Some(values.collect::<Result<IndexMap<_, _>>>()?);
        let request = RunTask {
            task: task.name,
            target_url,
            values,
            traceparent: self.traceparent.clone(),
            ..RunTask::default()
        };
        let accepted = self.service.run_task(self.sender.clone(), request).await?;
        let report = self.wait(accepted.session_id, accepted.request_id, wait).await?;
        if task.output_schema.is_none() {
            report.into_result().await
        } else {
            blocking(|| Ok(typed_result(report))).await
        }
    }
}

/// Structured content must match the task's schema, so anything but a value has to be an error.
fn typed_result(mut report: TurnReport) -> CallToolResult {
    let value = report.value.take().filter(|_| report.status == ReportStatus::Succeeded);
    let rest = ContentBlock::text(json!(report).to_string());
    let Some(value) = value else { return CallToolResult::error(vec![rest]) };
    let mut result = CallToolResult::structured(Arc::<Value>::unwrap_or_clone(value));
    result.content.push(rest);
    result
}
