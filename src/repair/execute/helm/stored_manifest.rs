//! Edits the manifest that Helm stored for a release.

use std::ops::Range;

use serde_json::Value;

use crate::convert::ObjectText;
use crate::release::{self, Document};

/// An object that must move to another version.
pub struct StaleObject {
    pub value: Value,
    range: Range<usize>,
}

/// The objects of this kind and `apiVersion`, also those in a List. `None` if the text cannot be read.
pub fn stale_objects(text: &str, kind: &str, from: &str) -> Option<Vec<StaleObject>> {
    if !text.contains(kind) {
        return Some(Vec::new());
    }
    let located = release::locate(text, "").ok()?.into_iter();
    located
        .filter(|(document, _)| document.kind == kind && document.api_version == from)
        .map(|(document, range)| Some(StaleObject { value: value_of(&document)?, range }))
        .collect()
}

/// `text` with each of its stale objects given the values beside it, and moved to `to`. `None` if the result does not
/// read back as just that.
pub fn rewrite(text: &str, converted: &[(StaleObject, Value)], kind: &str, from: &str, to: &str) -> Option<String> {
    if converted.is_empty() {
        return Some(text.to_owned());
    }
    let (mut edited, mut copied) = (String::new(), 0);
    for (object, value) in converted.iter().filter(|(object, value)| object.value != *value) {
        edited += text.get(copied..object.range.start)?;
        edited += &ObjectText::new(text, object.range.clone()).edit(&object.value, value)?;
        copied = object.range.end;
    }
    let edited = repoint(&(edited + text.get(copied..)?), kind, from, to)?;

    let mut values = converted.iter().map(|(_, value)| value.clone());
    let mut expected = Vec::new();
    for document in release::parse(text.as_bytes(), "").ok()? {
        let mut value = value_of(&document);
        if document.kind == kind && document.api_version == from {
            value.insert(values.next()?)["apiVersion"] = to.into();
        }
        expected.push(value);
    }
    release::parse(edited.as_bytes(), "").ok()?.iter().map(value_of).eq(expected).then_some(edited)
}

fn value_of(document: &Document) -> Option<Value> {
    Some(document.json.as_ref()?.value())
}

/// `text` with every object of this kind moved from one `apiVersion` to another, and nothing else changed. `None` if an
/// object spells its `apiVersion` in a way that a replacement does not reach.
fn repoint(text: &str, kind: &str, from: &str, to: &str) -> Option<String> {
    let documents = text.split("\n---").map(|document| repoint_document(document, kind, from, to));
    Some(documents.collect::<Option<Vec<_>>>()?.join("\n---"))
}

/// The same text may stand in a reference, a comment or a string, so a replacement is kept only if it moves an object.
fn repoint_document(document: &str, kind: &str, from: &str, to: &str) -> Option<String> {
    let stale = |text: &str| {
        let objects = release::parse(text.as_bytes(), "").ok()?;
        Some(objects.iter().filter(|object| object.kind == kind && object.api_version == from).count())
    };
    let mut text = document.to_owned();
    let mut left = if text.contains(kind) { stale(&text)? } else { 0 };
    // From the end, so that a replacement shifts no place that is yet to be tried.
    for (start, _) in document.rmatch_indices(from) {
        if left == 0 {
            break;
        }
        let tried = [&text[..start], to, &text[start + from.len()..]].concat();
        if stale(&tried) == Some(left - 1) {
            (text, left) = (tried, left - 1);
        }
    }
    (left == 0).then_some(text)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Moves the Widgets to v1, and gives them `spec` if there is one.
    fn moved(text: &str, spec: Option<Value>) -> Option<String> {
        let convert = |object: StaleObject| {
            let mut value = object.value.clone();
            if let Some(spec) = &spec {
                value["spec"] = spec.clone();
            }
            (object, value)
        };
        let converted: Vec<_> = stale_objects(text, "Widget", "a.io/v1alpha1")?.into_iter().map(convert).collect();
        rewrite(text, &converted, "Widget", "a.io/v1alpha1", "a.io/v1")
    }

    #[test]
    fn a_converted_object_changes_only_where_it_must() {
        for case in [
            "---\n# Source: w.yaml\napiVersion: MOVES\nkind: Widget\nspec:\n  FIELD: 3 # three\n---\nkind: Other\nsize: 3\n",
            "apiVersion: v1\nkind: List\nitems:\n- {apiVersion: MOVES, kind: Widget, spec: {FIELD: 3}}\n\
             - apiVersion: MOVES\n  kind: Widget\n  spec:\n    FIELD: 3\n",
        ] {
            let before = case.replace("MOVES", "a.io/v1alpha1").replace("FIELD", "size");
            let after = case.replace("MOVES", "a.io/v1").replace("FIELD", "replicas");
            assert_eq!(moved(&before, Some(json!({"replicas": 3}))), Some(after));
        }
    }

    #[test]
    fn an_edit_that_would_reach_another_value_is_refused() {
        assert_eq!(moved("apiVersion: &v a.io/v1alpha1\nkind: Widget\nspec: {was: *v}\n", None), None);
    }

    #[test]
    fn only_the_api_version_of_objects_of_that_kind_changes() {
        let cases = [
            "---\n# Source: app/templates/w.yaml\napiVersion: MOVES # was a.io/v1alpha1\nkind: Widget\nmetadata: {name: w}\n",
            "---\nkind: Widget\nmetadata: {name: w}\nspec:\n  ref:\n    apiVersion: a.io/v1alpha1\n    kind: Widget\napiVersion: \"MOVES\"\n",
            "---\napiVersion: a.io/v1alpha1\nkind: Gadget\nmetadata: {name: Widget}\n---\r\napiVersion: MOVES\r\nkind: Widget\r\n",
            "---\n{\"apiVersion\": \"MOVES\", \"kind\": \"Widget\"}\n",
            "---\napiVersion: v1\nkind: List\nitems:\n- {apiVersion: MOVES, kind: Widget}\n- {apiVersion: MOVES, kind: Widget}\n",
        ];
        for case in cases {
            let repointed = moved(&case.replace("MOVES", "a.io/v1alpha1"), None);
            assert_eq!(repointed, Some(case.replace("MOVES", "a.io/v1")));
        }
    }

    #[test]
    fn a_spelling_that_cannot_be_reached_is_refused() {
        let escaped = r#"{"apiVersion": "a.io\/v1alpha1", "kind": "Widget"}"#;
        assert_eq!(moved(escaped, None), None);
    }
}
