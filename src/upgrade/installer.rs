//! Who installs a CRD, how, and what they would send.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::api::PRODUCT;
use crate::model::owners::{Operation, Owner};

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

    pub fn describe(self) -> &'static str {
        match self {
            Self::Client => "a client-side apply",
            Self::Server => "a server-side apply",
            Self::Replace => "a replace",
            Self::Helm => "a Helm upgrade",
        }
    }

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

/// What a live CRD tells of how it was installed.
pub struct Provenance {
    pub owners: Vec<Owner>,
    /// The namespace and name of the Helm release that it belongs to.
    pub helm_release: Option<(String, String)>,
    pub last_applied: Option<Value>,
}

impl Provenance {
    pub fn of(live: &Value) -> Self {
        let annotation = |key: &str| live["metadata"]["annotations"][key].as_str().map(str::to_owned);
        Self {
            owners: Vec::deserialize(&live["metadata"]["managedFields"]).unwrap_or_default(),
            helm_release: annotation("meta.helm.sh/release-namespace").zip(annotation("meta.helm.sh/release-name")),
            last_applied: annotation(LAST_APPLIED).and_then(|json| serde_json::from_str(&json).ok()),
        }
    }

    /// Those who own `spec.versions`, the latest first.
    fn writers(&self) -> Vec<&Owner> {
        let mut writers: Vec<_> =
            self.owners.iter().filter(|owner| owner.owns_spec("versions") && owner.manager != PRODUCT).collect();
        writers.sort_by_key(|owner| std::cmp::Reverse(owner.time));
        writers
    }

    /// `None` for an edit by hand, and for Helm's `crds/` folder, which an upgrade skips.
    fn method_of(&self, owner: &Owner) -> Option<Method> {
        match (owner.manager.as_str(), owner.operation) {
            (manager, _) if manager.contains("helm") && self.helm_release.is_some() => Some(Method::Helm),
            ("helm" | "kubectl-edit" | "kubectl-patch", _) => None,
            (_, Operation::Apply) => Some(Method::Server),
            ("kubectl-replace" | "kubectl-create", _) => Some(Method::Replace),
            _ if self.last_applied.is_some() => Some(Method::Client),
            _ => Some(Method::Replace),
        }
    }

    pub fn last_method(&self) -> Option<Method> {
        self.writers().first().and_then(|owner| self.method_of(owner))
    }

    pub fn last_installer(&self) -> Option<Installer> {
        self.writers().first().map(|owner| Installer { manager: owner.manager.clone(), operation: owner.operation })
    }

    /// The manager that last wrote `spec.versions` by this method, or else the tool's own name.
    pub fn manager(&self, method: Method) -> String {
        let writer = self.writers().into_iter().find(|owner| self.method_of(owner) == Some(method));
        writer.map_or(method.own_manager(), |owner| &owner.manager).to_owned()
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
    fn a_patch_leaves_behind_what_the_previous_document_did_not_have() {
        let live = json!({"group": "a", "conversion": {"strategy": "Webhook", "webhook": {"url": "u"}}});
        let wanted = json!({"group": "a", "conversion": {"strategy": "None"}});
        assert_eq!(merge_patch(&Value::Null, &wanted, &live), json!({"conversion": {"strategy": "None"}}));
        assert_eq!(merge_patch(&live, &wanted, &live), json!({"conversion": {"strategy": "None", "webhook": null}}));
    }
}
