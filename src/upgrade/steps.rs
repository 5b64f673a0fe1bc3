//! The steps of a repair in words and, for a user who will take them by hand, as commands.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::edit::{self, Edit};
use super::installer::Installer;
use crate::api::PRODUCT;
use crate::migrate::Options;
use crate::model::crd::Crd;
use crate::model::owners::{Operation, Owner};
use crate::model::text::{self, shell_word};
use crate::model::{path, retire};

/// A longer patch is no use on a screen.
const LONGEST_PATCH: usize = 4000;

/// What the user allows a repair to do.
pub struct Terms<'a> {
    pub options: &'a Options,
    pub may_edit: bool,
    /// The flags that chose the cluster, each after a space.
    pub cluster_flags: String,
}

impl Terms<'_> {
    pub(super) fn edit(&self, crd: &str, versions: &[String], edit: &Edit) -> String {
        let patch = Value::from(edit.operations(versions));
        let command = match edit {
            Edit::AddVersion(_) if patch.to_string().len() > LONGEST_PATCH => {
                format!(
                    "with `kubectl edit crd {}{}`, copy its entry in spec.versions from the file, and see that only one version has storage: true",
                    shell_word(crd),
                    self.cluster_flags
                )
            }
            _ => self.patch(crd, "--type=json", &patch),
        };
        self.step(crd, &edit.describe(), &command)
    }

    pub(super) fn migrate(&self, crd: &str, retire: &BTreeSet<String>) -> String {
        let what = if retire.is_empty() { "its old versions".to_owned() } else { text::list(retire, 10) };
        let accepting = path::acceptance_flags(self.options.accepted.paths());
        let command = format!("{PRODUCT} migrate {}{} {accepting}", shell_word(crd), retire::flags(retire));
        let command = format!("{}{}", command.trim_end(), self.cluster_flags);
        self.step(crd, &format!("migrate objects and field owners off {what}"), &command)
    }

    pub(super) fn list_as_stored(&self, crd: &Crd, version: &str) -> String {
        let stored: Vec<&str> = [version].into_iter().chain(crd.stored_versions.iter().map(String::as_str)).collect();
        let command =
            self.patch(&crd.name, "--subresource=status --type=merge", &json!({"status": {"storedVersions": stored}}));
        self.step(&crd.name, &format!("list {version} in storedVersions"), &command)
    }

    /// The last step by hand, where the installer's next apply would conflict with kubectl's patches or with `contested`.
    /// It puts back today's `owners`, and leaves out the installer's time, which would date the edits too early.
    pub(super) fn hand_back(
        &self,
        crd: &str,
        owners: &[Owner],
        installer: Option<&Installer>,
        mut contested: BTreeSet<String>,
    ) -> Option<String> {
        let installer = installer.filter(|installer| installer.operation == Operation::Apply && !self.may_edit)?;
        contested.insert(".spec.versions".to_owned());
        let mut owners = edit::hand_back(owners.to_vec(), Some(installer), &contested, None);
        owners.iter_mut().filter(|owner| owner.owns_spec("versions")).for_each(|owner| owner.time = None);
        let command = self.patch(crd, "--type=merge", &json!({"metadata": {"managedFields": owners}}));
        Some(self.step(
            crd,
            &format!("hand its fields to {}, or install with --force-conflicts once", installer.manager),
            &command,
        ))
    }

    fn patch(&self, crd: &str, flags: &str, patch: &Value) -> String {
        format!(
            "kubectl patch crd {}{} {flags} -p {}",
            shell_word(crd),
            self.cluster_flags,
            shell_word(&patch.to_string())
        )
    }

    fn step(&self, crd: &str, what: &str, command: &str) -> String {
        if self.may_edit { format!("{crd}: {what}") } else { format!("{crd}: {what}: {command}") }
    }
}
