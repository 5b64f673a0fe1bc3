//! What the guard needs of the controller: its scope, and a metric, an event and a pass for what it refuses.

use std::cell::RefCell;
use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::Arc;

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};

use super::Context;
use super::events::{self, Event};
use super::health::GuardState;
use crate::guard::{GuardHost, GuardOutcome, Incident};
use crate::migrate::Engine;
use crate::migrate::save::Store;
use crate::model::Crd;

/// For one CRD. Anyone who reaches the guard can cause an incident, and each is a write.
const INCIDENTS: Quota = Quota::per_minute(NonZeroU32::MIN).allow_burst(NonZeroU32::MIN.saturating_add(9));

pub struct HostedGuard {
    context: Arc<Context>,
    /// By the name of a CRD that exists.
    limiters: RefCell<HashMap<String, DefaultDirectRateLimiter>>,
}

impl HostedGuard {
    pub fn new(context: Arc<Context>) -> Self {
        Self { context, limiters: RefCell::default() }
    }
}

impl GuardHost for HostedGuard {
    fn engine(&self) -> &Engine {
        &self.context.engine
    }

    fn store(&self) -> &Store {
        &self.context.store
    }

    fn reaches(&self, crd: &Crd) -> bool {
        self.context.scope.reaches(&crd.group)
    }

    fn migrates(&self, crd: &Crd) -> bool {
        self.context.scope.objection(crd).is_none()
    }

    fn announce_ready(&self) {
        self.context.health.set_guard(GuardState::Serving);
    }

    fn record(&self, outcome: GuardOutcome, incident: Option<Incident>) {
        self.context.health.metrics.count_decision(outcome);
        let Some(Incident { crd, note, needs_pass }) = incident else { return };
        let mut limiters = self.limiters.borrow_mut();
        let is_told =
            limiters.entry(crd.name.clone()).or_insert_with(|| RateLimiter::direct(INCIDENTS)).check().is_ok();
        let needs_pass = needs_pass && !crd.is_pass_requested();
        let context = self.context.clone();
        tokio::task::spawn_local(async move {
            let (engine, resource) = (&context.engine, &crd.name);
            if needs_pass && let Err(error) = engine.request_pass(&crd).await {
                tracing::warn!(%resource, cause = error.without_values(None), "a pass cannot be started before its soak ends");
            }
            if !is_told {
                return;
            }
            tracing::warn!(%resource, "{note}");
            let reason = if outcome == GuardOutcome::Denied { "ChangeRefused" } else { "ChangeNotRefused" };
            if let Err(error) = events::record_on_crd(&engine.cluster, &crd, &Event::warning(reason, note)).await {
                tracing::warn!(%resource, cause = error.without_values(None), "an event cannot be recorded");
            }
        });
    }
}
