//! `DataLoss` that a conversion webhook causes, or its removal.

use std::collections::BTreeSet;

use super::objects::Census;
use super::{Checker, Repair, Subject, WHETHER_LOST, acceptance, tolerate};
use crate::api::{Phase, Reason, Report};
use crate::migrate::{Options, Reporter};
use crate::model::remedy::Blocker;
use crate::model::target::Target;
use crate::model::{path, text};
use crate::upgrade::finding::{Code, Finding, Severity};

pub async fn check(
    checker: &Checker<'_>,
    subject: &Subject<'_>,
    repair: &Repair,
    census: &Census,
) -> Result<Vec<Finding>, Blocker> {
    let (now, next) = (&subject.now.crd, &subject.next.crd);
    let mut findings = Vec::new();
    if now.webhook.is_none() || repair.is_hopeless {
        return Ok(findings);
    }
    if next.webhook.is_none() && next.storage_version != now.storage_version && repair.before.is_none() {
        let (from, to) = (&now.storage_version, &next.storage_version);
        let message = format!(
            "the release moves storage from {from} to {to} and drops the webhook, so whatever that converts stays unconverted"
        );
        let fix = format!(
            "unless {from} and {to} mean the same, first install a release that stores {to} and keeps the webhook, and migrate"
        );
        findings.push(Finding::new(Code::DataLoss, Severity::Unknown, &now.name, message, fix));
    }
    if repair.migrates && !census.conversion_fails {
        findings.extend(try_webhook(checker, subject, repair).await?);
    }
    Ok(findings)
}

/// Only the API server can run a conversion webhook, and only towards the live storage version.
async fn try_webhook(
    checker: &Checker<'_>,
    subject: &Subject<'_>,
    repair: &Repair,
) -> Result<Option<Finding>, Blocker> {
    let (name, question) = (subject.name(), checker.question);
    let finding =
        |code, severity, message: String, fix: String| Ok(Some(Finding::new(code, severity, name, message, fix)));
    if repair.before.is_some() {
        let message = format!("{WHETHER_LOST} in the conversion webhook cannot be checked before storage moves");
        return finding(
            Code::DataLoss,
            Severity::Unknown,
            message,
            format!("this tries every object first, and moves storage back if one would: {}", question.prepare(true)),
        );
    }
    let options = Options {
        dry_run: true,
        retire: repair.retire.clone(),
        accepted: question.accepted.clone(),
        ..Options::default()
    };
    let report =
        checker.engine.migrate(&Target::Custom(repair.crd.clone().into()), &options, &Reporter::default()).await.report;

    if let Some(refusal) = refused_migration(&report, &question.prepare(false)) {
        return Ok(Some(refusal));
    }
    if let (Phase::Blocked | Phase::Unreadable, Some(reason), Some(message)) =
        (report.phase, report.reason, report.message)
    {
        let cause = tolerate(Blocker::new(reason, message))?;
        return match reason {
            Reason::ConversionUnavailable | Reason::ConversionFailed => finding(
                Code::ConversionUnavailable,
                Severity::Blocker,
                cause.message,
                "restore the previous operator, then migrate, then upgrade".to_owned(),
            ),
            _ => Ok(Some(Finding::unknown(Code::DataLoss, name, WHETHER_LOST, &cause))),
        };
    }
    let keep_copy = format!("to keep a copy: {} --backup FILE", question.prepare(false));
    match report
        .warnings
        .into_iter()
        .find(|warning| matches!(warning.reason, Reason::LossAccepted | Reason::LossUnchecked))
    {
        Some(warning) if warning.reason == Reason::LossAccepted => {
            finding(Code::DataLoss, Severity::Warning, warning.message, keep_copy)
        }
        Some(warning) => finding(Code::DataLoss, Severity::Unknown, warning.message, keep_copy),
        None => Ok(None),
    }
}

/// The loss that a dry run of a migration found. `command` is the one to run again with that loss accepted.
pub fn refused_migration(report: &Report, command: &str) -> Option<Finding> {
    let lossy: Vec<_> = report.failures.iter().filter(|failure| failure.reason == Reason::DataLoss).collect();
    lossy.first()?;
    let paths: BTreeSet<_> = lossy.iter().flat_map(|failure| &failure.paths).map(String::as_str).collect();
    let objects = text::list(lossy.iter().map(|failure| failure.object()), 5);
    let message = format!("in the conversion, {objects} would lose or change {}", text::list(&paths, path::MOST_PATHS));
    Some(Finding::new(Code::DataLoss, Severity::Blocker, &report.name, message, acceptance(command, paths)))
}
