//! The fields that a server-side apply refuses with "field not declared in schema".

use std::collections::BTreeSet;

use serde_json::Value;

use crate::model::path;
use crate::model::schema::Schema;

const METADATA_FIELDS: [&str; 15] = [
    "annotations",
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "finalizers",
    "generateName",
    "generation",
    "labels",
    "managedFields",
    "name",
    "namespace",
    "ownerReferences",
    "resourceVersion",
    "selfLink",
    "uid",
];

pub fn fields(root: &Schema, manifest: &Value) -> Vec<String> {
    let mut unknown = BTreeSet::new();
    collect(root, manifest, false, &mut unknown);
    Vec::from_iter(unknown)
}

/// An apply takes any field below a place that preserves unknown ones, and in an object that declares none.
/// The server may still prune it afterwards.
fn collect(node: &Schema, value: &Value, is_preserved: bool, unknown: &mut BTreeSet<String>) {
    let is_preserved = is_preserved || node.preserves_unknown;
    let is_open = is_preserved || (node.properties.is_empty() && !node.is_resource);
    for (key, field) in value.as_object().into_iter().flatten() {
        match (key.as_str(), node.declared(key)) {
            ("apiVersion" | "kind", _) if node.is_resource => {}
            ("metadata", _) if node.is_resource => {
                let keys = field.as_object().into_iter().flat_map(|metadata| metadata.keys());
                let strange = keys.filter(|key| !METADATA_FIELDS.contains(&key.as_str()));
                unknown.extend(strange.map(|key| path::field(&path::field(&node.path, "metadata"), key)));
            }
            (_, Some(child)) => collect(child, field, is_preserved, unknown),
            (_, None) if is_open => {}
            (_, None) => drop(unknown.insert(path::field(&node.path, key))),
        }
    }
    if let (Some(items), Some(item_node)) = (value.as_array(), &node.items) {
        items.iter().for_each(|item| collect(item_node, item, is_preserved, unknown));
    }
}
