//! The CRDs that a cluster has, and the names that they hold.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use crate::check::facts::{Collision, CrdFacts, NewCrd};
use crate::model::crd::Names;
use crate::model::{Crd, InstallerMarks};
use crate::release::PackedJson;

pub type LiveCrds = BTreeMap<String, LiveCrd>;

pub struct LiveCrd {
    pub crd: Crd,
    pub marks: InstallerMarks,
    /// Only if the release holds this CRD, or objects of its kind.
    pub json: Option<PackedJson>,
    /// Where files stand for the cluster, the one that `convert` could read this CRD from.
    pub file: Option<String>,
}

impl LiveCrd {
    pub fn parse(json: &str) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct WithMarks {
            metadata: InstallerMarks,
        }
        let WithMarks { metadata } = serde_json::from_str(json)?;
        Ok(Self { crd: Crd::parse(json.as_bytes())?, marks: metadata.without_last_applied(), json: None, file: None })
    }
}

/// The server accepts a CRD whose names another of its group holds, and then never serves it. One that is served already
/// stays so.
pub fn find_collisions(live: &LiveCrds, crds: &mut [CrdFacts], new_crds: &mut [NewCrd]) {
    let next = |name: &str| crds.iter().find(|crd| crd.name() == name).map(|crd| &crd.next);
    let established = live.values().map(|live| &live.crd).filter(|crd| crd.is_established());
    let mut holders: Vec<Crd> = established.map(|crd| next(&crd.name).unwrap_or(crd).clone()).collect();
    let waiting = crds.iter_mut().filter(|crd| !crd.now.is_established()).map(|crd| (&crd.next, &mut crd.collision));
    for (crd, collision) in waiting.chain(new_crds.iter_mut().map(|crd| (&crd.next, &mut crd.collision))) {
        *collision = holders.iter().filter(|other| other.group == crd.group).find_map(|other| {
            let names: BTreeSet<_> = held(&crd.names).intersection(&held(&other.names)).cloned().collect();
            (!names.is_empty()).then(|| Collision { other: other.name.clone(), names })
        });
        holders.extend(collision.is_none().then(|| crd.clone()));
    }
}

fn held(names: &Names) -> BTreeSet<String> {
    let singular = if names.singular.is_empty() { names.kind.to_lowercase() } else { names.singular.clone() };
    let own = [names.plural.clone(), singular, names.kind.clone(), format!("{}List", names.kind)];
    own.into_iter().chain(names.short_names.clone()).collect()
}
