//! QuickJS on a thread of its own, so that a script which never yields holds up nothing else.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, mpsc};
use std::time::Duration;

use rquickjs::{Context as JsContext, Ctx, Function, Object, Runtime};
use serde::Deserialize;
use tokio::sync::mpsc::{Receiver, Sender, channel};

use crate::browser::bundle::bundle;

static API: LazyLock<String> = LazyLock::new(|| {
    bundle(&[
        include_str!("../values.js"),
        include_str!("api/host.js"),
        include_str!("api/url.js"),
        include_str!("api/network.js"),
        include_str!("api/input.js"),
        include_str!("api/secret.js"),
        include_str!("api/finder.js"),
        include_str!("api/locator.js"),
        include_str!("api/handle.js"),
        include_str!("api/frame.js"),
        include_str!("api/events.js"),
        include_str!("api/page.js"),
        include_str!("api/expect.js"),
        include_str!("api/test.js"),
        include_str!("api/main.js"),
    ])
});

const MEMORY: usize = 64 << 20;
const SCRIPT_STACK: usize = 1 << 20;
/// Events past this many are dropped while a script is too busy to take them.
const MAX_BACKLOG: usize = 4096;
/// `api/host.js` keeps below this by itself.
const MAX_OPEN_CALLS: usize = 64;
/// Where the rejection tracker finds the function to call.
const REJECTED: &str = "__rejected";

enum ToScript {
    Answer(u32, String),
    Event(Arc<str>),
}

pub(super) enum FromScript {
    Call(u32, String),
    Ended(Result<Option<String>, String>),
}

#[derive(Default)]
struct Signals {
    stop: AtomicBool,
    backlog: AtomicUsize,
}

/// Dropping it interrupts the script.
pub(super) struct Engine {
    incoming: mpsc::Sender<ToScript>,
    outgoing: Receiver<FromScript>,
    signals: Arc<Signals>,
    open_calls: usize,
}

struct ScriptThread<Ask> {
    page: String,
    code: String,
    may_apply_variant: bool,
    ask: Ask,
    incoming: mpsc::Receiver<ToScript>,
    outgoing: Sender<FromScript>,
    signals: Arc<Signals>,
}

impl Engine {
    pub fn start(
        page: &str,
        code: &str,
        may_apply_variant: bool,
        ask: impl Fn(&str) -> String + Send + 'static,
    ) -> Result<Self, String> {
        let ((to_script, incoming), (outgoing, from_script)) = (mpsc::channel(), channel(MAX_OPEN_CALLS));
        let signals = Arc::<Signals>::default();
        let (page, code, ended) = (page.into(), code.into(), outgoing.clone());
        let script = ScriptThread { page, code, may_apply_variant, ask, incoming, outgoing, signals: signals.clone() };
        let thread = std::thread::Builder::new().name("script".into()).stack_size(4 * SCRIPT_STACK);
        thread
            .spawn(move || ended.blocking_send(FromScript::Ended(script.run())).is_ok())
            .map_err(|error| error.to_string())?;
        Ok(Self { incoming: to_script, outgoing: from_script, signals, open_calls: 0 })
    }

    pub async fn next(&mut self) -> FromScript {
        let next = self.outgoing.recv().await.filter(|_| self.open_calls < MAX_OPEN_CALLS);
        self.open_calls += 1;
        next.unwrap_or_else(|| FromScript::Ended(Err("The script's runtime failed.".into())))
    }

    pub fn deliver(&mut self, id: u32, answer: String) {
        self.open_calls -= 1;
        let _ = self.incoming.send(ToScript::Answer(id, answer));
    }

    pub fn dispatch(&self, event: Arc<str>) {
        if self.signals.backlog.load(Ordering::Relaxed) < MAX_BACKLOG {
            self.signals.backlog.fetch_add(1, Ordering::Relaxed);
            let _ = self.incoming.send(ToScript::Event(event));
        }
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.signals.stop.store(true, Ordering::Relaxed);
    }
}

#[derive(Deserialize)]
struct ScriptResult {
    value: Option<String>,
    error: Option<String>,
}

impl<Ask: Fn(&str) -> String + 'static> ScriptThread<Ask> {
    fn run(self) -> Result<Option<String>, String> {
        let runtime = Runtime::new().map_err(|error| error.to_string())?;
        runtime.set_memory_limit(MEMORY);
        runtime.set_max_stack_size(SCRIPT_STACK);
        let signals = self.signals.clone();
        runtime.set_interrupt_handler(Some(Box::new(move || signals.stop.load(Ordering::Relaxed))));
        runtime.set_host_promise_rejection_tracker(Some(Box::new(|ctx, promise, reason, handled| {
            let tell = ctx.globals().get::<_, Function>(REJECTED);
            if tell.and_then(|tell| tell.call::<_, ()>((promise, reason, handled))).is_err() {
                ctx.catch();
            }
        })));
        let context = JsContext::full(&runtime).map_err(|error| error.to_string())?;
        let ending = context.with(|ctx| {
            self.event_loop(&ctx).map_err(|error| {
                let thrown = ctx.catch();
                // With no memory left for an error, QuickJS throws null.
                let message = thrown.as_exception().and_then(|exception| exception.message());
                let why = message
                    .unwrap_or_else(|| if thrown.is_null() { "out of memory".into() } else { error.to_string() });
                format!("The script failed: {why}")
            })
        })?;
        let ScriptResult { value, error } = serde_json::from_str(&ending).map_err(|error| error.to_string())?;
        error.map_or(Ok(value), Err)
    }

    fn event_loop<'js>(self, ctx: &Ctx<'js>) -> rquickjs::Result<String> {
        let Self { page, code, may_apply_variant, ask, incoming, outgoing, signals } = self;
        let host = Object::new(ctx.clone())?;
        let send = move |id: u32, call: String| outgoing.blocking_send(FromScript::Call(id, call)).is_ok();
        host.set("send", Function::new(ctx.clone(), send)?)?;
        host.set("ask", Function::new(ctx.clone(), move |question: String| ask(&question))?)?;
        let driver: Object = ctx.eval::<Function, _>(API.as_str())?.call((host, page, may_apply_variant))?;
        let method = |name: &str| driver.get::<_, Function<'js>>(name);
        ctx.globals().prop(REJECTED, method("rejected")?)?;
        method("start")?.call::<_, ()>((code,))?;
        loop {
            method("runDueTimers")?.call::<_, ()>(())?;
            ctx.drain_jobs()
                .map_err(|failed| failed.into_value(ctx).map_or_else(|error| error, |thrown| ctx.throw(thrown)))?;
            if let Some(ending) = method("ending")?.call(())? {
                return Ok(ending);
            }
            let wait = Duration::from_millis(method("timeToNextTimer")?.call::<_, f64>(())? as u64);
            match incoming.recv_timeout(wait) {
                Ok(ToScript::Answer(id, answer)) => method("deliver")?.call((id, answer))?,
                Ok(ToScript::Event(event)) => {
                    signals.backlog.fetch_sub(1, Ordering::Relaxed);
                    method("dispatch")?.call((&*event,))?
                }
                Err(mpsc::RecvTimeoutError::Timeout) => {}
                Err(mpsc::RecvTimeoutError::Disconnected) => return Ok("{}".into()),
            }
        }
    }
}
