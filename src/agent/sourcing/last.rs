//! What the search for the last value's fields came to, which still holds for the properties that have not changed.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::schema::pointer_segment;
use crate::session::FieldSource;
use crate::store::{Db, Error, Result, SessionKey};

/// A large value is slow to take apart, so its properties are compared as text.
#[derive(Deserialize)]
struct Stored<'j> {
    #[serde(borrow)]
    value: HashMap<String, &'j RawValue>,
}

/// By pointer. Those of its sources that were a `deliverable.json` may be gone by now.
#[derive(Default)]
pub struct LastSources(HashMap<String, FieldSource>);

impl LastSources {
    pub fn load(db: &Db, session: SessionKey, turn: u32, value: &Value) -> Result<Self> {
        let Some(last) = db.last_ready(session, turn)? else { return Ok(Self::default()) };
        let Some(stored) = db.deliverable_json(session, last.message)? else { return Ok(Self::default()) };
        let Stored { value: before } = serde_json::from_str(stored.get()).map_err(Error::failed)?;
        let is_same = |(name, before): &(String, &RawValue)| {
            value.get(name).is_some_and(|now| serde_json::to_string(now).is_ok_and(|now| now == before.get()))
        };
        let same: HashSet<String> =
            before.into_iter().filter(is_same).map(|(name, _)| pointer_segment(&name).to_string()).collect();
        drop(stored);
        let (mut kept, mut next) = (HashMap::new(), 0);
        while !same.is_empty()
            && let Some((page, fields)) = db.source_page(session, last.turn, next, false)?
        {
            let holds = |field: &FieldSource| field.pointer.split('/').nth(1).is_some_and(|name| same.contains(name));
            kept.extend(fields.into_iter().filter(holds).map(|mut field| (std::mem::take(&mut field.pointer), field)));
            next = page + 1;
        }
        Ok(Self(kept))
    }

    pub fn was_sought(&self, pointer: &str) -> bool {
        self.0.contains_key(pointer)
    }

    pub fn seen(&self, pointer: &str) -> Option<FieldSource> {
        let field = self.0.get(pointer).filter(|field| field.from.is_some())?;
        Some(FieldSource { pointer: pointer.into(), ..field.clone() })
    }
}
