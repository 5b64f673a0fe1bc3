//! What an object may hold at a version that is not served. Nothing can read it there, but that version's entries in
//! `managedFields` name the paths that were written.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use crate::model::crd::Definition;
use crate::model::object::Object;
use crate::model::path;
use crate::model::schema::Schema;

/// The paths that a rewrite may lose. `object` is as the storage version shows it.
pub fn paths_at_risk(definition: &Definition, version: &str, object: &Object) -> BTreeSet<String> {
    let schemas = (definition.schema(version).as_ref(), definition.storage_schema().as_ref());
    let pruned = definition.crd.webhook.is_none().then(|| schemas.0.paths_missing_in(schemas.1));
    if object.owners.is_empty() {
        return pruned.unwrap_or_else(|| BTreeSet::from(["*".to_owned()]));
    }
    let mut missing = BTreeSet::new();
    for owner in object.owners.iter().filter(|owner| owner.version() == version) {
        find_missing(&owner.fields, &object.value, schemas, "", &mut missing);
    }
    // With no webhook, a path that the storage version has is empty for another reason.
    if let Some(pruned) = pruned {
        missing.retain(|at| pruned.iter().any(|pruned| pruned == "*" || path::overlaps(at, pruned)));
    }
    missing
}

/// In a field set, `f:NAME` is a field, `k:` and `v:` are items by their keys or their value, and `.` is the node itself.
fn find_missing(
    fields: &Map<String, Value>,
    value: &Value,
    (old, new): (&Schema, &Schema),
    at: &str,
    missing: &mut BTreeSet<String>,
) {
    let anything = Schema::anything();
    for (key, below) in fields {
        let (at, found, schemas) = match key.split_once(':') {
            // Go clients send it as null, which the API server drops.
            None | Some(("f", "creationTimestamp")) => continue,
            Some(("f", name)) => {
                let schemas = (old.field(name).unwrap_or(&anything), new.field(name).unwrap_or(&anything));
                (path::field(at, name), value.get(name), schemas)
            }
            Some((kind, json)) => (path::item(at), item(value, kind, json), (old.item(), new.item())),
        };
        match (found, below.as_object().filter(|below| !below.is_empty())) {
            (None, _) => drop(missing.insert(at)),
            (Some(found), Some(below)) => find_missing(below, found, schemas, &at, missing),
            // An entry for an atomic value, such as many lists, does not show which of its fields are set.
            (Some(_), None) => missing.extend(schemas.0.paths_missing_below(&at, schemas.1)),
        }
    }
}

fn item<'a>(list: &'a Value, kind: &str, json: &str) -> Option<&'a Value> {
    let wanted: Value = serde_json::from_str(json).ok()?;
    let mut items = list.as_array()?.iter();
    match (kind, &wanted) {
        ("k", Value::Object(keys)) => items.find(|item| keys.iter().all(|(key, value)| item[key] == *value)),
        ("v", _) => items.find(|item| **item == wanted),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn at_risk(has_webhook: bool, owned: Option<Value>, spec: Value) -> Value {
        let version = |name: &str, fields: Value| {
            let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}});
            json!({"name": name, "storage": name == "v1", "schema": {"openAPIV3Schema": schema}})
        };
        let text = json!({"type": "string"});
        let list = |fields: Value| json!({"type": "array", "items": {"type": "object", "properties": fields}});
        let versions = [
            version("v0", json!({"a": text, "legacy": text, "ports": list(json!({"name": text, "old": text}))})),
            version("v1", json!({"a": text, "ports": list(json!({"name": text}))})),
        ];
        let conversion = json!({"strategy": if has_webhook { "Webhook" } else { "None" }});
        let crd = json!({"metadata": {}, "spec": {"group": "g", "names": {}, "versions": versions, "conversion": conversion}});
        let owners = Vec::from_iter(owned.map(|spec| json!({"apiVersion": "g/v0", "fieldsV1": {"f:spec": spec}})));
        let object = json!({"metadata": {"name": "w", "managedFields": owners}, "spec": spec});
        let definition = Definition::parse(crd.to_string().as_bytes()).unwrap();
        json!(paths_at_risk(&definition, "v0", &Object::parse(object.to_string().as_bytes()).unwrap()))
    }

    #[test]
    fn the_paths_that_its_owners_name_stand_in_for_the_old_view() {
        let port = r#"k:{"name":"http"}"#;
        // What is owned, what the storage version shows, and what is at risk with a webhook and with none.
        let cases = json!([
            [{".": {}, "f:a": {}}, {"a": "x"}, [], []],
            [{"f:a": {}, "f:legacy": {}}, {"a": "x"}, ["spec.legacy"], ["spec.legacy"]],
            [{"f:a": {}}, {}, ["spec.a"], []],
            [{"f:ports": {port: {"f:name": {}}}}, {"ports": [{"name": "http"}]}, [], []],
            [{"f:ports": {port: {"f:old": {}}}}, {"ports": [{"name": "http"}]}, ["spec.ports[].old"], ["spec.ports[].old"]],
            [{"f:ports": {}}, {"ports": [{"name": "http"}]}, ["spec.ports[].old"], ["spec.ports[].old"]],
            [null, {"a": "x"}, ["*"], ["spec.legacy", "spec.ports[].old"]],
        ]);
        for case in cases.as_array().unwrap() {
            let owned = case[0].is_object().then(|| case[0].clone());
            assert_eq!(at_risk(true, owned.clone(), case[1].clone()), case[2], "{case}");
            assert_eq!(at_risk(false, owned, case[1].clone()), case[3], "{case}");
        }
    }
}
