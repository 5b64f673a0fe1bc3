//! Why the API server refuses a CRD: what can be foreseen, and what its reply means.

use std::collections::BTreeSet;

use serde_json::Value;

use super::change::unreadable;
use crate::api::GUARD_REFUSAL;
use crate::check::facts::{ApplyFacts, CrdFacts, Gap, NewCrd, Partial, Refusal};
use crate::check::options::CheckOptions;
use crate::model::install::last_applied::{LAST_APPLIED, last_applied_text};
use crate::model::server::reply::StatusCause;
use crate::model::{ApiError, Crd, Definition, ErrorKind, Method, Obstacle, text};
use crate::release::ReleaseCrd;

const MOST_ANNOTATION_BYTES: usize = 256 << 10;
const LONGEST_QUOTE: usize = 600;

/// Each method by which the CRD may be installed, with the refusals that can be foreseen. `document` is what it would send.
pub fn for_update(crd: &CrdFacts, document: Option<&Value>, live: &Value, options: &CheckOptions) -> Vec<ApplyFacts> {
    let options = options.for_origin(crd.origin.as_ref());
    let apply = |method| {
        let mut installer = crd.provenance.installer(method);
        installer.manager = options.field_manager.clone().unwrap_or(installer.manager);
        let refusals = match document {
            Some(document) => Partial { found: Vec::from_iter(foresee(method, document, live)), gap: None },
            None => Partial::unknown(Gap::NoRelease),
        };
        ApplyFacts { method, installer, refusals }
    };
    let methods = match options.method {
        // Helm will not touch it, so it takes the server-side apply that `CrdMissing` suggests.
        Some(Method::Helm) if crd.provenance.helm_release.is_none() => vec![Method::Server],
        Some(method) => vec![method],
        None if crd.provenance.helm_release.is_some() => {
            vec![Method::Client, Method::Server, Method::Replace, Method::Helm]
        }
        None => vec![Method::Client, Method::Server, Method::Replace],
    };
    methods.into_iter().map(apply).collect()
}

/// A CRD that the cluster lacks, with the refusals that can be foreseen.
pub fn for_creation(entry: &ReleaseCrd, options: &CheckOptions) -> Result<Option<NewCrd>, Obstacle> {
    let Some((origin, document)) = entry.origin().cloned().zip(entry.document()) else { return Ok(None) };
    let next = Definition::from_value(&entry.outcome(&Value::Null)).map_err(unreadable)?.crd;
    let found = Vec::from_iter(foresee(
        options.for_origin(Some(&origin)).method.unwrap_or(Method::Client),
        &document,
        &Value::Null,
    ));
    Ok(Some(NewCrd { next, origin, collision: None, creation: Partial { found, gap: None } }))
}

/// The refusals that take no dry run, and so no right to write. `live` is null for a new CRD.
fn foresee(method: Method, document: &Value, live: &Value) -> BTreeSet<Refusal> {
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

/// What one dry run was refused for.
#[derive(Debug, Default, PartialEq)]
pub struct DryRunRefusal {
    pub refusals: BTreeSet<Refusal>,
    pub lacks_stored_version: bool,
    /// Our own guard goes by the same judges, so its refusal is no finding.
    pub is_by_guard: bool,
}

/// An error means that the dry run gave no answer. `newcomer` is a version that only the release has.
pub fn read(mut error: ApiError, newcomer: Option<&str>) -> Result<DryRunRefusal, ApiError> {
    let said = |text: &str| text::clip(text, LONGEST_QUOTE);
    let manager = |cause: &StatusCause| Some(cause.message.split('"').nth(1)?.to_owned());
    let mut reply = DryRunRefusal::default();
    let refusal = match error.kind {
        ErrorKind::Conflict if !error.causes.is_empty() => Refusal::Conflict {
            fields: error.causes.iter().map(|cause| cause.field.clone()).collect(),
            managers: error.causes.iter().filter_map(manager).collect(),
        },
        // The server quotes the whole patch before it names the field.
        _ if let Some((_, fields)) = error.message.rsplit_once("strict decoding error: ") => {
            Refusal::UnknownFields { said: said(fields) }
        }
        ErrorKind::Invalid if !error.causes.is_empty() => {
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
        ErrorKind::NotServed => Refusal::OldApiVersion,
        ErrorKind::TooLarge => Refusal::TooLarge,
        ErrorKind::Denied if error.message.contains(GUARD_REFUSAL) => {
            return Ok(DryRunRefusal { is_by_guard: true, ..reply });
        }
        ErrorKind::Denied => Refusal::Denied { said: said(&error.message) },
        ErrorKind::Invalid | ErrorKind::Untyped | ErrorKind::BadRequest => {
            Refusal::Invalid { said: said(&error.message) }
        }
        _ => return Err(error),
    };
    reply.refusals.insert(refusal);
    Ok(reply)
}

fn known_cause(StatusCause { field, message, .. }: &StatusCause, newcomer: Option<&str>) -> Option<Refusal> {
    if field.starts_with("spec.conversion.") && message.contains("should not be set") {
        Some(Refusal::LeftoverWebhook)
    } else if [field, message].iter().any(|said| said.contains("spec.preserveUnknownFields")) {
        Some(Refusal::PruningOff)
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
        assert_eq!(reply, DryRunRefusal { refusals, lacks_stored_version: true, is_by_guard: false });
    }

    #[test]
    fn a_missing_right_is_no_refusal() {
        assert!(read(ApiError::new(ErrorKind::Forbidden, "cannot patch"), None).is_err());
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
