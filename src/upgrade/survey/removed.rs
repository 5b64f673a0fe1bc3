//! The CRDs that have left the release, and that its installer will therefore delete.

use std::collections::BTreeSet;

use super::crds::{LiveCrd, LiveCrds};
use super::helm::{self, StoredRelease};
use super::{Survey, manifests, objects};
use crate::api::Reason;
use crate::model::remedy::Blocker;
use crate::upgrade::facts::{Fact, Gap, Objects, Partial, RemovedCrd};
use crate::upgrade::installer::Method;
use crate::upgrade::membership::ReleaseOwner;
use crate::upgrade::release::{Part, ReleaseCrd};
use crate::upgrade::{CheckOptions, Release};

pub struct Members {
    /// Whose objects the input replaces.
    pub owners: BTreeSet<ReleaseOwner>,
    pub removed: Fact<Vec<RemovedCrd>>,
}

pub async fn survey(survey: &Survey<'_>) -> Result<Members, Blocker> {
    let Survey { cluster, release, options, live, .. } = survey;
    let none = Partial::default();
    let has_helm_crds = live.values().any(|live| live.marks.helm_release().is_some());
    let needs_records = is_whole(release, options) && (has_helm_crds || options.helm_release.is_some());
    let stored = if needs_records { survey.helm_releases().await } else { &none };
    if let Some(named) = &options.helm_release
        && stored.gap.is_none()
        && !stored.found.iter().any(|stored| stored.is_named(named))
    {
        return Err(helm::no_such_release(&named.0, &named.1));
    }
    let mut members = members(release, options, live, stored);
    for crd in members.removed.iter_mut().flatten() {
        if let Some(live) = live.get(&crd.name) {
            crd.objects = objects::count(cluster, &live.crd).await?;
            // What the release itself creates would go with the CRD too.
            if let Some(objects) = crd.objects.as_mut().ok().filter(|objects| objects.count == 0) {
                manifests::of_kind(release, &live.crd).for_each(|document| objects.add(document));
            }
        }
    }
    Ok(members)
}

/// A CRD is missing from a release only if the input is all of it.
pub fn is_whole(release: &Release, options: &CheckOptions) -> bool {
    options.prunes || options.is_chart || options.helm_release.is_some() || !release.charts.is_empty()
}

/// The objects of the removed CRDs are left for the caller to count.
pub fn members(release: &Release, options: &CheckOptions, live: &LiveCrds, stored: &Partial<StoredRelease>) -> Members {
    let owners = match owners(release, options, live, stored) {
        Ok(owners) => owners,
        Err(gap) => return Members { owners: BTreeSet::new(), removed: Err(gap) },
    };
    let mut removed = Vec::new();
    for (name, crd) in live {
        let part = release.crds.get(name).and_then(ReleaseCrd::origin).map(|origin| origin.part);
        let deletes = |owner: &&ReleaseOwner| {
            let is_helm = matches!(owner, ReleaseOwner::Helm { .. });
            let has_left = part.is_none_or(|part| is_helm && !is_in_manifest(part));
            has_left && was_member(crd, owner, options, stored) && !crd.marks.is_kept_from(owner)
        };
        removed.extend(owners.iter().filter(deletes).map(|owner| RemovedCrd {
            name: name.clone(),
            owner: Some(owner.clone()),
            marks: crd.marks.clone(),
            is_in_crds_folder: part.is_some(),
            objects: Ok(Objects::default()),
        }));
    }
    Members { owners, removed: Ok(removed) }
}

/// Whether Helm will count the CRD among the release's objects.
pub fn is_in_manifest(part: Part) -> bool {
    matches!(part, Part::Template | Part::Unknown)
}

/// Helm goes by its stored manifest. Where that cannot be read, its annotations tell the same.
fn was_member(crd: &LiveCrd, owner: &ReleaseOwner, options: &CheckOptions, stored: &Partial<StoredRelease>) -> bool {
    match stored.found.iter().find(|stored| owner_of(stored) == *owner) {
        Some(stored) => stored.crds.contains_key(&crd.crd.name),
        None => crd.marks.owners(options.prunes).contains(owner),
    }
}

fn owner_of(stored: &StoredRelease) -> ReleaseOwner {
    ReleaseOwner::Helm { namespace: stored.namespace.clone(), name: stored.location.name.clone() }
}

fn owners(
    release: &Release,
    options: &CheckOptions,
    live: &LiveCrds,
    stored: &Partial<StoredRelease>,
) -> Fact<BTreeSet<ReleaseOwner>> {
    if release.is_retirement {
        return Err(Gap::NoRelease);
    }
    if !is_whole(release, options) {
        return Err(Gap::PartialRelease);
    }
    let is_helm = |owner: &ReleaseOwner| matches!(owner, ReleaseOwner::Helm { .. });
    let mut marked = BTreeSet::new();
    for (name, entry) in &release.crds {
        let ReleaseCrd::Document { origin, marks, .. } = entry else { continue };
        // The input's own marks tell only where none of its CRDs is installed. What a chart has in crds/ may be another's.
        let owners = live.get(name).map_or(marks, |live| &live.marks).owners(options.prunes);
        marked.extend(owners.into_iter().filter(|owner| !is_helm(owner) || is_in_manifest(origin.part)));
    }
    let (mut helm, mut others): (BTreeSet<_>, BTreeSet<_>) = marked.into_iter().partition(is_helm);
    if let Some(named) = &options.helm_release {
        let (namespace, name) = named.clone();
        let found = stored.found.iter().find(|stored| stored.is_named(named));
        helm = BTreeSet::from([found.map_or(ReleaseOwner::Helm { namespace, name }, owner_of)]);
    } else if helm.is_empty() {
        helm.extend(stored.found.iter().filter(|stored| release.charts.contains(&stored.chart)).map(owner_of));
    }
    if options.method.is_some_and(|method| method != Method::Helm) && options.helm_release.is_none() {
        helm.clear();
    }
    // A rendered chart may be one of many things that Flux or Argo CD applies together. Only the user knows.
    if !options.prunes && !others.is_empty() {
        if helm.is_empty() {
            return Err(Gap::PartialRelease);
        }
        others.clear();
    }
    let owners: BTreeSet<_> = helm.into_iter().chain(others).collect();
    if owners.is_empty() { no_owner(release, options, live, stored).map_or(Ok(owners), Err) } else { Ok(owners) }
}

/// With no owner found, it may be a first install. That is certain only if the cluster has no CRD that could have left.
fn no_owner(
    release: &Release,
    options: &CheckOptions,
    live: &LiveCrds,
    stored: &Partial<StoredRelease>,
) -> Option<Gap> {
    let is_helms = |live: &LiveCrd| live.marks.helm_release().is_some();
    let mut others = live.iter().filter(|(name, _)| !release.crds.contains_key(*name)).map(|(_, live)| live);
    if options.prunes {
        others.next().map(|_| Gap::NoOwner)
    } else if options.method.is_some_and(|method| method != Method::Helm) {
        None
    } else if release.crds.keys().filter_map(|name| live.get(name)).any(is_helms) {
        let message = "it is not clear which Helm release this is. Name it with --release NAMESPACE/NAME";
        // Helm's records might have told, by the chart's name.
        stored.gap.clone().or_else(|| Some(Gap::Failed(Blocker::new(Reason::NoMatch, message))))
    } else {
        stored.gap.clone().or(others.any(is_helms).then_some(Gap::NoOwner))
    }
}
