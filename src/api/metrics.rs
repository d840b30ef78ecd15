//! `/metrics`: the counters, and gauges read from the database at each scrape.

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use prometheus::core::Collector;
use prometheus::proto::MetricFamily;
use prometheus::{Gauge, IntGaugeVec, Opts, TEXT_FORMAT, TextEncoder};
use serde_json::json;

use super::ApiState;
use super::openapi::described_reply;
use crate::metrics::METRICS;
use crate::service::{Backlog, Error, Result};
use crate::session::Timestamp;

described_reply!(Exposition, |operation| _ =
    operation.reply("Prometheus text.", "text/plain", json!({ "type": "string" })));

pub async fn scrape(State(service): ApiState) -> Result<Exposition> {
    let backlog = service.backlog().await?;
    let mut families = METRICS.registry.gather();
    families.extend(gauges(backlog).map_err(Error::internal)?);
    let text = TextEncoder.encode_to_string(&families).map_err(Error::internal)?;
    Ok(Exposition(([(header::CONTENT_TYPE, TEXT_FORMAT)], text).into_response()))
}

fn gauges(Backlog { depths, oldest_delivery, database_bytes }: Backlog) -> prometheus::Result<Vec<MetricFamily>> {
    let turns = IntGaugeVec::new(Opts::new("errand_queue_depth", "Open turns, by state."), &["state"])?;
    for state in ["queued", "ready", "running", "parked"] {
        let depth = depths.iter().find(|(name, _)| name == state).map_or(0, |(_, depth)| *depth);
        turns.with_label_values(&[state]).set(depth.into());
    }
    let age = oldest_delivery.map_or(0, |oldest| Timestamp::now().0 - oldest.0) as f64 / 1000.0;
    let mut families = turns.collect();
    for (name, help, value) in [
        ("errand_outbox_age_seconds", "The age of the oldest pending webhook, or 0.", age),
        ("errand_database_bytes", "The size of the database, without its write-ahead log.", database_bytes as f64),
    ] {
        let gauge = Gauge::new(name, help)?;
        gauge.set(value);
        families.extend(gauge.collect());
    }
    Ok(families)
}
