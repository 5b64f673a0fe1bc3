//! `/healthz`, `/readyz` and `/metrics`.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::State;
use axum::response::IntoResponse;
use axum::routing::get;
use http::{StatusCode, header};
use tokio::net::TcpListener;

use super::metrics::Metrics;
use crate::cluster::Catalog;

pub struct Health {
    pub(super) metrics: Metrics,
    /// Set once both watches have synced.
    catalog: OnceLock<Catalog>,
    failing_until: Mutex<Instant>,
    guard: Mutex<GuardState>,
}

/// A Service sends the guard's requests only to a replica that is ready.
#[derive(Clone, Copy, PartialEq)]
pub enum GuardState {
    Off,
    Starting,
    Serving,
    Stopping,
}

impl Health {
    pub fn new(metrics: Metrics) -> Self {
        Self {
            metrics,
            catalog: OnceLock::new(),
            failing_until: Mutex::new(Instant::now()),
            guard: Mutex::new(GuardState::Off),
        }
    }

    pub fn set_guard(&self, state: GuardState) {
        let mut guard = self.guard.lock().unwrap_or_else(PoisonError::into_inner);
        if *guard != GuardState::Stopping {
            *guard = state;
        }
    }

    pub(super) fn watch(&self, catalog: &Catalog) {
        self.catalog.get_or_init(|| catalog.clone());
    }

    /// kube's watcher tells of each failure, but not of its recovery.
    pub(super) fn fail_for(&self, duration: Duration) {
        *self.failing_until.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now() + duration;
    }

    pub async fn serve(self: Arc<Self>, listener: TcpListener) -> std::io::Result<()> {
        // This shares its one thread with all the work, and the process ends with any of its parts. So to answer is to be alive.
        let router =
            Router::new().route("/healthz", get("ok\n")).route("/readyz", get(ready)).route("/metrics", get(metrics));
        axum::serve(listener, router.with_state(self)).await
    }
}

async fn ready(State(health): State<Arc<Health>>) -> (StatusCode, &'static str) {
    let is_failing = *health.failing_until.lock().unwrap_or_else(PoisonError::into_inner) > Instant::now();
    let guard = *health.guard.lock().unwrap_or_else(PoisonError::into_inner);
    match health.catalog.get() {
        _ if guard == GuardState::Stopping => (StatusCode::SERVICE_UNAVAILABLE, "stopping\n"),
        None => (StatusCode::SERVICE_UNAVAILABLE, "the watches have not synced\n"),
        Some(catalog) if !catalog.is_live() => (StatusCode::SERVICE_UNAVAILABLE, "the watch on CRDs is down\n"),
        Some(_) if is_failing => (StatusCode::SERVICE_UNAVAILABLE, "the watch on StorageMigrations is down\n"),
        Some(_) if guard == GuardState::Starting => (StatusCode::SERVICE_UNAVAILABLE, "the guard has no certificate\n"),
        Some(_) => (StatusCode::OK, "ok\n"),
    }
}

async fn metrics(State(health): State<Arc<Health>>) -> Result<impl IntoResponse, StatusCode> {
    let crds = health.catalog.get().map(Catalog::all).unwrap_or_default();
    let page = health.metrics.render(crds.iter().filter(|crd| crd.needs_migration()).count());
    Ok(([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], page.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?))
}
