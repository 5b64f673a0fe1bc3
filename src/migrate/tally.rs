//! Adds up what happened to single objects, in bounded memory.

use std::collections::{BTreeMap, BTreeSet};

use crate::api::{Counts, Failure, Reason, Warning};
use crate::model::{FieldManager, Identity, Obstacle, StaleObjects, text};

const MOST_FAILURES: usize = 1000;
const MOST_DETAILS: usize = 20;

/// What to report about one object. Each detail is a path, a manager or a cause, never a value.
#[derive(Default)]
pub struct Notes {
    details: Vec<(Reason, String)>,
    pub has_saved_values: bool,
}

impl Notes {
    pub fn add(&mut self, reason: Reason, details: impl IntoIterator<Item = String>) {
        self.details.extend(details.into_iter().map(|detail| (reason, detail)));
    }

    pub fn extend(&mut self, other: Self) {
        self.details.extend(other.details);
        self.has_saved_values |= other.has_saved_values;
    }

    /// Leaves only what holds whether or not the object is written.
    pub fn without_rewrite(mut self) -> Self {
        self.details.retain(|(reason, _)| matches!(reason, Reason::ValuesLost | Reason::BackupFailed));
        self
    }
}

pub enum Verdict {
    /// It was deleted, or there was nothing to do.
    Skipped,
    /// It is at the storage version, and these owners still name an old one.
    Stored {
        was_written: bool,
        stale: Vec<FieldManager>,
    },
    Failed(Obstacle),
    /// It would have failed like those before it.
    NotTried,
}

struct Topic {
    objects: u64,
    first: String,
    details: BTreeSet<String>,
}

#[derive(Default)]
pub struct Tally {
    pub stale: StaleObjects,
    /// The objects of which values are saved.
    pub saved: u64,
    topics: BTreeMap<Reason, Topic>,
    failure_reasons: BTreeSet<Reason>,
    failures: usize,
}

/// One object's share of a report.
pub struct ObjectResult {
    pub counts: Counts,
    /// Its failure, unless enough are listed.
    pub failure: Option<Failure>,
}

impl Tally {
    pub fn record(&mut self, id: &Identity, verdict: Verdict, notes: Notes) -> ObjectResult {
        let mut entry = ObjectResult { counts: Counts::default(), failure: None };
        self.saved += u64::from(notes.has_saved_values);
        match verdict {
            Verdict::Skipped => {}
            Verdict::NotTried => entry.counts.failed = 1,
            Verdict::Stored { was_written, stale } => {
                entry.counts =
                    Counts { migrated: u64::from(was_written), stale_owners: u64::from(!stale.is_empty()), failed: 0 };
                self.stale.record(id, &stale);
                self.note(id, notes);
            }
            Verdict::Failed(obstacle) => {
                entry.counts.failed = 1;
                self.note(id, notes.without_rewrite());
                // However long the list, each kind of failure is in it.
                if self.failure_reasons.insert(obstacle.reason) || self.failures < MOST_FAILURES {
                    self.failures += 1;
                    entry.failure =
                        Some(Failure { paths: obstacle.paths, ..id.failure(obstacle.reason, obstacle.message) });
                }
            }
        }
        entry
    }

    fn note(&mut self, id: &Identity, notes: Notes) {
        let mut counted = BTreeSet::new();
        for (reason, detail) in notes.details {
            let topic = self.topics.entry(reason).or_insert_with(|| Topic {
                objects: 0,
                first: id.to_string(),
                details: BTreeSet::new(),
            });
            topic.objects += u64::from(counted.insert(reason));
            // One more detail is kept than is shown, so that the list can say that it is incomplete. A `StaleOwners`
            // cause names its object and so is always distinct. Only one is kept.
            if topic.details.len() <= if reason == Reason::StaleOwners { 0 } else { MOST_DETAILS } {
                topic.details.insert(text::clip(&detail, 700));
            }
        }
    }

    /// `restore` is the command that puts saved values back.
    pub fn warnings(&self, restore: &str) -> impl Iterator<Item = Warning> {
        self.topics.iter().map(move |(&reason, topic)| {
            let objects = match topic.objects {
                1 => topic.first.clone(),
                count => format!("{count} objects, such as {}", topic.first),
            };
            let mut details = topic.details.iter().take(MOST_DETAILS).map(String::as_str).collect::<Vec<_>>().join("; ");
            if topic.details.len() > MOST_DETAILS {
                details += "; and more";
            }
            let message = match reason {
                Reason::OldVersionWriters => {
                    format!("an old version was written by {details} ({objects}). If they still run, update them before it is removed")
                }
                Reason::StaleOwners => format!(
                    "field owners still name an old version ({objects}), so server-side apply will fail once it is removed. The cause: {details}"
                ),
                Reason::LossAccepted => format!("as accepted, the rewrite loses {details} ({objects})"),
                Reason::ValuesLost => format!(
                    "another client's write has removed {details} ({objects}). The values were saved before that. Unless they were removed on purpose, put them back with: {restore}"
                ),
                Reason::BackupFailed => format!("the next write of any client loses the values at risk ({objects}), and {details}"),
                Reason::LossUnchecked => format!("what the rewrite loses cannot be checked ({objects}): {details}"),
                Reason::OwnershipDropped => {
                    format!("the storage version lacks {details} ({objects}). Where a field was renamed, its owner regains it at its next apply")
                }
                Reason::GenerationRaised => format!("the rewrite raises metadata.generation ({objects}), as {details}"),
                _ => format!("the rewrite makes a difference that blocks nothing ({objects}): {details}"),
            };
            Warning { reason, message }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_list_of_failures_is_cut_but_has_every_reason() {
        let mut tally = Tally::default();
        let mut is_listed = |reason| {
            let result =
                tally.record(&Identity::default(), Verdict::Failed(Obstacle::new(reason, "")), Notes::default());
            assert_eq!(result.counts.failed, 1);
            result.failure.is_some()
        };
        assert!((0..MOST_FAILURES).all(|_| is_listed(Reason::DataLoss)));
        assert_eq!([Reason::DataLoss, Reason::Invalid, Reason::Invalid].map(is_listed), [false, true, false]);
    }

    #[test]
    fn only_an_object_that_is_rewritten_counts_as_an_accepted_loss() {
        let mut tally = Tally::default();
        let stored = || Verdict::Stored { was_written: true, stale: Vec::new() };
        for (name, verdict) in
            [("a", Verdict::Failed(Obstacle::new(Reason::Invalid, ""))), ("b", stored()), ("c", stored())]
        {
            let mut notes = Notes::default();
            notes.add(Reason::LossAccepted, [format!("spec.{name}"), "spec.x".to_owned()]);
            tally.record(&Identity { name: name.into(), ..Identity::default() }, verdict, notes);
        }
        let told: Vec<_> = tally.warnings("").map(|warning| warning.message).collect();
        assert_eq!(told, ["as accepted, the rewrite loses spec.b; spec.c; spec.x (2 objects, such as b)"]);
    }
}
