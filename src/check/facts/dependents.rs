//! What else relies on the versions that a release drops.

use std::collections::BTreeSet;

use serde_json::Value;

use super::gap::{Gap, Partial};
use super::names::Objects;
use crate::model::HelmReleaseId;
use crate::model::server::admission::{ADMISSION_GROUP, RuleSet};
use crate::model::server::watches::Watches;
use crate::release::{Document, Place, Release};

#[derive(Default)]
pub struct Dependents {
    pub watchers: Partial<Watchers>,
    pub children: Partial<Children>,
    pub helm_uses: Partial<HelmUse>,
    pub admission: Partial<AdmissionHook>,
}

impl Dependents {
    pub fn unknown(gap: &Gap) -> Self {
        Self {
            watchers: Partial::unknown(gap.clone()),
            children: Partial::unknown(gap.clone()),
            helm_uses: Partial::unknown(gap.clone()),
            admission: Partial::unknown(gap.clone()),
        }
    }
}

/// The open watches on a version that goes.
#[derive(Clone)]
pub struct Watchers {
    pub crd: String,
    pub version: String,
    pub open: Watches,
    /// Those whom RBAC lets watch the resource by name.
    pub suspects: BTreeSet<String>,
}

/// The objects whose `ownerReferences` name a version that goes.
#[derive(Clone)]
pub struct Children {
    pub crd: String,
    pub version: String,
    pub objects: Objects,
    /// The resources that they are of.
    pub resources: BTreeSet<String>,
}

/// A stored Helm release whose manifest names a version that goes.
#[derive(Clone, Debug, PartialEq)]
pub struct HelmUse {
    pub crd: String,
    pub version: String,
    pub release: HelmReleaseId,
    pub is_pending: bool,
}

/// One admission webhook, policy or binding, as it will be after the install.
#[derive(Clone, Debug, PartialEq)]
pub struct AdmissionHook {
    /// Of the object that holds it.
    pub kind: String,
    pub name: String,
    pub place: Option<Place>,
    pub set: RuleSet,
}

impl AdmissionHook {
    /// Those of a webhook configuration, a policy or a binding.
    pub fn all_in(kind: &str, object: &Value, place: Option<&Place>) -> Vec<Self> {
        let name = object["metadata"]["name"].as_str().unwrap_or_default();
        let hook = |set| Self { kind: kind.to_owned(), name: name.to_owned(), place: place.cloned(), set };
        RuleSet::all_in(object).flatten().map(hook).collect()
    }

    pub fn in_documents(documents: &[Document]) -> Vec<Self> {
        let read = |document: &Document| {
            let object = document.value();
            Self::all_in(&document.kind, &object, Some(&document.place))
        };
        documents.iter().filter(|document| document.group_version().0 == ADMISSION_GROUP).flat_map(read).collect()
    }

    pub fn is_replaced_by(&self, release: &Release) -> bool {
        release.objects.iter().any(|document| document.kind == self.kind && document.name == self.name)
    }
}
