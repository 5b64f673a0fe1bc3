//! Helm's rules for values.

use serde_json::{Value, json};

/// What `helm upgrade` does with the values that are deployed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum ValuesPolicy {
    /// They are used only if no others are given.
    #[default]
    UnlessGiven,
    /// They are used, and so are the deployed chart's defaults in place of the new one's.
    Reuse,
    Reset,
    ResetThenReuse,
}

/// It has no `Debug`, since values hold passwords.
#[derive(Clone, Default)]
pub struct DeployedValues {
    pub given: Value,
    pub chart_defaults: Value,
}

impl DeployedValues {
    /// What goes between the new chart's `defaults` and the user's `--values` and `--set`.
    pub fn kept(&self, policy: ValuesPolicy, are_others_given: bool, defaults: &Value) -> Option<Value> {
        match policy {
            ValuesPolicy::Reset => None,
            ValuesPolicy::UnlessGiven if are_others_given => None,
            ValuesPolicy::UnlessGiven | ValuesPolicy::ResetThenReuse => {
                self.given.is_object().then(|| self.given.clone())
            }
            ValuesPolicy::Reuse => Some(in_place_of(defaults, merged([&self.chart_defaults, &self.given]))),
        }
    }
}

/// Later layers win. Maps are merged, and anything else is replaced.
pub fn merged<'a>(layers: impl IntoIterator<Item = &'a Value>) -> Value {
    fn merge(base: &mut Value, layer: &Value) {
        match (base, layer) {
            (Value::Object(base), Value::Object(layer)) => {
                layer.iter().for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value));
            }
            (base, _) => *base = layer.clone(),
        }
    }
    let mut all = json!({});
    layers.into_iter().filter(|layer| layer.is_object()).for_each(|layer| merge(&mut all, layer));
    all
}

/// What `--set` or `--set-string` gives, with no password on a command line. `None` for a path into a list.
pub fn set(path: &str, text: &str, is_string: bool) -> Option<Value> {
    let typed = serde_json::from_str(text).ok().filter(|it: &Value| it.is_boolean() || it.is_i64() || it.is_null());
    let value = typed.filter(|_| !is_string).unwrap_or_else(|| text.into());
    let nest = |value: Value, key: &str| json!({key.replace('\0', "."): value});
    (!path.contains('[')).then(|| path.replace("\\.", "\0").rsplit('.').fold(value, nest))
}

/// `values`, with a null for each of the `defaults` that they lack, which makes Helm drop it.
pub fn in_place_of(defaults: &Value, mut values: Value) -> Value {
    if let (Some(defaults), Some(fields)) = (defaults.as_object(), values.as_object_mut()) {
        for (key, default) in defaults {
            let field = fields.entry(key).or_insert(Value::Null);
            *field = in_place_of(default, field.take());
        }
    }
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deployed_values_are_kept_as_helm_keeps_them() {
        let given = json!({"crds": {"install": true}});
        let deployed =
            DeployedValues { given: given.clone(), chart_defaults: json!({"crds": {"install": false}, "a": 1}) };
        let defaults = json!({"crds": {"install": false, "enabled": true}, "a": 2});
        let cases = [
            (ValuesPolicy::UnlessGiven, false, Some(given.clone())),
            (ValuesPolicy::UnlessGiven, true, None),
            (ValuesPolicy::Reset, false, None),
            (ValuesPolicy::ResetThenReuse, true, Some(given)),
            (ValuesPolicy::Reuse, true, Some(json!({"crds": {"install": true, "enabled": null}, "a": 1}))),
        ];
        for (policy, are_others_given, expected) in cases {
            assert_eq!(deployed.kept(policy, are_others_given, &defaults), expected, "{policy:?}");
        }
    }
}
