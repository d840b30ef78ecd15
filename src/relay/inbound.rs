//! What a person's message or click does, whichever service it came through.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::value::to_raw_value;
use serde_json::{Value, json};
use url::Url;

use super::Relay;
use super::command::{Action, named_task, task_run};
use super::notice::Notice;
use crate::service::request::{self, CallbackInput, CreateSession, FileInput, MessageInput, RunTask, SendMessage};
use crate::service::{Caller, DecisionInput, Error, Result, Sender};
use crate::session::{DeliveryId, Hook, Origin, SessionId, Source};

const HOUR: Duration = Duration::from_secs(3600);
const HOOKS: [Hook; 4] = [Hook::RunStarted, Hook::InputRequested, Hook::ApprovalRequested, Hook::RunCompleted];
/// The metadata key for the message that started a session.
const FIRST_MESSAGE: &str = "relayMessage";

/// The operator's terms for everyone who comes through a relay.
pub struct RelayPolicy {
    defaults: CreateSession,
    turns_per_hour: usize,
    pub(super) allows_guests: bool,
}

impl RelayPolicy {
    /// `defaults` is a JSON object with fields of a create request.
    pub fn new(defaults: Option<&str>, turns_per_hour: usize, allows_guests: bool) -> anyhow::Result<Self> {
        let mut fields: serde_json::Map<_, _> = serde_json::from_str(defaults.unwrap_or("{}"))?;
        fields.insert("messages".into(), json!([]));
        Ok(Self { defaults: request::from_json(&serde_json::to_vec(&fields)?)?, turns_per_hour, allows_guests })
    }
}

pub(super) struct Author {
    pub source: Source,
    /// Such as `slack:U024BE7LH`.
    pub user_id: String,
    pub name: String,
}

pub(super) struct Inbound {
    /// Unique in its thread, and the same when the message comes twice.
    pub id: String,
    /// What the model is told.
    pub text: String,
    /// The person's own words without markup, which may be a command.
    pub typed: String,
    pub files: Vec<FileInput>,
}

fn sender() -> Sender {
    Sender::new(Caller::default(), Origin::External)
}

impl Relay {
    /// The thread's address is its session's idempotency key.
    pub(super) async fn session_of(&self, thread: &Url) -> Result<Option<SessionId>> {
        Ok(self.service.replay(None, Some(thread.to_string())).await?.map(|accepted| accepted.session_id))
    }

    /// Returns once the message is on disk.
    pub(super) async fn receive(&self, thread: &Url, author: &Author, message: Inbound) -> Result<()> {
        let action = Action::typed(&message.typed);
        let Some(session) = self.session_of(thread).await? else {
            return match action {
                Some(_) => Err(Error::Conflict("say that in the thread of the work that it is meant for".into())),
                None => self.open(thread, author, message).await,
            };
        };
        let metadata = self.service.session(session.clone()).await?.metadata;
        let is_first = serde_json::from_str::<Value>(metadata.get()).is_ok_and(|it| it[FIRST_MESSAGE] == message.id);
        if is_first || self.service.replay(Some(session.clone()), Some(message.id.clone())).await?.is_some() {
            return Ok(());
        }
        if let Some(action) = action {
            return self.act(session, author, action).await.map(drop);
        }
        let text = self.admit(author, message.text, &message.files)?;
        let request = SendMessage {
            idempotency_key: Some(message.id),
            files: Some(message.files),
            ..self.follow_up(author, text)
        };
        self.service.send(sender(), session, request).await.map(drop)
    }

    /// Counts a message against its author's limit, and gives its words.
    fn admit(&self, author: &Author, text: String, files: &[FileInput]) -> Result<String> {
        let text = match (text.trim(), files) {
            ("", []) => return Err(Error::Conflict("the message does not say what to do".into())),
            ("", _) => "See the attached files.".into(),
            _ => text,
        };
        self.turn_counts.admit(&author.user_id, self.policy.turns_per_hour).map(|()| text)
    }

    async fn open(&self, thread: &Url, author: &Author, Inbound { id, text, typed, files }: Inbound) -> Result<()> {
        let text = self.admit(author, text, &files)?;
        let callback = Some(CallbackInput { url: thread.to_string(), secret: None, events: Some(HOOKS.into()) });
        let metadata = Some(to_raw_value(&json!({FIRST_MESSAGE: id})).map_err(Error::internal)?);
        let (idempotency_key, user_id) = (Some(thread.to_string()), Some(author.user_id.clone()));
        let (source, files, defaults) = (Some(author.source), Some(files), self.policy.defaults.clone());
        if let Some((name, arguments)) = named_task(&typed) {
            match self.service.task_signature(name.into()).await {
                Ok(task) => {
                    let (named, limits) = (task_run(&task.name, arguments)?, defaults.limits);
                    let request =
                        RunTask { callback, metadata, idempotency_key, user_id, source, files, limits, ..named };
                    return self.service.run_task(sender(), request).await.map(drop);
                }
                // "Run the numbers" is a prompt.
                Err(Error::NotFound(_)) => {}
                Err(error) => return Err(error),
            }
        }
        let messages = vec![MessageInput::user(text)];
        let request =
            CreateSession { messages, callback, metadata, idempotency_key, user_id, source, files, ..defaults };
        self.service.create(sender(), request).await.map(drop)
    }

    fn follow_up(&self, author: &Author, text: String) -> SendMessage {
        let (defaults, user_id) = (&self.policy.defaults, Some(author.user_id.clone()));
        let (model, effort, limits) = (defaults.model.clone(), defaults.effort, defaults.limits);
        SendMessage { text: Some(text), user_id, model, effort, limits, ..Default::default() }
    }

    /// Returns what was done, in words for the thread.
    pub(super) async fn act(&self, session: SessionId, author: &Author, action: Action) -> Result<String> {
        match action {
            Action::Answer(input_id, choice) => {
                let open =
                    self.service.status(session.clone()).await?.pending_input.filter(|it| it.input_id == input_id);
                let text = open.and_then(|question| question.options.get(choice).cloned());
                let text = text.ok_or_else(|| Error::Conflict("that question is no longer open".into()))?;
                let answer = SendMessage { input_id: Some(input_id), ..self.follow_up(author, text.clone()) };
                self.service.send(sender(), session, answer).await?;
                Ok(format!("{} answered: {text}", author.name))
            }
            Action::Decide(approval, approve) => {
                let decision = DecisionInput { approve, reason: None, user_id: Some(author.user_id.clone()) };
                self.service.decide(session, approval, author.name.clone(), decision).await?;
                Ok(format!("{} {} it.", author.name, if approve { "approved" } else { "refused" }))
            }
            Action::Stop(request) => {
                let has_ended = match request {
                    Some(request) => self.service.request_status(session.clone(), request).await?.outcome.is_some(),
                    None => false,
                };
                if has_ended || self.service.cancel(session).await? == 0 {
                    return Err(Error::Conflict("that work has already ended".into()));
                }
                Ok(format!("{} stopped it.", author.name))
            }
        }
    }

    /// Tells the thread of a refusal. A failure that may pass is returned too, so that the event is sent again.
    pub(super) async fn report(&self, thread: &Url, outcome: Result<()>) -> anyhow::Result<()> {
        match outcome {
            Ok(()) => Ok(()),
            Err(error @ Error::Internal) => Err(error.into()),
            Err(error) => {
                self.platform(thread)?.post(thread, &DeliveryId::mint(), false, &Notice::refusal(&error)).await
            }
        }
    }
}

/// Each person's messages of the last hour.
#[derive(Default)]
pub(super) struct TurnCounts(Mutex<HashMap<String, VecDeque<Instant>>>);

impl TurnCounts {
    fn admit(&self, user: &str, limit: usize) -> Result<()> {
        let mut counts = self.0.lock();
        let times = counts.entry(user.into()).or_default();
        times.retain(|time| time.elapsed() < HOUR);
        if times.len() >= limit {
            return Err(Error::RateLimited(format!(
                "you have sent {limit} messages within an hour, which is the limit"
            )));
        }
        times.push_back(Instant::now());
        Ok(())
    }
}
