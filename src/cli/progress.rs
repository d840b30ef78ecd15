//! A turn as it happens, on a terminal. In a pipe it shows only what the turn is waiting for.

use std::io::{self, IsTerminal};
use std::time::Duration;

use indicatif::ProgressBar;
use serde_json::Value;

use super::output::printable;

pub struct TurnDisplay {
    spinner: ProgressBar,
    /// The model's unfinished line.
    line: String,
    /// What has come live of the message being written.
    streamed: String,
    waiting_for: Option<String>,
}

impl TurnDisplay {
    pub fn start() -> Self {
        let spinner = ProgressBar::new_spinner().with_message("Waiting to start");
        if io::stderr().is_terminal() {
            spinner.enable_steady_tick(Duration::from_millis(100));
        }
        Self { spinner, line: String::new(), streamed: String::new(), waiting_for: None }
    }

    pub fn show(&mut self, event: &Value) {
        let text = |name: &str| printable(event[name].as_str().unwrap_or_default());
        match event["kind"].as_str().unwrap_or_default() {
            "text.delta" => {
                self.streamed.push_str(&text("text"));
                self.write(&text("text"));
            }
            "message.completed" => {
                let (whole, streamed) = (text("text"), std::mem::take(&mut self.streamed));
                // Live text is never replayed, so a stream that opened late or broke has only part of it.
                let unseen = whole.strip_prefix(&streamed).unwrap_or_else(|| {
                    self.end_line();
                    &whole
                });
                self.write(unseen);
                self.end_line();
            }
            "tool.started" => {
                self.print(&format!("→ {} {}", text("name"), text("summary")));
                self.spinner.set_message(text("name"));
            }
            "tool.completed" if event["isError"] == true => {
                self.note(format!("✗ {}: {}", text("name"), text("summary")))
            }
            "run.retrying" => {
                self.streamed.clear();
                self.note(format!("Retrying: {}", text("error")));
            }
            "mcp.skipped" => self.note(format!("Skipped the MCP server {}: {}", text("server"), text("reason"))),
            "agent.spawned" => self.note(format!("Started a sub-agent: {}", text("title"))),
            "compaction.started" => self.spinner.set_message("Compacting"),
            _ => self.spinner.set_message("Working"),
        }
    }

    pub fn show_wait(&mut self, reason: Option<&str>) {
        if let Some(reason) = reason.filter(|_| reason != self.waiting_for.as_deref()) {
            self.spinner.suspend(|| eprintln!("Waiting for {}", printable(reason)));
            self.spinner.set_message("Waiting");
        }
        self.waiting_for = reason.map(Into::into);
    }

    /// Not through the spinner, which hides everything on a terminal that cannot move its cursor.
    fn print(&self, text: &str) {
        if io::stderr().is_terminal() {
            self.spinner.suspend(|| eprintln!("{text}"));
        }
    }

    fn note(&mut self, note: String) {
        self.end_line();
        self.print(&note);
    }

    fn write(&mut self, text: &str) {
        self.line.push_str(text);
        if let Some(end) = self.line.rfind('\n') {
            self.print(&self.line[..end]);
            self.line.drain(..=end);
        }
        self.spinner.set_message(self.line.clone());
    }

    fn end_line(&mut self) {
        if !self.line.is_empty() {
            self.print(&self.line);
            self.line.clear();
        }
        self.spinner.set_message("Working");
    }
}

impl Drop for TurnDisplay {
    fn drop(&mut self) {
        self.spinner.finish_and_clear();
    }
}
