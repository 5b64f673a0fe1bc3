//! Reads a schema in one pass. A derived reader would have to buffer each level to collect its other keywords.

use std::fmt;

use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::Schema;

impl<'de> Deserialize<'de> for Schema {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(SchemaVisitor)
    }
}

struct SchemaVisitor;

#[derive(Deserialize)]
#[serde(untagged)]
enum SchemaOrBool {
    Bool(bool),
    Schema(Box<Schema>),
}

impl<'de> Visitor<'de> for SchemaVisitor {
    type Value = Schema;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a schema")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Schema, A::Error> {
        let mut schema = Schema::default();
        while let Some(keyword) = map.next_key::<String>()? {
            match keyword.as_str() {
                "type" => schema.kind = map.next_value()?,
                "properties" => schema.properties = or_default(&mut map)?,
                "additionalProperties" => {
                    schema.additional_properties = match map.next_value()? {
                        Some(SchemaOrBool::Schema(values)) => Some(values),
                        Some(SchemaOrBool::Bool(true)) => Some(Box::default()),
                        Some(SchemaOrBool::Bool(false)) | None => None,
                    }
                }
                "items" => schema.items = map.next_value()?,
                "required" => schema.required = or_default(&mut map)?,
                "nullable" => schema.nullable = or_default(&mut map)?,
                "default" => schema.default = map.next_value()?,
                "x-kubernetes-preserve-unknown-fields" => schema.preserves_unknown = or_default(&mut map)?,
                "x-kubernetes-embedded-resource" => schema.is_resource = or_default(&mut map)?,
                "x-kubernetes-int-or-string" => schema.int_or_string = or_default(&mut map)?,
                "x-kubernetes-list-type" => schema.list_type = or_default(&mut map)?,
                "x-kubernetes-list-map-keys" => schema.list_keys = or_default(&mut map)?,
                "description" | "example" | "title" => _ = map.next_value::<IgnoredAny>()?,
                _ => {
                    schema.keywords.extend(map.next_value::<Option<serde_json::Value>>()?.map(|value| (keyword, value)))
                }
            }
        }
        Ok(schema)
    }
}

/// In a manifest, a keyword with nothing after it is null, which the API server reads as absent.
fn or_default<'de, T: Deserialize<'de> + Default, A: MapAccess<'de>>(map: &mut A) -> Result<T, A::Error> {
    map.next_value::<Option<T>>().map(Option::unwrap_or_default)
}
