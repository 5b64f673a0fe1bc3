//! What a scalar means to kubectl, which reads YAML 1.1: `yes` is true, and `0644` is octal.

use std::borrow::Cow;

use base64::prelude::*;
use serde_json::{Number, Value};
use serde_saphyr::granit_parser::{ScalarStyle, Tag};

pub fn resolve(text: Cow<str>, style: ScalarStyle, tag: Option<&Tag>) -> Value {
    let typed = match tag.map(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:").unwrap_or_default()).as_deref() {
        None if style == ScalarStyle::Plain => plain(&text),
        Some("null" | "bool" | "int" | "float") => plain(&text),
        Some("binary") => binary(&text),
        _ => None,
    };
    typed.unwrap_or_else(|| Value::String(text.into_owned()))
}

/// JSON has only text for keys.
pub fn key(value: Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text),
        Value::Array(_) | Value::Object(_) => None,
        other => Some(other.to_string()),
    }
}

/// Whether text with no quotes around it is still a string.
pub fn is_plain_string(text: &str) -> bool {
    plain(text).is_none()
}

/// None for a string.
pub fn plain(text: &str) -> Option<Value> {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Some(Value::Null),
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => Some(true.into()),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => Some(false.into()),
        _ if text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) => {
            let digits = text.replace('_', "");
            integer(&digits).or_else(|| float(&digits)).map(Value::Number)
        }
        _ => None,
    }
}

fn integer(text: &str) -> Option<Number> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.starts_with('+') {
        return None;
    }
    let magnitude = i128::from(u64::from_str_radix(digits, radix).ok()?);
    Number::from_i128(if text.starts_with('-') { -magnitude } else { magnitude })
}

/// kubectl sends `1.0` and `1e3` as whole numbers. JSON has no infinity, so that stays a string.
fn float(text: &str) -> Option<Number> {
    const EXACT_UP_TO: f64 = (1_u64 << 53) as f64;
    let number: f64 = text.parse().ok()?;
    if number.fract() == 0.0 && number.abs() <= EXACT_UP_TO {
        Some((number as i64).into())
    } else {
        Number::from_f64(number)
    }
}

fn binary(text: &str) -> Option<Value> {
    let bytes = BASE64_STANDARD.decode(text.replace(['\n', ' '], "")).ok()?;
    Some(String::from_utf8_lossy(&bytes).into())
}
