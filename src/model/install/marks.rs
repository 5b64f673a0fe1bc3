//! The labels and annotations by which an installer finds a release's objects, and prunes the removed ones.

use serde::Deserialize;
use serde_json::{Value, json};

use super::last_applied::LAST_APPLIED;

const HELM_POLICY: &str = "helm.sh/resource-policy";
const FLUX_PRUNE: &str = "kustomize.toolkit.fluxcd.io/prune";
const ARGO_OPTIONS: &str = "argocd.argoproj.io/sync-options";
const APPLY_SET: &str = "applyset.kubernetes.io/part-of";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ReleaseOwner {
    Helm { namespace: String, name: String },
    Flux { namespace: String, name: String },
    ArgoCd { application: String },
    ApplySet { id: String },
}

impl std::fmt::Display for ReleaseOwner {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Helm { namespace, name } => write!(f, "the Helm release {namespace}/{name}"),
            Self::Flux { namespace, name } => write!(f, "the Flux Kustomization {namespace}/{name}"),
            Self::ArgoCd { application } => write!(f, "the Argo CD application {application}"),
            Self::ApplySet { id } => write!(f, "the ApplySet {id}"),
        }
    }
}

/// An object's labels and annotations.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct InstallerMarks {
    labels: Value,
    annotations: Value,
}

impl InstallerMarks {
    pub fn of(metadata: &Value) -> Self {
        Self::deserialize(metadata).unwrap_or_default().without_last_applied()
    }

    /// kubectl's last-applied annotation is as long as the object, and is no mark.
    pub fn without_last_applied(mut self) -> Self {
        if let Some(annotations) = self.annotations.as_object_mut() {
            annotations.remove(LAST_APPLIED);
        }
        self
    }

    fn label(&self, key: &str) -> Option<String> {
        self.labels[key].as_str().map(str::to_owned)
    }

    fn annotation(&self, key: &str) -> Option<String> {
        self.annotations[key].as_str().map(str::to_owned)
    }

    pub fn helm_release(&self) -> Option<(String, String)> {
        self.annotation("meta.helm.sh/release-namespace").zip(self.annotation("meta.helm.sh/release-name"))
    }

    /// `prunes` says that some installer is known to prune. Only then is `app.kubernetes.io/instance` taken for Argo CD's
    /// mark, as many a chart sets that label for its own ends.
    pub fn owners(&self, prunes: bool) -> Vec<ReleaseOwner> {
        let helm = self.helm_release().map(|(namespace, name)| ReleaseOwner::Helm { namespace, name });
        let flux =
            self.label("kustomize.toolkit.fluxcd.io/namespace").zip(self.label("kustomize.toolkit.fluxcd.io/name"));
        let flux = flux.map(|(namespace, name)| ReleaseOwner::Flux { namespace, name });
        let tracked = self.annotation("argocd.argoproj.io/tracking-id");
        let application = tracked.and_then(|id| Some(id.split_once(':')?.0.to_owned()));
        let argo = application.or_else(|| self.label("argocd.argoproj.io/instance"));
        let argo = argo.map(|application| ReleaseOwner::ArgoCd { application });
        let apply_set = self.label(APPLY_SET).map(|id| ReleaseOwner::ApplySet { id });
        let mut owners: Vec<_> = [helm, flux, argo, apply_set].into_iter().flatten().collect();
        if owners.is_empty() && prunes {
            owners.extend(
                self.label("app.kubernetes.io/instance").map(|application| ReleaseOwner::ArgoCd { application }),
            );
        }
        owners
    }

    pub fn is_kept_from(&self, owner: &ReleaseOwner) -> bool {
        match owner {
            ReleaseOwner::Helm { .. } => self.is_kept_from_helm(),
            ReleaseOwner::Flux { .. } => self.is_kept_from_flux(),
            ReleaseOwner::ArgoCd { .. } => self.is_kept_from_argo(),
            ReleaseOwner::ApplySet { .. } => self.label(APPLY_SET).is_none(),
        }
    }

    /// Whether the object opts out of pruning, when the installer may be Flux or Argo CD. Both ignore Helm's mark.
    pub fn is_kept_from_pruning(&self) -> bool {
        self.is_kept_from_flux() || self.is_kept_from_argo()
    }

    pub fn is_kept_from_helm(&self) -> bool {
        self.annotations[HELM_POLICY] == "keep"
    }

    fn is_kept_from_flux(&self) -> bool {
        let is = |key, wanted| {
            [self.label(key), self.annotation(key)].iter().flatten().any(|value| value.eq_ignore_ascii_case(wanted))
        };
        is(FLUX_PRUNE, "disabled")
            || is("kustomize.toolkit.fluxcd.io/reconcile", "disabled")
            || is("kustomize.toolkit.fluxcd.io/ssa", "Ignore")
    }

    fn is_kept_from_argo(&self) -> bool {
        self.argo_options().iter().any(|option| option == "Prune=false")
    }

    fn argo_options(&self) -> Vec<String> {
        let options = self.annotation(ARGO_OPTIONS).unwrap_or_default();
        options.split(',').map(str::trim).filter(|option| !option.is_empty()).map(str::to_owned).collect()
    }

    /// The merge patch after which `owner` leaves the object alone.
    pub fn keep_patch(&self, owner: &ReleaseOwner) -> Value {
        let metadata = match owner {
            ReleaseOwner::Helm { .. } => json!({"annotations": {HELM_POLICY: "keep"}}),
            ReleaseOwner::Flux { .. } => json!({"annotations": {FLUX_PRUNE: "disabled"}}),
            ReleaseOwner::ArgoCd { .. } => {
                let mut options = self.argo_options();
                options.retain(|option| !option.starts_with("Prune="));
                options.push("Prune=false".to_owned());
                json!({"annotations": {ARGO_OPTIONS: options.join(",")}})
            }
            // kubectl has no annotation for this. It prunes by the label alone.
            ReleaseOwner::ApplySet { .. } => json!({"labels": {APPLY_SET: null}}),
        };
        json!({"metadata": metadata})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn argo(application: &str) -> ReleaseOwner {
        ReleaseOwner::ArgoCd { application: application.into() }
    }

    #[test]
    fn the_instance_label_is_a_mark_only_where_nothing_else_explains_it() {
        let label = json!({"app.kubernetes.io/instance": "shop"});
        let helm = json!({"meta.helm.sh/release-name": "op", "meta.helm.sh/release-namespace": "a"});
        let tracked =
            json!({"argocd.argoproj.io/tracking-id": "ops:apiextensions.k8s.io/CustomResourceDefinition:a/w"});
        let cases = [
            (Value::Null, true, vec![argo("shop")]),
            (Value::Null, false, vec![]),
            (helm, true, vec![ReleaseOwner::Helm { namespace: "a".into(), name: "op".into() }]),
            (tracked, true, vec![argo("ops")]),
        ];
        for (annotations, prunes, expected) in cases {
            assert_eq!(
                InstallerMarks::of(&json!({"labels": label, "annotations": annotations})).owners(prunes),
                expected
            );
        }
    }

    #[test]
    fn keeping_from_argo_leaves_its_other_options() {
        let marks = InstallerMarks::of(&json!({"annotations": {ARGO_OPTIONS: "ServerSideApply=true, Prune=confirm"}}));
        let patch = marks.keep_patch(&argo("shop"));
        assert_eq!(patch["metadata"]["annotations"][ARGO_OPTIONS], "ServerSideApply=true,Prune=false");
        assert!(
            !marks.is_kept_from(&argo("shop")) && InstallerMarks::of(&patch["metadata"]).is_kept_from(&argo("shop"))
        );
    }
}
