use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::reason::Reason;

/// The state of one resource.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// The resource's full name.
    pub name: String,
    /// The version at which new writes are stored. A built-in resource has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub storage_version: Option<String>,
    /// The CRD's status.storedVersions.
    #[serde(default)]
    pub stored_versions: Vec<String>,
    /// One of Pending, Waiting, Running, Current, Blocked and Unreadable.
    #[schemars(with = "String")]
    pub phase: Phase,
    /// Why the resource is not Current, as one word.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub reason: Option<Reason>,
    /// Why the resource is not Current, and what to do next.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// How the API servers were checked before the pass: sampled or verified.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub fence: Option<FenceKind>,
    /// The counts of the latest pass.
    #[serde(default)]
    pub objects: Counts,
    /// The first objects that stand in the way. objects.failed counts them all.
    #[serde(default)]
    pub failures: Vec<Failure>,
    /// What is worth knowing, but blocks nothing.
    #[serde(default)]
    pub warnings: Vec<Warning>,
    /// Where the values are that a rewrite removes, if there are any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub saved_values: Option<SavedValues>,
    /// Only `status` tells this, and only of a CRD.
    #[serde(default, skip_deserializing, skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub versions: Option<Vec<VersionStatus>>,
}

/// Whether a version other than the storage version could be removed from its CRD today.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct VersionStatus {
    pub name: String,
    pub removable: bool,
    /// The first thing that holds it.
    pub reason: Option<Reason>,
    /// All that holds it, and what was not looked at.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
}

/// Values that were saved before a write could remove them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SavedValues {
    /// How many objects they are of.
    #[schemars(with = "i64")]
    pub objects: u64,
    /// The file, or the namespace of the Secrets.
    pub place: String,
    /// The command that puts them back.
    pub restore: String,
}

impl Report {
    pub fn enter(&mut self, phase: Phase, reason: Reason, message: impl Into<String>) {
        self.phase = phase;
        self.reason = Some(reason);
        self.message = Some(message.into());
    }

    pub fn mark_current(&mut self) {
        self.phase = Phase::Current;
        self.reason = None;
        self.message = None;
    }

    pub fn warn(&mut self, reason: Reason, message: impl Into<String>) {
        self.warnings.push(Warning { reason, message: message.into() });
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    Waiting,
    Running,
    Current,
    Blocked,
    Unreadable,
    /// Also whatever a later release wrote that we do not know.
    #[default]
    #[serde(other)]
    Pending,
}

impl Phase {
    /// Whether something must change before the resource can become Current.
    pub fn is_stuck(self) -> bool {
        matches!(self, Self::Blocked | Self::Unreadable)
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FenceKind {
    Verified,
    #[serde(other)]
    Sampled,
}

/// Objects by outcome.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Counts {
    /// Objects that the pass brought to the storage version, or would have in a dry run.
    #[serde(default)]
    #[schemars(with = "i64")]
    pub migrated: u64,
    /// Objects that were left as they were.
    #[serde(default)]
    #[schemars(with = "i64")]
    pub failed: u64,
    /// Objects whose managedFields still name an old version.
    #[serde(default)]
    #[schemars(with = "i64")]
    pub stale_owners: u64,
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.migrated += other.migrated;
        self.failed += other.failed;
        self.stale_owners += other.stale_owners;
    }
}

/// An object that stands in the way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    /// The object's namespace, unless it is cluster-scoped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// The object's name.
    pub name: String,
    /// The cause, as one word.
    #[schemars(with = "String")]
    pub reason: Reason,
    /// The cause, and the way out.
    pub message: String,
    /// The paths whose loss would have to be accepted, if that is a way out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<String>,
}

impl Failure {
    /// `namespace/name`, or the bare name.
    pub fn object(&self) -> String {
        match &self.namespace {
            Some(namespace) => format!("{namespace}/{}", self.name),
            None => self.name.clone(),
        }
    }
}

/// Something worth knowing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Warning {
    /// Its kind, as one word.
    #[schemars(with = "String")]
    pub reason: Reason,
    /// What was found.
    pub message: String,
}

/// Where an interrupted pass goes on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Checkpoint {
    /// The CRD that the pass ran on. A built-in resource has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub crd: Option<CrdRevision>,
    /// The generation of this request that the pass ran for.
    pub generation: i64,
    /// The API server's token for the rest of the list.
    #[serde(rename = "continue")]
    pub token: String,
    /// The objects that are behind the token.
    pub objects: Counts,
}

/// One generation of one CRD.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CrdRevision {
    /// The CRD's metadata.uid.
    pub uid: String,
    /// The CRD's metadata.generation.
    pub generation: i64,
}
