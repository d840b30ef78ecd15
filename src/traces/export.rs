//! The standard `OTEL_` variables, and the SDK's OTLP exporter on our HTTP client.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, ensure};
use bytes::Bytes;
use opentelemetry::KeyValue;
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_otlp::{Protocol, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{BatchSpanProcessor, Config, ShouldSample, SpanExporter, SpanProcessor};
use tokio::runtime::Handle;
use url::Url;

use crate::net::http::{Request, Response};
use crate::net::{Client, Timeouts};

const DEFAULT_TIMEOUT_MILLIS: u64 = 10_000;
/// How long a stopping server waits for its last spans.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_REPLY_BYTES: usize = 64 * 1024;

pub(super) static TRACER: OnceLock<Tracer> = OnceLock::new();

pub(super) struct Tracer {
    pub processor: BatchSpanProcessor,
    pub sampler: Box<dyn ShouldSample>,
    pub captures_content: bool,
}

/// Where spans go.
pub struct Collector {
    exporter: opentelemetry_otlp::SpanExporter,
    /// Without the path or credentials, so that it can be shown.
    pub origin: String,
    pub captures_content: bool,
}

impl Collector {
    /// `None` unless an endpoint is set. The SDK reads the variables that are not named here.
    pub fn from_environment(variable: fn(&str) -> Option<String>) -> anyhow::Result<Option<Self>> {
        let is = |name, values: &[&str]| variable(name).is_some_and(|it| values.contains(&&*it.to_lowercase()));
        let otlp = |name| {
            variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
                .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
        };
        let is_off = is("OTEL_SDK_DISABLED", &["true"]) || is("OTEL_TRACES_EXPORTER", &["none"]);
        let Some(mut endpoint) = otlp("ENDPOINT").filter(|_| !is_off) else { return Ok(None) };
        if variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT").is_none() {
            endpoint = format!("{}/v1/traces", endpoint.trim_end_matches('/'));
        }
        let url = Url::parse(&endpoint).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.context("OTEL_EXPORTER_OTLP_ENDPOINT must start with http:// or https://")?;
        ensure!(
            otlp("PROTOCOL").is_none_or(|protocol| protocol.eq_ignore_ascii_case("http/protobuf")),
            "OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf, which collectors usually take on port 4318"
        );
        let timeout =
            Duration::from_millis(otlp("TIMEOUT").and_then(|it| it.parse().ok()).unwrap_or(DEFAULT_TIMEOUT_MILLIS));
        let client =
            ExportClient { client: Client::direct(), runtime: Handle::current(), timeout, is_failing: false.into() };
        let builder = opentelemetry_otlp::SpanExporter::builder().with_http().with_http_client(client);
        let exporter =
            builder.with_protocol(Protocol::HttpBinary).with_endpoint(url.as_str()).with_timeout(timeout).build()?;
        let captures_content =
            is("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", &["true", "span_only", "span_and_event"]);
        Ok(Some(Self { exporter, origin: url.origin().ascii_serialization(), captures_content }))
    }

    /// Turns traces on for this process.
    pub fn start(self) {
        let found = Config::default();
        let name =
            found.resource.get(&"service.name".into()).filter(|name| !name.as_str().starts_with("unknown_service"));
        let name = name.map_or("errand".into(), |name| name.as_str().trim().to_owned());
        let version = KeyValue::new("service.version", env!("CARGO_PKG_VERSION"));
        let mut processor = BatchSpanProcessor::builder(self.exporter).build();
        processor.set_resource(&Resource::builder().with_service_name(name).with_attribute(version).build());
        TRACER.get_or_init(|| Tracer { processor, sampler: found.sampler, captures_content: self.captures_content });
    }

    /// Sends an export with no spans.
    pub async fn check(self) -> anyhow::Result<()> {
        // The exporter sleeps on its thread between retries.
        let export = move || Handle::current().block_on(self.exporter.export(Vec::new()));
        Ok(tokio::task::spawn_blocking(export).await??)
    }
}

/// Sends the spans that are still queued, and ends the export.
pub async fn flush() {
    if let Some(tracer) = TRACER.get() {
        let _ = tokio::task::spawn_blocking(|| tracer.processor.shutdown_with_timeout(FLUSH_TIMEOUT)).await;
    }
}

/// Called from the SDK's own thread, which has no runtime.
#[derive(Debug)]
struct ExportClient {
    client: Client,
    runtime: Handle,
    timeout: Duration,
    is_failing: AtomicBool,
}

#[async_trait::async_trait]
impl HttpClient for ExportClient {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let (client, timeouts) = (self.client.clone(), Timeouts::total(self.timeout));
        let read = |mut reply: crate::net::Response| {
            let mut response = Response::new(Bytes::from(reply.prefix(MAX_REPLY_BYTES)));
            (*response.status_mut(), *response.headers_mut()) = (reply.status, reply.headers);
            response
        };
        let sent = self.runtime.spawn(async move { client.send(request, timeouts, read).await }).await?;
        let failure = match &sent {
            Ok(response) => (!response.status().is_success()).then(|| format!("it answered {}", response.status())),
            Err(error) => Some(error.to_string()),
        };
        // Once for each outage.
        if let (false, Some(error)) = (self.is_failing.swap(failure.is_some(), Ordering::Relaxed), failure) {
            tracing::warn!(error, "the trace collector is not taking spans");
        }
        Ok(sent?)
    }
}
