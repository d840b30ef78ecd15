//! The HTTP client: blocking ureq on network threads, behind an async call that can be dropped.

use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::oneshot;
use ureq::config::AutoHeaderValue;
use ureq::{Agent, SendBody};

use super::dial::Destination;
use super::egress::bypasses;
use super::exchange::Exchange;
use super::http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use super::http::uri::Scheme;
use super::http::{self, Method, Request, Uri};
use super::response::SharedBody;
use super::transport::{ResolveLater, Route};
use super::{Error, Guard, Purpose, Response, Timeouts, threads};

const MAX_IDLE_CONNECTIONS: usize = 1024;
const MAX_RESPONSE_HEAD: usize = 256 * 1024;
const MAX_RESENDS: usize = 2;
/// What is spent on reaching the end of a body that its reader left, to keep the connection.
const DRAIN_TIME: Duration = Duration::from_millis(100);
const DRAIN_BYTES: u64 = 16 * 1024;

/// A request extension: this POST does no harm if the server gets it twice.
#[derive(Debug, Clone, Copy)]
pub struct Repeatable;

/// Keeps connections alive, follows no redirect, and treats every status as an answer.
#[derive(Clone)]
pub struct Client(Arc<Routes>);

enum Routes {
    Direct { open: Agent, http: Option<Result<Agent, Error>>, https: Option<Result<Agent, Error>>, no_proxy: String },
    Guarded { agent: Agent, guard: Arc<Guard>, purpose: Purpose },
}

impl Client {
    /// For addresses that the operator chose. Follows `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`,
    /// and never sends loopback traffic to a proxy.
    pub fn direct() -> Self {
        let proxied = |name| {
            let proxy = proxy_variable(name)?.parse().map_err(|why| Error::Transport(format!("{name}: {why}")));
            Some(proxy.map(|proxy| agent(Route::Through(proxy), None)))
        };
        Self(Arc::new(Routes::Direct {
            open: agent(Route::Open, None),
            http: proxied("HTTP_PROXY"),
            https: proxied("HTTPS_PROXY"),
            no_proxy: proxy_variable("NO_PROXY").unwrap_or_default(),
        }))
    }

    /// For addresses that a caller or a model chose. Takes no proxy from the environment.
    pub fn guarded(guard: Arc<Guard>, purpose: Purpose) -> Self {
        let route = guard.egress().cloned().map_or_else(|| Route::Guarded(guard.clone(), purpose), Route::Through);
        Self(Arc::new(Routes::Guarded { agent: agent(route, Some(purpose)), guard, purpose }))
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
        let exchange = Exchange::new(timeouts);
        let mut cancel_on_drop = CancelOnDrop(Some(exchange.clone()));
        let mut resends = 0;
        let result = loop {
            let request = Box::new(make());
            let repeatable = self.0.repeats(&request);
            let (done, result) = oneshot::channel();
            let (routes, current) = (self.0.clone(), exchange.clone());
            threads::spawn(move || match current.enter(|| routes.call(request, &current)) {
                Ok(response) => answer(response, &current, |response| done.send(Ok(read(response))).is_ok()),
                Err(error) => drop(done.send(Err((error, read)))),
            })?;
            let error;
            (error, read) = match result.await.map_err(threads::panicked)? {
                Ok(value) => break Ok(value),
                Err(unread) => unread,
            };
            // A server may close an idle connection just as a request sets out on it. That looks the same
            // as a server that acted and then died, so only what is harmless or never arrived goes again.
            let progress = exchange.progress(std::mem::take);
            let may_resend = progress.reused && !progress.answered && (repeatable || progress.write_failed);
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

impl Routes {
    fn call(&self, mut request: Box<Request<Bytes>>, exchange: &Exchange) -> Result<http::Response<ureq::Body>, Error> {
        let agent = self.agent_for(request.uri(), exchange)?;
        let length = request.body().len();
        let has_body = length > 0 || matches!(*request.method(), Method::POST | Method::PUT | Method::PATCH);
        let headers = request.headers_mut();
        headers.remove(TRANSFER_ENCODING);
        headers.remove(CONTENT_LENGTH);
        headers.extend(has_body.then(|| (CONTENT_LENGTH, length.into())));
        let body = |bytes| if has_body { SendBody::from_owned_reader(Outgoing(bytes)) } else { SendBody::none() };
        Ok(agent.run(request.map(body))?)
    }

    /// Out of line, as is [`answer`], so that a thread waiting for a reply holds none of its stack.
    #[inline(never)]
    fn agent_for(&self, uri: &Uri, exchange: &Exchange) -> Result<&Agent, Error> {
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
                    exchange.connecting(Destination::of(uri)?.vet(guard, *purpose))?;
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

fn agent(route: Route, purpose: Option<Purpose>) -> Agent {
    // Node, uvicorn and Apache close a connection after 5 idle seconds. Clients whose requests cannot
    // be sent twice stay clear of that moment.
    let idle_seconds = if matches!(purpose, Some(Purpose::Mcp | Purpose::Agent)) { 4 } else { 50 };
    // Pages are worth compressing. A compressed event stream arrives late and costs a decoder each.
    let encodings = if purpose == Some(Purpose::Agent) { AutoHeaderValue::Default } else { "identity".into() };
    let config = Agent::config_builder()
        .proxy(if let Route::Through(proxy) = &route { Some(proxy.forwarding.clone()) } else { None })
        .http_status_as_error(false)
        .max_redirects(0)
        .user_agent(concat!("Errand/", env!("CARGO_PKG_VERSION")))
        .accept_encoding(encodings)
        .max_response_header_size(MAX_RESPONSE_HEAD)
        .max_idle_connections(MAX_IDLE_CONNECTIONS)
        .max_idle_connections_per_host(MAX_IDLE_CONNECTIONS)
        .max_idle_age(Duration::from_secs(idle_seconds));
    Agent::with_parts(config.build(), route, ResolveLater)
}

fn proxy_variable(name: &str) -> Option<String> {
    [name.to_ascii_lowercase(), name.into()].into_iter().flat_map(std::env::var).find(|value| !value.trim().is_empty())
}

/// A request's body, freed as its last byte is read.
struct Outgoing(Bytes);

impl Read for Outgoing {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let amount = (&self.0[..]).read(buffer)?;
        self.0 = if amount < self.0.len() { self.0.slice(amount..) } else { Bytes::new() };
        Ok(amount)
    }
}

/// `read` says whether anyone was still waiting for its result.
#[inline(never)]
fn answer(response: http::Response<ureq::Body>, exchange: &Exchange, read: impl FnOnce(Response) -> bool) {
    let (response, body) = Response::new(response);
    if read(response) {
        drain(body, exchange);
    }
}

/// A reader that stops at a stream's last event usually leaves just the closing chunk.
fn drain(body: SharedBody, exchange: &Exchange) {
    if let Some(body) = Arc::into_inner(body) {
        exchange.limit(Timeouts::total(DRAIN_TIME));
        let _ = io::copy(&mut body.into_inner().take(DRAIN_BYTES), &mut io::sink());
    }
}

struct CancelOnDrop(Option<Arc<Exchange>>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        if let Some(exchange) = &self.0 {
            exchange.cancel();
        }
    }
}
