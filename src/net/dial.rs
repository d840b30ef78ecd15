//! From a host name to an open socket, for the client and the proxy alike. Names are resolved here
//! and nowhere else, so the address that the guard checked is the address dialled.

use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;
use std::{fmt, io};

use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::net::TcpStream;
use url::{Host, Url};

use super::error::NOT_HTTP;
use super::guard::literal_addresses;
use super::http::Uri;
use super::{Error, Guard, Purpose, threads};

/// The longest wait for a connection, whatever the caller's other timeouts.
pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long one address is tried alone before the next joins in (RFC 8305).
const HEAD_START: Duration = Duration::from_millis(250);

#[derive(Debug, Clone)]
pub(super) struct Destination {
    pub host: Host,
    pub port: u16,
}

impl Destination {
    /// Reads the host as a browser does, so that `2130706433` and `0x7f.1` are addresses.
    pub fn of(uri: &Uri) -> Result<Self, Error> {
        // `Uri` reads a port that is out of range as none, which must not mean the default.
        let written = uri.authority().and_then(|authority| authority.as_str().rsplit(['@', ']']).next());
        let port = match (uri.scheme_str(), written.and_then(|rest| rest.split_once(':'))) {
            (Some("http" | "https") | None, Some((_, port))) if !port.is_empty() => port.parse().ok(),
            (Some("http"), _) => Some(80),
            (Some("https"), _) => Some(443),
            _ => None,
        };
        let host = uri.host().and_then(|host| Host::parse(host).ok());
        host.zip(port).map(|(host, port)| Self { host, port }).ok_or_else(|| Error::Transport(NOT_HTTP.into()))
    }

    pub fn of_url(url: &Url) -> Result<Self, Error> {
        let (host, port) = url.host().zip(url.port_or_known_default()).ok_or(Error::Transport(NOT_HTTP.into()))?;
        Ok(Self { host: host.to_owned(), port })
    }

    async fn resolve(&self) -> Result<Vec<SocketAddr>, Error> {
        let literal = literal_addresses(&self.host, self.port);
        if !literal.is_empty() {
            return Ok(literal);
        }
        let name = (self.host.to_string(), self.port);
        let (done, found) = tokio::sync::oneshot::channel();
        threads::spawn(move || drop(done.send(name.to_socket_addrs())))?;
        let found = found.await.map_err(threads::panicked)?;
        found.map(Iterator::collect).map_err(|why| Error::Transport(format!("could not resolve {}: {why}", self.host)))
    }

    /// Connects to the first address that the guard, if any, permits and that answers.
    pub async fn dial(&self, guard: Option<(&Guard, Purpose)>) -> Result<TcpStream, Error> {
        let mut addrs = self.resolve().await?;
        if let Some((guard, purpose)) = guard {
            guard.retain_permitted(purpose, &self.host.to_string(), &mut addrs)?;
        }
        race(addrs).await.map_err(|why| Error::Transport(format!("could not connect to {self}: {why}")))
    }

    /// The check before an egress proxy is handed this name. That proxy chooses the address, so all
    /// that DNS gives must pass, and a name that does not resolve here must be on the allowlist.
    pub async fn vet(&self, guard: &Guard, purpose: Purpose) -> Result<(), Error> {
        let host = self.host.to_string();
        let mut literal = literal_addresses(&self.host, self.port);
        if !literal.is_empty() {
            return Ok(guard.retain_permitted(purpose, &host, &mut literal)?);
        }
        match self.resolve().await {
            Ok(addrs) => Ok(addrs.into_iter().try_for_each(|addr| guard.permits(purpose, &host, addr))?),
            Err(_) if guard.lists(purpose, &self.host, self.port) => Ok(()),
            Err(error) => Err(error),
        }
    }
}

impl Guard {
    /// The whole check, DNS included, for a URL that something else will dial, such as a remote browser.
    pub async fn check(&self, purpose: Purpose, url: &Url) -> Result<(), Error> {
        Destination::of_url(url)?.vet(self, purpose).await
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

async fn race(mut addrs: Vec<SocketAddr>) -> io::Result<TcpStream> {
    // The other address family goes second, so that a broken one costs a single head start.
    if let Some(other) = addrs.iter().position(|addr| addr.is_ipv4() != addrs[0].is_ipv4()) {
        addrs[1..=other].rotate_right(1);
    }
    let mut waiting = addrs.into_iter();
    let mut attempts = FuturesUnordered::new();
    let mut failure = None;
    loop {
        attempts.extend(waiting.next().map(TcpStream::connect));
        tokio::select! {
            biased;
            outcome = attempts.next() => match outcome {
                Some(Ok(stream)) => return stream.set_nodelay(true).map(|()| stream),
                Some(Err(error)) => failure = failure.or(Some(error)),
                None => return Err(failure.unwrap_or_else(|| io::ErrorKind::AddrNotAvailable.into())),
            },
            () = tokio::time::sleep(HEAD_START), if waiting.len() > 0 => {}
        }
    }
}
