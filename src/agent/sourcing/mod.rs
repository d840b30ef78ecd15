//! Checking a valid value against what its session saw, with no model call.
//!
//! The search begins with what came after the last value, and goes further back only for a field that it has to.

mod last;

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use indexmap::IndexSet;
use regex::Regex;
use serde_json::Value;

use self::last::LastSources;
use super::deliverable::{checking, failed};
use super::run::{Run, Stop};
use super::seen::Seen;
use super::value_file;
use crate::schema::Schema;
use crate::session::text::excerpt;
use crate::session::{AttachedFile, AttachedFiles, Role, SourceSummary, Verdict, Warning, WarningCode};
use crate::sources::{self, Finding, Search};
use crate::store::{self, Db, Session, SourcePage};

const MAX_VIOLATIONS: usize = 20;
const MAX_CITATIONS_NAMED: usize = 5;
/// Each further search takes in this many times the turns, so all before the last cost little beside it.
const WIDENING: u32 = 16;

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

/// What one search calls for.
enum Next {
    EarlierTurns,
    Files(Seen),
    Nothing(Box<Checked>),
}

impl Checked {
    /// A search that `is_wide` had more to choose from than the last value's, so its matches come first.
    fn new(search: &Search, last: &LastSources, is_wide: bool, value: &Value, seen: Seen, session: &Session) -> Self {
        let (texts, redactor) = (seen.sources(), session.profile.redactor());
        let mut origins = seen.origins.clone();
        origins.iter_mut().for_each(|origin| origin.from = redactor.text(std::mem::take(&mut origin.from)));
        let (mut summary, mut violations, mut missed) = (SourceSummary::default(), Vec::new(), 0);
        let checked = search.findings().filter(|finding| !finding.is_prose || last.was_sought(&finding.pointer));
        let pages = SourcePage::pack_all(checked.map(|finding| {
            let is_quoted = finding.is_quoted;
            let kept = last.seen(&finding.pointer).filter(|_| !is_wide || finding.place.is_none());
            let field = kept.unwrap_or_else(|| sources::describe(finding, &texts, &origins));
            sources::count(&mut summary, &field);
            if is_quoted && field.from.is_none() {
                missed += 1;
                violations.extend((missed <= MAX_VIOLATIONS).then(|| violation(&field.pointer, value)));
            }
            field
        }));
        if missed > MAX_VIOLATIONS {
            violations.push(format!("(root): x-source: {} more fields were not seen", missed - MAX_VIOLATIONS));
        }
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
        let (session, turn) = (self.session.key, self.journal.lease.turn);
        let last = if turn > 1 {
            let value = value.clone();
            self.journal.lease.store().read(move |db| LastSources::load(db, session, turn, &value)).await?
        } else {
            LastSources::default()
        };
        let (last, mut span, mut has_read_files) = (Arc::new(last), 1u32, false);
        let (mut seen, files) = self.seen_from(turn, &file).await?;
        loop {
            // Converting a document takes a while, so files are read only for what is not found elsewhere.
            let may_have_old_file = file.is_none() && turn > 1 && !seen.is_partial;
            let has_files = !has_read_files && (may_have_old_file || !files.is_empty());
            let (schema, value, session, last) = (schema.clone(), value.clone(), self.session.clone(), last.clone());
            let searched = checking(seen.bytes, move || {
                let search = Search::new(&value, schema.source(), &seen.sources());
                let unseen = || search.findings().filter(|finding| finding.place.is_none());
                let is_open = |finding: Finding| !finding.is_prose && last.seen(&finding.pointer).is_none();
                if seen.is_partial && unseen().any(|finding| !last.was_sought(&finding.pointer)) {
                    Next::EarlierTurns
                } else if has_files && unseen().any(is_open) {
                    Next::Files(seen)
                } else {
                    Next::Nothing(Checked::new(&search, &last, span > 1, &value, seen, &session).into())
                }
            });
            match searched.await? {
                Next::Nothing(checked) => return Ok(*checked),
                Next::EarlierTurns => {
                    (span, has_read_files) = (span.saturating_mul(WIDENING), false);
                    seen = self.seen_from(turn.saturating_sub(span - 1), &file).await?.0;
                }
                Next::Files(so_far) => {
                    (seen, has_read_files) = (so_far, true);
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
        }
    }

    /// With the attachments, which are not read yet.
    async fn seen_from(&self, turn: u32, file: &Option<Arc<String>>) -> Result<(Seen, Vec<AttachedFile>), Stop> {
        let (session, file) = (self.session.clone(), file.clone());
        let load = move |db: &Db| {
            let mut seen = Seen::load(db, &session, turn, file.is_some())?;
            file.into_iter().for_each(|text| seen.add_product(value_file::PATH, text));
            Ok((seen, db.note::<AttachedFiles>(session.key)?.files))
        };
        Ok(self.journal.lease.store().read(load).await?)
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
        let unknown: Vec<_> = cited.into_iter().filter(|id| !known.contains(id)).take(MAX_VIOLATIONS).collect();
        let earlier =
            if seen.is_partial && !unknown.is_empty() { self.seen_from(1, &None).await?.0 } else { Seen::default() };
        let named: Vec<_> = checking(0, move || {
            // A page may have ids of its own that look like ours.
            let invented = unknown.iter().filter(|id| !seen.mentions(id) && !earlier.mentions(id));
            invented.take(MAX_CITATIONS_NAMED).map(|id| excerpt(id, 40)).collect()
        })
        .await?;
        if !named.is_empty() {
            let message = format!("The value cites evidence that does not exist: {}.", named.join(", "));
            self.journal.progress.warn(Warning { code: WarningCode::EvidenceNotFound, message });
        }
        Ok(())
    }
}

fn violation(pointer: &str, value: &Value) -> String {
    let (given, pointer) =
        (excerpt(&value.pointer(pointer).unwrap_or_default().to_string(), 80), excerpt(pointer, 200));
    format!("{pointer}: x-source: {given} was not seen in any page, file or message; give what a source shows")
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
