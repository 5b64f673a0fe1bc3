//! Field owners (`managedFields`), and how to move them off a version without taking a field from anyone.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::model::path;
use crate::model::schema::Schema;

/// One entry of `managedFields`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FieldManager {
    pub manager: String,
    pub operation: Operation,
    pub api_version: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<jiff::Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subresource: Option<String>,
    pub fields_type: String,
    #[serde(default, rename = "fieldsV1")]
    pub fields: Map<String, Value>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Operation {
    Apply,
    #[default]
    Update,
}

impl FieldManager {
    pub fn version(&self) -> &str {
        self.api_version.rsplit('/').next().unwrap_or_default()
    }

    /// Whether it owns `spec.FIELD`, or something below it.
    pub fn owns_spec(&self, field: &str) -> bool {
        self.fields.get("f:spec").is_some_and(|spec| spec.get(format!("f:{field}")).is_some())
    }

    /// Whether its last server-side apply held a value at this path of a schema, in which `*` is any key of a map.
    pub fn has_applied(&self, at: &str) -> bool {
        self.operation == Operation::Apply && holds(&self.fields, &Vec::from_iter(path::steps(at)))
    }

    /// The paths that it owns, and that this schema lacks.
    pub fn owns_beyond(&self, schema: &Schema) -> BTreeSet<String> {
        let mut beyond = BTreeSet::new();
        keep_known(&mut self.fields.clone(), schema, "", &mut beyond);
        beyond
    }

    /// Whether the API server treats the two entries as one manager's, and so would keep only one of them.
    fn collides_with(&self, other: &Self) -> bool {
        (&self.manager, self.operation, &self.api_version, &self.subresource)
            == (&other.manager, other.operation, &other.api_version, &other.subresource)
    }
}

/// Which version labels may stay, and what the others become.
#[derive(Debug)]
pub struct Labels {
    /// The storage version, as `group/version`.
    pub api_version: String,
    /// Versions ahead of the storage version, which clients are moving to.
    pub future: BTreeSet<String>,
}

#[derive(Debug, PartialEq)]
pub struct Relabelled {
    pub owners: Vec<FieldManager>,
    /// Paths that the storage version lacks, and so nobody owns any more.
    pub dropped: BTreeSet<String>,
}

impl Labels {
    pub fn stale<'a>(&'a self, owners: &'a [FieldManager]) -> impl Iterator<Item = &'a FieldManager> {
        owners.iter().filter(|owner| self.is_stale(owner))
    }

    fn is_stale(&self, owner: &FieldManager) -> bool {
        owner.api_version != self.api_version && !self.future.contains(owner.version())
    }

    /// The entries as they should be, or `None` if they are so already.
    pub fn relabel(&self, owners: &[FieldManager], storage: &Schema) -> Option<Relabelled> {
        self.stale(owners).next()?;
        let mut result = Relabelled { owners: Vec::new(), dropped: BTreeSet::new() };
        for mut owner in owners.iter().cloned() {
            if self.is_stale(&owner) {
                owner.api_version.clone_from(&self.api_version);
                keep_known(&mut owner.fields, storage, "", &mut result.dropped);
            }
            match result.owners.iter_mut().find(|earlier| earlier.collides_with(&owner)) {
                Some(earlier) => {
                    earlier.time = earlier.time.max(owner.time);
                    unite(&mut earlier.fields, owner.fields);
                }
                None => result.owners.push(owner),
            }
        }
        Some(result)
    }
}

/// Whether a write that should have left `expected` in place has wiped them instead.
pub fn were_wiped(expected: &[FieldManager], actual: &[FieldManager]) -> bool {
    let mut owning = expected.iter().filter(|owner| !owner.fields.is_empty()).peekable();
    owning.peek().is_some() && owning.all(|owner| actual.iter().all(|kept| kept.manager != owner.manager))
}

/// In a field set, `f:NAME` is a field, `.` is the node itself, any other key is a list's item, and an empty node is owned.
fn keep_known(fields: &mut Map<String, Value>, schema: &Schema, at: &str, dropped: &mut BTreeSet<String>) {
    fields.retain(|key, below| {
        let (at, schema) = match key.strip_prefix("f:") {
            _ if key == "." => return true,
            Some(name) => (path::field(at, name), schema.field(name)),
            None => (path::item(at), Some(schema.item()).filter(|item| has_key_fields(key, item))),
        };
        match (schema, below.as_object_mut().filter(|below| !below.is_empty())) {
            (None, _) => {
                dropped.insert(at);
                false
            }
            (Some(_), None) => true,
            (Some(schema), Some(below)) => {
                keep_known(below, schema, &at, dropped);
                // An emptied node is removed, or the manager would own the parent of the dropped field.
                !below.is_empty()
            }
        }
    });
}

/// A node with nothing below it is owned as a whole.
fn holds(fields: &Map<String, Value>, steps: &[Option<String>]) -> bool {
    let [step, rest @ ..] = steps else { return true };
    let is_step = |name: &str| match (step.as_deref(), name.strip_prefix("f:")) {
        (Some(key), Some(field)) => key == field || key == "*",
        (key, field) => key.is_none() && field.is_none() && name != ".",
    };
    let mut below = fields.iter().filter(|(name, _)| is_step(name)).filter_map(|(_, below)| below.as_object());
    below.any(|below| below.is_empty() || holds(below, rest))
}

/// An item named by a key that was renamed matches no item any more.
fn has_key_fields(step: &str, item: &Schema) -> bool {
    let keys = step.strip_prefix("k:").and_then(|json| serde_json::from_str::<Map<String, Value>>(json).ok());
    keys.is_none_or(|keys| keys.keys().all(|key| item.field(key).is_some()))
}

/// Adds the fields of one set to another.
pub fn unite(into: &mut Map<String, Value>, other: Map<String, Value>) {
    for (key, theirs) in other {
        match (into.get_mut(&key), theirs) {
            (Some(Value::Object(ours)), Value::Object(theirs)) => {
                if ours.is_empty() != theirs.is_empty() {
                    ours.insert(".".to_owned(), Value::Object(Map::new()));
                }
                unite(ours, theirs);
            }
            (_, theirs) => drop(into.insert(key, theirs)),
        }
    }
}

#[cfg(test)]
pub mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::schema::tests::with_spec;

    pub fn owner(manager: &str, version: &str, spec: Value) -> FieldManager {
        let fields = Map::from_iter([("f:spec".to_owned(), spec)]);
        FieldManager {
            manager: manager.into(),
            api_version: format!("example.com/{version}"),
            fields,
            ..FieldManager::default()
        }
    }

    pub fn labels() -> Labels {
        Labels { api_version: "example.com/v1".into(), future: BTreeSet::from(["v2".to_owned()]) }
    }

    #[test]
    fn one_manager_at_two_versions_keeps_the_fields_of_both() {
        let owners =
            [owner("op", "v1beta1", json!({"f:a": {}, "f:b": {}})), owner("op", "v1", json!({"f:b": {"f:c": {}}}))];
        let relabelled = labels().relabel(&owners, &Schema::anything()).unwrap();
        assert_eq!(relabelled.owners, [owner("op", "v1", json!({"f:a": {}, "f:b": {".": {}, "f:c": {}}}))]);
    }

    #[test]
    fn a_path_that_the_storage_version_lacks_is_dropped_without_claiming_its_parent() {
        let schema = with_spec(json!({"a": {"type": "string"}, "nested": {"type": "object"}}));
        let owners = [owner("op", "v1beta1", json!({"f:a": {}, "f:size": {}, "f:nested": {"f:old": {}}}))];
        let relabelled = labels().relabel(&owners, &schema).unwrap();
        assert_eq!(relabelled.owners, [owner("op", "v1", json!({"f:a": {}}))]);
        assert_eq!(Vec::from_iter(relabelled.dropped), ["spec.nested.old", "spec.size"]);
    }

    #[test]
    fn the_future_version_keeps_its_label() {
        let owners = [owner("op", "v2", json!({"f:a": {}})), owner("user", "v1", json!({"f:b": {}}))];
        assert_eq!(labels().relabel(&owners, &Schema::anything()), None);
    }
}
