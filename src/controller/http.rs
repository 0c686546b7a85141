//! `/metrics`, `/healthz` and `/readyz`.

use std::sync::Arc;

use axum::{Router, body::Body, extract::State, response::IntoResponse, routing::get};
use http::{StatusCode, Uri, header::CONTENT_TYPE};
use tokio::net::TcpListener;

use super::metrics::Metrics;

pub(super) async fn serve(listener: TcpListener, metrics: Arc<Metrics>, serves_webhook: bool) -> std::io::Result<()> {
    let routes = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route(
            "/readyz",
            get(async move |State(metrics): State<Arc<Metrics>>, uri: Uri| ready(&metrics, serves_webhook, &uri)),
        )
        .route("/metrics", get(scrape))
        .with_state(metrics);
    axum::serve(listener, routes).await
}

/// The API server reaches the webhook only through ready pods, so their probe has to leave it out.
fn ready(metrics: &Metrics, serves_webhook: bool, uri: &Uri) -> (StatusCode, &'static str) {
    if !metrics.is_ready() {
        (StatusCode::SERVICE_UNAVAILABLE, "not watching; see the log\n")
    } else if serves_webhook && uri.query() != Some("exclude=webhook") && metrics.lacks_webhook() {
        (StatusCode::SERVICE_UNAVAILABLE, "the webhook is not in force; see the log\n")
    } else {
        (StatusCode::OK, "ok\n")
    }
}

async fn scrape(State(metrics): State<Arc<Metrics>>) -> impl IntoResponse {
    let text = metrics.render().map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()));
    text.map(|text| ([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], Body::from_stream(text)))
}
