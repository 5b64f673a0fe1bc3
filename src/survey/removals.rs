//! Which versions could be removed from their CRDs today.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::children::{self, Reach};
use super::helm::HelmReleases;
use super::{admission, clients};
use crate::check::removal::{self, Removal};
use crate::check::{CheckOptions, CrdFacts, Dependents, Facts, Gap, Partial};
use crate::cluster::{Cluster, Servers};
use crate::migrate::OwnerUsage;
use crate::model::{Crd, Obstacle};
use crate::release::{Release, Retirement};

/// For each version of one CRD but its storage version.
pub type Removals = BTreeMap<String, Removal>;

pub struct RemovalSurvey<'a> {
    pub cluster: &'a Cluster,
    pub servers: &'a Servers,
    pub all_crds: &'a [&'a Crd],
    /// The API groups whose objects may be read.
    pub has_group: &'a dyn Fn(&str) -> bool,
}

impl RemovalSurvey<'_> {
    /// Takes each CRD with the scan of its objects, and answers in the same order. The rest of the cluster is read only if
    /// some version is held by none of its CRD's own objects.
    pub async fn run(&self, scans: &[(&Crd, &Result<OwnerUsage, Obstacle>)]) -> Result<Vec<Removals>, Obstacle> {
        let mut all: Vec<_> = scans.iter().map(|(crd, usage)| held_by_objects(crd, usage)).collect();
        let mut open = Vec::new();
        for ((crd, _), held) in scans.iter().zip(&all) {
            let names = crd.other_versions().map(|version| version.name.clone());
            let versions: BTreeSet<_> = names.filter(|name| !held.contains_key(name)).collect();
            open.extend((!versions.is_empty()).then(|| removal::retiring(crd, versions)));
        }
        if open.is_empty() {
            return Ok(all);
        }
        let empty = scans.iter().filter(|(_, usage)| usage.as_ref().is_ok_and(|usage| usage.objects == 0));
        let dependents = self.dependents(open, empty.map(|(crd, _)| crd.name.as_str()).collect()).await?;
        let now = self.cluster.server_time().unwrap_or_else(Timestamp::now);
        for ((crd, _), removals) in scans.iter().zip(&mut all) {
            for version in crd.other_versions().map(|version| &version.name) {
                removals
                    .entry(version.clone())
                    .or_insert_with(|| Removal::by_dependents(crd, version, &dependents, now));
            }
        }
        Ok(all)
    }

    async fn dependents(&self, crds: Vec<CrdFacts>, empty: BTreeSet<&str>) -> Result<Dependents, Obstacle> {
        let retirement =
            |crd: &CrdFacts| (crd.now.name.clone(), Retirement { versions: crd.leaving.clone(), is_named: false });
        let (release, options) = (Release::retiring(crds.iter().map(retirement)), CheckOptions::default());
        let (facts, reach) = (Facts::of_crds(crds, &options, None), Reach { has_group: self.has_group, empty });
        let helm_uses = if (self.has_group)("") {
            HelmReleases::new(self.cluster, &release, &options).uses(&facts.crds).await?
        } else {
            Partial::unknown(Gap::OutOfScope)
        };
        Ok(Dependents {
            watchers: clients::survey(self.servers, &facts.crds).await?,
            children: children::survey(self.cluster, self.all_crds, &facts, &reach).await?,
            admission: admission::survey(self.cluster, &release, &facts).await?,
            helm_uses,
        })
    }
}

fn held_by_objects(crd: &Crd, usage: &Result<OwnerUsage, Obstacle>) -> Removals {
    let held = |version: &str| {
        Removal::of_stored(crd, version).or_else(|| match usage {
            Ok(usage) => usage.stale.of(version).map(|stale| Removal::held_by(stale.obstacle(version))),
            Err(cause) => Some(Removal::held_by(cause.clone())),
        })
    };
    crd.other_versions().filter_map(|version| Some((version.name.clone(), held(&version.name)?))).collect()
}
