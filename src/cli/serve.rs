//! `errand serve`.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use secrecy::ExposeSecret;
use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;
use url::Url;

use super::output::print;
use super::settings::{self, LogFormat, Settings, variable};
use crate::agent::{self, Agent, DefaultLimits};
use crate::api::connections::{self, ConnectionLimits};
use crate::net::Guard;
use crate::relay::Relay;
use crate::sandbox::{self, Sandbox};
use crate::service::keys::{self, Hash};
use crate::service::{self, Service};
use crate::session::Caps;
use crate::store::{KeyGrants, Store};
use crate::tools::{self, Toolbox};
use crate::traces::{self, Collector};
use crate::turn::{Capacity, Turns};
use crate::webhook::Outbox;

/// How long requests in flight get to finish once the server is told to stop.
const GRACE: Duration = Duration::from_secs(3);
const BACKLOG: u32 = 4096;

pub async fn serve(settings: Settings) -> anyhow::Result<()> {
    start_logging(&settings);
    settings::unknown_variables().iter().for_each(|warning| tracing::warn!("{warning}"));
    // Every open stream and model call holds a socket.
    let max_files = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: max_files, maximum: max_files });
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);

    let (providers, guard) = (settings.providers()?, Arc::new(settings.guard()?));
    let model = providers.model(None);
    if let (Ok(model), Some(_)) = (&model, settings.daily_budget_usd)
        && !model.has_price()
    {
        bail!("ERRAND_DAILY_BUDGET_USD cannot hold: {} has no known price; give it one in ERRAND_PRICES", model.name());
    }
    let (policy, slack, linear) = (settings.relay_policy()?, settings.slack()?, settings.linear()?);
    let relays = slack.iter().map(|_| "slack").chain(linear.iter().map(|_| "linear")).collect();
    let _lock = settings.data.lock()?;
    let listener = listen(settings.listen)
        .with_context(|| format!("cannot listen on {}; choose another --listen", settings.listen))?;
    let address = listener.local_addr()?;
    guard.protect(address);

    // These variables are often set for a whole cluster, so ones that Errand cannot use do not stop it.
    match Collector::from_environment(variable) {
        Ok(collector) => collector.into_iter().for_each(Collector::start),
        Err(why) => tracing::warn!("traces are off: {why}"),
    }
    let kernel = settings.kernel(&settings.data.path()?);
    if let Some(kernel) = &kernel {
        tokio::spawn(kernel.delete_recorded());
    }
    let store = settings.data.open()?;
    store.seal_secrets().await.context("cannot encrypt the stored secrets")?;
    let toolbox = toolbox(&settings, &guard, store.clone())?;
    let origin = origin(settings.public_url.as_ref(), address);
    toolbox.set_origin(&origin);
    let capacity = Capacity { max_runs: settings.max_runs, daily_budget_usd: settings.daily_budget_usd };
    let turns = Turns::new(store.clone(), capacity);
    let agent = Agent::new(agent_settings(&settings), providers, toolbox.clone(), turns);
    agent.start().await?;
    let (workspaces, evidence, hosting) =
        (toolbox.workspaces.clone(), toolbox.evidence.clone(), toolbox.hosting.clone());
    let service = Service::new(
        service_settings(&settings, &guard, &origin, relays),
        store.clone(),
        workspaces,
        evidence,
        toolbox,
        agent,
    );
    tokio::spawn(service.clone().keep_schedules());
    let relay = Relay::start(service.clone(), policy, slack, linear);
    tokio::spawn(Outbox::new(store.clone(), guard, relay.clone(), settings.webhook_retry_base).run());
    tokio::spawn(
        service.clone().clean_up(settings.retention_days.map(|days| Duration::from_secs_f64(days * 86_400.0))),
    );

    let has_shown_key = service.settings.environment_key.is_none() && make_first_key(&store).await?;
    super::people::welcome(&store, &origin, has_shown_key).await?;
    match model {
        Ok(model) => tracing::info!(model = model.name(), data = %settings.data.path()?.display(), "ready"),
        Err(why) => tracing::warn!("{why}"),
    }
    eprintln!("Errand is listening on http://{address}");

    let (stop, stopped) = oneshot::channel::<()>();
    let router = crate::api::router(service.clone(), hosting)
        .merge(crate::editor::router(service.clone()))
        .merge(relay.router());
    let limits = ConnectionLimits::within(getrlimit(Resource::Nofile).current);
    let server = tokio::spawn(connections::serve(listener, router, limits, async { drop(stopped.await) }));
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    tracing::info!("stopping; open runs resume at the next start");
    drop(stop);
    let interrupted = service.stop().await;
    let _ = tokio::time::timeout(GRACE, server).await;
    traces::flush().await;
    if let Some(kernel) = kernel {
        let _ = tokio::time::timeout(GRACE, kernel.delete_recorded()).await;
    }
    Ok(interrupted?)
}

fn start_logging(settings: &Settings) {
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    let lines = match settings.log_format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
    };
    // rmcp logs what servers say, which can repeat a session's secret headers.
    let levels = Targets::new().with_default(settings.log).with_target("rmcp", LevelFilter::OFF);
    tracing_subscriber::registry().with(lines).with(levels).init();
}

/// Where people reach this server.
fn origin(public_url: Option<&Url>, mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let written = format!("http://{address}");
    public_url.cloned().or_else(|| Url::parse(&written).ok()).map_or(written, |url| url.origin().ascii_serialization())
}

fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

pub(super) fn sandbox(settings: &Settings, guard: &Arc<Guard>, data_dir: PathBuf) -> anyhow::Result<Arc<Sandbox>> {
    Ok(Arc::new(Sandbox::new(sandbox::SandboxSettings {
        executable: std::env::current_exe()?,
        data_dir,
        guard: guard.clone(),
        max_shells: settings.max_shells,
        ca_file: variable("SSL_CERT_FILE").map(Into::into),
    })))
}

pub(super) fn toolbox(settings: &Settings, guard: &Arc<Guard>, store: Store) -> anyhow::Result<Arc<Toolbox>> {
    let data_dir = settings.data.path()?;
    let sandbox = sandbox(settings, guard, data_dir.clone())?;
    let tools = tools::Settings {
        browser: settings.browser(&data_dir),
        search: settings.search(),
        skills: settings.skills()?,
        data_dir,
        guard: guard.clone(),
        sandbox,
        jarvis_url: settings.jarvis_url.clone(),
    };
    Ok(Arc::new(Toolbox::new(tools, store)))
}

fn agent_settings(settings: &Settings) -> agent::Settings {
    let Settings { max_steps, max_tokens, max_seconds, max_live_children, max_live_browsers, .. } = *settings;
    agent::Settings {
        retry_base: settings.model_retry_base,
        retry_for: settings.model_retry_for,
        limits: DefaultLimits { max_steps, max_tokens, max_seconds },
        ceiling: Caps { max_live_children, max_live_browsers },
    }
}

fn service_settings(
    settings: &Settings,
    guard: &Arc<Guard>,
    origin: &str,
    relays: Vec<&'static str>,
) -> service::Settings {
    let house = settings
        .jarvis_url
        .iter()
        .filter_map(|url| Some(format!("{}:{}", url.host_str()?, url.port_or_known_default()?)));
    service::Settings {
        environment_key: variable("ERRAND_API_KEY").as_deref().map(Hash::of),
        public_url: settings.public_url.clone(),
        origin: origin.into(),
        jarvis_hosts: settings.jarvis_hosts.iter().cloned().chain(house).collect(),
        relays,
        guard: guard.clone(),
    }
}

/// There is no way in without a key, so a server that has never had one makes one. Says whether it did.
async fn make_first_key(store: &Store) -> anyhow::Result<bool> {
    let keys = store.read(|db| db.keys()).await?;
    if keys.is_empty() {
        let (_, key) = keys::create(store, "first".into(), KeyGrants::default()).await?;
        print(format_args!(
            "Here is your API key. It is shown only this once:\n\n  export ERRAND_API_KEY={}\n\n\
             Then, in another terminal, try: errand run \"Say hello\"\n",
            key.expose_secret()
        ))?;
    } else if keys.iter().all(|key| key.revoked_at.is_some()) {
        tracing::warn!("every API key is revoked; make one with `errand keys create`");
    }
    Ok(keys.is_empty())
}
