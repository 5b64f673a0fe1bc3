//! The admission webhooks, policies and bindings that the cluster will have after the install.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::Value;

use super::{Survey, gap};
use crate::cluster::{Cluster, Pager, Request};
use crate::manifest::{Document, Place};
use crate::model::remedy::Blocker;
use crate::model::reply::{ApiError, Kind};
use crate::upgrade::facts::{AdmissionHook, CrdFacts, Partial};
use crate::upgrade::membership::{Marks, ReleaseOwner};

const GROUP: &str = "admissionregistration.k8s.io";
const KINDS: [(&str, &str); 6] = [
    ("ValidatingWebhookConfiguration", "validatingwebhookconfigurations"),
    ("MutatingWebhookConfiguration", "mutatingwebhookconfigurations"),
    ("ValidatingAdmissionPolicy", "validatingadmissionpolicies"),
    ("ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings"),
    ("MutatingAdmissionPolicy", "mutatingadmissionpolicies"),
    ("MutatingAdmissionPolicyBinding", "mutatingadmissionpolicybindings"),
];

/// What `owners` installed and the input lacks will be deleted.
pub async fn survey(
    survey: &Survey<'_>,
    crds: &[CrdFacts],
    owners: &BTreeSet<ReleaseOwner>,
) -> Result<Partial<AdmissionHook>, Blocker> {
    let mut all = Partial::default();
    if crds.iter().all(|crd| crd.leaving.is_empty()) {
        return Ok(all);
    }
    all.found = in_documents(&survey.release.objects);
    for (kind, plural) in KINDS {
        let stays = |object: &&Value| {
            let marks = Marks::of(&object["metadata"]);
            let is_pruned =
                marks.owners(false).iter().any(|owner| owners.contains(owner) && !marks.is_kept_from(owner));
            !is_pruned
                && !is_among(&survey.release.objects, kind, object["metadata"]["name"].as_str().unwrap_or_default())
        };
        match list(survey.cluster, plural).await {
            Ok(objects) => all.found.extend(objects.iter().filter(stays).flat_map(|object| hooks(kind, object, None))),
            Err(error) => all.gap = Some(gap(error)?),
        }
    }
    Ok(all)
}

pub fn is_among(documents: &[Document], kind: &str, name: &str) -> bool {
    documents.iter().any(|document| document.kind == kind && document.name == name)
}

pub fn in_documents(documents: &[Document]) -> Vec<AdmissionHook> {
    let read = |document: &Document| {
        let object = serde_json::from_str(document.json.as_deref().unwrap_or_default()).unwrap_or_default();
        hooks(&document.kind, &object, Some(&document.place))
    };
    documents.iter().filter(|document| document.group_version().0 == GROUP).flat_map(read).collect()
}

fn hooks(kind: &str, object: &Value, place: Option<&Place>) -> Vec<AdmissionHook> {
    let hook = |webhook: &Value, rules: &Value| AdmissionHook {
        kind: kind.to_owned(),
        name: object["metadata"]["name"].as_str().unwrap_or_default().to_owned(),
        webhook: webhook.as_str().map(str::to_owned),
        place: place.cloned(),
        rules: Vec::deserialize(rules).unwrap_or_default(),
    };
    let webhooks =
        object["webhooks"].as_array().into_iter().flatten().map(|webhook| hook(&webhook["name"], &webhook["rules"]));
    let policies =
        ["matchConstraints", "matchResources"].map(|field| hook(&Value::Null, &object["spec"][field]["resourceRules"]));
    webhooks.chain(policies).filter(|hook| !hook.rules.is_empty()).collect()
}

/// Through the first version that the server has. With none, the server has no such objects.
async fn list(cluster: &Cluster, plural: &str) -> Result<Vec<Value>, ApiError> {
    for version in ["v1", "v1beta1", "v1alpha1"] {
        match Pager::all(cluster, &Request::get(["apis", GROUP, version, plural])).await {
            Err(ApiError { kind: Kind::NotServed, .. }) => {}
            other => return other,
        }
    }
    Ok(Vec::new())
}
