use bytes::Bytes;
use errand::net::http::{HeaderMap, Request};
use errand::net::{Client, Timeouts};
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::{PATIENCE, soon};

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub bytes: Vec<u8>,
}

impl Response {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes).into()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.bytes).unwrap_or_else(|_| panic!("not JSON: {} {}", self.status, self.text()))
    }

    /// The body, which must have come with `status`.
    #[track_caller]
    pub fn expect(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text());
        self.json()
    }

    /// The message of an error in the API's one shape.
    #[track_caller]
    pub fn error(&self, status: u16, code: &str) -> String {
        let body = self.expect(status);
        assert_eq!((&body["success"], &body["code"]), (&false.into(), &code.into()), "{body}");
        body["error"].as_str().unwrap().into()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

fn request(method: &str, url: &str, headers: &[(&str, &str)], body: Bytes) -> Request<Bytes> {
    let request = Request::builder().method(method).uri(url);
    headers.iter().fold(request, |request, (name, value)| request.header(*name, *value)).body(body).unwrap()
}

pub async fn send(method: &str, url: &str, headers: &[(&str, &str)], body: impl Into<Bytes>) -> Response {
    let read = |mut response: errand::net::Response| Response {
        bytes: response.bytes(usize::MAX >> 1).unwrap(),
        status: response.status.as_u16(),
        headers: response.headers.clone(),
    };
    Client::direct().send(request(method, url, headers, body.into()), Timeouts::total(PATIENCE), read).await.unwrap()
}

#[derive(Clone, Debug, PartialEq)]
pub struct Sse {
    pub id: Option<u64>,
    pub kind: String,
    pub data: Value,
}

/// An open event stream. Dropping it hangs up.
pub struct Events {
    events: mpsc::UnboundedReceiver<Sse>,
    reader: JoinHandle<()>,
}

impl Events {
    /// Returns once the server has answered 200, so nothing that happens later can be missed.
    pub async fn open(url: &str, headers: &[(&str, &str)]) -> Self {
        let request = request("GET", url, headers, Bytes::new());
        let ((sender, events), (opened, status)) = (mpsc::unbounded_channel(), tokio::sync::oneshot::channel());
        let relay = move |response: errand::net::Response| {
            let _ = opened.send(response.status);
            let mut reader = response.events();
            let mut forward = |event: errand::net::sse::ServerEvent| {
                let data = serde_json::from_str(event.data).unwrap_or_else(|_| event.data.into());
                let _ = sender.send(Sse { id: event.id.and_then(|id| id.parse().ok()), kind: event.name.into(), data });
            };
            while let Ok(true) = reader.read(&mut forward) {}
        };
        let reader =
            tokio::spawn(async { drop(Client::direct().send(request, Timeouts::total(PATIENCE), relay).await) });
        assert_eq!(soon(status).await.unwrap(), 200);
        Self { events, reader }
    }

    pub async fn next(&mut self) -> Option<Sse> {
        soon(self.events.recv()).await
    }

    /// Skips to the next event of that kind.
    pub async fn until(&mut self, kind: &str) -> Sse {
        loop {
            let event = self.next().await.unwrap_or_else(|| panic!("the stream ended without {kind}"));
            if event.kind == kind {
                return event;
            }
        }
    }

    pub async fn rest(mut self) -> Vec<Sse> {
        let mut events = Vec::new();
        while let Some(event) = self.next().await {
            events.push(event);
        }
        events
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        self.reader.abort();
    }
}
