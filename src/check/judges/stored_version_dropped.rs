use std::collections::BTreeSet;

use super::phrases::aside;
use crate::check::{Code, CrdFacts, Facts, Finding, Fix, FixCommand, Judge, JudgeRule, Repair, Severity, StorageFix};
use crate::model::text::{list, shell_word};

pub const JUDGE: Judge = Judge::new(
    Code::StoredVersionDropped,
    "whether objects are stored at a version that goes",
    JudgeRule::EachCrd(find),
);

fn find(crd: &CrdFacts, facts: &Facts) -> Vec<Finding> {
    lost_version(crd).into_iter().chain(old_versions(crd, facts)).collect()
}

fn lost_version(crd: &CrdFacts) -> Option<Finding> {
    let version = crd.objects.lost_version.as_ref().filter(|version| crd.drops(version))?;
    let message =
        format!("objects are stored at {version}, which was dropped too early, and cannot be read without it");
    let rescue = FixCommand::Ours(format!("rescue {} --allow-crd-changes", shell_word(crd.name())));
    Some(JUDGE.blocker(crd.name(), message, Fix::run("", rescue)))
}

fn old_versions(crd: &CrdFacts, facts: &Facts) -> Vec<Finding> {
    // With no version in common, that finding names the stored ones.
    if matches!(crd.storage_fix, StorageFix::Add(_) | StorageFix::Impossible) {
        return Vec::new();
    }
    let mut old = crd.old_versions();
    // The API server goes by its list even with no objects. A doubt about that list is only about objects.
    if crd.objects.are_none() && facts.has_cluster() {
        old.retain(|version| crd.doubt_about(version).is_none());
    }
    let dropped = old.iter().filter(|version| crd.drops(version)).cloned();
    let (listed, unlisted): (BTreeSet<_>, BTreeSet<_>) =
        dropped.partition(|version| crd.doubt_about(version).is_none());
    let finding = |severity, message: String, retire| {
        JUDGE.finding(severity, crd.name(), message, Fix::prepare()).with_repair(Repair::Migrate { retire, edit: None })
    };
    let lacks = |versions: &BTreeSet<String>| {
        format!("the release lacks {}, at which objects may still be stored", list(versions, 10))
    };
    let mut findings = Vec::new();
    if !listed.is_empty() {
        let message = format!("{}, so it will be refused (status.storedVersions)", lacks(&listed));
        findings.push(finding(Severity::Blocker, message, listed));
    }
    if let Some(doubt) = unlisted.first().and_then(|version| crd.doubt_about(version)) {
        let effect = "The API server will accept the release, and any such object becomes unreadable";
        findings.push(finding(Severity::Blocker, format!("{}: {doubt}. {effect}", lacks(&unlisted)), unlisted));
    }
    if findings.is_empty() && crd.drops_webhook() && !old.is_empty() {
        let message = format!(
            "the release drops the conversion webhook while objects may still be stored at {}{}, so they would be read unconverted",
            list(&old, 10),
            aside(old.iter().find_map(|version| crd.doubt_about(version)))
        );
        findings.push(finding(Severity::blocker_if(!crd.fits_unconverted), message, BTreeSet::new()));
    }
    findings
}
