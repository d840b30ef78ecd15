//! One running browser. It hands each new target to the context that it belongs to.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::Error;
use super::cdp::{CdpConnection, CdpSession, JsonFields};
use super::context::ContextState;
use super::kernel::KernelBrowser;

/// Chromium starts in well under a second on an idle machine, and a remote service may have a queue.
pub(super) const START_TIMEOUT: Duration = Duration::from_secs(60);

/// Dropping it stops the browser.
pub(super) struct Instance {
    pub connection: Arc<CdpConnection>,
    pub root: CdpSession,
    pub user_agent: OnceLock<String>,
    pub contexts: Mutex<HashMap<String, Weak<ContextState>>>,
    /// Kept so that the service's browser is deleted with this.
    pub rented: OnceLock<KernelBrowser>,
}

/// New targets wait until they have been set up, so that none makes a request unseen.
pub(super) fn attach_to_new_targets() -> Value {
    json!({"autoAttach": true, "waitForDebuggerOnStart": true, "flatten": true})
}

/// Resumes and detaches from a target that belongs to none of our contexts.
pub(super) fn release(parent: &CdpSession, target: &CdpSession) {
    target.send("Runtime.runIfWaitingForDebugger", json!({}));
    parent.send("Target.detachFromTarget", json!({"sessionId": target.id}));
}

impl Instance {
    pub fn new(connection: Arc<CdpConnection>) -> Arc<Self> {
        let root = connection.session("");
        let instance = Arc::new(Self {
            connection,
            root,
            user_agent: OnceLock::new(),
            contexts: Mutex::default(),
            rented: OnceLock::new(),
        });
        let weak = Arc::downgrade(&instance);
        instance.root.listen(move |_, event, params| {
            if let Some(instance) = weak.upgrade() {
                instance.observe(event, params);
            }
        });
        instance
    }

    /// Waits for the browser's first answer.
    pub async fn handshake(&self) -> Result<(), Error> {
        let version = self.root.call_within(START_TIMEOUT, "Browser.getVersion", json!({}));
        let attached = self.root.call("Target.setAutoAttach", attach_to_new_targets());
        let _ = self.user_agent.set(version.await?.text("userAgent").into());
        attached.await.map(drop)
    }

    fn live_contexts(&self) -> Vec<Arc<ContextState>> {
        self.contexts.lock().values().filter_map(Weak::upgrade).collect()
    }

    fn observe(&self, event: &str, params: &Value) {
        match event {
            "Target.attachedToTarget" => {
                let (session, target) = (self.root.other(params.text("sessionId")), &params["targetInfo"]);
                let context = self.contexts.lock().get(target.text("browserContextId")).and_then(Weak::upgrade);
                match context {
                    Some(context) if target["type"] == "page" => context.adopt(session, target),
                    Some(context) => context.interceptor.watch_worker(&session),
                    None => release(&self.root, &session),
                }
            }
            "Browser.downloadWillBegin" => {
                let contexts = self.live_contexts();
                // Its frame has gone, so nothing would save it or limit its size.
                if !contexts.iter().any(|context| context.download_began(params)) {
                    contexts.iter().for_each(|context| context.cancel_download(params.text("guid")));
                }
            }
            "Browser.downloadProgress" => {
                self.live_contexts().iter().for_each(|context| context.download_progressed(params))
            }
            _ => {}
        }
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        self.connection.close();
    }
}
