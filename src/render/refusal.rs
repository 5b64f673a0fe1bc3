//! The words for each way in which the API server refuses a CRD.

use super::command::{Commands, Fix};
use crate::model::text::list;
use crate::upgrade::facts::Refusal;
use crate::upgrade::finding::Finding;
use crate::upgrade::installer::Method;
use crate::upgrade::plan::Repair;

pub fn message(methods: &[Method], refusal: &Refusal) -> String {
    let name = |method: &Method| match method {
        Method::Client => "a client-side apply",
        Method::Server => "a server-side apply",
        Method::Replace => "a replace",
        Method::Helm => "a Helm upgrade",
    };
    let what = match (methods, refusal) {
        ([], Refusal::AnnotationTooLong) => "to create it by a client-side apply".to_owned(),
        ([], _) => "to create it".to_owned(),
        _ => methods.iter().map(name).collect::<Vec<_>>().join(" or "),
    };
    let why = match refusal {
        Refusal::Conflict { fields, managers } => {
            format!("it meets a conflict with {} on {}", list(managers, 5), list(fields, 5))
        }
        Refusal::LeftoverWebhook => {
            "the old spec.conversion.webhook block stays behind (\"webhookClientConfig: Forbidden\")".to_owned()
        }
        Refusal::LeftoverSchema { .. } => {
            "the old top-level spec.validation stays beside the per-version schemas".to_owned()
        }
        Refusal::Immutable { field } => format!("it changes {field}, which is immutable"),
        Refusal::AnnotationTooLong => {
            "its last-applied annotation would be longer than the limit of 262144 bytes".to_owned()
        }
        Refusal::TooLarge => "it is larger than etcd allows".to_owned(),
        Refusal::OldApiVersion => {
            "this cluster no longer serves apiextensions.k8s.io/v1beta1 (\"no matches for kind\")".to_owned()
        }
        Refusal::UnknownFields { said } | Refusal::Invalid { said } | Refusal::Denied { said } => said.clone(),
    };
    format!("the API server will refuse {what}: {why}")
}

pub fn fix(finding: &Finding, refusal: &Refusal, commands: &Commands) -> Fix {
    let place = finding.locations.first().map(|place| format!(" at {place}")).unwrap_or_default();
    Fix::by_hand(match refusal {
        _ if Repair::of(finding).is_some() => return commands.repair(finding),
        Refusal::Conflict { .. } => "to install it that way, add --force-conflicts".to_owned(),
        Refusal::LeftoverWebhook | Refusal::LeftoverSchema { .. } => {
            "install it with kubectl replace, which leaves nothing behind".to_owned()
        }
        Refusal::Immutable { field } => format!(
            "keep {field} as it is, or give the new CRD another name or group and copy the objects to it. Do not delete the CRD, as \
             that deletes all its objects"
        ),
        Refusal::AnnotationTooLong => {
            "install it with kubectl apply --server-side, or in Argo CD with the sync option ServerSideApply=true"
                .to_owned()
        }
        Refusal::TooLarge => format!("make the CRD{place} smaller. Its descriptions are most of it, and can go"),
        Refusal::OldApiVersion => "take a release whose CRDs are apiextensions.k8s.io/v1".to_owned(),
        Refusal::UnknownFields { .. } => format!("correct or remove those fields of the CRD{place}"),
        Refusal::Invalid { .. } => {
            format!("correct the CRD{place} where the message points, or take a release in which that is done")
        }
        Refusal::Denied { .. } => {
            "have that admission webhook or policy allow the change, or take a release that it allows".to_owned()
        }
    })
}
