//! Finds the CRDs that lost a version while no controller was watching, and whose objects still name it.
//!
//! The look is read-only and needs no StorageMigration. A clean result is recorded on the CRD, so that it is not repeated.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::StreamExt;

use super::matching::{self, MatchedRequest};
use super::requests::Requests;
use super::{Context, automatic, retry};
use crate::api::Reason;
use crate::model::text::printable;
use crate::model::{Crd, Obstacle};

/// Few, so that migrations keep most of the turns, and memory stays small.
const SCANS_AT_ONCE: usize = 4;

/// Returns when no CRD is left to look at. Versions that go later are seen by the watch.
pub async fn run(context: &Context, mut requests: Requests) {
    let catalog = &context.engine.catalog;
    let mut pending: BTreeSet<String> =
        catalog.all().iter().filter(|crd| may_have_lost_version(crd)).map(|crd| crd.name.clone()).collect();
    for round in 0.. {
        pending.retain(|name| catalog.get(name).is_some_and(|seen| may_have_lost_version(&seen.crd)));
        let scans = futures::stream::iter(uncovered(context, &mut requests, &pending))
            .map(|crd| async move { (check(context, &crd).await, crd) });
        let mut results = scans.buffer_unordered(SCANS_AT_ONCE);
        while let Some((result, crd)) = results.next().await {
            match result {
                Ok(()) => drop(pending.remove(&crd.name)),
                Err(Obstacle { reason, message, .. }) => {
                    let cause = printable(&message);
                    tracing::warn!(resource = %crd.name, %reason, %cause, "its managedFields cannot be checked; trying again");
                }
            }
        }
        if pending.is_empty() {
            return;
        }
        tokio::time::sleep(retry::backoff(round)).await;
    }
}

/// A CRD in its first generation has never had another spec.
fn may_have_lost_version(crd: &Crd) -> bool {
    crd.generation > 1 && !crd.owners_were_checked()
}

/// Those that are ours to repair unasked, and that no migration is going to look at.
fn uncovered(context: &Context, requests: &mut Requests, names: &BTreeSet<String>) -> Vec<Arc<Crd>> {
    let (objects, catalog) = (requests.snapshot(), context.engine.catalog.subscribe());
    let crds = catalog.borrow();
    let matched = MatchedRequest::all(&objects, &crds);
    let covered = matching::by_resource(&matched);
    let is_ours = |crd: &Arc<Crd>| {
        !covered.contains_key(&*crd.name)
            && !crd.needs_migration()
            && crd.served().next().is_some()
            && context.scope.objection(crd).is_none()
    };
    names.iter().filter_map(|name| Some(crds.get(name)?.crd.clone())).filter(is_ours).collect()
}

async fn check(context: &Context, crd: &Crd) -> Result<(), Obstacle> {
    match context.engine.check_owners(crd).await {
        Ok(true) => Ok(()),
        // An object that is stored at the lost version cannot be repaired from here, but a request shows it to on-call.
        Ok(false) | Err(Obstacle { reason: Reason::VersionGone, .. }) => {
            Ok(automatic::create_request(context, crd).await?)
        }
        Err(obstacle) => Err(obstacle),
    }
}
