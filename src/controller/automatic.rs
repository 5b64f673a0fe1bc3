//! The CRD reconciler: makes a StorageMigration for each CRD that needs one and has none.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::json;

use super::matching::{self, MatchedRequest};
use super::mixed_repair::PendingRepair;
use super::requests::{self, Requests};
use super::{Context, scope};
use crate::api::{MigrationSpec, StorageMigration};
use crate::cluster::Crds;
use crate::model::{ApiError, CRD_API_VERSION, Crd, ErrorKind, History, Obstacle};

const BETWEEN_ROUNDS: Duration = Duration::from_millis(250);
const AFTER_ERROR: Duration = Duration::from_secs(10);

pub async fn run(context: &Context, mut requests: Requests) {
    let mut catalog = context.engine.catalog.subscribe();
    // By CRD's uid, the loss of a version that a request has answered. Deleting that request must not bring it back.
    let mut answered = HashMap::new();
    let (mut tracked, mut missed) = (context.versions.subscribe(), HashSet::new());
    loop {
        let repairs = tracked.borrow_and_update().pending_repairs();
        let crds =
            crds_without_request(context, &requests.snapshot(), &catalog.borrow_and_update(), &repairs, &mut answered);
        log_missed(context, &catalog.borrow(), &mut missed);
        let mut has_failed = false;
        for crd in crds {
            if let Err(error) = create_request(context, &crd).await {
                tracing::warn!(resource = %crd.name, cause = %error, "a StorageMigration cannot be made; trying again");
                has_failed = true;
            }
        }
        tokio::time::sleep(if has_failed { AFTER_ERROR } else { BETWEEN_ROUNDS }).await;
        tokio::select! {
            () = requests.changed() => {}
            Ok(()) = catalog.changed() => {}
            Ok(()) = tracked.changed() => {}
            () = async {}, if has_failed => {}
        }
    }
}

fn crds_without_request(
    context: &Context,
    requests: &[Arc<StorageMigration>],
    crds: &Crds,
    repairs: &BTreeMap<String, PendingRepair>,
    answered: &mut HashMap<String, i64>,
) -> Vec<Arc<Crd>> {
    let matched = MatchedRequest::all(requests, crds);
    let covered = matching::by_resource(&matched);
    let taken: HashSet<_> = requests.iter().filter_map(|request| request.metadata.name.as_ref()).collect();
    let earlier = std::mem::take(answered);
    let mut found = Vec::new();
    for History { crd, lost_version_at, .. } in crds.values() {
        let is_covered = covered.contains_key(&*crd.name) || taken.contains(&crd.name);
        let is_answered = is_covered || earlier.get(&crd.uid) == lost_version_at.as_ref();
        if is_answered && let Some(generation) = lost_version_at {
            answered.insert(crd.uid.clone(), *generation);
        }
        let has_work = crd.needs_migration() || !is_answered || repairs.contains_key(&crd.name);
        // Such a request is only ever blocked, and so shows what is left undone. One that only observes would have no other.
        let is_missed = context.scope.misses(crd) && !context.scope.is_empty();
        if !is_covered && (is_missed || (has_work && context.scope.objection(crd).is_none())) {
            found.push(crd.clone());
        }
    }
    found
}

/// Logs each CRD once. `missed` holds those that were logged.
fn log_missed(context: &Context, crds: &Crds, missed: &mut HashSet<String>) {
    let earlier = std::mem::take(missed);
    for History { crd, .. } in crds.values().filter(|history| context.scope.misses(&history.crd)) {
        if !earlier.contains(&crd.name) {
            let Obstacle { reason, message, .. } = scope::out_of_scope(&crd.group);
            tracing::warn!(resource = %crd.name, %reason, "it needs migration, but {message}");
        }
        missed.insert(crd.name.clone());
    }
}

pub async fn create_request(context: &Context, crd: &Crd) -> Result<(), ApiError> {
    let create = requests::request(&[]).send_whole(http::Method::POST, &json!(request_for(crd)));
    match context.engine.cluster.send(&create).await {
        Ok(_) => tracing::info!(resource = %crd.name, "made a StorageMigration"),
        Err(error) if error.kind == ErrorKind::Conflict => {}
        Err(error) => return Err(error),
    }
    Ok(())
}

fn request_for(crd: &Crd) -> StorageMigration {
    let mut request = StorageMigration::new(
        &crd.name,
        MigrationSpec { resources: Some(vec![crd.name.clone()]), ..MigrationSpec::default() },
    );
    request.metadata.owner_references = Some(vec![OwnerReference {
        api_version: CRD_API_VERSION.to_owned(),
        kind: "CustomResourceDefinition".to_owned(),
        name: crd.name.clone(),
        uid: crd.uid.clone(),
        controller: Some(true),
        // It would take a right to the CRD's finalizers.
        block_owner_deletion: None,
    }]);
    request
}
