//! `CompetingInstallers`.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Subject;
use crate::api::PRODUCT;
use crate::model::text;
use crate::upgrade::finding::{Code, Finding, Severity};

/// The managers that own a part of the spec other than a CA bundle.
pub fn installers<'a>(subject: &'a Subject) -> BTreeSet<&'a str> {
    fn owns_more_than_ca(fields: &Value) -> bool {
        let mut named =
            fields.as_object().into_iter().flatten().filter(|(key, _)| !matches!(key.as_str(), "." | "f:caBundle"));
        named.any(|(_, below)| below.as_object().is_some_and(|below| below.is_empty()) || owns_more_than_ca(below))
    }
    let owners = subject.provenance.owners.iter().filter(|owner| owner.manager != PRODUCT);
    owners
        .filter(|owner| owner.fields.get("f:spec").is_some_and(owns_more_than_ca))
        .map(|owner| owner.manager.as_str())
        .collect()
}

pub fn check(subject: &Subject, cluster_flags: &str) -> Option<Finding> {
    let installers = Some(installers(subject)).filter(|installers| installers.len() > 1)?;
    let message = format!(
        "parts of the CRD's spec belong to each of {}. If more than one still runs, they will undo each other's versions",
        text::list(installers, 10)
    );
    let fix = format!(
        "leave the CRD to one installer. This shows who owns what: kubectl get crd {} -o yaml --show-managed-fields{cluster_flags}",
        text::shell_word(subject.name())
    );
    Some(Finding::new(Code::CompetingInstallers, Severity::Warning, subject.name(), message, fix))
}
