//! Checking a valid value against what its session saw, with no model call.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::sync::{Arc, LazyLock};

use indexmap::IndexSet;
use regex::Regex;
use serde_json::Value;

use super::deliverable::{checking, failed};
use super::run::{Run, Stop};
use super::seen::Seen;
use super::value_file;
use crate::schema::Schema;
use crate::session::text::excerpt;
use crate::session::{AttachedFiles, Role, SourceSummary, Verdict, Warning, WarningCode};
use crate::sources::{self, Finding};
use crate::store::{self, Db, Session, SourcePage};

const MAX_VIOLATIONS: usize = 20;
const MAX_CITATIONS_NAMED: usize = 5;

/// An id as Errand mints them, or a string that is nothing but one of the same look.
static CITATION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^ev-[0-9A-Za-z]+$|(?-u:\b)ev-[0-9a-f]{6,}(?-u:\b)").expect("it is fixed"));

/// What the search for a value's fields came to.
pub struct Checked {
    /// One line for each field that had to be seen and was not.
    pub violations: Vec<String>,
    summary: SourceSummary,
    pages: store::Result<Vec<SourcePage>>,
    /// The evidence ids in the value, and all that was seen, if it has any.
    citations: Option<(IndexSet<String>, Seen)>,
}

impl Checked {
    fn new(findings: Vec<Finding>, value: &Value, seen: Seen, session: &Session) -> Self {
        let (violations, summary) = (violations(&findings, value), sources::summary(&findings));
        let (texts, redactor) = (seen.sources(), session.profile.redactor());
        let mut origins = seen.origins.clone();
        origins.iter_mut().for_each(|origin| origin.from = redactor.text(std::mem::take(&mut origin.from)));
        let kept = findings.into_iter().take_while(|_| violations.is_empty());
        let pages = SourcePage::pack_all(kept.map(|finding| sources::describe(finding, &texts, &origins)));
        let cited = citations(value);
        Self { violations, summary, pages, citations: (!cited.is_empty()).then_some((cited, seen)) }
    }
}

impl Run<'_> {
    /// The verdict on a value that matches the schema. Where each field was seen is stored with the turn's ending.
    /// `file` is the text of the `deliverable.json` that this turn wrote.
    pub async fn judge(
        &mut self,
        schema: &Arc<Schema>,
        value: Arc<Value>,
        file: Option<Arc<String>>,
    ) -> Result<Verdict, Stop> {
        let Checked { violations, summary, pages, citations } = self.check_sources(schema, &value, file).await?;
        if !violations.is_empty() {
            let error = format!("a quoted field was not seen: {}", violations.join("; "));
            return Ok(failed(error, String::new(), violations));
        }
        if let Some((cited, seen)) = citations {
            self.check_citations(cited, seen).await?;
        }
        let pages = pages?;
        self.journal.record(move |change, run| change.save_sources(run.session.key, run.turn, &pages));
        Ok(Verdict::Ready { value, sources: Some(summary) })
    }

    pub async fn check_sources(
        &mut self,
        schema: &Arc<Schema>,
        value: &Arc<Value>,
        file: Option<Arc<String>>,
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
        let (mut seen, AttachedFiles { files }) = self.journal.lease.store().read(load).await?;
        let may_have_old_file = file.is_none() && self.journal.lease.turn > 1;
        file.into_iter().for_each(|text| seen.add_product(value_file::PATH, text));
        // Converting a document takes a while, so files are read only for what is not found elsewhere.
        let mut has_more = may_have_old_file || !files.is_empty();
        loop {
            let (schema, value, session) = (schema.clone(), value.clone(), self.session.clone());
            let searched = checking(seen.bytes, move || {
                let findings = sources::check(&value, schema.source(), &seen.sources());
                match has_more && findings.iter().any(|finding| finding.place.is_none()) {
                    true => ControlFlow::Continue(seen),
                    false => ControlFlow::Break(Checked::new(findings, &value, seen, &session)),
                }
            });
            (seen, has_more) = match searched.await? {
                ControlFlow::Continue(seen) => (seen, false),
                ControlFlow::Break(checked) => return Ok(checked),
            };
            for attached in &files {
                if let Some(text) = self.tools.attachment_text(attached).await {
                    seen.add_attachment(attached.path.clone(), text);
                }
            }
            if may_have_old_file && let Some(text) = self.value_file_text().await {
                seen.add_product(value_file::PATH, text.into());
            }
        }
    }

    async fn check_citations(&mut self, cited: IndexSet<String>, seen: Seen) -> Result<(), Stop> {
        let session = self.session.key;
        let read = move |db: &Db| {
            let mut known = HashSet::new();
            for owner in db.descendants(session)?.into_iter().map(|child| child.key).chain([session]) {
                known.extend(db.evidence(owner)?.into_iter().map(|evidence| evidence.id));
            }
            Ok(known)
        };
        let known = self.journal.lease.store().read(read).await?;
        let named: Vec<_> = checking(0, move || {
            let unknown = cited.iter().filter(|id| !known.contains(*id)).take(MAX_VIOLATIONS);
            // A page may have ids of its own that look like ours.
            unknown.filter(|id| !seen.mentions(id)).take(MAX_CITATIONS_NAMED).map(|id| excerpt(id, 40)).collect()
        })
        .await?;
        if !named.is_empty() {
            let message = format!("The value cites evidence that does not exist: {}.", named.join(", "));
            self.journal.progress.warn(Warning { code: WarningCode::EvidenceNotFound, message });
        }
        Ok(())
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

fn citations(value: &Value) -> IndexSet<String> {
    let (mut cited, mut pending) = (IndexSet::new(), vec![value]);
    while let Some(value) = pending.pop() {
        match value {
            Value::String(text) if text.contains("ev-") => {
                cited.extend(CITATION.find_iter(text).map(|id| id.as_str().to_owned()))
            }
            Value::Array(items) => pending.extend(items.iter().rev()),
            Value::Object(members) => pending.extend(members.values().rev()),
            _ => {}
        }
    }
    cited
}
