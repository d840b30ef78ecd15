//! One hyper exchange on a socket that is already open: a request that the proxy forwards, or a CONNECT.

use bytes::Bytes;
use hyper::body::{Body, Incoming};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

use super::dial::Destination;
use super::http::header::{HOST, PROXY_AUTHORIZATION};
use super::http::{Request, Response};
use super::{EgressProxy, Error};

pub(super) const MAX_HEADERS: usize = 256;

pub(super) struct Tunnel {
    pub stream: TcpStream,
    /// What the far end sent along with the head of its response.
    pub early: Bytes,
}

impl Tunnel {
    pub async fn through(proxy: &EgressProxy, to: &Destination) -> Result<Self, Error> {
        let request = Request::connect(to.to_string()).header(HOST, to.to_string());
        let mut request = request.body(String::new()).map_err(failure)?;
        request.headers_mut().extend(proxy.authorization.clone().map(|value| (PROXY_AUTHORIZATION, value)));
        let response = send(proxy.address.dial(None).await?, request).await;
        let mut response = response.map_err(|_| failure(format!("{proxy} did not answer as an HTTP proxy")))?;
        match response.status().as_u16() {
            200..=299 => Self::after(&mut response).await,
            code => Err(failure(format!("the proxy {proxy} answered {code} when asked for {to}"))),
        }
    }

    /// Takes the socket back from hyper, after a response that ends HTTP on it.
    pub async fn after(response: &mut Response<Incoming>) -> Result<Self, Error> {
        let upgraded = hyper::upgrade::on(response).await.map_err(failure)?;
        let parts = upgraded.downcast::<TokioIo<TcpStream>>().expect("`send` gave hyper this type");
        Ok(Self { stream: parts.io.into_inner(), early: parts.read_buf })
    }
}

/// Dropping the future, or later the response's body, closes the socket.
pub(super) async fn send<B>(stream: TcpStream, request: Request<B>) -> Result<Response<Incoming>, Error>
where
    B: Body<Data = Bytes, Error: std::error::Error + Send + Sync> + Send + 'static,
{
    let mut client = http1::Builder::new();
    client.preserve_header_case(true).title_case_headers(true).max_headers(MAX_HEADERS);
    // Sites get the leniency that a browser would give them.
    client.allow_spaces_after_header_name_in_responses(true).allow_obsolete_multiline_headers_in_responses(true);
    client.ignore_invalid_headers_in_responses(true);
    let (mut sender, connection) = client.handshake(TokioIo::new(stream)).await.map_err(failure)?;
    tokio::spawn(connection.with_upgrades());
    sender.send_request(request).await.map_err(failure)
}

pub(super) fn failure(why: impl ToString) -> Error {
    Error::Transport(why.to_string())
}
