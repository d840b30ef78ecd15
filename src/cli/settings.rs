//! The server's settings. Each is an environment variable and, unless secret, a flag.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use clap::builder::BoolishValueParser;
use clap::error::{ContextKind, ContextValue};
use clap::{Args, CommandFactory, FromArgMatches, ValueEnum, value_parser};
use url::Url;

use super::Cli;
use super::data::DataDir;
use crate::browser::Kernel;
use crate::net::{Allowlist, EgressProxy, Guard};
use crate::provider::{self, Price, ProviderSettings};
use crate::relay::{Linear, RelayPolicy, Slack};
use crate::tools::{SearchService, Skill, discover_skills};

/// Settings that are read from the environment alone.
const SECRETS: [&str; 6] = [
    "ERRAND_SECRET_KEY",
    "ERRAND_CALLBACK_SECRET",
    "ERRAND_API_KEY",
    "ERRAND_EGRESS_PROXY",
    "ERRAND_BROWSER_URL",
    "ERRAND_JARVIS_TOKEN",
];
/// Read by the scripts that start the server.
const OF_SCRIPTS: [&str; 2] = ["ERRAND_BIN", "ERRAND_LOCAL_MODEL"];

#[derive(Args)]
pub struct Settings {
    /// The address to listen on
    #[arg(long, env = "ERRAND_LISTEN", default_value = "127.0.0.1:8787", value_name = "HOST:PORT", value_parser = address)]
    pub listen: SocketAddr,
    #[command(flatten)]
    pub data: DataDir,
    /// The address that people use, such as https://errand.example.com
    #[arg(long, env = "ERRAND_PUBLIC_URL", value_name = "URL", value_parser = web_url)]
    pub public_url: Option<Url>,
    /// Delete sessions after this many idle days [default: never]
    #[arg(long, env = "ERRAND_RETENTION_DAYS", value_name = "DAYS", value_parser = positive)]
    pub retention_days: Option<f64>,
    /// A folder of skills, read at start [default: "skills" in the data directory]
    #[arg(long, env = "ERRAND_SKILLS_DIR", value_name = "DIR")]
    pub skills_dir: Option<PathBuf>,
    /// error, warn, info, debug or off
    #[arg(long, env = "ERRAND_LOG", default_value = "info", value_name = "LEVEL")]
    pub log: tracing::level_filters::LevelFilter,
    #[arg(long, env = "ERRAND_LOG_FORMAT", default_value = "text", value_name = "FORMAT", ignore_case = true)]
    pub log_format: LogFormat,

    /// PROVIDER/ID, such as anthropic/claude-sonnet-5-6 or ollama/qwen3 [default: by the provider key that is set]
    #[arg(long, env = "ERRAND_MODEL", value_name = "NAME", help_heading = "Model")]
    pub model: Option<String>,
    /// Models that a turn goes on with, in order, while its own is down
    #[arg(long, env = "ERRAND_FALLBACK_MODELS", value_name = "LIST", value_delimiter = ',', help_heading = "Model")]
    pub fallback_models: Vec<String>,
    /// Models that a request may name, each exact or ending in * [default: those of the providers that are set up]
    #[arg(long, env = "ERRAND_ALLOWED_MODELS", value_name = "LIST", value_delimiter = ',', help_heading = "Model")]
    pub allowed_models: Vec<String>,
    /// The window of a model that Errand does not know
    #[arg(long, env = "ERRAND_CONTEXT_WINDOW", value_name = "TOKENS", value_parser = value_parser!(u32).range(1..), help_heading = "Model")]
    pub context_window: Option<u32>,
    /// USD per million tokens, as MODEL=INPUT:CACHED:OUTPUT
    #[arg(long, env = "ERRAND_PRICES", value_name = "LIST", value_delimiter = ',', help_heading = "Model")]
    pub prices: Vec<Price>,
    /// The first delay after a failed model call; it doubles
    #[arg(long, env = "ERRAND_MODEL_RETRY_BASE", default_value = "2s", value_name = "TIME", value_parser = duration, help_heading = "Model")]
    pub model_retry_base: Duration,
    /// How long a turn waits for a provider that serves nobody
    #[arg(long, env = "ERRAND_MODEL_RETRY_FOR", default_value = "1h", value_name = "TIME", value_parser = duration, help_heading = "Model")]
    pub model_retry_for: Duration,
    #[arg(long, env = "ANTHROPIC_BASE_URL", value_name = "URL", hide_env_values = true, help_heading = "Model")]
    pub anthropic_base_url: Option<String>,
    #[arg(long, env = "OPENAI_BASE_URL", value_name = "URL", hide_env_values = true, help_heading = "Model")]
    pub openai_base_url: Option<String>,
    #[arg(long, env = "GOOGLE_GEMINI_BASE_URL", value_name = "URL", hide_env_values = true, help_heading = "Model")]
    pub gemini_base_url: Option<String>,

    /// Private hosts or ranges that may be reached, such as callback=127.0.0.1:3000,10.1.0.0/16
    #[arg(long, env = "ERRAND_ALLOW_PRIVATE", value_name = "LIST", help_heading = "Network")]
    pub allow_private: Option<Allowlist>,
    /// The first delay after a failed webhook; it grows fourfold
    #[arg(long, env = "ERRAND_WEBHOOK_RETRY_BASE", default_value = "5s", value_name = "TIME", value_parser = duration, help_heading = "Network")]
    pub webhook_retry_base: Duration,
    /// The browser to run [default: a Chromium on PATH]
    #[arg(long, env = "ERRAND_CHROMIUM", value_name = "PATH", help_heading = "Network")]
    pub chromium: Option<PathBuf>,
    /// Where KERNEL_API_KEY is used, for hosted browsers
    #[arg(long, env = "KERNEL_BASE_URL", default_value = "https://api.onkernel.com", value_name = "URL", value_parser = web_url, help_heading = "Network")]
    pub kernel_base_url: Url,
    /// A SearXNG instance, for web_search
    #[arg(long, env = "ERRAND_SEARCH_URL", value_name = "URL", value_parser = web_url, hide_env_values = true, help_heading = "Network")]
    pub search_url: Option<Url>,
    /// Where BRAVE_API_KEY is used, when there is no SearXNG instance
    #[arg(long, env = "ERRAND_BRAVE_URL", default_value = "https://api.search.brave.com", value_name = "URL", value_parser = web_url, help_heading = "Network")]
    pub brave_url: Url,
    /// The house MCP server
    #[arg(long, env = "ERRAND_JARVIS_URL", value_name = "URL", value_parser = web_url, help_heading = "Network")]
    pub jarvis_url: Option<Url>,
    /// Further hosts that a session may pin it to, such as *.preview.example.com
    #[arg(long, env = "ERRAND_JARVIS_HOSTS", value_name = "LIST", value_delimiter = ',', help_heading = "Network")]
    pub jarvis_hosts: Vec<String>,

    /// Fields of a create request, as JSON, for every session from Slack or Linear
    #[arg(long, env = "ERRAND_RELAY_SESSION", value_name = "JSON", hide_env_values = true, help_heading = "Relays")]
    pub relay_session: Option<String>,
    /// Messages from one person in Slack or Linear
    #[arg(long, env = "ERRAND_RELAY_TURNS_PER_HOUR", default_value_t = 30, value_name = "N", value_parser = count, help_heading = "Relays")]
    pub relay_turns_per_hour: usize,
    /// Also serve guests, and other organisations in shared channels
    #[arg(long, env = "ERRAND_RELAY_ALLOW_GUESTS", value_parser = BoolishValueParser::new(), help_heading = "Relays")]
    pub relay_allow_guests: bool,
    /// Where SLACK_BOT_TOKEN is used
    #[arg(long, env = "ERRAND_SLACK_URL", default_value = "https://slack.com/api", value_name = "URL", value_parser = web_url, help_heading = "Relays")]
    pub slack_url: Url,
    /// Where LINEAR_CLIENT_ID is used
    #[arg(long, env = "ERRAND_LINEAR_URL", default_value = "https://api.linear.app", value_name = "URL", value_parser = web_url, help_heading = "Relays")]
    pub linear_url: Url,

    /// Runs working at once
    #[arg(long, env = "ERRAND_MAX_RUNS", default_value_t = 1024, value_name = "N", value_parser = count, help_heading = "Limits")]
    pub max_runs: usize,
    /// Shell commands at once [default: what memory can hold]
    #[arg(long, env = "ERRAND_MAX_SHELLS", value_name = "N", value_parser = count, help_heading = "Limits")]
    pub max_shells: Option<usize>,
    /// Sessions using the browser at once [default: what memory and the processors can hold]
    #[arg(long, env = "ERRAND_MAX_BROWSERS", value_name = "N", value_parser = count, help_heading = "Limits")]
    pub max_browsers: Option<usize>,
    /// Model steps in a turn, unless its request says otherwise
    #[arg(long, env = "ERRAND_MAX_STEPS", default_value_t = 200, value_name = "N", value_parser = value_parser!(u32).range(1..), help_heading = "Limits")]
    pub max_steps: u32,
    /// Tokens in a turn, unless its request says otherwise
    #[arg(long, env = "ERRAND_MAX_TOKENS", default_value_t = 20_000_000, value_name = "N", value_parser = value_parser!(u64).range(1..), help_heading = "Limits")]
    pub max_tokens: u64,
    /// Seconds of work in a turn, unless its request says otherwise
    #[arg(long, env = "ERRAND_MAX_SECONDS", default_value_t = 7200.0, value_name = "N", value_parser = positive, help_heading = "Limits")]
    pub max_seconds: f64,
    /// Past this much in a UTC day, new runs wait [default: none]
    #[arg(long, env = "ERRAND_DAILY_BUDGET_USD", value_name = "USD", value_parser = positive, help_heading = "Limits")]
    pub daily_budget_usd: Option<f64>,
    /// Live sub-agents in one session's tree
    #[arg(long, env = "DELEGATION_MAX_LIVE_CHILDREN", default_value_t = 4, value_name = "N", help_heading = "Limits")]
    pub max_live_children: u32,
    /// Those of them with a browser
    #[arg(long, env = "DELEGATION_MAX_LIVE_BROWSERS", default_value_t = 4, value_name = "N", help_heading = "Limits")]
    pub max_live_browsers: u32,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// Parses the command line, naming the variable in any complaint.
pub(super) fn parse() -> Cli {
    let command = Cli::command();
    let matches = trim_variables(command.clone()).try_get_matches();
    matches.and_then(|matches| Cli::from_arg_matches(&matches)).unwrap_or_else(|mut error| {
        if let Some(ContextValue::String(flag)) = error.get(ContextKind::InvalidArg)
            && let Some(argument) =
                command.get_arguments().find(|known| known.get_long() == flag.trim_start_matches('-').split(' ').next())
            && let Some(name) = argument.get_env()
        {
            error.insert(ContextKind::InvalidArg, ContextValue::String(format!("{flag} ({})", name.display())));
        }
        error.exit()
    })
}

/// clap takes a variable as it stands. Where one is blank or padded, the argument gets its trimmed value as a default.
fn trim_variables(command: clap::Command) -> clap::Command {
    command.mut_subcommands(trim_variables).mut_args(|argument| {
        let Some(Ok(value)) = argument.get_env().map(std::env::var) else { return argument };
        let takes_value = argument.get_action().takes_values();
        match value.trim() {
            "" => argument.env(None),
            trimmed if trimmed == value => argument,
            trimmed => argument.env(None).default_value(&*trimmed.to_owned().leak()).hide_default_value(takes_value),
        }
    })
}

fn variables(command: &clap::Command) -> impl Iterator<Item = &str> {
    command
        .get_subcommands()
        .flat_map(|command| command.get_arguments())
        .filter_map(|argument| argument.get_env()?.to_str())
}

/// A warning for each `ERRAND_` variable that nothing reads.
pub fn unknown_variables() -> Vec<String> {
    let command = Cli::command();
    let known: Vec<&str> = variables(&command).chain(SECRETS).chain(OF_SCRIPTS).collect();
    let set = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    set.filter(|name| name.to_ascii_uppercase().starts_with("ERRAND_") && !known.contains(&name.as_str()))
        .filter(|name| !provider::is_provider_variable(name))
        .map(|name| {
            let nearest = known.iter().min_by_key(|known| strsim::levenshtein(known, &name.to_ascii_uppercase()));
            format!("{name} is not a setting; the nearest is {}", nearest.unwrap_or(&""))
        })
        .collect()
}

/// Trimmed, since environment files saved on Windows end each value with a carriage return. Blank is unset.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

impl Settings {
    pub fn providers(&self) -> Result<provider::Providers, provider::SetupError> {
        let environment =
            std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let flags = [
            ("ANTHROPIC_BASE_URL", &self.anthropic_base_url),
            ("OPENAI_BASE_URL", &self.openai_base_url),
            ("GOOGLE_GEMINI_BASE_URL", &self.gemini_base_url),
        ];
        let flags = flags.into_iter().filter_map(|(name, url)| Some((name.into(), url.clone()?)));
        provider::Providers::new(ProviderSettings {
            model: self.model.clone(),
            fallback_models: self.fallback_models.clone(),
            allowed_models: self.allowed_models.clone(),
            context_window: self.context_window,
            retry_base: self.model_retry_base,
            prices: self.prices.clone(),
            variables: environment.chain(flags).collect(),
        })
    }

    pub fn search(&self) -> Option<SearchService> {
        let brave = || Some(SearchService::brave(self.brave_url.clone(), variable("BRAVE_API_KEY")?.into()));
        self.search_url.clone().map(SearchService::searxng).or_else(brave)
    }

    pub fn skills(&self) -> anyhow::Result<Vec<Skill>> {
        let folder = self.skills_dir.clone().unwrap_or(self.data.path()?.join("skills"));
        anyhow::ensure!(
            self.skills_dir.is_none() || folder.is_dir(),
            "ERRAND_SKILLS_DIR: {} is not a folder",
            folder.display()
        );
        discover_skills(&folder).with_context(|| format!("cannot read the skills in {}", folder.display()))
    }

    /// `data_dir` is where it records the browsers that it has not deleted yet.
    pub fn kernel(&self, data_dir: &Path) -> Option<Arc<Kernel>> {
        Some(Kernel::new(variable("KERNEL_API_KEY")?.into(), self.kernel_base_url.clone(), data_dir.join(".kernel")))
    }

    pub fn browser(&self, data_dir: &Path) -> crate::browser::Settings {
        crate::browser::Settings {
            kernel: self.kernel(data_dir),
            chromium: self.chromium.clone(),
            remote_url: variable("ERRAND_BROWSER_URL").map(Into::into),
            max_contexts: self.max_browsers,
            ..Default::default()
        }
    }

    pub fn slack(&self) -> anyhow::Result<Option<Slack>> {
        Slack::from_environment(&self.slack_url, variable)
    }

    pub fn linear(&self) -> anyhow::Result<Option<Linear>> {
        Linear::from_environment(&self.linear_url, variable)
    }

    pub fn relay_policy(&self) -> anyhow::Result<RelayPolicy> {
        let policy =
            RelayPolicy::new(self.relay_session.as_deref(), self.relay_turns_per_hour, self.relay_allow_guests);
        policy.context("ERRAND_RELAY_SESSION")
    }

    pub fn guard(&self) -> anyhow::Result<Guard> {
        let guard = Guard::new(self.allow_private.clone().unwrap_or_default());
        Ok(match variable("ERRAND_EGRESS_PROXY").map(|proxy| proxy.parse::<EgressProxy>()) {
            Some(proxy) => guard.through(proxy.map_err(|why| anyhow::anyhow!("ERRAND_EGRESS_PROXY: {why}"))?),
            None => guard,
        })
    }
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let found = text.trim().to_socket_addrs().ok().and_then(|addresses| addresses.min());
    found.ok_or("write a host and a port, such as 127.0.0.1:8787 or 0.0.0.0:8787")
}

pub fn web_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or("write a full address, starting with http:// or https://")
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let parsed = text.trim().to_ascii_lowercase().parse::<jiff::SignedDuration>().ok();
    parsed.and_then(|duration| duration.try_into().ok()).ok_or("write a number and a unit, such as 100ms, 5s or 2m")
}

fn count(text: &str) -> Result<usize, &'static str> {
    text.trim().parse().ok().filter(|count| *count > 0).ok_or("write a whole number above 0")
}

fn positive(text: &str) -> Result<f64, &'static str> {
    text.trim().parse().ok().filter(|number| *number > 0.0 && *number < 1e9).ok_or("write a number above 0")
}
