//! The functions that read a string in some format.

use std::sync::{Arc, LazyLock};

use kube::core::cel::cel::extractors::This;
use kube::core::cel::cel::objects::OptionalValue;
use kube::core::cel::cel::{Context, ResolveResult, Value};
use regex::Regex;

use super::values::UNDECIDED;
use crate::model::validate::{embedded, format, pattern};

type IsValid = fn(&str) -> bool;

/// What `format.NAME().validate(text)` asks.
pub const NAMED: [(&str, IsValid); 8] = [
    ("format.dns1123Label", format::is_dns_label),
    ("format.dns1123Subdomain", format::is_dns_subdomain),
    ("format.dns1035Label", |text| format::is_dns_label(text) && !text.starts_with(char::is_numeric)),
    ("format.labelValue", embedded::is_label_value),
    ("format.qualifiedName", embedded::is_key),
    ("format.uri", format::is_uri),
    ("format.uuid", |text| format::uuid_marks(text).is_some()),
    ("format.date", format::is_date),
];

/// The library reads these spellings as the server does, whether they are valid or not. It is more lenient with
/// others, such as the quantity ` 1`, the version `1.2.3.4`, and an address with a leading zero.
const PLAIN: [(&str, &str); 3] = [
    (
        "plainQuantity",
        r"^(?:[-+]?[0-9]{1,15}(?:(?:\.[0-9]{1,6})?(?:[eE][0-9]| ?[A-DF-Za-mo-tv-z][A-Za-z]*)?|[nu])|[A-Za-z]{3,}|[^-+.0-9\seEinumkKMGTP].*)?$",
    ),
    ("plainSemver", r"^(?:v?[0-9]+(?:\.[0-9]+)?|v?[0-9]+(?:\.[0-9]+){2}(?:-[-.0-9A-Za-z]*)?|[^0-9vV].*)?$"),
    ("plainAddress", r"^(?:(?:(?:0|[^0./][^./]*)?[./])*(?:0|[^0./][^./]*)?)$"),
];

/// The function to wrap around the first argument of this one. It lets only plain spellings through.
pub fn filter_for(function: &str) -> Option<&'static str> {
    let [quantity, semver, address] = PLAIN.map(|(name, _)| name);
    match function {
        "quantity" | "isQuantity" => Some(quantity),
        "semver" | "isSemver" => Some(semver),
        "cidr" | "isCIDR" | "containsCIDR" => Some(address),
        _ => None,
    }
}

pub fn add_to(context: &mut Context) {
    for (name, _) in NAMED {
        context.add_function(name, move || -> ResolveResult { Ok(name.into()) });
    }
    context.add_function("validate", validate);
    for (name, source) in PLAIN {
        let plain: LazyLock<Regex, _> = LazyLock::new(move || pattern::built_in(source));
        context.add_function(name, move |value: Value| match &value {
            Value::String(text) if !plain.is_match(text) => Err(UNDECIDED),
            _ => Ok(value),
        });
    }
}

/// The server gives a list of messages. Null stands in for it, so that a rule which reads them ends in an error.
fn validate(This(name): This<Arc<String>>, text: Arc<String>) -> ResolveResult {
    let (_, is_valid) = NAMED.iter().find(|(known, _)| *known == name.as_str()).ok_or(UNDECIDED)?;
    Ok(Value::Opaque(Arc::new(if is_valid(&text) { OptionalValue::none() } else { OptionalValue::of(Value::Null) })))
}
