//! Which requests cover which resources.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kube::ResourceExt;
use kube::core::SelectorExt;
use wildmatch::WildMatch;

use crate::api::StorageMigration;
use crate::cluster::Crds;
use crate::model::{Crd, target};

/// A request, with what it matches right now.
pub struct MatchedRequest<'a> {
    pub object: &'a StorageMigration,
    pub uid: &'a str,
    pub generation: i64,
    /// A full name counts even while no CRD has it, as it may be a built-in's.
    pub resources: BTreeSet<&'a str>,
    /// Globs, or the selector, that match nothing yet.
    pub unmatched: Vec<&'a str>,
}

impl<'a> MatchedRequest<'a> {
    pub fn all(requests: &'a [Arc<StorageMigration>], crds: &'a Crds) -> Vec<Self> {
        let live = requests.iter().filter(|request| request.metadata.deletion_timestamp.is_none());
        live.map(|request| Self::of(request, crds)).collect()
    }

    fn of(object: &'a StorageMigration, crds: &'a Crds) -> Self {
        let uid = object.metadata.uid.as_deref().unwrap_or_default();
        let generation = object.metadata.generation.unwrap_or(0);
        let mut request = Self { object, uid, generation, resources: BTreeSet::new(), unmatched: Vec::new() };
        for word in object.spec.resources.iter().flatten() {
            if target::is_glob(word) {
                let glob = WildMatch::new(word);
                request.add(word, crds, |crd| glob.matches(&crd.name));
            } else {
                request.resources.insert(word);
            }
        }
        if let Some(selector) = &object.spec.selector {
            let selector = kube::core::Selector::from(selector);
            request.add("the selector", crds, |crd| selector.matches(&crd.labels));
        }
        request
    }

    fn add(&mut self, pattern: &'a str, crds: &'a Crds, matches: impl Fn(&Crd) -> bool) {
        let mut found = crds.values().filter(|history| matches(&history.crd)).peekable();
        if found.peek().is_none() {
            self.unmatched.push(pattern);
        }
        self.resources.extend(found.map(|history| history.crd.name.as_str()));
    }

    /// Whether the controller made it: such a request is owned by the CRD that it is named after.
    pub fn is_automatic(&self) -> bool {
        let name = self.object.metadata.name.as_ref();
        let mut owners = self.object.owner_references().iter();
        owners.any(|owner| owner.kind == "CustomResourceDefinition" && Some(&owner.name) == name)
    }

    pub fn retire(&self) -> BTreeSet<String> {
        self.object.spec.retire_versions.iter().cloned().collect()
    }
}

pub fn by_resource<'a>(requests: &'a [MatchedRequest<'a>]) -> BTreeMap<&'a str, Vec<&'a MatchedRequest<'a>>> {
    let mut covering: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for request in requests {
        request.resources.iter().for_each(|resource| covering.entry(*resource).or_default().push(request));
    }
    covering
}
