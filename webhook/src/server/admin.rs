//! Probes and metrics, on a plain HTTP port of their own.

use std::sync::Arc;

use axum::{
    Router,
    http::{StatusCode, header},
    routing::get,
};

use crate::report::metrics::Metrics;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// `ready` gives the reason when this replica should get no reviews.
pub(crate) fn router<F>(metrics: Arc<Metrics>, ready: F) -> Router
where
    F: Fn() -> Result<(), &'static str> + Clone + Send + Sync + 'static,
{
    let readyz = move || async move {
        ready().map(|()| "ok\n").map_err(|reason| (StatusCode::SERVICE_UNAVAILABLE, format!("{reason}\n")))
    };
    let scrape = move || async move {
        let text = metrics.encode().map_err(|_| StatusCode::INTERNAL_SERVER_ERROR);
        text.map(|text| ([(header::CONTENT_TYPE, OPEN_METRICS)], text))
    };
    Router::new()
        .route("/livez", get(|| async { "ok\n" }))
        .route("/readyz", get(readyz))
        .route("/metrics", get(scrape))
}
