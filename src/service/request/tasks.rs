//! What callers ask of tasks and batches.

use indexmap::IndexMap;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use secrecy::SecretString;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::{CallbackInput, CreateSession, FileInput, LimitsInput, MAX_NAME_CHARS, MAX_URL_CHARS, from_json};
use crate::schema::punctuation;
use crate::service::{Error, Result};
use crate::session::text::excerpt;
use crate::session::{Effort, Reuse, Source};

pub const MAX_INPUTS: usize = 100_000;
pub const MAX_BULK_BYTES: usize = 64 << 20;
pub const MAX_CONCURRENCY: i64 = 1000;
const MAX_BULK_VALUES: usize = 40 * MAX_INPUTS;

/// Any field of a create request may stand beside these, but for `messages` and `idempotencyKey`.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = add_session_fields)]
pub struct SaveTask {
    /// `{{name}}` is filled from an input's `values`.
    #[schemars(length(min = 1))]
    pub prompt: String,
    pub reuse: Option<Reuse>,
    /// For the schedule, and for a batch that brings none.
    #[schemars(length(max = MAX_INPUTS))]
    pub inputs: Option<Vec<BatchInput>>,
    pub schedule: Option<ScheduleInput>,
    pub callback: Option<BatchCallbackInput>,
    /// The `limits` of its batches.
    pub batch_limits: Option<LimitsInput>,
    #[schemars(range(min = 1, max = MAX_CONCURRENCY))]
    pub concurrency: Option<i64>,
    #[schemars(range(min = 1, max = MAX_CONCURRENCY))]
    pub concurrency_per_site: Option<i64>,
    #[serde(skip)]
    pub session: CreateSession,
    /// Whether it began as the answer to a read.
    #[serde(skip)]
    pub is_read_back: bool,
}

fn add_session_fields(task: &mut schemars::Schema) {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = "/components/schemas".into());
    let session = CreateSession::json_schema(&mut settings.into_generator()).to_value();
    let Some(Value::Object(own)) = task.get_mut("properties") else { return };
    for (name, field) in session["properties"].as_object().into_iter().flatten() {
        if !matches!(name.as_str(), "messages" | "idempotencyKey") {
            own.entry(name).or_insert(field.clone());
        }
    }
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ScheduleInput {
    /// Five fields, or six with seconds first.
    #[schemars(length(max = MAX_NAME_CHARS))]
    pub cron: String,
    /// An IANA name. By default, UTC.
    pub timezone: Option<String>,
    /// By default, as it was.
    pub paused: Option<bool>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BatchCallbackInput {
    #[schemars(length(max = MAX_URL_CHARS))]
    pub url: String,
    /// Signs every delivery.
    #[schemars(with = "Option<String>", length(min = 1))]
    pub secret: Option<SecretString>,
    /// `batch.completed` is always sent. The others, if they are listed, are sent for each input.
    pub events: Option<Vec<BatchHook>>,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
pub enum BatchHook {
    #[serde(rename = "batch.completed")]
    BatchCompleted,
    #[serde(rename = "run.started")]
    RunStarted,
    #[serde(rename = "run.completed")]
    RunCompleted,
    #[serde(rename = "input.requested")]
    InputRequested,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct BatchInput {
    /// Unique in its list. Values are compared under it from run to run. By default, its address and values.
    #[schemars(length(max = MAX_NAME_CHARS))]
    pub key: Option<String>,
    #[schemars(length(max = MAX_URL_CHARS))]
    pub target_url: Option<String>,
    /// What is not text is filled in as its JSON.
    #[schemars(with = "Option<Map<String, Value>>")]
    pub values: Option<IndexMap<String, Box<RawValue>>>,
    pub files: Option<Vec<FileInput>>,
}

/// One session from a saved task. The fields that a task has too take the place of its own.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RunTask {
    pub task: String,
    pub key: Option<String>,
    pub target_url: Option<String>,
    #[schemars(with = "Option<Map<String, Value>>")]
    pub values: Option<IndexMap<String, Box<RawValue>>>,
    pub files: Option<Vec<FileInput>>,
    pub idempotency_key: Option<String>,
    #[schemars(with = "Option<Map<String, Value>>")]
    pub metadata: Option<Box<RawValue>>,
    pub user_id: Option<String>,
    pub source: Option<Source>,
    pub model: Option<String>,
    pub effort: Option<Effort>,
    pub limits: Option<LimitsInput>,
    pub callback: Option<CallbackInput>,
    /// From the header of that name.
    #[serde(skip)]
    pub traceparent: Option<String>,
}

#[derive(JsonSchema)]
#[serde(untagged)]
#[schemars(extend("minProperties" = 1))]
pub enum StartSession {
    Create(Box<CreateSession>),
    Run(Box<RunTask>),
}

impl StartSession {
    /// Beside `messages`, `task` is one more unknown field.
    pub fn from_json(bytes: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Shape {
            task: Option<IgnoredAny>,
            messages: Option<IgnoredAny>,
        }
        from_json(bytes).map(|request| Self::Create(Box::new(request))).or_else(|error| match from_json(bytes) {
            Ok(Shape { task: Some(_), messages: None }) => from_json(bytes).map(|request| Self::Run(Box::new(request))),
            _ => Err(error),
        })
    }
}

#[derive(Clone, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
pub enum TaskChoice {
    Saved(String),
    Given(Box<SaveTask>),
}

impl Default for TaskChoice {
    fn default() -> Self {
        Self::Saved(String::new())
    }
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CreateBatch {
    /// The name of a saved task, or a task.
    #[serde(deserialize_with = "read_apart")]
    pub task: TaskChoice,
    /// By default, those that the task holds.
    #[schemars(length(min = 1, max = MAX_INPUTS))]
    pub inputs: Option<Vec<BatchInput>>,
    /// `maxCostUsd` bounds the whole batch. The others are for each input.
    pub limits: Option<LimitsInput>,
    /// How many inputs run at once. By default, 16.
    #[schemars(range(min = 1, max = MAX_CONCURRENCY))]
    pub concurrency: Option<i64>,
    /// How many inputs, of all batches, may be at work on one site. By default, 4.
    #[schemars(range(min = 1, max = MAX_CONCURRENCY))]
    pub concurrency_per_site: Option<i64>,
    pub callback: Option<BatchCallbackInput>,
    /// A repeat gets the first answer again. Unique among batches.
    #[schemars(length(max = MAX_NAME_CHARS))]
    pub idempotency_key: Option<String>,
}

fn read_apart<'de, D: serde::Deserializer<'de>>(field: D) -> std::result::Result<TaskChoice, D::Error> {
    Box::<RawValue>::deserialize(field).map(|_| TaskChoice::default())
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RetryBatch {
    /// Those given take the place of the batch's own.
    pub limits: Option<LimitsInput>,
}

/// A request that may hold a long list of inputs. Each of them, and the rest, is read within the usual limits.
pub trait Bulk: Sized {
    fn from_fields(fields: Fields) -> Result<Self>;

    fn from_json(bytes: &[u8]) -> Result<Self> {
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
        if punctuation(&text).filter(|mark| b",[{".contains(mark)).count() > MAX_BULK_VALUES {
            return Err(Error::TooLarge(format!(
                "the request body is over its limit of {MAX_BULK_VALUES} JSON values"
            )));
        }
        match serde_json::from_str(&text) {
            Ok(fields) if !is_malformed => Self::from_fields(Fields(fields)),
            Err(error) if error.is_syntax() || error.is_eof() => {
                Err(Error::invalid("body", format!("is not valid JSON: {error}")))
            }
            Err(_) => Err(Error::invalid("body", "must be a JSON object")),
            Ok(_) => Err(Error::invalid("body", "is not valid UTF-8; save or send it in that encoding")),
        }
    }
}

pub fn too_bulky() -> Error {
    Error::TooLarge(format!("the request body is over its limit of {} MiB", MAX_BULK_BYTES >> 20))
}

/// An object's fields, not yet read.
pub struct Fields<'j>(IndexMap<String, &'j RawValue>);

impl Fields<'_> {
    fn read<T: DeserializeOwned>(&self) -> Result<T> {
        from_json(&serde_json::to_vec(&self.0).map_err(Error::internal)?)
    }

    fn take_inputs(&mut self) -> Result<Option<Vec<BatchInput>>> {
        let Some(list) = self.0.shift_remove("inputs") else { return Ok(None) };
        let list: Option<Vec<&RawValue>> =
            serde_json::from_str(list.get()).map_err(|_| Error::invalid("inputs", "must be an array"))?;
        if list.as_ref().is_some_and(|list| list.len() > MAX_INPUTS) {
            return Err(Error::invalid("inputs", format!("must have at most {MAX_INPUTS} items")));
        }
        let input = |(index, input): (usize, &RawValue)| {
            from_json(input.get().as_bytes()).map_err(|error| error.under(&format!("inputs[{index}]")))
        };
        list.map(|list| list.into_iter().enumerate().map(input).collect()).transpose()
    }
}

impl Bulk for SaveTask {
    fn from_fields(mut fields: Fields) -> Result<Self> {
        if fields.0.contains_key("messages") {
            return Err(Error::invalid("messages", "a task has a prompt in their place"));
        }
        let withheld = fields.0.get("withheld").and_then(|list| serde_json::from_str::<Vec<String>>(list.get()).ok());
        if let Some(lost) = withheld.filter(|list| !list.is_empty()) {
            let lost = excerpt(&lost.join(", "), 600);
            let why = format!(
                "a read of a task leaves out its secrets and files, so saving this would lose {lost}; put them back and remove withheld"
            );
            return Err(Error::invalid("withheld", why));
        }
        let is_read_back = fields.0.contains_key("version");
        let (inputs, task) = (fields.take_inputs()?, fields.read::<Self>()?);
        fields.0.shift_remove("callback");
        fields.0.insert("messages".into(), serde_json::from_str("[]").map_err(Error::internal)?);
        Ok(Self { inputs, session: fields.read()?, is_read_back, ..task })
    }
}

impl Bulk for CreateBatch {
    fn from_fields(mut fields: Fields) -> Result<Self> {
        let inputs = fields.take_inputs()?;
        let given = fields.0.get_mut("task").map_or("null", |task| std::mem::replace(task, RawValue::NULL).get());
        let batch: Self = fields.read()?;
        let task = match (serde_json::from_str(given), serde_json::from_str(given)) {
            (Ok(name), _) => TaskChoice::Saved(name),
            (_, Ok(task)) => {
                TaskChoice::Given(SaveTask::from_fields(Fields(task)).map_err(|error| error.under("task"))?.into())
            }
            _ => return Err(Error::invalid("task", "must be the name of a saved task, or a task")),
        };
        Ok(Self { task, inputs, ..batch })
    }
}
