//! Takes steps, one file a kind. Each reads what it changes afresh, so that it can be taken again after a kill.

mod controller_revision;
pub mod edit;
mod helm;
mod owner_references;
mod save;
mod stored_versions;

use std::collections::BTreeSet;

use self::edit::FreshCrd;
use super::prompt::Prompt;
use super::step::{self, Action, Stage, Step};
use super::{migrations, plan};
use crate::api::Report;
use crate::convert::Webhooks;
use crate::migrate::save::Store;
use crate::migrate::{Engine, Options};
use crate::model::{Obstacle, Target};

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
    /// The first failure of a step that did not stop the other steps.
    pub failure: Option<Obstacle>,
}

impl<P: Prompt> Executor<'_, P> {
    pub async fn run(&self, steps: &[Step]) -> Result<Executed, Obstacle> {
        let mut executed = Executed::default();
        for stage in steps.chunk_by(|a, b| a.stage() == b.stage()) {
            let stage = step::runnable(stage, &executed.reports);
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
                    executed.reports = self.migrate(&stage, false).await?;
                }
                _ => executed.failure = executed.failure.or(self.take_each(&stage, steps, false).await?),
            }
        }
        Ok(executed)
    }

    /// Dry-runs every step that does not wait for another. A step that waits for an edit of its CRD is left untried.
    pub async fn dry_run(&self, steps: &[Step]) -> Result<Executed, Obstacle> {
        let waits = |step: &Step| steps.iter().any(|edit| edit.crd == step.crd && edit.precedes_migration());
        let migrations: Vec<_> =
            steps.iter().filter(|step| step.stage() == Stage::Migrations && !waits(step)).collect();
        let reports = self.migrate(&migrations, true).await?;
        let others: Vec<_> = steps.iter().filter(|step| self.may_edit_crds || !step.edits_crd()).collect();
        Ok(Executed { reports, undone: None, failure: self.take_each(&others, steps, true).await? })
    }

    /// References are independent of each other, so those that cannot be repaired are returned, as one cause. Any other
    /// failure ends the run.
    async fn take_each(&self, steps: &[&Step], plan: &[Step], dry_run: bool) -> Result<Option<Obstacle>, Obstacle> {
        let mut failure: Option<Obstacle> = None;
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

    async fn take(&self, step: &Step, plan: &[Step], webhooks: &Webhooks, dry_run: bool) -> Result<(), Obstacle> {
        let (cluster, name) = (&self.engine.cluster, &step.crd);
        let backup = if dry_run { &Store::Nowhere } else { &self.options.store };
        match &step.action {
            Action::Edit { edit, installer } => edit::make(cluster, name, edit, installer.as_ref(), dry_run).await,
            Action::Keep { owner } => edit::keep(cluster, name, owner, dry_run).await,
            Action::AcceptLoss { paths } => edit::accept_loss(cluster, name, paths, dry_run).await,
            Action::RepointHelmRelease { release, .. } => {
                // The first step of a release does the work of them all, so that it is never left half repaired.
                if plan.iter().find(|other| other.helm_release() == Some(release)) != Some(step) {
                    return Ok(());
                }
                helm::HelmRepair { cluster, webhooks, release, plan, backup, dry_run }.run().await
            }
            Action::RepointOwnerReferences { resources, repoint } => {
                let migrations = plan.iter().filter(|step| dry_run && step.stage() == Stage::Migrations);
                let repair = owner_references::OwnerReferenceRepair { engine: self.engine, repoint, backup, dry_run };
                repair.run(resources, &migrations.map(|step| step.crd.as_str()).collect()).await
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

    pub async fn migrate(&self, steps: &[&Step], dry_run: bool) -> Result<Vec<Report>, Obstacle> {
        Ok(migrations::run(self.engine, &self.migrations(steps, dry_run).await?, self.prompt).await)
    }

    pub async fn migrations(&self, steps: &[&Step], dry_run: bool) -> Result<Vec<(Target, Options)>, Obstacle> {
        let mut migrations = Vec::new();
        for step in steps {
            let (Action::Trial { retire } | Action::Migrate { retire }) = &step.action else { continue };
            let crd = FreshCrd::require(&self.engine.cluster, &step.crd).await?.crd;
            let options = Options {
                dry_run,
                is_trial: step.stage() == Stage::Trials,
                retire: retire.clone(),
                after_own_edit: crd.is_being_edited(),
                ..self.options.clone()
            };
            migrations.push((Target::Custom(crd.into()), options));
        }
        Ok(migrations)
    }

    /// Dry-runs every object of the CRDs whose storage has moved. If one is refused, all the moves are undone.
    async fn try_moves(&self, trials: &[&Step]) -> Result<Option<Executed>, Obstacle> {
        trials.iter().for_each(|step| self.prompt.announce(step));
        let mut reports = self.migrate(trials, true).await?;
        reports.retain(|report| report.phase.is_stuck());
        if reports.is_empty() {
            return Ok(None);
        }
        let undone = self.undo_moves(&trials.iter().map(|step| step.crd.as_str()).collect()).await?;
        for report in &mut reports {
            let live = FreshCrd::require(&self.engine.cluster, &report.name).await?.crd;
            (report.storage_version, report.stored_versions) = (Some(live.storage_version), live.stored_versions);
            report.objects.migrated = 0;
            report.warnings.clear();
        }
        Ok(Some(Executed { reports, undone: Some(undone), failure: None }))
    }

    /// Returns the steps that it took.
    pub async fn undo_moves(&self, crds: &BTreeSet<&str>) -> Result<Vec<Step>, Obstacle> {
        let mut steps = Vec::new();
        if self.may_edit_crds {
            for name in crds {
                steps.extend(plan::undo(&FreshCrd::require(&self.engine.cluster, name).await?.crd));
            }
        }
        self.take_each(&Vec::from_iter(&steps), &steps, false).await?;
        Ok(steps)
    }
}
