//! Edits the manifest that Helm stored for a release.

use crate::manifest;

/// `text` with every object of this kind moved from one `apiVersion` to another, and nothing else changed. `None` if an
/// object spells its `apiVersion` in a way that a replacement does not reach.
pub fn repoint(text: &str, kind: &str, from: &str, to: &str) -> Option<String> {
    let documents = text.split("\n---").map(|document| repoint_document(document, kind, from, to));
    Some(documents.collect::<Option<Vec<_>>>()?.join("\n---"))
}

/// The same text may stand in a reference, a comment or a string, so a replacement is kept only if it moves an object.
fn repoint_document(document: &str, kind: &str, from: &str, to: &str) -> Option<String> {
    let stale = |text: &str| {
        let objects = manifest::parse(text.as_bytes(), "").ok()?;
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
    use super::*;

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
            let repointed = repoint(&case.replace("MOVES", "a.io/v1alpha1"), "Widget", "a.io/v1alpha1", "a.io/v1");
            assert_eq!(repointed, Some(case.replace("MOVES", "a.io/v1")));
        }
    }

    #[test]
    fn a_spelling_that_cannot_be_reached_is_refused() {
        let escaped = r#"{"apiVersion": "a.io\/v1alpha1", "kind": "Widget"}"#;
        assert_eq!(repoint(escaped, "Widget", "a.io/v1alpha1", "a.io/v1"), None);
    }
}
