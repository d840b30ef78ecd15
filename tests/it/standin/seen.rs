//! A request in terms that every dialect shares, and the rules that they all have.

use std::collections::HashSet;

use axum::http::HeaderMap;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{Dialect, items, require};
use crate::schema::subset::{Provider, refusal};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// A format and at most 16 tokens.
    Probe,
    /// No format.
    Step,
    Structured,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ToolOutput {
    pub call_id: String,
    pub name: String,
    pub text: String,
}

#[derive(Clone, Debug)]
pub struct Seen {
    pub dialect: Dialect,
    pub kind: Kind,
    /// Counts this stand-in's requests, from 0.
    pub number: usize,
    pub model: String,
    pub system: String,
    pub tools: Vec<String>,
    pub user_texts: Vec<String>,
    pub assistant_texts: Vec<String>,
    /// The arguments of the calls in the history.
    pub arguments: Vec<Value>,
    /// Empty in a request without tools, which tells of them in its text.
    pub results: Vec<ToolOutput>,
    /// How many results came after the last user text.
    pub results_this_turn: usize,
    pub images: Vec<Vec<u8>>,
    /// How many signed reasoning blocks came back intact.
    pub signatures: usize,
    pub format: Option<Value>,
    pub max_tokens: Option<u64>,
    pub body: Value,
    pub raw: Bytes,
    pub path: String,
    pub headers: HeaderMap,
    /// Calls still waiting for their results, as id and name.
    open_calls: Vec<(String, String)>,
    call_ids: HashSet<String>,
    pub(super) ends_on_assistant: bool,
    pub(super) has_no_caps: bool,
}

impl Seen {
    pub(super) fn new(dialect: Dialect, number: usize, path: String, headers: HeaderMap, raw: Bytes) -> Self {
        let body: Value = serde_json::from_slice(&raw).unwrap_or_default();
        Self {
            dialect,
            kind: Kind::Step,
            number,
            model: super::text(&body["model"]),
            system: String::new(),
            tools: Vec::new(),
            user_texts: Vec::new(),
            assistant_texts: Vec::new(),
            arguments: Vec::new(),
            results: Vec::new(),
            results_this_turn: 0,
            images: Vec::new(),
            signatures: 0,
            format: None,
            max_tokens: None,
            body,
            raw,
            path,
            headers,
            open_calls: Vec::new(),
            call_ids: HashSet::new(),
            ends_on_assistant: false,
            has_no_caps: false,
        }
    }

    pub fn last_user_text(&self) -> &str {
        self.user_texts.last().map_or("", String::as_str)
    }

    pub fn last_result(&self) -> &str {
        self.results.last().map_or("", |result| &result.text)
    }

    pub fn offers(&self, tool: &str) -> bool {
        self.tools.iter().any(|name| name == tool)
    }

    /// Whether `part` is anywhere in the request's text.
    pub fn mentions(&self, part: &str) -> bool {
        let texts = self.user_texts.iter().chain(&self.assistant_texts).chain([&self.system]);
        texts.chain(self.results.iter().map(|result| &result.text)).any(|text| text.contains(part))
    }

    pub(super) fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    pub(super) fn declare(&mut self, name: &Value, parameters: &Value) -> Result<(), String> {
        let name = super::text(name);
        require(is_name(&name), "a tool's name must match ^[A-Za-z0-9_-]{1,64}$")?;
        require(!self.offers(&name), "tool names must be unique")?;
        require(parameters["type"] == "object", "a tool's schema must have type object")?;
        let combinators = ["oneOf", "anyOf", "allOf", "enum", "const", "not"];
        require(combinators.iter().all(|key| parameters.get(key).is_none()), "a tool's schema has a root combinator")?;
        self.tools.push(name);
        Ok(())
    }

    pub(super) fn user(&mut self, text: String) -> Result<(), String> {
        require(!text.trim().is_empty(), "text content must be non-empty")?;
        self.expect_no_open_call()?;
        self.user_texts.push(text);
        (self.ends_on_assistant, self.results_this_turn) = (false, 0);
        Ok(())
    }

    pub(super) fn assistant(&mut self, text: String) -> Result<(), String> {
        require(!text.trim().is_empty(), "text content must be non-empty")?;
        self.assistant_texts.push(text);
        self.ends_on_assistant = true;
        Ok(())
    }

    pub(super) fn call(&mut self, id: &Value, name: &Value, arguments: Option<Value>) -> Result<(), String> {
        let (id, name) = (super::text(id), super::text(name));
        require(!id.is_empty() && self.call_ids.insert(id.clone()), "tool call ids must be unique")?;
        require(is_name(&name), "a called tool's name must match ^[A-Za-z0-9_-]{1,64}$")?;
        self.arguments.push(arguments.filter(Value::is_object).ok_or("a call's arguments must be a JSON object")?);
        require(!self.tools.is_empty(), "the history has tool calls, but no tools are declared")?;
        self.open_calls.push((id, name));
        self.ends_on_assistant = true;
        Ok(())
    }

    pub(super) fn result(&mut self, id: &Value, text: String) -> Result<(), String> {
        let at =
            self.open_calls.iter().position(|(open, _)| open == id).ok_or("a tool result has no call before it")?;
        let (call_id, name) = self.open_calls.remove(at);
        self.results.push(ToolOutput { call_id, name, text });
        (self.ends_on_assistant, self.results_this_turn) = (false, self.results_this_turn + 1);
        Ok(())
    }

    pub(super) fn expect_no_open_call(&self) -> Result<(), String> {
        require(self.open_calls.is_empty(), "each tool call must be followed by its result")
    }

    /// Takes base64, alone or in a `data:` URL.
    pub(super) fn image(&mut self, encoded: &Value) -> Result<(), String> {
        let encoded = super::text(encoded);
        let bytes =
            BASE64_STANDARD.decode(encoded.rsplit(',').next().unwrap()).map_err(|_| "an image is not base64")?;
        let reader = image::ImageReader::new(std::io::Cursor::new(&bytes)).with_guessed_format().unwrap();
        let (width, height) = reader.into_dimensions().map_err(|_| "an image could not be processed")?;
        require(width.max(height) <= 2000, "an image is larger than 2000 pixels a side")?;
        self.images.push(bytes);
        Ok(())
    }

    /// The checks that need the whole request.
    pub(super) fn conclude(&mut self, provider: Provider) -> Result<(), String> {
        self.expect_no_open_call()?;
        require(!self.user_texts.is_empty(), "at least one user message is required")?;
        require(!self.ends_on_assistant, "the conversation must end with a user message")?;
        require(self.body.get("tools").is_none_or(|tools| !items(tools).is_empty()), "tools must not be empty")?;
        require(self.tools.len() <= 128 || self.dialect == Dialect::Anthropic, "at most 128 tools may be declared")?;
        require(self.images.len() <= 100, "at most 100 images may be sent")?;
        let sampling = ["temperature", "top_p", "top_k"];
        require(sampling.iter().all(|name| self.body.get(name).is_none()), "sampling parameters are not supported")?;
        if let Some(format) = &self.format {
            refusal(provider, format)
                .filter(|why| !(self.has_no_caps && why.contains("too many")))
                .map_or(Ok(()), Err)?;
            self.kind = if self.max_tokens.is_some_and(|most| most <= 16) { Kind::Probe } else { Kind::Structured };
        }
        Ok(())
    }

    /// The port keeps it apart from those of another stand-in that served the same session.
    pub(super) fn call_id(&self, index: usize) -> String {
        let port = self.header("host").rsplit(':').next().unwrap();
        format!("call_{port}_{}_{index}", self.number)
    }
}

fn is_name(name: &str) -> bool {
    (1..=64).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}

/// A signature over whatever the provider binds its reasoning to.
pub(super) fn sign(bound: &Value) -> String {
    BASE64_STANDARD.encode(Sha256::digest(bound.to_string()))
}
