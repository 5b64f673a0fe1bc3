//! The admission webhooks, policies and bindings that the cluster will have after the install.

use serde_json::Value;

use super::failure::gap;
use crate::check::{AdmissionHook, Facts, Partial};
use crate::cluster::{Cluster, admission};
use crate::model::{InstallerMarks, Obstacle};
use crate::release::Release;

const KINDS: [(&str, &str); 6] = [
    ("ValidatingWebhookConfiguration", "validatingwebhookconfigurations"),
    ("MutatingWebhookConfiguration", "mutatingwebhookconfigurations"),
    ("ValidatingAdmissionPolicy", "validatingadmissionpolicies"),
    ("ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings"),
    ("MutatingAdmissionPolicy", "mutatingadmissionpolicies"),
    ("MutatingAdmissionPolicyBinding", "mutatingadmissionpolicybindings"),
];

pub async fn survey(cluster: &Cluster, release: &Release, facts: &Facts) -> Result<Partial<AdmissionHook>, Obstacle> {
    let mut all = Partial::default();
    if facts.crds.iter().all(|crd| crd.leaving.is_empty()) {
        return Ok(all);
    }
    all.found = AdmissionHook::in_documents(&release.objects);
    // An installer deletes what it installed with the former release, unless the input has it again.
    let is_pruned = |object: &Value| {
        let marks = InstallerMarks::of(&object["metadata"]);
        marks.owners(false).iter().any(|owner| facts.owners.contains(owner) && !marks.is_kept_from(owner))
    };
    for (kind, plural) in KINDS {
        match admission::list(cluster, plural).await {
            Ok(objects) => {
                let staying = objects.iter().flatten().filter(|object| !is_pruned(object));
                let hooks = staying.flat_map(|object| AdmissionHook::all_in(kind, object, None));
                all.found.extend(hooks.filter(|hook| !hook.is_replaced_by(release)));
            }
            Err(error) => all.gap = Some(gap(error)?),
        }
    }
    Ok(all)
}
