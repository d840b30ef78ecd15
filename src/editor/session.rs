//! A session's page, as it is first served.

use askama::Template;
use axum::extract::RawQuery;

use super::form::parameter;
use super::list::Filters;
use super::panel::{self, ToolsPanel};
use super::regions::Regions;
use super::reply::{PageResult, large_page};
use super::transcript::TranscriptRange;
use super::visit::Visit;
use super::{assets, format};
use crate::service::{Error, Result};
use crate::session::MessageId;

#[derive(Template)]
#[template(path = "session/page.html")]
pub struct SessionPage {
    visit: Visit,
    base: String,
    blocks: Vec<(String, String)>,
    earlier: Option<MessageId>,
    /// Where live updates take over; `None` on a page of older messages.
    cursor: Option<MessageId>,
    regions: Regions,
    tools: ToolsPanel,
    /// The list that the reader came from, and the sessions above and below this one in it.
    list: String,
    neighbours: [Option<String>; 2],
    /// A message that was refused, and why.
    draft: String,
    problem: String,
}

impl SessionPage {
    pub async fn load(visit: Visit, filters: Filters, before: Option<MessageId>) -> Result<Self> {
        let tools = ToolsPanel::of(&visit).await;
        // A link may have picked up parameters that are no filters of ours.
        let filters = if filters.query().is_ok() { filters } else { Filters::default() };
        let neighbours = match visit.viewer.is_member() && visit.session.parent.is_none() {
            true => filters.neighbours(&visit.service, visit.session.key).await?,
            false => Default::default(),
        };
        let (service, workspace) = (visit.service.clone(), visit.workspace().await);
        let page = service.read(move |db| {
            let range = TranscriptRange::page(db, &visit, before)?;
            Ok(Self {
                base: visit.path(),
                blocks: range.render(db, &visit)?,
                earlier: range.earlier(),
                cursor: before.is_none().then(|| range.cursor()),
                regions: Regions::load(db, &visit, workspace)?,
                tools,
                list: format!("/{}", filters.suffix()),
                neighbours,
                draft: String::new(),
                problem: String::new(),
                visit,
            })
        });
        page.await
    }

    pub fn with_draft(self, draft: &str, problem: String) -> Self {
        Self { draft: draft.into(), problem, ..self }
    }
}

pub async fn show(visit: Visit, RawQuery(query): RawQuery) -> PageResult {
    let before = parameter(query.as_deref(), "before").map(MessageId::try_from).transpose();
    let before = before.map_err(|why| Error::invalid("before", why))?;
    large_page(SessionPage::load(visit, Filters::parse(query.as_deref()), before).await?).await
}
