//! One schema with many fields, and objects that each set one of them.

use std::fs;

use e2e::{Dice, Value, items, json, tools, yaml_documents};

pub struct Samples {
    /// `VALIDATION_SEED` picks another nesting of the fields.
    pub seed: u64,
    pub schema: Value,
    pub all: Vec<Sample>,
}

pub struct Sample {
    /// An object's `spec` or `status`, under that key.
    pub content: Value,
    /// The schema of the one field that it sets.
    pub field_schema: Value,
}

impl Samples {
    pub fn none(seed: u64) -> Self {
        let section = json!({"type": "object", "properties": {}});
        let schema = json!({"type": "object", "properties": {"spec": section, "status": section}});
        Self { seed, schema, all: Vec::new() }
    }

    /// Each field of `fields.yaml` twice: as it is in `spec`, and nested by chance in `spec` or `status`.
    pub fn for_server(minor_version: u32) -> Self {
        let seed = crate::setting("VALIDATION_SEED", 1);
        let (mut samples, mut dice) = (Self::none(seed), Dice::new(seed));
        let file = fs::read_to_string(tools::repository().join("e2e/tests/validation/fields.yaml")).unwrap();
        for (index, case) in items(&yaml_documents(&file)[0]).iter().enumerate() {
            if case["since"].as_u64().is_some_and(|since| since > minor_version.into()) {
                continue;
            }
            let field = Field { schema: case["schema"].clone(), values: items(&case["values"]).to_vec() };
            samples.add("spec", &format!("plain{index}"), &field.schema, &field.values);
            let nested = (0..=dice.below(2)).fold(field, |field, _| field.nested(&mut dice));
            samples.add(["spec", "status"][dice.below(2)], &format!("nested{index}"), &nested.schema, &nested.values);
        }
        samples
    }

    pub fn add(&mut self, section: &str, name: &str, schema: &Value, values: &[Value]) {
        self.schema["properties"][section]["properties"][name] = schema.clone();
        let sample = |value| Sample { content: json!({section: {name: value}}), field_schema: schema.clone() };
        self.all.extend(values.iter().map(sample));
    }
}

struct Field {
    schema: Value,
    values: Vec<Value>,
}

impl Field {
    fn nested(self, dice: &mut Dice) -> Self {
        let inner = self.schema;
        // The server allows no transition rule in a list without keys.
        let choices = if inner.to_string().contains("oldSelf") { 4 } else { 5 };
        let (schema, wrap): (Value, fn(&Value) -> Value) = match dice.below(choices) {
            0 => (json!({"type": "object", "properties": {"inner": inner}}), |value| json!({"inner": value})),
            1 => (
                json!({"type": "object", "properties": {"inner": inner}, "x-kubernetes-preserve-unknown-fields": true}),
                |value| json!({"inner": value, "undeclared": 1}),
            ),
            2 => (
                json!({"type": "object", "maxProperties": 2, "additionalProperties": inner}),
                |value| json!({"key": value}),
            ),
            3 => (
                json!({"type": "array", "maxItems": 2, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["id"],
                    "items": {"type": "object", "required": ["id"], "properties": {"id": {"type": "integer"}, "inner": inner}}}),
                |value| json!([{"id": 1}, {"id": 2, "inner": value}]),
            ),
            _ => (json!({"type": "array", "maxItems": 2, "items": inner}), |value| json!([value])),
        };
        Self { schema, values: self.values.iter().map(wrap).collect() }
    }
}
