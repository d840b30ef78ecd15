//! One request in flight: its timeouts, and the means to cancel it, which ureq lacks.

use std::cell::RefCell;
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::task::AbortHandle;

use super::Error;
use super::dial::CONNECT_TIMEOUT;

#[derive(Debug, Clone, Copy)]
pub struct Timeouts {
    /// For the whole exchange, from the look-up to the body's last byte.
    pub total: Option<Duration>,
    /// The longest silence, the wait for headers included.
    pub idle: Duration,
}

impl Timeouts {
    /// One limit for everything.
    pub const fn total(limit: Duration) -> Self {
        Self { total: Some(limit), idle: limit }
    }
}

/// How far a request got on its connection, which decides whether it may be sent again.
#[derive(Debug, Default, Clone, Copy)]
pub(super) struct SendState {
    pub reused: bool,
    pub write_failed: bool,
    pub answered: bool,
}

#[derive(Debug)]
pub(super) struct InFlight {
    state: Mutex<InFlightState>,
    runtime: Handle,
}

#[derive(Debug, Default)]
struct InFlightState {
    deadline: Option<Instant>,
    idle: Duration,
    cancelled: bool,
    connecting: Option<AbortHandle>,
    socket: Option<Arc<TcpStream>>,
    send_state: SendState,
}

thread_local! {
    /// ureq passes nothing of the request to a pooled connection, but runs it on the calling thread.
    static CURRENT: RefCell<Option<Arc<InFlight>>> = const { RefCell::new(None) };
}

impl InFlight {
    pub fn new(timeouts: Timeouts) -> Arc<Self> {
        let exchange = Self { state: Mutex::default(), runtime: Handle::current() };
        exchange.limit(timeouts);
        Arc::new(exchange)
    }

    pub fn limit(&self, timeouts: Timeouts) {
        let mut state = self.state.lock();
        state.deadline = timeouts.total.and_then(|total| Instant::now().checked_add(total));
        state.idle = timeouts.idle;
    }

    /// Runs `call` as this thread's current exchange.
    pub fn enter<T>(self: &Arc<Self>, call: impl FnOnce() -> T) -> T {
        CURRENT.set(Some(self.clone()));
        let result = call();
        CURRENT.set(None);
        result
    }

    pub fn current() -> Result<Arc<Self>, Error> {
        CURRENT.with_borrow(Option::clone).ok_or_else(cancelled)
    }

    /// How long the next read or write may block.
    pub fn next_timeout(&self) -> Result<Duration, Error> {
        let state = self.state.lock();
        if state.cancelled {
            return Err(cancelled());
        }
        let left = state.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        Some(left.map_or(state.idle, |left| left.min(state.idle))).filter(|wait| !wait.is_zero()).ok_or(Error::Timeout)
    }

    /// Blocks on a step of connecting. Those run on tokio, where a look-up or dial can be abandoned.
    pub fn connecting<T: Send + 'static>(
        &self,
        step: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Result<T, Error> {
        let limit = self.next_timeout()?.min(CONNECT_TIMEOUT);
        let task = self.runtime.spawn(async move { tokio::time::timeout(limit, step).await });
        self.state.lock().connecting = Some(task.abort_handle());
        // A cancel may have come before there was anything to abort.
        self.next_timeout().inspect_err(|_| task.abort())?;
        let ended = self.runtime.block_on(task);
        self.state.lock().connecting = None;
        ended.map_err(|_| cancelled())?.unwrap_or(Err(Error::Timeout))
    }

    pub fn attach(&self, socket: Arc<TcpStream>, reused: bool) {
        let mut state = self.state.lock();
        state.socket = Some(socket);
        state.send_state = SendState { reused, ..SendState::default() };
    }

    /// Lets go of the socket, so that a late cancel cannot hit its next user. False if it is unfit for one.
    pub fn detach(&self) -> bool {
        let mut state = self.state.lock();
        state.socket = None;
        !state.cancelled && !state.send_state.write_failed
    }

    pub fn send_state<T>(&self, access: impl FnOnce(&mut SendState) -> T) -> T {
        access(&mut self.state.lock().send_state)
    }

    pub fn cancel(&self) {
        let mut state = self.state.lock();
        state.cancelled = true;
        if let Some(socket) = state.socket.take() {
            let _ = socket.shutdown(Shutdown::Both);
        }
        if let Some(task) = state.connecting.take() {
            task.abort();
        }
    }
}

fn cancelled() -> Error {
    Error::Transport("the request was cancelled".into())
}
