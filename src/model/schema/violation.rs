//! Values that stop the API server from tracking an object's field owners. Every server-side apply of such an object
//! fails, and any other write wipes its `managedFields`.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{ListType, Schema, Type};
use crate::model::path;
use crate::model::server::ServerVersion;

impl Schema {
    /// The first such value, on the strictest server. A fraction in an integer counts too.
    pub fn violation(&self, value: &Value) -> Option<Violation> {
        self.violation_on(ServerVersion::Minor(0), value)
    }

    pub fn violation_on(&self, server: ServerVersion, value: &Value) -> Option<Violation> {
        let here = |rule: String| Violation { steps: Vec::new(), rule };
        if let Some(kind) = self.kind.filter(|kind| !admits(*kind, value, server)) {
            return Some(here(format!("must be of type {}", kind.name())));
        }
        match value {
            Value::Object(fields) => fields
                .iter()
                .find_map(|(key, field)| Some(self.field(key)?.violation_on(server, field)?.below(Some(key)))),
            Value::Array(items) => self
                .broken_list_rule(items, server)
                .map(here)
                .or_else(|| items.iter().find_map(|item| Some(self.item().violation_on(server, item)?.below(None)))),
            _ => None,
        }
    }

    pub fn has_duplicates(&self, items: &[Value]) -> bool {
        let mut seen = BTreeSet::new();
        items.iter().filter_map(|item| self.item_identity(item)).any(|identity| !seen.insert(identity))
    }

    fn broken_list_rule(&self, items: &[Value], server: ServerVersion) -> Option<String> {
        if !server.tracks_duplicates() && self.has_duplicates(items) {
            return Some("must not have duplicate entries".to_owned());
        }
        if self.list_type == ListType::Set
            && items.iter().any(|item| item.is_null() || item.is_array() || item.is_object())
        {
            return Some("must hold only strings, numbers and booleans, as it is a set".to_owned());
        }
        let is_keyless = |key: &&String| {
            let has_default = self.item().field(key).is_some_and(|schema| schema.default.is_some());
            items.iter().any(|item| item.is_null() || (!has_default && item.get(key).is_none()))
        };
        self.list_keys.iter().find(is_keyless).map(|key| format!("must have the key {key} in every entry"))
    }
}

fn admits(kind: Type, value: &Value, server: ServerVersion) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(_) => kind == Type::Boolean,
        // Field tracking has one type for all numbers. Only validation refuses a fraction.
        Value::Number(number) => {
            kind == Type::Number || (kind == Type::Integer && (server.ratchets() || !number.is_f64()))
        }
        Value::String(_) => kind == Type::String,
        Value::Array(_) => kind == Type::Array,
        Value::Object(_) => kind == Type::Object,
    }
}

/// A broken rule, and where. The path is built only on the way out, as nearly every object has none.
#[derive(Debug)]
pub struct Violation {
    /// Innermost first; `None` is a list's item.
    steps: Vec<Option<String>>,
    rule: String,
}

impl Violation {
    pub fn path(&self) -> String {
        self.steps.iter().rev().fold(String::new(), |at, step| match step {
            Some(key) => path::field(&at, key),
            None => path::item(&at),
        })
    }

    pub fn rule(&self) -> &str {
        &self.rule
    }

    fn below(mut self, key: Option<&String>) -> Self {
        self.steps.push(key.cloned());
        self
    }
}

impl std::fmt::Display for Violation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.path(), self.rule)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::schema::tests::with_spec;

    #[test]
    fn names_what_an_old_and_a_current_server_cannot_track() {
        let schema = with_spec(json!({"size": {"type": "integer"}, "tags": {"x-kubernetes-list-type": "set"},
            "ports": {"type": "array", "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"],
                "items": {"type": "object", "properties": {"name": {"type": "string"}}}}}));
        for (spec, expected, is_tolerated_now) in [
            (json!({"size": 3, "ports": [{"name": "a"}, {"name": "b"}]}), "", true),
            (json!({"size": "3"}), "spec.size must be of type integer", false),
            (json!({"size": 2.5}), "spec.size must be of type integer", true),
            (json!({"ports": [{"name": 1}]}), "spec.ports[].name must be of type string", false),
            (json!({"ports": [{"name": "a"}, {"name": "a"}]}), "spec.ports must not have duplicate entries", true),
            (json!({"ports": [{}]}), "spec.ports must have the key name in every entry", false),
            (json!({"tags": [["a"]]}), "spec.tags must hold only strings, numbers and booleans, as it is a set", false),
        ] {
            let object = json!({"spec": spec});
            assert_eq!(schema.violation(&object).map(|found| found.to_string()).unwrap_or_default(), expected);
            assert_eq!(schema.violation_on(ServerVersion::Minor(34), &object).is_none(), is_tolerated_now, "{object}");
        }
    }
}
