//! What the objects in a cluster show of a conversion whose webhook cannot be asked, or is gone.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use serde_json::Value;

use super::leaf::{Leaf, leaves};
use crate::model::loss::is_zero;
use crate::model::{Schema, path};

#[derive(Default)]
pub struct Witnesses {
    /// By path, the values that were seen there at the old version, and whether conversion ever changed each.
    samples: BTreeMap<String, HashMap<Value, bool>>,
    /// The paths at which conversion changed any value.
    changing: BTreeSet<String>,
    /// The paths that conversion fills in the very objects that are to be converted.
    added: BTreeSet<String>,
}

impl Witnesses {
    /// Learns from one live object, as each version shows it.
    pub fn add_views(&mut self, old: &Value, new: &Value) {
        for leaf in leaves(old) {
            self.add(&leaf, leaf.differs_in(new));
        }
    }

    /// Likewise, for an object that a manifest describes. A value that conversion adds to it belongs in that manifest.
    pub fn add_own_views(&mut self, old: &Value, new: &Value, new_schema: &Schema) {
        self.add_views(old, new);
        let defaulted = new_schema.stored(old);
        let is_added = |leaf: &Leaf| {
            !is_zero(leaf.value) && !path::is_within(&leaf.path, "status") && defaulted.pointer(&leaf.pointer).is_none()
        };
        self.added.extend(leaves(new).into_iter().filter(is_added).map(|leaf| leaf.path));
    }

    /// Learns from a live object that only the new version shows, and the manifests that Helm may have written it from.
    /// A value that Helm no longer owns was changed by someone else, and tells nothing.
    pub fn add_installed(&mut self, manifests: &[&Value], live: &Value) {
        let is_helm = |entry: &&Value| entry["manager"].as_str().is_some_and(|name| name.starts_with("helm"));
        let entries: Vec<_> =
            live["metadata"]["managedFields"].as_array().into_iter().flatten().filter(is_helm).collect();
        let all: Vec<_> = manifests.iter().flat_map(|manifest| leaves(manifest)).collect();
        let installed: HashSet<_> = all.iter().filter(|leaf| leaf.is_in(live)).map(|leaf| &leaf.pointer).collect();
        for leaf in &all {
            // After a failed upgrade, the object may hold the values of either revision.
            let is_explained = installed.contains(&leaf.pointer)
                || (live.pointer(&leaf.pointer).is_none()
                    && manifests.iter().any(|manifest| manifest.pointer(&leaf.pointer).is_none()));
            if !leaf.differs_in(live) {
                self.add(leaf, false);
            } else if !is_explained && entries.iter().any(|entry| owns(&entry["fieldsV1"], leaf)) {
                self.add(leaf, true);
            }
        }
    }

    fn add(&mut self, leaf: &Leaf, is_changed: bool) {
        *self.samples.entry(leaf.path.clone()).or_default().entry(leaf.value.clone()).or_default() |= is_changed;
        if is_changed {
            self.changing.insert(leaf.path.clone());
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.samples.is_empty()
    }

    /// The paths of `object` that conversion was seen to change. Samples of the very same value overrule all others.
    pub(super) fn changed(&self, object: &Value) -> Vec<String> {
        let is_changed = |leaf: &Leaf| {
            let same = self.samples.get(&leaf.path).and_then(|samples| samples.get(leaf.value));
            same.copied().unwrap_or_else(|| self.changing.contains(&leaf.path))
        };
        leaves(object).into_iter().filter(is_changed).map(|leaf| leaf.path).chain(self.added.iter().cloned()).collect()
    }

    /// The paths of `object` at which no witness has a value.
    pub(super) fn unseen(&self, object: &Value) -> Vec<String> {
        let values = leaves(object).into_iter().filter(|leaf| !leaf.value.is_object());
        values.map(|leaf| leaf.path).filter(|at| !self.samples.contains_key(at)).collect()
    }
}

/// Whether a manager's `fieldsV1` name the leaf, or the atomic list that it is in.
fn owns(fields: &Value, leaf: &Leaf) -> bool {
    let mut node = fields;
    for step in leaf.pointer.split('/').skip(1) {
        match node.get(format!("f:{}", step.replace("~1", "/").replace("~0", "~"))) {
            Some(child) => node = child,
            None => return is_zero(node) && step.parse::<usize>().is_ok(),
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_value_that_helm_still_owns_tells_of_conversion() {
        // The specs of the revisions, the live one, the manager of `a`, and the changed paths.
        let cases = json!([
            [[{"a": 1}], {"a": 1}, "helm", []],
            [[{"a": 1}], {"a": 1000}, "helm", ["spec.a"]],
            [[{"a": 1}], {"b": 1}, "helm-controller", ["spec.a"]],
            [[{"a": [{"b": 1}]}], {"a": [{"c": 1}]}, "helm", ["spec.a[].b"]],
            [[{"a": [{"b": 1}]}], {"a": [{"b": 1, "c": 1}]}, "helm", []],
            [[{"a": 1}], {"a": 5}, "autoscaler", []],
            [[{"a": 1}, {"a": 2}], {"a": 2}, "helm", []],
            [[{"a": [1, 2]}, {"a": [1]}], {"a": [1]}, "helm", []],
        ]);
        for case in cases.as_array().unwrap() {
            let manifests: Vec<_> = case[0].as_array().unwrap().iter().map(|spec| json!({"spec": spec})).collect();
            let entry = json!({"manager": case[2], "fieldsV1": {"f:spec": {"f:a": {}}}});
            let live = json!({"metadata": {"managedFields": [entry]}, "spec": case[1]});
            let mut witnesses = Witnesses::default();
            witnesses.add_installed(&Vec::from_iter(&manifests), &live);
            assert_eq!(json!(witnesses.changed(&manifests[0])), case[3], "{case}");
        }
    }

    #[test]
    fn a_value_that_conversion_adds_is_a_change_unless_it_comes_anyway() {
        let spec = json!({"properties": {"a": {}, "b": {}, "c": {"default": 1}, "d": {}}});
        let schema = Schema::of_resource(json!({"properties": {"spec": spec}})).unwrap();
        let old = json!({"spec": {"a": 1}});
        let mut witnesses = Witnesses::default();
        witnesses.add_own_views(&old, &json!({"spec": {"a": 1, "b": 1, "c": 1, "d": 0}, "status": {"e": 1}}), &schema);
        assert_eq!(witnesses.changed(&old), ["spec.b"]);
    }
}
