//! What we remember on a CRD, as JSON in the message of a condition of our own.
//!
//! This is a stored format, and docs/guarantees.md describes it. A record that is missing or unreadable costs only a
//! repeated look.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::crd::{Condition, Crd};
use super::text;

const CONDITION: &str = "StorageMigratorRecord";
const FORMAT: u32 = 1;
const MOST_VERSIONS: usize = 8;
const MOST_MANAGERS: usize = 10;
/// The API server's own limit on the name of a field manager.
const LONGEST_MANAGER: usize = 128;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    format: u32,
    /// A CRD that is restored from a backup may bring the record of its former self.
    uid: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    last_pass: Option<LastPass>,
    /// The CRD's versions when a complete scan last found no `managedFields` that named another.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    owners_checked: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "Writers::is_empty")]
    writers: Writers,
}

/// The last pass that rewrote every object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct LastPass {
    time: Timestamp,
    storage_version: String,
    /// The `lastTransitionTime` of the failure of Kubernetes' own migrator that this pass made up for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    after_failure: Option<String>,
}

/// When each field manager last wrote each old version. Only the latest few are kept.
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

    fn iter(&self) -> impl Iterator<Item = (&str, &str, Timestamp)> {
        self.0.iter().flat_map(|(version, managers)| {
            managers.iter().map(move |(manager, time)| (version.as_str(), manager.as_str(), *time))
        })
    }
}

/// For a map that has grown by one entry.
fn keep_latest<T>(map: &mut BTreeMap<String, T>, most: usize, time: impl Fn(&T) -> Option<Timestamp>) {
    if map.len() > most
        && let Some(oldest) = map.iter().min_by_key(|(_, value)| time(value)).map(|(key, _)| key.clone())
    {
        map.remove(&oldest);
    }
}

/// How much a pass has shown about a CRD's objects.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shown {
    /// It did not end clean.
    Nothing,
    /// No `managedFields` name a version that the CRD lacks.
    OwnersChecked,
    /// That, and every object is at the storage version.
    AllRewritten,
}

impl Record {
    /// The CRD's record, or an empty one.
    fn of(crd: &Crd) -> Self {
        let stored = crd.condition(CONDITION).and_then(|condition| serde_json::from_str(&condition.message).ok());
        stored.filter(|record: &Self| record.format == FORMAT && record.uid == crd.uid).unwrap_or_else(|| Self {
            format: FORMAT,
            uid: crd.uid.clone(),
            last_pass: None,
            owners_checked: BTreeSet::new(),
            writers: Writers::default(),
        })
    }
}

/// All of the CRD's conditions, with ours brought up to date. `None` if there is nothing new to remember.
pub fn updated_conditions(crd: &Crd, shown: Shown, writers: &Writers, now: Timestamp) -> Option<Vec<Condition>> {
    let now = Timestamp::from_second(now.as_second()).unwrap_or(now);
    let earlier = Record::of(crd);
    let mut record = Record { writers: Writers::default(), ..earlier.clone() };
    for (version, manager, time) in earlier.writers.iter().chain(writers.iter()) {
        if crd.version(version).is_some() {
            record.writers.add(version, manager, time);
        }
    }
    if shown != Shown::Nothing {
        record.owners_checked = BTreeSet::from_iter(crd.version_names());
    }
    if shown == Shown::AllRewritten {
        let after_failure = crd.other_migrator_failure().map(str::to_owned);
        record.last_pass = Some(LastPass { time: now, storage_version: crd.storage_version.clone(), after_failure });
    }
    if record == earlier {
        return None;
    }
    let ours = Condition {
        kind: CONDITION.to_owned(),
        status: "True".to_owned(),
        reason: "Recorded".to_owned(),
        message: serde_json::to_string(&record).ok()?,
        last_transition_time: Some(now.to_string()),
        ..Condition::default()
    };
    Some(crd.conditions.iter().filter(|condition| condition.kind != CONDITION).cloned().chain([ours]).collect())
}

impl Crd {
    /// The field managers that wrote this version before a migration relabelled their entries, the latest first.
    pub fn recorded_writers(&self, version: &str) -> Vec<(String, Timestamp)> {
        let mut writers = Vec::from_iter(Record::of(self).writers.0.remove(version).unwrap_or_default());
        writers.sort_by_key(|(_, time)| Reverse(*time));
        writers
    }

    /// Whether a complete scan, made with today's versions, found no `managedFields` that name another.
    pub fn owners_were_checked(&self) -> bool {
        let checked = Record::of(self).owners_checked;
        !checked.is_empty() && checked == BTreeSet::from_iter(self.version_names())
    }

    /// Whether Kubernetes' own migrator has failed, with no full pass of ours since. It trims even then.
    pub fn other_migrator_failed(&self) -> bool {
        self.other_migrator_failure().is_some_and(|failure| {
            Record::of(self).last_pass.is_none_or(|pass| {
                pass.after_failure.as_deref() != Some(failure) || pass.storage_version != self.storage_version
            })
        })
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
        with_versions(Crd { uid: "u".into(), storage_version: "v2".into(), ..Crd::default() }, &["v1", "v2"])
    }

    fn after(crd: &Crd, shown: Shown, wrote_v1: &[(&str, i64)]) -> Crd {
        let mut writers = Writers::default();
        wrote_v1.iter().for_each(|(manager, second)| writers.add("v1", manager, at(*second)));
        Crd { conditions: updated_conditions(crd, shown, &writers, at(900)).unwrap(), ..crd.clone() }
    }

    #[test]
    fn the_stored_format_stays_as_it_is() {
        let recorded = after(&crd(), Shown::AllRewritten, &[("helm", 60)]);
        assert_eq!(
            recorded.conditions[0].message,
            r#"{"format":1,"uid":"u","lastPass":{"time":"1970-01-01T00:15:00Z","storageVersion":"v2"},"ownersChecked":["v1","v2"],"writers":{"v1":{"helm":"1970-01-01T00:01:00Z"}}}"#
        );
    }

    #[test]
    fn writers_add_up_over_passes_and_go_with_their_version() {
        let first = after(&crd(), Shown::Nothing, &[("helm", 5), ("operator", 7)]);
        let second = after(&first, Shown::OwnersChecked, &[("helm", 9), ("operator", 1)]);
        assert_eq!(second.recorded_writers("v1"), [("helm".to_owned(), at(9)), ("operator".to_owned(), at(7))]);
        assert_eq!(updated_conditions(&second, Shown::OwnersChecked, &Writers::default(), at(999)), None);
        assert_eq!(after(&with_versions(second, &["v2"]), Shown::Nothing, &[]).recorded_writers("v1"), []);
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
        let checked = after(&crd(), Shown::OwnersChecked, &[]);
        let with_message = |edit: fn(&str) -> String| {
            let mut crd = checked.clone();
            crd.conditions[0].message = edit(&crd.conditions[0].message);
            crd
        };
        assert!(checked.owners_were_checked());
        for (case, crd) in [
            ("no record", crd()),
            ("a blocked pass", after(&crd(), Shown::Nothing, &[("helm", 1)])),
            ("a version went", with_versions(checked.clone(), &["v2"])),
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
        assert!(failed.needs_migration() && after(&failed, Shown::OwnersChecked, &[]).needs_migration());

        let mut repaired = after(&failed, Shown::AllRewritten, &[]);
        assert!(!repaired.needs_migration());
        assert_eq!(repaired.conditions[0], failure("first"));
        repaired.conditions[0] = failure("second");
        assert!(repaired.needs_migration());
    }
}
