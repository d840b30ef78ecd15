//! The HTTP side of a stand-in.

use std::convert::Infallible;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::serve::ListenerExt;
use axum::{Json, Router};
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::reply::Break;
use super::{Dialect, Fault, Kind, MODEL_KEY, Reply, Seen, Service, google, pieces};
use crate::support::soon;

type Script = Box<dyn Fn(&Seen) -> Reply + Send + Sync>;

struct Shared {
    dialect: Dialect,
    service: Option<Service>,
    script: Script,
    count: AtomicUsize,
    requests: watch::Sender<Vec<Seen>>,
    refusals: Mutex<Vec<String>>,
}

pub struct StandIn {
    pub url: String,
    shared: Arc<Shared>,
    server: JoinHandle<()>,
    folder: OnceLock<TempDir>,
}

impl StandIn {
    /// `script` decides every reply, those to probes too.
    pub async fn start(dialect: Dialect, script: impl Fn(&Seen) -> Reply + Send + Sync + 'static) -> Self {
        Self::listen(dialect, None, Box::new(script)).await
    }

    /// A service with ways of its own. Its documented refusals do not fail the test, since Errand may learn from them.
    pub async fn serving(service: Service, script: impl Fn(&Seen) -> Reply + Send + Sync + 'static) -> Self {
        Self::listen(service.dialect(), Some(service), Box::new(script)).await
    }

    async fn listen(dialect: Dialect, service: Option<Service>, script: Script) -> Self {
        let (count, requests, refusals) = Default::default();
        let shared = Arc::new(Shared { dialect, service, script, count, requests, refusals });
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let router = Router::new().fallback(answer).layer(DefaultBodyLimit::disable()).with_state(shared.clone());
        let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
        Self {
            url,
            shared,
            folder: OnceLock::new(),
            server: tokio::spawn(async { axum::serve(listener, router).await.unwrap() }),
        }
    }

    /// The settings that point the binary here.
    pub fn env(&self) -> Vec<(String, String)> {
        if let Some(service) = self.shared.service {
            return service.env(&self.url, self.folder.get_or_init(|| TempDir::new().unwrap()).path());
        }
        let (key, base, version) = match self.shared.dialect {
            Dialect::Chat | Dialect::Responses => ("OPENAI_API_KEY", "OPENAI_BASE_URL", "/v1"),
            Dialect::Anthropic => ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", ""),
            Dialect::Gemini => ("GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", ""),
        };
        let model = ("ERRAND_MODEL".into(), self.shared.dialect.model().into());
        vec![model, (key.into(), MODEL_KEY.into()), (base.into(), format!("{}{version}", self.url))]
    }

    /// Those that were accepted, in order.
    pub fn requests(&self) -> Vec<Seen> {
        self.shared.requests.borrow().clone()
    }

    pub fn requests_of(&self, kind: Kind) -> Vec<Seen> {
        self.shared.requests.borrow().iter().filter(|seen| seen.kind == kind).cloned().collect()
    }

    pub fn kinds(&self) -> Vec<Kind> {
        self.shared.requests.borrow().iter().map(|seen| seen.kind).collect()
    }

    pub async fn wait_for_requests(&self, count: usize) {
        soon(self.shared.requests.subscribe().wait_for(|requests| requests.len() >= count)).await.unwrap();
    }

    /// Takes the complaints so far, which then no longer fail the test.
    pub fn refusals(&self) -> Vec<String> {
        std::mem::take(&mut self.shared.refusals.lock().unwrap())
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        self.server.abort();
        let refusals = self.refusals();
        if std::thread::panicking() {
            refusals.iter().for_each(|refusal| eprintln!("the model refused a request: {refusal}"));
        } else {
            assert!(
                refusals.is_empty(),
                "the real {:?} provider would have refused: {refusals:#?}",
                self.shared.dialect
            );
        }
    }
}

async fn answer(State(shared): State<Arc<Shared>>, uri: Uri, headers: HeaderMap, body: Bytes) -> Response {
    let (wire, number) = (shared.dialect.wire(), shared.count.fetch_add(1, Ordering::Relaxed));
    let mut seen = Seen::new(shared.dialect, number, uri.to_string(), headers, body);
    let keys = [
        seen.header("authorization").trim_start_matches("Bearer "),
        seen.header("x-api-key"),
        seen.header("x-goog-api-key"),
    ];
    let reply = if seen.path == "/token" {
        google::grant(seen.header("host"), &seen.raw)
    } else if !shared.service.map_or(keys.contains(&MODEL_KEY), |service| service.is_signed_in(&seen)) {
        Reply::fault(Fault::BadKey)
    } else if let Some(Err(refusal)) = shared.service.map(|service| service.admit(&mut seen)) {
        *refusal
    } else if let Err(complaint) = wire.read(&mut seen) {
        shared.refusals.lock().unwrap().push(complaint.clone());
        Reply::fault(Fault::Invalid(complaint))
    } else {
        let reply = (shared.script)(&seen);
        shared.requests.send_modify(|requests| requests.push(seen.clone()));
        reply
    };
    if let Some(gate) = reply.gate.as_ref().filter(|_| !reply.gate_midway) {
        gate.pass().await;
    }
    if let Some(response) = reply.verbatim {
        return response.into_response();
    }
    if let Some(fault) = &reply.fault {
        let (status, body) = wire.error(fault);
        let hint = match fault {
            Fault::RateLimited(Some(seconds)) if shared.dialect != Dialect::Gemini => {
                Some(("retry-after", seconds.to_string()))
            }
            _ => None,
        };
        return (StatusCode::from_u16(status).unwrap(), AppendHeaders(hint), Json(body)).into_response();
    }

    let mut start = wire.stream(&seen, &reply.answer);
    shared.service.inspect(|service| service.restream(&seen, &mut start));
    let first_piece = serde_json::to_string(&pieces(&reply.answer.text).first()).unwrap();
    let mut rest = start.split_off(start.iter().position(|event| event.contains(&first_piece)).map_or(1, |at| at + 1));
    match reply.broken {
        Break::None => {}
        Break::ErrorEvent(fault) => rest = vec![wire.error_event(&fault)],
        Break::Silence => rest.clear(),
    }
    let chunks = async_stream::stream! {
        for (events, gate) in [(start, None), (rest, reply.gate)] {
            if let Some(gate) = gate.filter(|_| reply.gate_midway) {
                gate.pass().await;
            }
            let bytes = events.concat().into_bytes();
            for chunk in bytes.chunks(if reply.byte_by_byte { 1 } else { usize::MAX }) {
                yield Ok::<_, Infallible>(Bytes::copy_from_slice(chunk));
                // Makes the server write each chunk on its own.
                tokio::task::yield_now().await;
            }
        }
    };
    ([("content-type", "text/event-stream")], Body::from_stream(chunks)).into_response()
}
