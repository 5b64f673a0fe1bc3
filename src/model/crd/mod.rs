//! A CRD, reduced to what a migration needs. Schemas are apart, so that a thousand CRDs stay small.

pub mod edit;
pub mod history;
pub mod json;
pub mod overrides;
mod parse;
pub mod provenance;
pub mod record;
pub mod trim;
pub mod version;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::edit::{EditRecord, EditState, StorageMove};
use self::overrides::Overrides;
use self::trim::{ListWriter, UnverifiedTrim};
use super::schema::Schema;
use crate::api::{CrdRevision, Reason, Report};

pub const CRD_API_VERSION: &str = "apiextensions.k8s.io/v1";

/// The condition that Kubernetes' own migrator keeps on a CRD.
const OTHER_MIGRATOR: &str = "StorageMigrating";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Crd {
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub labels: BTreeMap<String, String>,
    pub opted_out: bool,
    pub overrides: Overrides,
    pub is_terminating: bool,
    pub edit: EditState,
    pub group: String,
    pub names: Names,
    pub is_namespaced: bool,
    pub versions: Vec<Version>,
    pub storage_version: String,
    pub stored_versions: Vec<String>,
    pub stored_versions_writer: ListWriter,
    /// Where the conversion webhook is, if there is one.
    pub webhook: Option<String>,
    /// The namespace and the name of that webhook's Service, unless it has a URL.
    pub webhook_service: Option<(String, String)>,
    /// When `spec.versions` last changed, according to the CRD's `managedFields`.
    pub versions_changed: Option<Timestamp>,
    /// The field manager that last wrote `spec.versions`, other than ours.
    pub installer: Option<String>,
    /// Equal for two reads that store objects alike: a digest of versions and conversion, `caBundle` aside.
    pub encoding: u64,
    pub conditions: Vec<Condition>,
}

/// An entry of a CRD's `status.conditions`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_transition_time: Option<String>,
    /// Other fields are kept because a write of our own condition must send all other conditions back.
    #[serde(flatten)]
    pub other_fields: serde_json::Map<String, Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Names {
    pub plural: String,
    pub singular: String,
    pub kind: String,
    #[serde(deserialize_with = "parse::null_as_default")]
    pub short_names: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Version {
    pub name: String,
    pub served: bool,
    pub has_status: bool,
    pub is_deprecated: bool,
}

impl Crd {
    pub fn version(&self, name: &str) -> Option<&Version> {
        self.versions.iter().find(|version| version.name == name)
    }

    pub fn serves(&self, version: &str) -> bool {
        self.version(version).is_some_and(|version| version.served)
    }

    pub fn deprecated_versions(&self) -> Vec<String> {
        self.versions.iter().filter(|version| version.is_deprecated).map(|version| version.name.clone()).collect()
    }

    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.kind == kind)
    }

    pub fn is_established(&self) -> bool {
        self.condition("Established").is_some_and(|condition| condition.status == "True")
    }

    /// Whether a `prepare` or `rescue` has edited it, and has not finished.
    pub fn is_being_edited(&self) -> bool {
        self.edit != EditState::None
    }

    /// What an unfinished `prepare` or `rescue` has changed so far.
    pub fn edit_record(&self) -> EditRecord {
        match &self.edit {
            EditState::Unfinished(record) => record.clone(),
            EditState::None | EditState::Unreadable => EditRecord::default(),
        }
    }

    /// The versions that an unfinished `rescue` has brought back, and that the CRD still has.
    pub fn rescued_versions(&self) -> BTreeSet<String> {
        self.edit_record().rescued.into_iter().filter(|name| self.version(name).is_some()).collect()
    }

    /// The storage version change that an unfinished `prepare` made, if the CRD is still as `prepare` left it.
    pub fn undoable_move(&self) -> Option<StorageMove> {
        let step = self.edit_record().moved?;
        (self.storage_version == step.to && self.stored_versions.contains(&step.from)).then_some(step)
    }

    pub fn version_names(&self) -> Vec<String> {
        self.versions.iter().map(|version| version.name.clone()).collect()
    }

    /// The served versions, the storage version first.
    pub fn served(&self) -> impl Iterator<Item = &Version> {
        let others = self.versions.iter().filter(|version| version.name != self.storage_version);
        self.version(&self.storage_version).into_iter().chain(others).filter(|version| version.served)
    }

    /// The newest version that came after the storage version.
    pub fn newer_version(&self) -> Option<&str> {
        let newer = self.versions.iter().filter(|it| version::is_older(&self.storage_version, &it.name));
        newer.map(|it| it.name.as_str()).max_by_key(|name| version::priority(name))
    }

    /// Every version but the storage version.
    pub fn other_versions(&self) -> impl Iterator<Item = &Version> {
        self.versions.iter().filter(|version| version.name != self.storage_version)
    }

    pub fn old_stored_versions(&self) -> impl Iterator<Item = &String> {
        self.stored_versions.iter().filter(|version| **version != self.storage_version)
    }

    pub fn needs_trim(&self) -> bool {
        self.old_stored_versions().next().is_some()
    }

    /// Whether objects may be stored at an old version.
    pub fn needs_migration(&self) -> bool {
        self.needs_trim() || self.unverified_trim().is_some()
    }

    /// The reason of a migration that has yet to begin.
    pub fn pending_reason(&self) -> Reason {
        match self.unverified_trim() {
            None | Some(UnverifiedTrim::OtherMigratorFailed) => Reason::NeedsMigration,
            Some(_) if self.needs_trim() => Reason::NeedsMigration,
            Some(_) => Reason::TrimUnverified,
        }
    }

    /// Whether objects may be stored at this version of the CRD.
    pub fn may_store(&self, version: &str) -> bool {
        self.stored_versions.iter().any(|stored| stored == version) || self.unverified_trim().is_some()
    }

    pub fn other_migrator_is_running(&self) -> bool {
        self.condition(OTHER_MIGRATOR).is_some_and(|condition| condition.status == "True")
    }

    /// When Kubernetes' own migrator failed, if its last run did.
    fn other_migrator_failure(&self) -> Option<&str> {
        let condition = self.condition(OTHER_MIGRATOR)?;
        let has_failed = condition.status == "False" && condition.reason == "MigrationFailed";
        has_failed.then(|| condition.last_transition_time.as_deref().unwrap_or_default())
    }

    /// Why the API server has never served this CRD, if it refuses to.
    pub fn refusal_to_serve(&self) -> Option<&str> {
        if self.is_established() {
            return None;
        }
        self.condition("NamesAccepted").filter(|names| names.status == "False").map(|names| names.message.as_str())
    }

    pub fn revision(&self) -> CrdRevision {
        CrdRevision { uid: self.uid.clone(), generation: self.generation }
    }

    /// A report that says no more than the CRD itself does.
    pub fn report(&self) -> Report {
        let mut report = Report {
            name: self.name.clone(),
            storage_version: Some(self.storage_version.clone()),
            stored_versions: self.stored_versions.clone(),
            ..Report::default()
        };
        if self.other_migrator_is_running() {
            report.warn(
                Reason::OtherMigratorRunning,
                "Kubernetes' own migrator is running on this CRD. It does not check for loss, and it trims storedVersions even \
                 if it fails. Look again when it has ended",
            );
        }
        report
    }
}

/// A CRD with its schemas.
#[derive(Clone, Debug)]
pub struct Definition {
    pub crd: Crd,
    schemas: BTreeMap<String, Arc<Schema>>,
    unchecked: Arc<Schema>,
}

impl Definition {
    pub fn schema(&self, version: &str) -> &Arc<Schema> {
        self.schemas.get(version).unwrap_or(&self.unchecked)
    }

    pub fn storage_schema(&self) -> &Arc<Schema> {
        self.schema(&self.crd.storage_version)
    }
}
