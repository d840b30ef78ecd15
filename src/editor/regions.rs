//! The parts of a session's page that change while it is open. Each is one element with an id.

use askama::Template;

use super::badge::Badge;
use super::panel::{DeliveriesPanel, LinksPanel, SpendingPanel, WorkPanel};
use super::transcript::{Author, split_attachments};
use super::variants_panel::VariantsPanel;
use super::visit::Visit;
use crate::sandbox::Listing;
use crate::session::text::excerpt;
use crate::session::{AgentStatus, Timestamp, TurnState};
use crate::store::{Db, Phase, Result, State, Turn, Wait};

const QUEUED_CHARS: usize = 200;

pub struct Regions {
    pub status: StatusRegion,
    pub activity: Activity,
    pub controls: Controls,
    pub variants: VariantsPanel,
    pub work: WorkPanel,
    pub deliveries: DeliveriesPanel,
    pub links: LinksPanel,
    pub spending: SpendingPanel,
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
    queued: Vec<(Author, String)>,
}

/// The composer's buttons, which say what sending would do now.
#[derive(Template)]
#[template(path = "session/controls.html")]
pub struct Controls {
    status: AgentStatus,
}

impl Regions {
    pub fn load(db: &Db, visit: &Visit, workspace: Listing) -> Result<Self> {
        let session = &visit.session;
        let status = visit.service.status_in(db, session)?;
        let open = db.open_turns(session.key)?;
        let mut queued = Vec::new();
        for turn in open.iter().filter(|turn| turn.attempt == 0 && turn.number > 1) {
            let drafts = db.unsent_messages(session.key, turn.number)?;
            let text = excerpt(
                &drafts.last().map(|draft| split_attachments(&draft.parts).0).unwrap_or_default(),
                QUEUED_CHARS,
            );
            queued.push((Author::new(turn.origin, turn.terms.user_id.as_deref(), turn.terms.source), text));
        }
        let doing =
            status.waiting_for.as_ref().map(|what| format!("Waiting for {what}")).or_else(|| doing(open.first()?));
        let result = status.deliverable_status;
        Ok(Self {
            status: StatusRegion {
                badge: Badge::of_session(status.turn_state, result, status.pending_input.is_some()),
            },
            activity: Activity { doing, queued },
            controls: Controls { status },
            variants: VariantsPanel::load(db, visit)?,
            work: WorkPanel::load(db, visit, workspace)?,
            deliveries: DeliveriesPanel::load(db, visit)?,
            links: LinksPanel::load(db, visit)?,
            spending: SpendingPanel::load(db, visit)?,
        })
    }

    /// Whether something may change soon that no event will announce.
    pub fn needs_polling(&self) -> bool {
        self.activity.doing.is_some() || self.deliveries.is_due_by(Timestamp::now() + super::live::POLL_HORIZON)
    }

    /// Each region's id and HTML.
    pub fn render(&self, visit: &Visit) -> Vec<(String, String)> {
        let regions = [
            Some(("status", self.status.to_string())),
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
        (_, Some(Wait::Answer(_)), _) => return None,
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
