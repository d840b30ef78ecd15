//! The session list, and stepping through it from a session's page.

use askama::Template;
use axum::extract::{RawQuery, State};
use axum::http::StatusCode;
use axum::response::IntoResponse;

use super::badge::Badge;
use super::new_session::NewSessionForm;
use super::reply::{PageResult, explain, large_page};
use super::visit::SignedIn;
use super::{EditorState, assets, format, markdown};
use crate::service::access::Member;
use crate::service::{Error, ListQuery, Paged, Result, Service};
use crate::session::DeliverableStatus;
use crate::store::{Filter, Listed, SessionKey};
use crate::web::query_pairs;

/// Each is a label and the one parameter that it sets.
const TABS: [(&str, &str, &str); 5] = [
    ("All", "", ""),
    ("Running", "state", "running"),
    ("Ready", "deliverable", "ready"),
    ("Failed", "deliverable", "failed"),
    ("Errored", "state", "errored"),
];
const ALWAYS_SHOWN: [&str; 3] = ["q", "state", "deliverable"];

/// The list's query: the parameters of `GET /api/sessions`, less the blank ones.
#[derive(Clone, Default)]
pub struct Filters {
    pairs: Vec<(String, String)>,
    cursor: Option<String>,
}

impl Filters {
    pub fn parse(query: Option<&str>) -> Self {
        let mut filters = Self::default();
        for (name, value) in query_pairs(query) {
            match (name.as_str(), value.trim()) {
                (_, "") | ("before", _) => {}
                ("cursor", _) => filters.cursor = Some(value),
                // The form has one box for these.
                ("metadata", tag) => {
                    let (key, value) = tag.split_once('=').unwrap_or((tag, "true"));
                    filters.pairs.push((format!("metadata.{}", key.trim()), value.trim().into()));
                }
                (_, value) => filters.pairs.push((name, value.into())),
            }
        }
        filters
    }

    /// From the start of the list, whatever the cursor.
    pub fn query(&self) -> Result<ListQuery> {
        self.query_from(None)
    }

    fn query_from(&self, cursor: Option<&str>) -> Result<ListQuery> {
        let cursor = cursor.map(|cursor| ("cursor".to_owned(), cursor.to_owned()));
        let mut query = ListQuery::parse(&Vec::from_iter(self.pairs.iter().cloned().chain(cursor)))?;
        // To the API a cancelled turn's deliverable has failed. To a person it was stopped.
        query.filter.skips_cancelled = query.filter.result == Some(DeliverableStatus::Failed);
        Ok(query)
    }

    /// The filters as the end of a URL: empty, or from its `?` on.
    pub fn suffix(&self) -> String {
        suffix(&self.pairs)
    }

    fn get(&self, name: &str) -> &str {
        self.pairs.iter().find(|(known, _)| known == name).map_or("", |(_, value)| value)
    }

    fn tags(&self) -> Vec<String> {
        self.pairs
            .iter()
            .filter_map(|(name, value)| Some(format!("{}={value}", name.strip_prefix("metadata.")?)))
            .collect()
    }

    /// How many are set behind the "Filters" button.
    fn folded(&self) -> usize {
        self.pairs.iter().filter(|(name, _)| !ALWAYS_SHOWN.contains(&name.as_str())).count()
    }

    /// Each tab's label, address, and whether it is the present one.
    fn tabs(&self) -> Vec<(&'static str, String, bool)> {
        let (chosen, others): (Vec<_>, Vec<_>) =
            self.pairs.iter().cloned().partition(|(name, _)| name == "state" || name == "deliverable");
        let tab = |(label, name, value): (&'static str, &str, &str)| {
            let own = Vec::from_iter((!name.is_empty()).then(|| (name.to_owned(), value.to_owned())));
            (label, format!("/{}", suffix(&[&own[..], &others].concat())), own == chosen)
        };
        TABS.map(tab).into()
    }

    fn page_after(&self, cursor: &str) -> String {
        format!("/{}", suffix(&[&self.pairs[..], &[("cursor".into(), cursor.into())]].concat()))
    }

    /// The pages of the sessions just above and just below `session` in this list.
    pub async fn neighbours(&self, service: &Service, session: SessionKey) -> Result<[Option<String>; 2]> {
        let filter = self.query()?.filter;
        let first = async |filter| {
            let found = service.list(ListQuery { filter, limit: 1 }).await?.items.pop();
            Ok::<_, Error>(found.map(|listed| format!("/edit/{}{}", listed.session_id, self.suffix())))
        };
        let newer = first(Filter { after: Some(session), ..filter.clone() }).await?;
        Ok([newer, first(Filter { before: Some(session), ..filter }).await?])
    }
}

fn suffix(pairs: &[(String, String)]) -> String {
    match pairs {
        [] => String::new(),
        pairs => format!("?{}", url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()),
    }
}

#[derive(Template)]
#[template(path = "list.html")]
pub struct ListPage {
    member: Member,
    filters: Filters,
    sessions: Paged<Listed>,
    /// What is wrong with the filters.
    problem: String,
    draft: NewSessionForm,
}

impl ListPage {
    pub async fn load(service: &Service, member: Member, filters: Filters, draft: NewSessionForm) -> Result<Self> {
        let (sessions, problem) = match filters.query_from(filters.cursor.as_deref()) {
            Ok(query) => (service.list(query).await?, String::new()),
            Err(error) => (Paged { items: Vec::new(), next_cursor: None }, explain(&error)),
        };
        Ok(Self { member, filters, sessions, problem, draft })
    }

    fn badge(&self, listed: &Listed) -> Badge {
        Badge::of_session(
            listed.turn_state,
            listed.deliverable_status,
            listed.outcome,
            listed.pending_input.is_some(),
            listed.needs_approval,
        )
    }
}

pub async fn show(State(editor): EditorState, SignedIn(member): SignedIn, RawQuery(query): RawQuery) -> PageResult {
    let list = ListPage::load(&editor.service, member, Filters::parse(query.as_deref()), Default::default()).await?;
    let status = if list.problem.is_empty() { StatusCode::OK } else { StatusCode::BAD_REQUEST };
    Ok((status, large_page(list).await?).into_response())
}
