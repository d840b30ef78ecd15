//! What a turn has of its value before the model is asked, and how the model's answer completes it.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::checking;
use crate::agent::later_turns;
use crate::agent::run::{Run, Stop};
use crate::agent::value_file::ValueFile;
use crate::schema::{Schema, Violation};
use crate::session::text::excerpt;
use crate::session::{Warning, WarningCode};
use crate::store::Db;

pub struct Goal {
    pub schema: Arc<Schema>,
    pub file: Option<ValueFile>,
    /// Required properties of the last value that the model was shown only the start of. They stay unless it gives others.
    pub carried: Map<String, Value>,
    /// The size of each property that was too long to show, whether it is carried or not.
    sizes: Vec<(String, usize)>,
}

/// A value that matches the whole schema.
pub struct Reached {
    pub value: Arc<Value>,
    /// The text of `deliverable.json`.
    pub file: Option<Arc<String>>,
    pub warning: Option<Warning>,
}

fn count_fields(value: &Value) -> usize {
    match value {
        Value::Array(items) => items.iter().map(count_fields).sum(),
        Value::Object(members) => members.values().map(count_fields).sum(),
        _ => 1,
    }
}

/// A text's characters, or else the fields.
fn size(value: &Value) -> usize {
    value.as_str().map_or_else(|| count_fields(value), |text| text.chars().count())
}

impl Goal {
    /// What the file holds, or null.
    pub fn part(&self) -> &Value {
        self.file.as_ref().map_or(&Value::Null, |file| &*file.part)
    }

    /// The schema to ask the model for, unless that is the whole.
    pub fn rest(&self) -> Option<String> {
        (self.file.is_some() || !self.carried.is_empty()).then(|| self.schema.rest(self.part(), &self.carried))
    }

    /// Takes the goal apart, since a copy of a large value would double the memory.
    pub fn complete(self, own: Value) -> Result<Reached, Vec<Violation>> {
        let Self { schema, file, carried, sizes } = self;
        let is_kept = |name: &String| carried.contains_key(name) && own.get(name).is_none();
        let given = |name: &String| own.get(name).map_or(0, size);
        let shortened = sizes.iter().find(|(name, had)| !is_kept(name) && given(name) < *had);
        let warning = shortened.map(|(name, had)| {
            let unit = if own[name.as_str()].is_string() { "characters" } else { "fields" };
            let (has, name) = (given(name), excerpt(name, 60));
            let message = format!(
                "{name} has {has} {unit}, and had {had} in the last value. The model was shown only the start of that, \
                 and wrote this one itself."
            );
            Warning { code: WarningCode::ValueShortened, message }
        });
        if file.is_none() && carried.is_empty() {
            return Ok(Reached { value: own.into(), file: None, warning });
        }
        let (file, part) = file.map(|file| (file.text, Arc::unwrap_or_clone(file.part))).unzip();
        let members = |value| if let Value::Object(members) = value { members } else { Map::new() };
        let mut whole = part.map(members).unwrap_or_default();
        for (name, member) in members(own).into_iter().chain(carried) {
            whole.entry(name).or_insert(member);
        }
        let value = Value::from(whole);
        let violations = schema.violations(&value);
        if violations.is_empty() { Ok(Reached { value: value.into(), file, warning }) } else { Err(violations) }
    }
}

impl Run<'_> {
    /// `file` leaves something to ask for.
    pub async fn goal(&self, schema: Arc<Schema>, file: Option<ValueFile>) -> Result<Goal, Stop> {
        let (session, turn) = (self.session.key, self.journal.lease.turn);
        let mut goal = Goal { schema, file, carried: Map::new(), sizes: Vec::new() };
        if turn == 1 {
            return Ok(goal);
        }
        let read = move |db: &Db| {
            let last = db.last_ready(session, turn)?.map_or(Ok(None), |last| db.message(session, last.message))?;
            Ok(last.map(later_turns::unshown).unwrap_or_default())
        };
        let mut unshown = self.journal.lease.store().read(read).await?;
        if unshown.is_empty() {
            return Ok(goal);
        }
        checking(0, move || {
            unshown.retain(|name, _| goal.part().get(name).is_none());
            goal.sizes = unshown.iter().map(|(name, member)| (name.clone(), size(member))).collect();
            let required = goal.schema.required(goal.part());
            unshown.retain(|name, _| required.contains(&name.as_str()));
            goal.carried = unshown;
            goal
        })
        .await
    }
}
