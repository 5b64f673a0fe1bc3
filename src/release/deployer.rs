//! Objects that install other objects, and what rendering them has shown besides manifests.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::document::Place;
use crate::model::{Method, ReleaseOwner};

/// A Flux HelmRelease or Kustomization, or an Argo CD Application.
#[derive(Clone, Debug, PartialEq)]
pub struct Deployer {
    /// Such as `HelmRelease/flux-system/operator`.
    pub name: String,
    pub owner: ReleaseOwner,
    pub method: Method,
    pub crds_folder: CrdsPolicy,
    /// Whether it deletes what it no longer renders.
    pub prunes: bool,
}

impl Deployer {
    pub fn is_helm(&self) -> bool {
        self.method == Method::Helm
    }

    pub fn is_flux_kustomization(&self) -> bool {
        matches!(self.owner, ReleaseOwner::Flux { .. })
    }

    pub fn field_manager(&self) -> &'static str {
        match self.owner {
            ReleaseOwner::Helm { .. } => "helm-controller",
            ReleaseOwner::Flux { .. } => "kustomize-controller",
            ReleaseOwner::ArgoCd { .. } | ReleaseOwner::ApplySet { .. } => "argocd-controller",
        }
    }
}

/// What an install does with a chart's `crds/`, in Flux's words.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CrdsPolicy {
    Skip,
    Create,
    CreateReplace,
}

/// What one deployer will install in place of what it has.
#[derive(Clone)]
pub struct Deployment {
    pub deployer: Arc<Deployer>,
    /// The line that changed.
    pub place: Option<Place>,
    /// The CRDs that it will count as its own.
    pub crds: BTreeSet<String>,
    /// The same before the change. `None` where the cluster tells.
    pub former_crds: Option<BTreeSet<String>>,
}

/// Something that could not be rendered as its installer will render it.
#[derive(Clone, Debug, PartialEq)]
pub struct Unrendered {
    /// A deployer or a chart.
    pub name: String,
    pub cause: String,
    pub place: Option<Place>,
    pub change: Change,
}

/// Whether a deployer will install something else than it has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    Likely,
    /// It equals what is installed in all that can be compared.
    Possible,
    None,
}

/// A Helm release whose record will not fit in a Secret.
#[derive(Clone, Debug, PartialEq)]
pub struct Oversized {
    pub name: String,
    pub bytes: usize,
    pub place: Option<Place>,
}

#[derive(Clone, Default)]
pub struct Rendering {
    pub deployments: Vec<Deployment>,
    pub unrendered: Vec<Unrendered>,
    pub oversized: Vec<Oversized>,
}
