//! The CRDs that have left the release, and that its installer will therefore delete.

use std::collections::BTreeSet;

use super::live_crds::{LiveCrd, LiveCrds};
use crate::api::Reason;
use crate::check::facts::{Fact, Gap, Objects, Partial, RemovedCrd};
use crate::check::options::CheckOptions;
use crate::model::{InstallerMarks, Method, Obstacle, ReleaseOwner, StoredRelease};
use crate::release::{ChartPart, Deployment, Release, ReleaseCrd};

/// The CRDs that one installer counts as the release's. It deletes each one that the next release lacks.
pub struct InstalledSet {
    /// `None` where only the former release's files are known.
    pub owner: Option<ReleaseOwner>,
    is_helm: bool,
    crds: BTreeSet<String>,
}

impl InstalledSet {
    fn spares(&self, marks: &InstallerMarks) -> bool {
        match &self.owner {
            Some(owner) => marks.is_kept_from(owner),
            None if self.is_helm => marks.is_kept_from_helm(),
            None => marks.is_kept_from_pruning(),
        }
    }
}

/// The objects of the removed CRDs are left for the caller to count.
pub fn removed(installed: &[InstalledSet], release: &Release, live: &LiveCrds) -> Vec<RemovedCrd> {
    let mut removed = Vec::new();
    for (name, crd) in live {
        let part = part_of(release, name);
        let deletes = |set: &&InstalledSet| {
            let has_left = part.is_none_or(|part| set.is_helm && !is_in_manifest(part));
            has_left && set.crds.contains(name) && !set.spares(&crd.marks)
        };
        removed.extend(installed.iter().filter(deletes).map(|set| RemovedCrd {
            name: name.clone(),
            owner: set.owner.clone(),
            marks: crd.marks.clone(),
            is_in_crds_folder: part.is_some(),
            objects: Ok(Objects::default()),
            is_by_deployer: false,
            place: None,
        }));
    }
    removed
}

/// The same for what the release's HelmReleases and the like install. Each deletes what it no longer renders.
pub fn removed_by_deployers(release: &Release, live: &LiveCrds, stored: &[StoredRelease]) -> Vec<RemovedCrd> {
    let mut removed = Vec::new();
    for Deployment { deployer, place, crds, former_crds } in &release.rendering.deployments {
        let owner = &deployer.owner;
        let installed = former_crds.clone().unwrap_or_else(|| members(owner, true, live, stored));
        for name in installed.difference(crds).filter(|_| deployer.prunes) {
            let Some(crd) = live.get(name).filter(|crd| !crd.marks.is_kept_from(owner)) else { continue };
            let origin = release.crds.get(name).and_then(ReleaseCrd::origin);
            // Flux and Argo CD spare what another of their own takes over. Helm does not.
            if origin.is_none() || deployer.is_helm() {
                removed.push(RemovedCrd {
                    name: name.clone(),
                    owner: Some(owner.clone()),
                    marks: crd.marks.clone(),
                    is_in_crds_folder: origin.is_some_and(|origin| origin.deployer.as_ref() == Some(deployer)),
                    objects: Ok(Objects::default()),
                    is_by_deployer: true,
                    place: place.clone(),
                });
            }
        }
    }
    removed
}

/// Helm goes by its stored manifest. Where that cannot be read, its annotations tell the same.
fn members(owner: &ReleaseOwner, prunes: bool, live: &LiveCrds, stored: &[StoredRelease]) -> BTreeSet<String> {
    let marked = live.iter().filter(|(_, crd)| crd.marks.owners(prunes).contains(owner));
    match stored.iter().find(|stored| stored.owner() == *owner) {
        Some(stored) => stored.crds.keys().cloned().collect(),
        None => marked.map(|(name, _)| name.clone()).collect(),
    }
}

/// A CRD is missing from a release only if the input is all of it.
pub fn is_whole(release: &Release, options: &CheckOptions) -> bool {
    options.prunes || options.is_chart || options.helm_release.is_some() || !release.charts.is_empty()
}

/// As a cluster tells.
pub fn by_marks(
    release: &Release,
    options: &CheckOptions,
    live: &LiveCrds,
    stored: &Partial<StoredRelease>,
) -> Fact<Vec<InstalledSet>> {
    let set = |owner: ReleaseOwner| {
        let crds = members(&owner, options.prunes, live, &stored.found);
        InstalledSet { is_helm: matches!(owner, ReleaseOwner::Helm { .. }), owner: Some(owner), crds }
    };
    Ok(owners(release, options, live, stored)?.into_iter().map(set).collect())
}

/// As the former release tells. Its files carry no installer's marks, but all of them were installed.
pub fn by_files(former: &Release, release: &Release, options: &CheckOptions) -> Vec<InstalledSet> {
    let (mut sets, given) = (Vec::new(), || former.given_crds().map(|(name, _)| name));
    if options.prunes {
        sets.push(InstalledSet { owner: None, is_helm: false, crds: given().cloned().collect() });
    }
    if !options.prunes || (!release.charts.is_empty() && matches!(options.method, None | Some(Method::Helm))) {
        // With `--prune`, the set above answers for a CRD that is gone altogether.
        let is_helms = |name: &&String| {
            part_of(former, name).is_some_and(is_in_manifest) && (!options.prunes || release.crds.contains_key(*name))
        };
        sets.push(InstalledSet { owner: None, is_helm: true, crds: given().filter(is_helms).cloned().collect() });
    }
    sets
}

fn part_of(release: &Release, crd: &str) -> Option<ChartPart> {
    Some(release.crds.get(crd)?.origin()?.part)
}

/// Whether Helm will count the CRD among the release's objects.
fn is_in_manifest(part: ChartPart) -> bool {
    matches!(part, ChartPart::Template | ChartPart::Unknown)
}

/// The installed releases that the input replaces.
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
    for (name, entry) in release.given_crds() {
        let ReleaseCrd::Document { origin, marks, .. } = entry else { continue };
        // The input's own marks tell only where none of its CRDs is installed. What a chart has in crds/ may be another's.
        let owners = live.get(name).map_or(marks, |live| &live.marks).owners(options.prunes);
        marked.extend(owners.into_iter().filter(|owner| !is_helm(owner) || is_in_manifest(origin.part)));
    }
    let (mut helm, mut others): (BTreeSet<_>, BTreeSet<_>) = marked.into_iter().partition(is_helm);
    if let Some(named) = &options.helm_release {
        let (namespace, name) = named.clone();
        let found = stored.found.iter().find(|stored| stored.is_named(named));
        helm = BTreeSet::from([found.map_or(ReleaseOwner::Helm { namespace, name }, StoredRelease::owner)]);
    } else if helm.is_empty() {
        helm.extend(
            stored.found.iter().filter(|stored| release.charts.contains(&stored.chart)).map(StoredRelease::owner),
        );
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
        stored.gap.clone().or_else(|| Some(Gap::Failed(Obstacle::new(Reason::NoMatch, message))))
    } else {
        stored.gap.clone().or(others.any(is_helms).then_some(Gap::NoOwner))
    }
}
