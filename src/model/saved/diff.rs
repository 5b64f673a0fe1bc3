//! The values that one view of an object has, and another lacks or has changed.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::location::{self, ItemKey, PathStep, ValuePath};
use super::{SavedValue, ValueState};
use crate::model::loss::Differences;
use crate::model::loss::respell::is_same_value;
use crate::model::path::{self, AcceptedLoss};
use crate::model::schema::{ObjectView, Schema};

/// The values to save before a write changes `before` into `after`. `found` is the comparison of the two.
pub fn to_save(before: ObjectView, after: &Value, found: &Differences, accepted: &AcceptedLoss) -> Vec<SavedValue> {
    let gone: Vec<&str> = found.removed().collect();
    if gone.is_empty() {
        return Vec::new();
    }
    let refused = found.unaccepted(accepted);
    let mut values = removed(before, after);
    values.retain_mut(|saved| {
        let at = saved.path.path();
        if refused.iter().any(|lost| path::overlaps(&lost.path, &at)) {
            saved.state = ValueState::AtRisk;
        }
        gone.iter().any(|gone| path::overlaps(gone, &at))
    });
    values
}

/// For an object that may lose any value outside its metadata.
pub fn everything(before: ObjectView) -> Vec<SavedValue> {
    removed(before, &json!({"metadata": before.value["metadata"]}))
}

/// Every value that is no longer at its path, whether or not it has moved to another.
pub fn removed(before: ObjectView, after: &Value) -> Vec<SavedValue> {
    let (mut values, root) = (Vec::new(), ValuePath::default());
    for (key, value) in before.value.as_object().into_iter().flatten() {
        let at = root.field(key);
        match key.as_str() {
            "apiVersion" | "kind" => {}
            "metadata" => {
                for (part, schema) in Schema::of_metadata() {
                    if let Some(value) = value.get(part) {
                        visit(&at.field(part), value, after[key].get(part), schema, &mut values);
                    }
                }
            }
            _ => visit(&at, value, after.get(key), before.schema.field(key).unwrap_or(Schema::any()), &mut values),
        }
    }
    values
}

/// How often each value occurs in an object, outside `metadata` and `status`.
pub fn count_values(object: &Value) -> HashMap<&Value, usize> {
    let is_counted = |key: &str| !matches!(key, "apiVersion" | "kind" | "metadata" | "status");
    let fields = object.as_object().into_iter().flatten().filter(|(key, _)| is_counted(key));
    let (mut counts, mut open) = (HashMap::new(), Vec::from_iter(fields.map(|(_, value)| value)));
    while let Some(value) = open.pop() {
        *counts.entry(value).or_default() += 1;
        open.extend(value.as_object().into_iter().flat_map(|fields| fields.values()));
        open.extend(value.as_array().into_iter().flatten());
    }
    counts
}

fn visit(at: &ValuePath, before: &Value, after: Option<&Value>, schema: &Schema, values: &mut Vec<SavedValue>) {
    match (before, after) {
        (_, Some(after)) if before == after => {}
        (Value::Object(fields), Some(after @ Value::Object(_))) => {
            for (key, field) in fields.iter().filter(|(key, field)| after.get(key) != Some(field)) {
                visit(&at.field(key), field, after.get(key), schema.field(key).unwrap_or(schema.item()), values);
            }
        }
        (Value::Array(items), Some(Value::Array(after))) if let Some(pairs) = pair(at, items, after, schema) => {
            for (key, item, partner) in pairs {
                visit(&at.then(PathStep::Item(key)), item, Some(partner), schema.item(), values);
            }
        }
        (_, Some(after)) if is_same_value(before, after, schema.int_or_string) && !at.starts_with("metadata") => {}
        _ => values.push(SavedValue {
            path: at.clone(),
            value: before.clone(),
            replaced_by: after.map(location::digest),
            is_default: schema.default.as_ref() == Some(before),
            equal_values: 0,
            state: ValueState::Removed,
        }),
    }
}

/// The items that differ, each with what became of it. `None` if one is gone, or has no fields to be known by. Then the
/// list is saved whole.
fn pair<'a>(
    at: &ValuePath,
    before: &'a [Value],
    after: &'a [Value],
    schema: &Schema,
) -> Option<Vec<(ItemKey, &'a Value, &'a Value)>> {
    let usual_key = [if at.path().ends_with("conditions") { "type" } else { "name" }.to_owned()];
    let (keys, partners) = [&schema.list_keys[..], &usual_key]
        .into_iter()
        .find_map(|keys| Some((keys, partners_by(keys, before, after)?)))
        .or_else(|| (before.len() == after.len()).then(|| (&[][..], after.iter().collect())))?;
    let mut pairs = Vec::new();
    for (index, (item, partner)) in before.iter().zip(partners).enumerate().filter(|(_, (a, b))| a != b) {
        let (fields, left) = item.as_object().zip(partner.as_object())?;
        let unchanged = fields.iter().filter(|(key, value)| left.get(*key) == Some(value)).map(|(key, _)| key.clone());
        let known_by = if keys.is_empty() { unchanged.collect() } else { keys.to_vec() };
        pairs.push((ItemKey::new(before, index, known_by, !keys.is_empty()), item, partner));
    }
    Some(pairs)
}

/// For each item of `before`, the one item of `after` that has the same values of these fields.
fn partners_by<'a>(keys: &[String], before: &[Value], after: &'a [Value]) -> Option<Vec<&'a Value>> {
    keys.first()?;
    let identity = |item: &Value| keys.iter().map(|key| item.get(key).cloned()).collect::<Option<Vec<_>>>();
    let mut unpaired = HashMap::new();
    for item in after {
        if unpaired.insert(identity(item)?, item).is_some() {
            return None;
        }
    }
    before.iter().map(|item| unpaired.remove(&identity(item)?)).collect()
}
