//! People in Slack and Linear, whose events come again until they are acknowledged, and at times after that.

use std::collections::BTreeSet;

use errand::session::Timestamp;
use rand::RngExt;
use serde_json::{Value, json};

use super::client::Client;
use super::world::World;
use crate::relays::linear_standin::linear_event;
use crate::relays::{sign, slack_headers};

pub struct Thread {
    pub is_slack: bool,
    /// The first message's `ts`, or the agent session's id.
    pub id: String,
    pub texts: Vec<String>,
}

impl Thread {
    fn posts<'a>(&self, all: &'a [Value]) -> impl Iterator<Item = &'a Value> {
        all.iter().filter(|post| post[if self.is_slack { "thread_ts" } else { "agentSessionId" }] == self.id)
    }

    fn results(&self, all: &[Value]) -> usize {
        let ends = ["Errand has finished.", "Errand could not finish.", "response", "error"];
        self.posts(all)
            .filter(|post| ends.iter().any(|end| post["text"] == *end || post["content"]["type"] == *end))
            .count()
    }

    /// Checks that each message has one result and that nothing says that work goes on. Returns the session's id.
    pub fn audit(&self, world: &World) -> String {
        let all = if self.is_slack { &world.slack.messages } else { &world.linear.activities }.borrow();
        let posts: Vec<_> = self.posts(&all).cloned().collect();
        assert_eq!(self.results(&posts), self.texts.len(), "{posts:?}");
        assert_eq!(self.results(&posts[posts.len() - 1..]), 1, "the result is not the last word: {posts:?}");
        assert!(posts.iter().all(|post| post["text"] != "Errand is working."), "{posts:?}");
        let text = json!(posts).to_string();
        let linked: BTreeSet<_> = text.split("/edit/").skip(1).map(|rest| &rest[.."session-".len() + 12]).collect();
        assert_eq!(linked.len(), 1, "{text}");
        linked.first().unwrap().to_string()
    }
}

impl Client {
    pub(super) async fn thread(&mut self, is_slack: bool) -> Thread {
        let mut thread = Thread { is_slack, id: format!("{}.1", self.job + 1), texts: Vec::new() };
        for turn in 1..=self.rng.random_range(1..=2) {
            let text = self.next_job();
            for _ in 0..self.rng.random_range(1..=2) {
                let (path, headers, body) = if is_slack {
                    let event = json!({
                        "type": "message", "channel": "D1", "channel_type": "im", "user": "U1", "text": text,
                        "ts": format!("{}.1", self.job), "thread_ts": (turn > 1).then_some(&thread.id),
                    });
                    let body = json!({"type": "event_callback", "event": event}).to_string();
                    ("/relay/slack", slack_headers(&body, Timestamp::now()).to_vec(), body)
                } else {
                    let activity = json!({"id": text, "userId": "ana", "content": {"body": text}});
                    let body = linear_event(
                        &thread.id,
                        match turn {
                            1 => json!({"action": "created", "promptContext": text}),
                            _ => json!({"action": "prompted", "agentActivity": activity}),
                        },
                    );
                    ("/relay/linear", vec![("linear-signature", sign(&body))], body)
                };
                assert_eq!(self.call("POST", path, &headers, body).await.0, 200);
            }
            thread.texts.push(text);
            let posts = if is_slack { &self.world.slack.messages } else { &self.world.linear.activities };
            posts.subscribe().wait_for(|all| thread.results(all) >= turn).await.unwrap();
        }
        self.world.memory.exercised.lock().insert(if is_slack { "slack" } else { "linear" }.into());
        thread
    }
}
