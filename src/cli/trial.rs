//! `errand doctor --model NAME`: a short session on a real provider, which tries each thing that Errand asks of one.

use std::io::Cursor;
use std::sync::Arc;

use serde_json::{Value, json};

use super::doctor::{cure, say_as};
use super::output::print;
use crate::provider::{Call, Failure, FailureKind, Model, Reply, StopReason, ToolSpec, is_written_call};
use crate::schema::{Schema, closing_json};
use crate::session::text::excerpt;
use crate::session::{Image, Message, MessageId, Part, Role, Usage};

const TASK: &str =
    "Call look_up for Oslo and for Lima, both at once. Then tell me the two codes, and the colour of the picture.";
const SCHEMA: &str =
    r#"{"type":"object","properties":{"codes":{"type":"array","items":{"type":"integer"}}},"required":["codes"]}"#;
const CODES: [u32; 2] = [4821, 7390];
const MAX_STEPS: usize = 3;
const MAX_OUTPUT_TOKENS: u32 = 4096;
/// Some providers cache no prompt under 4,096 tokens, so the system prompt is padded past that.
const PADDING_LINES: usize = 450;
/// What one call takes in and, thinking aside, gives out.
const CALL_TOKENS: (u64, u64) = (6000, 300);

/// What a check found. A session works without what only draws a warning.
enum Check {
    Passed(String),
    Warning(String),
    Failed(String),
}

struct Trial<'a> {
    model: &'a Model,
    system: String,
    tools: Vec<Arc<ToolSpec>>,
    history: Vec<Message>,
    /// The replies to the steps so far.
    steps: Vec<Reply>,
    usage: Usage,
}

/// Prints a line for each check, and returns whether each passed.
pub async fn run(model: &Model) -> anyhow::Result<Vec<bool>> {
    let calls = MAX_STEPS as u64 + 1;
    let cost = dollars(model.cost(calls * CALL_TOKENS.0, calls * CALL_TOKENS.1));
    print(format_args!(
        "This sends up to {} requests and about {} tokens, which costs {cost}.",
        calls + 1,
        calls * CALL_TOKENS.0
    ))?;
    print(format_args!("Errand {} with {model}. The report holds no keys.\n", env!("CARGO_PKG_VERSION")))?;

    let (mut trial, schema, mut passed) = (Trial::new(model), Schema::compile(SCHEMA)?, Vec::new());
    let mut report = |name, check| {
        let (mark, text) = match check {
            Check::Passed(text) => ("ok", text),
            Check::Warning(text) => ("warn", text),
            Check::Failed(text) => ("FAIL", text),
        };
        passed.push(mark != "FAIL");
        say_as(mark, name, &text).map(|()| mark != "FAIL")
    };
    let failed = |failure| Check::Failed(cure(&failure));
    if report("probe", trial.probe(&schema).await.unwrap_or_else(failed))?
        && report("tool call", trial.tool_call().await.unwrap_or_else(failed))?
    {
        report("parallel", trial.parallel_calls())?;
        if report("results", trial.results().await.unwrap_or_else(failed))? {
            report("picture", trial.picture())?;
            report("reasoning", trial.reasoning())?;
            report("value", trial.value(&schema).await.unwrap_or_else(failed))?;
            report("cache", trial.cache())?;
        }
    }
    print(format_args!("\nIt used {} tokens, which cost {}.\n", trial.usage.tokens(), dollars(trial.usage.cost_usd)))?;
    Ok(passed)
}

fn dollars(cost: Option<f64>) -> String {
    cost.map_or("an unknown amount (ERRAND_PRICES gives a model a price)".into(), |cost| format!("about ${cost:.3}"))
}

impl<'a> Trial<'a> {
    fn new(model: &'a Model) -> Self {
        let lines = model.context_window().map_or(PADDING_LINES, |window| PADDING_LINES.min(window as usize / 30));
        let padding: String =
            (0..lines).map(|line| format!("Line {line} is padding, and means nothing at all.\n")).collect();
        let city = json!({ "type": "object", "properties": { "city": { "type": "string" } }, "required": ["city"] });
        Self {
            system: format!("{padding}\nYou are testing a connection. Use your tool as asked, and answer briefly."),
            tools: vec![Arc::new(ToolSpec::new("look_up", "Returns a city's code.", city))],
            history: vec![message(Role::User, vec![Part::text(TASK)])],
            steps: Vec::new(),
            usage: Usage::default(),
            model,
        }
    }

    async fn probe(&mut self, schema: &Schema) -> Result<Check, Failure> {
        if self.model.has_format() {
            match self
                .model
                .probe(self.model.admit().await, &schema.plan(self.model.rules()), &self.model.meter(0))
                .await
            {
                Err(failure) if failure.kind == FailureKind::NoFormat => {}
                reply => {
                    self.usage += reply?.usage;
                    return Ok(Check::Passed("the provider took a schema".into()));
                }
            }
        }
        Ok(Check::Passed("the endpoint has no native output format, so values are prompted".into()))
    }

    async fn tool_call(&mut self) -> Result<Check, Failure> {
        const PARSER: &str = "vLLM needs --enable-auto-tool-choice and --tool-call-parser, and llama.cpp --jinja";
        self.step().await?;
        let (calls, text) = (self.history[1].calls().count(), self.history[1].text());
        Ok(match calls {
            0 if is_written_call(&text, &self.tools) => {
                Check::Failed(format!("the call came as text. Turn on the server's tool parsing: {PARSER}"))
            }
            0 => Check::Failed(format!(
                "it called no tool, and said {:?}. Choose a model that calls tools. {PARSER}",
                excerpt(&text, 100)
            )),
            _ => Check::Passed("it called the tool".into()),
        })
    }

    fn parallel_calls(&self) -> Check {
        match self.history[1].calls().count() {
            1 => Check::Warning(
                "it made one call where two were asked for, so work takes more steps. A larger model may do better"
                    .into(),
            ),
            calls => Check::Passed(format!("it made {calls} calls in one step")),
        }
    }

    async fn results(&mut self) -> Result<Check, Failure> {
        while self.steps.len() < MAX_STEPS && self.history.last().is_some_and(|last| last.role == Role::Tool) {
            self.step().await?;
        }
        Ok(Check::Passed("the provider took the tool's results".into()))
    }

    fn picture(&self) -> Check {
        if self.steps.iter().any(|reply| reply.withheld_images) {
            Check::Warning("the provider refused it. To have screenshots seen, choose a model with vision".into())
        } else if self
            .history
            .iter()
            .any(|said| said.role == Role::Assistant && said.text().to_lowercase().contains("green"))
        {
            Check::Passed("it saw the picture".into())
        } else {
            Check::Passed("the provider took it, though the model did not name its colour".into())
        }
    }

    fn reasoning(&self) -> Check {
        if self.steps.iter().any(|reply| reply.withheld_reasoning) {
            Check::Warning(
                "the provider refused its own reasoning. A gateway may be changing it: try the provider directly"
                    .into(),
            )
        } else if self.history[1].replay.is_some() {
            Check::Passed("it was sent back and accepted".into())
        } else {
            Check::Passed("the model gave none to send back".into())
        }
    }

    async fn value(&mut self, schema: &Schema) -> Result<Check, Failure> {
        let plan = self.model.has_format().then(|| schema.plan(self.model.rules()));
        let request = format!("Give the codes as JSON that matches this schema, with no other text: {SCHEMA}");
        let closing = [(Role::User, &*request)];
        let reply = self.send(Call { closing: &closing, format: plan.as_deref(), ..self.call() }).await?;
        self.usage += reply.usage;
        let text = reply.text();
        let json = closing_json(&text).unwrap_or(&text);
        let value = plan.as_ref().map_or_else(|| schema.read_plain(json), |plan| schema.read(plan, json));
        let mut given = self.history.iter().flat_map(Message::calls).map(|call| json!(code_for(&call.input)));
        Ok(match value {
            _ if reply.stop == StopReason::CutOff => Check::Failed(
                "it was cut off. Raise the server's output limit, or choose a model that thinks less".into(),
            ),
            Ok(value) if value["codes"].as_array().is_some_and(|codes| given.all(|code| codes.contains(&code))) => {
                Check::Passed("it matches the schema and the tool's results".into())
            }
            Ok(value) => Check::Failed(format!(
                "{} lacks the tool's results. Check that the server's chat template shows them to the model, or choose \
                 another model",
                excerpt(&value.to_string(), 100)
            )),
            Err(violations) => Check::Failed(format!(
                r#"{}. The endpoint may ignore schemas: create sessions with "collect": "prompted", or choose another model"#,
                violations[0]
            )),
        })
    }

    fn cache(&self) -> Check {
        match self.steps.iter().skip(1).map(|reply| reply.usage).max_by_key(|usage| usage.cached_tokens) {
            Some(usage) if usage.cached_tokens > 0 => {
                Check::Passed(format!("{} of {} input tokens came from the cache", usage.cached_tokens, usage.input_tokens))
            }
            _ => Check::Warning(
                "no hit was reported, so each step may be billed in full. Try again, since some caches are slow to fill, \
                 and check that any gateway passes caching on"
                    .into(),
            ),
        }
    }

    /// Adds the model's reply to the history, and a result for each of its calls. The first has a picture.
    async fn step(&mut self) -> Result<(), Failure> {
        let reply = self.send(self.call()).await?;
        self.usage += reply.usage;
        let said = Message { replay: reply.replay.clone(), ..message(Role::Assistant, reply.parts.clone()) };
        let results = said.calls().enumerate().map(|(index, call)| {
            let code = code_for(&call.input);
            let mut result = call.answer(format!("The code is {code}."));
            result.images.extend((self.steps.is_empty() && index == 0).then(green_square));
            message(Role::Tool, vec![Part::ToolResult(result)])
        });
        let results: Vec<_> = results.collect();
        self.history.extend([said].into_iter().chain(results));
        self.steps.push(reply);
        Ok(())
    }

    fn call(&self) -> Call<'_> {
        let Self { system, history, tools, .. } = self;
        Call { system, history, tools, cache_key: "doctor", max_tokens: Some(MAX_OUTPUT_TOKENS), ..Call::default() }
    }

    async fn send(&self, call: Call<'_>) -> Result<Reply, Failure> {
        self.model.complete(self.model.admit().await, call, &self.model.meter(CALL_TOKENS.0), |_| {}).await
    }
}

fn code_for(arguments: &Value) -> u32 {
    CODES[usize::from(arguments.to_string().to_lowercase().contains("lima"))]
}

fn message(role: Role, parts: Vec<Part>) -> Message {
    Message::new(MessageId(0), 1, role, parts)
}

fn green_square() -> Image {
    let mut bytes = Vec::new();
    let square = image::RgbImage::from_pixel(128, 128, image::Rgb([0, 170, 0]));
    square.write_to(&mut Cursor::new(&mut bytes), image::ImageFormat::Png).expect("writing to memory cannot fail");
    Image { evidence_id: "trial".into(), media_type: "image/png".into(), bytes: bytes.into() }
}
