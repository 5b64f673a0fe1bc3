//! A private file of YAML documents that only ever grows.

use std::fs::{File, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use serde_json::Value;

use crate::api::Reason;
use crate::model::remedy::Blocker;
use crate::model::text;

const PRIVATE: u32 = 0o600;

pub struct Backup {
    path: PathBuf,
    file: File,
    appending: Mutex<()>,
}

impl Backup {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = OpenOptions::new().append(true).create(true).mode(PRIVATE).open(path)?;
        if !file.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        file.set_permissions(Permissions::from_mode(PRIVATE))?;
        Ok(Self { path: path.to_owned(), file, appending: Mutex::default() })
    }

    /// Returns once the object is on disk. `lost` are the paths that its rewrite will lose.
    pub(super) async fn save(self: &Arc<Self>, object: Value, lost: Vec<String>) -> Result<(), Blocker> {
        let backup = self.clone();
        let saved = tokio::task::spawn_blocking(move || backup.save_now(object, &lost)).await;
        saved.unwrap_or_else(|error| Err(self.failed(&error)))
    }

    /// The same, but blocks the thread.
    pub fn save_now(&self, object: Value, lost: &[String]) -> Result<(), Blocker> {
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
