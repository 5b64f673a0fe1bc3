//! Edits the manifest that Helm stored for a release.

use serde_json::Value;

use crate::convert::{ObjectText, move_list, splice};
use crate::release::{self, Document};

/// The objects of this kind and `apiVersion`, also those in a List. `None` if the text cannot be read.
pub fn stale_objects(text: &str, kind: &str, from: &str) -> Option<Vec<Value>> {
    if !text.contains(kind) {
        return Some(Vec::new());
    }
    let located = release::locate(text, "").ok()?.objects.into_iter();
    located
        .filter(|(document, _)| document.kind == kind && document.api_version == from)
        .map(|(document, _)| value_of(&document))
        .collect()
}

/// `text` with its stale objects given the `converted` values, in order, and moved to `to`. `None` if the result does
/// not read back as just that.
pub fn rewrite(text: &str, converted: &[Value], kind: &str, from: &str, to: &str) -> Option<String> {
    if !text.contains(kind) {
        return Some(text.to_owned());
    }
    let (layout, mut converted) = (release::locate(text, "").ok()?, converted.iter());
    let (mut replacements, mut expected) = (Vec::new(), Vec::new());
    for (document, range) in layout.objects {
        let mut value = value_of(&document);
        if document.kind == kind && document.api_version == from {
            let mut moved = converted.next()?.clone();
            moved["apiVersion"] = to.into();
            replacements.push((range.clone(), ObjectText::new(text, range).edit_object(&value?, &moved)?));
            value = Some(moved);
        }
        expected.push(value);
    }
    for list in layout.lists.iter().filter(|list| list.item_kind == kind && list.api_version == from) {
        replacements.push(move_list(text, list, to)?);
    }
    let edited = splice(text, replacements)?;
    release::parse(edited.as_bytes(), "").ok()?.iter().map(value_of).eq(expected).then_some(edited)
}

fn value_of(document: &Document) -> Option<Value> {
    Some(document.json.as_ref()?.value())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Moves the Widgets to v1, and gives them `spec` if there is one.
    fn moved(text: &str, spec: Option<Value>) -> Option<String> {
        let convert = |mut value: Value| {
            if let Some(spec) = &spec {
                value["spec"] = spec.clone();
            }
            value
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
            "---\napiVersion: MOVES\nitems:\n- metadata: {name: a}\n- {apiVersion: MOVES, kind: Widget}\nkind: WidgetList\n",
        ];
        for case in cases {
            let repointed = moved(&case.replace("MOVES", "a.io/v1alpha1"), None);
            assert_eq!(repointed, Some(case.replace("MOVES", "a.io/v1")));
        }
    }

    #[test]
    fn an_api_version_with_an_escape_moves_too() {
        let escaped = r#"{"apiVersion": "a.io\/v1alpha1", "kind": "Widget"}"#;
        assert_eq!(moved(escaped, None).unwrap(), r#"{"apiVersion": "a.io/v1", "kind": "Widget"}"#);
    }
}
