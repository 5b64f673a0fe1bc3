//! The controller. One scheduler decides what runs; one reconciler publishes each request's status, and another makes
//! requests for the CRDs that need them.

mod automatic;
mod catch_up;
mod causes;
mod events;
mod health;
mod job;
mod leader;
mod matching;
mod merge;
mod metrics;
mod publish;
mod requests;
mod retry;
mod schedule;
mod scope;
mod state;
mod status;

use std::sync::Arc;
use std::time::Duration;

use futures::future::{join, select};
use tokio::task::LocalSet;

pub use self::health::Health;
pub use self::leader::{Election, Leadership};
pub use self::metrics::Metrics;
pub use self::scope::{Groups, Scope};
use crate::migrate::Engine;
use crate::migrate::save::Store;

pub struct Context {
    pub engine: Engine,
    pub store: Store,
    pub scope: Scope,
    pub soak: Duration,
    /// How often a finished request that retires versions is checked again.
    pub recheck: Option<Duration>,
    pub health: Arc<Health>,
}

/// Runs until it is dropped. A standby keeps its watches, so that it can take over at once.
pub async fn run(context: Context, leadership: &mut Leadership) {
    let context = Arc::new(context);
    let (requests, events) = requests::watch(&context);
    let (desired, reconciler) = publish::reconciler(&context, requests.store.clone(), events);
    let lead = async {
        requests.synced().await;
        context.health.watch(&context.engine.catalog);
        loop {
            leadership.becomes(true).await;
            tracing::info!("leading");
            context.health.metrics.leader.set(1);
            tokio::select! {
                () = schedule::run(&context, requests.clone(), &desired) => {}
                _ = join(automatic::run(&context, requests.clone()), catch_up::run(&context, requests.clone())) => {}
                () = leadership.becomes(false) => {}
            }
            tracing::warn!("lost the Lease; standing by");
            desired.clear();
            context.health.metrics.leader.set(0);
            context.health.metrics.set_blocked([]);
        }
    };
    LocalSet::new().run_until(select(Box::pin(reconciler), Box::pin(lead))).await;
}
