//! What is saved already for one resource, so that a retry adds nothing, and a value that vanishes is noticed.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};

use jiff::Timestamp;

use super::{SavedObject, SavedValue, ValueState};

/// It keeps digests, and values only of the objects that are at risk.
#[derive(Default)]
pub struct SavedIndex {
    hasher: RandomState,
    /// By the digest of an object, a version and a path.
    entries: HashMap<u64, IndexEntry>,
    /// By uid, the records that hold a value which is at risk or lost. Text takes a tenth of the memory.
    watched: HashMap<String, Vec<Box<str>>>,
}

struct IndexEntry {
    first: Timestamp,
    latest: Timestamp,
    /// A digest of the latest value and its state.
    digest: u64,
    /// When the latest value that is neither empty nor a default was saved. Later records may hold those.
    latest_real: Option<Timestamp>,
}

impl SavedIndex {
    /// Records may come in any order.
    pub fn add(&mut self, object: &SavedObject) {
        for value in &object.values {
            let (time, digest) = (object.time, self.digest(value));
            let entry = self.entries.entry(self.key(object, value)).or_insert(IndexEntry {
                first: time,
                latest: time,
                digest,
                latest_real: None,
            });
            entry.first = entry.first.min(time);
            if !value.is_trivial() && value.state != ValueState::Kept {
                entry.latest_real = entry.latest_real.max(Some(time));
            }
            if time >= entry.latest {
                (entry.latest, entry.digest) = (time, digest);
            }
        }
        if object.values.iter().any(is_watched) {
            self.watched.entry(object.uid.clone()).or_default().push(object.line().into());
        }
    }

    /// The record without the values that are already saved unchanged. `None` if no value is left.
    pub fn news(&self, mut object: SavedObject) -> Option<SavedObject> {
        let values = std::mem::take(&mut object.values);
        object.values = values.into_iter().filter(|value| !self.is_latest(&object, value)).collect();
        // Clocks differ from one machine to the next, and the latest record must also be dated last.
        let latest =
            object.values.iter().filter_map(|value| self.entry(&object, value)).map(|entry| entry.latest).max();
        if let Some(next) = latest.and_then(|time| time.checked_add(jiff::SignedDuration::from_millis(1)).ok()) {
            object.time = object.time.max(next);
        }
        if object.values.is_empty() { None } else { Some(object) }
    }

    /// Whether it holds neither the first nor the latest value of any path.
    pub fn is_superseded(&self, object: &SavedObject) -> bool {
        let is_between = |entry: &IndexEntry| {
            entry.first < object.time && object.time < entry.latest && entry.latest_real != Some(object.time)
        };
        object.values.iter().all(|value| self.entry(object, value).is_some_and(is_between))
    }

    /// The values of one object that were last seen at risk, or lost.
    pub fn watched(&self, uid: &str) -> Vec<SavedObject> {
        let mut found = Vec::new();
        for line in self.watched.get(uid).into_iter().flatten() {
            let Ok(mut object) = serde_json::from_str::<SavedObject>(line) else { continue };
            let values = std::mem::take(&mut object.values).into_iter();
            object.values = values.filter(|value| is_watched(value) && self.is_latest(&object, value)).collect();
            if !object.values.is_empty() {
                found.push(object);
            }
        }
        found
    }

    fn is_latest(&self, object: &SavedObject, value: &SavedValue) -> bool {
        self.entry(object, value).is_some_and(|entry| entry.digest == self.digest(value))
    }

    fn entry(&self, object: &SavedObject, value: &SavedValue) -> Option<&IndexEntry> {
        self.entries.get(&self.key(object, value))
    }

    fn key(&self, object: &SavedObject, value: &SavedValue) -> u64 {
        self.hash((&object.uid, &object.version, &value.path))
    }

    fn digest(&self, value: &SavedValue) -> u64 {
        self.hash((&value.value, value.state))
    }

    fn hash(&self, parts: impl Hash) -> u64 {
        self.hasher.hash_one(parts)
    }
}

fn is_watched(value: &SavedValue) -> bool {
    matches!(value.state, ValueState::AtRisk | ValueState::Lost)
}
