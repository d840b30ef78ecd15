//! The side panel of a session's page.

use askama::Template;
use serde_json::Value;

use super::badge::Badge;
use super::format;
use super::visit::Visit;
use crate::sandbox::Listing;
use crate::service::LinkStatus;
use crate::session::policy::matches;
use crate::session::{Origin, Plan, Requirements, StepStatus, Timestamp, Usage};
use crate::store::{self, Child, Db, Delivery, DeliveryState, Evidence, LinkRole, Result, SessionKey};

const MAX_FILES: usize = 200;
const MAX_EVIDENCE: usize = 120;
const MAX_DELIVERIES: usize = 20;
const MAX_INDENT: usize = 3;

/// What the agent has planned, delegated, captured and written.
#[derive(Template)]
#[template(path = "session/work.html")]
pub struct WorkPanel {
    base: String,
    plan: Plan,
    requirements: Requirements,
    /// Each with its depth, after its parent.
    children: Vec<(usize, Child)>,
    /// Newest first.
    evidence: Vec<Evidence>,
    workspace: Listing,
}

impl WorkPanel {
    pub fn load(db: &Db, visit: &Visit, workspace: Listing) -> Result<Self> {
        let session = &visit.session;
        let mut evidence = db.evidence(session.key)?;
        evidence.reverse();
        Ok(Self {
            base: visit.path(),
            plan: db.note(session.key)?,
            requirements: db.note(session.key)?,
            children: tree(&db.descendants(session.root)?, session.key),
            evidence,
            workspace,
        })
    }

    /// What tells apart pictures of one page, which share their title.
    fn caption(&self, evidence: &Evidence) -> String {
        let size = evidence.details.get("width").zip(evidence.details.get("height"));
        let size = size.map(|(width, height)| format!("{width}×{height} · ")).unwrap_or_default();
        format!("{size}Turn {} · {}", evidence.turn, evidence.id)
    }

    fn steps_done(&self) -> usize {
        self.plan.steps.iter().filter(|step| step.status == StepStatus::Completed).count()
    }
}

/// The sub-agents under `top`, each with its depth and after its parent.
pub fn tree(all: &[Child], top: SessionKey) -> Vec<(usize, Child)> {
    let below = |parent, depth| all.iter().rev().filter(move |child| child.parent == parent).map(move |c| (depth, c));
    let (mut ordered, mut stack) = (Vec::new(), Vec::from_iter(below(top, 0)));
    while let Some((depth, child)) = stack.pop() {
        stack.extend(below(child.key, depth + 1));
        ordered.push((depth.min(MAX_INDENT), child.clone()));
    }
    ordered
}

#[derive(Template)]
#[template(path = "session/deliveries.html")]
pub struct DeliveriesPanel {
    base: String,
    /// Newest first: the latest few, and all that were dropped. A guest is shown none.
    deliveries: Vec<Delivery>,
}

impl DeliveriesPanel {
    pub fn load(db: &Db, visit: &Visit) -> Result<Self> {
        let all = if visit.viewer.is_member() { db.deliveries(visit.session.key)? } else { Vec::new() };
        let is_shown =
            |(age, delivery): &(usize, Delivery)| *age < MAX_DELIVERIES || delivery.status == DeliveryState::Dropped;
        let deliveries = all.into_iter().rev().enumerate().filter(is_shown).map(|(_, delivery)| delivery).collect();
        Ok(Self { base: visit.path(), deliveries })
    }

    pub fn is_due_by(&self, time: Timestamp) -> bool {
        self.deliveries.iter().any(|delivery| delivery.next_attempt_at.is_some_and(|due| due <= time))
    }

    fn badge(&self, delivery: &Delivery) -> Badge {
        match delivery.status {
            DeliveryState::Pending => Badge { tone: "busy", label: "Pending" },
            DeliveryState::Delivered => Badge { tone: "good", label: "Delivered" },
            DeliveryState::Dropped => Badge { tone: "bad", label: "Dropped" },
        }
    }
}

/// The guest links in force, for members alone.
#[derive(Template)]
#[template(path = "session/links.html")]
pub struct LinksPanel {
    base: String,
    links: Vec<LinkStatus>,
}

impl LinksPanel {
    pub fn load(db: &Db, visit: &Visit) -> Result<Self> {
        let links = if visit.viewer.is_member() { LinkStatus::all(db, visit.session.key)? } else { Vec::new() };
        Ok(Self { base: visit.path(), links })
    }
}

#[derive(Template)]
#[template(path = "session/spending.html")]
pub struct SpendingPanel {
    turns: u32,
    usage: Usage,
    /// The one that served the latest turn.
    model: Option<String>,
}

impl SpendingPanel {
    pub fn load(db: &Db, visit: &Visit) -> Result<Self> {
        let model = db.current_turn(visit.session.key)?.and_then(|turn| turn.progress.model);
        Ok(Self { turns: db.turn_count(visit.session.key)?, usage: db.total_usage(visit.session.key)?, model })
    }
}

/// The tools of a turn typed on the page.
pub struct ToolsPanel {
    /// The built-in ones that every turn gets.
    pub always: Vec<String>,
    /// Those that a turn from the API does not get: built-in ones by name, MCP ones as the caller wrote them.
    pub regained: Vec<String>,
}

impl ToolsPanel {
    pub async fn of(visit: &Visit) -> Self {
        let profile = &visit.session.profile;
        let offer = |origin| visit.service.offered_tools(profile, origin);
        let always = offer(Origin::External).await;
        if profile.child.is_some() {
            return Self { always, regained: Vec::new() };
        }
        let mut regained = offer(Origin::Person).await;
        regained.retain(|name| !always.contains(name));
        let is_never_offered = |name: &str| profile.tools.exclude.iter().any(|pattern| matches(pattern, name));
        let remote = profile.tools.external_turn_exclude.iter().filter(|name| name.starts_with("mcp_"));
        regained.extend(remote.filter(|name| !is_never_offered(name)).cloned());
        Self { always, regained }
    }
}

/// A session's metadata, one line for each key.
pub fn metadata(session: &store::Session) -> Vec<(String, String)> {
    let entries: indexmap::IndexMap<String, &serde_json::value::RawValue> =
        serde_json::from_str(session.metadata.get()).unwrap_or_default();
    let text = |raw: &str| serde_json::from_str(raw).unwrap_or_else(|_| raw.to_owned());
    entries.into_iter().map(|(name, value)| (name, text(value.get()))).collect()
}

pub fn schema_text(session: &store::Session) -> Option<String> {
    let schema: Value = serde_json::from_str(session.profile.output_schema.as_ref()?.get()).ok()?;
    Some(format!("{schema:#}"))
}
