use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::{RecvFlags, recv};

use super::Error;
use super::in_flight::InFlight;

/// A blocking socket that follows the timeouts and the cancellation of the request using it.
#[derive(Debug)]
pub(super) struct Socket {
    stream: Arc<TcpStream>,
    /// `None` while pooled.
    exchange: Option<Arc<InFlight>>,
    read_timeout: Option<Duration>,
    write_timeout: Option<Duration>,
}

impl Socket {
    pub fn new(stream: TcpStream, exchange: Arc<InFlight>) -> io::Result<Self> {
        stream.set_nonblocking(false)?;
        let stream = Arc::new(stream);
        exchange.attach(stream.clone(), false);
        Ok(Self { stream, exchange: Some(exchange), read_timeout: None, write_timeout: None })
    }

    /// The exchange that uses this socket. A pooled one joins the calling thread's.
    pub fn exchange(&mut self) -> io::Result<&InFlight> {
        let exchange = match self.exchange.take() {
            Some(exchange) => exchange,
            None => InFlight::current().inspect(|exchange| exchange.attach(self.stream.clone(), true))?,
        };
        Ok(self.exchange.insert(exchange))
    }

    /// Leaves the exchange, if in one, and says whether the socket can serve another.
    pub fn release(&mut self) -> Option<bool> {
        self.exchange.take().map(|exchange| exchange.detach())
    }

    /// False once the server has closed an idle connection or sent something unasked.
    pub fn is_quiet(&self) -> bool {
        matches!(recv(&*self.stream, &mut [0; 1], RecvFlags::PEEK | RecvFlags::DONTWAIT), Err(Errno::WOULDBLOCK))
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.release();
    }
}

fn blocking(mut call: impl FnMut() -> io::Result<usize>) -> io::Result<usize> {
    loop {
        match call() {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Err(Error::Timeout.into()),
            result => return result,
        }
    }
}

impl Read for Socket {
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        let limit = self.exchange()?.next_timeout()?;
        if self.read_timeout.replace(limit) != Some(limit) {
            self.stream.set_read_timeout(Some(limit))?;
        }
        let amount = blocking(|| (&*self.stream).read(buf))?;
        if amount == 0 {
            // A cancel must not pass for the end of the body.
            self.exchange()?.next_timeout()?;
        }
        Ok(amount)
    }
}

impl Write for Socket {
    fn write(&mut self, buf: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(buf)])
    }

    fn write_vectored(&mut self, bufs: &[IoSlice<'_>]) -> io::Result<usize> {
        let limit = self.exchange()?.next_timeout()?;
        if self.write_timeout.replace(limit) != Some(limit) {
            self.stream.set_write_timeout(Some(limit))?;
        }
        match blocking(|| (&*self.stream).write_vectored(bufs)) {
            // A server may answer, with a 413 say, and close before it has read everything. The read
            // that follows finds either that answer or the closed connection.
            Err(error) if matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset) => {
                self.exchange()?.send_state(|state| state.write_failed = true);
                Ok(bufs.iter().map(|buf| buf.len()).sum())
            }
            result => result,
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
