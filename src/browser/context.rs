//! One session's share of the browser: its cookies, its storage and its pages.

use std::ops::Deref;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, broadcast, watch};
use url::Url;

use super::cdp::{CdpSession, JsonFields};
use super::downloads::{self, Downloads};
use super::instance::Instance;
use super::intercept::Interceptor;
use super::references::References;
use super::secrets::Vault;
use super::{BrowserTimeouts, Error, Page, Viewport, popups};

/// Popups count.
const MAX_PAGES: usize = 8;

/// Dropping it closes its pages and releases its permit.
pub struct BrowserContext {
    pub(super) shared: Arc<ContextState>,
    pub(super) timeouts: BrowserTimeouts,
    instance: Arc<Instance>,
    permit: Option<OwnedSemaphorePermit>,
    runtime: Handle,
}

/// The part of a context that the browser's events reach.
pub(super) struct ContextState {
    pub interceptor: Arc<Interceptor>,
    /// What happens on its pages, as JSON, for scripts that are running.
    pub events: broadcast::Sender<Arc<str>>,
    pub id: String,
    pub root: CdpSession,
    pub user_agent: String,
    pub references: Arc<Mutex<References>>,
    pub vault: Mutex<Vault>,
    pub downloads: watch::Sender<Downloads>,
    /// Oldest first.
    pages: Mutex<Vec<Arc<Page>>>,
    front: Mutex<Option<Arc<Page>>>,
}

/// A page for one job, such as a check or a preview. Dropping it closes it.
pub struct ScratchPage(Arc<Page>);

impl BrowserContext {
    pub(super) async fn create(instance: &Instance) -> Result<String, Error> {
        let created = instance.root.call("Target.createBrowserContext", json!({"disposeOnDetach": true})).await?;
        let id = created.text("browserContextId");
        let save = json!({"behavior": "allowAndName", "downloadPath": downloads::FOLDER, "browserContextId": id, "eventsEnabled": true});
        instance.root.send("Browser.setDownloadBehavior", save);
        Ok(id.into())
    }

    pub(super) fn new(
        instance: Arc<Instance>,
        id: String,
        interceptor: Arc<Interceptor>,
        timeouts: BrowserTimeouts,
        permit: OwnedSemaphorePermit,
    ) -> Self {
        let shared = Arc::new(ContextState {
            id: id.clone(),
            references: Arc::default(),
            vault: Mutex::new(Vault::new(&interceptor.site_auth)),
            downloads: watch::Sender::default(),
            interceptor,
            events: broadcast::Sender::new(512),
            root: instance.root.clone(),
            user_agent: instance.user_agent.get().cloned().unwrap_or_default(),
            pages: Mutex::default(),
            front: Mutex::default(),
        });
        instance.contexts.lock().insert(id, Arc::downgrade(&shared));
        Self { shared, timeouts, instance, permit: Some(permit), runtime: Handle::current() }
    }

    /// False once the browser has crashed or the connection to it has broken.
    pub fn is_alive(&self) -> bool {
        self.instance.connection.is_open()
    }

    /// Starts serving hosted URLs to its pages if anything has been published. Call it before each tool call.
    pub async fn intercept_hosted(&self) {
        self.shared.interceptor.host_if_in_use().await;
    }

    /// Opens a blank page.
    pub async fn new_page(&self, viewport: Viewport) -> Result<Arc<Page>, Error> {
        if self.pages().len() >= MAX_PAGES {
            return Err(Error::Failed(format!("{MAX_PAGES} pages are open, which is the limit. Close one first.")));
        }
        let blank = json!({"url": "about:blank", "browserContextId": self.shared.id});
        // Chromium attaches to the target before it answers.
        let created = self.instance.root.call("Target.createTarget", blank).await?;
        let page = self.shared.page(created.text("targetId")).ok_or(Error::Gone)?;
        // Until its process has answered once, a page could navigate without reporting all that it does.
        let (sized, ()) = tokio::join!(page.set_viewport(viewport), page.probe());
        sized.inspect_err(|_| page.close())?;
        Ok(page)
    }

    /// Opens a blank page that shares the session's cookies and permit.
    pub async fn scratch_page(&self, viewport: Viewport) -> Result<ScratchPage, Error> {
        self.new_page(viewport).await.map(ScratchPage)
    }

    pub fn pages(&self) -> Vec<Arc<Page>> {
        self.shared.pages()
    }

    /// The page that was last brought to the front, even if it has closed since.
    pub fn front(&self) -> Option<Arc<Page>> {
        self.shared.front()
    }

    pub fn bring_to_front(&self, page: Arc<Page>) {
        *self.shared.front.lock() = Some(page);
    }

    /// The names and values of the cookies that the browser would send to `url`.
    pub async fn cookies_for(&self, url: &Url) -> Result<Vec<(String, String)>, Error> {
        let Some(page) = self.pages().into_iter().next() else { return Ok(Vec::new()) };
        let found = page.session.call("Network.getCookies", json!({"urls": [url]})).await?;
        Ok(found
            .list("cookies")
            .iter()
            .map(|cookie| (cookie.text("name").into(), cookie.text("value").into()))
            .collect())
    }
}

impl Drop for BrowserContext {
    fn drop(&mut self) {
        let (instance, permit, idle) = (self.instance.clone(), self.permit.take(), self.timeouts.idle);
        let disposed = instance.root.call("Target.disposeBrowserContext", json!({"browserContextId": self.shared.id}));
        let shared = self.shared.clone();
        self.runtime.spawn(async move {
            // A browser that cannot close a context is stuck, and the next caller starts another.
            if let Err(Error::Timeout { .. }) = disposed.await {
                instance.connection.close();
            }
            instance.contexts.lock().remove(&shared.id);
            shared.pages().iter().for_each(|page| page.mark_closed());
            drop((shared, permit));
            tokio::time::sleep(idle).await;
            drop(instance);
        });
    }
}

impl ContextState {
    pub fn pages(&self) -> Vec<Arc<Page>> {
        let mut pages = self.pages.lock();
        pages.retain(|page| !page.is_closed());
        pages.clone()
    }

    pub fn front(&self) -> Option<Arc<Page>> {
        self.front.lock().clone()
    }

    pub fn page(&self, id: &str) -> Option<Arc<Page>> {
        self.pages().into_iter().find(|page| page.id() == id)
    }

    pub fn adopt(&self, session: CdpSession, target: &Value) {
        let (id, opener) = (target.text("targetId"), self.page(target.text("openerId")));
        if opener.as_ref().is_some_and(|opener| opener.state.lock().blocks_requests) {
            return popups::refuse(session, id.into(), opener);
        }
        if self.pages().len() >= MAX_PAGES {
            if let Some(opener) = opener {
                opener.notify(format!("A popup was closed at once: {MAX_PAGES} pages are open, which is the limit."));
            }
            return popups::refuse(session, id.into(), None);
        }
        let page = Page::attach(session, id, self);
        self.pages.lock().push(page.clone());
        if let Some(opener) = opener {
            tokio::spawn(popups::announce(page, opener));
        }
    }
}

impl Deref for ScratchPage {
    type Target = Arc<Page>;

    fn deref(&self) -> &Arc<Page> {
        &self.0
    }
}

impl Drop for ScratchPage {
    fn drop(&mut self) {
        self.0.close();
    }
}
