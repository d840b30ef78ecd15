use std::net::SocketAddr;

use tokio::net::TcpSocket;

/// A loopback port that the kernel gives to nobody else while this lives. It refuses connections until a program that
/// sets `SO_REUSEADDR` listens on it.
pub struct Port(TcpSocket);

impl Port {
    pub fn reserve() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_reuseaddr(true).unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        Self(socket)
    }

    pub fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap()
    }
}
