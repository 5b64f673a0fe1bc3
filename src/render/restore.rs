//! What `restore` did with each saved value. It names paths, and never a value.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::reports::{self, cell};
use crate::model::MOST_PATHS;
use crate::model::text::{list, printable};
use crate::repair::{Restored, ValueOutcome};

pub struct ResourceResult {
    pub name: String,
    pub storage_version: Option<String>,
    /// Where its values are saved.
    pub place: String,
    pub values: Vec<Restored>,
}

impl ResourceResult {
    /// How many values were put back, were there already, and were left out.
    fn counts(&self) -> [usize; 3] {
        let count = |wanted: ValueOutcome| self.values.iter().filter(|value| value.outcome == wanted).count();
        let (restored, present) = (count(ValueOutcome::PutBack), count(ValueOutcome::AlreadyThere));
        [restored, present, self.values.len() - restored - present]
    }

    /// An outcome as one word, and as a sentence.
    fn words(&self, outcome: &ValueOutcome, is_dry_run: bool) -> (String, String) {
        let (word, sentence) = match outcome {
            ValueOutcome::PutBack => ("Restored", if is_dry_run { "would be put back" } else { "put back" }),
            ValueOutcome::AlreadyThere => ("Present", "there already"),
            ValueOutcome::Edited => (
                "Edited",
                &*format!(
                    "left as it is, since it, or what held it, was edited after the value was saved. If you still want the \
                     value, take it from {}",
                    self.place
                ),
            ),
            ValueOutcome::Deleted => ("Deleted", "not brought back, since the object was deleted"),
            ValueOutcome::NotKept => (
                "NotKept",
                "a webhook drops or changes it on every write. Install a release whose webhook keeps it, or that stores the \
                 version which had it, then run restore again",
            ),
            ValueOutcome::Unclear => (
                "Unclear",
                "it is gone, but nothing tells whether it was lost or removed on purpose. To put it back, name it with --path",
            ),
            ValueOutcome::NoPlace { version } => {
                let storage = self.storage_version.as_deref().unwrap_or_default();
                let rollback = if storage == version { "" } else { &format!(", such as one that stores {version}") };
                let sentence = format!(
                    "the storage version {storage} has no field for it. First install a release whose storage version has \
                     one{rollback}. If that is refused, prepare for it with --allow-crd-changes. Then run restore again"
                );
                return ("NoPlace".to_owned(), sentence);
            }
            ValueOutcome::Failed(cause) => return (cause.reason.to_string(), cause.message.clone()),
        };
        (word.to_owned(), sentence.to_owned())
    }
}

pub fn table(results: &[ResourceResult], is_dry_run: bool) -> String {
    if results.is_empty() {
        return String::new();
    }
    let row = |result: &ResourceResult| {
        [result.name.clone()].into_iter().chain(result.counts().map(|count| count.to_string())).map(cell).collect()
    };
    let mut text = reports::table(&["NAME", "RESTORED", "PRESENT", "LEFT"], results.iter().map(row), false);
    for result in results {
        let mut by_path: BTreeMap<_, BTreeSet<String>> = BTreeMap::new();
        for value in result.values.iter().filter(|value| value.outcome != ValueOutcome::AlreadyThere) {
            let told = (!value.outcome.is_in_place(), result.words(&value.outcome, is_dry_run));
            let path = if value.path.is_empty() { "its values" } else { &value.path };
            by_path.entry((told, path)).or_default().insert(value.id.to_string());
        }
        // Paths share a line only if the same objects had the same outcome.
        let mut alike: BTreeMap<_, Vec<&str>> = BTreeMap::new();
        for ((told, path), objects) in by_path {
            alike.entry((told, objects)).or_default().push(path);
        }
        if !alike.is_empty() {
            text += &format!("\n{}\n", printable(&result.name));
        }
        for (((_, (word, sentence)), objects), paths) in alike {
            let line = format!("{word}: {} of {}: {sentence}", list(paths, MOST_PATHS), list(objects, 10));
            text += &format!("  {}\n", printable(&line));
        }
    }
    text + if is_dry_run { "\nThis was a dry run: nothing was written.\n" } else { "" }
}

/// These names are a contract.
pub fn json(results: &[ResourceResult], is_dry_run: bool) -> Value {
    let resource = |result: &ResourceResult| {
        let value = |Restored { id, path, outcome }: &Restored| {
            let (outcome, message) = result.words(outcome, is_dry_run);
            let mut value = json!({"name": id.name, "path": path, "outcome": outcome, "message": message});
            if let Some(namespace) = &id.namespace {
                value["namespace"] = namespace.as_str().into();
            }
            value
        };
        let [restored, present, left] = result.counts();
        let values: Vec<_> = result.values.iter().map(value).collect();
        json!({"name": result.name, "restored": restored, "present": present, "left": left, "values": values})
    };
    json!({"dryRun": is_dry_run, "resources": results.iter().map(resource).collect::<Vec<_>>()})
}
