//! Who installs a CRD, and by which method.

use serde::{Deserialize, Serialize};

use crate::model::object::owners::Operation;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Method {
    /// kubectl apply
    Client,
    /// kubectl apply --server-side, Flux
    Server,
    /// kubectl replace, OLM
    Replace,
    /// helm upgrade, with the CRDs among the chart's templates
    Helm,
}

impl Method {
    /// The field manager that the method's own tool writes as.
    pub fn own_manager(self) -> &'static str {
        match self {
            Self::Client => "kubectl-client-side-apply",
            Self::Server => "kubectl",
            Self::Replace => "kubectl-replace",
            Self::Helm => "helm",
        }
    }
}

/// A field manager, as `managedFields` tells one from another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Installer {
    pub manager: String,
    pub operation: Operation,
}

impl Installer {
    /// Flux and Argo CD force their applies, so that no conflict stops them.
    pub fn forces(&self) -> bool {
        is_gitops(&self.manager) || self.manager == "helm-controller"
    }
}

pub fn is_gitops(manager: &str) -> bool {
    matches!(manager, "kustomize-controller" | "flux" | "flux-operator") || manager.starts_with("argocd")
}

/// Whether this field manager is a person at a terminal.
pub fn is_by_hand(manager: &str) -> bool {
    matches!(manager, "kubectl-edit" | "kubectl-patch")
}
