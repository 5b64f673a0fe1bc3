//! The finding for each way in which the API server refuses a CRD.

use super::JUDGE;
use crate::api::PRODUCT;
use crate::check::{Finding, Fix, Refusal, Repair, Severity};
use crate::model::crd::edit::open_version;
use crate::model::text::list;
use crate::model::{Edit, Method};
use crate::release::Origin;

/// With no `methods`, the CRD is new. `is_deciding` says that the real install will meet this refusal.
pub fn finding(
    crd: &str,
    origin: Option<&Origin>,
    methods: &[Method],
    refusal: &Refusal,
    is_deciding: bool,
) -> Finding {
    let repair = repair(refusal, is_deciding);
    let fix = if repair.is_some() { Fix::prepare() } else { Fix::by_hand(advice(origin, refusal)) };
    JUDGE.finding(Severity::blocker_if(is_deciding), crd, message(methods, refusal), fix).with_repair(repair)
}

fn repair(refusal: &Refusal, is_deciding: bool) -> Option<Repair> {
    match refusal {
        Refusal::LeftoverWebhook => Some(Repair::Edit(Edit::RemoveWebhook)),
        // apiextensions v1beta1 shows a schema at the top only while all versions have the same one.
        Refusal::LeftoverSchema { newcomer: Some(version) } => {
            Some(Repair::Edit(Edit::AddVersion(open_version(version, false))))
        }
        Refusal::Conflict { managers, .. } if !managers.is_empty() && managers.iter().all(|name| name == PRODUCT) => {
            Some(Repair::HandBack)
        }
        // Fields go only to the installer that will really be used.
        Refusal::Conflict { fields, .. } if is_deciding => Some(Repair::HandOver(fields.clone())),
        _ => None,
    }
}

fn message(methods: &[Method], refusal: &Refusal) -> String {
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
        Refusal::PruningOff => "spec.preserveUnknownFields would be true, where it must be false".to_owned(),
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

fn advice(origin: Option<&Origin>, refusal: &Refusal) -> String {
    let place = origin.map(|origin| format!(" at {}", origin.place)).unwrap_or_default();
    match refusal {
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
        Refusal::PruningOff => format!("set spec.preserveUnknownFields to false in the CRD{place}, then check again"),
        Refusal::TooLarge => format!("make the CRD{place} smaller. Its descriptions are most of it, and can go"),
        Refusal::OldApiVersion => "take a release whose CRDs are apiextensions.k8s.io/v1".to_owned(),
        Refusal::UnknownFields { .. } => format!("correct or remove those fields of the CRD{place}"),
        Refusal::Invalid { .. } => {
            format!("correct the CRD{place} where the message points, or take a release in which that is done")
        }
        Refusal::Denied { .. } => {
            "have that admission webhook or policy allow the change, or take a release that it allows".to_owned()
        }
    }
}
