//! Findings for a program. These names are a contract.

use std::collections::BTreeSet;

use serde::Serialize;

use super::assessment::{AssessedFinding, Assessment};
use crate::api::Report;
use crate::check::facts::ObjectName;
use crate::check::{Code, Severity};

/// The result of one command on one cluster. Each command has only some of the fields.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct JsonOutput<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(flatten)]
    pub findings: Option<JsonFindings>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub steps: Option<&'a [String]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<&'a [Report]>,
}

#[derive(Serialize)]
pub struct JsonFindings {
    findings: Vec<JsonFinding>,
    checks: Vec<JsonCheck>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct JsonFinding {
    code: Code,
    resource: String,
    severity: Severity,
    message: String,
    fix: String,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    paths: BTreeSet<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    objects: Option<BTreeSet<ObjectName>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    object_count: Option<u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    locations: Vec<JsonLocation>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    ignored: bool,
}

#[derive(Serialize)]
struct JsonLocation {
    file: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u64>,
}

#[derive(Serialize)]
struct JsonCheck {
    code: Code,
    #[serde(flatten)]
    outcome: JsonOutcome,
}

#[derive(Serialize)]
#[serde(tag = "outcome", rename_all = "lowercase")]
enum JsonOutcome {
    Checked,
    Skipped { why: String },
}

pub fn findings(assessment: &Assessment) -> JsonFindings {
    let check = |code| {
        let undecided = assessment
            .entries
            .iter()
            .find(|entry| entry.finding.code == code && entry.finding.severity == Severity::Unknown);
        let why = assessment
            .skipped
            .get(&code)
            .map(ToString::to_string)
            .or(undecided.map(|entry| entry.finding.message.clone()));
        JsonCheck { code, outcome: why.map_or(JsonOutcome::Checked, |why| JsonOutcome::Skipped { why }) }
    };
    JsonFindings {
        findings: assessment.entries.iter().map(finding).collect(),
        checks: Code::all().map(check).collect(),
    }
}

fn finding(AssessedFinding { finding, fix, .. }: &AssessedFinding) -> JsonFinding {
    JsonFinding {
        code: finding.code,
        resource: finding.resource.clone(),
        severity: finding.severity,
        message: finding.message.clone(),
        fix: fix.to_string(),
        paths: finding.paths.clone(),
        objects: finding.objects.as_ref().map(|objects| objects.named.clone()),
        object_count: finding.objects.as_ref().map(|objects| objects.count),
        locations: finding
            .locations
            .iter()
            .map(|place| JsonLocation { file: place.file.clone(), line: place.line })
            .collect(),
        ignored: finding.is_ignored,
    }
}
