//! The variables that a Flux Kustomization substitutes in what it builds.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use super::objects::{Kind, ObjectId, entries, is_encrypted};
use super::recipe::{RecipeReader, as_written, items, text};
use crate::model::validate::pattern::built_in;
use crate::release::document::Document;
use crate::release::packed::PackedJson;
use crate::release::scalar;

const OPT_OUT: &str = "kustomize.toolkit.fluxcd.io/substitute";
static VARIABLE: LazyLock<Regex> = LazyLock::new(|| built_in(r"\$(\$?)\{([A-Za-z_]\w*)(?::?[=-]([^}]*))?\}"));

pub struct Variables {
    values: BTreeMap<String, String>,
    /// Whether a variable that is not among them is known to be unset.
    is_complete: bool,
}

impl Variables {
    /// `None` if the Kustomization substitutes nothing.
    pub fn of(post_build: &Value, namespace: &str, reader: &mut RecipeReader) -> Option<Self> {
        post_build.as_object()?;
        let mut variables = Self { values: BTreeMap::new(), is_complete: true };
        for reference in items(&post_build["substituteFrom"]) {
            let kind = if reference["kind"] == "Secret" { Kind::Secret } else { Kind::ConfigMap };
            let holder = reader.find(&ObjectId::new(kind, namespace, text(&reference["name"]).unwrap_or_default()));
            variables.is_complete &= holder.is_some();
            variables.values.extend(holder.into_iter().flat_map(entries));
        }
        for (name, value) in post_build["substitute"].as_object().into_iter().flatten() {
            variables.values.insert(name.clone(), as_written(value));
        }
        Some(variables)
    }

    /// A variable whose value is not known stays as it is written.
    pub fn substitute(&self, document: &mut Document) {
        if document.is_crd() || !document.json.as_ref().is_some_and(|json| json.text().contains("${")) {
            return;
        }
        let mut object = document.value();
        if ["labels", "annotations"].iter().any(|marks| object["metadata"][marks][OPT_OUT] == "disabled") {
            return;
        }
        self.substitute_in(&mut object);
        let name = |field: &str| text(&object["metadata"][field]).map(str::to_owned);
        (document.name, document.namespace) = (name("name").unwrap_or_default(), name("namespace"));
        document.json = Some(PackedJson::of(&object));
    }

    fn substitute_in(&self, value: &mut Value) {
        match value {
            Value::Object(fields) => fields.values_mut().for_each(|field| self.substitute_in(field)),
            Value::Array(items) => items.iter_mut().for_each(|item| self.substitute_in(item)),
            Value::String(text) if VARIABLE.is_match(text) => {
                let replaced = VARIABLE.replace_all(text, |found: &Captures| self.value_of(found, text)).into_owned();
                // Flux substitutes in YAML, so that the result may be a number or a boolean. A version stays text.
                *value = scalar::plain(&replaced).filter(|typed| !typed.is_f64()).unwrap_or(replaced.into());
            }
            _ => {}
        }
    }

    fn value_of(&self, found: &Captures, text: &str) -> String {
        let default = found.get(3).map_or("", |default| default.as_str());
        match self.values.get(&found[2]) {
            _ if !found[1].is_empty() => &found[0][1..],
            // Where it is all of a value, the ciphertext takes its place, so that a change of it shows.
            Some(value) if is_encrypted(value) && found[0] != *text => &found[0],
            Some(value) if !value.is_empty() => value,
            Some(_) => default,
            None if self.is_complete => default,
            None => &found[0],
        }
        .to_owned()
    }
}

/// A variable that is all of a value, and so may switch a part of a chart on or off. One inside a text cannot.
pub fn whole_value(values: &Value) -> Option<String> {
    match values {
        Value::Object(fields) => fields.values().find_map(whole_value),
        Value::Array(items) => items.iter().find_map(whole_value),
        Value::String(text) => {
            VARIABLE.captures(text).filter(|found| found[0] == **text).map(|found| found[2].to_owned())
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_is_not_known_stays_as_it_is_written() {
        let values = [("on", "true"), ("version", "1.10"), ("secret", "ENC[AES256_GCM,a]")];
        let cases = [
            ("${on}", true, json!(true)),
            ("${version}", true, json!("1.10")),
            ("a.${on}.$${on}", true, json!("a.true.${on}")),
            ("${unset:=2}", true, json!(2)),
            ("${unset:=2}", false, json!("${unset:=2}")),
            ("a.${secret}", true, json!("a.${secret}")),
            ("${secret}", true, json!("ENC[AES256_GCM,a]")),
        ];
        for (text, is_complete, expected) in cases {
            let values = values.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
            let mut value = json!(text);
            Variables { values, is_complete }.substitute_in(&mut value);
            assert_eq!(value, expected, "{text}");
        }
    }
}
