//! Whether, and when, a resource is tried again.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::api::{Reason, Report};
use crate::model::{StaleObjects, target};

const FIRST_BACKOFF: Duration = Duration::from_secs(2);
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Retry {
    Never,
    WhenCrdChanges,
    /// Or sooner, if the CRD changes.
    After(Duration),
}

/// How an attempt ended.
pub struct FinishedAttempt<'a> {
    /// With the versions to retire already judged.
    pub report: &'a Report,
    pub retire: &'a BTreeSet<String>,
    pub stale: &'a StaleObjects,
    /// How long objects were worked on.
    pub busy: Duration,
    /// The attempts before this one, since the CRD last changed.
    pub earlier: u32,
}

pub fn decide(attempt: &FinishedAttempt) -> Retry {
    let FinishedAttempt { report, retire, stale, busy, earlier } = *attempt;
    // A CRD's arrival is watched, but not a built-in's, whose discovery may only have failed for a moment.
    let group = target::group_of(&report.name);
    let may_be_built_in =
        report.reason == Some(Reason::NoMatch) && (!group.contains('.') || group.ends_with(".k8s.io"));
    if !report.phase.is_stuck() && !may_be_built_in {
        return Retry::Never;
    }
    let has_stale_owners =
        retire.iter().any(|version| Some(version) != report.storage_version.as_ref() && stale.of(version).is_some());
    if report.reason == Some(Reason::StillStorageVersion) && !has_stale_owners {
        return Retry::WhenCrdChanges;
    }
    // A resource that stays blocked keeps the API server busy for a third of the time at most.
    Retry::After(backoff(earlier).max(busy * 2))
}

pub fn backoff(earlier_attempts: u32) -> Duration {
    FIRST_BACKOFF.saturating_mul(2u32.saturating_pow(earlier_attempts)).min(LONGEST_BACKOFF)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Phase;
    use crate::model::Object;

    fn report(name: &str, phase: Phase, reason: Reason) -> Report {
        Report {
            name: name.into(),
            storage_version: Some("v2".into()),
            phase,
            reason: Some(reason),
            ..Report::default()
        }
    }

    fn stale(version: &str) -> StaleObjects {
        let owner =
            serde_json::json!({"manager": "m", "operation": "Apply", "apiVersion": format!("example.com/{version}")});
        let json = serde_json::json!({"metadata": {"name": "w", "uid": "u", "resourceVersion": "1", "managedFields": [owner]}});
        let (object, mut stale) = (Object::parse(json.to_string().as_bytes()).unwrap(), StaleObjects::default());
        stale.record(&object.id, &object.owners);
        stale
    }

    #[test]
    fn only_what_time_can_mend_is_tried_again_on_a_timer() {
        let (widgets, soon) = ("widgets.example.com", Retry::After(FIRST_BACKOFF));
        let retire = ["v1".to_owned(), "v2".to_owned()].into();
        for (name, phase, reason, owned_at, expected) in [
            (widgets, Phase::Current, Reason::Migrated, "v2", Retry::Never),
            (widgets, Phase::Pending, Reason::DryRun, "v2", Retry::Never),
            (widgets, Phase::Pending, Reason::NoMatch, "v2", Retry::Never),
            ("secrets", Phase::Pending, Reason::NoMatch, "v2", soon),
            ("leases.coordination.k8s.io", Phase::Pending, Reason::NoMatch, "v2", soon),
            (widgets, Phase::Blocked, Reason::DataLoss, "v2", soon),
            (widgets, Phase::Unreadable, Reason::VersionGone, "v2", soon),
            (widgets, Phase::Blocked, Reason::StillStorageVersion, "v2", Retry::WhenCrdChanges),
            (widgets, Phase::Blocked, Reason::StillStorageVersion, "v1", soon),
        ] {
            let (report, stale) = (&report(name, phase, reason), &stale(owned_at));
            let attempt = FinishedAttempt { report, retire: &retire, stale, busy: Duration::ZERO, earlier: 0 };
            assert_eq!(decide(&attempt), expected, "{name} {reason} with an owner at {owned_at}");
        }
    }

    #[test]
    fn the_pause_doubles_up_to_a_limit_and_is_at_least_twice_the_pass() {
        let report = &report("widgets.example.com", Phase::Blocked, Reason::StaleOwners);
        let (retire, stale) = (&BTreeSet::new(), &StaleObjects::default());
        for (earlier, busy, pause) in
            [(0, 0, 2), (3, 0, 16), (8, 0, 300), (u32::MAX, 0, 300), (0, 7, 14), (9, 900, 1800)]
        {
            let attempt = FinishedAttempt { report, retire, stale, busy: Duration::from_secs(busy), earlier };
            assert_eq!(decide(&attempt), Retry::After(Duration::from_secs(pause)), "{earlier} attempts of {busy} s");
        }
    }
}
