//! What we remember on a CRD, as JSON in the message of a condition of our own.
//!
//! This is a stored format, and docs/contributing.md describes it. If the record is missing or unreadable, the only cost
//! is that the objects are scanned again.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::trim::{ListWriter, UnverifiedTrim};
use super::{Condition, Crd};
use crate::model::object::owners::FieldManager;
use crate::model::text;

const CONDITION: &str = "StorageMigratorRecord";
const FORMAT: u32 = 1;
const MOST_VERSIONS: usize = 8;
const MOST_MANAGERS: usize = 10;
/// The API server's own limit on the name of a field manager.
const LONGEST_MANAGER: usize = 128;
/// For this long after a write, its client is taken to use that version still.
pub const LATELY: SignedDuration = SignedDuration::from_hours(24);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CrdRecord {
    format: u32,
    /// A CRD that is restored from a backup may bring the record of its former self.
    uid: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    last_pass: Option<LastPass>,
    /// The CRD's versions at the last complete scan in which no `managedFields` named any other version.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    owners_checked: BTreeSet<String>,
    /// The CRD's generation at that scan.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    owners_generation: Option<i64>,
    #[serde(default, skip_serializing_if = "Writers::is_empty")]
    writers: Writers,
    /// The CRD's generation when the guard asked for a pass with no soak. Any replica may ask, and the leader reads it here.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pass_requested: Option<i64>,
}

/// The last pass that rewrote every object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct LastPass {
    time: Timestamp,
    storage_version: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    generation: Option<i64>,
    /// When another client last set `storedVersions`, if this pass rewrote the objects after that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    after_trim: Option<Timestamp>,
    /// The `lastTransitionTime` of a failure of Kubernetes' own migrator, if this pass came after that failure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    after_failure: Option<String>,
}

/// When each field manager last wrote each version, as passes found it before they relabelled anything. Only the latest few are kept.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Writers(BTreeMap<String, BTreeMap<String, Timestamp>>);

impl Writers {
    pub fn add(&mut self, version: &str, manager: &str, time: Timestamp) {
        let managers = self.0.entry(version.to_owned()).or_default();
        let last = managers.entry(text::clip(manager, LONGEST_MANAGER)).or_insert(time);
        *last = time.max(*last);
        keep_latest(managers, MOST_MANAGERS, |time| Some(*time));
        keep_latest(&mut self.0, MOST_VERSIONS, |managers| managers.values().max().copied());
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a pass has seen an entry of `managedFields` with this time. Relabelling keeps the time, so the version that
    /// such an entry names now may be our doing, and only the recorded one is the client's.
    pub fn accounts_for(&self, manager: &str, time: Timestamp) -> bool {
        self.0.values().any(|managers| managers.get(manager).is_some_and(|latest| time <= *latest))
    }

    /// Whether the entry's manager wrote only other versions, so that its label is our doing.
    pub fn has_relabelled(&self, owner: &FieldManager) -> bool {
        let wrote_it = self.0.get(owner.version()).is_some_and(|managers| managers.contains_key(&owner.manager));
        !wrote_it && owner.time.is_some_and(|time| self.accounts_for(&owner.manager, time))
    }

    fn iter(&self) -> impl Iterator<Item = (&str, &str, Timestamp)> {
        self.0.iter().flat_map(|(version, managers)| {
            managers.iter().map(move |(manager, time)| (version.as_str(), manager.as_str(), *time))
        })
    }
}

/// Drops the oldest entry of a map that has grown one past `most`.
fn keep_latest<T>(map: &mut BTreeMap<String, T>, most: usize, time: impl Fn(&T) -> Option<Timestamp>) {
    if map.len() > most
        && let Some(oldest) = map.iter().min_by_key(|(_, value)| time(value)).map(|(key, _)| key.clone())
    {
        map.remove(&oldest);
    }
}

/// How much a pass has shown about a CRD's objects.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PassResult {
    /// It did not end clean.
    Nothing,
    /// No `managedFields` name a version that the CRD lacks.
    OwnersChecked,
    /// As `OwnersChecked`, and every object is also at the storage version.
    AllRewritten,
}

impl CrdRecord {
    /// The CRD's record, or an empty one.
    fn of(crd: &Crd) -> Self {
        let stored = crd.condition(CONDITION).and_then(|condition| serde_json::from_str(&condition.message).ok());
        let empty = || Self { format: FORMAT, uid: crd.uid.clone(), ..Self::default() };
        stored.filter(|record: &Self| record.format == FORMAT && record.uid == crd.uid).unwrap_or_else(empty)
    }

    /// All of the CRD's conditions, with this record as ours. `None` if the CRD has this record already.
    fn conditions(&self, crd: &Crd, now: Timestamp) -> Option<Vec<Condition>> {
        if *self == Self::of(crd) {
            return None;
        }
        let ours = Condition {
            kind: CONDITION.to_owned(),
            status: "True".to_owned(),
            reason: "Recorded".to_owned(),
            message: serde_json::to_string(self).ok()?,
            last_transition_time: Some(format!("{now:.0}")),
            ..Condition::default()
        };
        Some(crd.conditions.iter().filter(|condition| condition.kind != CONDITION).cloned().chain([ours]).collect())
    }
}

/// All of the CRD's conditions, with ours brought up to date. `None` if there is nothing new to remember.
pub fn updated_conditions(crd: &Crd, shown: PassResult, writers: &Writers, now: Timestamp) -> Option<Vec<Condition>> {
    let now = Timestamp::from_second(now.as_second()).unwrap_or(now);
    let earlier = CrdRecord::of(crd);
    let mut record = CrdRecord { writers: Writers::default(), ..earlier.clone() };
    for (version, manager, time) in earlier.writers.iter().chain(writers.iter()) {
        // A recent write of a version that is gone still explains the entry that we relabelled.
        if crd.version(version).is_some() || now.duration_since(time) < LATELY {
            record.writers.add(version, manager, time);
        }
    }
    if shown != PassResult::Nothing {
        record.owners_checked = BTreeSet::from_iter(crd.version_names());
        record.owners_generation = Some(crd.generation);
    }
    if shown == PassResult::AllRewritten {
        record.last_pass = Some(LastPass {
            time: now,
            storage_version: crd.storage_version.clone(),
            generation: Some(crd.generation),
            after_trim: crd.stored_versions_writer.time(),
            after_failure: crd.other_migrator_failure().map(str::to_owned),
        });
    }
    record.conditions(crd, now)
}

/// The same, with a request for a pass.
pub fn with_pass_requested(crd: &Crd, now: Timestamp) -> Option<Vec<Condition>> {
    CrdRecord { pass_requested: Some(crd.generation), ..CrdRecord::of(crd) }.conditions(crd, now)
}

impl Crd {
    pub fn is_pass_requested(&self) -> bool {
        CrdRecord::of(self).pass_requested == Some(self.generation)
    }

    pub fn writers(&self) -> Writers {
        CrdRecord::of(self).writers
    }

    /// The field managers that wrote this version before a migration relabelled their entries, the latest first.
    pub fn recorded_writers(&self, version: &str) -> Vec<(String, Timestamp)> {
        let mut writers = Vec::from_iter(CrdRecord::of(self).writers.0.remove(version).unwrap_or_default());
        writers.sort_by_key(|(_, time)| Reverse(*time));
        writers
    }

    /// Whether a complete scan with the CRD's current versions found no `managedFields` that name any other.
    pub fn owners_were_checked(&self) -> bool {
        let record = CrdRecord::of(self);
        self.is_within_one_change(record.owners_generation)
            && record.owners_checked == BTreeSet::from_iter(self.version_names())
    }

    /// Why objects may be stored at any version of the CRD, whatever `storedVersions` says, until a full pass of ours.
    pub fn unverified_trim(&self) -> Option<UnverifiedTrim> {
        if let Some(failure) = self.other_migrator_failure() {
            let is_made_up_for = CrdRecord::of(self).last_pass.is_some_and(|pass| {
                pass.after_failure.as_deref() == Some(failure) && pass.storage_version == self.storage_version
            });
            if !is_made_up_for {
                return Some(UnverifiedTrim::OtherMigratorFailed);
            }
        }
        // A first generation has had no other storage version. With one version, any other makes objects unreadable.
        if self.generation <= 1 || self.versions.len() == 1 {
            return None;
        }
        let doubt = match &self.stored_versions_writer {
            _ if self.other_migrator_is_running() => UnverifiedTrim::OtherMigratorRunning,
            ListWriter::Other { manager, .. } => UnverifiedTrim::By { manager: manager.clone() },
            ListWriter::Untracked => UnverifiedTrim::Untracked,
            ListWriter::Trusted => return None,
        };
        let is_verified = CrdRecord::of(self).last_pass.is_some_and(|pass| {
            let is_same_trim = matches!(doubt, UnverifiedTrim::By { .. })
                && pass.after_trim.is_some()
                && pass.after_trim == self.stored_versions_writer.time();
            self.stored_versions.contains(&pass.storage_version)
                && (is_same_trim || self.is_within_one_change(pass.generation))
        });
        if is_verified { None } else { Some(doubt) }
    }

    /// It takes two changes of the spec to add a version and drop it, or to move storage and move it back.
    fn is_within_one_change(&self, generation: Option<i64>) -> bool {
        generation.is_some_and(|then| (then..=then.saturating_add(1)).contains(&self.generation))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::crd::Version;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn with_versions(crd: Crd, names: &[&str]) -> Crd {
        let version =
            |name: &&str| Version { name: (*name).into(), served: true, has_status: false, is_deprecated: false };
        Crd { versions: names.iter().map(version).collect(), ..crd }
    }

    fn crd() -> Crd {
        let (storage_version, stored_versions) = ("v2".into(), vec!["v2".into()]);
        let crd = Crd { uid: "u".into(), generation: 5, storage_version, stored_versions, ..Crd::default() };
        with_versions(crd, &["v1", "v2"])
    }

    fn after(crd: &Crd, shown: PassResult, wrote_v1: &[(&str, i64)]) -> Crd {
        let mut writers = Writers::default();
        wrote_v1.iter().for_each(|(manager, second)| writers.add("v1", manager, at(*second)));
        Crd { conditions: updated_conditions(crd, shown, &writers, at(900)).unwrap(), ..crd.clone() }
    }

    #[test]
    fn the_stored_format_stays_as_it_is() {
        let recorded = after(&crd(), PassResult::AllRewritten, &[("helm", 60)]);
        assert_eq!(
            recorded.conditions[0].message,
            r#"{"format":1,"uid":"u","lastPass":{"time":"1970-01-01T00:15:00Z","storageVersion":"v2","generation":5},"ownersChecked":["v1","v2"],"ownersGeneration":5,"writers":{"v1":{"helm":"1970-01-01T00:01:00Z"}}}"#
        );
    }

    #[test]
    fn a_record_with_no_generations_keeps_its_writers_and_spares_no_scan() {
        let message = r#"{"format":1,"uid":"u","lastPass":{"time":"1970-01-01T00:15:00Z","storageVersion":"v2"},"ownersChecked":["v1","v2"],"writers":{"v1":{"helm":"1970-01-01T00:01:00Z"}}}"#;
        let condition = Condition { kind: CONDITION.into(), message: message.into(), ..Condition::default() };
        let crd = Crd { conditions: vec![condition], ..crd() };
        assert_eq!(crd.recorded_writers("v1"), [("helm".to_owned(), at(60))]);
        assert!(!crd.owners_were_checked() && !crd.needs_migration());
    }

    #[test]
    fn another_clients_trim_holds_only_after_a_pass_of_ours() {
        let trimmed = |crd: Crd, second| {
            let writer = ListWriter::Other { manager: "kubectl-patch".into(), time: Some(at(second)) };
            Crd { stored_versions_writer: writer, ..crd }
        };
        let later = |crd: Crd, generations: i64| Crd { generation: crd.generation + generations, ..crd };
        let moved = |crd: Crd, stored: &[&str]| Crd {
            storage_version: "v1".into(),
            stored_versions: stored.iter().map(|version| (*version).into()).collect(),
            ..later(crd, 1)
        };
        let passed = |crd: Crd| after(&crd, PassResult::AllRewritten, &[]);
        let running = Condition { kind: "StorageMigrating".into(), status: "True".into(), ..Condition::default() };
        let running = Crd { conditions: vec![running], ..crd() };
        let untracked = Crd { stored_versions_writer: ListWriter::Untracked, ..crd() };
        for (case, crd, is_unverified) in [
            ("nobody set the list", crd(), false),
            ("by hand", trimmed(crd(), 1), true),
            ("then a scan of owners", after(&trimmed(crd(), 1), PassResult::OwnersChecked, &[]), true),
            ("then a move of storage", moved(trimmed(crd(), 1), &["v2", "v1"]), true),
            ("then our pass", passed(trimmed(crd(), 1)), false),
            ("our pass, and many releases", later(passed(trimmed(crd(), 1)), 9), false),
            ("our pass, and a move", moved(passed(trimmed(crd(), 1)), &["v2", "v1"]), false),
            ("our pass, a move, and by hand", trimmed(moved(passed(crd()), &["v1"]), 1), true),
            ("our pass, a move and back, and by hand", trimmed(later(passed(trimmed(crd(), 1)), 2), 2), true),
            ("by hand, with nothing stored since our pass", trimmed(passed(crd()), 2), false),
            ("there never was another storage version", Crd { generation: 1, ..trimmed(crd(), 1) }, false),
            ("no other version is left", with_versions(trimmed(crd(), 1), &["v2"]), false),
            ("the other migrator runs", running.clone(), true),
            ("that, and our pass", passed(running), false),
            ("no managedFields", untracked.clone(), true),
            ("none, and our pass", passed(untracked), false),
        ] {
            assert_eq!(crd.unverified_trim().is_some(), is_unverified, "{case}");
        }
    }

    #[test]
    fn writers_add_up_over_passes_and_those_of_a_version_that_is_gone_last_a_day() {
        let first = after(&crd(), PassResult::Nothing, &[("helm", 5), ("operator", 7)]);
        let second = after(&first, PassResult::OwnersChecked, &[("helm", 9), ("operator", 1)]);
        assert_eq!(second.recorded_writers("v1"), [("helm".to_owned(), at(9)), ("operator".to_owned(), at(7))]);
        assert_eq!(updated_conditions(&second, PassResult::OwnersChecked, &Writers::default(), at(999)), None);

        let (dropped, nobody) = (with_versions(second, &["v2"]), Writers::default());
        assert_eq!(updated_conditions(&dropped, PassResult::Nothing, &nobody, at(999)), None);
        let conditions = updated_conditions(&dropped, PassResult::Nothing, &nobody, at(9) + LATELY).unwrap();
        assert_eq!(Crd { conditions, ..dropped }.recorded_writers("v1"), []);
    }

    #[test]
    fn only_an_entry_that_a_pass_has_seen_is_accounted_for() {
        let writers = after(&crd(), PassResult::AllRewritten, &[("helm", 5)]).writers();
        for (manager, second, expected) in
            [("helm", 4, true), ("helm", 5, true), ("helm", 6, false), ("flux", 4, false)]
        {
            assert_eq!(writers.accounts_for(manager, at(second)), expected, "{manager} at {second}");
        }
    }

    #[test]
    fn only_the_latest_writers_are_kept() {
        let mut writers = Writers::default();
        (0..2000).for_each(|n| writers.add(&format!("v{}", n / 100), &format!("{n}{}", "x".repeat(500)), at(n)));
        assert_eq!(writers.iter().count(), MOST_VERSIONS * MOST_MANAGERS);
        assert_eq!(writers.iter().map(|(.., time)| time).min(), Some(at(1290)));
        assert!(serde_json::to_string(&writers).unwrap().len() < 16 << 10);
    }

    #[test]
    fn a_check_of_owners_holds_for_one_crd_and_one_set_of_versions() {
        let checked = after(&crd(), PassResult::OwnersChecked, &[]);
        let with_message = |edit: fn(&str) -> String| {
            let mut crd = checked.clone();
            crd.conditions[0].message = edit(&crd.conditions[0].message);
            crd
        };
        assert!(checked.owners_were_checked());
        for (case, crd) in [
            ("no record", crd()),
            ("a blocked pass", after(&crd(), PassResult::Nothing, &[("helm", 1)])),
            ("a version went", with_versions(checked.clone(), &["v2"])),
            ("a version may have come and gone", Crd { generation: 7, ..checked.clone() }),
            ("made anew", Crd { uid: "other".into(), ..checked.clone() }),
            ("cut short", with_message(|message| message[..20].to_owned())),
            ("a later format", with_message(|message| message.replace(r#""format":1"#, r#""format":2"#))),
        ] {
            assert!(!crd.owners_were_checked(), "{case}");
        }
    }

    #[test]
    fn only_a_full_pass_makes_up_for_a_failure_of_the_other_migrator() {
        let failure = |time: &str| Condition {
            kind: "StorageMigrating".into(),
            status: "False".into(),
            reason: "MigrationFailed".into(),
            last_transition_time: Some(time.into()),
            ..Condition::default()
        };
        let failed = Crd { conditions: vec![failure("first")], ..crd() };
        assert!(failed.needs_migration() && after(&failed, PassResult::OwnersChecked, &[]).needs_migration());

        let mut repaired = after(&failed, PassResult::AllRewritten, &[]);
        assert!(!repaired.needs_migration());
        assert_eq!(repaired.conditions[0], failure("first"));
        repaired.conditions[0] = failure("second");
        assert!(repaired.needs_migration());
    }
}
