//! What a script can have the model do.

use std::sync::Arc;

use axum::http::Response;
use errand::provider::rules_for;
use errand::schema::Schema;
use serde_json::Value;
use tokio::sync::watch;

use super::Dialect;
use crate::support::soon;

#[derive(Clone, Debug)]
pub enum Fault {
    Overloaded,
    /// With a hint of this many seconds, if any.
    RateLimited(Option<u32>),
    Quota,
    BadKey,
    Overflow,
    SchemaRefused,
    /// A 400 with this message.
    Invalid(String),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Finish {
    #[default]
    Done,
    CutOff,
    Refused,
    /// Anthropic's `pause_turn` and Gemini's `CONTINUATION`.
    Paused,
    /// The provider could not make the model's output usable.
    BadOutput,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Answer {
    pub text: String,
    /// What Claude says before its calls, in a thinking block.
    pub note: Option<String>,
    /// Names, and arguments as the text that is streamed.
    pub calls: Vec<(String, String)>,
    pub finish: Finish,
    /// Input tokens, those of them that were cached, and output tokens.
    pub usage: [u64; 3],
}

#[derive(Clone, Debug, Default)]
pub(super) enum Break {
    #[default]
    None,
    ErrorEvent(Fault),
    Silence,
}

#[derive(Clone, Default)]
pub struct Reply {
    pub(super) answer: Answer,
    pub(super) fault: Option<Fault>,
    pub(super) verbatim: Option<Response<String>>,
    /// What happens in place of the stream's end.
    pub(super) broken: Break,
    pub(super) byte_by_byte: bool,
    pub(super) gate: Option<Gate>,
    /// Whether the gate comes after the first piece of text, instead of before the first byte.
    pub(super) gate_midway: bool,
}

impl Reply {
    /// What every reply says that it used, unless told otherwise: input, cached and output tokens.
    pub const USAGE: [u64; 3] = [100, 40, 10];

    pub fn text(text: impl Into<String>) -> Self {
        Self { answer: Answer { text: text.into(), usage: Self::USAGE, ..Answer::default() }, ..Self::default() }
    }

    /// Sent exactly as given.
    pub fn json(value: Value) -> Self {
        Self::text(value.to_string())
    }

    /// A value in the caller's shape, as this dialect's model would have to write it.
    pub fn value(dialect: Dialect, schema: &Value, value: &Value) -> Self {
        let plan = Schema::compile(&schema.to_string()).unwrap().plan(rules_for(dialect.model()).unwrap());
        Self::json(plan.unfold(value).example)
    }

    pub fn call(name: &str, arguments: Value) -> Self {
        Self::text("").and_call(name, arguments)
    }

    pub fn and_call(self, name: &str, arguments: Value) -> Self {
        self.and_raw_call(name, &arguments.to_string())
    }

    pub fn and_raw_call(mut self, name: &str, arguments: &str) -> Self {
        self.answer.calls.push((name.into(), arguments.into()));
        self
    }

    pub fn noting(mut self, note: &str) -> Self {
        self.answer.note = Some(note.into());
        self
    }

    pub fn cut_off(text: &str) -> Self {
        Self::text(text).finishing(Finish::CutOff)
    }

    /// Reasoning has used up the 16 tokens.
    pub fn probe() -> Self {
        Self::cut_off("")
    }

    pub fn refusal() -> Self {
        Self::text("").finishing(Finish::Refused)
    }

    pub fn fault(fault: Fault) -> Self {
        Self { fault: Some(fault), ..Self::default() }
    }

    /// A response that is sent as it is, for what gateways and odd servers do.
    pub fn verbatim(status: u16, headers: &[(&str, &str)], body: impl Into<String>) -> Self {
        let head = headers.iter().fold(Response::builder(), |head, (name, value)| head.header(*name, *value));
        Self { verbatim: Some(head.status(status).body(body.into()).unwrap()), ..Self::default() }
    }

    fn finishing(mut self, finish: Finish) -> Self {
        self.answer.finish = finish;
        self
    }

    pub fn using(mut self, input: u64, cached: u64, output: u64) -> Self {
        self.answer.usage = [input, cached, output];
        self
    }

    /// After the first piece of text, an overload error inside the stream.
    pub fn then_error(self) -> Self {
        self.then_fault(Fault::Overloaded)
    }

    pub fn then_fault(self, fault: Fault) -> Self {
        Self { broken: Break::ErrorEvent(fault), ..self }
    }

    /// Asks to be continued, on the two dialects that can.
    pub fn paused(self) -> Self {
        self.finishing(Finish::Paused)
    }

    pub fn bad_output(self) -> Self {
        self.finishing(Finish::BadOutput)
    }

    /// After the first piece of text, the stream just ends.
    pub fn then_silence(self) -> Self {
        Self { broken: Break::Silence, ..self }
    }

    pub fn byte_by_byte(self) -> Self {
        Self { byte_by_byte: true, ..self }
    }

    pub fn held(self, gate: &Gate) -> Self {
        Self { gate: Some(gate.clone()), ..self }
    }

    /// Sends the first third of the text, and the rest once the gate opens.
    pub fn held_midway(self, gate: &Gate) -> Self {
        Self { gate_midway: true, ..self.held(gate) }
    }
}

#[derive(Clone, Copy, Default)]
struct Passage {
    is_open: bool,
    reached: usize,
    abandoned: usize,
}

/// Holds any number of replies until the test opens it.
#[derive(Clone, Default)]
pub struct Gate(Arc<watch::Sender<Passage>>);

impl Gate {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn open(&self) {
        self.0.send_modify(|passage| passage.is_open = true);
    }

    pub async fn reached(&self) {
        self.reached_by(1).await;
    }

    pub async fn reached_by(&self, count: usize) {
        soon(self.0.subscribe().wait_for(|passage| passage.reached >= count)).await.unwrap();
    }

    /// Waits until a client has hung up on a held reply.
    pub async fn abandoned(&self) {
        soon(self.0.subscribe().wait_for(|passage| passage.abandoned > 0)).await.unwrap();
    }

    /// Waits at the gate. A test's other servers can use it too.
    pub async fn pass(&self) {
        struct Waiting<'a>(&'a Gate);
        impl Drop for Waiting<'_> {
            fn drop(&mut self) {
                self.0.0.send_modify(|passage| passage.abandoned += usize::from(!passage.is_open));
            }
        }
        let _waiting = Waiting(self);
        self.0.send_modify(|passage| passage.reached += 1);
        self.0.subscribe().wait_for(|passage| passage.is_open).await.map(drop).unwrap();
    }
}
