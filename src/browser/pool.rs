//! Hands out contexts under a cap, from a browser that runs only while it is wanted.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use secrecy::SecretString;
use tokio::sync::{Mutex, Semaphore};

use super::cdp::CdpConnection;
use super::instance::{Instance, START_TIMEOUT};
use super::intercept::{Hosted, Interceptor};
use super::{BrowserContext, Error, Kernel, chromium, transport};
use crate::net::Guard;
use crate::sandbox::{Sandbox, machine_memory};
use crate::session::SiteAuth;

/// Contexts get half the machine's memory, at what a heavy page with its frames takes.
const MEMORY_PER_CONTEXT: u64 = 384 << 20;
/// More pages than this on one core only make each other time out.
const CONTEXTS_PER_CORE: usize = 8;
const REMOTE_CONTEXTS: usize = 16;

#[derive(Debug, Default)]
pub struct Settings {
    /// `ERRAND_CHROMIUM`
    pub chromium: Option<PathBuf>,
    /// `ERRAND_BROWSER_URL`
    pub remote_url: Option<SecretString>,
    /// `KERNEL_API_KEY`. It is used unless `remote_url` is set.
    pub kernel: Option<Arc<Kernel>>,
    /// `ERRAND_MAX_BROWSERS`
    pub max_contexts: Option<usize>,
    pub timeouts: BrowserTimeouts,
}

#[derive(Debug, Clone, Copy)]
pub struct BrowserTimeouts {
    /// For the answer to one command.
    pub command: Duration,
    /// For one script, start to end.
    pub script: Duration,
    /// How long the local browser outlives its last context.
    pub idle: Duration,
}

impl Default for BrowserTimeouts {
    fn default() -> Self {
        Self { command: Duration::from_secs(30), script: Duration::from_secs(120), idle: Duration::from_secs(60) }
    }
}

enum BrowserSource {
    Local(Result<PathBuf, Error>),
    Remote(SecretString),
    Kernel(Arc<Kernel>),
}

pub struct Browsers {
    source: BrowserSource,
    sandbox: Arc<Sandbox>,
    guard: Arc<Guard>,
    hosted: OnceLock<Arc<Hosted>>,
    timeouts: BrowserTimeouts,
    cap: usize,
    permits: Arc<Semaphore>,
    /// Contexts keep it alive.
    local: Mutex<Weak<Instance>>,
}

impl Browsers {
    /// Looks for Chromium and starts nothing.
    pub fn new(settings: Settings, sandbox: Arc<Sandbox>, guard: Arc<Guard>) -> Self {
        let (source, default_cap) = match (settings.remote_url, settings.kernel) {
            (Some(url), _) => (BrowserSource::Remote(url), REMOTE_CONTEXTS),
            (None, Some(kernel)) => (BrowserSource::Kernel(kernel), REMOTE_CONTEXTS),
            (None, None) => {
                let cores = std::thread::available_parallelism().map_or(1, usize::from);
                let fit = (machine_memory() / 2 / MEMORY_PER_CONTEXT) as usize;
                (BrowserSource::Local(chromium::find(settings.chromium.as_deref())), fit.min(cores * CONTEXTS_PER_CORE))
            }
        };
        let cap = settings.max_contexts.unwrap_or(default_cap).clamp(1, 4096);
        let permits = Arc::new(Semaphore::new(cap));
        let (timeouts, local, hosted) = (settings.timeouts, Mutex::default(), OnceLock::new());
        Self { source, sandbox, guard, timeouts, cap, permits, local, hosted }
    }

    /// Holds for the contexts opened from now on.
    pub fn host(&self, hosted: Hosted) {
        self.hosted.get_or_init(|| Arc::new(hosted));
    }

    /// Whether there is a browser to offer. Does not start it.
    pub async fn check(&self) -> Result<(), Error> {
        let BrowserSource::Local(program) = &self.source else { return Ok(()) };
        program.as_ref().map_err(Error::clone)?;
        self.sandbox.check().await.map_err(|why| Error::Unavailable(why.to_string()))
    }

    pub fn is_remote(&self) -> bool {
        !matches!(self.source, BrowserSource::Local(_))
    }

    pub fn cap(&self) -> usize {
        self.cap
    }

    /// Waits for a permit, first come first served.
    pub async fn open(&self, site_auth: &[SiteAuth]) -> Result<BrowserContext, Error> {
        self.check().await?;
        let permit =
            crate::sandbox::waiting::for_slot(self.permits.clone().acquire_owned()).await.map_err(|_| Error::Gone)?;
        let remote = self.is_remote();
        let interceptor =
            Arc::new(Interceptor::new(self.guard.clone(), site_auth.to_vec(), remote, self.hosted.get().cloned()));
        // A service bills for an open connection.
        let timeouts =
            BrowserTimeouts { idle: if remote { Duration::ZERO } else { self.timeouts.idle }, ..self.timeouts };
        let mut instance = self.instance().await?;
        let id = match BrowserContext::create(&instance).await {
            // The browser died since it was last used.
            Err(Error::Gone) => {
                instance = self.instance().await?;
                BrowserContext::create(&instance).await?
            }
            created => created?,
        };
        Ok(BrowserContext::new(instance, id, interceptor, timeouts, permit))
    }

    async fn instance(&self) -> Result<Arc<Instance>, Error> {
        let program = match &self.source {
            BrowserSource::Remote(url) => return self.connect(url, "ERRAND_BROWSER_URL").await,
            BrowserSource::Kernel(kernel) => {
                let (browser, url) = kernel.create().await?;
                let instance = self.connect(&url, "Kernel's browser").await?;
                instance.rented.get_or_init(|| browser);
                return Ok(instance);
            }
            BrowserSource::Local(program) => program.as_ref().map_err(Error::clone)?,
        };
        let mut local = self.local.lock().await;
        if let Some(running) = local.upgrade().filter(|instance| instance.connection.is_open()) {
            return Ok(running);
        }
        let failed = |why| Error::Unavailable(format!("{} did not start: {why}", program.display()));
        let (connection, outgoing) = CdpConnection::new(self.timeouts.command);
        let instance = Instance::new(connection.clone());
        let process = chromium::start(&self.sandbox, program, self.cap, connection, outgoing);
        let process = process.map_err(|error| failed(error.to_string()))?;
        if instance.handshake().await.is_err() {
            drop(instance);
            return Err(failed(process.await.unwrap_or_default()));
        }
        *local = Arc::downgrade(&instance);
        Ok(instance)
    }

    /// Each context has its own connection, which lets a service spread them over its machines.
    async fn connect(&self, url: &SecretString, name: &str) -> Result<Arc<Instance>, Error> {
        let silent = || Error::Unavailable(format!("{name} did not answer as a DevTools browser"));
        let (connection, outgoing) = CdpConnection::new(self.timeouts.command);
        let instance = Instance::new(connection.clone());
        let connecting = transport::over_websocket(connection, outgoing, url, name);
        tokio::time::timeout(START_TIMEOUT, connecting).await.map_err(|_| silent())??;
        instance.handshake().await.map_err(|_| silent())?;
        Ok(instance)
    }
}
