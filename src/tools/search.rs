//! Web search, through the operator's SearXNG or Brave's API.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use url::Url;

use super::{Builtin, Context, Facility, ToolError, ToolOutcome};
use crate::net::http::{Request, StatusCode, header};
use crate::net::{Client, Response, Timeouts};
use crate::session::policy::Class;
use crate::session::text::excerpt;

const MAX_RESULTS: usize = 10;
const MAX_REPLY_BYTES: usize = 8 << 20;
const SEARCH_TIMEOUT: Duration = Duration::from_secs(30);

pub struct SearchService {
    /// With everything but the query.
    endpoint: Url,
    brave_key: Option<SecretString>,
    /// Unguarded: the address is the operator's own.
    client: Client,
}

impl SearchService {
    /// `instance` may be given with or without `/search`.
    pub fn searxng(mut instance: Url) -> Self {
        instance.set_path(&format!("{}/search", instance.path().trim_end_matches('/').trim_end_matches("/search")));
        instance.query_pairs_mut().append_pair("format", "json");
        Self { endpoint: instance, brave_key: None, client: Client::direct() }
    }

    pub fn brave(mut base: Url, key: SecretString) -> Self {
        base.set_path(&format!("{}/res/v1/web/search", base.path().trim_end_matches('/')));
        base.query_pairs_mut().append_pair("count", &MAX_RESULTS.to_string()).append_pair("text_decorations", "false");
        Self { endpoint: base, brave_key: Some(key), client: Client::direct() }
    }

    async fn search(&self, query: &str) -> Result<SearchResponse, ToolError> {
        let mut url = self.endpoint.clone();
        url.query_pairs_mut().append_pair("q", query);
        // SearXNG's limiter takes a client that does not accept HTML for a bot, and Brave accepts nothing but JSON.
        let accept = if self.brave_key.is_some() { "application/json" } else { "application/json, text/html;q=0.1" };
        let mut request =
            Request::get(url.as_str()).header(header::ACCEPT, accept).header(header::ACCEPT_LANGUAGE, "*");
        if let Some(key) = &self.brave_key {
            request = request.header("X-Subscription-Token", key.expose_secret());
        }
        let read = |mut response: Response| response.bytes(MAX_REPLY_BYTES).map(|bytes| (response.status, bytes));
        let (status, bytes) =
            self.client.send(request.body(Bytes::new())?, Timeouts::total(SEARCH_TIMEOUT), read).await??;
        let cause = match (status, self.brave_key.is_some()) {
            (StatusCode::OK, _) => {
                let mut results: SearchResponse =
                    serde_json::from_slice(&bytes).map_err(|_| "its answer is not a result list")?;
                return Ok(results.web.take().map_or(results, |web| *web));
            }
            (StatusCode::TOO_MANY_REQUESTS, false) => {
                "the operator must add this server to pass_ip in SearXNG's limiter.toml"
            }
            (StatusCode::TOO_MANY_REQUESTS, true) => "search less often",
            (StatusCode::FORBIDDEN, false) => "the operator must add json to search.formats in SearXNG's settings",
            (StatusCode::UNPROCESSABLE_ENTITY, true) => {
                "keep the query under 400 characters and 50 words; if it is, BRAVE_API_KEY is wrong"
            }
            _ => "go on without it",
        };
        Err(format!("it answered {status}; {cause}").into())
    }
}

/// SearXNG's answer. Brave's has the same list under `web`, and leaves that out when it is empty.
#[derive(Default, Deserialize)]
#[serde(default)]
struct SearchResponse {
    results: Vec<SearchHit>,
    web: Option<Box<SearchResponse>>,
    unresponsive_engines: Vec<serde::de::IgnoredAny>,
}

#[derive(Deserialize)]
struct SearchHit {
    title: Option<String>,
    url: Option<String>,
    #[serde(alias = "description")]
    content: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct WebSearch {
    query: String,
}

impl Builtin for WebSearch {
    const NAME: &'static str = "web_search";
    const DESCRIPTION: &'static str =
        "Searches the web. Gives titles, addresses and snippets; read a page before you rely on it.";
    const CLASS: Class = Class::Editing;
    const FACILITY: Option<Facility> = Some(Facility::Search);

    async fn run(self, cx: Arc<Context>) -> ToolOutcome {
        if self.query.trim().is_empty() {
            return Err("The query is blank.".into());
        }
        let service = cx.toolbox.search.as_ref().ok_or("There is no search service.")?;
        let answer =
            service.search(self.query.trim()).await.map_err(|why| format!("The search service failed: {}", why.0))?;
        let entry = |hit: &SearchHit| {
            let line = |text: &Option<String>| excerpt(text.as_deref().unwrap_or_default(), 500);
            Some(format!("{}\n{}\n{}", line(&hit.title), hit.url.as_ref()?, line(&hit.content)))
        };
        let entries: Vec<_> = answer.results.iter().filter_map(entry).take(MAX_RESULTS).collect();
        match (entries.is_empty(), answer.unresponsive_engines.len()) {
            (false, _) => Ok(entries.join("\n\n").into()),
            (true, 0) => Ok(String::from("Nothing was found.").into()),
            (true, unresponsive) => {
                Err(format!("Nothing was found, but {unresponsive} of the search engines did not answer.").into())
            }
        }
    }
}
