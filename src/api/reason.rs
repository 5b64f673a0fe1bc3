use std::fmt;

use serde::{Deserialize, Serialize};

/// Why a resource, an object or a request is as it is. docs/reference/reasons.md gives each one's remedy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Reason {
    // On the way.
    NeedsMigration,
    TrimUnverified,
    Soaking,
    Settling,
    StaleServer,
    Migrating,
    Migrated,
    DryRun,
    Suspended,
    StandingAside,
    NoMatch,

    // One object failed.
    DataLoss,
    AdmissionMutates,
    AdmissionDenied,
    Invalid,
    OwnershipAtRisk,
    TooLarge,
    NamespaceGone,
    ConversionFailed,
    LossUnchecked,
    StaleOwners,
    RequestFailed,

    // The whole resource is held up.
    StillStorageVersion,
    NoServedVersion,
    StorageVersionUnserved,
    ConversionUnavailable,
    AdmissionUnavailable,
    Forbidden,
    Unauthorized,
    ServerUnavailable,
    CrdUnstable,
    BackupFailed,
    OutOfScope,
    TimedOut,
    Interrupted,
    VersionGone,
    CorruptObject,
    ListFiltered,
    CrdNotServed,
    UnfinishedEdit,
    BadInput,

    // Something else still needs a version that is to be retired.
    VersionInUse,
    StaleOwnerReferences,
    HelmReleaseStale,
    AdmissionRuleStale,

    // Only ever warnings.
    OldVersionWriters,
    LossAccepted,
    HarmlessDifference,
    OwnershipDropped,
    GenerationRaised,
    UnknownVersion,
    OtherMigratorRunning,
    ValuesLost,
    NotLookedAt,

    /// Read from a status that a later release wrote.
    #[serde(other)]
    Unknown,
}

impl Reason {
    /// Whether the cluster could not be reached, or would not let us in.
    pub fn is_access(self) -> bool {
        matches!(self, Self::Forbidden | Self::Unauthorized | Self::ServerUnavailable)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
