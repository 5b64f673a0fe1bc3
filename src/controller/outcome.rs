//! What a job has come to: its migration, and what else still needs the versions that are to be retired.

use std::collections::BTreeSet;

use tokio::time::Instant;

use crate::api::{Phase, Reason, Report};
use crate::check::removal::Removal;
use crate::migrate::MigrationOutcome;
use crate::survey::Removals;

pub struct JobOutcome {
    pub migration: MigrationOutcome,
    pub pass_ended: Instant,
    pub removals: Removals,
}

impl JobOutcome {
    /// The report for a request that retires these versions.
    pub fn report_for(&self, retire: &BTreeSet<String>) -> Report {
        let mut report = self.migration.report_for(retire);
        if report.phase != Phase::Current {
            return report;
        }
        let mut all = Removal::default();
        for removal in retire.iter().filter_map(|version| self.removals.get(version)) {
            all.holds.extend(removal.holds.iter().cloned());
            if removal.unchecked.len() > all.unchecked.len() {
                all.unchecked.clone_from(&removal.unchecked);
            }
        }
        if let Some(sentence) = all.not_looked_at() {
            report.warn(Reason::NotLookedAt, sentence);
        }
        let mut holds = all.holds.into_iter();
        if let Some(mut first) = holds.next() {
            first.message.extend(holds.map(|other| format!(". Also {}: {other}", other.reason)));
            first.mark(&mut report);
        }
        report
    }
}
