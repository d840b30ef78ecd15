//! A page that gathers what was checked, tested and seen.

use std::collections::HashMap;
use std::sync::Arc;

use askama::Template;
use base64::prelude::{BASE64_STANDARD, Engine};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Map;

use crate::session::Timestamp;
use crate::session::policy::{Class, Need};
use crate::session::variant::{TestRun, Variant};
use crate::tools::{Builtin, Context, Effect, ToolOutcome, Touches};

const MAX_PICTURE_BYTES: usize = 24 << 20;

#[derive(Deserialize, JsonSchema)]
pub struct PublishQaReport {
    /// What was changed, what was found and what is still doubtful, in Markdown
    summary: String,
}

#[derive(Template)]
#[template(path = "variants_report.html")]
struct Report<'a> {
    title: &'a str,
    date: String,
    summary: String,
    /// Each variant's newest version.
    variants: Vec<Variant>,
    runs: Vec<TestRun>,
    /// Base64 by evidence id: the report is one file, and loads nothing.
    pictures: HashMap<String, String>,
}

impl Report<'_> {
    fn tests_of(&self, variant: &Variant) -> Option<&TestRun> {
        TestRun::newest(&self.runs, Some(variant.id))
    }
}

impl Builtin for PublishQaReport {
    const NAME: &'static str = "publish_qa_report";
    const DESCRIPTION: &'static str = "Makes a report page of your summary and each variant's newest check, tests and \
        previews, for whoever may see this session.";
    const CLASS: Class = Class::Editing;
    const NEED: Need = Need::Sandbox;
    const EFFECT: Effect = Effect::Acts;
    const TOUCHES: Touches = Touches::Session;

    async fn run(self, cx: Arc<Context>) -> ToolOutcome {
        if self.summary.trim().is_empty() {
            return Err("summary is blank. Say what was changed and what was found.".into());
        }
        let (variants, runs) =
            cx.read(|db, session| Ok((db.newest_variants(session)?, db.test_runs(session)?))).await?;
        let (mut pictures, mut held) = (HashMap::new(), 0);
        for comparison in variants.iter().flat_map(Variant::comparisons) {
            for id in [&comparison.before, &comparison.after].into_iter().filter(move |_| held < MAX_PICTURE_BYTES) {
                let bytes = cx.evidence_bytes(id).await?;
                held += bytes.len();
                pictures.insert(id.clone(), BASE64_STANDARD.encode(bytes));
            }
        }
        let (title, date) = (&cx.session.title, Timestamp::now().date().to_string());
        let summary = cx.blocking(move || Ok::<_, String>(markdown(&self.summary))).await?;
        let html = Report { title, date, summary, variants, runs, pictures }.render()?;
        let evidence =
            cx.keep_evidence("report", "QA report", "text/html; charset=utf-8", html.into(), Map::new()).await?;
        let address = format!("{}/edit/{}/evidence/{}", cx.toolbox.hosting.origin(), cx.session.id, evidence.id);
        Ok(format!("The report is evidence {}. Whoever may see this session can open {address}", evidence.id).into())
    }
}

/// Markup in the text stays text, and of a link or a picture only the words are kept.
fn markdown(text: &str) -> String {
    use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
    let events = Parser::new_ext(text, Options::ENABLE_TABLES).filter_map(|event| match event {
        Event::Html(markup) | Event::InlineHtml(markup) => Some(Event::Text(markup)),
        Event::Start(Tag::Link { .. } | Tag::Image { .. }) | Event::End(TagEnd::Link | TagEnd::Image) => None,
        event => Some(event),
    });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    html
}
