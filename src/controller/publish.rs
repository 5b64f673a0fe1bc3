//! The StorageMigration reconciler: brings each request's status in line with the scheduler's, and tells of changes.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use futures::channel::mpsc;
use futures::{Stream, StreamExt};
use kube::ResourceExt;
use kube::runtime::controller::{Action, Config};
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::{Controller, watcher};
use serde_json::json;

use super::{Context, events, requests};
use crate::api::{MigrationStatus, StorageMigration};
use crate::cluster::{Cluster, PatchKind};
use crate::model::{ApiError, ErrorKind};

/// How soon the same status is written again. Another controller may be writing a different one.
const REWRITE_AFTER: Duration = Duration::from_secs(10);

/// The status that each request should have, by its uid. A standby's is empty.
#[derive(Clone)]
pub struct DesiredStatuses {
    statuses: Arc<Mutex<HashMap<String, DesiredStatus>>>,
    changed: mpsc::UnboundedSender<ObjectRef<StorageMigration>>,
}

struct DesiredStatus {
    status: MigrationStatus,
    written: Option<Instant>,
}

impl DesiredStatuses {
    pub fn get(&self, uid: &str) -> Option<MigrationStatus> {
        self.lock().get(uid).map(|entry| entry.status.clone())
    }

    pub fn replace<'a>(&self, statuses: impl Iterator<Item = (&'a StorageMigration, MigrationStatus)>) {
        let mut entries = HashMap::new();
        for (request, status) in statuses {
            let uid = request.uid().unwrap_or_default();
            let unchanged = self.lock().get(&uid).filter(|entry| entry.status == status).map(|entry| entry.written);
            if unchanged.is_none() {
                // The receiver goes only when the whole controller does.
                let _ = self.changed.unbounded_send(ObjectRef::from_obj(request));
            }
            entries.insert(uid, DesiredStatus { status, written: unchanged.flatten() });
        }
        *self.lock() = entries;
    }

    pub fn clear(&self) {
        self.lock().clear();
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<String, DesiredStatus>> {
        self.statuses.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Publisher {
    cluster: Cluster,
    desired: DesiredStatuses,
}

pub fn reconciler<S>(
    context: &Context,
    store: Store<StorageMigration>,
    watched: S,
) -> (DesiredStatuses, impl Future<Output = ()> + use<S>)
where
    S: Stream<Item = Result<StorageMigration, watcher::Error>> + Send + 'static,
{
    let (changed, changes) = mpsc::unbounded();
    let desired = DesiredStatuses { statuses: Arc::default(), changed };
    let cluster = context.engine.cluster.clone();
    let publisher = Publisher { cluster, desired: desired.clone() };
    let retry = |request: Arc<StorageMigration>, error: &ApiError, _| {
        tracing::warn!(request = request.name_any(), cause = %error, "the status cannot be written; trying again");
        Action::requeue(Duration::from_secs(5))
    };
    let controller =
        Controller::for_stream(watched, store).with_config(Config::default().concurrency(8)).reconcile_on(changes);
    (desired, controller.run(reconcile, retry, Arc::new(publisher)).for_each(|_| async {}))
}

async fn reconcile(request: Arc<StorageMigration>, publisher: Arc<Publisher>) -> Result<Action, ApiError> {
    let uid = request.uid().unwrap_or_default();
    let Some(status) = publisher.desired.get(&uid).filter(|status| Some(status) != request.status.as_ref()) else {
        return Ok(Action::await_change());
    };
    if publisher.desired.lock().get(&uid).and_then(|entry| entry.written).is_some_and(|at| at.elapsed() < REWRITE_AFTER)
    {
        return Ok(Action::requeue(REWRITE_AFTER));
    }
    let patch = json!([{"op": "test", "path": "/metadata/uid", "value": uid}, {"op": "add", "path": "/status", "value": status}]);
    let write = requests::request(&[&request.name_any(), "status"]).patch(PatchKind::Json, &patch);
    match publisher.cluster.send(&write).await {
        Err(ApiError { kind: ErrorKind::NotFound(_), .. }) => return Ok(Action::await_change()),
        other => other?,
    };
    if let Some(entry) = publisher.desired.lock().get_mut(&uid).filter(|entry| entry.status == status) {
        entry.written = Some(Instant::now());
    }
    for event in events::between(request.status.as_ref(), &status) {
        if let Err(error) = events::record(&publisher.cluster, &request, &event).await {
            tracing::warn!(request = request.name_any(), %error, "an event cannot be recorded");
        }
    }
    Ok(Action::await_change())
}
