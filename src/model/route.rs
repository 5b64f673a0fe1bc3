//! Through which versions a CRD's objects are read, checked and written.

use std::collections::BTreeSet;

use super::crd::{Crd, Definition, Version};
use super::owners::{FieldManager, Labels};
use super::path::{self, AcceptedLoss};
use super::remedy::{self, Blocker};
use super::text;
use super::version::priority;
use crate::api::{Reason, Warning};

/// How to learn what a rewrite would lose of an object stored at an old version.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Check {
    /// Conversion is `None`, and the storage schema has room for everything.
    Needless,
    /// Conversion is `None`, so the storage version shows exactly what a rewrite keeps: compare the two views.
    Views,
    /// A webhook converts. Where a value leaves its path, a dry run through the old version shows whether it is kept.
    Webhook,
}

#[derive(Debug)]
pub struct Source {
    pub version: Version,
    pub check: Check,
    /// Whether objects are taken to be stored at it.
    pub may_be_stored: bool,
}

#[derive(Debug)]
pub struct Route {
    pub definition: Definition,
    /// The storage version, unless that is unserved.
    pub write: Version,
    /// Every served version but the storage version.
    pub sources: Vec<Source>,
    /// Unserved versions that a rewrite might lose something of, and at which nothing is said to be stored.
    pub unreadable: BTreeSet<String>,
    pub labels: Labels,
    /// Set if no object may be written. A CRD without objects can be trimmed all the same.
    pub unwritable: Option<Blocker>,
    pub warnings: Vec<Warning>,
}

/// What the user asks of a migration, as far as it decides the route.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// Objects may be stored at any version, whatever `storedVersions` says.
    pub force: bool,
    pub backs_up: bool,
    pub retire: &'a BTreeSet<String>,
    pub accepted: &'a AcceptedLoss,
}

impl Route {
    pub fn plan(definition: Definition, request: Request) -> Result<Self, Blocker> {
        let Request { force, backs_up, retire, accepted } = request;
        let crd = &definition.crd;
        let storage = definition.storage_schema();
        let covering = crd.served().find(|version| {
            version.name == crd.storage_version || storage.paths_missing_in(definition.schema(&version.name)).is_empty()
        });
        let write = covering.or(crd.served().next()).ok_or_else(remedy::no_served_version)?.clone();
        let mut unwritable = covering.is_none().then(|| storage_unserved(crd));

        let (mut sources, mut unreadable, mut warnings) = (Vec::new(), BTreeSet::new(), Vec::new());
        for version in crd.versions.iter().filter(|version| version.name != crd.storage_version) {
            let is_stored = crd.stored_versions.contains(&version.name);
            let missing = definition.schema(&version.name).paths_missing_in(storage);
            let check = match crd.webhook {
                Some(_) => Check::Webhook,
                None if missing.is_empty() => Check::Needless,
                None => Check::Views,
            };
            if version.served {
                sources.push(Source { version: version.clone(), check, may_be_stored: is_stored || force });
            } else if check != Check::Needless {
                unreadable.extend((!is_stored).then(|| version.name.clone()));
                let at_risk = at_risk(&missing, accepted);
                if is_stored && check == Check::Views && !at_risk.is_empty() {
                    unwritable.get_or_insert_with(|| unchecked(&version.name, &at_risk));
                } else if is_stored && backs_up && (check == Check::Webhook || has_values(&missing)) {
                    unwritable.get_or_insert_with(|| cannot_back_up(&version.name));
                } else if is_stored || force {
                    let message = format!(
                        "{} is not served, so what a rewrite loses of objects stored at it cannot be checked",
                        version.name
                    );
                    warnings.push(Warning { reason: Reason::LossUnchecked, message });
                }
            }
        }
        let labels = labels(crd, retire);
        Ok(Self { definition, write, sources, unreadable, labels, unwritable, warnings })
    }

    /// For an object that may be stored at an unreadable version after all: blocks if an owner of that version shows that it
    /// may hold a field which a rewrite prunes.
    pub fn unseen_loss(&self, owner: &FieldManager, request: Request) -> Option<Blocker> {
        let dropped = self.labels.relabel(std::slice::from_ref(owner), self.definition.storage_schema())?.dropped;
        let at_risk = at_risk(&dropped, request.accepted);
        if self.crd().webhook.is_none() && !at_risk.is_empty() {
            return Some(unchecked(owner.version(), &at_risk));
        }
        (request.backs_up && has_values(&dropped)).then(|| cannot_back_up(owner.version()))
    }

    /// Whether objects are read and written through the storage version itself.
    pub fn is_direct(&self) -> bool {
        self.write.name == self.crd().storage_version
    }

    pub fn crd(&self) -> &Crd {
        &self.definition.crd
    }
}

fn labels(crd: &Crd, retire: &BTreeSet<String>) -> Labels {
    let is_future = |name: &&String| {
        priority(name) > priority(&crd.storage_version)
            && !crd.stored_versions.contains(name)
            && !retire.contains(*name)
    };
    Labels {
        api_version: format!("{}/{}", crd.group, crd.storage_version),
        future: crd.served().map(|version| &version.name).filter(is_future).cloned().collect(),
    }
}

fn at_risk<'a>(paths: &'a BTreeSet<String>, accepted: &AcceptedLoss) -> Vec<&'a str> {
    paths.iter().map(String::as_str).filter(|at| !path::is_within(at, "status") && !accepted.covers(at)).collect()
}

fn has_values(paths: &BTreeSet<String>) -> bool {
    paths.iter().any(|at| !path::is_within(at, "status"))
}

fn cannot_back_up(version: &str) -> Blocker {
    Blocker::new(
        Reason::BackupFailed,
        format!(
            "{version} is not served, so the values that a rewrite may lose cannot be read, and the backup would lack them. Set \
             served: true on {version} until the migration is done, or go without --backup"
        ),
    )
}

fn storage_unserved(crd: &Crd) -> Blocker {
    let storage = &crd.storage_version;
    Blocker::new(
        Reason::StorageVersionUnserved,
        format!(
            "the storage version {storage} is not served, and a write through any served version would drop fields that only \
             {storage} has. Set served: true on {storage}"
        ),
    )
}

fn unchecked(version: &str, at_risk: &[&str]) -> Blocker {
    Blocker::new(
        Reason::LossUnchecked,
        format!(
            "objects stored at {version} may hold {}, which the storage version lacks, and {version} is not served, so that cannot \
             be checked. Set served: true on {version}, or accept the loss with {} (in a StorageMigration: spec.allowDataLoss)",
            text::list(at_risk, 20),
            path::acceptance_flags(at_risk.iter().copied())
        ),
    )
}
