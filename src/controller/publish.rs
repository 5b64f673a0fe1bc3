//! The StorageMigration reconciler: brings each request's status in line with the scheduler's, and tells of changes.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use futures::channel::mpsc;
use futures::{Stream, StreamExt};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::runtime::controller::{Action, Config};
use kube::runtime::events::{Event, EventType, Recorder};
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::{Controller, watcher};
use kube::{Resource, ResourceExt};
use serde_json::json;

use super::{Context, requests, status};
use crate::api::{MigrationStatus, PRODUCT, Reason, StorageMigration};
use crate::cluster::{Cluster, PatchKind};
use crate::model::reply::{ApiError, Kind};
use crate::model::text;

/// The API server refuses a longer note.
const LONGEST_NOTE: usize = 1024;
/// How soon the same status is written again. Another controller may be writing a different one.
const INSIST_AFTER: Duration = Duration::from_secs(10);

/// The status that each request should have, by its uid. A standby's is empty.
#[derive(Clone)]
pub struct Board {
    statuses: Arc<Mutex<HashMap<String, Posted>>>,
    changed: mpsc::UnboundedSender<ObjectRef<StorageMigration>>,
}

struct Posted {
    status: MigrationStatus,
    written: Option<Instant>,
}

impl Board {
    pub fn get(&self, uid: &str) -> Option<MigrationStatus> {
        self.lock().get(uid).map(|posted| posted.status.clone())
    }

    /// Replaces all that is on the board.
    pub fn post<'a>(&self, statuses: impl Iterator<Item = (&'a StorageMigration, MigrationStatus)>) {
        let mut posted = HashMap::new();
        for (request, status) in statuses {
            let uid = request.uid().unwrap_or_default();
            let unchanged = self.lock().get(&uid).filter(|posted| posted.status == status).map(|posted| posted.written);
            if unchanged.is_none() {
                // The receiver goes only when the whole controller does.
                let _ = self.changed.unbounded_send(ObjectRef::from_obj(request));
            }
            posted.insert(uid, Posted { status, written: unchanged.flatten() });
        }
        *self.lock() = posted;
    }

    pub fn clear(&self) {
        self.lock().clear();
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<String, Posted>> {
        self.statuses.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Publisher {
    cluster: Cluster,
    board: Board,
    recorder: Recorder,
}

pub fn reconciler<S>(
    context: &Context,
    store: Store<StorageMigration>,
    events: S,
) -> (Board, impl Future<Output = ()> + use<S>)
where
    S: Stream<Item = Result<StorageMigration, watcher::Error>> + Send + 'static,
{
    let (changed, changes) = mpsc::unbounded();
    let board = Board { statuses: Arc::default(), changed };
    let cluster = context.engine.cluster.clone();
    let publisher =
        Publisher { recorder: Recorder::new(cluster.unpaced_client(), PRODUCT.into()), cluster, board: board.clone() };
    let retry = |request: Arc<StorageMigration>, error: &ApiError, _| {
        tracing::warn!(request = request.name_any(), cause = %error, "the status cannot be written; trying again");
        Action::requeue(Duration::from_secs(5))
    };
    let controller =
        Controller::for_stream(events, store).with_config(Config::default().concurrency(8)).reconcile_on(changes);
    (board, controller.run(reconcile, retry, Arc::new(publisher)).for_each(|_| async {}))
}

async fn reconcile(request: Arc<StorageMigration>, publisher: Arc<Publisher>) -> Result<Action, ApiError> {
    let uid = request.uid().unwrap_or_default();
    let Some(status) = publisher.board.get(&uid).filter(|status| Some(status) != request.status.as_ref()) else {
        return Ok(Action::await_change());
    };
    if publisher.board.lock().get(&uid).and_then(|posted| posted.written).is_some_and(|at| at.elapsed() < INSIST_AFTER)
    {
        return Ok(Action::requeue(INSIST_AFTER));
    }
    let patch = json!([{"op": "test", "path": "/metadata/uid", "value": uid}, {"op": "add", "path": "/status", "value": status}]);
    let write = requests::request(&[&request.name_any(), "status"]).patch(PatchKind::Json, &patch);
    match publisher.cluster.send(&write).await {
        Err(ApiError { kind: Kind::NotFound(_), .. }) => return Ok(Action::await_change()),
        other => other?,
    };
    if let Some(posted) = publisher.board.lock().get_mut(&uid).filter(|posted| posted.status == status) {
        posted.written = Some(Instant::now());
    }
    if let Some(event) = event(request.status.as_ref(), &status)
        && let Err(error) = publisher.recorder.publish(&event, &request.object_ref(&())).await
    {
        tracing::warn!(request = request.name_any(), %error, "an event cannot be recorded");
    }
    Ok(Action::await_change())
}

/// One for each new reason.
fn event(before: Option<&MigrationStatus>, after: &MigrationStatus) -> Option<Event> {
    fn find<'a>(status: &'a MigrationStatus, kind: &str) -> Option<&'a Condition> {
        status.conditions.iter().find(|condition| condition.type_ == kind)
    }
    let ready = find(after, status::READY)?;
    let was = before.and_then(|before| find(before, status::READY));
    let is_news =
        was.is_none_or(|was| (&was.reason, was.observed_generation) != (&ready.reason, ready.observed_generation));
    let is_stalled = find(after, status::STALLED)?.status == "True";
    (is_news && ready.reason != Reason::NeedsMigration.to_string()).then(|| Event {
        type_: if is_stalled { EventType::Warning } else { EventType::Normal },
        reason: ready.reason.clone(),
        note: Some(text::clip(&ready.message, LONGEST_NOTE)),
        action: "Migrate".to_owned(),
        secondary: None,
    })
}
