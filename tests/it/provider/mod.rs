//! The provider layer against the stand-in of each dialect.

mod failures;
mod history;
mod peers;
mod quirks;
mod reasoning;
mod setup;
mod streams;

use std::io::Cursor;
use std::sync::Arc;
use std::time::Duration;

use errand::provider::{Call, Failure, Model, ProviderSettings, Providers, Reply as Answer, ToolSpec};
use errand::schema::{Plan, Schema};
use errand::session::{Image, Message, MessageId, Part, Role, ToolCall, ToolResult};
use serde_json::{Value, json};

use crate::standin::{Dialect, MODEL_KEY, Reply, Seen, StandIn};

/// A model, its stand-in and a transcript that grows as the agent's would.
struct Talk {
    stand_in: StandIn,
    model: Model,
    system: &'static str,
    tools: Vec<Arc<ToolSpec>>,
    history: Vec<Message>,
}

impl Talk {
    async fn new(dialect: Dialect, replies: impl IntoIterator<Item = Reply>) -> Self {
        Self::with(StandIn::replying(dialect, replies).await)
    }

    fn with(stand_in: StandIn) -> Self {
        let model = Providers::new(settings(&stand_in)).unwrap().model(None).unwrap();
        let history = vec![message(Role::User, vec![Part::text("Look around.")])];
        Self { stand_in, model, system: "Be brief.", tools: vec![tool("look"), tool("wait")], history }
    }

    fn call(&self) -> Call<'_> {
        Call { system: self.system, history: &self.history, tools: &self.tools, cache_key: "key", ..Call::default() }
    }

    async fn send(&self, call: Call<'_>) -> Result<Answer, Failure> {
        self.model.complete(self.model.admit().await, call, &self.model.meter(0), |_| {}).await
    }

    async fn probe(&self) -> Result<Answer, Failure> {
        self.model.probe(self.model.admit().await, &self.plan(), &self.model.meter(0)).await
    }

    async fn ask(&self) -> Result<Answer, Failure> {
        self.send(self.call()).await
    }

    /// Stores a reply as the database does, through JSON, and answers its calls. Returns the request.
    async fn step(&mut self) -> Seen {
        let answer = self.ask().await.unwrap();
        let (parts, replay) =
            serde_json::from_str(&serde_json::to_string(&(answer.parts, answer.replay)).unwrap()).unwrap();
        let said = Message { replay, ..message(Role::Assistant, parts) };
        let results: Vec<_> = said.calls().map(|call| result(call.answer("seen"))).collect();
        self.history.push(said);
        self.history.extend(results);
        self.last()
    }

    fn last(&self) -> Seen {
        self.stand_in.requests().pop().unwrap()
    }

    fn plan(&self) -> Arc<Plan> {
        let schema =
            r#"{"type":"object","properties":{"city":{"type":"string","description":"Where"}},"required":["city"]}"#;
        Schema::compile(schema).unwrap().plan(self.model.rules())
    }
}

fn settings(stand_in: &StandIn) -> ProviderSettings {
    let variables = stand_in.env();
    let model = variables.iter().find(|(name, _)| name == "ERRAND_MODEL");
    let model = model.map(|(_, model)| model.replace("/scripted", "/thinker"));
    ProviderSettings { model, variables, retry_base: Duration::from_millis(10), ..ProviderSettings::default() }
}

fn with_variables(variables: &[(&str, &str)]) -> ProviderSettings {
    let variables = variables.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    ProviderSettings { variables, ..ProviderSettings::default() }
}

/// A stream of exactly these events.
fn events(events: impl IntoIterator<Item = Value>) -> Reply {
    Reply::verbatim(200, &[], events.into_iter().map(|event| format!("data: {event}\n\n")).collect::<String>())
}

fn parallel<'a>(names: impl IntoIterator<Item = &'a str>) -> Reply {
    names.into_iter().fold(Reply::text(""), |reply, name| reply.and_call(name, json!({})))
}

fn tool(name: &str) -> Arc<ToolSpec> {
    Arc::new(ToolSpec::new(name, "A tool.", json!({"type": "object", "properties": {"at": {"type": "string"}}})))
}

fn look() -> Reply {
    Reply::call("look", json!({"at": "sky"}))
}

fn message(role: Role, parts: Vec<Part>) -> Message {
    Message::new(MessageId(1), 1, role, parts)
}

fn call(id: &str) -> ToolCall {
    ToolCall { call_id: id.into(), name: "look".into(), input: json!({"at": id}) }
}

fn result(result: ToolResult) -> Message {
    message(Role::Tool, vec![Part::ToolResult(result)])
}

/// A call and its result, which has an image.
fn screenshot(id: &str, loaded: bool) -> [Message; 2] {
    let mut bytes = Vec::new();
    if loaded {
        image::RgbImage::new(1, 1).write_to(&mut Cursor::new(&mut bytes), image::ImageFormat::Png).unwrap();
    }
    let images = vec![Image { evidence_id: id.into(), media_type: "image/png".into(), bytes: bytes.into() }];
    [message(Role::Assistant, vec![Part::ToolCall(call(id))]), result(ToolResult { images, ..call(id).answer("shot") })]
}

fn calls(answer: &Answer) -> Vec<&ToolCall> {
    answer.parts.iter().filter_map(|part| if let Part::ToolCall(call) = part { Some(call) } else { None }).collect()
}
