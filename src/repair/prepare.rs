//! Check, plan, execute, and check again.

use std::collections::BTreeSet;

use super::execute::edit::FreshCrd;
use super::execute::{Executed, Executor};
use super::plan::{self, NoPlan, RepairOptions};
use super::prompt::Prompt;
use super::step::{self, Stage, Step};
use crate::api::Report;
use crate::check::{CheckOptions, Checked, Evidence, Finding, judge};
use crate::migrate::{Engine, Options};
use crate::model::{Crd, Obstacle};
use crate::release::Release;
use crate::survey::ClusterSurvey;

pub struct Prepared {
    /// The cluster as it is now.
    pub checked: Checked,
    /// The cluster as it was when the steps were planned, if it has changed since.
    pub before: Option<Checked>,
    /// All that the release needs, in order, whether or not it was done. After a refused trial, what was done instead.
    pub steps: Vec<Step>,
    pub reports: Vec<Report>,
    /// Why it did not take them all, or in a dry run would not.
    pub stopped: Option<StopReason>,
}

#[derive(Debug, PartialEq)]
pub enum StopReason {
    NoPlan(NoPlan),
    CrdChangesNotAllowed,
    /// A dry run of a migration was refused, so that no object was rewritten.
    Refused {
        resource: String,
    },
    MigrationBlocked {
        resource: String,
    },
    Failed(Obstacle),
}

pub async fn prepare(
    engine: &Engine,
    release: &Release,
    (check_options, repair, options): (&CheckOptions, RepairOptions, &Options),
    prompt: &impl Prompt,
) -> Result<Prepared, Obstacle> {
    let executor = Executor { engine, options, may_edit_crds: repair.may_edit_crds, prompt };
    let survey = ClusterSurvey::with_engine(engine, release, check_options).await?;
    let facts = survey.blocking_facts().await?;
    // Reading the whole cluster is left to the last check, unless the plan depends on it.
    let mut checked = judge(if repair.repairs_references { survey.add_dependents(facts).await? } else { facts });
    let unwritten = async |checked: Checked, steps, reports, stopped| {
        let checked =
            if repair.repairs_references { checked } else { judge(survey.add_dependents(checked.facts).await?) };
        Ok(Prepared { checked, before: None, steps, reports, stopped })
    };

    let steps = match plan::plan(&checked.facts, &checked.findings, repair) {
        Ok(steps) => steps,
        Err(refusal @ NoPlan::UnreadableEdit { .. }) => {
            return unwritten(checked, Vec::new(), Vec::new(), Some(StopReason::NoPlan(refusal))).await;
        }
        Err(refusal) => {
            // An earlier run was killed while it tried a move that would have been refused.
            let lossy = checked.findings.iter().filter(|finding| !options.dry_run && plan::loses_values(finding));
            let undone = executor.undo_moves(&lossy.map(|finding| finding.resource.as_str()).collect()).await?;
            return unwritten(checked, undone, Vec::new(), Some(StopReason::NoPlan(refusal))).await;
        }
    };
    let permitted = step::permitted(&steps, repair.may_edit_crds);
    let not_allowed = (permitted.len() < steps.len()).then_some(StopReason::CrdChangesNotAllowed);

    // A blocked migration is harmless and stops no other. But CRDs are edited only after a dry run has passed.
    if options.dry_run || permitted.iter().any(Step::precedes_migration) {
        let Executed { reports, failure, .. } = executor.dry_run(&permitted).await?;
        if let Some(cause) = failure.as_ref().filter(|_| !options.dry_run) {
            checked.add_failed_repair(cause);
        }
        let refusal =
            stuck(&reports).map(|resource| StopReason::Refused { resource }).or(failure.map(StopReason::Failed));
        if options.dry_run || refusal.is_some() {
            return unwritten(checked, steps, reports, refusal.or(not_allowed)).await;
        }
    }
    if permitted.is_empty() {
        return unwritten(checked, steps, Vec::new(), not_allowed).await;
    }

    let losses: Vec<_> = checked.findings.iter().filter(|finding| is_accepted_loss(finding)).collect();
    if !losses.is_empty() || permitted.iter().any(|step| step.edits_crd() || step.stage() == Stage::References) {
        prompt.confirm(&losses, &permitted).await?;
    }
    let Executed { reports, undone, failure } = executor.run(&permitted).await?;
    let unforced = CheckOptions { migrates_all: false, has_saved_values: true, ..check_options.clone() };
    let mut again = judge(ClusterSurvey::with_engine(engine, release, &unforced).await?.all_facts().await?);
    failure.iter().for_each(|cause| again.add_failed_repair(cause));
    let (steps, stopped) = match undone {
        Some(undone) => {
            reports.iter().for_each(|report| again.add_trial(report));
            let taken = permitted.into_iter().filter(|step| step.stage() <= Stage::Trials);
            (taken.chain(undone).collect(), stuck(&reports).map(|resource| StopReason::Refused { resource }))
        }
        None => (steps, stuck(&reports).map(|resource| StopReason::MigrationBlocked { resource })),
    };
    let stopped = stopped.or(failure.map(StopReason::Failed)).or(not_allowed);
    Ok(Prepared { checked: again, before: Some(checked), steps, reports, stopped })
}

/// For a run that ended between a move of storage and its migration. Returns the CRDs that stay moved, as their migration
/// has begun.
pub async fn undo_moves(engine: &Engine, crds: &BTreeSet<String>, prompt: &impl Prompt) -> Result<Vec<Crd>, Obstacle> {
    let executor = Executor { engine, options: &Options::default(), may_edit_crds: true, prompt };
    executor.undo_moves(&crds.iter().map(String::as_str).collect()).await?;
    let mut unfinished = Vec::new();
    for name in crds {
        unfinished
            .extend(Some(FreshCrd::require(&engine.cluster, name).await?.crd).filter(|crd| crd.is_being_edited()));
    }
    Ok(unfinished)
}

fn stuck(reports: &[Report]) -> Option<String> {
    reports.iter().find(|report| report.phase.is_stuck()).map(|report| report.name.clone())
}

fn is_accepted_loss(finding: &Finding) -> bool {
    match &finding.evidence {
        Evidence::UnseenLoss { to_accept, .. } => to_accept.is_empty(),
        evidence => matches!(evidence, Evidence::AcceptedLoss { .. }),
    }
}
