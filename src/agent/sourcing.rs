//! Checking a valid value against what its session saw, with no model call.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use indexmap::IndexSet;
use regex::Regex;
use serde_json::Value;

use super::deliverable::{checking, failed};
use super::run::{Run, Stop};
use super::seen::Seen;
use super::value_file::{self, ValueFile};
use crate::schema::Schema;
use crate::session::text::excerpt;
use crate::session::{AttachedFiles, Role, Verdict, Warning, WarningCode};
use crate::sources::{self, Finding};
use crate::store::{self, Db, Session, SourcePage};

const MAX_VIOLATIONS: usize = 20;
const MAX_CITATIONS_NAMED: usize = 5;

/// An id as Errand mints them, or a string that is nothing but one of the same look.
static CITATION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^ev-[0-9A-Za-z]+$|(?-u:\b)ev-[0-9a-f]{6,}(?-u:\b)").expect("it is fixed"));

pub struct Checked {
    seen: Seen,
    findings: Vec<Finding>,
    /// One line for each field that had to be seen and was not.
    pub violations: Vec<String>,
}

impl Run<'_> {
    /// The verdict on a value that matches the schema. Where each field was seen is stored with the turn's ending.
    pub async fn judge(
        &mut self,
        schema: &Arc<Schema>,
        value: Arc<Value>,
        file: Option<&ValueFile>,
    ) -> Result<Verdict, Stop> {
        let Checked { seen, findings, violations } = self.check_sources(schema, &value, file).await?;
        if !violations.is_empty() {
            return Ok(failed(
                format!("a quoted field was not seen: {}", violations.join("; ")),
                String::new(),
                violations,
            ));
        }
        let (summary, session, cited) = (sources::summary(&findings), self.session.clone(), value.clone());
        let describe = move |db: &Db| {
            let (texts, redactor) = (seen.sources(), session.profile.redactor());
            let mut origins = seen.origins.clone();
            origins.iter_mut().for_each(|origin| origin.from = redactor.text(std::mem::take(&mut origin.from)));
            let fields = findings.into_iter().map(|finding| sources::describe(finding, &texts, &origins));
            Ok((SourcePage::pack_all(fields)?, false_citations(db, &session, &cited, &seen)?))
        };
        let (pages, warning) = self.journal.lease.store().read(describe).await?;
        warning.into_iter().for_each(|warning| self.journal.progress.warn(warning));
        self.journal.record(move |change, run| change.save_sources(run.session.key, run.turn, &pages));
        Ok(Verdict::Ready { value, sources: Some(summary) })
    }

    pub async fn check_sources(
        &mut self,
        schema: &Arc<Schema>,
        value: &Arc<Value>,
        file: Option<&ValueFile>,
    ) -> Result<Checked, Stop> {
        // A model call waits for all that came before it.
        if self
            .transcript
            .messages()
            .last()
            .is_none_or(|last| last.role != Role::Assistant || last.calls().next().is_some())
        {
            self.journal.sync().await?;
        }
        let session = self.session.clone();
        let load = move |db: &Db| Ok((Seen::load(db, &session)?, db.note::<AttachedFiles>(session.key)?));
        let (mut seen, AttachedFiles { mut files }) = self.journal.lease.store().read(load).await?;
        file.inspect(|file| seen.add_product(value_file::PATH, file.text.clone()));
        loop {
            let (schema, value) = (schema.clone(), value.clone());
            let check = move || {
                let findings = sources::check(&value, schema.source(), &seen.sources());
                Checked { violations: violations(&findings, &value), seen, findings }
            };
            let checked = checking(file.map_or(0, |file| file.text.len()), check).await?;
            // Converting a document takes a while, so attachments are read only for what is not found elsewhere.
            if files.is_empty() || checked.findings.iter().all(|finding| finding.place.is_some()) {
                return Ok(checked);
            }
            seen = checked.seen;
            for attached in std::mem::take(&mut files) {
                if let Some(text) = self.tools.attachment_text(&attached).await {
                    seen.add_attachment(attached.path, text);
                }
            }
        }
    }
}

fn violations(findings: &[Finding], value: &Value) -> Vec<String> {
    let missed: Vec<_> = findings.iter().filter(|finding| finding.is_quoted && finding.place.is_none()).collect();
    let line = |finding: &&Finding| {
        let given = excerpt(&value.pointer(&finding.pointer).unwrap_or_default().to_string(), 80);
        let pointer = excerpt(&finding.pointer, 200);
        format!("{pointer}: x-source: {given} was not seen in any page, file or message; give what a source shows")
    };
    let more = missed.len().checked_sub(MAX_VIOLATIONS).filter(|more| *more > 0);
    let more = more.map(|more| format!("(root): x-source: {more} more fields were not seen"));
    missed.iter().take(MAX_VIOLATIONS).map(line).chain(more).collect()
}

fn false_citations(db: &Db, session: &Session, value: &Value, seen: &Seen) -> store::Result<Option<Warning>> {
    let (mut cited, mut pending) = (IndexSet::new(), vec![value]);
    while let Some(value) = pending.pop() {
        match value {
            Value::String(text) if text.contains("ev-") => cited.extend(CITATION.find_iter(text).map(|id| id.as_str())),
            Value::Array(items) => pending.extend(items.iter().rev()),
            Value::Object(members) => pending.extend(members.values().rev()),
            _ => {}
        }
    }
    if cited.is_empty() {
        return Ok(None);
    }
    let mut known = HashSet::new();
    for owner in db.descendants(session.key)?.into_iter().map(|child| child.key).chain([session.key]) {
        known.extend(db.evidence(owner)?.into_iter().map(|evidence| evidence.id));
    }
    // A page may have ids of its own that look like ours.
    let unknown = cited.into_iter().filter(|id| !known.contains(*id)).take(MAX_VIOLATIONS);
    let named: Vec<_> =
        unknown.filter(|id| !seen.mentions(id)).take(MAX_CITATIONS_NAMED).map(|id| excerpt(id, 40)).collect();
    let message = format!("The value cites evidence that does not exist: {}.", named.join(", "));
    Ok((!named.is_empty()).then_some(Warning { code: WarningCode::EvidenceNotFound, message }))
}
