//! Who installs a CRD, how, and what they would send.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::edit::Record;
use super::membership::Marks;
use crate::api::PRODUCT;
use crate::model::owners::{FieldManager, Operation};

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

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
    pub const ALL: [Self; 4] = [Self::Client, Self::Server, Self::Replace, Self::Helm];

    fn own_manager(self) -> &'static str {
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

fn is_gitops(manager: &str) -> bool {
    matches!(manager, "kustomize-controller" | "flux" | "flux-operator") || manager.starts_with("argocd")
}

/// Whether this field manager is a person at a terminal.
pub fn is_by_hand(manager: &str) -> bool {
    matches!(manager, "kubectl-edit" | "kubectl-patch")
}

/// What a live CRD tells of how it was installed.
#[derive(Clone, Debug, Default)]
pub struct Provenance {
    pub owners: Vec<FieldManager>,
    /// The namespace and name of the Helm release that it belongs to.
    pub helm_release: Option<(String, String)>,
    has_last_applied: bool,
    /// Those who own `spec.versions`, the latest first.
    writers: Vec<Installer>,
}

impl Provenance {
    pub fn of(live: &Value) -> Self {
        let metadata = &live["metadata"];
        let owners: Vec<FieldManager> = Vec::deserialize(&metadata["managedFields"]).unwrap_or_default();
        let mut writers: Vec<_> =
            owners.iter().filter(|owner| owner.owns_spec("versions") && owner.manager != PRODUCT).collect();
        writers.sort_by_key(|owner| std::cmp::Reverse(owner.time));
        let writers =
            writers.iter().map(|owner| Installer { manager: owner.manager.clone(), operation: owner.operation });
        // A run that was killed in the middle of an edit still owns the versions.
        let writers = writers.chain(Record::of(live).and_then(|record| record.installer)).collect();
        Self {
            helm_release: Marks::of(metadata).helm_release(),
            has_last_applied: metadata["annotations"][LAST_APPLIED].is_string(),
            writers,
            owners,
        }
    }

    /// `None` for an edit by hand, and for Helm's `crds/` folder, which an upgrade skips.
    fn method_of(&self, writer: &Installer) -> Option<Method> {
        let manager = writer.manager.as_str();
        match (manager, writer.operation) {
            // A tool that embeds Helm writes under its own name, whatever that is.
            _ if self.helm_release.is_some() && !manager.starts_with("kubectl") && !is_gitops(manager) => {
                Some(Method::Helm)
            }
            _ if manager == "helm" || is_by_hand(manager) => None,
            (_, Operation::Apply) => Some(Method::Server),
            ("kubectl-replace" | "kubectl-create", _) => Some(Method::Replace),
            _ if self.has_last_applied => Some(Method::Client),
            _ => Some(Method::Replace),
        }
    }

    pub fn last_method(&self) -> Option<Method> {
        self.writers.first().and_then(|writer| self.method_of(writer))
    }

    pub fn last_installer(&self) -> Option<Installer> {
        self.writers.first().cloned()
    }

    /// Who last wrote `spec.versions` by this method, or else the method's own tool.
    pub fn installer(&self, method: Method) -> Installer {
        let writer = self.writers.iter().find(|writer| self.method_of(writer) == Some(method));
        let operation = if method == Method::Server { Operation::Apply } else { Operation::Update };
        writer.cloned().unwrap_or_else(|| Installer { manager: method.own_manager().to_owned(), operation })
    }
}

/// The merge patch of kubectl and Helm: it sets what differs from `live`, and removes only what `previous` had.
pub fn merge_patch(previous: &Value, wanted: &Value, live: &Value) -> Value {
    let Some(fields) = wanted.as_object() else { return wanted.clone() };
    let removed = previous.as_object().into_iter().flatten().filter(|(key, _)| !fields.contains_key(*key));
    let mut patch: Map<String, Value> = removed.map(|(key, _)| (key.clone(), Value::Null)).collect();
    for (key, value) in fields {
        if value.is_object() && live[key].is_object() {
            let below = merge_patch(&previous[key], value, &live[key]);
            patch.extend(below.as_object().is_some_and(|below| !below.is_empty()).then(|| (key.clone(), below)));
        } else if *value != live[key] {
            patch.insert(key.clone(), value.clone());
        }
    }
    Value::Object(patch)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_last_writer_of_the_versions_tells_the_method() {
        let helm = json!({"meta.helm.sh/release-name": "op", "meta.helm.sh/release-namespace": "a"});
        let applied = json!({LAST_APPLIED: "{}"});
        let cases = [
            ("helm", "Update", &helm, Some(Method::Helm)),
            ("pulumi-resource-kubernetes", "Update", &helm, Some(Method::Helm)),
            ("fleetagent", "Apply", &helm, Some(Method::Helm)),
            ("kustomize-controller", "Apply", &helm, Some(Method::Server)),
            ("kubectl", "Apply", &helm, Some(Method::Server)),
            ("helm", "Update", &Value::Null, None),
            ("kubectl-edit", "Update", &helm, None),
            ("argocd-controller", "Update", &applied, Some(Method::Client)),
            ("catalog", "Update", &Value::Null, Some(Method::Replace)),
        ];
        for (manager, operation, annotations, expected) in cases {
            let entry = json!({"manager": manager, "operation": operation, "fieldsV1": {"f:spec": {"f:versions": {}}}});
            let live = json!({"metadata": {"annotations": annotations, "managedFields": [entry]}});
            assert_eq!(Provenance::of(&live).last_method(), expected, "{manager} by {operation}");
        }
    }

    #[test]
    fn a_patch_leaves_behind_what_the_previous_document_did_not_have() {
        let live = json!({"group": "a", "conversion": {"strategy": "Webhook", "webhook": {"url": "u"}}});
        let wanted = json!({"group": "a", "conversion": {"strategy": "None"}});
        assert_eq!(merge_patch(&Value::Null, &wanted, &live), json!({"conversion": {"strategy": "None"}}));
        assert_eq!(merge_patch(&live, &wanted, &live), json!({"conversion": {"strategy": "None", "webhook": null}}));
    }
}
