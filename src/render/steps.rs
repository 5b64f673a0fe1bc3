//! The steps of a repair in words and, for a user who will take them by hand, as commands.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::command::Invocation;
use crate::api::{ALLOW_DATA_LOSS_ANNOTATION, EDIT_ANNOTATION, Phase, Reason, Report};
use crate::check::Checked;
use crate::model::migration::retire;
use crate::model::text::{list, printable, shell_word};
use crate::model::{
    ApiError, Crd, Edit, ErrorKind, Installer, InstallerMarks, Obstacle, Provenance, StorageMove, path, remedy,
};
use crate::repair::plan::NoPlan;
use crate::repair::step::{Action, Step};
use crate::repair::{StopReason, hand_back};

/// A longer patch is no use on a screen.
const LONGEST_PATCH: usize = 4000;

pub fn describe(Step { crd, action }: &Step) -> String {
    let what = match action {
        Action::SaveValues { .. } => "save the values that the upgrade may remove".to_owned(),
        Action::BackUp { versions } => format!("back up every object, as {} shows it", list(versions, 10)),
        Action::Edit { edit, .. } => describe_edit(edit),
        Action::Trial { .. } => "dry-run every object, and move storage back if one is refused".to_owned(),
        Action::ListAsStored { versions } => format!("list {} in storedVersions", list(versions, 10)),
        Action::Migrate { retire } if retire.is_empty() => {
            "migrate objects and field owners off its old versions".to_owned()
        }
        Action::Migrate { retire } => format!("migrate objects and field owners off {}", list(retire, 10)),
        Action::RepointHelmRelease { release, repoint } => {
            let to = repoint.to.as_deref().unwrap_or_default();
            format!(
                "repoint the stored Helm release {}/{} from {} to {to}",
                release.namespace, release.name, repoint.from
            )
        }
        Action::RepointOwnerReferences { resources, repoint } => {
            let to = repoint.to.as_deref().unwrap_or_default();
            format!("repoint the ownerReferences of {} from {} to {to}", list(resources, 10), repoint.from)
        }
        Action::Keep { owner } => format!("mark the CRD so that {owner} keeps it, until you delete it yourself"),
        Action::AcceptLoss { paths } => {
            format!("annotate the CRD, so that the guard accepts the loss of {}", list(paths.paths(), 10))
        }
        Action::HandBack { installer, contested } => {
            let fields = if contested.is_empty() { "the edited fields".to_owned() } else { list(contested, 10) };
            format!("hand {fields} to {}", installer.as_ref().map_or("the installer", |installer| &installer.manager))
        }
    };
    format!("{crd}: {what}")
}

fn describe_edit(edit: &Edit) -> String {
    match edit {
        Edit::MoveStorage(StorageMove { from, to, .. }) => format!("move storage from {from} to {to}"),
        Edit::MoveBack(StorageMove { from, .. }) => format!("move storage back to {from}"),
        Edit::AddVersion(version) | Edit::RestoreVersion(version) => {
            let how = match (version["storage"] == true, version["served"] == true) {
                (true, _) => "as the storage version",
                (false, true) => "served",
                (false, false) => "unserved",
            };
            format!("add the version {}, {how}", version["name"].as_str().unwrap_or_default())
        }
        Edit::RemoveVersions(names) => format!("remove {} again", list(names, 10)),
        Edit::RemoveWebhook => "remove the leftover conversion webhook".to_owned(),
        Edit::StartPruning(opened) if opened.is_empty() => "turn preserveUnknownFields off".to_owned(),
        Edit::StartPruning(opened) => format!(
            "turn preserveUnknownFields off. Until the install, {} gets a schema that keeps every field and checks none",
            list(opened, 10)
        ),
    }
}

pub fn numbered(steps: &[String]) -> Option<String> {
    let lines: String = (1..).zip(steps).map(|(number, step)| format!("  {number}. {}\n", printable(step))).collect();
    (!steps.is_empty()).then(|| format!("Steps:\n{lines}"))
}

/// What the commands for steps by hand are made from: each CRD as it was when they were planned.
pub struct ByHand<'a> {
    invocation: &'a Invocation,
    crds: BTreeMap<&'a str, (&'a Crd, &'a Provenance)>,
    marks: BTreeMap<&'a str, &'a InstallerMarks>,
}

impl<'a> ByHand<'a> {
    pub fn new(invocation: &'a Invocation, checked: &'a Checked) -> Self {
        let crds = checked.facts.crds.iter().map(|crd| (crd.name(), (&crd.now, &crd.provenance))).collect();
        let marks = checked.facts.removed_crds.found.iter().map(|crd| (crd.name.as_str(), &crd.marks)).collect();
        Self { invocation, crds, marks }
    }

    pub fn for_one(invocation: &'a Invocation, crd: &'a Crd, provenance: &'a Provenance) -> Self {
        Self { invocation, crds: BTreeMap::from([(crd.name.as_str(), (crd, provenance))]), marks: BTreeMap::new() }
    }

    pub fn describe(&self, steps: &[Step]) -> Vec<String> {
        let line = |(index, step): (usize, &Step)| match self.command(step, &steps[..index]) {
            Some(command) => format!("{}: {command}", describe(step)),
            None => describe(step),
        };
        steps.iter().enumerate().map(line).collect()
    }

    fn command(&self, Step { crd: name, action }: &Step, earlier: &[Step]) -> Option<String> {
        let crd = self.crds.get(name.as_str());
        Some(match action {
            Action::Edit { edit, .. } => self.edit(crd?.0, edit, earlier),
            Action::Trial { retire } => self.migrate(name, retire, "--dry-run"),
            Action::Migrate { retire } => self.migrate(name, retire, &self.invocation.store_flag()),
            Action::ListAsStored { versions } => {
                let stored: Vec<_> = versions.iter().chain(&crd?.0.stored_versions).collect();
                self.patch(name, "--subresource=status --type=merge", &json!({"status": {"storedVersions": stored}}))
            }
            Action::Keep { owner } => {
                self.patch(name, "--type=merge", &self.marks.get(name.as_str())?.keep_patch(owner))
            }
            Action::HandBack { installer, contested } => self.hand_back(name, crd?.1, installer.as_ref()?, contested),
            Action::RepointHelmRelease { repoint, .. } | Action::RepointOwnerReferences { repoint, .. } => {
                let arguments =
                    format!("prepare {} --retire {} --repair-references", shell_word(name), shell_word(&repoint.from));
                self.invocation.cluster.ours(&arguments)
            }
            Action::AcceptLoss { paths } => self.invocation.cluster.kubectl(&remedy::annotate(
                name,
                ALLOW_DATA_LOSS_ANNOTATION,
                &paths.to_annotation(),
            )),
            Action::SaveValues { .. } | Action::BackUp { .. } => return None,
        })
    }

    fn edit(&self, crd: &Crd, edit: &Edit, earlier: &[Step]) -> String {
        let mut versions = crd.version_names();
        for step in earlier.iter().filter(|step| step.crd == crd.name) {
            if let Action::Edit { edit: Edit::AddVersion(entry) | Edit::RestoreVersion(entry), .. } = &step.action {
                versions.extend(entry["name"].as_str().map(str::to_owned));
            }
        }
        let patch = Value::from(edit.operations(&versions));
        if patch.to_string().len() > LONGEST_PATCH {
            let command = self.invocation.cluster.kubectl(&format!("edit crd {}", shell_word(&crd.name)));
            return format!(
                "with `{command}`, copy its entry in spec.versions from the file, and see that only one version has storage: true"
            );
        }
        self.patch(&crd.name, "--type=json", &patch)
    }

    fn migrate(&self, crd: &str, retire: &BTreeSet<String>, more: &str) -> String {
        let accepting = path::acceptance_flags(self.invocation.accepted.paths());
        let flags: String =
            [&accepting, more].iter().filter(|flags| !flags.is_empty()).map(|flags| format!(" {flags}")).collect();
        self.invocation.cluster.ours(&format!("migrate {}{}{flags}", shell_word(crd), retire::flags(retire)))
    }

    /// Puts back today's owners, where the installer's next apply would conflict with kubectl's patches or with `contested`.
    /// It leaves out the installer's time, which would date the edits too early.
    fn hand_back(
        &self,
        crd: &str,
        provenance: &Provenance,
        installer: &Installer,
        contested: &BTreeSet<String>,
    ) -> String {
        let contested = contested.iter().cloned().chain([".spec.versions".to_owned()]).collect();
        let mut owners = hand_back::hand_back(provenance.owners.clone(), Some(installer), &contested, None);
        owners.iter_mut().filter(|owner| owner.owns_spec("versions")).for_each(|owner| owner.time = None);
        self.patch(crd, "--type=merge", &json!({"metadata": {"managedFields": owners}}))
    }

    fn patch(&self, crd: &str, flags: &str, patch: &Value) -> String {
        self.invocation.cluster.kubectl(&format!(
            "patch crd {} {flags} -p {}",
            shell_word(crd),
            shell_word(&patch.to_string())
        ))
    }
}

pub fn stopped(stop: &StopReason, is_dry_run: bool) -> String {
    let why = match stop {
        StopReason::NoPlan(NoPlan::Blocked { code, resource }) => {
            format!("nothing was migrated, as prepare cannot remove {code} on {resource}")
        }
        StopReason::NoPlan(NoPlan::UnreadableEdit { resource }) => {
            format!("nothing was written, as the annotation {EDIT_ANNOTATION} of {resource} cannot be read")
        }
        StopReason::NoPlan(NoPlan::MayLose { resource }) => {
            format!("nothing was migrated, as {resource} could lose values. Only --allow-data-loss accepts a loss")
        }
        StopReason::NoPlan(NoPlan::CannotBackUp { resource, version }) => format!(
            "nothing was migrated, as the backup could not hold the values of {resource} that are at stake. Set served: true on {version}"
        ),
        StopReason::CrdChangesNotAllowed => {
            "a CRD has to be edited. Add --allow-crd-changes, or take the steps by hand".to_owned()
        }
        StopReason::Refused { resource } => {
            format!("a dry run of the migration of {resource} was refused, so no object was rewritten")
        }
        StopReason::MigrationBlocked { resource } => format!("the migration of {resource} is blocked"),
        StopReason::Failed(cause) => cause.to_string(),
    };
    format!("{}: {why}", if is_dry_run { "would stop" } else { "stopped" })
}

pub fn left_moved(crd: &Crd) -> String {
    format!("{}: storage stays at {}, as the migration has begun", crd.name, crd.storage_version)
}

pub fn not_undone(crds: &BTreeSet<String>, cause: &Obstacle) -> String {
    format!("the storage version of {} may be left moved, as it could not be moved back: {cause}", list(crds, 10))
}

pub fn dry_run(steps: &[Step]) -> String {
    let untried: BTreeSet<_> = steps.iter().filter(|step| step.precedes_migration()).map(|step| &step.crd).collect();
    if untried.is_empty() {
        return "dry run: nothing was changed. The steps would remove every blocker".to_owned();
    }
    format!(
        "dry run: nothing was changed. The migration of {} is untried: it needs the edit first, and may yet be blocked",
        list(untried, 10)
    )
}

pub fn nothing_to_rescue(crd: &str) -> String {
    format!("{crd}: no object is stored at a version that is gone")
}

/// For a rescue that only shows its steps.
pub fn rescue_shown(crd: &Crd, version: &str, may_edit: bool, cluster_flags: &str) -> Report {
    let mut report = crd.report();
    if may_edit {
        let message = format!("nothing was written. A rescue would bring {version} back, migrate, and remove it again");
        report.enter(Phase::Pending, Reason::DryRun, message);
        report.warn(Reason::LossUnchecked, format!("objects cannot be checked for loss before {version} is back"));
    } else {
        let gone = ApiError::new(ErrorKind::VersionGone(version.to_owned()), "");
        remedy::for_resource(gone, Some(crd)).aimed_at(cluster_flags).mark(&mut report);
    }
    report
}

/// Adds to the report of a rescue that is blocked.
pub fn rescue_unfinished(report: &mut Report, versions: &BTreeSet<String>, has_schema: bool) {
    let is_guess = !has_schema && report.reason == Some(Reason::DataLoss);
    let hint =
        if is_guess { ". Without its schema, its old defaults look like loss: give the old CRD with -f" } else { "" };
    let message = format!(
        "{} stays in the CRD, so that all objects can be read. Run rescue again to finish{hint}",
        list(versions, 10)
    );
    report.warn(Reason::VersionGone, message);
}
