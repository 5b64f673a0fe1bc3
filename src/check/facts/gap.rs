//! A fact is known, or unknown with the cause.

use std::fmt;

use crate::model::Obstacle;

/// Known, or unknown with the cause. No judge can read a look that failed as "nothing found".
pub type Fact<T> = Result<T, Gap>;

/// Why something is not known.
#[derive(Clone, Debug, PartialEq)]
pub enum Gap {
    /// It was tried, and failed.
    Failed(Obstacle),
    NoCluster,
    /// RBAC refuses a dry run. The read-only role is meant to lack that right, as it is the right to write.
    MayNotDryRun,
    /// RBAC refuses a list of Secrets or ConfigMaps, as it is meant to for the read-only role, and no Helm release was named.
    MayNotReadSecrets,
    /// It is in an API group that the controller was not given.
    OutOfScope,
    /// The input may be only a part of the release.
    PartialRelease,
    /// Nothing tells which installed release the input replaces, if any.
    NoOwner,
    /// Versions are retired, and there is no release to look at.
    NoRelease,
    /// Only a conversion webhook that is not installed yet could tell.
    NeedsWebhook,
    /// Pruning stays off by the method that was last used, and no method was named.
    PruningStaysOff,
    /// These deployers did not change, and lead to what cannot be read.
    NotFollowed(String),
    /// Nothing depends on it, as when the release leaves a CRD as it is.
    NotAsked,
}

impl Gap {
    /// Whether a look was wanted and went wrong. Any other gap is only listed as skipped.
    pub fn is_failure(&self) -> bool {
        matches!(self, Self::Failed(_))
    }

    /// Whether it takes the place of the gap that is known so far. The first one stays, unless it would hide a failure.
    pub fn replaces(&self, known: Option<&Self>) -> bool {
        known.is_none_or(|known| !known.is_failure() && self.is_failure())
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Failed(cause) => &cause.message,
            Self::NoCluster => "that takes a cluster",
            Self::MayNotDryRun => "a dry run takes the right to write, which this account lacks",
            Self::MayNotReadSecrets => "that takes the right to list Secrets and ConfigMaps, which this account lacks",
            Self::OutOfScope => "that takes API groups which the controller was not given",
            Self::PartialRelease => {
                "the input may be a part of the release. If it is all of it, add --release or --prune"
            }
            Self::NoOwner => {
                "no installed CRD of the input bears an installer's marks. For a Helm upgrade, add --release"
            }
            Self::NoRelease => "that takes the release itself",
            Self::NeedsWebhook => "that takes a conversion webhook which is not installed yet",
            Self::PruningStaysOff => {
                "a CRD keeps preserveUnknownFields: true if it is installed as it last was. For another way, add --method"
            }
            Self::NotFollowed(names) => return write!(f, "what {names} installs cannot be read, and seems unchanged"),
            Self::NotAsked => "nothing depends on it",
        })
    }
}

/// What a search found, and why there may be more.
#[derive(Clone, Debug)]
pub struct Partial<T> {
    pub found: Vec<T>,
    pub gap: Option<Gap>,
}

impl<T> Default for Partial<T> {
    fn default() -> Self {
        Self { found: Vec::new(), gap: None }
    }
}

impl<T> Partial<T> {
    pub fn unknown(gap: Gap) -> Self {
        Self { found: Vec::new(), gap: Some(gap) }
    }

    pub fn add_gap(&mut self, gap: Gap) {
        if gap.replaces(self.gap.as_ref()) {
            self.gap = Some(gap);
        }
    }
}
