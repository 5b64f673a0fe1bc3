//! Which versions the `managedFields` of a CRD's objects name. This only reads.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering};

use super::inspect::{each_metadata, each_object};
use crate::cluster::{Cluster, Endpoint, crds};
use crate::model::{Crd, Definition, MixedOwnerCheck, MixedOwners, Object, Obstacle, StaleObjects, remedy};

#[derive(Default)]
pub struct OwnerUsage {
    pub objects: u64,
    /// For every version but the storage version, and for those that were asked about.
    pub stale: StaleObjects,
    pub mixed: MixedOwners,
    /// Whether every object can be read at the storage version.
    pub converts: bool,
}

/// Reads whole objects only if their metadata leaves a doubt. `seen` counts them as they come.
pub async fn owner_usage(
    cluster: &Cluster,
    crd: &Crd,
    retire: &BTreeSet<String>,
    seen: &AtomicU64,
) -> Result<OwnerUsage, Obstacle> {
    let (mut usage, mut has_two_versions) = (OwnerUsage::default(), false);
    let visit = |Object { id, owners, .. }| {
        seen.fetch_add(1, Ordering::Relaxed);
        usage.objects += 1;
        let old =
            owners.iter().filter(|owner| owner.version() != crd.storage_version || retire.contains(owner.version()));
        usage.stale.record(&id, old);
        has_two_versions |= owners.windows(2).any(|pair| pair[0].api_version != pair[1].api_version);
    };
    usage.converts = each_metadata(cluster, crd, visit).await?;
    // A migration that is due relabels every entry anyway.
    if has_two_versions
        && crd.webhook.is_none()
        && !crd.needs_migration()
        && let Some(live) = crds::read(cluster, crds::one(&crd.name)).await?
        && let Some(check) = MixedOwnerCheck::new(crd, &live.parse(Definition::parse)?)
    {
        usage.mixed = mixed_owners(cluster, crd, &check).await?;
    }
    Ok(usage)
}

pub async fn mixed_owners(cluster: &Cluster, crd: &Crd, check: &MixedOwnerCheck) -> Result<MixedOwners, Obstacle> {
    let version = crd.served().next().ok_or_else(remedy::no_served_version)?;
    let (mut found, endpoints) = (MixedOwners::default(), [Endpoint::custom(cluster, crd, &version.name)]);
    let listed = each_object(cluster, &endpoints, |object| check.visit(&object, &mut found)).await;
    listed.map_err(|error| remedy::for_resource(error, Some(crd)))?;
    Ok(found)
}
