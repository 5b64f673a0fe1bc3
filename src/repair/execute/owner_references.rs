use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use serde_json::Value;

use super::edit::FreshCrd;
use crate::api::Reason;
use crate::cluster::{Endpoint, kinds};
use crate::migrate::save::Store;
use crate::migrate::{Engine, each_object};
use crate::model::object::owners;
use crate::model::object::references::{change, hand_back, owners_of};
use crate::model::{ApiError, BuiltIn, Crd, ErrorKind, Identity, Object, Obstacle, Repoint};

const AT_ONCE: usize = 16;
const MOST_CONFLICTS: usize = 10;

pub struct OwnerReferenceRepair<'a> {
    pub engine: &'a Engine,
    pub repoint: &'a Repoint,
    pub backup: &'a Store,
    pub dry_run: bool,
}

/// Why one child is not repaired.
enum ChildError {
    Request(ApiError),
    SideEffect,
    Backup(Obstacle),
}

impl OwnerReferenceRepair<'_> {
    /// Repairs every child that it can, and then fails with the first that it could not. The CRDs in `migrated` will be so
    /// by the time of the real run.
    pub async fn run(&self, names: &BTreeSet<String>, migrated: &BTreeSet<&str>) -> Result<(), Obstacle> {
        let crds = self.engine.catalog.all();
        let all =
            kinds::resources(&self.engine.cluster, &Vec::from_iter(crds.iter().map(|crd| &**crd)), |_| true).await?;
        let mut outcome = Ok(());
        for resource in all.resources.iter().filter(|resource| names.contains(&resource.name())) {
            let name = resource.name();
            if crds.iter().any(|crd| crd.name == name) {
                let crd = FreshCrd::require(&self.engine.cluster, &name).await?.crd;
                if let Some(obstacle) = obstacle(&crd, migrated.contains(&*name)) {
                    outcome = outcome.and(Err(obstacle));
                    continue;
                }
            }
            outcome = outcome.and(self.resource(resource).await);
        }
        outcome
    }

    async fn resource(&self, resource: &BuiltIn) -> Result<(), Obstacle> {
        let endpoint = Endpoint::built_in(&self.engine.cluster, resource);
        let owner = (self.repoint.api_version(&self.repoint.from), self.repoint.kind.clone());
        let mut children = Vec::new();
        let collect = |object: Object| children.extend(owners_of(&object).contains(&owner).then_some(object.id));
        each_object(&self.engine.cluster, &[endpoint.metadata()], collect).await?;
        let repairs = stream::iter(&children)
            .map(async |id| self.child(&endpoint, id).await.map_err(|failure| failure.of(resource, id)));
        repairs.buffer_unordered(AT_ONCE).fold(Ok(()), async |first, next| first.and(next)).await
    }

    async fn child(&self, endpoint: &Endpoint, id: &Identity) -> Result<(), ChildError> {
        let mut conflicts = 0;
        loop {
            match self.attempt(endpoint, id).await {
                Err(ChildError::Request(error)) if error.kind == ErrorKind::Conflict && conflicts < MOST_CONFLICTS => {
                    conflicts += 1
                }
                Err(ChildError::Request(ApiError { kind: ErrorKind::NotFound(_), .. })) => return Ok(()),
                outcome => return outcome,
            }
        }
    }

    async fn attempt(&self, endpoint: &Endpoint, id: &Identity) -> Result<(), ChildError> {
        let mut child = endpoint.get(id).await?;
        if let Some(patch) = change(&child, self.repoint) {
            let tried = endpoint.patch(&child.id, patch.clone(), true).await?;
            if without_references(&tried) != without_references(&child)
                || owners::were_wiped(&child.owners, &tried.owners)
            {
                return Err(ChildError::SideEffect);
            }
            if self.dry_run {
                return Ok(());
            }
            self.backup.keep_whole(vec![child.value.clone()]).await.map_err(ChildError::Backup)?;
            child = endpoint.patch(&child.id, patch, false).await?;
        }
        if let Some(patch) = hand_back(&child) {
            endpoint.patch(&child.id, patch, self.dry_run).await?;
        }
        Ok(())
    }
}

/// Any write stores an object anew. That is safe only if it goes from the storage version to the storage version.
fn obstacle(crd: &Crd, will_be_migrated: bool) -> Option<Obstacle> {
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
    Some(Obstacle::new(reason, format!("the ownerReferences of {} were left as they are: {way_out}", crd.name)))
}

fn without_references(object: &Object) -> Value {
    let mut value = object.value.clone();
    value["metadata"]["ownerReferences"].take();
    value
}

impl From<ApiError> for ChildError {
    fn from(error: ApiError) -> Self {
        Self::Request(error)
    }
}

impl ChildError {
    fn of(self, resource: &BuiltIn, id: &Identity) -> Obstacle {
        let cause = match self {
            Self::Request(error) => error.into(),
            Self::Backup(cause) => cause,
            Self::SideEffect => {
                Obstacle::new(Reason::AdmissionMutates, "a dry run shows that the write would change more than that")
            }
        };
        Obstacle::new(
            cause.reason,
            format!("the ownerReferences of {} {id} were not repaired: {cause}", resource.name()),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Definition;
    use crate::survey::testing::widgets;

    #[test]
    fn a_child_is_written_only_from_its_storage_version_to_its_storage_version() {
        for (versions, stored, will_be_migrated, expected) in [
            ("v1alpha1 v1*", "v1", false, None),
            ("v1alpha1 v1*", "v1alpha1 v1", false, Some(Reason::NeedsMigration)),
            ("v1alpha1 v1*", "v1alpha1 v1", true, None),
            ("v1alpha1 v1*!", "v1", true, Some(Reason::DataLoss)),
        ] {
            let crd = Definition::from_value(&widgets(versions).storing(stored).0).unwrap().crd;
            assert_eq!(obstacle(&crd, will_be_migrated).map(|found| found.reason), expected, "{versions}, {stored}");
        }
    }
}
