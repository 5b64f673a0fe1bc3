//! What the server asks of an `x-kubernetes-embedded-resource`, whatever the schema says.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;

use super::WriteKind;
use super::format::{is_dns_label, is_dns_subdomain};

/// The field and the rule of each fault.
pub fn faults(resource: &Value, write: WriteKind) -> impl Iterator<Item = (&'static str, &'static str)> {
    let metadata = &resource["metadata"];
    let [api_version, kind, name, namespace] =
        [&resource["apiVersion"], &resource["kind"], &metadata["name"], &metadata["namespace"]]
            .map(|value| value.as_str().unwrap_or_default());
    let entries = |key: &str| metadata[key].as_object().into_iter().flatten();
    let is_kind = is_dns_label(&kind.to_lowercase()) && kind.starts_with(char::is_alphabetic);
    let is_name = !matches!(name, "." | "..") && !name.contains(['/', '%']);
    let are_labels = entries("labels").all(|(key, value)| is_key(key) && value.as_str().is_none_or(is_label_value));
    // From a stored object, the server drops malformed metadata instead.
    let is_typed = write == WriteKind::Update || Option::<ObjectMeta>::deserialize(metadata).is_ok();
    [
        (!api_version.is_empty(), "apiVersion", "required in an embedded resource"),
        (api_version.matches('/').count() < 2, "apiVersion", "a group and a version"),
        (!kind.is_empty(), "kind", "required in an embedded resource"),
        (kind.is_empty() || is_kind, "kind", "a valid kind"),
        (is_typed, "metadata", "the types of object metadata"),
        (is_name, "metadata.name", "a valid name"),
        (namespace.is_empty() || is_dns_label(namespace), "metadata.namespace", "a valid namespace"),
        (are_labels, "metadata.labels", "valid labels"),
        (entries("annotations").all(|(key, _)| is_key(&key.to_lowercase())), "metadata.annotations", "valid keys"),
    ]
    .into_iter()
    .filter_map(|(holds, field, rule)| (!holds).then_some((field, rule)))
}

/// Such as `app`, or `example.com/app`.
pub fn is_key(key: &str) -> bool {
    key.split_once('/').map_or_else(|| is_word(key), |(prefix, name)| is_dns_subdomain(prefix) && is_word(name))
}

pub fn is_label_value(text: &str) -> bool {
    text.is_empty() || is_word(text)
}

fn is_word(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric();
    text.len() <= 63
        && text.starts_with(is_plain)
        && text.ends_with(is_plain)
        && text.chars().all(|c| is_plain(c) || "-_.".contains(c))
}
