//! Asking at the terminal what a turn waits for: an answer, or a decision on a call.

use std::io;

use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::output::printable;
use crate::session::random_token;
use crate::session::text::unhidden;

pub struct Keyboard(mpsc::UnboundedReceiver<String>);

impl Keyboard {
    pub fn open() -> Self {
        let (sender, lines) = mpsc::unbounded_channel();
        std::thread::spawn(move || io::stdin().lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
        Self(lines)
    }

    /// For an `input.requested` or `approval.requested` event, the route and body of the reply. `None` at the end of input.
    pub async fn reply_to(&mut self, event: &Value) -> Option<(String, Value)> {
        match event["approvalId"].as_str() {
            Some(id) => Some((format!("agent/approvals/{id}"), self.decide(event).await?)),
            None => {
                let text = self.answer(event).await?;
                Some((
                    "agent/messages".into(),
                    json!({ "text": text, "inputId": event["inputId"], "idempotencyKey": random_token() }),
                ))
            }
        }
    }

    async fn line(&mut self) -> Option<String> {
        loop {
            eprint!("> ");
            match self.0.recv().await?.trim() {
                "" => {}
                line => return Some(line.into()),
            }
        }
    }

    /// A number picks that option.
    async fn answer(&mut self, question: &Value) -> Option<String> {
        let options: Vec<&str> =
            question["options"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
        eprintln!("\n{}", printable(question["question"].as_str().unwrap_or_default()));
        options.iter().zip(1..).for_each(|(option, number)| eprintln!("  {number}. {}", printable(option)));
        let typed = self.line().await?;
        let picked = typed.parse::<usize>().ok().and_then(|number| options.get(number.checked_sub(1)?));
        Some(picked.filter(|_| !options.contains(&&*typed)).map_or(typed, |option| (*option).into()))
    }

    async fn decide(&mut self, approval: &Value) -> Option<Value> {
        // What was typed before the call was shown was not typed for it.
        while self.0.try_recv().is_ok() {}
        eprintln!(
            "\nThe agent wants to run {}\nApprove? Type y or n, or a reason to refuse with.",
            describe_call(approval)
        );
        let typed = self.line().await?;
        Some(match typed.to_lowercase().as_str() {
            "y" | "yes" => json!({ "approve": true }),
            "n" | "no" => json!({ "approve": false }),
            _ => json!({ "approve": false, "reason": typed }),
        })
    }
}

/// The name and the exact arguments of a call that needs approval.
pub fn describe_call(approval: &Value) -> String {
    unhidden(&format!("{} {:#}", approval["name"].as_str().unwrap_or_default(), approval["input"]))
}
