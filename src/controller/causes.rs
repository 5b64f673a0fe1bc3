//! Every distinct reason for which resources are stuck, so that one cause hides no other.

use std::collections::BTreeSet;

use crate::api::{Reason, Report, Warning};

#[derive(Debug, PartialEq)]
pub struct BlockCause {
    pub reason: Reason,
    /// It names the first resource that has this cause, and counts the others.
    pub message: String,
}

/// The reasons of one resource: its own, and then those of its objects. None unless it is stuck.
pub fn reasons(report: &Report) -> Vec<Reason> {
    if !report.phase.is_stuck() {
        return Vec::new();
    }
    let mut seen = BTreeSet::new();
    let of_objects = report.failures.iter().map(|failure| failure.reason);
    let own = report.reason.unwrap_or(Reason::Unknown);
    [own].into_iter().chain(of_objects).filter(|reason| seen.insert(*reason)).collect()
}

/// In the order of the reports.
pub fn all(reports: &[&Report]) -> Vec<BlockCause> {
    let mut found: Vec<(Reason, Vec<&Report>)> = Vec::new();
    for report in reports {
        for reason in reasons(report) {
            match found.iter_mut().find(|(known, _)| *known == reason) {
                Some((_, reports)) => reports.push(report),
                None => found.push((reason, vec![report])),
            }
        }
    }
    let describe = |(reason, reports): (Reason, Vec<&Report>)| {
        let first = reports[0];
        let detail = match first.failures.iter().find(|failure| failure.reason == reason) {
            Some(failure) if first.reason != Some(reason) => format!("{}: {}", failure.object(), failure.message),
            _ => first.message.clone().unwrap_or_default(),
        };
        BlockCause { reason, message: format!("{}: {detail}", name_and_count(first, reports.len())) }
    };
    found.into_iter().map(describe).collect()
}

/// The first resource of which another client has removed values, with its latest warning of that.
pub fn values_lost<'a>(reports: &[&'a Report]) -> Option<(&'a Report, &'a Warning)> {
    let lost =
        |report: &&'a Report| Some((*report, report.warnings.iter().rfind(|it| it.reason == Reason::ValuesLost)?));
    reports.iter().find_map(lost)
}

pub fn name_and_count(first: &Report, count: usize) -> String {
    if count > 1 { format!("{} (and {} more)", first.name, count - 1) } else { first.name.clone() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::{Failure, Phase};

    #[test]
    fn each_cause_is_told_once_whether_of_a_resource_or_of_an_object() {
        let report = |name: &str, phase, reason| {
            let mut report = Report { name: name.into(), ..Report::default() };
            report.enter(phase, reason, "why");
            report
        };
        let failure =
            |reason| Failure { namespace: None, name: "w".into(), reason, message: "no".into(), paths: vec![] };
        let failures = [Reason::DataLoss, Reason::Invalid, Reason::Invalid].map(failure).into();
        let reports = [
            Report { failures, ..report("a", Phase::Blocked, Reason::DataLoss) },
            report("b", Phase::Running, Reason::Migrating),
            report("c", Phase::Unreadable, Reason::VersionGone),
            report("d", Phase::Blocked, Reason::DataLoss),
        ];

        let told: Vec<_> = all(&reports.each_ref()).iter().map(|it| format!("{} {}", it.reason, it.message)).collect();

        assert_eq!(told, ["DataLoss a (and 1 more): why", "Invalid a: w: no", "VersionGone c: why"]);
    }
}
