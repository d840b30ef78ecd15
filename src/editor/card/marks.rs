//! Whether each field on a card was seen, and where.

use std::collections::{HashMap, HashSet};

use askama::Template;
use serde_json::Value;

use crate::editor::format;
use crate::schema::segment_name;
use crate::session::{Excerpt, FieldSource, SessionId};
use crate::store::{Db, Result, Turn};

#[derive(Template)]
#[template(path = "card/mark.html")]
pub struct Mark {
    from: Option<String>,
    link: Option<String>,
    excerpt: Option<Excerpt>,
}

/// Reads only the stored pages that hold what is shown.
pub struct Marks<'a> {
    db: &'a Db<'a>,
    session: &'a SessionId,
    turn: &'a Turn,
    value: &'a Value,
    /// Where in the value each page starts.
    starts: Vec<Vec<usize>>,
    loaded: HashSet<usize>,
    fields: HashMap<String, FieldSource>,
}

/// Sorts as the value is written.
fn position(mut value: &Value, pointer: &str) -> Vec<usize> {
    let step = |segment: &str| {
        let at = match value {
            Value::Object(members) => {
                let name = segment_name(segment);
                members.keys().position(|key| *key == name)
            }
            _ => segment.parse().ok(),
        };
        value = value.pointer(&format!("/{segment}"))?;
        at
    };
    pointer.split('/').skip(1).map_while(step).collect()
}

impl<'a> Marks<'a> {
    pub fn new(db: &'a Db<'a>, session: &'a SessionId, turn: &'a Turn, value: &'a Value) -> Result<Self> {
        let starts = db.source_pages(turn.session, turn.number)?.iter().map(|first| position(value, first)).collect();
        Ok(Self { db, session, turn, value, starts, loaded: HashSet::new(), fields: HashMap::new() })
    }

    /// `None` for a field that was not checked.
    pub fn of(&mut self, pointer: &str) -> Option<Mark> {
        let own = position(self.value, pointer);
        let page = self.starts.partition_point(|start| *start <= own).checked_sub(1)?;
        if self.loaded.insert(page) {
            let read = self.db.source_page(self.turn.session, self.turn.number, page as u32, false);
            let (_, fields) = read.inspect_err(|error| tracing::error!(%error, "sources could not be read")).ok()??;
            self.fields.extend(fields.into_iter().map(|field| (field.pointer.clone(), field)));
        }
        let FieldSource { from, is_file, excerpt, .. } = self.fields.remove(pointer)?;
        let link = from.as_ref().and_then(|from| match is_file {
            true => Some(format!("/edit/{}/files/{}", self.session, format::url_path(from))),
            false => (from.starts_with("https://") || from.starts_with("http://")).then(|| from.clone()),
        });
        Some(Mark { from, link, excerpt })
    }
}
