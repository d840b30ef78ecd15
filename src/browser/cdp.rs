//! The DevTools protocol: commands with a timeout, and events routed to the session they are for.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use super::Error;

/// The event that a listener gets last, when its session or the whole connection ends.
pub(super) const ENDED: &str = "ended";

/// Prefixes of events that are dropped without parsing. They are half of what a loading page sends.
const IGNORED_EVENTS: [&[u8]; 4] = [
    br#"{"method":"Network.dataReceived""#,
    br#"{"method":"Network.requestWillBeSentExtraInfo""#,
    br#"{"method":"Network.responseReceivedExtraInfo""#,
    br#"{"method":"Network.policyUpdated""#,
];

type Listener = Arc<dyn Fn(&CdpSession, &str, &Value) + Send + Sync>;

pub(super) struct CdpConnection {
    timeout: Duration,
    state: Mutex<ConnectionState>,
}

#[derive(Default)]
struct ConnectionState {
    /// `None` once the connection has ended.
    outbox: Option<mpsc::UnboundedSender<String>>,
    last_id: u64,
    waiting: HashMap<u64, (Arc<str>, Waiter)>,
    listeners: HashMap<Arc<str>, Listener>,
}

enum Waiter {
    Caller(oneshot::Sender<Result<Value, Error>>),
    /// The session's listener, which gets the result as an event of this name.
    Listener(&'static str),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CdpMessage {
    id: Option<u64>,
    session_id: String,
    method: String,
    params: Value,
    result: Value,
    error: Option<Value>,
}

/// One target: a page, a cross-site frame, a worker or, with an empty id, the browser itself.
#[derive(Clone)]
pub(super) struct CdpSession {
    connection: Arc<CdpConnection>,
    pub id: Arc<str>,
}

impl CdpConnection {
    /// The connection, and the messages that a transport must carry for it.
    pub fn new(timeout: Duration) -> (Arc<Self>, mpsc::UnboundedReceiver<String>) {
        let (outbox, outgoing) = mpsc::unbounded_channel();
        let state = Mutex::new(ConnectionState { outbox: Some(outbox), ..ConnectionState::default() });
        (Arc::new(Self { timeout, state }), outgoing)
    }

    pub fn session(self: &Arc<Self>, id: &str) -> CdpSession {
        CdpSession { connection: self.clone(), id: id.into() }
    }

    pub fn is_open(&self) -> bool {
        self.state.lock().outbox.is_some()
    }

    pub fn receive(self: &Arc<Self>, bytes: &[u8]) {
        if IGNORED_EVENTS.iter().any(|start| bytes.starts_with(start)) {
            return;
        }
        let Ok(CdpMessage { id, session_id, method, params, result, error }) = parse_json(bytes) else {
            return self.fail_command(bytes, "the answer is nested too deeply");
        };
        if let Some(id) = id {
            return self
                .answer(id, error.map_or(Ok(result), |error| Err(Error::Protocol(error.text("message").into()))));
        }
        if method == "Target.detachedFromTarget" {
            return self.session(params.text("sessionId")).end();
        }
        self.dispatch(&session_id, &method, &params);
    }

    fn dispatch(self: &Arc<Self>, session: &str, event: &str, params: &Value) {
        let listener = self.state.lock().listeners.get(session).cloned();
        if let Some(listener) = listener {
            listener(&self.session(session), event, params);
        }
    }

    /// Fails the command whose response could not be parsed. The id is read from the response's first bytes.
    pub fn fail_command(self: &Arc<Self>, start: &[u8], why: &str) {
        let digits = start.strip_prefix(br#"{"id":"#).and_then(|rest| rest.split(|&byte| byte == b',').next());
        if let Some(id) = digits.and_then(|digits| serde_json::from_slice(digits).ok()) {
            self.answer(id, Err(Error::Failed(why.into())));
        }
    }

    fn answer(self: &Arc<Self>, id: u64, answer: Result<Value, Error>) {
        let waiting = self.state.lock().waiting.remove(&id);
        match (waiting, answer) {
            (Some((_, Waiter::Caller(caller))), answer) => drop(caller.send(answer)),
            (Some((session, Waiter::Listener(name))), Ok(result)) => self.dispatch(&session, name, &result),
            _ => {}
        }
    }

    /// Fails every command and stops the transport.
    pub fn close(self: &Arc<Self>) {
        let ConnectionState { listeners, .. } = std::mem::take(&mut *self.state.lock());
        for (id, listener) in listeners {
            listener(&self.session(&id), ENDED, &Value::Null);
        }
    }
}

impl CdpSession {
    pub fn other(&self, id: &str) -> Self {
        self.connection.session(id)
    }

    pub fn timeout(&self) -> Duration {
        self.connection.timeout
    }

    pub fn is_open(&self) -> bool {
        self.connection.state.lock().listeners.contains_key(&self.id)
    }

    /// Events are handled in order on the reading task, so a listener must not wait.
    pub fn listen(&self, listener: impl Fn(&CdpSession, &str, &Value) + Send + Sync + 'static) {
        let mut state = self.connection.state.lock();
        if state.outbox.is_some() {
            state.listeners.insert(self.id.clone(), Arc::new(listener));
        }
    }

    /// Fails this session's commands and removes its listener.
    pub fn end(&self) {
        let listener = {
            let mut state = self.connection.state.lock();
            state.waiting.retain(|_, (session, _)| *session != self.id);
            state.listeners.remove(&self.id)
        };
        if let Some(listener) = listener {
            listener(self, ENDED, &Value::Null);
        }
    }

    /// Sends a command whose answer does not matter.
    pub fn send(&self, method: &str, params: Value) {
        self.enqueue(method, &params, None);
    }

    /// Sends a command whose result must be handled in order with the events around it.
    pub fn request_event(&self, method: &'static str) {
        self.enqueue(method, &Value::Object(Default::default()), Some(Waiter::Listener(method)));
    }

    /// Sends at once, so that commands keep their order however their answers are awaited.
    pub fn call(&self, method: &'static str, params: Value) -> impl Future<Output = Result<Value, Error>> + use<> {
        self.call_within(self.timeout(), method, params)
    }

    pub fn call_within(
        &self,
        limit: Duration,
        method: &'static str,
        params: Value,
    ) -> impl Future<Output = Result<Value, Error>> + use<> {
        let (waiter, answer) = oneshot::channel();
        self.enqueue(method, &params, Some(Waiter::Caller(waiter)));
        async move {
            let answer = tokio::time::timeout(limit, answer).await;
            answer.map_err(|_| Error::timeout("the page's answer", limit))?.unwrap_or(Err(Error::Gone))
        }
    }

    fn enqueue(&self, method: &str, params: &Value, waiter: Option<Waiter>) {
        let session = if self.id.is_empty() { String::new() } else { format!(r#""sessionId":"{}","#, self.id) };
        let params = params.to_string();
        let state = &mut *self.connection.state.lock();
        // A session without a listener has ended, and would never answer.
        let Some(outbox) = state.outbox.as_ref().filter(|_| waiter.is_none() || state.listeners.contains_key(&self.id))
        else {
            return;
        };
        // Chromium reads ids as 32-bit integers.
        state.last_id = state.last_id % i32::MAX as u64 + 1;
        let _ = outbox.send(format!(r#"{{"id":{},{session}"method":"{method}","params":{params}}}"#, state.last_id));
        state.waiting.extend(waiter.map(|waiter| (state.last_id, (self.id.clone(), waiter))));
    }
}

/// Reads a protocol message, in which a field that is missing counts as empty.
pub(super) trait JsonFields {
    fn text(&self, key: &str) -> &str;
    fn number(&self, key: &str) -> f64;
    fn list(&self, key: &str) -> &[Value];
}

impl JsonFields for Value {
    fn text(&self, key: &str) -> &str {
        self[key].as_str().unwrap_or_default()
    }

    fn number(&self, key: &str) -> f64 {
        self[key].as_f64().unwrap_or_default()
    }

    fn list(&self, key: &str) -> &[Value] {
        self[key].as_array().map_or(&[], Vec::as_slice)
    }
}

/// A page's strings may hold half of a surrogate pair, which Chromium escapes and serde refuses.
pub(super) fn parse_json<T: DeserializeOwned>(json: &[u8]) -> serde_json::Result<T> {
    serde_json::from_slice(json).or_else(|_| serde_json::from_slice(&replace_lone_surrogates(json)))
}

fn replace_lone_surrogates(json: &[u8]) -> Vec<u8> {
    let unit_at = |at: usize| {
        let digits = json.get(at..at + 6)?.strip_prefix(br"\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let (mut replaced, mut at) = (json.to_vec(), 0);
    while at < json.len() {
        at += match unit_at(at) {
            Some(0xd800..0xdc00) if matches!(unit_at(at + 6), Some(0xdc00..0xe000)) => 12,
            Some(0xd800..0xe000) => {
                replaced[at..at + 6].copy_from_slice(br"\ufffd");
                6
            }
            _ => 1 + usize::from(json[at] == b'\\'),
        };
    }
    replaced
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lone_surrogates_are_replaced() {
        let replaced = replace_lone_surrogates(br#""\ud83d\ude42 \ud83d \ude42\ud83d \\ud83d""#);
        assert_eq!(serde_json::from_slice::<String>(&replaced).unwrap(), "🙂 \u{fffd} \u{fffd}\u{fffd} \\ud83d");
    }
}
