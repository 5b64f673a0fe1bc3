//! Takes steps, one file a kind. Each reads what it changes afresh, so that it can be taken again after a kill.

pub mod edit;
mod helm_objects;
mod helm_release;
mod helm_witnesses;
mod owner_references;
mod save;
mod stored_versions;

use std::collections::BTreeSet;

use self::edit::Live;
use super::finding::Finding;
use super::plan;
use super::step::{Action, Stage, Step};
use crate::api::{Phase, Report, SavedValues};
use crate::cluster::helm::Location;
use crate::convert::Webhooks;
use crate::migrate::save::Store;
use crate::migrate::{Engine, Options};
use crate::model::remedy::Blocker;
use crate::model::target::Target;

/// Shows the user what happens, and asks for leave.
pub trait Prompt {
    /// Runs the migrations together, and judges each against its versions to retire.
    async fn migrate(&self, migrations: Vec<(Target, Options)>) -> Vec<Report>;

    /// Shows the accepted losses and the steps, and asks, if there is anyone to ask.
    async fn confirm(&self, losses: &[&Finding], steps: &[Step]) -> Result<(), Blocker>;

    /// Shows what these migrations would lose of what is accepted, and asks likewise.
    async fn confirm_loss(&self, migrations: &[(Target, Options)]) -> Result<(), Blocker>;

    /// Tells of a step as it is taken.
    fn announce(&self, step: &Step);

    /// Tells where values of this CRD have been saved, ahead of any migration.
    fn announce_saved(&self, crd: &str, saved: &SavedValues);
}

pub struct Executor<'a, P> {
    pub engine: &'a Engine,
    /// For every migration.
    pub options: &'a Options,
    pub may_edit_crds: bool,
    pub prompt: &'a P,
}

#[derive(Default)]
pub struct Executed {
    pub reports: Vec<Report>,
    /// Set if a trial was refused: the moves of storage, and the steps that undid them.
    pub undone: Option<Vec<Step>>,
    /// The first step that failed and held up no other.
    pub failure: Option<Blocker>,
}

impl<P: Prompt> Executor<'_, P> {
    /// A CRD whose migration is blocked gets no further step. The others go on.
    pub async fn run(&self, steps: &[Step]) -> Result<Executed, Blocker> {
        let mut executed = Executed::default();
        for stage in steps.chunk_by(|a, b| a.stage() == b.stage()) {
            let is_held_up = |step: &&Step| {
                executed.reports.iter().any(|report| report.name == step.crd && report.phase != Phase::Current)
            };
            // A Helm release is repaired for all of its CRDs, or for none.
            let releases: BTreeSet<_> = stage.iter().filter(is_held_up).filter_map(release_of).collect();
            let waits = |step: &&Step| is_held_up(step) || release_of(step).is_some_and(|own| releases.contains(own));
            let stage: Vec<&Step> = stage.iter().filter(|step| !waits(step)).collect();
            match stage.first().map(|step| step.stage()) {
                Some(Stage::Trials) => {
                    if let Some(refused) = self.try_moves(&stage).await? {
                        return Ok(refused);
                    }
                }
                Some(Stage::Migrations) => {
                    for step in &stage {
                        edit::forget_move(&self.engine.cluster, &step.crd).await?;
                    }
                    executed.reports = self.prompt.migrate(self.migrations(&stage, false).await?).await;
                }
                _ => executed.failure = executed.failure.or(self.take_each(&stage, steps, false).await?),
            }
        }
        Ok(executed)
    }

    /// Dry-runs every step that does not wait for another. A step that waits for an edit of its CRD is left untried.
    pub async fn rehearse(&self, steps: &[Step]) -> Result<Executed, Blocker> {
        let waits = |step: &Step| steps.iter().any(|edit| edit.crd == step.crd && edit.precedes_migration());
        let migrations: Vec<_> =
            steps.iter().filter(|step| step.stage() == Stage::Migrations && !waits(step)).collect();
        let reports = self.prompt.migrate(self.migrations(&migrations, true).await?).await;
        let others: Vec<_> = steps.iter().filter(|step| self.may_edit_crds || !step.edits_crd()).collect();
        Ok(Executed { reports, undone: None, failure: self.take_each(&others, steps, true).await? })
    }

    /// References are independent of each other, so those that cannot be repaired are returned, as one cause. Any other
    /// failure ends the run.
    async fn take_each(&self, steps: &[&Step], plan: &[Step], dry_run: bool) -> Result<Option<Blocker>, Blocker> {
        let mut failure: Option<Blocker> = None;
        let webhooks = Webhooks::new(Some(self.engine.cluster.clone()));
        for step in steps {
            if !dry_run {
                self.prompt.announce(step);
            }
            match self.take(step, plan, &webhooks, dry_run).await {
                Err(cause) if step.stage() == Stage::References => match &mut failure {
                    Some(first) if first.message.contains(&cause.message) => {}
                    Some(first) => first.message += &format!(". Also, {cause}"),
                    None => failure = Some(cause),
                },
                outcome => outcome?,
            }
        }
        Ok(failure)
    }

    async fn take(&self, step: &Step, plan: &[Step], webhooks: &Webhooks, dry_run: bool) -> Result<(), Blocker> {
        let (cluster, name) = (&self.engine.cluster, &step.crd);
        let backup = if dry_run { &Store::Nowhere } else { &self.options.store };
        match &step.action {
            Action::Edit { edit, installer } => edit::make(cluster, name, edit, installer.as_ref(), dry_run).await,
            Action::Keep { owner } => edit::keep(cluster, name, owner, dry_run).await,
            Action::RepointHelmRelease { release, .. } => {
                // The first step of a release does the work of them all, so that it is never left half repaired.
                if plan.iter().find(|other| release_of(other) == Some(release)) != Some(step) {
                    return Ok(());
                }
                helm_release::Repair { cluster, webhooks, release, plan, backup, dry_run }.run().await
            }
            Action::RepointOwnerReferences { resources, repoint } => {
                let migrated = plan
                    .iter()
                    .filter(|step| dry_run && step.stage() == Stage::Migrations)
                    .map(|step| step.crd.as_str());
                let repair = owner_references::Repair { engine: self.engine, repoint, backup, dry_run };
                repair.run(resources, &migrated.collect()).await
            }
            _ if dry_run => Ok(()),
            Action::SaveValues { at_stake } => {
                let saved = save::values(self.engine, name, at_stake, self.options).await?;
                saved.iter().for_each(|saved| self.prompt.announce_saved(name, saved));
                Ok(())
            }
            Action::BackUp { versions } => save::whole(cluster, name, versions, backup).await,
            Action::ListAsStored { versions } => stored_versions::add(cluster, name, versions).await,
            Action::HandBack { installer, contested } => {
                edit::finish(cluster, name, installer.as_ref(), contested).await
            }
            // These are taken a whole stage at a time.
            Action::Trial { .. } | Action::Migrate { .. } => Ok(()),
        }
    }

    pub async fn migrations(&self, steps: &[&Step], dry_run: bool) -> Result<Vec<(Target, Options)>, Blocker> {
        let mut migrations = Vec::new();
        for step in steps {
            let (Action::Trial { retire } | Action::Migrate { retire }) = &step.action else { continue };
            let crd = Live::require(&self.engine.cluster, &step.crd).await?.crd;
            let options = Options {
                dry_run,
                is_trial: step.stage() == Stage::Trials,
                retire: retire.clone(),
                after_own_edit: crd.is_being_edited,
                ..self.options.clone()
            };
            migrations.push((Target::Custom(crd.into()), options));
        }
        Ok(migrations)
    }

    /// Dry-runs every object of the CRDs whose storage has moved. If one is refused, all the moves are undone.
    async fn try_moves(&self, trials: &[&Step]) -> Result<Option<Executed>, Blocker> {
        trials.iter().for_each(|step| self.prompt.announce(step));
        let mut reports = self.prompt.migrate(self.migrations(trials, true).await?).await;
        reports.retain(|report| report.phase.is_stuck());
        if reports.is_empty() {
            return Ok(None);
        }
        let undone = self.undo_moves(&trials.iter().map(|step| step.crd.as_str()).collect()).await?;
        for report in &mut reports {
            let live = Live::require(&self.engine.cluster, &report.name).await?.crd;
            (report.storage_version, report.stored_versions) = (Some(live.storage_version), live.stored_versions);
            report.objects.migrated = 0;
            report.warnings.clear();
        }
        Ok(Some(Executed { reports, undone: Some(undone), failure: None }))
    }

    /// Returns the steps that it took.
    pub async fn undo_moves(&self, crds: &BTreeSet<&str>) -> Result<Vec<Step>, Blocker> {
        let mut steps = Vec::new();
        for name in crds.iter().filter(|_| self.may_edit_crds) {
            let live = Live::require(&self.engine.cluster, name).await?;
            let record = live.record();
            if record.moved.as_ref().is_some_and(|step| step.can_be_undone(&live.crd)) {
                steps.extend(plan::undo(name, &record));
            }
        }
        self.take_each(&Vec::from_iter(&steps), &steps, false).await?;
        Ok(steps)
    }
}

fn release_of(step: &Step) -> Option<&Location> {
    match &step.action {
        Action::RepointHelmRelease { release, .. } => Some(release),
        _ => None,
    }
}
