//! A deliverable as a card: its value laid out by its schema, or why there is none.

mod changes;
mod layout;
mod outline;

use askama::Template;
use serde_json::Value;

use self::changes::Change;
use self::layout::{CardRecord, Layout, Thumbnail};
use self::outline::SchemaOutline;
use super::format;
use crate::session::{Deliverable, MessageId, Outcome, Part, SessionId, Verdict, Warning};
use crate::store::{Db, Result, Session, Turn};

/// Longer JSON is a download only.
const MAX_RAW_BYTES: usize = 128 * 1024;

#[derive(Template)]
#[template(path = "card/card.html")]
pub struct Card {
    title: String,
    description: Option<String>,
    turn: u32,
    warnings: Vec<Warning>,
    /// Where the value, or the text that failed to be one, is served whole.
    source: String,
    file_name: String,
    /// The same, as it is shown.
    raw: String,
    body: CardBody,
}

enum CardBody {
    Ready { record: CardRecord, changes: Option<(u32, Vec<Change>)> },
    Failed { error: String, violations: Vec<String>, is_stopped: bool },
}

impl Card {
    pub fn load(
        db: &Db,
        session: &Session,
        turn: &Turn,
        message: MessageId,
        deliverable: &Deliverable,
    ) -> Result<Self> {
        let schema = session.profile.output_schema.as_ref().and_then(|schema| serde_json::from_str(schema.get()).ok());
        let schema: Value = schema.unwrap_or_default();
        let outline = SchemaOutline::root(&schema);
        let (raw, body) = match &deliverable.verdict {
            Verdict::Ready { value } => {
                let thumbnails = thumbnails(db, session)?;
                let changes =
                    previous(db, turn)?.map(|(turn, before)| (turn, changes::between(&before, value, &outline)));
                (
                    format!("{value:#}"),
                    CardBody::Ready { record: Layout::new(&thumbnails).root(value, &outline), changes },
                )
            }
            Verdict::Failed { error, raw_text, violations } => {
                // The error of a miss is its violations, joined.
                let error = if violations.is_empty() { error } else { "the model's answer did not match the schema" };
                let is_stopped = turn.outcome == Some(Outcome::Cancelled);
                let body =
                    CardBody::Failed { error: format::sentence(error), violations: violations.clone(), is_stopped };
                (raw_text.clone().unwrap_or_default(), body)
            }
            Verdict::Pending => (String::new(), CardBody::Ready { record: CardRecord::default(), changes: None }),
        };
        Ok(Self {
            title: outline.text("title").map_or("Deliverable".into(), outline::readable_title),
            description: outline.text("description").map(Into::into),
            turn: turn.number,
            warnings: turn.progress.all_warnings(),
            source: format!("/edit/{}/messages/{message}", session.id),
            file_name: format!("{}-turn-{}.json", session.id, turn.number),
            raw,
            body,
        })
    }
}

/// The newest earlier value, and its turn.
fn previous(db: &Db, turn: &Turn) -> Result<Option<(u32, Value)>> {
    let message = db.ready_before(turn.session, turn.number)?.map(|id| db.message(turn.session, id)).transpose()?;
    Ok(message.flatten().and_then(|mut message| match message.parts.pop()? {
        Part::DataDeliverable { data: Deliverable { verdict: Verdict::Ready { value }, .. } } => {
            Some((message.turn, std::sync::Arc::unwrap_or_clone(value)))
        }
        _ => None,
    }))
}

/// All that a value may cite: the evidence of the session and of its sub-agents.
fn thumbnails(db: &Db, session: &Session) -> Result<layout::Thumbnails> {
    let children = db.descendants(session.key)?.into_iter().map(|child| (child.key, child.id));
    let owners: Vec<(_, SessionId)> = children.chain([(session.key, session.id.clone())]).collect();
    let mut thumbnails = layout::Thumbnails::new();
    for (key, owner) in owners {
        for evidence in db.evidence(key)? {
            let (url, is_image) =
                (format!("/edit/{owner}/evidence/{}", evidence.id), evidence.media_type.starts_with("image/"));
            thumbnails.insert(evidence.id, Thumbnail { url, title: evidence.title, is_image });
        }
    }
    Ok(thumbnails)
}
