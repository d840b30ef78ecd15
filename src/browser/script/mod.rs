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
use super::{BrowserContext, Capture, Page};

/// Answers `page.applyVariant(...)`, given its arguments.
pub type VariantHook<'a> = &'a (dyn Fn(Vec<Value>) -> BoxFuture<'a, Result<Value, String>> + Sync);

#[derive(Debug)]
pub struct ScriptOutcome {
    /// What the script returned, as text or JSON, or why it failed.
    pub result: Result<Option<String>, String>,
    /// What it wrote to its own console.
    pub printed: String,
    pub captures: Vec<Capture>,
}

/// Runs `code`, the body of an async function. Dropping the future stops the script.
pub async fn run(
    context: &BrowserContext,
    page: &Page,
    code: &str,
    apply_variant: Option<VariantHook<'_>>,
) -> ScriptOutcome {
    let calls = Calls { context, apply_variant, captures: Mutex::default() };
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
    ScriptOutcome { result, printed, captures: calls.captures.into_inner() }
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
    let ask = move |call: &str| sync_calls::answer(&shared, &printed, call);
    let mut engine = Engine::start(page.id(), code, calls.apply_variant.is_some(), ask)?;
    let mut running = FuturesUnordered::new();
    loop {
        tokio::select! {
            event = events.recv() => event.into_iter().for_each(|event| engine.dispatch(event)),
            Some((id, answer)) = running.next() => {
                // What happened during a call reaches its listeners before the call ends.
                for _ in 0..events.len() {
                    events.try_recv().into_iter().for_each(|event| engine.dispatch(event));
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
