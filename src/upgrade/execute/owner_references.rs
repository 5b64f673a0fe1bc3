use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use serde_json::Value;

use crate::api::Reason;
use crate::cluster::{Endpoint, kinds};
use crate::migrate::save::Store;
use crate::migrate::{Engine, each_object};
use crate::model::crd::Crd;
use crate::model::object::{Identity, Object};
use crate::model::owners;
use crate::model::remedy::Blocker;
use crate::model::reply::{ApiError, Kind};
use crate::model::target::BuiltIn;
use crate::upgrade::finding::Repoint;
use crate::upgrade::owner_references::{change, hand_back, owners_of};

const AT_ONCE: usize = 16;
const MOST_CONFLICTS: usize = 10;

pub struct Repair<'a> {
    pub engine: &'a Engine,
    pub repoint: &'a Repoint,
    pub backup: &'a Store,
    pub dry_run: bool,
}

/// Why one child is not repaired.
enum Failure {
    Request(ApiError),
    SideEffect,
    Backup(Blocker),
}

impl Repair<'_> {
    /// Repairs every child that it can, and then fails with the first that it could not. The CRDs in `migrated` will be so
    /// by the time of the real run.
    pub async fn run(&self, names: &BTreeSet<String>, migrated: &BTreeSet<&str>) -> Result<(), Blocker> {
        let crds = self.engine.catalog.all();
        let all = kinds::resources(&self.engine.cluster, &Vec::from_iter(crds.iter().map(|crd| &**crd))).await?;
        let mut outcome = Ok(());
        for resource in all.resources.iter().filter(|resource| names.contains(&resource.name())) {
            let name = resource.name();
            if crds.iter().any(|crd| crd.name == name) {
                let crd = super::Live::require(&self.engine.cluster, &name).await?.crd;
                if let Some(obstacle) = obstacle(&crd, migrated.contains(&*name)) {
                    outcome = outcome.and(Err(obstacle));
                    continue;
                }
            }
            outcome = outcome.and(self.resource(resource).await);
        }
        outcome
    }

    async fn resource(&self, resource: &BuiltIn) -> Result<(), Blocker> {
        let endpoint = Endpoint::built_in(&self.engine.cluster, resource);
        let owner = (self.repoint.api_version(&self.repoint.from), self.repoint.kind.clone());
        let mut children = Vec::new();
        let collect = |object: Object| children.extend(owners_of(&object).contains(&owner).then_some(object.id));
        each_object(&self.engine.cluster, &[endpoint.metadata()], collect).await?;
        let repairs = stream::iter(&children)
            .map(async |id| self.child(&endpoint, id).await.map_err(|failure| failure.of(resource, id)));
        repairs.buffer_unordered(AT_ONCE).fold(Ok(()), async |first, next| first.and(next)).await
    }

    async fn child(&self, endpoint: &Endpoint, id: &Identity) -> Result<(), Failure> {
        let mut conflicts = 0;
        loop {
            match self.attempt(endpoint, id).await {
                Err(Failure::Request(error)) if error.kind == Kind::Conflict && conflicts < MOST_CONFLICTS => {
                    conflicts += 1
                }
                Err(Failure::Request(ApiError { kind: Kind::NotFound(_), .. })) => return Ok(()),
                outcome => return outcome,
            }
        }
    }

    async fn attempt(&self, endpoint: &Endpoint, id: &Identity) -> Result<(), Failure> {
        let mut child = endpoint.get(id).await?;
        if let Some(patch) = change(&child, self.repoint) {
            let tried = endpoint.patch(&child.id, patch.clone(), true).await?;
            if without_references(&tried) != without_references(&child)
                || owners::were_wiped(&child.owners, &tried.owners)
            {
                return Err(Failure::SideEffect);
            }
            if self.dry_run {
                return Ok(());
            }
            self.backup.keep_whole(vec![child.value.clone()]).await.map_err(Failure::Backup)?;
            child = endpoint.patch(&child.id, patch, false).await?;
        }
        if let Some(patch) = hand_back(&child) {
            endpoint.patch(&child.id, patch, self.dry_run).await?;
        }
        Ok(())
    }
}

/// Any write stores an object anew. That is safe only if it goes from the storage version to the storage version.
fn obstacle(crd: &Crd, will_be_migrated: bool) -> Option<Blocker> {
    let (reason, way_out) = if !crd.serves(&crd.storage_version) {
        (
            Reason::DataLoss,
            format!("a write through another version could lose values. Set served: true on {}", crd.storage_version),
        )
    } else if crd.needs_migration() && !will_be_migrated {
        (Reason::NeedsMigration, "migrate that resource first".to_owned())
    } else {
        return None;
    };
    Some(Blocker::new(reason, format!("the ownerReferences of {} were left as they are: {way_out}", crd.name)))
}

fn without_references(object: &Object) -> Value {
    let mut value = object.value.clone();
    value["metadata"]["ownerReferences"].take();
    value
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        Self::Request(error)
    }
}

impl Failure {
    fn of(self, resource: &BuiltIn, id: &Identity) -> Blocker {
        let cause = match self {
            Self::Request(error) => error.into(),
            Self::Backup(cause) => cause,
            Self::SideEffect => {
                Blocker::new(Reason::AdmissionMutates, "a dry run shows that the write would change more than that")
            }
        };
        Blocker::new(
            cause.reason,
            format!("the ownerReferences of {} {id} were not repaired: {cause}", resource.name()),
        )
    }
}
