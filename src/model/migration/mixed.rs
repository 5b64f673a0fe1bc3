//! Objects whose `managedFields` mix two versions in a way that makes server-side apply fail.
//!
//! For an apply, the API server converts the object to the version of each entry. With no webhook it prunes nothing on the
//! way, and then refuses a field which that version's schema lacks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::route;
use crate::model::crd::{Crd, Definition};
use crate::model::object::Object;
use crate::model::object::owners::{FieldManager, Operation};
use crate::model::schema::Schema;
use crate::model::text;

const MOST_NAMED: usize = 5;

pub struct MixedOwnerCheck {
    storage: Arc<Schema>,
    /// The versions that lack a field of the storage version, and whose entries a migration relabels.
    narrower: BTreeMap<String, Arc<Schema>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct MixedOwners {
    pub count: u64,
    first: Vec<String>,
    /// Such as `helm through v1beta1`.
    clients: BTreeSet<String>,
}

impl MixedOwnerCheck {
    /// `None` if no object can have the fault under `next`, which may be the live CRD itself.
    pub fn new(live: &Crd, next: &Definition) -> Option<Self> {
        let (storage, future) = (next.storage_schema().clone(), route::labels(live, &BTreeSet::new()).future);
        let old = live.other_versions().map(|version| &version.name).filter(|name| !future.contains(*name));
        let mut narrower = BTreeMap::from_iter(old.map(|name| (name.clone(), next.schema(name).clone())));
        narrower.retain(|_, schema| !storage.paths_missing_in(schema).is_empty());
        (next.crd.webhook.is_none() && !narrower.is_empty()).then_some(Self { storage, narrower })
    }

    /// Whether a default gives objects such a field, with no client's doing.
    pub fn involves_default(&self) -> bool {
        self.narrower.values().any(|schema| has_default_beyond(&self.storage, schema))
    }

    /// `object` is as the storage version shows it.
    pub fn visit(&self, object: &Object, found: &mut MixedOwners) {
        let breaks_applies = |entry: &&FieldManager| {
            let Some(schema) = self.narrower.get(entry.version()) else { return false };
            let mut others = object.owners.iter().filter(|other| other.version() != entry.version()).peekable();
            let holds_more = || {
                let stored = self.storage.stored(&object.value);
                let mut pruned = stored.clone();
                schema.prune(&mut pruned);
                pruned != stored
            };
            // A write through the narrower version prunes such a value, but its owner's next apply sends it again.
            let applies_more = |other: &FieldManager| {
                other.operation == Operation::Apply && other.owns_beyond(schema) != other.owns_beyond(&self.storage)
            };
            others.peek().is_some() && (holds_more() || others.any(applies_more))
        };
        let entries: Vec<_> = object.owners.iter().filter(breaks_applies).collect();
        if entries.is_empty() {
            return;
        }
        found.count += 1;
        if found.first.len() < MOST_NAMED {
            found.first.push(object.id.to_string());
        }
        if found.clients.len() < MOST_NAMED {
            found.clients.extend(entries.iter().map(|entry| format!("{} through {}", entry.manager, entry.version())));
        }
    }
}

fn has_default_beyond(wide: &Schema, narrow: &Schema) -> bool {
    let is_beyond = |(key, field): (&String, &Schema)| match narrow.field(key) {
        Some(theirs) => has_default_beyond(field, theirs),
        None => field.default.is_some(),
    };
    let mut nested =
        [(&wide.items, &narrow.items), (&wide.additional_properties, &narrow.additional_properties)].into_iter();
    wide.properties.iter().any(is_beyond)
        || nested.any(|pair| matches!(pair, (Some(ours), Some(theirs)) if has_default_beyond(ours, theirs)))
}

impl MixedOwners {
    pub fn describe(&self) -> String {
        format!(
            "server-side apply fails on {} ({}{}), whose managedFields mix the storage version with one that lacks some of its \
             fields. They were written by {}",
            text::count(self.count, "object"),
            self.first.join(", "),
            if self.count > self.first.len() as u64 { ", …" } else { "" },
            text::list(&self.clients, MOST_NAMED)
        )
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::survey::testing::{TestCrd, widgets};

    #[test]
    fn only_a_mix_with_a_version_that_lacks_a_field_in_use_counts() {
        let narrow = || widgets("v1 v2*").without_legacy("v1");
        let defaulted = || narrow().spec("v2", "properties", json!({"size": {}, "legacy": {"default": "x"}}));
        let entry = |version: &str, field: &str| json!({"operation": "Apply", "apiVersion": format!("example.com/{version}"), "fieldsV1": {"f:spec": {field: {}}}});
        let (old, new) = (|| entry("v1", "f:size"), || entry("v2", "f:size"));
        let cases: [(&str, TestCrd, Vec<Value>, Value, u64); 8] = [
            ("a default", defaulted(), vec![new(), old()], json!({}), 1),
            ("a value", narrow(), vec![new(), old()], json!({"legacy": "x"}), 1),
            ("a pruned value", narrow(), vec![entry("v2", "f:legacy"), old()], json!({}), 1),
            ("a field that nobody uses", narrow(), vec![new(), old()], json!({"size": 1}), 0),
            ("only the old version", defaulted(), vec![old()], json!({}), 0),
            ("equal schemas", widgets("v1 v2*"), vec![new(), old()], json!({"legacy": "x"}), 0),
            ("a webhook", defaulted().with_webhook(), vec![new(), old()], json!({}), 0),
            (
                "a version to come",
                widgets("v1* v2").without_legacy("v2"),
                vec![new(), old()],
                json!({"legacy": "x"}),
                0,
            ),
        ];
        for (case, crd, owners, spec, expected) in cases {
            let (crd, mut found) = (Definition::from_value(&crd.0).unwrap(), MixedOwners::default());
            let object = json!({"metadata": {"name": "w", "managedFields": owners}, "spec": spec}).to_string();
            if let Some(check) = MixedOwnerCheck::new(&crd.crd, &crd) {
                check.visit(&Object::parse(object.as_bytes()).unwrap(), &mut found);
                assert_eq!(check.involves_default(), ["a default", "only the old version"].contains(&case), "{case}");
            }
            assert_eq!(found.count, expected, "{case}");
        }
    }
}
