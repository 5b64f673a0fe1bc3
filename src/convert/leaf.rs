//! An object's values one by one, and what another view of it has in their place.

use serde_json::Value;

use crate::model::loss::is_zero;
use crate::model::loss::respell::is_same_value;
use crate::model::path;

/// A scalar, or an empty list or map.
pub struct Leaf<'a> {
    pub path: String,
    /// Unlike the path, a JSON pointer tells the items of a list apart.
    pub pointer: String,
    pub value: &'a Value,
}

impl Leaf<'_> {
    /// Whether `other` has the same value in the same place.
    pub fn is_in(&self, other: &Value) -> bool {
        match (self.value, other.pointer(&self.pointer)) {
            // Defaults may have filled an empty map.
            (Value::Object(_), Some(Value::Object(_))) => true,
            (ours, Some(theirs)) => is_same_value(ours, theirs, false),
            (_, None) => false,
        }
    }

    /// Whether `other` has another value in its place, or none. A zero that is left out says the same as before.
    pub fn differs_in(&self, other: &Value) -> bool {
        let is_left_out = other.pointer(&self.pointer).is_none_or(Value::is_null);
        !(self.is_in(other) || (is_left_out && is_zero(self.value)))
    }
}

/// Every value but nulls, `apiVersion`, `kind` and `metadata`.
pub fn leaves(object: &Value) -> Vec<Leaf<'_>> {
    let mut found = Vec::new();
    collect(Leaf { path: String::new(), pointer: String::new(), value: object }, &mut found);
    found
}

fn collect<'a>(node: Leaf<'a>, found: &mut Vec<Leaf<'a>>) {
    match node.value {
        _ if matches!(node.path.as_str(), "apiVersion" | "kind" | "metadata") => {}
        Value::Null => {}
        Value::Object(fields) if !fields.is_empty() => {
            for (key, value) in fields {
                let pointer = path::pointer(&node.pointer, key);
                collect(Leaf { path: path::field(&node.path, key), pointer, value }, found);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for (index, value) in items.iter().enumerate() {
                let pointer = format!("{}/{index}", node.pointer);
                collect(Leaf { path: path::item(&node.path), pointer, value }, found);
            }
        }
        _ => found.push(node),
    }
}
