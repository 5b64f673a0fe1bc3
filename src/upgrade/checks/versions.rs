//! `StoredVersionDropped`, `StorageVersionDropped` and `NoCommonVersion`.

use super::{Question, Repair, Subject, competing};
use crate::model::crd::Crd;
use crate::model::text;
use crate::model::version::{is_older, priority};
use crate::upgrade::edit::{Edit, Move};
use crate::upgrade::finding::{Code, Finding, Severity};
use crate::upgrade::release;

pub fn check(question: &Question, subject: &Subject, repair: &mut Repair) -> Vec<Finding> {
    let (now, next) = (&subject.now.crd, &subject.next.crd);
    let blocker = |code, message: String, fix: String| Finding::new(code, Severity::Blocker, &now.name, message, fix);
    let storage = &now.storage_version;
    let shared = now.versions.iter().filter(|version| !subject.drops(&version.name));
    let Some(refuge) =
        shared.max_by_key(|version| (version.name == next.storage_version, version.served, priority(&version.name)))
    else {
        let message = format!(
            "the release shares no version with the live CRD, which stores {}, so it will be refused",
            text::list(&now.stored_versions, 10)
        );
        let converts = now.webhook.is_some() || next.webhook.is_some();
        let Some(version) = release::version(&subject.next_value, &next.storage_version).filter(|_| !converts) else {
            repair.is_hopeless = true;
            let fix = format!(
                "first install a release in between, which has {storage} and a newer version and converts between them, and migrate"
            );
            let message = if next.versions.is_empty() {
                "no version would be left, and a CRD needs one".to_owned()
            } else {
                message
            };
            return vec![blocker(Code::NoCommonVersion, message, fix)];
        };
        let mut version = version.clone();
        version["served"] = true.into();
        (repair.before, repair.migrates) = (Some(Edit::AddVersion(version)), true);
        return vec![blocker(Code::NoCommonVersion, message, question.prepare(true))];
    };

    let mut findings = Vec::new();
    if subject.drops(storage) {
        let to = &refuge.name;
        let what =
            if is_rollback(now, &next.storage_version) { "a rollback" } else { "a release in between was skipped" };
        let installers = competing::installers(subject);
        let rivals = if installers.len() > 1 {
            format!(". Its installers are {}", text::list(installers, 10))
        } else {
            String::new()
        };
        let message = format!(
            "the release lacks the live storage version {storage} ({what}), so it will be refused until the objects are moved to {to}{rivals}"
        );
        findings.push(blocker(Code::StorageVersionDropped, message, question.prepare(true)));
        repair.before =
            Some(Edit::MoveStorage(Move { from: storage.clone(), to: to.clone(), was_served: refuge.served }));
    }
    let dropped: Vec<_> = now.old_stored_versions().filter(|version| subject.drops(version)).collect();
    if !dropped.is_empty() {
        let message = format!(
            "the release lacks {}, at which objects may still be stored, so it will be refused (status.storedVersions)",
            text::list(dropped, 10)
        );
        findings.push(blocker(Code::StoredVersionDropped, message, question.prepare(repair.before.is_some())));
    }
    if findings.is_empty() && now.needs_migration() && now.webhook.is_some() && next.webhook.is_none() {
        let fits =
            |version: &String| subject.now.schema(version).paths_missing_in(subject.next.storage_schema()).is_empty();
        let severity = if now.old_stored_versions().all(fits) { Severity::Warning } else { Severity::Blocker };
        let message = format!(
            "the release drops the conversion webhook while objects may still be stored at {}, so they would be read unconverted",
            text::list(now.old_stored_versions(), 10)
        );
        findings.push(Finding::new(Code::StoredVersionDropped, severity, &now.name, message, question.prepare(false)));
    }
    repair.migrates = !findings.is_empty();
    findings
}

fn is_rollback(now: &Crd, storage: &str) -> bool {
    let was_storage = now.old_stored_versions().any(|version| version == storage);
    was_storage || is_older(storage, &now.storage_version)
}
