//! Wording and small rules that several judges share.

use std::collections::BTreeSet;

use crate::api::Reason;
use crate::check::{CrdFacts, Finding, Fix, FixCommand, Judge, Manifest, Severity, StorageFix};
use crate::model::Repoint;
use crate::model::crd::trim::UnverifiedTrim;
use crate::model::text::{list, shell_word};
use crate::model::validate::BrokenRule;

pub const ADD_OBJECTS: &str =
    "to learn which objects that concerns, add them with --from, or run the check against a cluster";
pub const NO_MATCHES: &str = "\"no matches for kind\"";

/// Why `storedVersions` is in doubt, in parentheses, if it is.
pub fn aside(doubt: Option<UnverifiedTrim>) -> String {
    doubt.map(|doubt| format!(" ({doubt})")).unwrap_or_default()
}

pub fn broken_rules(rules: &BTreeSet<BrokenRule>) -> String {
    list(rules.iter().map(ToString::to_string), 10)
}

pub fn manifest_list(manifests: &[&Manifest]) -> String {
    list(manifests.iter().map(ToString::to_string), 10)
}

pub fn release_in_between(old: &str, new: &str) -> String {
    format!(
        "first install a release in between that serves both {old} and {new}, stores {new}, and converts between them with a \
         webhook. Then migrate, and install this one"
    )
}

pub fn unevaluated(judge: &Judge, resource: &str, rules: &BTreeSet<BrokenRule>) -> Finding {
    let message = format!("only the API server can evaluate these rules: {}", broken_rules(rules));
    let advice = format!(
        "try the release and those objects on a test cluster. If they pass, add {}",
        judge.ignore_flag(resource)
    );
    judge.finding(Severity::Unknown, resource, message, Fix::by_hand(advice))
}

pub fn is_conversion(reason: Reason) -> bool {
    matches!(reason, Reason::ConversionUnavailable | Reason::ConversionFailed)
}

/// A reference may be repointed only at a version that is served by then, or it would be broken until the install.
pub fn repoint(crd: &CrdFacts, from: &str) -> Repoint {
    let to = match &crd.storage_fix {
        StorageFix::Add(entry) => entry["name"].as_str().filter(|version| crd.next.serves(version)),
        _ => crd.successor().filter(|version| crd.now.serves(version)),
    };
    Repoint {
        group: crd.now.group.clone(),
        kind: crd.now.names.kind.clone(),
        from: from.to_owned(),
        to: to.map(str::to_owned),
    }
}

/// For references that have no version to be repointed at yet.
pub fn repoint_later(crd: &CrdFacts, from: &str) -> Fix {
    let arguments = format!("prepare {} --retire {} --repair-references", shell_word(crd.name()), shell_word(from));
    Fix::run("no version that stays is served yet. Once one is, run", FixCommand::Ours(arguments))
}

pub fn add_newer_version(storage: &str) -> Fix {
    Fix::by_hand(format!(
        "first install a release that serves {storage} and a newer version, and stores the newer one. Then migrate"
    ))
}
