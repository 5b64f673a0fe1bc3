//! From findings to the ordered steps that remove them, or to the reason why there are none.

use std::collections::BTreeSet;

use super::step::{Action, Stage, Step, ValuesAtRisk};
use crate::check::{
    CheckOptions, Code, CrdFacts, Evidence, Facts, Finding, Observation, PruneTime, Pruning, Repair, StorageFix,
};
use crate::model::{AcceptedLoss, Crd, Edit, Installer, Operation, StorageMove, path};

/// Why nothing is done at all.
#[derive(Clone, Debug, PartialEq)]
pub enum NoPlan {
    /// A blocker that no step removes.
    Blocked { code: Code, resource: String },
    /// What an earlier run left unfinished on this CRD is not known. Ignoring that changes nothing.
    UnreadableEdit { resource: String },
    /// A step could lose values: that is known and ignored, or could not be checked.
    MayLose { resource: String },
    /// The values at risk cannot be read, as this version is not served.
    CannotBackUp { resource: String, version: String },
}

#[derive(Clone, Copy, Debug, Default)]
pub struct RepairOptions {
    pub may_edit_crds: bool,
    pub backs_up: bool,
    pub repairs_references: bool,
}

/// The repair of a finding, if a run with these options includes it. A mere warning is no reason to ask for a flag.
fn wanted(finding: &Finding, options: RepairOptions) -> Option<&Repair> {
    let repair = finding.repair.as_ref()?;
    let is_wanted = match repair {
        _ if finding.is_ignored => false,
        _ if repair.repoints() => options.repairs_references,
        _ => finding.is_blocker() || !repair.edits_crd() || options.may_edit_crds,
    };
    is_wanted.then_some(repair)
}

pub fn plan(facts: &Facts, findings: &[Finding], options: RepairOptions) -> Result<Vec<Step>, NoPlan> {
    if let Some(finding) = findings.iter().find(|finding| finding.code == Code::UnreadableEdit) {
        return Err(NoPlan::UnreadableEdit { resource: finding.resource.clone() });
    }
    // An unknown finding stops no step, as the steps may resolve it. The check after the steps judges it again.
    let stops = |finding: &&Finding| finding.is_blocker() && !finding.is_ignored && finding.repair.is_none();
    if let Some(blocker) = findings.iter().find(stops) {
        return Err(NoPlan::Blocked { code: blocker.code, resource: blocker.resource.clone() });
    }
    let mut steps = Vec::new();
    for crd in &facts.crds {
        let own: Vec<_> = findings.iter().filter(|finding| finding.resource == crd.name()).collect();
        steps.extend(
            actions(crd, &own, &facts.options, options)?.into_iter().map(|action| Step::new(crd.name(), action)),
        );
    }
    for finding in findings {
        let action = match wanted(finding, options).cloned() {
            Some(Repair::Keep(owner)) => Action::Keep { owner },
            Some(Repair::RepointHelmRelease { release, repoint }) => Action::RepointHelmRelease { release, repoint },
            Some(Repair::RepointOwnerReferences { resources, repoint }) => {
                Action::RepointOwnerReferences { resources, repoint }
            }
            _ => continue,
        };
        steps.push(Step::new(&finding.resource, action));
    }
    steps.sort_by_key(Step::stage);
    Ok(steps)
}

/// The combined repairs that the findings of one CRD need.
#[derive(Default)]
struct Needs {
    /// The versions to migrate off, if there is a migration.
    retire: Option<BTreeSet<String>>,
    edits: Vec<Edit>,
    contested: BTreeSet<String>,
    hands_back: bool,
}

impl Needs {
    fn of(repairs: impl Iterator<Item = Repair>) -> Self {
        let mut needs = Self::default();
        for repair in repairs {
            let edit = match repair {
                Repair::Migrate { retire, edit } => {
                    needs.retire.get_or_insert_default().extend(retire);
                    edit
                }
                Repair::Edit(edit) => Some(edit),
                Repair::HandOver(fields) => {
                    needs.contested.extend(fields);
                    None
                }
                Repair::HandBack => {
                    needs.hands_back = true;
                    None
                }
                Repair::Keep(_) | Repair::RepointHelmRelease { .. } | Repair::RepointOwnerReferences { .. } => None,
            };
            needs.edits.extend(edit.filter(|edit| !needs.edits.contains(edit)));
        }
        needs
    }
}

fn actions(
    crd: &CrdFacts,
    findings: &[&Finding],
    check: &CheckOptions,
    options: RepairOptions,
) -> Result<Vec<Action>, NoPlan> {
    let mut needs = Needs::of(findings.iter().filter_map(|finding| wanted(finding, options).cloned()));
    // Whatever is ignored, a webhook goes only once it has converted every object.
    if check.migrates_all || (needs.edits.contains(&Edit::RemoveWebhook) && crd.now.needs_migration()) {
        needs.retire.get_or_insert_default();
    }
    let installer = crd.installer(check);
    let edit = |edit: &Edit| Action::Edit { edit: edit.clone(), installer: installer.clone() };
    let mut actions: Vec<_> = needs.edits.iter().map(edit).collect();
    let moves_storage = actions.iter().any(|action| Step::new(crd.name(), action.clone()).precedes_migration());

    let is_moved = crd.now.undoable_move().is_some();
    if let Some(retire) = &needs.retire {
        if is_moved || needs.edits.iter().any(|edit| matches!(edit, Edit::MoveStorage(_))) {
            actions.push(Action::Trial { retire: retire.clone() });
        }
        actions.push(Action::Migrate { retire: retire.clone() });
    }
    let starts_pruning = needs.edits.iter().any(|edit| matches!(edit, Edit::StartPruning(_)));
    if !actions.is_empty() && findings.iter().any(|finding| may_lose(finding, moves_storage, starts_pruning)) {
        return Err(NoPlan::MayLose { resource: crd.name().to_owned() });
    }
    let at_stake = at_stake(crd, &needs, moves_storage);
    actions.extend((!at_stake.is_empty()).then_some(Action::SaveValues { at_stake }));
    if options.backs_up {
        actions.extend(backup(crd, findings, moves_storage)?);
    }
    actions.extend(accept_for_guard(crd, findings, check));
    let leaves_trace = !needs.edits.is_empty() && leaves_trace(installer.as_ref(), options);
    if leaves_trace || crd.now.is_being_edited() || needs.hands_back || !needs.contested.is_empty() {
        actions.push(Action::HandBack { installer, contested: needs.contested });
    }
    Ok(actions)
}

/// A migration checks each object itself. But every client's writes prune as soon as storage moves or pruning starts, so
/// then a check that failed is as bad as one that found loss.
fn may_lose(finding: &Finding, moves_storage: bool, starts_pruning: bool) -> bool {
    match &finding.evidence {
        Evidence::Unchecked(_) if finding.code == Code::DataLoss => moves_storage || starts_pruning,
        Evidence::UnseenLoss { to_accept, .. } if starts_pruning => !to_accept.is_empty(),
        _ => loses_values(finding),
    }
}

/// Whether it is a loss that is neither accepted nor averted by a step. Ignoring it changes nothing.
pub fn loses_values(finding: &Finding) -> bool {
    finding.code == Code::DataLoss && finding.is_blocker() && finding.repair.is_none()
}

/// A migration saves each object before it writes it. That is too late for what an edit or the install will prune.
fn at_stake(crd: &CrdFacts, needs: &Needs, moves_storage: bool) -> Vec<ValuesAtRisk> {
    let comes_first = |pruning: &&Pruning| match pruning.when {
        PruneTime::Install => true,
        PruneTime::Migration => moves_storage,
        PruneTime::Unmigrated | PruneTime::Unserved => needs.retire.is_none(),
    };
    let mut all = Vec::new();
    for pruning in crd.objects.prunings.iter().filter(comes_first) {
        let pruned = |schema| ValuesAtRisk::Pruned { version: pruning.version.clone(), schema };
        all.extend(pruning.removes_values.clone().map(pruned).filter(|stake| !all.contains(stake)));
    }
    if let StorageFix::Move(StorageMove { from, to, was_served }) = crd.storage_fix.clone()
        && moves_storage
        && crd.now.webhook.is_some()
        && !crd.objects.are_none()
    {
        let shown_at = crd.full_views.first().cloned().unwrap_or(from);
        all.push(if was_served {
            ValuesAtRisk::Converted { to }
        } else {
            ValuesAtRisk::Everything { version: shown_at }
        });
    }
    all
}

/// The guard knows nothing of our flags, so a loss that they accept for the install goes on the CRD.
fn accept_for_guard(crd: &CrdFacts, findings: &[&Finding], check: &CheckOptions) -> Option<Action> {
    let by_install = findings.iter().filter(|finding| match &finding.evidence {
        Evidence::AcceptedLoss { by_install, .. } => *by_install,
        Evidence::UnseenLoss { to_accept, migrates, .. } => to_accept.is_empty() && !migrates,
        _ => false,
    });
    let mut paths: BTreeSet<_> = by_install.flat_map(|finding| &finding.paths).collect();
    if !crd.is_refused_by_guard || paths.is_empty() {
        return None;
    }
    // A finding keeps only so many paths, but their roots cover the rest.
    for pruning in crd.objects.prunings.iter().filter(|pruning| pruning.when != PruneTime::Migration) {
        if let Observation::Objects(losses) = &pruning.seen {
            paths.extend(&losses.accepted.roots);
        }
    }
    let is_outermost = |at: &&&String| !paths.iter().any(|other| other != *at && path::is_within(at, other));
    let lost = AcceptedLoss::new(paths.iter().filter(is_outermost));
    let paths = lost.intersection(&check.accepted).union(&crd.now.overrides.accepted);
    (paths != crd.now.overrides.accepted).then_some(Action::AcceptLoss { paths })
}

/// Whole objects go to the backup ahead of the migration too.
fn backup(crd: &CrdFacts, findings: &[&Finding], moves_storage: bool) -> Result<Option<Action>, NoPlan> {
    let mut is_needed = moves_storage;
    for finding in findings {
        match &finding.evidence {
            Evidence::AcceptedLoss { by_install, .. } => is_needed |= by_install,
            Evidence::UnseenLoss { version, .. } => {
                return Err(NoPlan::CannotBackUp { resource: crd.name().to_owned(), version: version.clone() });
            }
            _ => {}
        }
    }
    Ok(is_needed.then(|| Action::BackUp { versions: crd.full_views.clone() }))
}

/// Whether a hand-back is needed. Our edits leave a record. Edits by hand matter only to a server-side apply.
fn leaves_trace(installer: Option<&Installer>, options: RepairOptions) -> bool {
    options.may_edit_crds || installer.is_some_and(|installer| installer.operation == Operation::Apply)
}

/// Moves storage back to where it was before a trial, if that can still be done.
pub fn undo(crd: &Crd) -> Vec<Step> {
    let Some(step) = crd.undoable_move() else { return Vec::new() };
    let (installer, crd) = (crd.edit_record().installer, &crd.name);
    let back = Action::Edit { edit: Edit::MoveBack(step), installer: installer.clone() };
    vec![Step::new(crd, back), Step::new(crd, Action::HandBack { installer, contested: BTreeSet::new() })]
}

/// Brings lost versions back, migrates, and removes them again. `entries` are for `spec.versions`, and `rescued` are back
/// already.
pub fn rescue(
    crd: &Crd,
    entries: Vec<serde_json::Value>,
    rescued: &BTreeSet<String>,
    installer: Option<Installer>,
    options: RepairOptions,
) -> Vec<Step> {
    let mut versions = rescued.clone();
    versions.extend(entries.iter().filter_map(|entry| entry["name"].as_str()).map(str::to_owned));
    let edit = |edit| Action::Edit { edit, installer: installer.clone() };
    let mut actions: Vec<_> = entries.into_iter().map(Edit::RestoreVersion).map(edit).collect();
    let unlisted: BTreeSet<_> =
        versions.iter().filter(|version| !crd.stored_versions.contains(version)).cloned().collect();
    actions.extend((!unlisted.is_empty()).then_some(Action::ListAsStored { versions: unlisted }));
    if !versions.is_empty() {
        actions.extend([Action::Migrate { retire: versions.clone() }, edit(Edit::RemoveVersions(versions))]);
    }
    if crd.is_being_edited() || (!actions.is_empty() && leaves_trace(installer.as_ref(), options)) {
        actions.push(Action::HandBack { installer, contested: BTreeSet::new() });
    }
    actions.into_iter().map(|action| Step::new(&crd.name, action)).collect()
}

/// Whether a finding will be gone once `steps` are taken.
pub fn removes(steps: &[Step], finding: &Finding, options: RepairOptions) -> bool {
    match finding.evidence {
        Evidence::StatusLoss => steps.iter().any(|step| step.crd == finding.resource && step.stage() == Stage::Backups),
        Evidence::ConversionUntried
        | Evidence::AcceptedLoss { by_install: false, .. }
        | Evidence::UnseenLoss { migrates: true, .. } => {
            steps.iter().any(|step| step.crd == finding.resource && step.stage() == Stage::Migrations)
        }
        _ => wanted(finding, options).is_some_and(|repair| options.may_edit_crds || !repair.edits_crd()),
    }
}

#[cfg(test)]
mod tests;
