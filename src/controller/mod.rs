//! The controller. One scheduler decides what runs; one reconciler publishes each request's status, and another makes
//! requests for the CRDs that need them.

mod automatic;
mod catch_up;
mod causes;
mod events;
mod guard_host;
mod health;
mod job;
mod leader;
mod matching;
mod merge;
mod metrics;
mod mixed_repair;
mod outcome;
mod publish;
mod requests;
mod retry;
mod role;
mod schedule;
mod scope;
mod state;
mod status;
mod versions;

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{join, select};
use tokio::task::LocalSet;
use tokio_util::sync::CancellationToken;

use self::guard_host::HostedGuard;
use self::health::GuardState;
pub use self::health::Health;
pub use self::leader::{Election, Leadership};
pub use self::metrics::Metrics;
pub use self::scope::{Groups, Scope};
pub use self::versions::VersionTracker;
use crate::guard::{self, GuardOptions};
use crate::migrate::Engine;
use crate::migrate::save::Store;

pub struct Context {
    pub engine: Engine,
    pub store: Store,
    pub scope: Scope,
    pub soak: Duration,
    /// How often the versions that could go, and finished requests that retire one, are checked again.
    pub recheck: Option<Duration>,
    /// The ClusterRole to keep in step with the CRDs.
    pub role: Option<String>,
    pub versions: VersionTracker,
    pub health: Arc<Health>,
}

/// Runs until `stop`, and returns whether it lasted that long. Every replica guards, whether or not it leads.
pub async fn run(context: Context, mut leadership: Leadership, guard: Option<GuardOptions>, stop: impl Future) -> bool {
    let (context, stopping) = (Arc::new(context), CancellationToken::new());
    let guarding = async {
        let Some(options) = guard else { return };
        context.health.set_guard(GuardState::Starting);
        let host = Rc::new(HostedGuard::new(context.clone()));
        LocalSet::new().run_until(guard::run(host, options, stopping.clone())).await;
    };
    let keeping_role = async {
        let name = context.role.as_deref()?;
        context.engine.cluster.await_grants();
        Some(role::run(&context, name).await)
    };
    let migrating = async {
        let was_stopped = tokio::select! {
            Some(never) = keeping_role => match never {},
            () = migrate(context.clone(), &mut leadership) => false,
            _ = stop => true,
        };
        context.health.set_guard(GuardState::Stopping);
        stopping.cancel();
        leadership.resign().await;
        was_stopped
    };
    join(guarding, migrating).await.1
}

/// Runs until it is dropped. A standby keeps its watches, so that it can take over at once.
async fn migrate(context: Arc<Context>, leadership: &mut Leadership) {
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
                never = versions::run(&context) => match never {},
                () = leadership.becomes(false) => {}
            }
            tracing::warn!("lost the Lease; standing by");
            desired.clear();
            context.health.metrics.leader.set(0);
            context.health.metrics.set_blocked([]);
            context.health.metrics.set_versions([]);
            context.versions.clear();
        }
    };
    LocalSet::new().run_until(select(Box::pin(reconciler), Box::pin(lead))).await;
}
