//! The HTTP client: blocking ureq on network threads, behind an async call that can be dropped.

use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::net::TcpStream;
use tokio::sync::oneshot;
use ureq::config::AutoHeaderValue;
use ureq::{Agent, SendBody};
use url::Url;

use super::dial::Destination;
use super::egress::bypasses;
use super::http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use super::http::uri::Scheme;
use super::http::{self, Method, Request, Uri};
use super::in_flight::InFlight;
use super::response::SharedBody;
use super::transport::{Dialer, MAX_RESPONSE_HEAD, ResolveLater};
use super::upstream::Tunnel;
use super::{EgressProxy, Error, Guard, Purpose, Response, Timeouts, threads};

const MAX_IDLE_CONNECTIONS: usize = 1024;
const MAX_RESENDS: usize = 2;
/// Limits on reading the rest of a body that its reader left, which lets the connection be reused.
const DRAIN_TIME: Duration = Duration::from_millis(100);
const DRAIN_BYTES: u64 = 16 * 1024;

/// A request extension: this POST does no harm if the server gets it twice.
#[derive(Debug, Clone, Copy)]
pub struct Repeatable;

/// Keeps connections alive, follows no redirect, and treats every status as an answer.
#[derive(Clone)]
pub struct Client(Arc<Agents>);

enum Agents {
    Direct { open: Agent, http: Option<Result<Agent, Error>>, https: Option<Result<Agent, Error>>, no_proxy: String },
    Guarded { agent: Agent, guard: Arc<Guard>, purpose: Purpose },
}

impl Client {
    /// For addresses that the operator chose. Follows `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`,
    /// and never sends loopback traffic to a proxy.
    pub fn direct() -> Self {
        let proxied = |name| Some(named_proxy(name)?.map(|proxy| agent(Dialer::Through(proxy), None)));
        Self(Arc::new(Agents::Direct {
            open: agent(Dialer::Open, None),
            http: proxied("HTTP_PROXY"),
            https: proxied("HTTPS_PROXY"),
            no_proxy: proxy_variable("NO_PROXY").unwrap_or_default(),
        }))
    }

    /// For addresses that a caller or a model chose. Takes no proxy from the environment.
    pub fn guarded(guard: Arc<Guard>, purpose: Purpose) -> Self {
        let dialer = guard.egress().cloned().map_or_else(|| Dialer::Guarded(guard.clone(), purpose), Dialer::Through);
        Self(Arc::new(Agents::Guarded { agent: agent(dialer, Some(purpose)), guard, purpose }))
    }

    /// Runs the exchange, and then `read`, on a network thread. Dropping the future shuts the
    /// socket down at once.
    pub async fn send<T: Send + 'static>(
        &self,
        request: Request<Bytes>,
        timeouts: Timeouts,
        read: impl FnOnce(Response) -> T + Send + 'static,
    ) -> Result<T, Error> {
        self.send_made(move || request.clone(), timeouts, read).await
    }

    /// As [`Self::send`], but the body is freed once it is written, and made anew if it has to go again.
    pub async fn send_made<T: Send + 'static>(
        &self,
        mut make: impl FnMut() -> Request<Bytes>,
        timeouts: Timeouts,
        mut read: impl FnOnce(Response) -> T + Send + 'static,
    ) -> Result<T, Error> {
        let exchange = InFlight::new(timeouts);
        let mut cancel_on_drop = CancelOnDrop(Some(exchange.clone()));
        let mut resends = 0;
        let result = loop {
            let request = make();
            let repeatable = self.0.repeats(&request);
            let (done, result) = oneshot::channel();
            let (agents, current) = (self.0.clone(), exchange.clone());
            threads::spawn(move || match current.enter(|| agents.call(request, &current)) {
                Ok(response) => {
                    let (response, body) = Response::new(response);
                    if done.send(Ok(read(response))).is_ok() {
                        drain(body, &current);
                    }
                }
                Err(error) => drop(done.send(Err((error, read)))),
            })?;
            let error;
            (error, read) = match result.await.map_err(threads::panicked)? {
                Ok(value) => break Ok(value),
                Err(unread) => unread,
            };
            // A server may close an idle connection just as a request sets out on it. That looks the same
            // as a server that acted and then died, so only what is harmless or never arrived goes again.
            let sent = exchange.send_state(std::mem::take);
            let may_resend = sent.reused && !sent.answered && (repeatable || sent.write_failed);
            match error {
                Error::Transport(_) if may_resend && resends < MAX_RESENDS => resends += 1,
                error => break Err(error),
            }
        };
        cancel_on_drop.0 = None;
        result
    }
}

impl std::fmt::Debug for Client {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Client").finish_non_exhaustive()
    }
}

impl Agents {
    fn call(&self, mut request: Request<Bytes>, exchange: &InFlight) -> Result<http::Response<ureq::Body>, Error> {
        let agent = self.agent_for(request.uri(), exchange)?;
        let length = request.body().len();
        let has_body = length > 0 || matches!(*request.method(), Method::POST | Method::PUT | Method::PATCH);
        let headers = request.headers_mut();
        headers.remove(TRANSFER_ENCODING);
        headers.remove(CONTENT_LENGTH);
        headers.extend(has_body.then(|| (CONTENT_LENGTH, length.into())));
        let body = |bytes| if has_body { SendBody::from_owned_reader(RequestBody(bytes)) } else { SendBody::none() };
        Ok(agent.run(request.map(body))?)
    }

    fn agent_for(&self, uri: &Uri, exchange: &InFlight) -> Result<&Agent, Error> {
        match self {
            Self::Direct { open, http, https, no_proxy } => {
                match if uri.scheme() == Some(&Scheme::HTTPS) { https } else { http } {
                    Some(proxied) if !bypasses(no_proxy, &Destination::of(uri)?) => {
                        proxied.as_ref().map_err(Error::clone)
                    }
                    _ => Ok(open),
                }
            }
            Self::Guarded { agent, guard, purpose } => {
                // One connection to a proxy serves many hosts, so here the check is per request.
                if guard.egress().is_some() {
                    let (to, guard, purpose) = (Destination::of(uri)?, guard.clone(), *purpose);
                    exchange.connecting(Box::pin(async move { to.vet(&guard, purpose).await }))?;
                }
                Ok(agent)
            }
        }
    }

    /// A repeated model call costs only tokens, and receivers of webhooks must expect repeats.
    fn repeats(&self, request: &Request<Bytes>) -> bool {
        !matches!(self, Self::Guarded { purpose: Purpose::Mcp | Purpose::Agent, .. })
            || request.method().is_idempotent()
            || request.extensions().get::<Repeatable>().is_some()
    }
}

fn agent(dialer: Dialer, purpose: Option<Purpose>) -> Agent {
    // Node, uvicorn and Apache close a connection after 5 idle seconds. Clients whose requests cannot
    // be sent twice stay clear of that moment.
    let idle_seconds = if matches!(purpose, Some(Purpose::Mcp | Purpose::Agent)) { 4 } else { 50 };
    // Pages are worth compressing. A compressed event stream arrives late and costs a decoder each.
    let encodings = if purpose == Some(Purpose::Agent) { AutoHeaderValue::Default } else { "identity".into() };
    let config = Agent::config_builder()
        .proxy(if let Dialer::Through(proxy) = &dialer { Some(proxy.forwarding.clone()) } else { None })
        .http_status_as_error(false)
        .max_redirects(0)
        .user_agent(concat!("Errand/", env!("CARGO_PKG_VERSION")))
        .accept_encoding(encodings)
        .max_response_header_size(MAX_RESPONSE_HEAD)
        .max_idle_connections(MAX_IDLE_CONNECTIONS)
        .max_idle_connections_per_host(MAX_IDLE_CONNECTIONS)
        .max_idle_age(Duration::from_secs(idle_seconds));
    Agent::with_parts(config.build(), dialer, ResolveLater)
}

/// A socket for another protocol, by the route that [`Client::direct`] takes for HTTPS.
pub async fn connect_direct(url: &Url) -> Result<TcpStream, Error> {
    let to = Destination::of_url(url)?;
    match named_proxy("HTTPS_PROXY").filter(|_| !bypasses(&proxy_variable("NO_PROXY").unwrap_or_default(), &to)) {
        Some(proxy) => Ok(Tunnel::through(&proxy?, &to).await?.stream),
        None => to.dial(None).await,
    }
}

fn named_proxy(name: &str) -> Option<Result<EgressProxy, Error>> {
    Some(proxy_variable(name)?.parse().map_err(|why| Error::Transport(format!("{name}: {why}"))))
}

fn proxy_variable(name: &str) -> Option<String> {
    [name.to_ascii_lowercase(), name.into()].into_iter().flat_map(std::env::var).find(|value| !value.trim().is_empty())
}

/// A request's body, freed as its last byte is read.
struct RequestBody(Bytes);

impl Read for RequestBody {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let amount = (&self.0[..]).read(buffer)?;
        self.0 = if amount < self.0.len() { self.0.slice(amount..) } else { Bytes::new() };
        Ok(amount)
    }
}

/// A reader that stops at a stream's last event usually leaves just the closing chunk.
fn drain(body: SharedBody, exchange: &InFlight) {
    if let Some(body) = Arc::into_inner(body) {
        exchange.limit(Timeouts::total(DRAIN_TIME));
        let _ = io::copy(&mut body.into_inner().take(DRAIN_BYTES), &mut io::sink());
    }
}

struct CancelOnDrop(Option<Arc<InFlight>>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        if let Some(exchange) = &self.0 {
            exchange.cancel();
        }
    }
}
