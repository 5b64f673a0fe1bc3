//! What a failed request means. Status codes alone mislead: a webhook may deny with any of them, and 404 has four causes.

use serde::Deserialize;
use serde_json::Value;

use crate::model::text;

#[derive(Clone, Debug, PartialEq)]
pub enum ErrorKind {
    /// No reply came.
    Unreachable,
    Throttled,
    /// The server, or what is in front of it, cannot serve just now.
    Unavailable,
    ServerError,
    Unauthorized,
    Forbidden,
    Conflict,
    /// The object with this name does not exist.
    NotFound(String),
    NamespaceGone,
    /// Nothing is served at that path.
    NotServed,
    /// The server cannot set up the handler for a CRD's objects, as when its `caBundle` is no certificate.
    NoHandler,
    /// A continue token expired. The server may offer one that goes on from the same place.
    Expired(Option<String>),
    Denied,
    Invalid,
    /// The stored object does not fit its schema's types.
    Untyped,
    TooLarge,
    /// An object is stored at this version, which the CRD no longer has.
    VersionGone(String),
    /// A value in etcd cannot be decoded. Its key is known only if the server gives it.
    Corrupt(Option<String>),
    /// A LIST showed fewer objects than the server counts.
    Filtered,
    /// The conversion webhook answered, and said no.
    ConversionRefused,
    /// The conversion webhook answered with an HTTP error or with nonsense, or dropped the connection.
    ConversionBroken,
    ConversionUnreachable,
    AdmissionUnreachable,
    BadRequest,
    /// The reply is longer than the caller would take.
    Oversized,
    /// The reply cannot be parsed.
    Garbled,
}

#[derive(Clone, Debug, PartialEq, Default, Deserialize)]
#[serde(default)]
pub struct StatusCause {
    pub field: String,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    pub kind: ErrorKind,
    /// As the server wrote it. About an object, it may quote the object's values: see [`ApiError::without_values`].
    pub message: String,
    pub causes: Vec<StatusCause>,
    /// We gave up waiting for the API server, or it gave up waiting for a conversion webhook.
    pub is_timeout: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StatusReply {
    reason: String,
    message: String,
    details: Details,
    metadata: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Details {
    name: String,
    group: String,
    kind: String,
    causes: Vec<StatusCause>,
}

impl ApiError {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), causes: Vec::new(), is_timeout: false }
    }

    pub fn from_reply(code: u16, body: &[u8]) -> Self {
        let mut status: StatusReply = serde_json::from_slice(body).unwrap_or_default();
        if status.message.is_empty() {
            status.message = format!("HTTP {code}: {}", text::clip(String::from_utf8_lossy(body).trim(), 200));
        }
        let kind = classify(code, &status);
        let is_timeout =
            kind == ErrorKind::ConversionUnreachable && TIMED_OUT.iter().any(|words| status.message.contains(words));
        Self { kind, message: status.message, causes: status.details.causes, is_timeout }
    }

    pub fn is_conversion(&self) -> bool {
        matches!(self.kind, ErrorKind::ConversionRefused | ErrorKind::ConversionBroken)
    }

    /// Whether, behind a conversion webhook, one object could cause this as well as an outage could.
    pub fn may_be_one_objects_conversion(&self) -> bool {
        self.kind == ErrorKind::ConversionBroken || self.is_timeout
    }

    /// The message, safe to log. With no `object` to redact by, the text from a webhook or policy is left out.
    pub fn without_values(&self, object: Option<&Value>) -> String {
        let hide = |said: &str| {
            object.map_or_else(
                || "(its words are left out, as they may quote a value)".to_owned(),
                |o| text::redact(said, o),
            )
        };
        let after = |marker: &str| {
            let (ours, theirs) = self.message.split_once(marker)?;
            Some(format!("{ours}{marker}{}", hide(theirs)))
        };
        let message = match self.kind {
            ErrorKind::Invalid if !self.causes.is_empty() => {
                let rule = |cause: &StatusCause| {
                    let rule = broken_rule(&cause.message);
                    format!(
                        "{}: {}",
                        cause.field,
                        object.map_or_else(|| rule.clone(), |object| text::redact(&rule, object))
                    )
                };
                text::list(self.causes.iter().map(rule), 5)
            }
            ErrorKind::Denied => after("denied the request: ")
                .or_else(|| after("denied request: "))
                .or_else(|| after("is forbidden: "))
                .unwrap_or_else(|| hide(&self.message)),
            ErrorKind::ConversionRefused | ErrorKind::ConversionBroken => {
                after(" failed: ").unwrap_or_else(|| hide(&self.message))
            }
            // The decoder quotes what it could not read.
            ErrorKind::Corrupt(_) => "a value in etcd cannot be decoded".to_owned(),
            ErrorKind::Invalid | ErrorKind::Untyped => hide(&self.message),
            _ => object.map_or_else(|| self.message.clone(), |object| text::redact(&self.message, object)),
        };
        text::clip(&text::printable(&message), 600)
    }
}

/// A cause reads `Invalid value: VALUE: RULE`, where the value is JSON, or Go's own notation in older servers.
fn broken_rule(cause: &str) -> String {
    let Some((kind @ ("Invalid value" | "Unsupported value" | "Duplicate value"), rest)) = cause.split_once(": ")
    else {
        return cause.to_owned();
    };
    let mut values = serde_json::Deserializer::from_str(rest).into_iter::<serde::de::IgnoredAny>();
    let rule = match values.next() {
        Some(Ok(_)) => rest[values.byte_offset()..].strip_prefix(": "),
        _ if rest.contains('{') || rest.starts_with('"') => None,
        _ => Some(rest.split_once(": ").map_or(rest, |(_, rule)| rule)).filter(|rule| rule.contains(' ')),
    };
    rule.unwrap_or(kind).to_owned()
}

/// What the API server's decoders say of a stored value that is not an object, or that no key decrypts.
const UNDECODABLE: [&str; 8] = [
    "corrupt object",
    "json parse error",
    "invalid character ",
    "unexpected end of JSON input",
    "cannot unmarshal ",
    "Object 'Kind' is missing",
    "Object 'apiVersion' is missing",
    "no matching prefix found",
];

/// What Go says when a webhook took the request and hung up. One object can cause that, as when it makes the webhook panic.
const HUNG_UP: [&str; 4] = ["EOF", "connection reset", "stream error", "server closed"];

const TIMED_OUT: [&str; 2] = ["deadline exceeded", "Client.Timeout"];

fn conversion_failure(cause: Option<&str>) -> ErrorKind {
    let Some(cause) = cause else { return ErrorKind::ConversionBroken };
    if cause.starts_with("Post \"") && HUNG_UP.iter().any(|words| cause.contains(words)) {
        ErrorKind::ConversionBroken
    } else if cause.starts_with("Post \"") || cause.starts_with("context ") {
        ErrorKind::ConversionUnreachable
    } else if cause.starts_with("an error on the server") || cause.starts_with("the server ") {
        ErrorKind::ConversionBroken
    } else {
        ErrorKind::ConversionRefused
    }
}

fn classify(code: u16, status: &StatusReply) -> ErrorKind {
    let says = |words| status.message.contains(words);
    let denied =
        status.message.starts_with("admission webhook \"") || (says("AdmissionPolicy '") && says("denied request"));
    if denied {
        return ErrorKind::Denied;
    }
    if code == 429 {
        return ErrorKind::Throttled;
    }
    // A server that reports all unreadable objects at once describes each one in a cause.
    let texts = || status.details.causes.iter().map(|cause| &cause.message).chain([&status.message]);
    let after = |marker: &str| texts().find_map(|text| Some(text.split_once(marker)?.1));
    if let Some(rest) = after("request to convert CR from an invalid group/version: ") {
        let version = rest.split('/').nth(1).unwrap_or(rest);
        return ErrorKind::VersionGone(
            version.chars().take_while(|c| c.is_ascii_alphanumeric() || *c == '-').collect(),
        );
    }
    if code >= 500
        && let Some(rest) = after("conversion webhook for ")
    {
        return conversion_failure(rest.split_once(" failed: ").map(|(_, cause)| cause));
    }
    let is_undecodable =
        status.reason == "StorageReadError" || UNDECODABLE.into_iter().any(|words| after(words).is_some());
    if code == 500 && is_undecodable && !says("failed calling webhook") {
        let fields = status.details.causes.iter().map(|cause| cause.field.as_str());
        let named = after("Key: ").and_then(|rest| rest.split(',').next());
        return ErrorKind::Corrupt(fields.chain(named).find(|key| key.starts_with('/')).map(str::to_owned));
    }
    match code {
        401 => ErrorKind::Unauthorized,
        403 if says("User \"") && says(" cannot ") || status.details.name.is_empty() => ErrorKind::Forbidden,
        403 => ErrorKind::Denied,
        404 if status.details.name.is_empty() => ErrorKind::NotServed,
        404 if status.details.kind == "namespaces" && status.details.group.is_empty() => ErrorKind::NamespaceGone,
        404 => ErrorKind::NotFound(status.details.name.clone()),
        409 => ErrorKind::Conflict,
        410 => ErrorKind::Expired(
            status.metadata["continue"].as_str().filter(|token| !token.is_empty()).map(str::to_owned),
        ),
        413 => ErrorKind::TooLarge,
        // The object was deleted and made anew under the same name.
        422 if status.details.causes.iter().any(|cause| cause.field == "metadata.uid") => ErrorKind::Conflict,
        422 => ErrorKind::Invalid,
        _ if says("failed calling webhook") => ErrorKind::AdmissionUnreachable,
        _ if says("request is too large") || says("message larger than max") => ErrorKind::TooLarge,
        _ if says("failed to create typed")
            || says("to proper version")
            || says("to smd typed")
            || says("field not declared in schema") =>
        {
            ErrorKind::Untyped
        }
        500 if says("error resolving resource") => ErrorKind::NoHandler,
        408 | 502..=504 => ErrorKind::Unavailable,
        500.. => ErrorKind::ServerError,
        _ => ErrorKind::BadRequest,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn reply(code: u16, status: Value) -> ApiError {
        ApiError::from_reply(code, status.to_string().as_bytes())
    }

    #[test]
    fn only_a_structured_404_about_the_object_means_deleted() {
        let not_found = |kind| reply(404, json!({"message": "not found", "details": {"name": "w", "kind": kind}})).kind;
        assert_eq!(not_found("widgets"), ErrorKind::NotFound("w".into()));
        assert_eq!(not_found("namespaces"), ErrorKind::NamespaceGone);
        assert_eq!(ApiError::from_reply(404, b"404 page not found").kind, ErrorKind::NotServed);
    }

    #[test]
    fn a_crd_that_the_server_cannot_set_up_is_no_outage() {
        let kind = |message| reply(500, json!({"message": message})).kind;
        assert_eq!(kind("Internal error occurred: error resolving resource"), ErrorKind::NoHandler);
        assert_eq!(kind("Internal error occurred: etcdserver: leader changed"), ErrorKind::ServerError);
    }

    #[test]
    fn a_denial_is_one_whatever_its_code() {
        for code in [400, 403, 404, 409, 429, 500] {
            assert_eq!(
                reply(code, json!({"message": "admission webhook \"a\" denied the request: no"})).kind,
                ErrorKind::Denied
            );
        }
    }

    #[test]
    fn a_webhook_that_is_down_is_not_one_that_refuses() {
        let kind =
            |cause| reply(500, json!({"message": format!("conversion webhook for a/v1, Kind=W failed: {cause}")})).kind;
        assert_eq!(kind("Post \"https://127.0.0.1:1\": connection refused"), ErrorKind::ConversionUnreachable);
        assert_eq!(
            kind("an error on the server (\"\") has prevented the request from succeeding"),
            ErrorKind::ConversionBroken
        );
        assert_eq!(kind("Post \"https://127.0.0.1:1\": EOF"), ErrorKind::ConversionBroken);
        assert_eq!(kind("cannot convert back"), ErrorKind::ConversionRefused);
    }

    #[test]
    fn what_cannot_be_read_from_etcd_is_told_by_the_causes() {
        let gathered = |cause: &str| {
            let causes = json!([{"field": "/a/w1", "message": cause}]);
            reply(
                500,
                json!({"reason": "StorageReadError", "message": "failed to read", "details": {"causes": causes}}),
            )
        };
        assert_eq!(gathered("not decodable").kind, ErrorKind::Corrupt(Some("/a/w1".into())));
        let lost = gathered("request to convert CR from an invalid group/version: a.b/v1beta1: more");
        assert_eq!(lost.kind, ErrorKind::VersionGone("v1beta1".into()));

        let quoting = reply(500, json!({"message": "Object 'Kind' is missing in '{\"password\": \"hunter2\"}'"}));
        assert_eq!(quoting.kind, ErrorKind::Corrupt(None));
        assert!(!quoting.without_values(None).contains("hunter2"));
    }

    #[test]
    fn a_broken_rule_is_named_without_the_value() {
        for (cause, rule) in [
            (r#"Invalid value: "a: b": must match x"#, "must match x"),
            ("Invalid value: 50: should be less than 9", "should be less than 9"),
            ("Invalid value: must be sorted", "must be sorted"),
            (r#"Duplicate value: map[string]interface {}{"name":"secret"}"#, "Duplicate value"),
            ("Duplicate value: 8080", "Duplicate value"),
            ("Required value", "Required value"),
        ] {
            let error =
                reply(422, json!({"message": cause, "details": {"causes": [{"field": "spec.x", "message": cause}]}}));
            assert_eq!(error.without_values(None), format!("spec.x: {rule}"));
        }
    }
}
