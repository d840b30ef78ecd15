//! The connections under ureq. Unlike its own, they are guarded, can be cancelled, and cost no DNS look-up when reused.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use rustls::ClientConnection;
use ureq::unversioned::resolver::{ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{Buffers, ConnectionDetails, Connector, LazyBuffers, NextTimeout, Transport};

use super::dial::Destination;
use super::http::Uri;
use super::in_flight::InFlight;
use super::socket::Socket;
use super::upstream::Tunnel;
use super::{EgressProxy, Error, Guard, Purpose, tls};

pub(super) const MAX_RESPONSE_HEAD: usize = 256 * 1024;
/// The input buffer starts at the first size, which suits a stream of tokens, and grows to the second while reads fill it.
const INPUT_BYTES: usize = 2 * 1024;
const BULK_INPUT_BYTES: usize = 32 * 1024;
/// Also the longest request line or header that can be sent.
const OUTPUT_BYTES: usize = 16 * 1024;
/// Once a response is awaited, only a body that follows `100 Continue` is still to be sent.
const LATE_OUTPUT_BYTES: usize = 512;

/// ureq resolves before it looks in its pool. This leaves the look-up to [`Dialer`], which only a new
/// connection needs.
#[derive(Debug)]
pub(super) struct ResolveLater;

impl Resolver for ResolveLater {
    fn resolve(&self, _: &Uri, _: &ureq::config::Config, _: NextTimeout) -> Result<ResolvedSocketAddrs, ureq::Error> {
        Ok(self.empty())
    }
}

#[derive(Debug, Clone)]
pub(super) enum Dialer {
    Open,
    Guarded(Arc<Guard>, Purpose),
    Through(EgressProxy),
}

impl Dialer {
    async fn dial(self, to: Destination, secure: bool) -> Result<TcpStream, Error> {
        let stream = match &self {
            Self::Open => to.dial(None).await,
            Self::Guarded(guard, purpose) => to.dial(Some((guard, *purpose))).await,
            Self::Through(proxy) if secure => Box::pin(Tunnel::through(proxy, &to)).await.map(|tunnel| tunnel.stream),
            Self::Through(proxy) => proxy.address.dial(None).await,
        };
        Ok(stream?.into_std()?)
    }

    fn open(&self, to: &Destination, secure: bool) -> Result<HttpConnection, Error> {
        let exchange = InFlight::current()?;
        let stream = exchange.connecting(Box::pin(self.clone().dial(to.clone(), secure)))?;
        let mut socket = Socket::new(stream, exchange)?;
        let session = secure.then(|| tls::handshake(&to.host, &mut socket)).transpose()?;
        Ok(HttpConnection {
            socket,
            session,
            buffers: LazyBuffers::new(INPUT_BYTES, OUTPUT_BYTES),
            unsent: Vec::new(),
            input_bytes: None,
            was_filled: false,
        })
    }
}

impl Connector for Dialer {
    type Out = HttpConnection;

    fn connect(&self, details: &ConnectionDetails, _: Option<()>) -> Result<Option<HttpConnection>, ureq::Error> {
        let connection = Destination::of(details.uri).and_then(|to| self.open(&to, details.needs_tls()));
        Ok(Some(connection.map_err(io::Error::from)?))
    }
}

pub(super) struct HttpConnection {
    socket: Socket,
    session: Option<Box<ClientConnection>>,
    buffers: LazyBuffers,
    /// ureq hands over a request's head and body apart, and they go out in one write.
    unsent: Vec<u8>,
    /// The size of the input buffer, once the response is awaited.
    input_bytes: Option<usize>,
    /// Whether the last read took all the room that there was.
    was_filled: bool,
}

impl HttpConnection {
    /// A model may answer for minutes, and hundreds do so at once, so each has only the room that it uses.
    fn fit_input_buffer(&mut self) {
        let size = match self.input_bytes {
            None => INPUT_BYTES,
            // A response's head must fit whole.
            Some(size) if self.buffers.input_append_buf().is_empty() => (size * 4).min(2 * MAX_RESPONSE_HEAD),
            Some(size) if self.was_filled && size < BULK_INPUT_BYTES => size * 4,
            Some(_) => return,
        };
        let (unread, mut fitted) = (self.buffers.input(), LazyBuffers::new(size, LATE_OUTPUT_BYTES));
        fitted.input_append_buf()[..unread.len()].copy_from_slice(unread);
        fitted.input_appended(unread.len());
        (self.buffers, self.input_bytes) = (fitted, Some(size));
    }

    fn flush(&mut self) -> io::Result<()> {
        let output = std::mem::take(&mut self.unsent);
        match &mut self.session {
            _ if output.is_empty() => Ok(()),
            Some(session) => {
                let mut stream = rustls::Stream::new(&mut **session, &mut self.socket);
                stream.write_all(&output).and_then(|()| stream.flush())
            }
            None => self.socket.write_all(&output),
        }
    }
}

/// The buffers hold credentials.
impl std::fmt::Debug for HttpConnection {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.socket.fmt(f)
    }
}

impl Transport for HttpConnection {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, _: NextTimeout) -> Result<(), ureq::Error> {
        self.unsent.extend_from_slice(&self.buffers.output()[..amount]);
        if self.unsent.len() >= OUTPUT_BYTES {
            self.flush()?;
        }
        Ok(())
    }

    fn await_input(&mut self, _: NextTimeout) -> Result<bool, ureq::Error> {
        self.flush()?;
        self.fit_input_buffer();
        let space = self.buffers.input_append_buf();
        let amount = match &mut self.session {
            Some(session) => rustls::Stream::new(&mut **session, &mut self.socket).read(space)?,
            None => self.socket.read(space)?,
        };
        self.was_filled = amount == space.len();
        self.buffers.input_appended(amount);
        self.socket.exchange()?.send_state(|state| state.answered |= amount > 0);
        Ok(amount > 0)
    }

    /// ureq asks when it returns a connection to its pool, which is the moment to detach it from its request.
    fn is_open(&mut self) -> bool {
        // These take no memory until the next request.
        (self.buffers, self.input_bytes) = (LazyBuffers::new(INPUT_BYTES, OUTPUT_BYTES), None);
        self.socket.release().unwrap_or_else(|| self.socket.is_quiet())
    }

    fn is_tls(&self) -> bool {
        self.session.is_some()
    }
}
