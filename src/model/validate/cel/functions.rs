//! The functions that rules can call. The library has many that differ from the API server's in some detail, so a rule
//! gets only those that are known to agree, and ours in place of some others. Any other call is left to the server.

use std::sync::{Arc, LazyLock};

use kube::core::cel::KubeCelExt;
use kube::core::cel::cel::extractors::This;
use kube::core::cel::cel::{Context, ExecutionError, ResolveResult, Value};

use super::values::UNDECIDED;
use super::{budget, formats, operators, strings, url, values};

/// Functions that end in an error only where the server's do.
pub const EXACT: [&str; 4] = ["size", "startsWith", "endsWith", "contains"];

/// The most arguments, and the functions that may have that many. With one more, `getHours` takes a time zone.
const AGREED: [(usize, &str); 4] = [
    (
        0,
        "hasValue value lowerAscii upperAscii trim isSorted sum min max masked prefixLength family isLoopback isUnspecified \
     isGlobalUnicast isLinkLocalUnicast isLinkLocalMulticast major minor patch getScheme getHost getHostname getPort \
     getEscapedPath getQuery getFullYear getMonth getDate getDayOfMonth getDayOfWeek getDayOfYear getHours getMinutes \
     getSeconds optional.none",
    ),
    (
        1,
        "size type dyn int double string bytes duration timestamp or orValue optional.of startsWith endsWith contains matches \
     find charAt join indexOf lastIndexOf isURL url validate isIP ip ip.isCanonical isCIDR cidr containsIP containsCIDR \
     isQuantity quantity sign add sub isGreaterThan isLessThan compareTo",
    ),
    (2, "split findAll substring isSemver semver sets.contains sets.equivalent sets.intersects"),
    (3, "replace"),
];

/// The names before the dot in calls such as `sets.contains`.
pub const NAMESPACES: [&str; 4] = ["format", "ip", "optional", "sets"];

pub fn agrees(name: &str, arguments: usize) -> bool {
    formats::NAMED.iter().any(|(format, _)| *format == name)
        || AGREED.iter().any(|(most, names)| arguments <= *most && names.split(' ').any(|known| known == name))
}

pub static CONTEXT: LazyLock<Context<'static>> = LazyLock::new(|| {
    let mut context = Context::default().with_all();
    context.add_function(budget::STEP, budget::step);
    context.add_function("size", size);
    context.add_function("type", type_of);
    context.add_function("dyn", |This(value): This<Value>| -> ResolveResult { Ok(value) });
    context.add_function("int", int);
    context.add_function("string", string);
    context.add_function("duration", |text: Arc<String>| values::duration(&text).ok_or(UNDECIDED));
    context.add_function("timestamp", |text: Arc<String>| values::timestamp(&text).ok_or(UNDECIDED));
    for add_to in [formats::add_to, operators::add_to, strings::add_to, url::add_to] {
        add_to(&mut context);
    }
    for name in ["bool", "bytes", "double", "int", "list", "string", "uint"] {
        context.add_variable_from_value(name, name);
    }
    context
});

/// A string's size is in characters, not in bytes.
fn size(This(value): This<Value>) -> Result<i64, ExecutionError> {
    let size = match value {
        Value::String(text) => text.chars().count(),
        Value::Bytes(bytes) => bytes.len(),
        Value::List(items) => items.len(),
        Value::Map(map) => map.map.len(),
        _ => return Err(ExecutionError::NoSuchOverload),
    };
    Ok(size as i64)
}

/// For `type(self) == int`, which is how a rule tells the two halves of an int-or-string apart.
fn type_of(This(value): This<Value>) -> ResolveResult {
    Ok(Value::from(match value {
        Value::Bool(_) => "bool",
        Value::Bytes(_) => "bytes",
        Value::Float(_) => "double",
        Value::Int(_) => "int",
        Value::List(_) => "list",
        Value::String(_) => "string",
        Value::UInt(_) => "uint",
        _ => return Err(UNDECIDED),
    }))
}

fn int(This(value): This<Value>) -> Result<i64, ExecutionError> {
    match value {
        Value::Int(number) => Ok(number),
        Value::Float(number) if number.abs() < i64::MAX as f64 => Ok(number as i64),
        Value::String(text) => text.parse().or(Err(UNDECIDED)),
        Value::Timestamp(time) => Ok(time.timestamp()),
        _ => Err(UNDECIDED),
    }
}

/// Go has its own ways to write a fraction and a time.
fn string(This(value): This<Value>) -> ResolveResult {
    Ok(Value::from(match value {
        Value::String(_) => return Ok(value),
        Value::Bool(flag) => flag.to_string(),
        Value::Int(number) => number.to_string(),
        Value::Duration(length) if length.subsec_nanos() == 0 => format!("{}s", length.num_seconds()),
        _ => return Err(UNDECIDED),
    }))
}
