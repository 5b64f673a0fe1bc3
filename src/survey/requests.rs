//! What the controller has found, where a look at the CRD alone says only that a migration is due.

use jiff::Timestamp;
use kube::{Resource, ResourceExt};

use crate::api::{Phase, Reason, Report, ResourceStatus, StorageMigration};
use crate::cluster::{Cluster, Pager, Request};

/// Brings each Pending report in line with the StorageMigration that covers its CRD. With no right to read those, or no
/// controller, the reports stay as they are.
pub async fn add_controllers_view(cluster: &Cluster, reports: &mut [Report]) {
    if reports.iter().all(|report| report.phase != Phase::Pending) {
        return;
    }
    let (group, version, plural) =
        (StorageMigration::group(&()), StorageMigration::version(&()), StorageMigration::plural(&()));
    let list = Request::get(["apis", &group, &version, &plural]);
    let requests: Vec<StorageMigration> = Pager::all(cluster, &list).await.unwrap_or_default();
    let now = cluster.server_time().unwrap_or_else(Timestamp::now);
    for request in requests.iter().filter(|request| !request.spec.dry_run) {
        let status =
            request.status.iter().filter(|status| Some(status.observed_generation) == request.metadata.generation);
        for entry in status.flat_map(|status| &status.resources) {
            if let Some(report) = reports.iter_mut().find(|report| tells_more(entry, report, now)) {
                let Report { phase, reason, message, objects, failures, saved_values, .. } = entry.report.clone();
                let message =
                    Some(format!("in the StorageMigration {}: {}", request.name_any(), message.unwrap_or_default()));
                *report = Report { phase, reason, message, objects, failures, saved_values, ..report.clone() };
            }
        }
    }
}

fn tells_more(
    ResourceStatus { report: theirs, waiting_until, .. }: &ResourceStatus,
    ours: &Report,
    now: Timestamp,
) -> bool {
    let is_news = match theirs.phase {
        // A wait that is over is what a controller has left behind.
        Phase::Waiting => waiting_until.as_ref().is_none_or(|until| until.0 > now),
        // The controller will not migrate it, so the advice to do so by hand stands.
        Phase::Blocked => !matches!(theirs.reason, Some(Reason::OutOfScope | Reason::StillStorageVersion)),
        Phase::Running | Phase::Unreadable => true,
        Phase::Pending | Phase::Current => false,
    };
    let is_same_state =
        ours.storage_version == theirs.storage_version && ours.stored_versions == theirs.stored_versions;
    is_news
        && ours.name == theirs.name
        && ours.phase == Phase::Pending
        && ours.storage_version.is_some()
        && is_same_state
}
