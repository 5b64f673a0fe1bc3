//! Findings as SARIF 2.1.0, for code scanning.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::assessment::{AssessedFinding, Assessment};
use crate::api::PRODUCT;
use crate::check::{Code, Severity, question};
use crate::release::Place;

const ESCAPED_IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Code scanning takes only results that are in a file of the repository.
pub trait RepositoryFiles {
    /// The path from the repository's root, if the file is in it.
    fn path_of(&self, file: &str) -> Option<String>;

    /// The file that stands for the release as a whole.
    fn fallback(&self) -> Option<String>;
}

/// An ignored finding is left out, since GitHub shows a suppressed result as open.
pub fn findings(assessment: &Assessment, files: &impl RepositoryFiles) -> Value {
    let standing = assessment.entries.iter().filter(|entry| !entry.finding.is_ignored);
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
            "results": Value::from_iter(standing.flat_map(|entry| results(entry, files))),
        }],
    })
}

/// A viewer marks only a result's first location, so each place gets a result of its own.
fn results(AssessedFinding { finding, context, fix }: &AssessedFinding, files: &impl RepositoryFiles) -> Vec<Value> {
    let level = match finding.severity {
        Severity::Blocker => "error",
        Severity::Warning => "warning",
        Severity::Unknown => "note",
    };
    let cluster = context.map(|context| format!(" in {context}")).unwrap_or_default();
    let result = json!({
        "ruleId": finding.code,
        "level": level,
        "message": {"text": text(&format!("{}{cluster}: {}. Fix: {fix}", finding.resource, finding.message))},
        "locations": [{"logicalLocations": [{"name": finding.resource, "kind": "resource"}]}],
    });
    let at = |place: &Place| {
        let mut result = result.clone();
        result["locations"][0]["physicalLocation"] = json!({
            "artifactLocation": {"uri": utf8_percent_encode(&place.file, ESCAPED_IN_PATH).to_string()},
            "region": {"startLine": place.line.unwrap_or(1)},
        });
        result
    };
    let in_repository = |place: &Place| Some(Place { file: files.path_of(&place.file)?, line: place.line });
    let mut places: Vec<_> = finding.locations.iter().filter_map(in_repository).collect();
    places.dedup();
    if places.is_empty() {
        places.extend(files.fallback().map(|file| Place::of_file(&file)));
    }
    if places.is_empty() { vec![result] } else { places.iter().map(at).collect() }
}

/// In SARIF's plain text, `[text](target)` is a link.
fn text(plain: &str) -> String {
    crate::model::text::printable(plain).replace("](", "\\](")
}
