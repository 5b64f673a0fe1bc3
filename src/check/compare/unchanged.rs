//! Tells that a release leaves a CRD as it is, which spares every request about it.

use serde_json::{Value, json};

use crate::model::CRD_API_VERSION;

/// Whether the live CRD is what the server makes of this document, so that no way of applying it can change anything.
/// Any doubt is a no, which costs only time.
pub fn is_applied(document: &Value, live: &Value) -> bool {
    let has_all = |part: &str| {
        let mut wanted = document["metadata"][part].as_object().into_iter().flatten();
        wanted.all(|(key, value)| live["metadata"][part][key] == *value)
    };
    let has_only = |value: &Value, known: &[&str]| {
        value.as_object().is_some_and(|fields| fields.keys().all(|key| known.contains(&key.as_str())))
    };
    document["apiVersion"] == CRD_API_VERSION
        && has_only(document, &["apiVersion", "kind", "metadata", "spec", "status"])
        && has_only(&document["metadata"], &["name", "labels", "annotations"])
        && has_all("labels")
        && has_all("annotations")
        && document["spec"]["versions"] == live["spec"]["versions"]
        && settings(&document["spec"], &live["spec"]) == settings(&live["spec"], &live["spec"])
}

/// A spec without its versions, and with what the server or a CA injector fills in.
fn settings(spec: &Value, live: &Value) -> Value {
    let fields = spec.as_object().into_iter().flatten().filter(|(key, _)| *key != "versions");
    let mut spec: Value = fields.map(|(key, value)| (key.clone(), value.clone())).collect();
    let kind = spec["names"]["kind"].as_str().unwrap_or_default().to_owned();
    let client = "/conversion/webhook/clientConfig";
    let defaults = [
        ("", "conversion", json!({"strategy": "None"})),
        ("", "preserveUnknownFields", json!(false)),
        ("/names", "singular", json!(kind.to_lowercase())),
        ("/names", "listKind", json!(format!("{kind}List"))),
        (client, "caBundle", live.pointer(client).map(|client| client["caBundle"].clone()).unwrap_or_default()),
        ("/conversion/webhook/clientConfig/service", "port", json!(443)),
    ];
    for (parent, key, value) in defaults {
        if let Some(fields) = spec.pointer_mut(parent).and_then(Value::as_object_mut) {
            fields.entry(key).or_insert(value);
        }
    }
    spec
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_server_fills_in_may_differ_in_an_unchanged_crd() {
        let document = json!({
            "apiVersion": CRD_API_VERSION,
            "metadata": {"name": "widgets.a.io", "labels": {"app": "op"}},
            "spec": {"group": "a.io", "names": {"kind": "Widget"}, "versions": [{"name": "v1"}]},
        });
        let mut live = document.clone();
        live["metadata"]["labels"]["added"] = "by another".into();
        live["spec"]["conversion"] = json!({"strategy": "None"});
        live["spec"]["names"] = json!({"kind": "Widget", "listKind": "WidgetList", "singular": "widget"});
        assert!(is_applied(&document, &live));

        let changes = [
            ("/metadata/labels", "app", json!("another")),
            ("/metadata", "finalizers", json!(["a.io/hold"])),
            ("/spec", "scope", json!("Cluster")),
            ("/spec", "preserveUnknownFields", json!(true)),
            ("/spec/names", "singular", json!("thing")),
            ("/spec/versions/0", "deprecated", json!(true)),
            ("", "misspelled", json!(1)),
        ];
        for (parent, key, value) in changes {
            let mut changed = document.clone();
            changed.pointer_mut(parent).unwrap()[key] = value;
            assert!(!is_applied(&changed, &live), "{parent}/{key}");
        }
    }
}
