//! A deliverable as a card: its value laid out by its schema, or why there is none.

mod changes;
mod layout;
pub mod list;
mod marks;
mod outline;

use std::borrow::Borrow;
use std::sync::Arc;

use askama::Template;
use serde_json::Value;

use self::changes::Change;
use self::layout::{CardRecord, Layout, Thumbnail};
use self::marks::Marks;
use self::outline::SchemaOutline;
use super::format;
use crate::session::{Deliverable, MessageId, Outcome, Part, SessionId, SourceSummary, Verdict, Warning};
use crate::store::{Db, Result, Session, SessionKey, Turn};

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
    /// The same, as it is shown. Empty for a value that is too long.
    raw: String,
    sources: Option<SourceSummary>,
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
        let (schema, source) = (schema_of(session), format!("/edit/{}/messages/{message}", session.id));
        let outline = SchemaOutline::root(&schema);
        let (raw, body) = match &deliverable.verdict {
            Verdict::Ready { value, .. } => {
                let thumbnails = thumbnails(db, session)?;
                let changes =
                    previous(db, turn)?.map(|(turn, before)| (turn, changes::between(&before, value, &outline)));
                let layout = Layout::new(&thumbnails, Marks::new(db, &session.id, turn, value)?, &source);
                (pretty(value).unwrap_or_default(), CardBody::Ready { record: layout.root(value, &outline), changes })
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
            source,
            sources: match &deliverable.verdict {
                Verdict::Ready { sources, .. } => sources.clone().filter(|sources| sources.checked > 0),
                _ => None,
            },
            file_name: format!("{}-turn-{}.json", session.id, turn.number),
            raw,
            body,
        })
    }
}

/// An exact count, since "10.0k of 10.0k" would hide one that is missing.
fn grouped(count: impl Borrow<usize>) -> String {
    match *count.borrow() {
        count @ ..1000 => count.to_string(),
        count => format!("{},{:03}", grouped(count / 1000), count % 1000),
    }
}

fn schema_of(session: &Session) -> Value {
    let source = session.profile.output_schema.as_ref();
    source.and_then(|schema| serde_json::from_str(schema.get()).ok()).unwrap_or_default()
}

/// `None` as soon as it turns out to be too long.
fn pretty(value: &Value) -> Option<String> {
    let mut room = std::io::Cursor::new(vec![0; MAX_RAW_BYTES].into_boxed_slice());
    serde_json::to_writer_pretty(&mut room, value).ok()?;
    str::from_utf8(&room.get_ref()[..room.position() as usize]).ok().map(Into::into)
}

/// The newest earlier value, and its turn.
fn previous(db: &Db, turn: &Turn) -> Result<Option<(u32, Arc<Value>)>> {
    db.last_ready(turn.session, turn.number)?.map_or(Ok(None), |last| value_in(db, turn.session, last.message))
}

/// The value that a message holds, and its turn.
fn value_in(db: &Db, session: SessionKey, id: MessageId) -> Result<Option<(u32, Arc<Value>)>> {
    Ok(db.message(session, id)?.and_then(|mut message| match message.parts.pop()? {
        Part::DataDeliverable { data: Deliverable { verdict: Verdict::Ready { value, .. }, .. } } => {
            Some((message.turn, value))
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
