//! The way out of a finding.

use std::collections::BTreeSet;

use crate::model::{Edit, HelmReleaseId, ReleaseOwner, Repoint};

/// Advice in words, and what to run, if a command helps.
#[derive(Clone, Debug, PartialEq)]
pub struct Fix<C = FixCommand> {
    pub advice: String,
    pub command: Option<C>,
}

impl<C> Fix<C> {
    pub fn by_hand(advice: impl Into<String>) -> Self {
        Self { advice: advice.into(), command: None }
    }

    pub fn run(advice: impl Into<String>, command: C) -> Self {
        Self { advice: advice.into(), command: Some(command) }
    }
}

impl Fix {
    /// For a finding that has a [`Repair`].
    pub fn prepare() -> Self {
        Self::run("", FixCommand::Prepare)
    }
}

/// A suggested command, less the flags that only the command line knows. Arguments are quoted for a shell.
#[derive(Clone, Debug, PartialEq)]
pub enum FixCommand {
    /// `prepare` on the same release.
    Prepare,
    /// The same, accepting the finding's loss. `show_values` are the arguments of a kubectl command that shows it.
    AcceptLoss {
        show_values: Option<String>,
    },
    Ours(String),
    Kubectl(String),
    Helm(String),
    /// Applies the CRDs of the release's chart.
    ApplyChartCrds,
}

/// What `prepare` has to do to remove a finding.
#[derive(Clone, Debug, PartialEq)]
pub enum Repair {
    /// A migration off these versions, after an edit that moves storage.
    Migrate {
        retire: BTreeSet<String>,
        edit: Option<Edit>,
    },
    Edit(Edit),
    /// Gives the installer these fields of the CRD, which another field manager owns.
    HandOver(BTreeSet<String>),
    /// Gives the installer the fields that a killed run of ours still owns.
    HandBack,
    /// Marks the CRD so that this installer does not delete it.
    Keep(ReleaseOwner),
    RepointOwnerReferences {
        resources: BTreeSet<String>,
        repoint: Repoint,
    },
    RepointHelmRelease {
        release: HelmReleaseId,
        repoint: Repoint,
    },
}

impl Repair {
    pub fn migrate(retire: impl IntoIterator<Item = String>, edit: Option<Edit>) -> Self {
        Self::Migrate { retire: retire.into_iter().collect(), edit }
    }

    /// Whether it takes `--allow-crd-changes`.
    pub fn edits_crd(&self) -> bool {
        !self.repoints() && !matches!(self, Self::Migrate { edit: None, .. } | Self::HandBack)
    }

    /// Whether it takes `--repair-references`.
    pub fn repoints(&self) -> bool {
        matches!(self, Self::RepointOwnerReferences { .. } | Self::RepointHelmRelease { .. })
    }
}
