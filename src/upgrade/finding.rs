//! What is wrong, as values. The words for it are in `render`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use clap::ValueEnum;
use serde::Serialize;
use serde_json::Value;

use super::edit::Move;
use super::facts::{
    AdmissionHook, Collision, Gap, HelmUse, Manifest, Objects, PreferredVersion, Refusal, ServingFault,
};
use super::installer::Method;
use super::membership::ReleaseOwner;
use super::release::Origin;
use crate::manifest::Place;
use crate::model::remedy::Blocker;
use crate::model::trim::UnverifiedTrim;
use crate::model::validate::BrokenRule;
use crate::model::watches::Watches;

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
}

impl Code {
    pub fn all() -> impl Iterator<Item = Self> {
        Self::value_variants().iter().copied()
    }

    /// Whether a finding of this code can be a blocker.
    pub fn can_block(self) -> bool {
        !matches!(
            self,
            Self::VersionInUse
                | Self::StaleOwnerReferences
                | Self::HelmReleaseStale
                | Self::AdmissionRuleStale
                | Self::CompetingInstallers
        )
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Blocker,
    Warning,
    /// It could not be checked.
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub resource: String,
    pub cause: Cause,
    pub paths: BTreeSet<String>,
    pub objects: Option<Objects>,
    pub locations: Vec<Place>,
    pub is_ignored: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    StoredVersionDropped {
        versions: BTreeSet<String>,
    },
    /// `storedVersions` does not list these versions, so the API server lets them go. But that list is in doubt.
    UnlistedVersionDropped {
        versions: BTreeSet<String>,
        doubt: UnverifiedTrim,
    },
    /// `fit` says whether objects at these stored versions fit the next storage version unconverted.
    WebhookDropped {
        versions: BTreeSet<String>,
        fit: bool,
        doubt: Option<UnverifiedTrim>,
    },
    StoredAtLostVersion {
        version: String,
    },

    StorageVersionDropped {
        step: Move,
        is_rollback: bool,
    },
    OnlyOlderVersionLeft {
        storage: String,
    },

    /// `entry` is the release's storage version, as an entry of `spec.versions`.
    NoCommonVersion {
        stored: BTreeSet<String>,
        entry: Value,
    },
    NeedsReleaseBetween {
        stored: BTreeSet<String>,
        next: String,
    },
    NoVersionLeft {
        storage: String,
    },

    StaleFieldOwners {
        versions: BTreeSet<String>,
        managers: BTreeSet<String>,
    },

    /// Objects hold values that a schema lacks. `roots` would accept that, and `misfits` are values of the wrong type.
    /// With `preferred`, they stay stored until a client writes through that version.
    Pruned {
        roots: BTreeSet<String>,
        misfits: BTreeMap<String, String>,
        preferred: Option<PreferredVersion>,
    },
    /// The same, and accepted. Unless `by_install`, only a migration prunes them.
    PrunedWithConsent {
        misfits: BTreeMap<String, String>,
        by_install: bool,
        is_saved: bool,
        preferred: Option<PreferredVersion>,
    },
    /// The install prunes values of `status`, before any migration could save them.
    StatusPruned,
    /// `refused` are the paths whose loss is not accepted.
    PrunedUnseen {
        version: String,
        refused: BTreeSet<String>,
        migrates: bool,
    },
    FieldsRemoved,
    /// There are no objects to go by.
    PreferredVersionNarrower {
        version: String,
    },
    StoredSchemaCut {
        version: String,
        step: Option<Move>,
        is_certain: bool,
        doubt: Option<UnverifiedTrim>,
    },
    LostInConversion,
    LostInConversionWithConsent {
        said: String,
    },
    ConversionUntried,
    WebhookDroppedWithMove {
        from: String,
        to: String,
    },

    CrdRemoved {
        owner: Option<ReleaseOwner>,
        is_in_crds_folder: bool,
        may_have_objects: bool,
    },

    /// With no `cause`, it fails for only some objects.
    WebhookFails {
        webhook: String,
        cause: Option<Blocker>,
    },
    InstalledWebhookFails {
        version: String,
        cause: Blocker,
    },

    /// With no method, the CRD is new.
    ApplyRefused {
        methods: Vec<Method>,
        refusal: Refusal,
        is_deciding: bool,
    },
    NotOwnedByHelm,
    OwnedByOtherRelease {
        namespace: String,
        name: String,
    },

    NoVersionServed {
        has_objects: bool,
    },
    NamesTaken(Collision),
    NotServed(ServingFault),

    ObjectsInvalid {
        rules: BTreeSet<BrokenRule>,
        refused: Writes,
    },
    RulesTightened {
        rules: BTreeSet<BrokenRule>,
    },
    RulesUnevaluated {
        code: Code,
        rules: BTreeSet<BrokenRule>,
    },

    ManifestsInvalid {
        manifests: Vec<Manifest>,
    },
    ManifestsUnserved {
        version: String,
        successor: Option<String>,
        manifests: Vec<Manifest>,
    },

    CrdMissing {
        lacks: Lack,
        origin: Origin,
        should_be_installed: bool,
    },
    KindUndefined {
        manifests: Vec<Manifest>,
    },
    KindDefinedTooLate {
        manifests: Vec<Manifest>,
        is_helm: bool,
        is_skipped: bool,
    },

    VersionInUse {
        version: String,
        watches: Watches,
        suspects: BTreeSet<String>,
        writers: BTreeSet<String>,
    },
    StaleOwnerReferences {
        repoint: Repoint,
        resources: BTreeSet<String>,
    },
    HelmReleaseStale {
        repoint: Repoint,
        stored: HelmUse,
    },
    AdmissionRuleStale {
        hook: AdmissionHook,
        versions: BTreeSet<String>,
        successor: Option<String>,
    },
    CompetingInstallers {
        managers: BTreeSet<String>,
    },

    UnreadableEdit,

    /// `may_block` says whether the look could have found a blocker.
    Unchecked {
        code: Code,
        gap: Gap,
        may_block: bool,
    },
}

/// Which writes of an invalid object the API server refuses.
#[derive(Clone, Debug, PartialEq)]
pub enum Writes {
    All,
    /// All that go through these versions.
    Through(BTreeSet<String>),
    /// Only those that change the invalid value to another invalid one.
    OfTheValue,
    /// One or the other, and there is no cluster to ask.
    DependOnServer,
}

/// What of the release's CRD the cluster lacks.
#[derive(Clone, Debug, PartialEq)]
pub enum Lack {
    Crd,
    Versions(BTreeSet<String>),
    Fields,
}

/// References to a kind that should name another version.
#[derive(Clone, Debug, PartialEq)]
pub struct Repoint {
    pub group: String,
    pub kind: String,
    pub from: String,
    /// `None` if no version that stays is served before the install.
    pub to: Option<String>,
}

impl Repoint {
    pub fn api_version(&self, version: &str) -> String {
        format!("{}/{version}", self.group)
    }
}

impl Cause {
    fn classify(&self) -> (Code, Severity) {
        use Severity::{Blocker, Unknown, Warning};
        let blocks_if = |condition: bool| if condition { Blocker } else { Warning };
        match self {
            Self::StoredVersionDropped { .. }
            | Self::UnlistedVersionDropped { .. }
            | Self::StoredAtLostVersion { .. } => (Code::StoredVersionDropped, Blocker),
            Self::WebhookDropped { fit, .. } => (Code::StoredVersionDropped, blocks_if(!fit)),
            Self::StorageVersionDropped { .. } | Self::OnlyOlderVersionLeft { .. } => {
                (Code::StorageVersionDropped, Blocker)
            }
            Self::NoCommonVersion { .. } | Self::NeedsReleaseBetween { .. } | Self::NoVersionLeft { .. } => {
                (Code::NoCommonVersion, Blocker)
            }
            Self::StaleFieldOwners { .. } => (Code::StaleFieldOwners, Blocker),
            Self::Pruned { .. } | Self::LostInConversion => (Code::DataLoss, Blocker),
            Self::PrunedWithConsent { .. }
            | Self::LostInConversionWithConsent { .. }
            | Self::StatusPruned
            | Self::FieldsRemoved
            | Self::PreferredVersionNarrower { .. } => (Code::DataLoss, Warning),
            Self::PrunedUnseen { refused, .. } if refused.is_empty() => (Code::DataLoss, Warning),
            Self::PrunedUnseen { migrates, .. } => (Code::DataLoss, if *migrates { Blocker } else { Unknown }),
            Self::StoredSchemaCut { is_certain, .. } => (Code::DataLoss, blocks_if(*is_certain)),
            Self::ConversionUntried | Self::WebhookDroppedWithMove { .. } => (Code::DataLoss, Unknown),
            Self::CrdRemoved { may_have_objects, .. } => (Code::CrdRemoved, blocks_if(*may_have_objects)),
            Self::WebhookFails { .. } | Self::InstalledWebhookFails { .. } => (Code::ConversionUnavailable, Blocker),
            Self::ApplyRefused { is_deciding, .. } => (Code::ApplyRejected, blocks_if(*is_deciding)),
            Self::NotOwnedByHelm => (Code::ApplyRejected, Warning),
            Self::OwnedByOtherRelease { .. } => (Code::ApplyRejected, Blocker),
            Self::NoVersionServed { has_objects } => (Code::CrdNotServed, blocks_if(*has_objects)),
            Self::NamesTaken(_) | Self::NotServed(_) => (Code::CrdNotServed, Blocker),
            Self::ObjectsInvalid { refused, .. } => (Code::ObjectsInvalid, blocks_if(*refused == Writes::All)),
            Self::RulesTightened { .. } => (Code::ObjectsInvalid, Warning),
            Self::ManifestsInvalid { .. } => (Code::ManifestInvalid, Blocker),
            Self::ManifestsUnserved { .. } => (Code::ManifestUsesDroppedVersion, Blocker),
            Self::CrdMissing { should_be_installed, .. } => (Code::CrdMissing, blocks_if(*should_be_installed)),
            Self::KindUndefined { .. } => (Code::CrdMissing, Blocker),
            Self::KindDefinedTooLate { is_helm, .. } => (Code::CrdMissing, blocks_if(*is_helm)),
            Self::VersionInUse { watches, writers, .. } => {
                (Code::VersionInUse, if is_client(*watches) || !writers.is_empty() { Warning } else { Unknown })
            }
            Self::StaleOwnerReferences { .. } => (Code::StaleOwnerReferences, Warning),
            Self::HelmReleaseStale { .. } => (Code::HelmReleaseStale, Warning),
            Self::AdmissionRuleStale { .. } => (Code::AdmissionRuleStale, Warning),
            Self::CompetingInstallers { .. } => (Code::CompetingInstallers, Warning),
            Self::UnreadableEdit => (Code::UnreadableEdit, Blocker),
            Self::RulesUnevaluated { code, .. } | Self::Unchecked { code, .. } => (*code, Unknown),
        }
    }
}

/// The garbage collector keeps one cluster-wide watch on any version that was ever the preferred one.
pub fn is_client(watches: Watches) -> bool {
    watches.cluster_wide > 1 || watches.narrower > 0
}

impl Finding {
    pub fn new(resource: &str, cause: Cause) -> Self {
        let resource = resource.to_owned();
        Self { resource, cause, paths: BTreeSet::new(), objects: None, locations: Vec::new(), is_ignored: false }
    }

    pub fn unchecked(resource: &str, code: Code, gap: &Gap) -> Self {
        Self::new(resource, Cause::Unchecked { code, gap: gap.clone(), may_block: code.can_block() })
    }

    pub fn with_paths(self, paths: impl IntoIterator<Item = String>) -> Self {
        Self { paths: paths.into_iter().collect(), ..self }
    }

    pub fn with_objects(self, objects: Objects) -> Self {
        Self { objects: Some(objects), ..self }
    }

    pub fn code(&self) -> Code {
        self.cause.classify().0
    }

    pub fn severity(&self) -> Severity {
        self.cause.classify().1
    }

    pub fn is_blocker(&self) -> bool {
        self.severity() == Severity::Blocker
    }

    /// Whether the install will remove values, which `prepare` has yet to save.
    pub fn needs_saving(&self) -> bool {
        matches!(self.cause, Cause::StatusPruned | Cause::PrunedWithConsent { by_install: true, is_saved: false, .. })
    }

    /// Whether it is an unknown that could have been a blocker.
    pub fn may_hide_blocker(&self) -> bool {
        match self.cause {
            Cause::Unchecked { may_block, .. } => may_block,
            _ => self.severity() == Severity::Unknown && self.code().can_block(),
        }
    }

    /// Whether it makes the command exit with 1.
    pub fn fails(&self, is_strict: bool) -> bool {
        !self.is_ignored && (is_strict || self.is_blocker() || self.may_hide_blocker())
    }
}
