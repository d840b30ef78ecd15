//! Any body is accepted or refused as the caller's fault, and what was accepted can be read back.
#![no_main]

mod mutate;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use errand::agent::{self, Agent, DefaultLimits};
use errand::net::Guard;
use errand::provider::{ProviderSettings, Providers};
use errand::sandbox::{self, Sandbox};
use errand::service::request::from_json;
use errand::service::{self, Caller, Sender, Service};
use errand::session::{Caps, Origin};
use errand::store::Store;
use errand::tools::{self, Toolbox};
use serde_json::Value;
use tokio::runtime::Runtime;

static EXAMPLES: LazyLock<Value> = LazyLock::new(|| serde_json::from_str(include_str!("intake.json")).unwrap());
static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap());
static SERVICE: LazyLock<Arc<Service>> = LazyLock::new(|| RUNTIME.block_on(service()));

/// Its queue is never started, so no turn starts and no address in a body is ever dialled.
async fn service() -> Arc<Service> {
    let data_dir = tempfile::tempdir_in("/dev/shm").unwrap().keep();
    let guard = Arc::new(Guard::new(Default::default()));
    let sandbox = Arc::new(Sandbox::new(sandbox::SandboxSettings {
        executable: "/bin/false".into(),
        data_dir: data_dir.clone(),
        guard: guard.clone(),
        max_shells: None,
        ca_file: None,
    }));
    let store = Store::open(&data_dir.join("errand.db")).unwrap();
    let (browser, search, skills) = Default::default();
    let tools = tools::Settings { browser, search, skills, data_dir, guard: guard.clone(), sandbox, jarvis_url: None };
    let toolbox = Arc::new(Toolbox::new(tools, store.clone()));
    let variables = [("ANTHROPIC_API_KEY", "a-test-key"), ("ANTHROPIC_BASE_URL", "http://127.0.0.1:1")];
    let variables = variables.map(|(name, value)| (name.into(), value.into())).into();
    let providers = Providers::new(ProviderSettings { variables, ..Default::default() }).unwrap();
    let settings = agent::Settings {
        retry_base: Duration::ZERO,
        retry_for: Duration::ZERO,
        limits: DefaultLimits { max_steps: 1, max_tokens: 1, max_seconds: 1.0 },
        ceiling: Caps { max_live_children: 4, max_live_browsers: 4 },
    };
    let turns = errand::turn::Turns::new(store.clone(), Default::default());
    let agent = Agent::new(settings, providers, toolbox.clone(), turns);
    let (environment_key, public_url, origin, jarvis_hosts) = Default::default();
    let settings = service::Settings { environment_key, public_url, origin, jarvis_hosts, relays: Vec::new(), guard };
    Service::new(settings, store, toolbox.workspaces.clone(), toolbox.evidence.clone(), toolbox, agent)
}

async fn submit(service: &Arc<Service>, body: &[u8]) -> service::Result<()> {
    let sender = Sender::new(Caller::default(), Origin::External);
    let id = service.create(sender.clone(), from_json(body)?).await?.session_id;
    let follow_up = async { service.send(sender, id.clone(), from_json(body)?).await }.await;
    service.cancel(id.clone()).await.unwrap();
    service.status(id.clone()).await.unwrap();
    service.messages(id.clone(), Default::default()).await.unwrap();
    service.delete(id).await.unwrap();
    follow_up.map(drop)
}

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    mutate::json(&EXAMPLES, data, size, most, seed)
});

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let service = &*SERVICE;
    if let Err(error) = RUNTIME.block_on(submit(service, body)) {
        assert!(!matches!(error, service::Error::Internal | service::Error::Unavailable(_)), "{error}");
    }
});
