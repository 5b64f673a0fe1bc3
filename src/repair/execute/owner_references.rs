use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use serde_json::Value;

use super::controller_revision;
use super::edit::FreshCrd;
use crate::api::{PRODUCT, Reason};
use crate::check::compare::change::unreadable;
use crate::cluster::{Endpoint, kinds};
use crate::migrate::save::Store;
use crate::migrate::{Engine, each_object};
use crate::model::migration::route;
use crate::model::object::owners;
use crate::model::object::references::{change, hand_back, owners_of};
use crate::model::text::shell_word;
use crate::model::{ApiError, BuiltIn, Crd, Definition, ErrorKind, Identity, Object, Obstacle, Repoint};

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
            let mut definition = None;
            if crds.iter().any(|crd| crd.name == name) {
                let FreshCrd { crd, value, .. } = FreshCrd::require(&self.engine.cluster, &name).await?;
                if let Some(obstacle) = obstacle(&crd, migrated.contains(&*name), &self.engine.cluster.flags()) {
                    outcome = outcome.and(Err(obstacle));
                    continue;
                }
                definition = Some(Definition::from_value(&value).map_err(unreadable)?);
            }
            outcome = outcome.and(self.resource(resource, definition.as_ref()).await);
        }
        outcome
    }

    async fn resource(&self, resource: &BuiltIn, crd: Option<&Definition>) -> Result<(), Obstacle> {
        let endpoint = Endpoint::built_in(&self.engine.cluster, resource);
        let owner = (self.repoint.api_version(&self.repoint.from), self.repoint.kind.clone());
        let mut children = Vec::new();
        let collect = |object: Object| children.extend(owners_of(&object).contains(&owner).then_some(object.id));
        each_object(&self.engine.cluster, &[endpoint.metadata()], collect).await?;
        let repairs = stream::iter(&children)
            .map(async |id| self.child(&endpoint, crd, id).await.map_err(|failure| failure.of(resource, id)));
        repairs.buffer_unordered(AT_ONCE).fold(Ok(()), async |first, next| first.and(next)).await
    }

    async fn child(&self, endpoint: &Endpoint, crd: Option<&Definition>, id: &Identity) -> Result<(), ChildError> {
        let mut conflicts = 0;
        loop {
            match self.attempt(endpoint, crd, id).await {
                Err(ChildError::Request(error)) if error.kind == ErrorKind::Conflict && conflicts < MOST_CONFLICTS => {
                    conflicts += 1
                }
                Err(ChildError::Request(ApiError { kind: ErrorKind::NotFound(_), .. })) => return Ok(()),
                outcome => return outcome,
            }
        }
    }

    async fn attempt(&self, endpoint: &Endpoint, crd: Option<&Definition>, id: &Identity) -> Result<(), ChildError> {
        let mut child = endpoint.get(id).await?;
        if let Some(patch) = self.harmless_change(endpoint, crd, &child).await? {
            if self.dry_run {
                return Ok(());
            }
            self.backup.keep_whole(vec![child.value.clone()]).await.map_err(ChildError::Backup)?;
            child = write(endpoint, &child, &patch, false).await?;
        }
        if let Some(patch) = hand_back(&child) {
            write(endpoint, &child, &patch, self.dry_run).await?;
        }
        Ok(())
    }

    /// The first patch, if one is needed, once a dry run has shown that it changes nothing else.
    async fn harmless_change(
        &self,
        endpoint: &Endpoint,
        crd: Option<&Definition>,
        child: &Object,
    ) -> Result<Option<Value>, ChildError> {
        // A write wipes field owners that name an old version of the child's own kind, unless it relabels them too.
        let relabelled = crd.and_then(|definition| {
            let labels = route::labels(&definition.crd, &BTreeSet::new());
            let owners = labels.relabel(&child.owners, definition.storage_schema())?.owners;
            Some(Object { owners, ..child.clone() })
        });
        for start in [child].into_iter().chain(&relabelled) {
            let Some(patch) = change(start, self.repoint) else { return Ok(None) };
            let tried = write(endpoint, child, &patch, true).await?;
            if without_references(&tried) == without_references(child)
                && !owners::were_wiped(&start.owners, &tried.owners)
            {
                return Ok(Some(patch));
            }
        }
        Err(ChildError::SideEffect)
    }
}

async fn write(endpoint: &Endpoint, child: &Object, patch: &Value, dry_run: bool) -> Result<Object, ApiError> {
    match endpoint.patch(&child.id, patch.clone(), dry_run).await {
        Err(error) if error.kind == ErrorKind::Invalid && controller_revision::is_one(child) => {
            controller_revision::replace(endpoint, child, patch, dry_run).await
        }
        outcome => outcome,
    }
}

/// Any write stores an object anew. That is safe only if it goes from the storage version to the storage version.
fn obstacle(crd: &Crd, will_be_migrated: bool, cluster_flags: &str) -> Option<Obstacle> {
    let (reason, way_out) = if !crd.serves(&crd.storage_version) {
        (
            Reason::DataLoss,
            format!("a write through another version could lose values. Set served: true on {}", crd.storage_version),
        )
    } else if crd.needs_migration() && !will_be_migrated {
        let migrate = format!("{PRODUCT} migrate {}{cluster_flags}", shell_word(&crd.name));
        (Reason::NeedsMigration, format!("migrate that resource first, with `{migrate}`"))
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
            Self::SideEffect => Obstacle::new(
                Reason::AdmissionMutates,
                "a dry run shows that the write would change more than that. Have mutating admission leave the \
                 object alone, or edit the reference yourself",
            ),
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
            assert_eq!(
                obstacle(&crd, will_be_migrated, "").map(|found| found.reason),
                expected,
                "{versions}, {stored}"
            );
        }
    }
}
