//! Findings as SARIF 2.1.0, for code scanning.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::assessment::{AssessedFinding, Assessment};
use crate::api::PRODUCT;
use crate::check::{Code, Severity, question};
use crate::release::{Place, STDIN};

const ESCAPED_IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub fn findings(assessment: &Assessment) -> Value {
    let rule = |code: Code| json!({"id": code, "shortDescription": {"text": format!("Checks {}.", question(code))}});
    let note = |what: String| json!({"level": "note", "message": {"text": text(&format!("Not looked at: {what}."))}});
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": PRODUCT, "version": env!("CARGO_PKG_VERSION"), "rules": Value::from_iter(Code::all().map(rule))}},
            "invocations": [{
                "executionSuccessful": assessment.unchecked.is_empty(),
                "toolExecutionNotifications": Value::from_iter(assessment.not_looked_at().into_iter().map(note)),
            }],
            "results": Value::from_iter(assessment.entries.iter().flat_map(results)),
        }],
    })
}

/// A viewer marks only a result's first location, so each place gets a result of its own.
fn results(AssessedFinding { finding, context, fix }: &AssessedFinding) -> Vec<Value> {
    let level = match finding.severity {
        Severity::Blocker => "error",
        Severity::Warning => "warning",
        Severity::Unknown => "note",
    };
    let cluster = context.map(|context| format!(" in {context}")).unwrap_or_default();
    let mut result = json!({
        "ruleId": finding.code,
        "level": level,
        "message": {"text": text(&format!("{}{cluster}: {}. Fix: {fix}", finding.resource, finding.message))},
        "locations": [{"logicalLocations": [{"name": finding.resource, "kind": "resource"}]}],
    });
    if finding.is_ignored {
        result["suppressions"] = json!([{"kind": "external", "justification": "--ignore"}]);
    }
    let at = |place: &Place| {
        let mut result = result.clone();
        result["locations"][0]["physicalLocation"] = physical(place);
        result
    };
    let placed: Vec<_> = finding.locations.iter().filter(|place| place.file != STDIN).map(at).collect();
    if placed.is_empty() { vec![result] } else { placed }
}

fn physical(Place { file, line }: &Place) -> Value {
    let is_url = file.starts_with("https://") || file.starts_with("http://");
    let uri = if is_url { file.clone() } else { utf8_percent_encode(file, ESCAPED_IN_PATH).to_string() };
    let mut location = json!({"artifactLocation": {"uri": uri}});
    if let Some(line) = line {
        location["region"] = json!({"startLine": line});
    }
    location
}

/// In SARIF's plain text, `[text](target)` is a link.
fn text(plain: &str) -> String {
    crate::model::text::printable(plain).replace("](", "\\](")
}
