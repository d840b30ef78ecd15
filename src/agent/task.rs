//! What a task's turn adds to an ordinary one: its value is compared with the key's last.

use std::sync::Arc;

use serde_json::Value;
use serde_json::value::to_raw_value;

use super::run::{Run, Stop};
use crate::session::{ProducedBy, SessionId, Verdict, changes};
use crate::store::{self, Db, TaskRun};
use crate::turn;

/// The newest ready run of the same task and key.
pub struct LastRun {
    pub session_id: SessionId,
    pub value: Arc<Value>,
}

fn last_run(db: &Db, own: &TaskRun) -> store::Result<Option<LastRun>> {
    let Some(run) = db.last_ready_run(own)? else { return Ok(None) };
    let session = db.session(run.session)?;
    Ok(match turn::deliverable(db, &session, &db.turn(run.session, 1)?)?.map(|it| it.verdict) {
        Some(Verdict::Ready { value, .. }) => Some(LastRun { session_id: session.id, value }),
        _ => None,
    })
}

impl Run<'_> {
    /// Records a task's value beside its changes. They commit with the turn's ending, so nothing may be awaited between.
    pub async fn conclude_task(&mut self, verdict: Option<&Verdict>, produced_by: ProducedBy) -> Result<(), Stop> {
        let value = match verdict {
            _ if self.terms.reuse.is_none() || self.session.parent.is_some() => return Ok(()),
            Some(Verdict::Ready { value, .. }) => Some(value.clone()),
            Some(_) => return Ok(()),
            None => None,
        };
        let session = self.session.key;
        let compared = self.journal.lease.store().read(move |db| {
            let Some(mut run) = db.task_run(session)? else { return Ok(None) };
            run.produced_by = Some(produced_by);
            if let Some((last, value)) = last_run(db, &run)?.zip(value) {
                run.changes = to_raw_value(&changes::between(&last.value, &value)).map_err(store::Error::failed)?;
                run.compared_with = Some(last.session_id);
            }
            Ok(Some(run))
        });
        if let Some(run) = compared.await? {
            self.journal.record(move |change, _| change.save_task_run(&run));
        }
        Ok(())
    }
}
