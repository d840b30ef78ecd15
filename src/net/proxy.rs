//! The HTTP proxy that is the only network of the browser and the shell. A connection carries one request or one tunnel.

use std::convert::Infallible;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::io::{AsyncWriteExt, copy, copy_bidirectional, sink};
use tokio::net::{UnixListener, UnixStream};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::timeout;

use super::dial::{CONNECT_TIMEOUT, Destination};
use super::http::header::{CONNECTION, CONTENT_LENGTH, HOST, PROXY_AUTHORIZATION, TRANSFER_ENCODING, UPGRADE};
use super::http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, Version};
use super::upstream::{self, MAX_HEADERS, Tunnel};
use super::{Error, Guard, Purpose};

/// Further connections wait in the socket's backlog.
const MAX_CONNECTIONS: usize = 1024;
const HEAD_TIMEOUT: Duration = Duration::from_secs(60);
const LINGER: Duration = Duration::from_secs(2);
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
/// Headers about one connection, and those in which a site could speak in the proxy's name.
const NOT_PASSED_ON: [&str; 7] = [
    "connection",
    "keep-alive",
    "proxy-connection",
    "proxy-authorization",
    "host",
    Proxy::REFUSED_HEADER,
    Proxy::FAILED_HEADER,
];

type ProxyResponse = Response<Either<Incoming, Full<Bytes>>>;

/// Dropping it closes its connections and removes its socket.
#[derive(Debug)]
pub struct Proxy {
    accepting: AbortHandle,
    path: PathBuf,
}

impl Proxy {
    /// On a 403 from the guard, this header says why. So does the body.
    pub const REFUSED_HEADER: &str = "x-errand-refused";
    /// The same for a 400, 502 or 504 that the proxy itself gave.
    pub const FAILED_HEADER: &str = "x-errand-failed";

    /// Listens on a new Unix socket, within a tokio runtime. Destinations are checked as [`Purpose::Agent`].
    pub fn listen(path: &Path, guard: Arc<Guard>) -> io::Result<Self> {
        let listener = UnixListener::bind(path)?;
        Ok(Self { accepting: tokio::spawn(accept(listener, guard)).abort_handle(), path: path.into() })
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.accepting.abort();
        let _ = std::fs::remove_file(&self.path);
    }
}

async fn accept(listener: UnixListener, guard: Arc<Guard>) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            Some(_) = connections.join_next() => {}
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                Ok((client, _)) => drop(connections.spawn(serve(client, guard.clone()))),
                // Out of descriptors, most likely: asking again at once would spin.
                Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
            },
        }
    }
}

async fn serve(client: UnixStream, guard: Arc<Guard>) -> io::Result<()> {
    let tunnel = Mutex::new(None);
    let service = hyper::service::service_fn(|request| async {
        let (response, opened) = answer(request, &guard).await;
        *tunnel.lock() = opened;
        Ok::<_, Infallible>(response)
    });
    let mut server = http1::Builder::new();
    server.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).max_headers(MAX_HEADERS);
    server.preserve_header_case(true).auto_date_header(false);
    let served = server.serve_connection(TokioIo::new(client), service).without_shutdown().await;
    let (mut client, early) = served.map(|parts| (parts.io.into_inner(), parts.read_buf)).map_err(io::Error::other)?;
    let Some(mut tunnel) = tunnel.lock().take() else {
        client.shutdown().await?;
        // Closing on an unread body would reset the connection before the client has read the response.
        return timeout(LINGER, copy(&mut client, &mut sink())).await?.map(drop);
    };
    tunnel.stream.write_all(&early).await?;
    client.write_all(&tunnel.early).await?;
    copy_bidirectional(&mut client, &mut tunnel.stream).await.map(drop)
}

/// The response, and the tunnel that follows it after a CONNECT or a WebSocket handshake.
async fn answer(request: Request<Incoming>, guard: &Guard) -> (ProxyResponse, Option<Tunnel>) {
    let target = match (request.method(), request.uri().scheme_str(), request.uri().authority()) {
        (&Method::CONNECT, None, _) => Destination::of(request.uri()).ok(),
        (&Method::CONNECT, ..) => None,
        (_, Some("http" | "ws"), Some(authority)) => {
            format!("http://{authority}").parse().ok().and_then(|origin| Destination::of(&origin).ok())
        }
        _ => None,
    };
    let Some(to) = target else {
        let why = "the proxy takes CONNECT host:port, or a request for a whole http:// URL";
        return (decline(StatusCode::BAD_REQUEST, why), None);
    };
    forward(request, &to, guard).await.unwrap_or_else(|error| {
        let status = match error {
            Error::Refused(_) => StatusCode::FORBIDDEN,
            Error::Timeout => StatusCode::GATEWAY_TIMEOUT,
            _ => StatusCode::BAD_GATEWAY,
        };
        (decline(status, &error.to_string()), None)
    })
}

async fn forward(
    mut request: Request<Incoming>,
    to: &Destination,
    guard: &Guard,
) -> Result<(ProxyResponse, Option<Tunnel>), Error> {
    let is_connect = request.method() == Method::CONNECT;
    let is_websocket =
        request.headers().get(UPGRADE).is_some_and(|it| it.as_bytes().eq_ignore_ascii_case(b"websocket"));
    let opened = timeout(CONNECT_TIMEOUT, connect(to, guard, is_connect || is_websocket)).await;
    let opened = opened.map_err(|_| Error::Timeout)??;
    if is_connect {
        return Ok((Response::new(Either::Right(Full::default())), Some(opened)));
    }

    // The host is written again from what was checked, so that no later hop can read it otherwise.
    let host = if to.port == 80 { to.host.to_string() } else { to.to_string() };
    let egress = guard.egress().filter(|_| !is_websocket);
    let (path, query) = (request.uri().path(), request.uri().query().map(|query| format!("?{query}")));
    let origin = egress.map(|_| format!("http://{host}"));
    let uri = format!("{}{path}{}", origin.unwrap_or_default(), query.unwrap_or_default());
    let mut headers = HeaderMap::from_iter([(HOST, host.parse().map_err(upstream::failure)?)]);
    headers.extend(egress.and_then(|egress| Some((PROXY_AUTHORIZATION, egress.authorization.clone()?))));
    headers.extend(passed_on(request.headers(), is_websocket));
    (*request.uri_mut(), *request.headers_mut()) = (uri.parse().map_err(upstream::failure)?, headers);
    *request.version_mut() = Version::HTTP_11;

    let mut response = upstream::send(opened.stream, request).await?;
    let tunnel = match response.status() {
        StatusCode::SWITCHING_PROTOCOLS if is_websocket => Some(Tunnel::after(&mut response).await?),
        StatusCode::SWITCHING_PROTOCOLS => return Err(upstream::failure("the site switched protocols unasked")),
        _ => None,
    };
    (*response.headers_mut(), *response.version_mut()) =
        (passed_on(response.headers(), tunnel.is_some()), Version::HTTP_11);
    Ok((response.map(Either::Left), tunnel))
}

/// A connection to `to`, or to the egress proxy where that is to forward a plain request itself.
async fn connect(to: &Destination, guard: &Guard, needs_tunnel: bool) -> Result<Tunnel, Error> {
    let stream = match guard.egress() {
        None => to.dial(Some((guard, Purpose::Agent))).await?,
        Some(egress) => {
            to.vet(guard, Purpose::Agent).await?;
            if needs_tunnel {
                return Tunnel::through(egress, to).await;
            }
            egress.address.dial(None).await?
        }
    };
    Ok(Tunnel { stream, early: Bytes::new() })
}

fn passed_on(headers: &HeaderMap, is_upgrade: bool) -> HeaderMap {
    let passed = headers.iter().filter(|(name, _)| match *name {
        &UPGRADE => is_upgrade,
        &CONTENT_LENGTH => !headers.contains_key(TRANSFER_ENCODING),
        name => !NOT_PASSED_ON.contains(&name.as_str()),
    });
    let connection = (CONNECTION, HeaderValue::from_static(if is_upgrade { "Upgrade" } else { "close" }));
    passed.map(|(name, value)| (name.clone(), value.clone())).chain([connection]).collect()
}

fn decline(status: StatusCode, why: &str) -> ProxyResponse {
    let why = why.replace(char::is_control, " ");
    let header = if status == StatusCode::FORBIDDEN { Proxy::REFUSED_HEADER } else { Proxy::FAILED_HEADER };
    let response = Response::builder().status(status).header(header, &why).header(CONNECTION, "close");
    let response = response.header("content-type", "text/plain; charset=utf-8");
    response.body(Either::Right(format!("{why}\n").into())).expect("text without control characters is a valid header")
}
