//! A tool's result as text and pictures for the model.

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::general_purpose::{GeneralPurpose, PAD_INDIFFERENT};
use serde_json::Value;

const BASE64: GeneralPurpose = GeneralPurpose::new(&STANDARD, PAD_INDIFFERENT);

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct McpOutput {
    /// Never empty. It marks the place of each image.
    pub text: String,
    pub images: Vec<McpImage>,
    /// The tool said that it failed, or the call did.
    pub is_error: bool,
}

/// As the server sent it: neither the type nor the size has been checked.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct McpImage {
    pub media_type: String,
    pub bytes: Vec<u8>,
}

impl McpOutput {
    pub(super) fn of(result: &Value) -> Self {
        let mut images = Vec::new();
        let blocks = result["content"].as_array().into_iter().flatten();
        let mut texts: Vec<_> =
            blocks.map(|block| render(block, &mut images)).filter(|text| !text.is_empty()).collect();
        // Servers are asked to repeat structured content as text, and most do.
        let structured = &result["structuredContent"];
        if !structured.is_null() && !texts.iter().any(|text| says_the_same(text, structured)) {
            texts.push(structured.to_string());
        }
        let text = match result {
            _ if !texts.is_empty() => texts.join("\n"),
            Value::Object(fields) if fields.is_empty() || result["content"].is_array() => "(no content)".into(),
            unknown_shape => unknown_shape.to_string(),
        };
        Self { text, images, is_error: result["isError"] == true }
    }
}

fn says_the_same(text: &str, structured: &Value) -> bool {
    // The Python SDK wraps a value that is no object as `{"result": value}`.
    let wrapped = structured.get("result").filter(|_| structured.as_object().is_some_and(|fields| fields.len() == 1));
    let parsed = serde_json::from_str::<Value>(text).ok();
    [Some(structured), wrapped].into_iter().flatten().any(|value| value == text || Some(value) == parsed.as_ref())
}

fn render(block: &Value, images: &mut Vec<McpImage>) -> String {
    let field = |of: &Value, name| of[name].as_str().unwrap_or_default().to_owned();
    match block["type"].as_str() {
        Some("text") => field(block, "text"),
        Some(kind @ ("image" | "audio")) => binary(kind, &block["mimeType"], &block["data"], images),
        Some("resource") => {
            let resource = &block["resource"];
            let label = format!("resource {}", field(resource, "uri"));
            match resource["text"].as_str() {
                Some(text) => format!("[{label}]\n{text}"),
                None => binary(&label, &resource["mimeType"], &resource["blob"], images),
            }
        }
        Some("resource_link") => {
            let details = ["name", "mimeType", "description"].into_iter().filter_map(|name| block[name].as_str());
            let parts: Vec<_> = block["uri"].as_str().into_iter().chain(details).collect();
            format!("[link to resource {}]", parts.join(", "))
        }
        _ => block.to_string(),
    }
}

fn binary(label: &str, media_type: &Value, data: &Value, images: &mut Vec<McpImage>) -> String {
    let media_type = media_type.as_str().unwrap_or("application/octet-stream").to_ascii_lowercase();
    let encoded = data.as_str().map(|data| data.replace(['\r', '\n'], ""));
    let Some(bytes) = encoded.and_then(|encoded| BASE64.decode(encoded).ok()) else {
        return format!("[{label}: {media_type}, not valid base64]");
    };
    if media_type.starts_with("image/") && !media_type.starts_with("image/svg") {
        images.push(McpImage { media_type, bytes });
        return format!("[{label}: attached image {}]", images.len());
    }
    match str::from_utf8(&bytes) {
        Ok(text) if !text.contains('\0') && !media_type.starts_with("audio/") => format!("[{label}]\n{text}"),
        _ => format!("[{label}: {media_type}, {} bytes, not shown]", bytes.len()),
    }
}
