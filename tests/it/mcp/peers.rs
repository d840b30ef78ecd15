//! Real MCP servers, declared in `tests/peers/mcp/` and installed on first use. They need Node.js
//! with npm, and Python 3.10 or later with venv.

use std::path::PathBuf;
use std::process::Stdio;

use errand::session::McpTransport;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::support::{declared, installed};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    /// The MCP project's reference server, "everything".
    Everything,
    EverythingSse,
    /// `server.py`, on the official Python SDK.
    Python,
    /// Answers with JSON in place of event streams.
    PythonJson,
    /// Speaks version 2026-07-28 alone.
    PythonStateless,
    PythonSse,
}

/// Stops when dropped.
pub struct Peer {
    pub url: String,
    pub transport: McpTransport,
    kind: Kind,
    port: u16,
    process: Child,
}

impl Peer {
    pub async fn start(kind: Kind) -> Self {
        Self::start_on(kind, 0).await
    }

    /// Kills the server and starts another on its port, which knows no session.
    pub async fn restart(&mut self) {
        self.process.kill().await.unwrap();
        *self = Self::start_on(self.kind, self.port).await;
    }

    async fn start_on(kind: Kind, port: u16) -> Self {
        let mut command = tokio::task::spawn_blocking(move || command(kind, port)).await.unwrap();
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true);
        let mut process = command.spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let port = loop {
            let line = lines.next_line().await.unwrap().unwrap_or_else(|| panic!("{command:?} exited"));
            if let Some(port) = line.strip_prefix("port ") {
                break port.parse().unwrap();
            }
        };
        tokio::spawn(async move { while let Ok(Some(_)) = lines.next_line().await {} });
        let (transport, path) = match kind {
            Kind::EverythingSse | Kind::PythonSse => (McpTransport::Sse, "sse"),
            _ => (McpTransport::Http, "mcp"),
        };
        Self { url: format!("http://127.0.0.1:{port}/{path}"), transport, kind, port, process }
    }
}

fn command(kind: Kind, port: u16) -> Command {
    match kind {
        Kind::Everything => everything("streamableHttp", port),
        Kind::EverythingSse => everything("sse", port),
        Kind::Python => python("http", port),
        Kind::PythonJson => python("json", port),
        Kind::PythonStateless => python("stateless", port),
        Kind::PythonSse => python("sse", port),
    }
}

pub fn node_packages() -> PathBuf {
    installed("mcp-node", "mcp", &["package.json", "package-lock.json"], &["npm ci --ignore-scripts --no-audit"])
}

pub fn python_environment() -> PathBuf {
    let steps = ["python3 -m venv venv", "venv/bin/python -m pip install -r requirements.txt"];
    installed("mcp-python", "mcp", &["requirements.txt"], &steps)
}

fn everything(mode: &str, port: u16) -> Command {
    let home = node_packages();
    let mut command = Command::new(which::which("node").expect("the MCP tests need Node.js"));
    command.arg("--require").arg(declared("mcp", "loopback.cjs"));
    command.arg(home.join("node_modules/@modelcontextprotocol/server-everything/dist/index.js")).arg(mode);
    // One of its tools prints its environment.
    command.env_clear().envs(std::env::vars_os().filter(|(name, _)| name == "PATH")).env("PORT", port.to_string());
    command
}

fn python(mode: &str, port: u16) -> Command {
    let mut command = Command::new(python_environment().join("venv/bin/python"));
    command.arg(declared("mcp", "server.py")).args([mode, &port.to_string()]);
    command
}
