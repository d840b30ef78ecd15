//! Serving HTTP so that slow and idle peers cannot pile up.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::Router;
use axum::extract::ConnectInfo;
use axum::serve::Listener;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio::time::Sleep;

const MAX_HEAD_BYTES: usize = 64 << 10;

#[derive(Clone, Copy)]
pub struct ConnectionLimits {
    /// Further peers wait in the kernel's backlog.
    pub connections: u32,
    /// For a request's head to arrive, idle time included, and for a peer to read anything of what it is sent.
    pub timeout: Duration,
}

impl ConnectionLimits {
    /// Leaves half of the process's files to runs and the database.
    pub fn within(open_files: Option<u64>) -> Self {
        let connections = open_files.map_or(u64::MAX, |files| files / 2).min(16_384) as u32;
        // Longer than the minute for which load balancers commonly keep an idle connection.
        Self { connections, timeout: Duration::from_secs(75) }
    }
}

/// Returns once `stop` has come and the requests in flight are answered.
pub async fn serve(
    mut listener: TcpListener,
    router: Router,
    limits: ConnectionLimits,
    stop: impl Future<Output = ()>,
) {
    let (permits, stopping) = (Arc::new(Semaphore::new(limits.connections as usize)), watch::Sender::new(()));
    let router = TowerToHyperService::new(router);
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(limits.timeout).max_buf_size(MAX_HEAD_BYTES);
    let accept = async {
        while let Ok(permit) = permits.clone().acquire_owned().await {
            let (socket, address) = Listener::accept(&mut listener).await;
            let _ = socket.set_nodelay(true);
            let peer = TokioIo::new(TimedSocket { socket, timeout: limits.timeout, stalled: None });
            let router = router.clone();
            let answer = service_fn(move |mut request: Request<Incoming>| {
                request.extensions_mut().insert(ConnectInfo(address));
                router.call(request)
            });
            let (connection, mut stopping) = (http.serve_connection(peer, answer), stopping.subscribe());
            tokio::spawn(async move {
                tokio::pin!(connection);
                tokio::select! {
                    biased;
                    _ = connection.as_mut() => {}
                    _ = stopping.changed() => {
                        connection.as_mut().graceful_shutdown();
                        let _ = connection.await;
                    }
                }
                drop(permit);
            });
        }
    };
    tokio::select! {
        () = accept => {}
        () = stop => {}
    }
    drop((listener, stopping));
    let _ = permits.acquire_many(limits.connections).await;
}

/// A socket whose writes fail once they have been stalled for too long.
struct TimedSocket {
    socket: TcpStream,
    timeout: Duration,
    stalled: Option<Pin<Box<Sleep>>>,
}

impl AsyncRead for TimedSocket {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(cx, buffer)
    }
}

impl AsyncWrite for TimedSocket {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let Self { socket, timeout, stalled } = &mut *self;
        let written = Pin::new(socket).poll_write_vectored(cx, slices);
        if written.is_ready() {
            *stalled = None;
            return written;
        }
        let deadline = stalled.get_or_insert_with(|| Box::pin(tokio::time::sleep(*timeout)));
        deadline.as_mut().poll(cx).map(|()| Err(io::ErrorKind::TimedOut.into()))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}
