//! Values that a rewrite removes, kept so that `restore` can put them back.
//!
//! One line of JSON holds one [`SavedObject`]. This is a stored format, and docs/contributing.md describes it.

pub mod copy;
mod diff;
pub mod index;
pub mod location;
pub mod put_back;

use jiff::Timestamp;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

pub use self::diff::{count_values, everything, removed, to_save};
use self::location::ValuePath;
use super::object::{Identity, Object};

const FORMAT: u32 = 1;

/// Values of one object, as one version showed them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SavedObject {
    format: u32,
    #[serde(serialize_with = "fixed_width")]
    pub time: Timestamp,
    pub resource: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub generation: Option<i64>,
    pub version: String,
    pub values: Vec<SavedValue>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SavedValue {
    pub path: ValuePath,
    pub value: Value,
    /// A digest of what takes its place, if the value is changed rather than removed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaced_by: Option<String>,
    /// Whether it equals its version's default.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_default: bool,
    /// For a value at risk, how many equal ones the storage version showed. One more later means that someone has moved it.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub equal_values: usize,
    pub state: ValueState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ValueState {
    /// Its loss blocks nothing, or is accepted, so the next write removes it.
    Removed,
    /// Its loss blocks the migration.
    AtRisk,
    /// It was at risk, and another client's write has removed it.
    Lost,
    /// It was at risk and no longer is, or `restore` has put it back.
    Kept,
}

/// What a file or some Secrets hold.
#[derive(Debug, Default)]
pub struct Parsed {
    pub objects: Vec<SavedObject>,
    /// Lines that are cut short, as by a crash.
    pub torn: usize,
    /// Lines in a format that only a later release reads.
    pub too_new: usize,
}

impl SavedObject {
    pub fn new(resource: &str, version: &str, object: &Object, values: Vec<SavedValue>, time: Timestamp) -> Self {
        let Identity { namespace, name, uid, resource_version } = object.id.clone();
        let (resource, version, generation) = (resource.to_owned(), version.to_owned(), object.generation);
        Self { format: FORMAT, time, resource, namespace, name, uid, resource_version, generation, version, values }
    }

    /// A later record of the same object and version.
    pub fn with_values(&self, values: Vec<SavedValue>, time: Timestamp) -> Self {
        Self { values, time, ..self.clone() }
    }

    pub fn id(&self) -> Identity {
        let Self { namespace, name, uid, resource_version, .. } = self.clone();
        Identity { namespace, name, uid, resource_version }
    }

    /// With no line break in it, and none at its end.
    pub fn line(&self) -> String {
        // Nothing in it can fail to serialize: every key is a string.
        serde_json::to_string(self).unwrap_or_default()
    }
}

impl Parsed {
    /// Each line stands alone, so a torn one hides no other.
    pub fn add_lines(&mut self, bytes: &[u8]) {
        for line in bytes.split(|byte| *byte == b'\n').filter(|line| !line.trim_ascii().is_empty()) {
            self.add_line(line);
        }
    }

    pub fn add_line(&mut self, line: &[u8]) {
        #[derive(Deserialize)]
        struct WithFormat {
            format: u32,
        }
        match serde_json::from_slice::<SavedObject>(line) {
            Ok(object) if object.format == FORMAT => self.objects.push(object),
            _ if serde_json::from_slice(line).is_ok_and(|head: WithFormat| head.format > FORMAT) => self.too_new += 1,
            _ => self.torn += 1,
        }
    }

    pub fn is_whole(&self) -> bool {
        self.torn + self.too_new == 0
    }
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

/// With a fixed-width time, a retry splits a long line across Secrets at the same places.
fn fixed_width<S: Serializer>(time: &Timestamp, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{time:.3}"))
}

#[cfg(test)]
pub mod tests;
