//! Types and list types, as the API server validates them.

use serde_json::Value;

use crate::model::schema::{ListType, Schema, Type};

pub fn has_type(schema: &Schema, value: &Value) -> bool {
    match (schema.kind, value) {
        (None, _) if !schema.int_or_string => true,
        (_, Value::Null) => schema.nullable,
        _ if schema.int_or_string => value.is_string() || as_integer(value).is_some(),
        (Some(Type::Integer), _) => as_integer(value).is_some(),
        (Some(Type::Object), Value::Object(_))
        | (Some(Type::Array), Value::Array(_))
        | (Some(Type::String), Value::String(_))
        | (Some(Type::Number), Value::Number(_))
        | (Some(Type::Boolean), Value::Bool(_)) => true,
        _ => false,
    }
}

pub fn type_rule(schema: &Schema) -> String {
    match schema.kind {
        _ if schema.int_or_string => "type: integer or string".to_owned(),
        Some(kind) => format!("type: {}", kind.name()),
        None => "any type".to_owned(),
    }
}

/// The rule against duplicates, if this kind of list has one.
pub fn list_rule(schema: &Schema) -> Option<String> {
    match schema.list_type {
        ListType::Atomic => None,
        ListType::Set => Some("unique items".to_owned()),
        ListType::Map => Some(format!("unique by {}", schema.list_keys.join(", "))),
    }
}

/// The server takes `2.0` for an integer, as far as a float holds integers exactly.
pub fn as_integer(value: &Value) -> Option<i64> {
    const EXACT: f64 = (1_u64 << 53) as f64;
    let whole = || value.as_f64().filter(|float| float.fract() == 0.0 && float.abs() < EXACT);
    value.as_i64().or_else(|| whole().map(|float| float as i64))
}
