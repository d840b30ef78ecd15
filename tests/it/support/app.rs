use std::path::PathBuf;
use std::process::{ExitStatus, Output, Stdio};
use std::time::Duration;

use errand::session::Timestamp;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use super::log::Log;
use super::{Port, Response, Turn, eventually, send, soon};
use crate::standin::StandIn;

pub const KEY: &str = "test-key-0123456789";

/// The binary, or the one that `ERRAND_UNDER_TEST` names, with none of this machine's settings.
pub fn errand() -> Command {
    let mut command =
        Command::new(std::env::var_os("ERRAND_UNDER_TEST").unwrap_or(env!("CARGO_BIN_EXE_errand").into()));
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).stdin(Stdio::null()).kill_on_drop(true);
    command
}

/// A running server. Dropping it kills it.
pub struct App {
    pub url: String,
    /// Change it before a restart to change a setting. A blank value unsets one.
    pub env: Vec<(String, String)>,
    pub home: TempDir,
    child: Option<Child>,
    port: Port,
    log: Log,
}

impl App {
    pub async fn start(model: &StandIn) -> Self {
        Self::with(model, &[]).await
    }

    /// Retries are quick, no outage is waited for, and loopback may be reached, unless `settings` say otherwise.
    pub async fn with(model: &StandIn, settings: &[(&str, &str)]) -> Self {
        let model = model.env();
        let model = model.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        Self::without_model(&model.chain(settings.iter().copied()).collect::<Vec<_>>()).await
    }

    pub async fn without_model(settings: &[(&str, &str)]) -> Self {
        let defaults = [
            ("ERRAND_API_KEY", KEY),
            ("ERRAND_MODEL_RETRY_BASE", "5ms"),
            ("ERRAND_MODEL_RETRY_FOR", "0s"),
            ("ERRAND_WEBHOOK_RETRY_BASE", "5ms"),
            ("ERRAND_ALLOW_PRIVATE", "127.0.0.1"),
        ];
        let env = defaults.iter().chain(settings).map(|(name, value)| (name.to_string(), value.to_string())).collect();
        stay_clear_of_midnight().await;
        let port = Port::reserve();
        let url = format!("http://{}", port.address());
        let mut app = Self { url, env, home: TempDir::new().unwrap(), child: None, port, log: Log::new() };
        app.launch().await;
        app
    }

    /// A server that is not running, with a database that release 0.1.0 wrote and nothing else.
    pub async fn stopped_on_first_release() -> Self {
        let mut app = Self::without_model(&[]).await;
        app.signal(Signal::KILL).await;
        std::fs::remove_dir_all(app.data()).unwrap();
        std::fs::create_dir(app.data()).unwrap();
        let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/v4/errand.db");
        std::fs::copy(fixture, app.data().join("errand.db")).unwrap();
        app
    }

    pub fn data(&self) -> PathBuf {
        self.home.path().join("data")
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.env.push((name.into(), value.into()));
    }

    /// Starts the server, always at the same address.
    pub async fn launch(&mut self) {
        self.until_unlocked().await;
        let (address, seen) = (self.port.address().to_string(), self.log().len());
        let mut command = self.command(&["serve", "--listen", &address]);
        let mut child = command.stdout(self.log.writer()).stderr(self.log.writer()).spawn().unwrap();
        tokio::select! {
            () = eventually(async || self.log()[seen..].contains("listening on ").then_some(())) => {}
            _ = child.wait() => panic!("the server did not start"),
        }
        self.child = Some(child);
    }

    /// A program that a killed server was just starting holds the lock until it has started.
    async fn until_unlocked(&self) {
        if let Ok(lock) = std::fs::File::open(self.data().join("errand.lock")) {
            eventually(async || lock.try_lock().ok()).await;
            lock.unlock().unwrap();
        }
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.as_ref().unwrap().id().unwrap() as i32).unwrap()
    }

    pub async fn signal(&mut self, signal: Signal) -> ExitStatus {
        kill_process(self.pid(), signal).unwrap();
        let status = soon(self.child.take().unwrap().wait()).await.unwrap();
        self.until_unlocked().await;
        status
    }

    /// Waits until every write that the server has queued is committed, and all that follows from it in memory is done.
    /// A run calls its model while its last step is still on the way to the disk, so a model's request proves neither.
    pub async fn committed(&self) {
        // It changes nothing, and waits behind the other writes.
        self.call("POST", "/api/deliveries/retry?since=2999-01-01", "").await.expect(202);
    }

    /// SIGKILL with no write under way, then the ordinary start.
    pub async fn crash_and_restart(&mut self) {
        self.committed().await;
        self.kill_and_restart().await;
    }

    /// SIGKILL at once, for what must be on disk already, then the ordinary start.
    pub async fn kill_and_restart(&mut self) {
        self.signal(Signal::KILL).await;
        self.launch().await;
    }

    /// SIGTERM, which must end it cleanly, then the ordinary start.
    pub async fn restart(&mut self) {
        assert!(self.signal(Signal::TERM).await.success(), "{}", self.log());
        self.launch().await;
    }

    /// All that the server has printed, over all its starts.
    pub fn log(&self) -> String {
        self.log.text()
    }

    pub async fn logged(&self, text: &str) -> String {
        eventually(async || Some(self.log()).filter(|log| log.contains(text))).await
    }

    /// An `errand` command with this server's settings, address and data directory.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = errand();
        command
            .args(arguments)
            .envs(self.env.iter().cloned())
            .env("ERRAND_DATA", self.data())
            .env("ERRAND_SERVER", &self.url);
        command.current_dir(self.home.path());
        command
    }

    pub async fn try_cli(&self, arguments: &[&str]) -> Output {
        soon(self.command(arguments).output()).await.unwrap()
    }

    /// The standard output of a command that must succeed.
    pub async fn cli(&self, arguments: &[&str]) -> String {
        let output = self.try_cli(arguments).await;
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim_end().into()
    }

    pub async fn call_as(&self, key: &str, method: &str, path: &str, body: impl Into<bytes::Bytes>) -> Response {
        send(method, &format!("{}{path}", self.url), &[("authorization", &format!("Bearer {key}"))], body).await
    }

    pub async fn call(&self, method: &str, path: &str, body: impl Into<bytes::Bytes>) -> Response {
        self.call_as(KEY, method, path, body).await
    }

    /// A GET that must answer 200 with JSON.
    pub async fn get(&self, path: &str) -> Value {
        self.call("GET", path, "").await.expect(200)
    }

    pub async fn post(&self, path: &str, body: Value) -> Response {
        self.call("POST", path, body.to_string()).await
    }

    /// A create request with these fields, and a user message unless they have `messages`.
    pub fn body(mut fields: Value) -> Value {
        fields.as_object_mut().unwrap().entry("messages").or_insert(Self::messages("Do the task."));
        fields
    }

    pub fn messages(text: &str) -> Value {
        json!([{"role": "user", "parts": [{"type": "text", "text": text}]}])
    }

    pub async fn try_create(&self, fields: Value) -> Response {
        self.post("/api/session", Self::body(fields)).await
    }

    pub async fn create(&self, fields: Value) -> Turn {
        let target = fields["targetUrl"].as_str().and_then(|url| url::Url::parse(url).ok());
        let is_local = target.is_none_or(|url| matches!(url.host_str(), Some("127.0.0.1" | "localhost" | "[::1]")));
        let is_loaded = !fields["tools"]["exclude"].to_string().contains("fetch_url");
        assert!(is_local || !is_loaded, "the target is loaded at once, so it must be a server of the test's own");
        Turn::new(self.try_create(fields).await.expect(201))
    }
}

/// Prompts, budgets and bills go by the day in UTC, so no test begins in a day's last minute.
async fn stay_clear_of_midnight() {
    let left = Timestamp::now().next_day().from_now();
    if left < Duration::from_secs(60) {
        tokio::time::sleep(left).await;
    }
}

impl Drop for App {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the server's output ---\n{}", self.log());
        }
    }
}
