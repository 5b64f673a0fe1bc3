//! Findings for a program. These names are a contract.

use std::collections::BTreeSet;

use serde::Serialize;

use super::assessment::{AssessedFinding, Assessment};
use crate::api::Report;
use crate::check::{Code, ObjectName, Severity};
use crate::release::Place;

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
    locations: Vec<Place>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    ignored: bool,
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
        let of_code = assessment.entries.iter().map(|entry| entry.finding).filter(|finding| finding.code == code);
        let undecided = of_code.filter(|finding| finding.severity == Severity::Unknown).map(|it| it.message.clone());
        let why = assessment.skipped.get(&code).map(ToString::to_string).into_iter().chain(undecided).next();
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
        locations: finding.locations.clone(),
        ignored: finding.is_ignored,
    }
}
