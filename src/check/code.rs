//! The codes of findings. They are a contract, and their order is that of the output.

use std::fmt;

use clap::ValueEnum;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, ValueEnum)]
#[value(rename_all = "verbatim")]
pub enum Code {
    StoredVersionDropped,
    StorageVersionDropped,
    NoCommonVersion,
    StaleFieldOwners,
    DataLoss,
    CrdRemoved,
    ConversionUnavailable,
    ApplyRejected,
    CrdNotServed,
    ObjectsInvalid,
    ManifestInvalid,
    ManifestUsesDroppedVersion,
    CrdMissing,
    VersionInUse,
    StaleOwnerReferences,
    HelmReleaseStale,
    AdmissionRuleStale,
    CompetingInstallers,
    UnreadableEdit,
    ReleaseTooLarge,
    NotRendered,
}

impl Code {
    pub fn all() -> impl Iterator<Item = Self> {
        Self::value_variants().iter().copied()
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
