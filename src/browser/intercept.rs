//! Intercepts a page's requests to add a site's credentials, to serve hosted URLs and, for a remote
//! browser, which does not use our proxy, to apply the address guard.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures_util::future::{BoxFuture, join_all};
use parking_lot::Mutex;
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use url::Url;

use super::cdp::{CdpSession, JsonFields};
use super::instance::attach_to_new_targets;
use crate::net::{self, Guard, Purpose};
use crate::session::{SiteAuth, TargetTokens};

pub(super) const PAUSED: &str = "Fetch.requestPaused";
/// A busy frame or worker is not waited for.
const ENABLE_TIMEOUT: Duration = Duration::from_secs(1);

/// Addresses that are answered here with no connection, and so are not subject to the address guard.
pub struct Hosted {
    /// The prefix of every hosted URL.
    pub prefix: String,
    /// Whether anything is published. Until then, requests need no interception.
    pub in_use: Box<dyn Fn() -> BoxFuture<'static, bool> + Send + Sync>,
    pub answer: Box<dyn Fn(Url) -> BoxFuture<'static, net::http::Response<Bytes>> + Send + Sync>,
}

impl Hosted {
    fn patterns(&self) -> Value {
        json!({"patterns": [{"urlPattern": format!("{}*", self.prefix)}]})
    }
}

pub(super) struct Interceptor {
    hosted: Option<Arc<Hosted>>,
    guard: Arc<Guard>,
    pub site_auth: Vec<SiteAuth>,
    pub target_tokens: OnceLock<TargetTokens>,
    checks_addresses: bool,
    /// Interception slows every request, so it stays off for these sessions until a hosted URL needs it.
    /// `None` once it is on for all.
    deferred: Mutex<Option<Vec<CdpSession>>>,
}

impl Interceptor {
    pub fn new(
        guard: Arc<Guard>,
        site_auth: Vec<SiteAuth>,
        checks_addresses: bool,
        hosted: Option<Arc<Hosted>>,
    ) -> Self {
        let deferred = Mutex::new((!checks_addresses && site_auth.is_empty()).then(Vec::new));
        Self { hosted, guard, site_auth, target_tokens: OnceLock::new(), checks_addresses, deferred }
    }

    /// Turns interception on for the session, if it is needed. Its listener calls `on_paused`.
    pub fn install(&self, session: &CdpSession) {
        if self.checks_addresses || !self.site_auth.is_empty() {
            session.send("Fetch.enable", json!({}));
        } else if let Some(deferred) = &mut *self.deferred.lock() {
            deferred.retain(CdpSession::is_open);
            deferred.push(session.clone());
        } else if let Some(hosted) = &self.hosted {
            session.send("Fetch.enable", hosted.patterns());
        }
        if self.checks_addresses {
            // WebSockets never pause, so they cannot be checked, and are taken offline.
            let offline = ["ws://*:*", "wss://*:*"].map(|pattern| json!({"urlPattern": pattern, "offline": true, "latency": 0, "downloadThroughput": -1, "uploadThroughput": -1}));
            session.send(
                "Network.emulateNetworkConditionsByRule",
                json!({"offline": true, "matchedNetworkConditions": offline}),
            );
        }
    }

    pub async fn host_if_in_use(&self) {
        if let Some(hosted) = self.hosted.as_ref().filter(|_| self.deferred.lock().is_some())
            && (hosted.in_use)().await
        {
            self.start_hosting(hosted).await;
        }
    }

    /// Turns interception on if `url` is a hosted one.
    pub async fn host_for(&self, url: &Url) {
        if let Some(hosted) = self.host_of(url) {
            self.start_hosting(hosted).await;
        }
    }

    async fn start_hosting(&self, hosted: &Hosted) {
        let sessions = self.deferred.lock().take().unwrap_or_default();
        join_all(sessions.iter().map(|session| session.call_within(ENABLE_TIMEOUT, "Fetch.enable", hosted.patterns())))
            .await;
    }

    pub fn watch_worker(self: &Arc<Self>, session: &CdpSession) {
        let interceptor = self.clone();
        session.listen(move |session, event, params| match event {
            PAUSED => interceptor.on_paused(session, params),
            "Target.attachedToTarget" => interceptor.watch_worker(&session.other(params.text("sessionId"))),
            _ => {}
        });
        self.install(session);
        if self.checks_addresses {
            // Network conditions do not reach every kind of worker.
            let expression = "delete self.WebSocket; delete self.WebSocketStream; delete self.WebTransport";
            session.send("Runtime.evaluate", json!({"expression": expression}));
            session.send("Target.setAutoAttach", attach_to_new_targets());
        }
        session.send("Runtime.runIfWaitingForDebugger", json!({}));
    }

    /// Each hop of a redirect pauses anew, and changed headers hold for one hop only.
    pub fn on_paused(self: &Arc<Self>, session: &CdpSession, paused: &Value) {
        let (id, url) = (paused["requestId"].clone(), Url::parse(paused["request"].text("url")).ok());
        if let Some(answer) = url.as_ref().and_then(|url| Some((self.host_of(url)?.answer)(url.clone()))) {
            let session = session.clone();
            tokio::spawn(async move { session.send("Fetch.fulfillRequest", fulfill_params(id, &answer.await)) });
            return;
        }
        let mut params = json!({"requestId": id});
        if let Some(auth) = url.as_ref().and_then(|url| self.site_auth.iter().find(|auth| auth.covers(url))) {
            params["headers"] = with_credentials(&paused["request"]["headers"], auth);
        }
        if !self.checks_addresses {
            return session.send("Fetch.continueRequest", params);
        }
        let (interceptor, session) = (self.clone(), session.clone());
        tokio::spawn(async move {
            match url.filter(is_web) {
                Some(url) if interceptor.check_resolved(&url).await.is_ok() => {
                    session.send("Fetch.continueRequest", params)
                }
                _ => session.send("Fetch.failRequest", json!({"requestId": id, "errorReason": "AddressUnreachable"})),
            }
        });
    }

    pub async fn check_resolved(&self, url: &Url) -> Result<(), net::Error> {
        self.guard.check(Purpose::Agent, url).await
    }

    /// What the guard says without a DNS look-up.
    pub fn check(&self, url: &Url) -> Result<(), net::Refused> {
        if self.host_of(url).is_some() { Ok(()) } else { self.guard.check_url(Purpose::Agent, url) }
    }

    fn host_of(&self, url: &Url) -> Option<&Hosted> {
        self.hosted.as_deref().filter(|hosted| url.as_str().starts_with(&hosted.prefix))
    }
}

pub(super) fn is_web(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
}

fn fulfill_params(request: Value, response: &net::http::Response<Bytes>) -> Value {
    let headers = response.headers().iter();
    let headers: Vec<_> =
        headers.map(|(name, value)| json!({"name": name.as_str(), "value": value.to_str().ok()})).collect();
    let (status, body) = (response.status().as_u16(), BASE64_STANDARD.encode(response.body()));
    json!({"requestId": request, "responseCode": status, "responseHeaders": headers, "body": body})
}

/// Cookies go in the header too: the cookie jar would show them to scripts and to the host's other ports.
fn with_credentials(headers: &Value, auth: &SiteAuth) -> Value {
    let given = headers.as_object().into_iter().flatten();
    let mut headers: Vec<_> =
        given.map(|(name, value)| (name.clone(), value.as_str().unwrap_or("").to_owned())).collect();
    for (name, value) in auth.request_headers() {
        let mut value = value.expose_secret().to_owned();
        if let Some(place) = headers.iter().position(|(other, _)| other.eq_ignore_ascii_case(&name)) {
            let (_, from_page) = headers.remove(place);
            if name.eq_ignore_ascii_case("cookie") {
                value = merge_cookies(&from_page, &value);
            }
        }
        headers.push((name, value));
    }
    headers.into_iter().map(|(name, value)| json!({"name": name, "value": value})).collect()
}

/// A cookie that the site has set since, such as a renewed session, wins over the one given.
fn merge_cookies(from_jar: &str, given: &str) -> String {
    let name = |pair: &str| pair.split('=').next().map(str::to_owned);
    let still_needed = given.split("; ").filter(|pair| from_jar.split("; ").all(|newer| name(newer) != name(pair)));
    from_jar.split("; ").chain(still_needed).collect::<Vec<_>>().join("; ")
}
