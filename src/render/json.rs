//! Findings for a program. These names are a contract.

use std::collections::BTreeSet;

use serde::Serialize;

use super::assessment::Entry;
use super::{Assessment, words};
use crate::api::Report;
use crate::upgrade::facts::ObjectName;
use crate::upgrade::finding::{Code, Severity};

/// The result of one command on one cluster. Each command has only some of the fields.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Document<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(flatten)]
    pub findings: Option<Findings>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub steps: Option<&'a [String]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<&'a [Report]>,
}

#[derive(Serialize)]
pub struct Findings {
    findings: Vec<Finding>,
    checks: Vec<Check>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Finding {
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
    locations: Vec<Location>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    ignored: bool,
}

#[derive(Serialize)]
struct Location {
    file: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u64>,
}

#[derive(Serialize)]
struct Check {
    code: Code,
    #[serde(flatten)]
    outcome: Outcome,
}

#[derive(Serialize)]
#[serde(tag = "outcome", rename_all = "lowercase")]
enum Outcome {
    Checked,
    Skipped { why: String },
}

pub fn findings(assessment: &Assessment) -> Findings {
    let check = |code| {
        let undecided = assessment
            .entries
            .iter()
            .find(|entry| entry.finding.code() == code && entry.finding.severity() == Severity::Unknown);
        let why =
            assessment.skipped.get(&code).map(|gap| words::why(gap)).or(undecided.map(|entry| entry.message.as_str()));
        Check { code, outcome: why.map_or(Outcome::Checked, |why| Outcome::Skipped { why: why.to_owned() }) }
    };
    Findings { findings: assessment.entries.iter().map(finding).collect(), checks: Code::all().map(check).collect() }
}

fn finding(Entry { finding, message, fix, .. }: &Entry) -> Finding {
    Finding {
        code: finding.code(),
        resource: finding.resource.clone(),
        severity: finding.severity(),
        message: message.clone(),
        fix: fix.to_string(),
        paths: finding.paths.clone(),
        objects: finding.objects.as_ref().map(|objects| objects.named.clone()),
        object_count: finding.objects.as_ref().map(|objects| objects.count),
        locations: finding
            .locations
            .iter()
            .map(|place| Location { file: place.file.clone(), line: place.line })
            .collect(),
        ignored: finding.is_ignored,
    }
}
