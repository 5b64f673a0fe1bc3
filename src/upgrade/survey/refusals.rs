//! Why the API server refuses a CRD: what can be foreseen, and what its reply means.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::model::crd::Crd;
use crate::model::reply::{ApiError, Cause, Kind};
use crate::model::text;
use crate::upgrade::facts::Refusal;
use crate::upgrade::installer::{LAST_APPLIED, Method, merge_patch};

const MOST_ANNOTATION_BYTES: usize = 256 << 10;
const LONGEST_QUOTE: usize = 600;

/// The refusals that take no dry run, and so no right to write. `live` is null for a new CRD.
pub fn foresee(method: Method, document: &Value, live: &Value) -> BTreeSet<Refusal> {
    let mut refusals = BTreeSet::new();
    for (field, pointer) in [("spec.scope", "/spec/scope"), ("spec.names.kind", "/spec/names/kind")] {
        let is_established =
            items(&live["status"]["conditions"]).any(|it| it["type"] == "Established" && it["status"] == "True");
        if is_established && document.pointer(pointer).is_some_and(|wanted| live.pointer(pointer) != Some(wanted)) {
            refusals.insert(Refusal::Immutable { field: field.to_owned() });
        }
    }
    if method == Method::Client {
        let annotations = document["metadata"]["annotations"].as_object().into_iter().flatten();
        let own: usize = annotations.map(|(key, value)| key.len() + value.as_str().map_or(0, str::len)).sum();
        if own + LAST_APPLIED.len() + last_applied_text(document).len() > MOST_ANNOTATION_BYTES {
            refusals.insert(Refusal::AnnotationTooLong);
        }
    }
    refusals
}

/// Whether `kubectl apply` would switch conversion off, and leave the webhook's block behind.
pub fn leaves_webhook(document: &Value, live: &Value) -> bool {
    let conversion = |crd: &Value| crd["spec"]["conversion"].clone();
    let patch = merge_patch(&conversion(&last_applied(live)), &conversion(document), &conversion(live));
    patch["strategy"] == "None" && patch.get("webhook").is_none() && live["spec"]["conversion"]["webhook"].is_object()
}

pub fn last_applied(live: &Value) -> Value {
    live["metadata"]["annotations"][LAST_APPLIED]
        .as_str()
        .and_then(|json| serde_json::from_str(json).ok())
        .unwrap_or_default()
}

/// As kubectl writes it: Go spells three characters as six bytes each.
pub fn last_applied_text(document: &Value) -> String {
    format!("{document}\n").replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026")
}

/// What one dry run was refused for.
#[derive(Debug, Default, PartialEq)]
pub struct Reply {
    pub refusals: BTreeSet<Refusal>,
    pub lacks_stored_version: bool,
}

/// An error means that the dry run gave no answer. `newcomer` is a version that only the release has.
pub fn read(mut error: ApiError, newcomer: Option<&str>) -> Result<Reply, ApiError> {
    let said = |text: &str| text::clip(text, LONGEST_QUOTE);
    let mut reply = Reply::default();
    let refusal = match error.kind {
        Kind::Conflict if !error.causes.is_empty() => Refusal::Conflict {
            fields: error.causes.iter().map(|cause| cause.field.clone()).collect(),
            managers: error
                .causes
                .iter()
                .filter_map(|cause| Some(cause.message.split('"').nth(1)?.to_owned()))
                .collect(),
        },
        // The server quotes the whole patch before it names the field.
        _ if let Some((_, fields)) = error.message.rsplit_once("strict decoding error: ") => {
            Refusal::UnknownFields { said: said(fields) }
        }
        Kind::Invalid if !error.causes.is_empty() => {
            error.causes.retain(|cause| {
                let known = known_cause(cause, newcomer);
                let is_stored_version = cause.field.starts_with("status.storedVersions");
                reply.lacks_stored_version |= is_stored_version;
                reply.refusals.extend(known.clone());
                known.is_none() && !is_stored_version
            });
            if error.causes.is_empty() {
                return Ok(reply);
            }
            Refusal::Invalid { said: error.without_values(None) }
        }
        Kind::NotServed => Refusal::OldApiVersion,
        Kind::TooLarge => Refusal::TooLarge,
        Kind::Denied => Refusal::Denied { said: said(&error.message) },
        Kind::Invalid | Kind::Untyped | Kind::BadRequest => Refusal::Invalid { said: said(&error.message) },
        _ => return Err(error),
    };
    reply.refusals.insert(refusal);
    Ok(reply)
}

fn known_cause(Cause { field, message, .. }: &Cause, newcomer: Option<&str>) -> Option<Refusal> {
    if field.starts_with("spec.conversion.") && message.contains("should not be set") {
        Some(Refusal::LeftoverWebhook)
    } else if message.contains("top-level and per-version") {
        Some(Refusal::LeftoverSchema { newcomer: newcomer.map(str::to_owned) })
    } else if message.contains("field is immutable") {
        Some(Refusal::Immutable { field: field.clone() })
    } else if field == "metadata.annotations" && message.starts_with("Too long") {
        Some(Refusal::AnnotationTooLong)
    } else {
        None
    }
}

pub fn newcomer<'a>(now: &Crd, next: &'a Crd) -> Option<&'a str> {
    next.versions.iter().map(|version| version.name.as_str()).find(|name| now.version(name).is_none())
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_cause_of_one_reply_is_a_refusal_of_its_own() {
        let causes = json!([
            {"field": "status.storedVersions[0]", "message": "Invalid value: \"v1alpha1\": missing from spec.versions"},
            {"field": "spec.scope", "message": "Invalid value: \"Cluster\": field is immutable"},
            {"field": "spec.conversion.webhookClientConfig", "message": "Forbidden: should not be set when strategy is not set to Webhook"},
            {"field": "metadata.annotations", "message": "Too long: may not be more than 262144 bytes"},
            {"field": "spec.versions[0].schema.type", "message": "Required value: must not be empty"},
        ]);
        let body = json!({"message": "invalid", "details": {"causes": causes}}).to_string();

        let reply = read(ApiError::from_reply(422, body.as_bytes()), None).unwrap();

        let invalid =
            Refusal::Invalid { said: "spec.versions[0].schema.type: Required value: must not be empty".into() };
        let immutable = Refusal::Immutable { field: "spec.scope".into() };
        let refusals = BTreeSet::from([Refusal::LeftoverWebhook, Refusal::AnnotationTooLong, immutable, invalid]);
        assert_eq!(reply, Reply { refusals, lacks_stored_version: true });
    }

    #[test]
    fn a_missing_right_is_no_refusal() {
        assert!(read(ApiError::new(Kind::Forbidden, "cannot patch"), None).is_err());
    }

    #[test]
    fn the_annotation_is_as_long_as_kubectl_would_make_it() {
        for (character, is_too_long) in [("a", false), ("<", true)] {
            let document = json!({"metadata": {}, "spec": {"text": character.repeat(50_000)}});
            assert_eq!(
                foresee(Method::Client, &document, &Value::Null).contains(&Refusal::AnnotationTooLong),
                is_too_long
            );
            assert!(foresee(Method::Server, &document, &Value::Null).is_empty());
        }
    }
}
