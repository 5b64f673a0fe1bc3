//! When to repair a CRD's objects whose mixed field owners make server-side apply fail. A client that still writes the old
//! version undoes each repair, so the pause between two grows.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use tokio::time::Instant;

use super::job::time_after;
use crate::api::{Phase, Reason, ResourceStatus};

const MOST_DOUBLINGS: u32 = 8;
/// After this long with no fault, earlier repairs no longer count.
const FORGET_AFTER: Duration = Duration::from_secs(48 * 3600);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct MixedRepair {
    pub pending: Option<PendingRepair>,
    repairs: u32,
    last_repair: Option<Instant>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PendingRepair {
    /// It names the objects and the clients.
    pub description: String,
    pub due: Instant,
    due_time: Option<Time>,
}

impl PendingRepair {
    /// For a repair that has to wait, as the last one did not hold.
    pub fn mark_undone(&self, entry: &mut ResourceStatus) {
        if entry.report.phase == Phase::Current {
            let message = format!(
                "{}. A repair did not last, so the next one waits. Move those clients to the storage version",
                self.description
            );
            entry.report.enter(Phase::Blocked, Reason::StaleOwners, message);
            entry.next_attempt_time.clone_from(&self.due_time);
        }
    }
}

impl MixedRepair {
    /// Takes in a scan that began at `started`. `period` is the time between two scans.
    pub fn observe(&mut self, found: Option<String>, started: Instant, now: Instant, period: Duration) {
        if self.last_repair.is_some_and(|last| started < last) {
            return;
        }
        let Some(description) = found else {
            self.pending = None;
            if self.last_repair.is_some_and(|last| now > last + FORGET_AFTER) {
                *self = Self::default();
            }
            return;
        };
        let after_pause = self.last_repair.map(|last| last + period * 2u32.pow(self.repairs.min(MOST_DOUBLINGS)));
        let due = now.max(after_pause.unwrap_or(now));
        let first_seen = || PendingRepair { description: String::new(), due, due_time: time_after(due - now) };
        self.pending.get_or_insert_with(first_seen).description = description;
    }

    /// Whether a clean scan that began at `started` proves nothing, as it follows a repair of a kind that did not last.
    pub fn is_unproven(&self, started: Instant, period: Duration) -> bool {
        self.repairs > 1 && self.last_repair.is_some_and(|last| started < last + period)
    }

    /// Takes in that a pass has relabelled what it could.
    pub fn repaired(&mut self, now: Instant) {
        if self.pending.take().is_some() {
            (self.repairs, self.last_repair) = (self.repairs + 1, Some(now));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_repair_is_due_at_once_and_each_later_one_after_twice_the_pause() {
        let (start, period) = (Instant::now(), Duration::from_secs(10));
        let at = |second: u64| start + Duration::from_secs(second);
        let mut repair = MixedRepair::default();
        for (seen, due) in [(0, 0), (5, 21), (25, 62), (1000, 1000)] {
            repair.observe(Some("helm".into()), at(seen), at(seen), period);
            repair.observe(Some("helm".into()), at(seen), at(seen + 1), period);
            assert_eq!(repair.pending.as_ref().unwrap().due, at(due), "seen at {seen}");
            repair.repaired(at(due + 1));
            repair.observe(Some("helm".into()), at(due), at(due + 2), period);
            assert_eq!(repair.pending, None, "a scan that began before the repair");
            let is_unproven = |after: u64| repair.is_unproven(at(due + after), period);
            assert_eq!([is_unproven(2), is_unproven(11)], [seen > 0, false]);
        }
    }
}
