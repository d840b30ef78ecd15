//! Compares what the server now says with what clients, tools and the receiver saw.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::{Value, json};

use super::batches::Batch;
use super::client::{Ledger, Session, approves};
use super::world::World;
use crate::promises::query;
use crate::support::{App, Sse, Turn, eventually};

struct Audit<'a> {
    app: &'a App,
    /// Effects that ran and have not been found in a transcript yet.
    effects: HashSet<String>,
    /// The data of each request's `run.completed` webhook.
    hooks: HashMap<String, Value>,
    /// The data of each batch's `batch.completed` webhook.
    batch_hooks: HashMap<String, Value>,
    /// The effects that ran in the session that is being checked.
    ran: Vec<String>,
    counts: BTreeMap<String, usize>,
}

pub async fn check(app: &App, world: &World, ledgers: &[Ledger]) -> String {
    let open = "SELECT (SELECT count(*) FROM turns WHERE state <> 'done')
                     + (SELECT count(*) FROM deliveries WHERE state = 'pending')";
    eventually(async || (query::<i64>(app, open) == 0).then_some(())).await;
    assert_eq!(world.model.refusals(), [""; 0], "a transcript was broken");
    for (job, missed) in world.memory.corrected.lock().iter() {
        assert_eq!(missed.len(), 1, "job {job} was granted a second correction: {missed:?}");
    }

    let (hooks, batch_hooks) = (hooks(world, "run.completed", "requestId"), hooks(world, "batch.completed", "batchId"));
    let mut audit =
        Audit { app, effects: effects(world), hooks, batch_hooks, ran: Vec::new(), counts: BTreeMap::new() };
    audit.count("MCP effects", audit.effects.len());
    for ledger in ledgers {
        for session in &ledger.sessions {
            audit.session(session).await;
        }
        for batch in &ledger.batches {
            audit.batch(batch).await;
        }
        for thread in &ledger.threads {
            audit.unattended(&thread.audit(world), &thread.texts).await;
            audit.count(if thread.is_slack { "Slack turns" } else { "Linear turns" }, thread.texts.len());
        }
    }
    assert!(audit.batch_hooks.is_empty(), "batches ran that nobody asked for: {:?}", audit.batch_hooks);
    assert!(audit.effects.is_empty(), "effects ran that no transcript knows of: {:?}", audit.effects);
    assert!(audit.hooks.is_empty(), "webhooks told of turns that nobody asked for: {:?}", audit.hooks);
    assert_eq!(
        query::<i64>(app, "SELECT count(*) FROM sessions WHERE parent_id IS NULL"),
        audit.counts["sessions"] as i64
    );
    assert!(audit.counts["succeeded"] * 2 > audit.counts["turns"], "too little got done: {:?}", audit.counts);
    format!("{:?}", audit.counts)
}

fn effects(world: &World) -> HashSet<String> {
    let mut tokens = HashSet::new();
    for hit in world.mcp.hits() {
        let request: Value = serde_json::from_slice(&hit.body).unwrap_or_default();
        if let Some(token) = request["params"]["arguments"]["token"].as_str() {
            assert!(tokens.insert(token.to_owned()), "an effect ran twice: {token}");
        }
    }
    tokens
}

fn hooks(world: &World, event: &str, id: &str) -> HashMap<String, Value> {
    let (mut bodies, mut completed) = (HashMap::new(), HashMap::new());
    for hit in world.receiver.hits() {
        match bodies.insert(hit.header("x-coframe-delivery").to_owned(), hit.body.clone()) {
            Some(earlier) => assert_eq!(earlier, hit.body, "a delivery changed between attempts"),
            None if hit.header("x-coframe-event") == event => {
                let hook = hit.json();
                let earlier = completed.insert(hook[id].as_str().unwrap().to_owned(), hook["data"].clone());
                assert_eq!(earlier, None, "{event} came twice");
            }
            None => {}
        }
    }
    completed
}

fn of_kind<'e>(events: &'e [Sse], kind: &str) -> Vec<&'e Value> {
    events.iter().filter(|event| event.kind == kind).map(|event| &event.data).collect()
}

fn of_type<'p>(parts: &'p [Value], kind: &'p str) -> impl Iterator<Item = &'p Value> {
    parts.iter().filter(move |part| part["type"] == kind)
}

impl Audit<'_> {
    fn count(&mut self, name: &str, more: usize) {
        *self.counts.entry(name.into()).or_default() += more;
    }

    async fn session(&mut self, session: &Session) {
        let (app, first) = (self.app, &session.messages[0].turn);
        self.ran.clear();
        self.count("sessions", 1);
        let (parts, mut all) = (self.transcript(first).await, Vec::new());
        for message in &session.messages {
            let (id, events) = (message.turn.field("requestId"), message.turn.events(app).await);
            assert!(message.events.is_empty() || message.events == events, "{id} no longer has the events it sent");
            let (end, status) = (&events.last().unwrap().data, message.turn.request_status(app).await);
            assert_eq!(status["status"], "completed");
            for field in ["runId", "outcome", "deliverable"] {
                assert_eq!(status[field], end[field], "{id}");
            }
            let is_own_turn = end["requestId"] == id;
            // A follow-up enters the transcript only when its turn starts.
            let never_started = is_own_turn && end["turn"] != 1 && of_kind(&events, "run.started").is_empty();
            let copies = parts.iter().filter(|part| part["text"] == message.text || part["output"] == message.text);
            assert_eq!(copies.count(), usize::from(!never_started), "{} in {parts:?}", message.text);
            if is_own_turn {
                self.turn(session, &events, &parts);
                all.extend(events);
            }
        }
        self.count("messages", session.messages.len());
        let ids: Vec<_> = all.iter().map(|event| event.id.unwrap()).collect();
        assert_eq!(ids, Vec::from_iter(1..=ids.len() as u64), "events were lost or repeated in {}", first.path);
        assert_eq!(of_kind(&all, "tool.completed").len(), of_type(&parts, "tool-result").count());
        assert_eq!(of_kind(&all, "run.completed").len(), of_type(&parts, "data-deliverable").count());
        let started = of_kind(&all, "tool.started");
        assert_eq!(started.iter().map(|event| &event["callId"]).collect::<HashSet<_>>().len(), started.len());

        let children = first.get(app, "").await["children"].as_array().unwrap().clone();
        for kind in ["agent.spawned", "agent.completed"] {
            assert_eq!(of_kind(&all, kind).len(), children.len(), "{kind} in {}", first.path);
        }
        for child in &children {
            self.transcript(&Turn::new(json!({"sessionId": child["id"]}))).await;
        }
        let approvals = first.get(app, "/agent/approvals").await["approvals"].as_array().unwrap().clone();
        for kind in ["approval.requested", "approval.decided"] {
            assert_eq!(of_kind(&all, kind).len(), approvals.len(), "{kind} in {}", first.path);
        }
        for approval in approvals.iter().filter(|approval| !approval["decision"]["decidedBy"].is_null()) {
            assert_eq!(approval["decision"]["approved"], approves(approval["approvalId"].as_str().unwrap()));
        }
        for token in self.ran.iter().filter(|_| session.needs_approval) {
            let asked: Vec<_> = approvals.iter().filter(|approval| approval["input"]["token"] == *token).collect();
            assert!(matches!(asked[..], [only] if only["decision"]["approved"] == true), "{token} ran after {asked:?}");
        }
        for kind in ["agent.completed", "approval.decided", "input.answered", "compaction.completed", "run.retrying"] {
            self.count(kind, of_kind(&all, kind).len());
        }
    }

    async fn batch(&mut self, batch: &Batch) {
        let path = format!("/api/batches/{}", batch.id);
        let (status, results) = (self.app.get(&path).await, self.app.get(&format!("{path}/results")).await);
        assert_eq!(self.batch_hooks.remove(&batch.id).unwrap()["counts"], status["counts"]);
        let results = results["results"].as_array().unwrap();
        assert_eq!(json!(results.iter().map(|result| &result["key"]).collect::<Vec<_>>()), json!(batch.texts));
        assert_eq!(status["counts"]["ready"], results.iter().filter(|result| result["status"] == "ready").count());
        for (result, text) in results.iter().zip(&batch.texts) {
            let parts = self.unattended(result["sessionId"].as_str().unwrap(), std::slice::from_ref(text)).await;
            let deliverable = &of_type(&parts, "data-deliverable").next().unwrap()["data"];
            assert_eq!([&result["status"], &result["value"]], [&deliverable["status"], &deliverable["value"]]);
        }
        self.count("batch inputs", results.len());
    }

    /// Checks that a session of a batch or a relay made one turn of each text, and returns its parts.
    async fn unattended(&mut self, session: &str, texts: &[String]) -> Vec<Value> {
        let parts = self.transcript(&Turn::new(json!({"sessionId": session}))).await;
        for text in texts {
            assert_eq!(parts.iter().filter(|part| part["text"] == *text).count(), 1, "{text} in {parts:?}");
        }
        assert_eq!(of_type(&parts, "data-deliverable").count(), texts.len(), "{parts:?}");
        self.count("sessions", 1);
        parts
    }

    fn turn(&mut self, session: &Session, events: &[Sse], parts: &[Value]) {
        let [end] = of_kind(events, "run.completed")[..] else { panic!("not one ending: {events:?}") };
        let outcome = end["outcome"].as_str().unwrap();
        match outcome {
            "cancelled" => assert!(session.was_cancelled, "{end}"),
            "errored" => assert!(end["error"].as_str().unwrap().contains("unclean restarts"), "{end}"),
            _ => assert_eq!(of_kind(events, "run.started").len(), 1 + of_kind(events, "run.retrying").len(), "{end}"),
        }
        assert_eq!(self.hooks.remove(end["requestId"].as_str().unwrap()).as_ref(), Some(end), "its webhook differs");
        assert_eq!(of_type(parts, "data-deliverable").filter(|part| part["data"] == end["deliverable"]).count(), 1);
        self.count("turns", 1);
        self.count(outcome, 1);
    }

    /// Checks that each call has one result which agrees with what really ran, and returns the parts.
    async fn transcript(&mut self, turn: &Turn) -> Vec<Value> {
        let messages = turn.messages(self.app).await;
        let parts: Vec<_> = messages.iter().flat_map(|message| message["parts"].as_array().unwrap().clone()).collect();
        let mut paid = String::new();
        if parts.iter().any(|part| part["name"] == "run_shell") {
            paid = self.app.call("GET", &format!("{}/files/paid", turn.path), "").await.text();
        }
        assert_eq!(of_type(&parts, "tool-call").count(), of_type(&parts, "tool-result").count(), "{parts:?}");
        for call in of_type(&parts, "tool-call") {
            let results: Vec<_> = of_type(&parts, "tool-result").filter(|it| it["callId"] == call["callId"]).collect();
            let [result] = results[..] else { panic!("{call} has {results:?}") };
            let runs = match (call["input"]["token"].as_str(), call["input"]["command"].as_str()) {
                (Some(token), _) => {
                    let effect = self.effects.take(token);
                    self.ran.extend(effect.clone());
                    usize::from(effect.is_some())
                }
                (_, Some(command)) => paid.lines().filter(|line| command.split(' ').nth(1) == Some(line)).count(),
                _ => continue,
            };
            let is_unknown = result["output"].as_str().unwrap().starts_with("Interrupted");
            assert!(runs == 1 || (runs == 0 && result["isError"] == true), "{call} ran {runs} times for {result}");
            self.count("interrupted effects", is_unknown.into());
            self.count("shell effects", if call["name"] == "run_shell" { runs } else { 0 });
        }
        parts
    }
}
