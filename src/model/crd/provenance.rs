//! How a live CRD was installed, going by its `managedFields` and annotations.

use serde::Deserialize;
use serde_json::Value;

use super::edit::EditState;
use crate::api::{EDIT_ANNOTATION, PRODUCT};
use crate::model::install::installer::{Installer, Method, is_by_hand, is_gitops};
use crate::model::install::last_applied::LAST_APPLIED;
use crate::model::install::marks::InstallerMarks;
use crate::model::object::owners::{FieldManager, Operation};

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
        let writers = version_writers(&owners, &EditState::parse(metadata["annotations"][EDIT_ANNOTATION].as_str()));
        let has_last_applied = metadata["annotations"][LAST_APPLIED].is_string();
        Self { helm_release: InstallerMarks::of(metadata).helm_release(), has_last_applied, writers, owners }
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

/// The field managers that own `spec.versions`, the latest first.
pub fn version_writers(owners: &[FieldManager], edit: &EditState) -> Vec<Installer> {
    let mut owners: Vec<_> =
        owners.iter().filter(|owner| owner.owns_spec("versions") && owner.manager != PRODUCT).collect();
    owners.sort_by_key(|owner| std::cmp::Reverse(owner.time));
    let mut writers: Vec<_> =
        owners.iter().map(|owner| Installer { manager: owner.manager.clone(), operation: owner.operation }).collect();
    // After a run that was killed in the middle of an edit, we own the versions, and only our record names the installer.
    if let EditState::Unfinished(record) = edit {
        writers.extend(record.installer.clone());
    }
    writers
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
}
