//! Two spellings of one value, as a round trip through Go types produces them.

use jiff::Timestamp;
use serde_json::Value;

use crate::model::duration;

/// `int_or_string` says that the schema marks the field as Kubernetes does a quantity.
pub fn is_same_value(a: &Value, b: &Value, int_or_string: bool) -> bool {
    if let (Value::Number(a), Value::Number(b)) = (a, b) {
        return spelled_quantity(&a.to_string()).is_some_and(|a| Some(a) == spelled_quantity(&b.to_string()));
    }
    if canonical(a) == canonical(b) {
        return true;
    }
    // Without a unit or the schema's word, "1.10" and "1.1" may well be two versions.
    let has_unit = |value: &Value| value.as_str().is_some_and(|text| text.ends_with(char::is_alphabetic));
    (int_or_string || has_unit(a) || has_unit(b)) && quantity(a).is_some_and(|a| Some(a) == quantity(b))
}

/// One spelling for all equal durations, and one for all equal times. Any other value stays as it is.
pub fn canonical(value: &Value) -> Value {
    let Some(text) = value.as_str() else { return value.clone() };
    if let Some(duration) = duration::parse_any(text) {
        return format!("{}ns", duration.as_nanos()).into();
    }
    text.parse::<Timestamp>().map_or_else(|_| value.clone(), |time| time.to_string().into())
}

fn quantity(value: &Value) -> Option<i128> {
    match value {
        Value::String(text) => spelled_quantity(text),
        Value::Number(number) => spelled_quantity(&number.to_string()),
        _ => None,
    }
}

/// In billionths, exactly.
fn spelled_quantity(text: &str) -> Option<i128> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: i128 = format!("{whole}{fraction}").parse().ok()?;
    let power = |units: &[&str]| units.iter().position(|known| *known == unit).and_then(|at| u32::try_from(at).ok());
    let scale = match power(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]) {
        Some(power) => 1000_i128.pow(power),
        None => 1024_i128.pow(power(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"])? + 1) * 1_000_000_000,
    };
    let scaled = digits.checked_mul(scale)?;
    let divisor = 10_i128.checked_pow(u32::try_from(fraction.len()).ok()?)?;
    (scaled % divisor == 0).then_some(scaled / divisor)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn knows_respellings_from_changes() {
        let pairs = json!([
            ["60s", "1m0s"],
            ["87600h", "87600h0m0s"],
            ["-90m", "-1h30m0s"],
            ["1024Mi", "1Gi"],
            ["0.5", "500m"],
            [1, 1.0],
            ["2024-01-01T01:00:00+01:00", "2024-01-01T00:00:00Z"]
        ]);
        for pair in pairs.as_array().unwrap() {
            assert!(is_same_value(&pair[0], &pair[1], false), "{pair}");
        }
        let pairs = json!([
            ["60s", "61s"],
            ["87600h", "87601h0m0s"],
            ["-1h", "1h"],
            ["1G", "1Gi"],
            ["1.10", "1.1"],
            ["007", "7"],
            ["80", 80],
            ["a", "b"],
            [9007199254740993_i64, 9007199254740992_i64]
        ]);
        for pair in pairs.as_array().unwrap() {
            assert!(!is_same_value(&pair[0], &pair[1], false), "{pair}");
        }
        assert!(is_same_value(&json!(2), &json!("2"), true));
    }
}
