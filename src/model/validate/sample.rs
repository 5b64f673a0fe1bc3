//! Makes up a value for a schema, so that a dry run has an object to send where the cluster has none.

use serde_json::{Value, json};

/// A schema may ask for any length, and only the API server's answer to a short value is of use.
const LONGEST: u64 = 64;

/// The smallest value that has every required field. A pattern, a format or a CEL rule may still refuse it.
pub fn sample(schema: &Value) -> Value {
    if let Some(given) = schema.get("default").or(schema["enum"].get(0)) {
        return given.clone();
    }
    let least = |keyword: &str| schema[keyword].as_u64().unwrap_or(0).min(LONGEST) as usize;
    match schema["type"].as_str() {
        Some("object") => {
            let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
            required.map(|name| (name, sample(&schema["properties"][name]))).collect()
        }
        // Several items in each of several nested lists would multiply.
        Some("array") => Vec::from_iter((least("minItems") > 0).then(|| sample(&schema["items"]))).into(),
        Some("integer" | "number") => schema.get("minimum").cloned().unwrap_or(json!(1)),
        Some("boolean") => json!(false),
        _ => "a".repeat(least("minLength").max(1)).into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_has_the_required_fields_and_no_other() {
        let properties = json!({
            "mode": {"type": "string", "enum": ["fast", "slow"]},
            "name": {"type": "string", "minLength": 3},
            "ports": {"type": "array", "minItems": 1, "items": {"type": "integer", "minimum": 80}},
            "tier": {"type": "string", "default": "basic"},
            "note": {"type": "string"},
        });
        let schema = json!({"type": "object", "required": ["mode", "name", "ports", "tier"], "properties": properties});
        assert_eq!(sample(&schema), json!({"mode": "fast", "name": "aaa", "ports": [80], "tier": "basic"}));
    }
}
