//! Runs a model's script against a page. The script gets a small set of calls, never the protocol.

mod calls;
mod engine;
mod sync_calls;

use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use serde_json::Value;

use self::calls::Calls;
use self::engine::{Engine, FromScript};
use super::context::ContextState;
use super::{BrowserContext, Capture, Download, Page};

/// Answers `page.applyVariant(...)`, given its arguments.
pub type VariantHook<'a> = &'a (dyn Fn(Vec<Value>) -> BoxFuture<'a, Result<Value, String>> + Sync);

/// Is shown a page that the script has read, before a call that may take it away.
pub type Witness<'a> = &'a (dyn Fn(Arc<Page>) -> BoxFuture<'a, ()> + Sync);

/// The session's files, for uploads and downloads.
pub trait Workspace: Sync {
    fn read(&self, path: String, max_bytes: u64) -> BoxFuture<'_, Result<Vec<u8>, String>>;
    /// Returns the file's path, which it chooses if none is given.
    fn save(&self, download: Download, path: Option<String>) -> BoxFuture<'_, Result<String, String>>;
}

/// What a script can reach beyond the browser.
#[derive(Default)]
pub struct Hooks<'a> {
    pub apply_variant: Option<VariantHook<'a>>,
    pub workspace: Option<&'a dyn Workspace>,
}

#[derive(Debug)]
pub struct ScriptOutcome {
    /// What the script returned, as text or JSON, or why it failed.
    pub result: Result<Option<String>, String>,
    /// What it wrote to its own console.
    pub printed: String,
    pub captures: Vec<Capture>,
    /// Whether it used the pointer or the keyboard, or loaded something.
    pub acted: bool,
    pub typed: bool,
}

/// Runs `code`, the body of an async function. Dropping the future stops the script.
pub async fn run(context: &BrowserContext, page: &Page, code: &str, hooks: Hooks<'_>) -> ScriptOutcome {
    run_witnessed(context, page, code, hooks, None).await
}

/// As [`run`], and `witness` is shown each page that the script reads and then leaves.
pub async fn run_witnessed<'a>(
    context: &BrowserContext,
    page: &Page,
    code: &str,
    hooks: Hooks<'a>,
    witness: Option<Witness<'a>>,
) -> ScriptOutcome {
    let (acted, typed, has_read) = Default::default();
    let calls = Calls { context, hooks, witness, captures: Mutex::default(), acted, typed, has_read };
    let printed = Arc::new(Mutex::new(String::new()));
    let limit = context.timeouts.script;
    let result = match tokio::time::timeout(limit, drive(&calls, page, code, printed.clone())).await {
        Ok(result) => result,
        Err(_) => {
            page.recover().await;
            Err(format!("The script was stopped after {} s, which is the limit. Do less in one call.", limit.as_secs()))
        }
    };
    let printed = std::mem::take(&mut *printed.lock());
    let (acted, typed) = (calls.acted.into_inner(), calls.typed.into_inner());
    ScriptOutcome { result, printed, captures: calls.captures.into_inner(), acted, typed }
}

async fn drive(
    calls: &Calls<'_, '_>,
    page: &Page,
    code: &str,
    printed: Arc<Mutex<String>>,
) -> Result<Option<String>, String> {
    let shared = calls.context.shared.clone();
    let _dialogs = ReleaseDialogs(shared.clone());
    let mut events = shared.events.subscribe();
    let ask = move |call: &str| shared.redact_for_script(sync_calls::answer(&shared, &printed, call));
    let redacted = |event: Arc<str>| calls.context.shared.redact_for_script(event.to_string()).into();
    let mut engine = Engine::start(page.id(), code, calls.hooks.apply_variant.is_some(), ask)?;
    let mut running = FuturesUnordered::new();
    loop {
        tokio::select! {
            event = events.recv() => event.into_iter().for_each(|event| engine.dispatch(redacted(event))),
            Some((id, answer)) = running.next() => {
                // What happened during a call reaches its listeners before the call ends.
                for _ in 0..events.len() {
                    events.try_recv().into_iter().for_each(|event| engine.dispatch(redacted(event)));
                }
                engine.deliver(id, answer);
            }
            outgoing = engine.next() => match outgoing {
                FromScript::Call(id, call) => running.push(async move { (id, calls.answer(&call).await) }),
                FromScript::Ended(result) => return result,
            },
        }
    }
}

struct ReleaseDialogs(Arc<ContextState>);

impl Drop for ReleaseDialogs {
    fn drop(&mut self) {
        self.0.pages().iter().for_each(|page| page.release_dialogs());
    }
}
