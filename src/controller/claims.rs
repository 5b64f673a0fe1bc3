//! Which requests cover which resources, and what they ask for together.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kube::ResourceExt;
use wildmatch::WildMatch;

use super::Scope;
use crate::api::{Phase, Reason, StorageMigration};
use crate::cluster::Crds;
use crate::model::crd::Crd;
use crate::model::path::AcceptedLoss;
use crate::model::target;

/// A request, with what it matches right now.
pub struct Claim<'a> {
    pub request: &'a StorageMigration,
    pub uid: &'a str,
    pub generation: i64,
    /// A full name counts even while no CRD has it, as it may be a built-in's.
    pub resources: BTreeSet<&'a str>,
    /// Globs, or the selector, that match nothing yet.
    pub unmatched: Vec<&'a str>,
}

impl<'a> Claim<'a> {
    pub fn all(requests: &'a [Arc<StorageMigration>], crds: &'a Crds) -> Vec<Self> {
        let live = requests.iter().filter(|request| request.metadata.deletion_timestamp.is_none());
        live.map(|request| Self::of(request, crds)).collect()
    }

    fn of(request: &'a StorageMigration, crds: &'a Crds) -> Self {
        let (uid, generation) =
            (request.metadata.uid.as_deref().unwrap_or_default(), request.metadata.generation.unwrap_or(0));
        let mut claim = Self { request, uid, generation, resources: BTreeSet::new(), unmatched: Vec::new() };
        for word in request.spec.resources.iter().flatten() {
            if target::is_glob(word) {
                let glob = WildMatch::new(word);
                claim.add(word, crds, |crd| glob.matches(&crd.name));
            } else {
                claim.resources.insert(word);
            }
        }
        if let Some(selector) = &request.spec.selector {
            claim.add("the selector", crds, |crd| target::selects(selector, &crd.labels));
        }
        claim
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
        let name = self.request.metadata.name.as_ref();
        let mut owners = self.request.owner_references().iter();
        owners.any(|owner| owner.kind == "CustomResourceDefinition" && Some(&owner.name) == name)
    }

    pub fn retire(&self) -> BTreeSet<String> {
        self.request.spec.retire_versions.iter().cloned().collect()
    }

    /// Why this request may not work on a resource, given all that cover it.
    pub fn hold(
        &self,
        resource: &str,
        crd: Option<&Crd>,
        covering: &[&Claim],
        scope: &Scope,
    ) -> Option<(Phase, Reason, String)> {
        let named = |wanted: fn(&Claim) -> bool| {
            covering.iter().find(|claim| wanted(claim)).map(|claim| claim.request.name_any())
        };
        if self.is_automatic() {
            let covered =
                named(|claim| !claim.is_automatic()).map(|name| format!("the StorageMigration {name} covers this CRD"));
            let objection = crd.map_or(Some("its CRD is gone"), |crd| scope.objection(crd)).map(str::to_owned);
            if let Some(why) = covered.or(objection) {
                return Some((Phase::Pending, Reason::StandingAside, why));
            }
        }
        if let Some(name) = named(|claim| claim.request.spec.suspend) {
            return Some((
                Phase::Pending,
                Reason::Suspended,
                format!("the StorageMigration {name} is suspended. Unset its spec.suspend to go on"),
            ));
        }
        let group = Some(target::group_of(resource)).filter(|group| !scope.reaches(group))?;
        let group = if group.is_empty() { "core" } else { group };
        let message = format!(
            "the controller is confined to other API groups. Add {group} to the chart's value apiGroups (the flag --api-groups)"
        );
        Some((Phase::Blocked, Reason::OutOfScope, message))
    }
}

pub fn by_resource<'a>(claims: &'a [Claim<'a>]) -> BTreeMap<&'a str, Vec<&'a Claim<'a>>> {
    let mut covering: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for claim in claims {
        claim.resources.iter().for_each(|resource| covering.entry(*resource).or_default().push(claim));
    }
    covering
}

/// What several requests ask of one resource.
#[derive(Clone, Debug, PartialEq)]
pub struct Wish {
    pub is_custom: bool,
    pub is_automatic: bool,
    pub dry_run: bool,
    pub retire: BTreeSet<String>,
    pub accepted: AcceptedLoss,
}

impl Wish {
    pub fn of(claims: &[&Claim], is_custom: bool, dry_run: bool) -> Self {
        let accepted = |claim: &&Claim| match claim.is_automatic() {
            true => AcceptedLoss::default(),
            false => AcceptedLoss::new(&claim.request.spec.allow_data_loss),
        };
        Self {
            is_custom,
            is_automatic: claims.iter().all(|claim| claim.is_automatic()),
            dry_run,
            retire: claims.iter().flat_map(|claim| claim.retire()).collect(),
            accepted: claims.iter().map(accepted).reduce(|a, b| a.intersection(&b)).unwrap_or_default(),
        }
    }
}
