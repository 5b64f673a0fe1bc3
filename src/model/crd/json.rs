//! Parts of a CRD that is held as JSON.

use serde_json::Value;

/// One entry of `spec.versions`.
pub fn version_entry<'a>(crd: &'a Value, name: &str) -> Option<&'a Value> {
    crd["spec"]["versions"].as_array()?.iter().find(|version| version["name"] == name)
}

/// A version's `openAPIV3Schema`, or null.
pub fn version_schema<'a>(crd: &'a Value, name: &str) -> &'a Value {
    version_entry(crd, name).map_or(&Value::Null, |version| &version["schema"]["openAPIV3Schema"])
}
