//! What a tool declares, and what it can answer.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Context, Delegate};
use crate::provider::ToolSpec;
use crate::schema::{Blanks, tidy_arguments};
use crate::session::Image;
use crate::session::policy::{Class, Need, Traits};

/// A built-in tool. The type is its arguments, and their doc comments are what the model reads of them.
pub trait Builtin: DeserializeOwned + JsonSchema + Send + 'static {
    const NAME: &'static str;
    const DESCRIPTION: &'static str;
    const CLASS: Class = Class::Analysis;
    const NEED: Need = Need::Nothing;
    const FACILITY: Option<Facility> = None;
    const EFFECT: Effect = Effect::Reads;
    const TOUCHES: Touches = Touches::Nothing;

    /// Dropping the future must stop the work.
    fn run(self, cx: Arc<Context>) -> impl Future<Output = ToolOutcome> + Send;
}

/// Something that a deployment may lack. Without it, the tools that need it do not exist.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Facility {
    Shell,
    Browser,
    Search,
    Skills,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    Reads,
    /// Changes something, but comes to the same if it runs twice.
    Writes,
    /// Never runs again after an interruption.
    Acts,
}

/// What a call shares with the other calls of its step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Touches {
    Nothing,
    /// The workspace, the open page, the evidence or the notes.
    Session,
    /// The run itself: it asks for a [`Command`], so it runs alone.
    Run,
}

pub enum Output {
    Content { text: String, images: Vec<Image> },
    Command(Command),
}

/// What only the agent loop can do, and a tool asks it to.
pub enum Command {
    Ask { question: String, options: Vec<String> },
    Delegate(Delegate),
    Submit(String),
}

/// A failure for the model to read. It never ends the run.
#[derive(Debug)]
pub struct ToolError(pub String);

pub type ToolOutcome = Result<Output, ToolError>;

impl From<String> for Output {
    fn from(text: String) -> Self {
        Self::Content { text, images: Vec::new() }
    }
}

impl<E: std::fmt::Display> From<E> for ToolError {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}

/// Takes the arguments and their schema.
type Handler = Box<dyn Fn(&Value, &Value, Arc<Context>) -> BoxFuture<'static, ToolOutcome> + Send + Sync>;

pub struct Tool {
    /// The name that the caller's lists match. The model may know an MCP tool by a shortened one.
    pub name: Cow<'static, str>,
    pub class: Class,
    pub need: Need,
    pub facility: Option<Facility>,
    pub effect: Effect,
    pub touches: Touches,
    pub(super) spec: LazyLock<Arc<ToolSpec>, Box<dyn FnOnce() -> Arc<ToolSpec> + Send>>,
    pub(super) handler: Handler,
}

impl Tool {
    pub(super) fn of<T: Builtin>() -> Self {
        Self {
            name: T::NAME.into(),
            class: T::CLASS,
            need: T::NEED,
            facility: T::FACILITY,
            effect: T::EFFECT,
            touches: T::TOUCHES,
            spec: LazyLock::new(Box::new(|| Arc::new(ToolSpec::new(T::NAME, T::DESCRIPTION, parameters::<T>())))),
            handler: Box::new(|input, schema, cx| {
                let arguments = serde_path_to_error::deserialize::<_, T>(tidy_arguments(schema, input, Blanks::Unset))
                    .map_err(|error| format!("Invalid arguments: {error}. {} takes {schema}", T::NAME));
                Box::pin(async move { arguments?.run(cx).await })
            }),
        }
    }

    pub fn traits(&self) -> Traits<'_> {
        Traits { name: &self.name, class: self.class, need: self.need }
    }

    pub fn spec(&self) -> &Arc<ToolSpec> {
        &self.spec
    }

    pub fn call(&self, input: &Value, cx: Arc<Context>) -> BoxFuture<'static, ToolOutcome> {
        (self.handler)(input, self.spec.parameters(), cx)
    }

    /// Whether two calls of one step, each with its arguments, must keep their order.
    pub fn conflicts_with(&self, input: &Value, other: &Self, other_input: &Value) -> bool {
        // A tool that otherwise only reads writes to the workspace when it is given `saveAs`.
        let access = |tool: &Self, input: &Value| match input["saveAs"].as_str() {
            Some(path) if !path.is_empty() && tool.touches != Touches::Run => (Touches::Session, true),
            _ => (tool.touches, tool.effect != Effect::Reads),
        };
        let ((touches, writes), (other_touches, other_writes)) = (access(self, input), access(other, other_input));
        match (touches, other_touches) {
            (Touches::Run, _) | (_, Touches::Run) => true,
            (Touches::Session, Touches::Session) => writes || other_writes,
            _ => false,
        }
    }
}

/// The arguments' schema, without what would only cost tokens.
fn parameters<T: JsonSchema>() -> Value {
    let trim = |schema: &mut schemars::Schema| {
        let Some(keywords) = schema.as_object_mut() else { return };
        // An unsigned type brings `minimum: 0` with it, which is kept for the arguments where zero has a meaning.
        let is_unsigned = keywords.get("format").and_then(Value::as_str).is_some_and(|name| name.starts_with("uint"));
        keywords.retain(|keyword, value| !(is_unsigned && keyword == "minimum" && *value == 0));
        keywords.retain(|keyword, _| !matches!(keyword.as_str(), "title" | "format" | "default"));
        for keyword in ["type", "enum"] {
            if let Some(Value::Array(choices)) = keywords.get_mut(keyword) {
                choices.retain(|choice| !choice.is_null() && choice != "null");
            }
        }
        if let Some([only]) = keywords.get("type").and_then(Value::as_array).map(Vec::as_slice) {
            keywords["type"] = only.clone();
        }
    };
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.meta_schema = None;
        settings.inline_subschemas = true;
    });
    let mut schema = settings.with_transform(RecursiveTransform(trim)).into_generator().into_root_schema_for::<T>();
    schema.ensure_object().shift_remove("description");
    schema.to_value()
}
