//! The parts of a session's page that change while it is open. Each is one element with an id.

use askama::Template;

use super::author::Author;
use super::badge::Badge;
use super::format;
use super::panel::{DeliveriesPanel, LinksPanel, SpendingPanel, WorkPanel};
use super::transcript::split_attachments;
use super::variants_panel::VariantsPanel;
use super::visit::Visit;
use crate::sandbox::Listing;
use crate::session::text::{excerpt, unhidden};
use crate::session::{AgentStatus, Approval, Timestamp, TurnState};
use crate::store::{Db, Phase, Result, State, Turn, Wait};

const QUEUED_CHARS: usize = 200;

pub struct Regions {
    pub status: StatusRegion,
    pub approvals: ApprovalsRegion,
    pub activity: Activity,
    pub controls: Controls,
    pub variants: VariantsPanel,
    pub work: WorkPanel,
    pub deliveries: DeliveriesPanel,
    pub links: LinksPanel,
    pub spending: SpendingPanel,
    /// Whether a run is at work, so that there may be text in flight.
    pub is_working: bool,
}

#[derive(Template)]
#[template(ext = "html", source = r#"<span id="status" role="status">{{ badge|safe }}</span>"#)]
pub struct StatusRegion {
    badge: Badge,
}

/// What is going on below the last block.
#[derive(Template)]
#[template(path = "session/activity.html")]
pub struct Activity {
    doing: Option<String>,
    waiting: Vec<WaitingMessage>,
}

struct WaitingMessage {
    author: Author,
    text: String,
    files: Vec<(String, u64)>,
    is_steering: bool,
}

#[derive(Template)]
#[template(path = "session/approvals.html")]
pub struct ApprovalsRegion {
    base: String,
    pending: Vec<Approval>,
    can_decide: bool,
}

/// The composer's buttons, which say what sending would do now.
#[derive(Template)]
#[template(path = "session/controls.html")]
pub struct Controls {
    status: AgentStatus,
    can_steer: bool,
}

impl Regions {
    pub fn load(db: &Db, visit: &Visit, workspace: Listing) -> Result<Self> {
        let session = &visit.session;
        let mut status = visit.service.status_in(db, session)?;
        let open = db.open_turns(session.key)?;
        let mut waiting = Vec::new();
        for turn in &open {
            for (index, sent) in db.unsent_messages(turn)?.iter().enumerate() {
                let (text, files) = sent.messages.last().map(|last| split_attachments(&last.parts)).unwrap_or_default();
                waiting.push(WaitingMessage {
                    author: Author::new(sent.origin, sent.user_id.as_deref(), sent.source),
                    text: excerpt(&text, QUEUED_CHARS),
                    files: files.into_iter().map(|(path, bytes)| (path.into(), bytes)).collect(),
                    is_steering: turn.attempt > 0 || turn.number == 1 || index > 0,
                });
            }
        }
        let doing =
            status.waiting_for.as_ref().map(|what| format!("Waiting for {what}")).or_else(|| doing(open.first()?));
        let (pending, is_asking) = (std::mem::take(&mut status.pending_approvals), status.pending_input.is_some());
        let badge = Badge::of_session(
            status.turn_state,
            status.deliverable_status,
            status.outcome,
            is_asking,
            !pending.is_empty(),
        );
        let can_steer =
            !is_asking && open.first().is_some_and(|turn| turn.progress.phase == Phase::Work && visit.can_act_on(turn));
        Ok(Self {
            status: StatusRegion { badge },
            approvals: ApprovalsRegion { base: visit.path(), pending, can_decide: visit.viewer.is_member() },
            activity: Activity { doing, waiting },
            controls: Controls { status, can_steer },
            is_working: open.first().is_some_and(|turn| turn.state == State::Running),
            variants: VariantsPanel::load(db, visit)?,
            work: WorkPanel::load(db, visit, workspace)?,
            deliveries: DeliveriesPanel::load(db, visit)?,
            links: LinksPanel::load(db, visit)?,
            spending: SpendingPanel::load(db, visit)?,
        })
    }

    /// Whether something may change soon that no event will announce.
    pub fn needs_polling(&self) -> bool {
        self.activity.doing.is_some()
            || !self.approvals.pending.is_empty()
            || self.deliveries.is_due_by(Timestamp::now() + super::live::POLL_HORIZON)
    }

    /// Each region's id and HTML.
    pub fn render(&self, visit: &Visit) -> Vec<(String, String)> {
        let regions = [
            Some(("status", self.status.to_string())),
            Some(("approvals", self.approvals.to_string())),
            Some(("activity", self.activity.to_string())),
            visit.can_join().then(|| ("controls", self.controls.to_string())),
            Some(("variants", self.variants.to_string())),
            Some(("work", self.work.to_string())),
            Some(("deliveries", self.deliveries.to_string())),
            Some(("links", self.links.to_string())),
            Some(("spending", self.spending.to_string())),
        ];
        regions.into_iter().flatten().map(|(id, html)| (id.into(), html)).collect()
    }
}

fn doing(turn: &Turn) -> Option<String> {
    let doing = match (turn.state, turn.waits().next(), &turn.progress.phase) {
        (_, Some(Wait::Answer(_) | Wait::Approval(_)), _) => return None,
        (_, Some(Wait::Children(_)), _) => "Waiting for sub-agents",
        (State::Parked, ..) => "Waiting to try again",
        (State::Ready | State::Queued, ..) => "Waiting to start",
        _ if turn.progress.compacting => "Compacting the context",
        (.., Phase::Deliver) => "Writing the deliverable",
        (.., Phase::Correct { .. }) => "Correcting the deliverable",
        (.., Phase::Work) => "Working",
    };
    Some(doing.into())
}
