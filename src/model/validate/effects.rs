//! What a new schema does to an object, besides holding it against its rules.

use serde_json::Value;

use super::constraint::LONGEST_RULE;
use super::types::list_rule;
use super::{BrokenRule, Ratcheting};
use crate::model::schema::{ListType, Schema};
use crate::model::{path, text};

#[derive(Debug, Default)]
pub struct Effects {
    /// The defaults that it gains outside `status`.
    pub defaults: Vec<BrokenRule>,
    /// Its lists and maps that a server-side apply will merge in another way.
    pub merges: Vec<BrokenRule>,
    /// Its lists with duplicates, which no server-side apply may hold.
    pub duplicates: Vec<BrokenRule>,
    /// Its fields that go with no loss, as they are empty or a default. A server-side apply may not hold them either.
    pub dropped: Vec<BrokenRule>,
}

impl Effects {
    pub(super) fn add(&mut self, old: &Schema, new: &Schema, value: &Value) {
        let note = |node: &Schema, what: String| {
            BrokenRule::new(&node.path, &text::clip(&what, LONGEST_RULE), Ratcheting::Always)
        };
        match value {
            Value::Object(fields) => {
                for (_, field) in new.properties.iter().filter(|(key, _)| !fields.contains_key(*key)) {
                    let default = field.default.as_ref().filter(|_| !path::is_within(&field.path, "status"));
                    self.defaults.extend(default.map(|default| note(field, format!("default: {default}"))));
                }
                for (key, field) in fields {
                    let (Some(former), next) = (old.field(key), new.declared(key)) else { continue };
                    if let Some(next) = next.filter(|_| !new.is_built_in(key)) {
                        self.add(former, next, field);
                    } else if new.field(key).is_none()
                        && !new.properties.is_empty()
                        && (is_empty(field) || former.default.as_ref() == Some(field))
                    {
                        let at = path::field(&new.path, key);
                        self.dropped.push(BrokenRule::new(&at, "not in the schema", Ratcheting::Always));
                    }
                }
            }
            Value::Array(items) => {
                if new.has_duplicates(items) && !old.has_duplicates(items) {
                    self.duplicates.extend(list_rule(new).map(|rule| note(new, rule)));
                }
                items.iter().for_each(|item| self.add(old.item(), new.item(), item));
            }
            // In a map, the key would be lost.
            Value::Null if old.nullable && !new.nullable && new.default.is_none() && !new.path.ends_with('*') => {
                return self.dropped.push(note(new, "not nullable".to_owned()));
            }
            _ => return,
        }
        let (before, after) = (merge_of(old, value), merge_of(new, value));
        if before != after {
            self.merges.push(note(new, format!("{before} becomes {after}")));
        }
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().all(is_empty),
        Value::Array(items) => items.iter().all(is_empty),
        _ => value.is_null() || *value == "",
    }
}

fn merge_of(node: &Schema, value: &Value) -> String {
    match node.list_type {
        _ if value.is_object() => {
            node.keywords.get("x-kubernetes-map-type").and_then(Value::as_str).unwrap_or("granular").to_owned()
        }
        ListType::Atomic => "atomic".to_owned(),
        ListType::Set => "a set".to_owned(),
        ListType::Map => format!("a map by {}", node.list_keys.join(" and ")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::validate::Validator;

    #[test]
    fn only_what_an_object_holds_or_gains_is_an_effect() {
        let keyed = json!({"type": "array", "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]});
        let defaulted = json!({"type": "object", "properties": {"a": {"default": 1}}});
        let (list, map) = (json!({"type": "array"}), json!({"type": "object"}));
        let cases = [
            (&list, &keyed, json!({"spec": [{"name": "a"}]}), "spec (atomic becomes a map by name)"),
            (&keyed, &list, json!({"status": []}), "status (a map by name becomes atomic)"),
            (&list, &keyed, json!({}), ""),
            (&map, &json!({"x-kubernetes-map-type": "atomic"}), json!({"spec": {}}), "spec (granular becomes atomic)"),
            (&map, &defaulted, json!({"spec": {}}), "spec.a (default: 1)"),
            (&map, &defaulted, json!({"spec": {"a": 2}, "status": {}}), ""),
            (&json!({"nullable": true}), &map, json!({"spec": null}), "spec (not nullable)"),
            (
                &json!({"properties": {"b": {}}}),
                &defaulted,
                json!({"spec": {"a": 1, "b": []}}),
                "spec.b (not in the schema)",
            ),
            (&json!({"properties": {"b": {}}}), &defaulted, json!({"spec": {"a": 1, "b": 0}}), ""),
            (&list, &keyed, json!({"spec": [{}, {}]}), "spec (atomic becomes a map by name)spec (unique by name)"),
        ];
        for (old, new, object, expected) in cases {
            let [old, new] = [old, new].map(|it| Validator::new(&json!({"properties": {"spec": it, "status": it}})));
            let Effects { defaults, merges, duplicates, dropped } = new.effects_since(&old, &object);
            assert_eq!(
                String::from_iter([defaults, merges, duplicates, dropped].iter().flatten().map(ToString::to_string)),
                expected
            );
        }
    }
}
