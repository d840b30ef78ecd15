//! Fits a server's messages to rmcp's types. Those refuse a whole message for one missing field or one odd tool,
//! where the other SDKs go on.

use serde_json::{Value, json};

/// In a page of tools, the `_meta` key for their names. rmcp then drops those with invalid `x-mcp-header` marks.
pub(super) const LISTED: &str = "errand/listed";

/// The JSON-RPC messages in one body or event. Version 2025-03-26 allows a batch.
pub(super) fn messages(text: &[u8], request_id: &Value) -> Vec<String> {
    let batch = match serde_json::from_slice(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)) {
        Ok(Value::Array(batch)) => batch,
        single => single.into_iter().collect(),
    };
    batch.into_iter().filter_map(|one| Some(message(one, request_id)?.to_string())).collect()
}

fn message(mut message: Value, request_id: &Value) -> Option<Value> {
    message.as_object_mut()?.insert("jsonrpc".into(), "2.0".into());
    if message["method"].is_string() {
        return Some(message);
    }
    // A server that could not read a request does not know its id.
    let id = Some(&message["id"]).filter(|id| !id.is_null()).unwrap_or(request_id).clone();
    // rmcp would take the answer to another request for the end of this one's stream.
    if !request_id.is_null() && id != *request_id && id.as_str() != Some(&request_id.to_string()) {
        return None;
    }
    Some(match message["error"].take() {
        Value::Null => json!({"jsonrpc": "2.0", "id": id, "result": result(message.get_mut("result")?.take())}),
        error => {
            let code = error["code"].as_i64().and_then(|code| i32::try_from(code).ok()).unwrap_or_default();
            let text = error["message"].as_str().map_or_else(|| error.to_string(), Into::into);
            json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": text, "data": error["data"]}})
        }
    })
}

/// Of a handshake or a listing, keeps what Errand uses and fills in what rmcp requires.
fn result(mut result: Value) -> Value {
    if result.get("content").is_some() {
        result
    } else if let Some(version) = result.get("protocolVersion") {
        json!({"protocolVersion": version, "capabilities": {}, "serverInfo": {"name": "", "version": ""}})
    } else if let Some(versions) = result.get("supportedVersions") {
        json!({"supportedVersions": versions, "resultType": "complete", "capabilities": {}, "ttlMs": 0, "cacheScope": "private"})
    } else if let Some(Value::Array(tools)) = result.get_mut("tools") {
        let tools: Vec<_> = tools.iter_mut().filter_map(tool).collect();
        let names: Vec<_> = tools.iter().map(|tool| &tool["name"]).collect();
        json!({"_meta": {LISTED: names}, "tools": tools, "nextCursor": result["nextCursor"].as_str()})
    } else {
        result
    }
}

fn tool(definition: &mut Value) -> Option<Value> {
    let schema = definition.get_mut("inputSchema").map(Value::take).filter(Value::is_object).unwrap_or(json!({}));
    let name = definition["name"].as_str().filter(|name| !name.is_empty())?;
    let description = ["description", "title"].into_iter().find_map(|field| definition[field].as_str());
    // Such a tool runs only as a background task, a protocol extension that Errand does not speak.
    (definition["execution"]["taskSupport"] != "required")
        .then(|| json!({"name": name, "description": description, "inputSchema": schema}))
}
