//! How a client-side apply works out its patch.

use serde_json::{Map, Value};

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// The merge patch of kubectl and Helm: it sets what differs from `live`, and removes only what `previous` had.
pub fn merge_patch(previous: &Value, wanted: &Value, live: &Value) -> Value {
    let Some(fields) = wanted.as_object() else { return wanted.clone() };
    let removed = previous.as_object().into_iter().flatten().filter(|(key, _)| !fields.contains_key(*key));
    let mut patch: Map<String, Value> = removed.map(|(key, _)| (key.clone(), Value::Null)).collect();
    for (key, value) in fields {
        if value.is_object() && live[key].is_object() {
            let below = merge_patch(&previous[key], value, &live[key]);
            patch.extend(below.as_object().is_some_and(|below| !below.is_empty()).then(|| (key.clone(), below)));
        } else if *value != live[key] {
            patch.insert(key.clone(), value.clone());
        }
    }
    Value::Object(patch)
}

/// Whether `kubectl apply` would switch conversion off, and leave the webhook's block behind.
pub fn leaves_webhook(document: &Value, live: &Value) -> bool {
    let conversion = |crd: &Value| crd["spec"]["conversion"].clone();
    let patch = merge_patch(&conversion(&last_applied(live)), &conversion(document), &conversion(live));
    patch["strategy"] == "None" && patch.get("webhook").is_none() && live["spec"]["conversion"]["webhook"].is_object()
}

pub fn last_applied(live: &Value) -> Value {
    serde_json::from_str(live["metadata"]["annotations"][LAST_APPLIED].as_str().unwrap_or_default()).unwrap_or_default()
}

/// As kubectl writes it: Go spells three characters as six bytes each.
pub fn last_applied_text(document: &Value) -> String {
    format!("{document}\n").replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_patch_leaves_behind_what_the_previous_document_did_not_have() {
        let live = json!({"group": "a", "conversion": {"strategy": "Webhook", "webhook": {"url": "u"}}});
        let wanted = json!({"group": "a", "conversion": {"strategy": "None"}});
        assert_eq!(merge_patch(&Value::Null, &wanted, &live), json!({"conversion": {"strategy": "None"}}));
        assert_eq!(merge_patch(&live, &wanted, &live), json!({"conversion": {"strategy": "None", "webhook": null}}));
    }
}
