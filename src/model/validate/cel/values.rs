//! An object's values as a rule sees them.

use std::collections::HashMap;

use base64::Engine;
use kube::core::cel::cel::{ExecutionError, Value as CelValue, functions};
use serde_json::{Map, Value};

use crate::model::schema::{ListType, Schema, Type};
use crate::model::validate::types::{as_integer, has_type};

/// The error of a function that cannot tell what the server's would give.
pub const UNDECIDED: ExecutionError = ExecutionError::NoSuchOverload;

/// `None` if some value in it is not of the type or format that the schema gives it.
pub fn convert(node: &Schema, value: &Value) -> Option<CelValue> {
    if !has_type(node, value) {
        return None;
    }
    match (value, &node.items) {
        (Value::Object(fields), _) if node.kind == Some(Type::Object) => object(node, fields),
        (Value::Array(items), Some(item_node)) => {
            items.iter().map(|item| convert(item_node, item)).collect::<Option<Vec<_>>>().map(CelValue::from)
        }
        (Value::Number(number), _) if node.kind == Some(Type::Number) => number.as_f64().map(CelValue::Float),
        (Value::String(text), _) if node.kind == Some(Type::String) => {
            string(text, node.keywords.get("format").and_then(Value::as_str))
        }
        _ => Some(untyped(value)),
    }
}

/// Whether the server may find a list in it unequal to itself. It looks up the items of a list of the type `map` by their
/// keys, and those of a set by what a rule sees, among what is stored.
pub fn may_differ_from_itself(node: &Schema, value: &Value) -> bool {
    let Value::Array(items) = value else {
        let mut fields = value.as_object().into_iter().flatten();
        return fields.any(|(key, field)| node.declared(key).is_some_and(|node| may_differ_from_itself(node, field)));
    };
    let format = node.item().keywords.get("format").and_then(Value::as_str);
    let is_odd = match node.list_type {
        ListType::Atomic => false,
        ListType::Map => node.has_duplicates(items),
        ListType::Set if node.item().kind == Some(Type::Number) => items.iter().any(Value::is_i64),
        ListType::Set => !items.is_empty() && matches!(format, Some("byte" | "date" | "date-time" | "duration")),
    };
    is_odd || items.iter().any(|item| may_differ_from_itself(node.item(), item))
}

fn object(node: &Schema, fields: &Map<String, Value>) -> Option<CelValue> {
    let mut converted = HashMap::with_capacity(fields.len());
    for (key, value) in fields {
        let field = match node.declared(key) {
            // A field that is null counts as absent. A map's entry does not.
            _ if value.is_null() && node.additional_properties.is_none() => continue,
            _ if node.is_resource && key == "metadata" => {
                let names =
                    ["name", "generateName"].into_iter().filter_map(|key| Some((key, untyped(value.get(key)?))));
                names.collect::<HashMap<_, _>>().into()
            }
            Some(field) => convert(field, value)?,
            None => untyped(value),
        };
        converted.insert(key.as_str(), field);
    }
    Some(converted.into())
}

fn string(text: &str, format: Option<&str>) -> Option<CelValue> {
    match format {
        Some("byte") => base64::engine::general_purpose::STANDARD.decode(text).ok().map(CelValue::from),
        Some("date") => timestamp(&format!("{text}T00:00:00Z")),
        Some("date-time") => timestamp(text),
        Some("duration") => duration(text).or_else(|| days(text)),
        _ => Some(text.into()),
    }
}

/// In UTC, as the server's `getHours` and the like are.
pub fn timestamp(text: &str) -> Option<CelValue> {
    match functions::timestamp(text.to_owned().into()).ok()? {
        CelValue::Timestamp(time) => Some(CelValue::Timestamp(time.to_utc().fixed_offset())),
        _ => None,
    }
}

/// The library would read the start of any text, and ignore the rest.
pub fn duration(text: &str) -> Option<CelValue> {
    let length = crate::model::duration::parse_any(text)?;
    i64::try_from(length.as_nanos()).ok()?;
    let sign = if length.is_negative() { "-" } else { "" };
    functions::duration(format!("{sign}{}s{}ns", length.as_secs().abs(), length.subsec_nanos().abs()).into()).ok()
}

/// A field's format allows longer units than the function `duration` does.
fn days(text: &str) -> Option<CelValue> {
    let (count, hours) =
        [('d', 24), ('w', 7 * 24)].into_iter().find_map(|(unit, hours)| Some((text.strip_suffix(unit)?, hours)))?;
    duration(&format!("{}h", count.parse::<u32>().ok()?.checked_mul(hours)?))
}

fn untyped(value: &Value) -> CelValue {
    match value {
        Value::Null => CelValue::Null,
        Value::Bool(flag) => CelValue::Bool(*flag),
        Value::Number(number) => {
            as_integer(value).map_or_else(|| CelValue::Float(number.as_f64().unwrap_or(f64::NAN)), CelValue::Int)
        }
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(untyped).collect::<Vec<_>>().into(),
        Value::Object(fields) => {
            fields.iter().map(|(key, field)| (key.as_str(), untyped(field))).collect::<HashMap<_, _>>().into()
        }
    }
}

/// The field that a rule means by `max__dash__size`, or by `__namespace__` for a word that CEL reserves.
pub fn unescape(name: &str) -> String {
    const SIGNS: [(&str, &str); 4] =
        [("__dash__", "-"), ("__dot__", "."), ("__slash__", "/"), ("__underscores__", "__")];
    let unescaped = SIGNS.iter().fold(name.to_owned(), |name, (escaped, sign)| name.replace(escaped, sign));
    match name.strip_prefix("__").and_then(|rest| rest.strip_suffix("__")) {
        Some(reserved) if unescaped == name => reserved.to_owned(),
        _ => unescaped,
    }
}
