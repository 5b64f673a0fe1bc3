//! Cuts a webhook's answer down to what the file's author would have written.

use std::collections::HashMap;

use serde_json::{Map, Value};

use crate::model::loss::is_zero;
use crate::model::loss::respell::is_same_value;
use crate::model::{Schema, path};

/// A webhook's answers for variants of one object. They separate the author's values from those it always adds.
pub struct Answers {
    /// For the object with its old version's defaults, as the API server would send it.
    pub converted: Value,
    /// For the object as it was written.
    pub without_defaults: Option<Value>,
    /// The answer for an object with an empty `spec`.
    pub of_nothing: Option<Value>,
    /// The answer for the object after `without_zeros`. It distinguishes the author's zeros from those that Go adds.
    pub without_zeros: Option<Value>,
}

/// How much of what the webhook added stays. Each is tried only if the one before it loses a value.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum KeepLevel {
    Values,
    /// Also labels and annotations, where a webhook may put what the new version has no field for.
    Metadata,
    /// Also zeros and defaults, as when `enabled: true` becomes `disabled: false`.
    Zeros,
}

/// `written` at its new version, whose schema is `schema`.
pub fn trim(written: &Value, answers: &Answers, schema: &Schema, keep: KeepLevel) -> Value {
    let root = ValuesAtPath {
        written: Some(written),
        without_defaults: answers.without_defaults.as_ref().map(Some),
        without_zeros: answers.without_zeros.as_ref().map(Some),
        of_nothing: answers.of_nothing.as_ref(),
        schema,
    };
    let mut converted = answers.converted.clone();
    schema.prune(&mut converted);
    if let Some(fields) = converted.as_object_mut() {
        fields.retain(|key, _| key != "metadata" && (key != "status" || written.get(key).is_some()));
    }
    // A first run finds what is always kept. Moved values that it misses are kept even if they equal a default.
    let mut trimmer = Trimmer { keep, moved: HashMap::new() };
    let certain = trimmer.node(&converted, root).unwrap_or_default();
    for (key, value) in written.as_object().into_iter().flatten().filter(|(key, _)| *key != "metadata") {
        count_missing(value, certain.get(key), 1, &mut trimmer.moved);
    }
    count_missing(&certain, Some(written), -1, &mut trimmer.moved);
    let mut trimmed = trimmer.node(&converted, root).unwrap_or_default();

    if let Some(metadata) = written.get("metadata") {
        trimmed["metadata"] = metadata.clone();
    }
    // The API server lets a webhook change no other part of the metadata.
    for part in ["labels", "annotations"] {
        if keep >= KeepLevel::Metadata
            && let Some(metadata) = trimmed.get_mut("metadata").and_then(Value::as_object_mut)
            && let Some(changed) = answers.converted["metadata"].get(part).filter(|value| !is_zero(value))
        {
            metadata.insert(part.to_owned(), changed.clone());
        }
    }
    trimmed
}

/// One path, in each view of the object.
#[derive(Clone, Copy)]
struct ValuesAtPath<'a> {
    written: Option<&'a Value>,
    /// The outer `None` means that there is no such answer.
    without_defaults: Option<Option<&'a Value>>,
    without_zeros: Option<Option<&'a Value>>,
    of_nothing: Option<&'a Value>,
    schema: &'a Schema,
}

impl<'a> ValuesAtPath<'a> {
    fn step(self, index: impl serde_json::value::Index + Copy, schema: &'a Schema) -> Self {
        let step = |value: Option<&'a Value>| value?.get(index);
        let (without_defaults, without_zeros) = (self.without_defaults.map(step), self.without_zeros.map(step));
        Self { written: step(self.written), without_defaults, without_zeros, of_nothing: step(self.of_nothing), schema }
    }

    fn field(self, key: &str) -> Self {
        self.step(key, self.schema.field(key).unwrap_or(self.schema))
    }
}

struct Trimmer {
    keep: KeepLevel,
    /// How many of each value left their paths, and have not been seen at another.
    moved: HashMap<Value, isize>,
}

impl Trimmer {
    /// None if it is left out.
    fn node(&mut self, converted: &Value, at: ValuesAtPath) -> Option<Value> {
        match (converted, at.written) {
            (Value::Object(fields), written) if !fields.is_empty() || written.is_some_and(Value::is_object) => {
                self.map(fields, at)
            }
            (Value::Array(items), _) if !items.is_empty() => self.list(converted, items, at),
            (_, Some(written)) if is_same_value(written, converted, at.schema.int_or_string) => Some(written.clone()),
            (Value::Null, written) => written.filter(|written| is_zero(written)).cloned(),
            (_, Some(_)) => Some(converted.clone()),
            (_, None) if non_zero(converted).is_some() && at.without_zeros.is_some() => {
                let is_authors = at.without_zeros.flatten() == non_zero(converted).as_ref();
                (is_authors || !self.comes_anyway(converted, at)).then(|| converted.clone())
            }
            (_, None) => (!self.comes_anyway(converted, at) || self.claim(converted)).then(|| converted.clone()),
        }
    }

    fn map(&mut self, fields: &Map<String, Value>, at: ValuesAtPath) -> Option<Value> {
        let mut kept: Map<String, Value> =
            fields.iter().filter_map(|(key, field)| Some((key.clone(), self.node(field, at.field(key))?))).collect();
        // Go omits zeros, but a zero that the author wrote may override a default, so it is put back.
        for (key, written) in at.written.and_then(Value::as_object).into_iter().flatten() {
            let has_moved = non_zero(written).is_some() && at.field(key).without_zeros == Some(None);
            if !fields.contains_key(key) && is_zero(written) && at.schema.field(key).is_some() && !has_moved {
                kept.insert(key.clone(), written.clone());
            }
        }
        // A zero that moved to this path is put back too. Only the answer without zeros shows where it went.
        for (key, probe) in at.without_zeros.flatten().and_then(Value::as_object).into_iter().flatten() {
            let zero =
                [false.into(), 0.into(), "".into()].into_iter().find(|zero| non_zero(zero).as_ref() == Some(probe));
            if let Some(zero) = zero
                && !fields.contains_key(key)
                && at.schema.field(key).is_some()
            {
                kept.entry(key).or_insert(zero);
            }
        }
        if kept.is_empty() && at.written.is_none() && !self.claim(&Value::Object(Map::new())) {
            return None;
        }
        for (key, field) in fields {
            if at.schema.requires(key) && at.field(key).schema.default.is_none() && !is_zero(field) {
                kept.entry(key).or_insert_with(|| field.clone());
            }
        }
        Some(Value::Object(kept))
    }

    /// A list stays or goes whole, since being in it is a value in itself.
    fn list(&mut self, list: &Value, items: &[Value], at: ValuesAtPath) -> Option<Value> {
        if at.written.is_none() && self.comes_anyway(list, at) && !self.claim(list) {
            return None;
        }
        let item = |(index, item): (usize, &Value)| {
            let at = ValuesAtPath { of_nothing: None, ..at.step(index, at.schema.item()) };
            self.node(item, at).unwrap_or_else(|| if item.is_object() { Map::new().into() } else { item.clone() })
        };
        Some(items.iter().enumerate().map(item).collect())
    }

    /// Whether an added value is a default or a zero, and does not follow from what the author wrote.
    fn comes_anyway(&self, added: &Value, at: ValuesAtPath) -> bool {
        let is_old_default = at.without_defaults.is_some_and(|plain| plain.is_none_or(is_zero)) && !is_zero(added);
        let says_nothing = is_zero(added) || at.schema.default.as_ref() == Some(added);
        is_old_default || at.of_nothing == Some(added) || (says_nothing && self.keep < KeepLevel::Zeros)
    }

    fn claim(&mut self, value: &Value) -> bool {
        self.moved.get_mut(value).filter(|count| **count > 0).map(|count| *count -= 1).is_some()
    }
}

/// Adds `step` to the count of each scalar, list and empty map in `value` whose path `other` lacks.
fn count_missing(value: &Value, other: Option<&Value>, step: isize, counts: &mut HashMap<Value, isize>) {
    for (key, field) in value.as_object().into_iter().flatten() {
        count_missing(field, other.and_then(|other| other.get(key)), step, counts);
    }
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        count_missing(item, other.and_then(|other| other.get(index)), step, counts);
    }
    if other.is_none() && value.as_object().is_none_or(Map::is_empty) {
        *counts.entry(value.clone()).or_default() += step;
    }
}

/// `object` with each `false`, `0` and `""` that the author wrote set to something else.
pub fn without_zeros(object: &Value, written: Option<&Value>) -> Value {
    let field = |key: &String| if key == "metadata" { None } else { written?.get(key) };
    let item = |index: usize| written.and_then(|written| written.get(index));
    match object {
        _ if written.is_none() => object.clone(),
        Value::Object(fields) => fields.iter().map(|(key, value)| (key, without_zeros(value, field(key)))).collect(),
        Value::Array(items) => {
            items.iter().enumerate().map(|(index, value)| without_zeros(value, item(index))).collect()
        }
        scalar => non_zero(scalar).unwrap_or_else(|| scalar.clone()),
    }
}

/// The scalars outside `metadata` and `status` that are zeros or null, with their paths.
pub fn zeros(object: &Value) -> Vec<(String, &Value)> {
    fn find<'a>(at: String, value: &'a Value, found: &mut Vec<(String, &'a Value)>) {
        match value {
            _ if at == "metadata" || at == "status" => {}
            Value::Object(fields) => fields.iter().for_each(|(key, field)| find(path::field(&at, key), field, found)),
            Value::Array(items) => items.iter().for_each(|item| find(path::item(&at), item, found)),
            _ if is_zero(value) => found.push((at, value)),
            _ => {}
        }
    }
    let mut found = Vec::new();
    find(String::new(), object, &mut found);
    found
}

/// Copies a patch's directives, such as `$patch: delete`, which no schema and no webhook knows.
pub fn keep_directives(written: &Value, value: &mut Value) {
    match (written, value) {
        (Value::Object(written), Value::Object(fields)) => {
            for (key, field) in written {
                match fields.get_mut(key) {
                    Some(converted) => keep_directives(field, converted),
                    None if ["$patch", "$retainKeys"].contains(&key.as_str()) => {
                        drop(fields.insert(key.clone(), field.clone()))
                    }
                    None => {}
                }
            }
        }
        (Value::Array(written), Value::Array(items)) => {
            written.iter().zip(items).for_each(|(written, item)| keep_directives(written, item))
        }
        _ => {}
    }
}

/// Another value of the same type, for a scalar that is a zero.
fn non_zero(value: &Value) -> Option<Value> {
    match value {
        Value::Bool(false) => Some(true.into()),
        Value::Number(_) if is_zero(value) => Some(1.into()),
        Value::String(text) if text.is_empty() => Some("1".into()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn object(spec: &Value) -> Value {
        json!({"kind": "A", "metadata": {"name": "a"}, "spec": spec})
    }

    fn trimmed(written: Value, converted: Value, without_defaults: Option<Value>, keep: KeepLevel) -> Value {
        let open = |properties| json!({"x-kubernetes-preserve-unknown-fields": true, "properties": properties});
        let mut spec = open(json!({"replicas": {"default": 1}, "mode": {"default": "auto"}}));
        spec["required"] = json!(["type"]);
        let schema = Schema::of_resource(open(json!({"spec": spec}))).unwrap();
        let answer = |spec: &Value| json!({"kind": "A", "metadata": {"name": "a", "creationTimestamp": null}, "spec": spec, "status": {"n": 1}});
        let answers = Answers {
            converted: answer(&converted),
            without_defaults: without_defaults.as_ref().map(answer),
            without_zeros: None,
            of_nothing: Some(answer(&json!({"retries": 5, "type": "Plain"}))),
        };
        let result = trim(&object(&written), &answers, &schema, keep);
        assert_eq!(result, object(&result["spec"]));
        result["spec"].clone()
    }

    #[test]
    fn keeps_what_follows_from_the_file_and_nothing_else() {
        for (why, written, converted, expected) in [
            (
                "defaults and zeros go",
                json!({"size": 3}),
                json!({"replicas": 3, "mode": "auto", "retries": 5, "paused": false, "limits": {"cpu": ""}, "at": null}),
                json!({"replicas": 3}),
            ),
            ("a moved default stays", json!({"size": 1}), json!({"replicas": 1}), json!({"replicas": 1})),
            ("a value moves once", json!({"size": 5}), json!({"retries": 5, "z": 5}), json!({"z": 5})),
            ("a derived value stays", json!({"tls": true}), json!({"mode": "strict"}), json!({"mode": "strict"})),
            ("the author's spelling stays", json!({"wait": "1h"}), json!({"wait": "1h0m0s"}), json!({"wait": "1h"})),
            ("the author's zero stays", json!({"replicas": 0}), json!({}), json!({"replicas": 0})),
            ("a required field stays", json!({}), json!({"type": "Plain"}), json!({"type": "Plain"})),
            (
                "items are trimmed too",
                json!({"ports": [80]}),
                json!({"listen": [{"port": 80, "name": ""}]}),
                json!({"listen": [{"port": 80}]}),
            ),
        ] {
            assert_eq!(trimmed(written, converted, None, KeepLevel::Values), expected, "{why}");
        }
    }

    #[test]
    fn the_authors_zero_is_told_from_gos() {
        let written = object(&json!({"stop": false, "keep": 0}));
        assert_eq!(without_zeros(&written, Some(&written)), object(&json!({"stop": true, "keep": 1})));
        let answers = Answers {
            converted: object(&json!({"debug": false, "suspend": false})),
            without_zeros: Some(object(&json!({"debug": false, "suspend": true, "keep": 1}))),
            without_defaults: None,
            of_nothing: Some(object(&json!({"debug": false, "suspend": false}))),
        };
        let result = trim(&written, &answers, &Schema::anything(), KeepLevel::Values);
        assert_eq!(result, object(&json!({"suspend": false, "keep": 0})));
    }

    #[test]
    fn an_old_default_goes_unless_it_is_part_of_a_value() {
        let converted = json!({"url": "https://a", "timeout": 60});
        let result = trimmed(json!({"host": "a"}), converted, Some(json!({"url": "://a"})), KeepLevel::Values);
        assert_eq!(result, json!({"url": "https://a"}));
    }

    #[test]
    fn a_derived_zero_stays_on_request() {
        let converted = json!({"disabled": false, "retries": 5});
        assert_eq!(trimmed(json!({"enabled": true}), converted, None, KeepLevel::Zeros), json!({"disabled": false}));
    }
}
