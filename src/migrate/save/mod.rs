//! Saves the values that a write is about to remove. Nothing here returns before they are durable.

mod backup;
mod file;
mod secrets;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::Value;
use tokio::sync::OnceCell;

pub use self::backup::{Backup, BackupContents};
pub use self::secrets::exported;
use crate::api::{PRODUCT, Reason, SavedValues};
use crate::cluster::Cluster;
use crate::model::saved::index::SavedIndex;
use crate::model::saved::{Parsed, SavedObject, ValueState};
use crate::model::text::shell_word;
use crate::model::{Obstacle, Target};

/// Where values are saved.
#[derive(Clone, Default)]
pub enum Store {
    /// Neither `XDG_STATE_HOME` nor `HOME` names a folder, so a write that removes a value is refused.
    #[default]
    Nowhere,
    /// A file for each cluster and resource, below this folder.
    Folder(PathBuf),
    Secrets {
        namespace: String,
    },
    /// Every object, whole.
    Backup(Arc<Backup>),
}

/// What there is to save of one object.
#[derive(Clone, Default)]
pub struct ToSave {
    pub records: Vec<SavedObject>,
    /// The object itself, for a backup.
    pub whole: Option<Value>,
}

/// Saves for one resource, for the length of one scan. What is saved already is read when it is first needed.
pub struct Saver<'a> {
    cluster: &'a Cluster,
    store: &'a Store,
    target: &'a Target,
    known: OnceCell<Result<Mutex<Known>, Obstacle>>,
    /// Records that wait for the write in progress to end, so that one write serves them all.
    waiting: Mutex<Vec<SavedObject>>,
    /// Held while a write is in progress. After one has failed, no other is tried.
    failure: tokio::sync::Mutex<Option<Obstacle>>,
}

#[derive(Default)]
struct Known {
    index: SavedIndex,
    bytes: usize,
    newly_lost: u64,
}

impl Store {
    pub fn is_backup(&self) -> bool {
        matches!(self, Self::Backup(_))
    }

    /// For objects that something other than a migration writes. Only a backup keeps them.
    pub async fn keep_whole(&self, objects: Vec<Value>) -> Result<(), Obstacle> {
        match self {
            Self::Backup(backup) => backup.save_whole(objects).await,
            _ => Ok(()),
        }
    }

    /// Every record of one resource. A backup is read with [`BackupContents`].
    pub async fn read(&self, cluster: &Cluster, target: &Target) -> Result<Parsed, Obstacle> {
        match self {
            Self::Nowhere | Self::Backup(_) => Ok(Parsed::default()),
            Self::Folder(root) => file::read_all(root, cluster, target),
            Self::Secrets { namespace } => secrets::read_all(cluster, namespace, &target.name()).await,
        }
    }

    pub fn describe(&self, cluster: &Cluster, target: &Target) -> String {
        match self {
            Self::Nowhere => "no state folder".to_owned(),
            Self::Folder(root) => file::path(root, cluster, target).display().to_string(),
            Self::Secrets { namespace } => format!("Secrets of the namespace {namespace}"),
            Self::Backup(backup) => backup.path().display().to_string(),
        }
    }

    pub fn saved_values(&self, cluster: &Cluster, target: &Target, objects: u64) -> SavedValues {
        SavedValues { objects, place: self.describe(cluster, target), restore: self.restore_command(cluster, target) }
    }

    /// The command that puts back what is saved here.
    pub fn restore_command(&self, cluster: &Cluster, target: &Target) -> String {
        let place = match self {
            Self::Nowhere | Self::Folder(_) => String::new(),
            Self::Secrets { namespace } => format!(" --save-namespace {}", shell_word(namespace)),
            Self::Backup(backup) => format!(" --from={}", shell_word(&backup.path().to_string_lossy())),
        };
        format!("{PRODUCT} restore {}{place}{}", shell_word(&target.name()), cluster.flags())
    }
}

impl<'a> Saver<'a> {
    pub fn new(cluster: &'a Cluster, store: &'a Store, target: &'a Target) -> Self {
        let (known, waiting, failure) = Default::default();
        Self { cluster, store, target, known, waiting, failure }
    }

    /// The values of one object that an earlier comparison found at risk, or lost.
    pub async fn watched(&self, uid: &str) -> Result<Vec<SavedObject>, Obstacle> {
        match self.store {
            Store::Backup(backup) => Ok(backup.watched(uid)),
            _ => Ok(self.known().await?.index.watched(uid)),
        }
    }

    /// How many values were first recorded as lost since this was last asked.
    pub fn take_newly_lost(&self) -> u64 {
        self.known.get().into_iter().flatten().map(|known| std::mem::take(&mut lock(known).newly_lost)).sum()
    }

    pub async fn save(&self, objects: Vec<ToSave>) -> Result<(), Obstacle> {
        if let Store::Backup(backup) = self.store {
            return backup.save(objects).await;
        }
        let mut records: Vec<_> = objects.into_iter().flat_map(|object| object.records).collect();
        if !records.is_empty() {
            records = self.news(records).await?;
        }
        if records.is_empty() {
            return Ok(());
        }
        lock(&self.waiting).extend(records);
        tokio::task::yield_now().await;
        let mut failure = self.failure.lock().await;
        if let Some(failure) = &*failure {
            return Err(failure.clone());
        }
        // If this future is dropped, the other callers in its batch must not assume that their records were saved.
        *failure = Some(failed("saving was interrupted"));
        let waiting = std::mem::take(&mut *lock(&self.waiting));
        let outcome = self.write(waiting).await;
        *failure = outcome.clone().err();
        outcome
    }

    async fn news(&self, records: Vec<SavedObject>) -> Result<Vec<SavedObject>, Obstacle> {
        let known = self.known().await?;
        Ok(records.into_iter().filter_map(|record| known.index.news(record)).collect())
    }

    async fn write(&self, records: Vec<SavedObject>) -> Result<(), Obstacle> {
        let records = self.news(records).await?;
        if records.is_empty() {
            return Ok(());
        }
        let used = self.known().await?.bytes;
        let added = match self.store {
            Store::Folder(root) => file::append(file::path(root, self.cluster, self.target), &records).await?,
            Store::Secrets { namespace } => secrets::create(self.cluster, namespace, &records, used).await?,
            Store::Nowhere | Store::Backup(_) => {
                return Err(failed("there is no state folder. Set XDG_STATE_HOME or HOME, or give --save-namespace"));
            }
        };
        let mut known = self.known().await?;
        known.bytes += added;
        for record in &records {
            known.index.add(record);
            known.newly_lost += record.values.iter().filter(|value| value.state == ValueState::Lost).count() as u64;
        }
        Ok(())
    }

    async fn known(&self) -> Result<MutexGuard<'_, Known>, Obstacle> {
        let load = async || {
            let (index, bytes) = match self.store {
                Store::Nowhere | Store::Backup(_) => Default::default(),
                Store::Folder(root) => (file::load(file::path(root, self.cluster, self.target)).await, 0),
                Store::Secrets { namespace } => secrets::load(self.cluster, namespace, &self.target.name()).await?,
            };
            Ok(Mutex::new(Known { index, bytes, newly_lost: 0 }))
        };
        self.known.get_or_init(load).await.as_ref().map(lock).map_err(Clone::clone)
    }
}

fn failed(cause: impl std::fmt::Display) -> Obstacle {
    Obstacle::new(Reason::BackupFailed, format!("the values that a rewrite would remove cannot be saved: {cause}"))
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
