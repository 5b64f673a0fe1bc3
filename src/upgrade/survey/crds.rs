//! The cluster's CRDs, from one list.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use crate::cluster::{Cluster, Pager, crds};
use crate::model::crd::{Crd, Names};
use crate::model::reply::ApiError;
use crate::upgrade::Release;
use crate::upgrade::facts::{Collision, CrdFacts, NewCrd};
use crate::upgrade::membership::Marks;

pub type LiveCrds = BTreeMap<String, LiveCrd>;

pub struct LiveCrd {
    pub crd: Crd,
    pub marks: Marks,
    /// Only if the release holds this CRD, or objects of its kind.
    pub json: Option<Box<str>>,
}

impl LiveCrd {
    pub fn parse(json: &[u8]) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Head {
            metadata: Marks,
        }
        let Head { metadata } = serde_json::from_slice(json)?;
        Ok(Self { crd: Crd::parse(json)?, marks: metadata.without_last_applied(), json: None })
    }
}

pub async fn list(cluster: &Cluster, release: &Release) -> Result<LiveCrds, ApiError> {
    let kinds: BTreeSet<_> =
        release.objects.iter().map(|object| (object.group_version().0, object.kind.as_str())).collect();
    let (mut all, mut pager) = (LiveCrds::new(), Pager::new(cluster, None));
    while let Some(page) = pager.next(&crds::all().unpaced()).await? {
        for (live, json) in page.parsed(LiveCrd::parse).zip(&page.items) {
            let mut live = live?;
            let Crd { name, group, names, .. } = &live.crd;
            if release.crds.contains_key(name) || kinds.contains(&(group, &names.kind)) {
                live.json = Some(json.get().into());
            }
            all.insert(name.clone(), live);
        }
    }
    Ok(all)
}

pub fn is_established(crd: &Crd) -> bool {
    crd.condition("Established").is_some_and(|condition| condition.status == "True")
}

/// The server accepts a CRD whose names another of its group holds, and then never serves it. One that is served already
/// stays so.
pub fn find_collisions(live: &LiveCrds, crds: &mut [CrdFacts], new_crds: &mut [NewCrd]) {
    let next = |name: &str| crds.iter().find(|crd| crd.name() == name).map(|crd| &crd.next);
    let established = live.values().map(|live| &live.crd).filter(|crd| is_established(crd));
    let mut holders: Vec<Crd> = established.map(|crd| next(&crd.name).unwrap_or(crd).clone()).collect();
    let waiting = crds.iter_mut().filter(|crd| !is_established(&crd.now)).map(|crd| (&crd.next, &mut crd.collision));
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
