//! Repairs what `check` found, in an order that loses nothing.

use super::checks::{self, Checker, Repair};
use super::edit::{Edit, Record};
use super::finding::{Code, Finding, Severity};
use super::steps::Terms;
use super::{Operator, editor};
use crate::api::{Phase, Report};
use crate::cluster::Endpoint;
use crate::migrate::{Options, each_object};
use crate::model::object::Object;
use crate::model::remedy::Blocker;
use crate::model::target::Target;

#[derive(Default)]
pub struct Prepared {
    /// As the cluster is now.
    pub findings: Vec<Finding>,
    /// All that the release needs, in order, whether or not it was done. After a refused trial, what was done instead.
    pub steps: Vec<String>,
    pub reports: Vec<Report>,
    /// In a dry run, the CRDs whose migration cannot be tried before they are edited.
    pub untried: Vec<String>,
    /// Why it did not do them all, or in a dry run would not.
    pub stopped: Option<String>,
}

pub async fn prepare(checker: &Checker<'_>, terms: &Terms<'_>, operator: &impl Operator) -> Result<Prepared, Blocker> {
    let mut checked = checker.check_crds().await?;
    let mut repairs = std::mem::take(&mut checked.repairs);
    repairs.iter_mut().for_each(|repair| repair.migrates |= terms.options.force);
    repairs.retain(|repair| {
        repair.migrates
            || repair.edits()
            || repair.record.is_some()
            || repair.is_hopeless
            || !repair.pruned_by_install.is_empty()
    });
    let run = Run { checker, terms, operator };
    let mut prepared = Prepared::default();

    let is_fatal = |finding: &&Finding| {
        finding.is_blocker()
            && matches!(finding.code, Code::DataLoss | Code::ConversionUnavailable | Code::ManifestUsesDroppedVersion)
    };
    let hopeless = repairs.iter().find(|repair| repair.is_hopeless).map(|repair| &repair.crd.name);
    if let Some(resource) = checked.findings.iter().find(is_fatal).map(|finding| &finding.resource).or(hopeless) {
        prepared.stopped =
            Some(format!("nothing was migrated, as a blocker on {resource} is not one that prepare can remove"));
        let is_lossy = |repair: &Repair| {
            checked
                .findings
                .iter()
                .filter(is_fatal)
                .any(|finding| finding.code == Code::DataLoss && finding.resource == repair.crd.name)
        };
        repairs.retain(|repair| !terms.options.dry_run && is_lossy(repair));
        // An earlier run was killed while it tried a move that would have been refused.
        prepared.steps = run.undo_moves(&repairs).await?;
        prepared.findings = checker.complete(checked).await;
        return Ok(prepared);
    }

    prepared.steps = run.steps(&repairs);
    let edits = repairs.iter().any(Repair::edits);
    if edits && !terms.may_edit {
        prepared.stopped =
            Some("a CRD has to be edited. Add --allow-crd-changes, or take the steps by hand".to_owned());
    }
    if terms.options.dry_run || repairs.is_empty() {
        let (possible, untried): (Vec<_>, Vec<_>) = repairs.iter().partition(|repair| repair.before.is_none());
        prepared.untried = untried.iter().map(|repair| repair.crd.name.clone()).collect();
        prepared.reports = operator.migrate(run.migrations(possible.into_iter(), true)).await;
        prepared.findings = checker.complete(checked).await;
    } else {
        let losses = checked
            .findings
            .iter()
            .filter(|finding| finding.code == Code::DataLoss && finding.severity == Severity::Warning);
        let mut at_stake: Vec<_> = losses.map(|finding| format!("{}: {}", finding.resource, finding.message)).collect();
        if (edits && terms.may_edit) || !at_stake.is_empty() {
            at_stake.extend(prepared.steps.iter().cloned());
            operator.confirm(&at_stake).await?;
        }
        repairs.retain(|repair| terms.may_edit || repair.before.is_none());
        if run.try_moves(&mut repairs, &mut prepared).await? {
            run.repair(&mut repairs, &mut prepared).await?;
        }
        // With storage back where it was, the second check cannot see the loss that a trial found.
        let mut again = checker.check_again(checked).await?;
        again.retain(|new| {
            prepared.findings.iter().all(|known| (known.code, &known.resource) != (new.code, &new.resource))
        });
        prepared.findings.extend(again);
    }
    if let Some(stuck) = prepared.reports.iter().find(|report| report.phase.is_stuck()) {
        prepared.stopped.get_or_insert_with(|| format!("the migration of {} is blocked", stuck.name));
    }
    Ok(prepared)
}

impl Repair {
    fn edits(&self) -> bool {
        self.before.is_some() || !self.after.is_empty()
    }

    /// Whether storage is moved in a way that a refusal undoes.
    fn is_trial(&self) -> bool {
        matches!(self.before, Some(Edit::MoveStorage(_)))
            || self.record.as_ref().is_some_and(|record| record.moved.is_some())
    }
}

struct Run<'a, O> {
    checker: &'a Checker<'a>,
    terms: &'a Terms<'a>,
    operator: &'a O,
}

impl<O: Operator> Run<'_, O> {
    fn steps(&self, repairs: &[Repair]) -> Vec<String> {
        let terms = self.terms;
        let edit = |repair: &Repair, edit: &Edit| terms.edit(&repair.crd.name, &repair.crd.version_names(), edit);
        let mut steps: Vec<_> =
            repairs.iter().filter_map(|repair| Some(edit(repair, repair.before.as_ref()?))).collect();
        steps.extend(
            repairs
                .iter()
                .filter(|repair| repair.migrates)
                .map(|repair| terms.migrate(&repair.crd.name, &repair.retire)),
        );
        for repair in repairs.iter().filter(|repair| repair.edits()) {
            let mut contested = Default::default();
            for after in &repair.after {
                match after {
                    Edit::HandOver(fields) if !terms.may_edit => contested = fields.clone(),
                    _ => steps.push(edit(repair, after)),
                }
            }
            steps.extend(terms.hand_back(&repair.crd.name, &repair.owners, repair.installer.as_ref(), contested));
        }
        steps
    }

    fn migrations<'r>(&self, repairs: impl Iterator<Item = &'r Repair>, dry_run: bool) -> Vec<(Target, Options)> {
        let migration = |repair: &Repair| {
            let (retire, after_own_edit) = (repair.retire.clone(), repair.record.is_some());
            (
                Target::Custom(repair.crd.clone().into()),
                Options { dry_run, retire, after_own_edit, ..self.terms.options.clone() },
            )
        };
        repairs.filter(|repair| repair.migrates).map(migration).collect()
    }

    /// Moves storage, and then dry-runs every object. Returns false if it had to move it back.
    async fn try_moves(&self, repairs: &mut [Repair], prepared: &mut Prepared) -> Result<bool, Blocker> {
        for repair in repairs.iter_mut().filter(|repair| repair.is_trial()) {
            if let Some(edit) = repair.before.take() {
                let name = &repair.crd.name;
                if repair.crd.webhook.is_some() {
                    self.operator.announce(&format!(
                        "warning: {name}: once storage has moved, what other clients write is not checked for loss"
                    ));
                }
                self.edit(repair, edit).await?;
            }
        }
        let rehearsals = self.migrations(repairs.iter().filter(|repair| repair.is_trial()), true);
        let mut reports = self.operator.migrate(rehearsals.clone()).await;
        reports.retain(|report| report.phase.is_stuck());
        let consent = if reports.is_empty() { self.operator.confirm_loss(&rehearsals).await } else { Ok(()) };
        if reports.is_empty() && consent.is_ok() {
            return Ok(true);
        }

        prepared.steps = self.undo_moves(repairs).await?;
        consent?;
        prepared.stopped = Some("a dry run of the migration was refused, so no object was rewritten".to_owned());
        let command = self.checker.question.prepare(true);
        prepared.findings.extend(reports.iter().filter_map(|report| checks::refused_migration(report, &command)));
        for mut report in reports {
            let live = editor::Live::require(&self.checker.engine.cluster, &report.name).await?.crd;
            (report.storage_version, report.stored_versions) = (Some(live.storage_version), live.stored_versions);
            report.objects.migrated = 0;
            report.warnings.clear();
            prepared.reports.push(report);
        }
        Ok(false)
    }

    async fn repair(&self, repairs: &mut [Repair], prepared: &mut Prepared) -> Result<(), Blocker> {
        let cluster = &self.checker.engine.cluster;
        for repair in repairs.iter_mut() {
            self.back_up(repair).await?;
            if let Some(edit) = repair.before.take() {
                self.edit(repair, edit).await?;
            }
            // Objects are about to be rewritten, so there is no way back any more.
            if let Some(record) = repair.record.as_mut().filter(|record| record.moved.is_some()) {
                record.moved = None;
                editor::note(cluster, &repair.crd.name, record).await?;
            }
        }
        prepared.reports = self.operator.migrate(self.migrations(repairs.iter(), false)).await;
        for repair in repairs {
            if prepared.reports.iter().any(|report| report.name == repair.crd.name && report.phase != Phase::Current) {
                continue;
            }
            for edit in std::mem::take(&mut repair.after).into_iter().filter(|_| self.terms.may_edit) {
                self.edit(repair, edit).await?;
            }
            if let Some(record) = &repair.record {
                editor::finish(cluster, &repair.crd.name, record).await?;
            }
        }
        Ok(())
    }

    /// What the install itself prunes, no rewrite of ours comes before.
    async fn back_up(&self, repair: &Repair) -> Result<(), Blocker> {
        let (cluster, Some(backup)) = (&self.checker.engine.cluster, &self.terms.options.backup) else { return Ok(()) };
        for version in &repair.pruned_by_install {
            let mut saved = Ok(());
            let save = |object: Object| saved = saved.clone().and_then(|()| backup.save_now(object.value, &[]));
            each_object(cluster, &[Endpoint::custom(cluster, &repair.crd, version)], save).await?;
            saved?;
        }
        Ok(())
    }

    async fn edit(&self, repair: &mut Repair, edit: Edit) -> Result<(), Blocker> {
        self.operator.announce(&format!("{}: {}", repair.crd.name, edit.describe()));
        let record = repair.record.get_or_insert_default();
        record.installer = repair.installer.clone().or(record.installer.take());
        if let Edit::MoveStorage(step) = &edit {
            record.moved = Some(step.clone());
        }
        editor::make(&self.checker.engine.cluster, &repair.crd.name, &edit, record).await
    }

    /// Returns the steps that it took.
    async fn undo_moves(&self, repairs: &[Repair]) -> Result<Vec<String>, Blocker> {
        let cluster = &self.checker.engine.cluster;
        let mut steps = Vec::new();
        for repair in repairs.iter().filter(|_| self.terms.may_edit) {
            let Some((record, step)) = repair.record.as_ref().and_then(|record| Some((record, record.moved.clone()?)))
            else {
                continue;
            };
            let (name, record) = (&repair.crd.name, Record { moved: None, ..record.clone() });
            let (there, back) = (Edit::MoveStorage(step.clone()), Edit::MoveBack(step));
            self.operator.announce(&format!("{name}: {}", back.describe()));
            editor::make(cluster, name, &back, &record).await?;
            editor::finish(cluster, name, &record).await?;
            steps.extend([there, back].map(|edit| format!("{name}: {}", edit.describe())));
        }
        Ok(steps)
    }
}
