//! A session's page, as it is first served.

use askama::Template;
use axum::extract::RawQuery;
use axum::http::HeaderMap;
use axum::response::Redirect;
use url::Url;

use super::form::parameter;
use super::list::Filters;
use super::live::StreamingReply;
use super::panel::{self, ToolsPanel};
use super::regions::Regions;
use super::reply::{PageResult, large_page};
use super::transcript::TranscriptRange;
use super::visit::{SignedIn, Visit};
use super::{assets, cookies, format};
use crate::service::{DEFAULT_ALLOWANCE, Error, Result};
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
    reply: StreamingReply,
    pub refused: RefusedMessage,
}

#[derive(Default)]
pub struct RefusedMessage {
    pub text: String,
    pub problem: String,
    /// The names of its files, which a page cannot attach again.
    pub missing: Vec<String>,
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
            let regions = Regions::load(db, &visit, workspace)?;
            Ok(Self {
                base: visit.path(),
                blocks: range.render(db, &visit, &tools.regained)?,
                earlier: range.earlier(),
                cursor: before.is_none().then(|| range.cursor()),
                reply: StreamingReply::new(&StreamingReply::text(&visit, range.cursor(), regions.is_working)),
                regions,
                tools,
                list: format!("/{}", filters.suffix()),
                neighbours,
                refused: RefusedMessage::default(),
                visit,
            })
        });
        page.await
    }
}

pub async fn show(visit: Visit, RawQuery(query): RawQuery) -> PageResult {
    let before = parameter(query.as_deref(), "before").map(MessageId::try_from).transpose();
    let before = before.map_err(|why| Error::invalid("before", why))?;
    large_page(SessionPage::load(visit, Filters::parse(query.as_deref()), before).await?).await
}

/// Sends a member on to the whole address of a target, whose token no page shows.
pub async fn open_target(_: SignedIn, visit: Visit, headers: HeaderMap) -> PageResult<Redirect> {
    let (_, session) = visit.service.view(&cookies::credentials(&headers), visit.session.id.clone()).await?;
    let target = session.profile.target_url.and_then(|url| Url::parse(&url).ok());
    Ok(Redirect::to(target.ok_or(Error::NotFound("target"))?.as_str()))
}
