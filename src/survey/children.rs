//! The objects whose `ownerReferences` name a version that goes. A child can be of any kind, so this reads the metadata of
//! everything.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::{StreamExt, stream};

use super::failure::{gap, may_lack_secrets};
use super::sample;
use crate::api::Reason;
use crate::check::{Children, Facts, Gap, ObjectName, Objects, Partial};
use crate::cluster::{Cluster, Endpoint, kinds};
use crate::migrate::each_object;
use crate::model::object::references;
use crate::model::{BuiltIn, Crd, ErrorKind, Object, Obstacle, text};

/// Resources that are listed at once.
const AT_ONCE: usize = 8;
/// For one page through a conversion webhook, which may hang on any one object.
const WEBHOOK_PATIENCE: Duration = Duration::from_secs(15);

/// Where children are looked for.
pub struct Reach<'a> {
    pub has_group: &'a dyn Fn(&str) -> bool,
    /// The CRDs that were just seen to have no objects.
    pub empty: BTreeSet<&'a str>,
}

impl Reach<'_> {
    pub fn everything() -> Self {
        Self { has_group: &|_| true, empty: BTreeSet::new() }
    }
}

pub async fn survey(
    cluster: &Cluster,
    live: &[&Crd],
    facts: &Facts,
    reach: &Reach<'_>,
) -> Result<Partial<Children>, Obstacle> {
    let owners: Vec<_> = facts.crds.iter().filter(|crd| crd.may_have_stale_children(&facts.options)).collect();
    if owners.is_empty() {
        return Ok(Partial::default());
    }
    let all = match kinds::resources(cluster, live, reach.has_group).await {
        Ok(all) => all,
        Err(error) => return Ok(Partial::unknown(gap(error)?)),
    };

    let by_owner = RefCell::new(BTreeMap::new());
    let scan = async |resource: &BuiltIn| {
        let visit = |object: Object| {
            for owner in BTreeSet::from_iter(references::owners_of(&object)) {
                let stale =
                    owners.iter().find_map(|crd| Some((crd.name(), crd.stale_version(&owner, &facts.options)?)));
                if let Some((crd, version)) = stale {
                    let mut by_owner = by_owner.borrow_mut();
                    let children = by_owner.entry(owner.clone()).or_insert_with(|| Children {
                        crd: crd.to_owned(),
                        version: version.to_owned(),
                        objects: Objects::default(),
                        resources: BTreeSet::new(),
                    });
                    children
                        .objects
                        .add(ObjectName { resource: Some(resource.name()), ..ObjectName::from(&object.id) });
                    children.resources.insert(resource.name());
                }
            }
        };
        let name = resource.name();
        let crd = live.iter().find(|crd| crd.name == name && sample::may_convert(crd, &resource.version));
        let cluster = &cluster.impatient(crd.map_or(Duration::MAX, |_| WEBHOOK_PATIENCE));
        let endpoints = [Endpoint::built_in(cluster, resource).metadata()];
        let webhook_hangs = async { Some(sample::webhook_hangs(cluster, crd?, &resource.version).await) };
        let scanned = tokio::select! {
            scanned = each_object(cluster, &endpoints, visit) => scanned,
            Some(error) = webhook_hangs => Err(error),
        };
        // A resource that has just been removed has no children either.
        scanned.err().filter(|error| error.kind != ErrorKind::NotServed).map(|error| (resource.name(), error))
    };
    let may_have_children =
        |resource: &&BuiltIn| resource.names.plural != "events" && !reach.empty.contains(&*resource.name());
    let scans = stream::iter(all.resources.iter().filter(may_have_children)).map(scan);
    let errors: Vec<_> = scans.buffered(AT_ONCE).filter_map(std::future::ready).collect().await;
    let (skipped, failures): (Vec<_>, Vec<_>) = errors.into_iter().partition(|(name, error)| {
        matches!(name.as_str(), "secrets" | "configmaps") && may_lack_secrets(error, &facts.options)
    });
    let is_refused = all.unreadable.is_empty() && failures.iter().all(|(_, error)| error.kind == ErrorKind::Forbidden);
    let reason = if is_refused { Reason::Forbidden } else { Reason::RequestFailed };
    let failures = failures.into_iter().map(|(name, error)| (name, error.without_values(None)));
    let silent = all.unreadable.into_iter().map(|group| (format!("the API {group}"), "it does not answer".to_owned()));
    let failures: Vec<_> = failures.chain(silent).collect();

    let gap = failures.first().map(|(_, said)| {
        let resources = text::list(failures.iter().map(|(name, _)| name), 5);
        Gap::Failed(Obstacle::new(reason, format!("{resources} cannot be listed: {said}")))
    });
    let gap = gap.or((!skipped.is_empty()).then_some(Gap::MayNotReadSecrets));
    let misses_group =
        ["", "apps", "batch"].into_iter().chain(live.iter().map(|crd| &*crd.group)).any(|it| !(reach.has_group)(it));
    let gap = gap.or(misses_group.then_some(Gap::OutOfScope));
    Ok(Partial { found: by_owner.into_inner().into_values().collect(), gap })
}
