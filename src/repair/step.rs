//! One step of a repair. The steps that are shown, asked about, printed as commands and taken are the same values.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::api::{Phase, Report};
use crate::model::{AcceptedLoss, Edit, HelmReleaseId, Installer, ReleaseOwner, Repoint, Schema};

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub crd: String,
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Saves the values that a move of storage, or the install, may remove.
    SaveValues {
        at_stake: Vec<ValuesAtRisk>,
    },
    /// Saves every object, as each of these versions shows it.
    BackUp {
        versions: BTreeSet<String>,
    },
    /// `installer` gets back the fields that the edit takes.
    Edit {
        edit: Edit,
        installer: Option<Installer>,
    },
    /// A dry run of the migration, once storage has moved. If it is refused, every move is undone.
    Trial {
        retire: BTreeSet<String>,
    },
    /// Adds versions to `storedVersions`, so that the API server guards them and a migration looks for objects there.
    ListAsStored {
        versions: BTreeSet<String>,
    },
    Migrate {
        retire: BTreeSet<String>,
    },
    RepointHelmRelease {
        release: HelmReleaseId,
        repoint: Repoint,
    },
    RepointOwnerReferences {
        resources: BTreeSet<String>,
        repoint: Repoint,
    },
    /// Marks the CRD so that its installer does not delete it.
    Keep {
        owner: ReleaseOwner,
    },
    /// Sets the CRD's annotation to these paths, so that the guard lets the install through.
    AcceptLoss {
        paths: AcceptedLoss,
    },
    /// Leaves no trace of our edits. The installer also gets the `contested` fields, on which its apply would conflict.
    HandBack {
        installer: Option<Installer>,
        contested: BTreeSet<String>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum ValuesAtRisk {
    /// What this live version shows, and the schema has no place for.
    Pruned { version: String, schema: Arc<Schema> },
    /// What the conversion webhook does not carry over to this served version.
    Converted { to: String },
    /// Every value that this version shows, as the new storage version is unserved and cannot be compared.
    Everything { version: String },
}

/// The order of a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Backups,
    Moves,
    Trials,
    EditsForMigration,
    Migrations,
    References,
    EditsForInstall,
    HandingBack,
}

impl Step {
    pub fn new(crd: &str, action: Action) -> Self {
        Self { crd: crd.to_owned(), action }
    }

    pub fn stage(&self) -> Stage {
        match &self.action {
            Action::SaveValues { .. } | Action::BackUp { .. } => Stage::Backups,
            Action::Edit { edit: Edit::MoveStorage(_) | Edit::MoveBack(_), .. } => Stage::Moves,
            Action::Trial { .. } => Stage::Trials,
            Action::Edit { edit: Edit::AddVersion(entry), .. } if entry["storage"] == true => Stage::EditsForMigration,
            Action::Edit { edit: Edit::RestoreVersion(_), .. } | Action::ListAsStored { .. } => {
                Stage::EditsForMigration
            }
            Action::Migrate { .. } => Stage::Migrations,
            Action::RepointHelmRelease { .. } | Action::RepointOwnerReferences { .. } => Stage::References,
            Action::Edit { .. } | Action::Keep { .. } | Action::AcceptLoss { .. } => Stage::EditsForInstall,
            Action::HandBack { .. } => Stage::HandingBack,
        }
    }

    /// Whether it takes `--allow-crd-changes`.
    pub fn edits_crd(&self) -> bool {
        match &self.action {
            Action::Edit { .. } | Action::ListAsStored { .. } | Action::Keep { .. } => true,
            Action::HandBack { contested, .. } => !contested.is_empty(),
            _ => false,
        }
    }

    pub fn helm_release(&self) -> Option<&HelmReleaseId> {
        match &self.action {
            Action::RepointHelmRelease { release, .. } => Some(release),
            _ => None,
        }
    }

    /// Whether the CRD's migration cannot be tried before this step is taken.
    pub fn precedes_migration(&self) -> bool {
        matches!(self.stage(), Stage::Moves | Stage::EditsForMigration)
    }
}

/// The steps that can be taken. Without `--allow-crd-changes`, those of a CRD end at its first edit, on which the rest may depend.
pub fn permitted(steps: &[Step], may_edit_crds: bool) -> Vec<Step> {
    let mut held_up = BTreeSet::new();
    let mut is_permitted = |step: &&Step| {
        if step.edits_crd() && !may_edit_crds {
            held_up.insert(step.crd.clone());
        }
        !held_up.contains(&step.crd)
    };
    steps.iter().filter(&mut is_permitted).cloned().collect()
}

/// The steps of one stage that can still be taken after these migrations. A CRD whose migration is blocked gets no
/// further step, and a Helm release is repaired for all of its CRDs or for none.
pub fn runnable<'a>(stage: &'a [Step], reports: &[Report]) -> Vec<&'a Step> {
    let is_held_up =
        |step: &&Step| reports.iter().any(|report| report.name == step.crd && report.phase != Phase::Current);
    let releases: BTreeSet<_> = stage.iter().filter(is_held_up).filter_map(Step::helm_release).collect();
    let waits = |step: &&Step| is_held_up(step) || step.helm_release().is_some_and(|own| releases.contains(own));
    stage.iter().filter(|step| !waits(step)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::install::helm::Driver;

    #[test]
    fn a_blocked_migration_holds_up_its_crd_and_the_helm_releases_that_name_it() {
        let repoint = |crd: &str, name: &str| {
            let release = HelmReleaseId { namespace: "shop".into(), name: name.into(), driver: Driver::Secret };
            Step::new(crd, Action::RepointHelmRelease { release, repoint: Repoint::default() })
        };
        let stage = [repoint("a", "cart"), repoint("b", "cart"), repoint("b", "till")];
        for (phase, expected) in [(Phase::Current, &stage[..]), (Phase::Blocked, &stage[2..])] {
            let reports = [Report { name: "a".into(), phase, ..Report::default() }];
            assert_eq!(runnable(&stage, &reports), Vec::from_iter(expected), "{phase}");
        }
    }
}
