//! A private file of YAML documents that only ever grows.

use std::collections::HashMap;
use std::fs::{File, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::Value;

use crate::api::Reason;
use crate::model::remedy::Blocker;
use crate::model::text;

const PRIVATE: u32 = 0o600;

pub struct Backup {
    path: PathBuf,
    file: File,
    appending: Mutex<()>,
    /// The `resourceVersion` of each uid that was saved ahead of the migration.
    saved_ahead: Mutex<HashMap<String, String>>,
}

impl Backup {
    pub fn open(path: &Path) -> io::Result<Self> {
        // Asked before it is opened, as opening a FIFO waits for a reader.
        if path.metadata().is_ok_and(|found| !found.is_file()) {
            return Err(io::Error::other("it is not a regular file"));
        }
        let file = OpenOptions::new().append(true).create(true).mode(PRIVATE).open(path)?;
        file.set_permissions(Permissions::from_mode(PRIVATE))?;
        Ok(Self { path: path.to_owned(), file, appending: Mutex::default(), saved_ahead: Mutex::default() })
    }

    /// Returns once the object is on disk. `lost` are the paths that its rewrite will lose.
    pub(super) async fn save(self: &Arc<Self>, object: Value, lost: Vec<String>) -> Result<(), Blocker> {
        let (uid, revision) = identity(&object);
        // A copy that another client's write has pruned meanwhile must not follow the good one.
        if self.saved_ahead().get(uid).is_some_and(|saved| saved == revision || lost.is_empty()) {
            return Ok(());
        }
        let backup = self.clone();
        let saved = tokio::task::spawn_blocking(move || backup.write(object, &lost)).await;
        saved.unwrap_or_else(|error| Err(self.failed(&error)))
    }

    /// The same, ahead of the migration, which then saves the object again only if it has changed and will lose values.
    /// It blocks the thread.
    pub fn save_now(&self, object: Value, lost: &[String]) -> Result<(), Blocker> {
        let (uid, revision) = identity(&object);
        let (uid, revision) = (uid.to_owned(), revision.to_owned());
        self.write(object, lost)?;
        self.saved_ahead().insert(uid, revision);
        Ok(())
    }

    fn saved_ahead(&self) -> MutexGuard<'_, HashMap<String, String>> {
        self.saved_ahead.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self, object: Value, lost: &[String]) -> Result<(), Blocker> {
        document(object, lost).and_then(|document| self.append(&document)).map_err(|error| self.failed(&error))
    }

    fn failed(&self, cause: &dyn std::error::Error) -> Blocker {
        let path = self.path.display();
        Blocker::new(
            Reason::BackupFailed,
            format!("the backup {path} cannot be written: {cause}. No object is rewritten without it"),
        )
    }

    fn append(&self, document: &str) -> io::Result<()> {
        {
            let _alone = self.appending.lock().unwrap_or_else(PoisonError::into_inner);
            let length = self.file.metadata()?.len();
            // Half a document, as a full disk leaves it, would make the whole file unreadable.
            (&self.file).write_all(document.as_bytes()).inspect_err(|_| drop(self.file.set_len(length)))?;
        }
        self.file.sync_data()
    }
}

fn identity(object: &Value) -> (&str, &str) {
    let field = |name: &str| object["metadata"][name].as_str().unwrap_or_default();
    (field("uid"), field("resourceVersion"))
}

fn document(mut object: Value, lost: &[String]) -> io::Result<String> {
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|key, _| !matches!(key.as_str(), "uid" | "resourceVersion" | "managedFields"));
    }
    // Unquoted, `no`, `1e3` or `0o7` would come back through kubectl as something else.
    let options = serde_saphyr::ser_options! { quote_all: true };
    let yaml = serde_saphyr::to_string_with_options(&object, options).map_err(io::Error::other)?;
    let loses = if lost.is_empty() { String::new() } else { format!(", before losing {}", text::list(lost, 20)) };
    Ok(format!("\n---\n# Saved at {:.0}{}\n{yaml}", jiff::Timestamp::now(), text::printable(&loses)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn text_that_kubectl_would_read_as_something_else_is_quoted() {
        for text in ["on", "off", "y", "no", "1e3", "0o7", "010", "1_000", "1:30", "null", "~"] {
            let yaml = document(json!({"spec": {"value": text}}), &[]).unwrap();
            assert!(yaml.contains(&format!("'{text}'")) || yaml.contains(&format!("\"{text}\"")), "{yaml}");
        }
    }

    #[tokio::test]
    async fn an_object_that_was_saved_ahead_is_saved_again_only_with_new_values_at_stake() {
        for (revision, lost, copies) in [("1", true, 1), ("2", false, 1), ("2", true, 2)] {
            let file = tempfile::NamedTempFile::new().unwrap();
            let backup = Arc::new(Backup::open(file.path()).unwrap());
            let object = |revision| json!({"metadata": {"uid": "u", "resourceVersion": revision}});
            backup.save_now(object("1"), &[]).unwrap();
            backup.save(object(revision), Vec::from_iter(lost.then(|| "spec.a".to_owned()))).await.unwrap();
            assert_eq!(std::fs::read_to_string(file.path()).unwrap().matches("---").count(), copies);
        }
    }
}
