use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use super::copy::{CopyVerdict, WholeCopy};
use super::index::SavedIndex;
use super::put_back::{Presence, kept, latest, new_state};
use super::*;
use crate::model::loss::{self, Transform};
use crate::model::path::AcceptedLoss;
use crate::model::properties::{schemas, values};
use crate::model::schema::tests::with_spec;
use crate::model::schema::{ObjectView, Schema};

fn object(mut value: Value) -> Object {
    (value["metadata"]["name"], value["metadata"]["uid"]) = ("w".into(), "u".into());
    Object::parse(value.to_string().as_bytes()).unwrap()
}

/// `spec.legacy` of one object, saved at this second.
pub fn record(second: i64, value: &str) -> SavedObject {
    let before = object(json!({"spec": {"legacy": value}}));
    let values = removed(ObjectView { value: &before.value, schema: Schema::any() }, &json!({"spec": {}}));
    SavedObject::new("widgets.g", "v0", &before, values, Timestamp::from_second(second).unwrap())
}

fn with_state(mut record: SavedObject, state: ValueState) -> SavedObject {
    record.values[0].state = state;
    record
}

#[test]
fn the_stored_format_stays_as_it_is() {
    let line = r#"{"format":1,"time":"1970-01-01T00:00:01.000Z","resource":"widgets.g","namespace":"n","name":"w","uid":"u","resourceVersion":"7","generation":2,"version":"v0","values":[{"path":["spec","ports",{"fields":["name"],"digest":"9243307ff585cc869ce57087","isKey":true,"index":0,"length":1},"old"],"value":5,"replacedBy":"abc","isDefault":true,"equalValues":2,"state":"atRisk"}]}"#;
    let mut parsed = Parsed::default();
    parsed.add_lines(format!("{line}\n{}", line.replace(":1,\"time", ":2,\"time")).as_bytes());
    assert_eq!((parsed.objects[0].line().as_str(), parsed.objects.len(), parsed.too_new), (line, 1, 1));
    let ports = json!({"spec": {"ports": [{"name": "b"}, {"name": "http", "old": 5}]}});
    assert_eq!(parsed.objects[0].values[0].path.get(&ports, usize::MAX), Some(&json!(5)));
}

#[test]
fn only_what_a_write_removes_or_changes_is_saved() {
    let schema = with_spec(json!({"git": {"default": "go-git"}, "note": {}, "size": {}, "legacy": {}, "every": {}}));
    // Before, after, whether a webhook converts, and what is saved. A path that blocks ends in "!".
    let cases = json!([
        [{"spec": {"size": 1}, "status": {"id": "a", "n": 1}}, {"spec": {"size": 1}, "status": {"n": 1}}, false, ["status.id"]],
        [{"spec": {"git": "go-git", "note": ""}}, {"spec": {}}, false, ["spec.git", "spec.note"]],
        [{"spec": {"legacy": "x", "size": 1}}, {"spec": {"size": 2}}, true, ["spec.legacy!", "spec.size!"]],
        [{"spec": {"legacy": "x", "every": "60s"}}, {"spec": {"note": "x", "every": "1m0s", "size": 1}}, true, []],
        [{"metadata": {"annotations": {"at": "1"}}}, {"metadata": {"annotations": {"at": "2"}}}, true, ["metadata.annotations.at"]],
    ]);
    for case in cases.as_array().unwrap() {
        let before = ObjectView { value: &case[0], schema: &schema };
        let found = loss::compare(
            before,
            &case[1],
            if case[2] == true { Transform::OneWay(&schema) } else { Transform::Pruning },
        );
        let mark = |saved: &SavedValue| saved.path.path() + if saved.state == ValueState::AtRisk { "!" } else { "" };
        let saved: Vec<_> = to_save(before, &case[1], &found, &AcceptedLoss::default()).iter().map(mark).collect();
        assert_eq!(json!(saved), case[3], "{case}");
    }
}

#[test]
fn a_value_goes_back_only_where_nobody_has_edited_its_place() {
    let schema = with_spec(json!({"git": {"default": "go-git"}, "db": {}, "ports": {}, "size": {}}));
    let (a, b) = (json!({"port": 1}), json!({"port": 2}));
    let owns_git =
        json!({"generation": 9, "managedFields": [{"manager": "user", "fieldsV1": {"f:spec": {"f:git": {}}}}]});
    // The spec before the rewrite, after it, and now; the metadata now; and the spec with the value back, or why not.
    let cases = json!([
        [{"size": 1}, {}, {"db": 5}, {}, {"db": 5, "size": 1}],
        [{"size": 1}, {}, {"size": 1}, {}, "Present"],
        [{"size": 1}, {}, {"size": 2}, {}, "Edited"],
        [{"size": 1}, {"size": 0}, {"size": 0}, {}, {"size": 1}],
        [{"size": 1}, {"size": 0}, {}, {}, "Edited"],
        [{"db": {"id": 1}}, {}, {"db": {"new": 2}}, {}, {"db": {"id": 1, "new": 2}}],
        [{"db": {"id": 1, "host": "h"}}, {"db": {"host": "h"}}, {}, {}, "ParentGone"],
        [{"git": "libgit2"}, {}, {"git": "go-git"}, {}, {"git": "libgit2"}],
        [{"git": "libgit2"}, {}, {"git": "go-git"}, owns_git, "Edited"],
        [{"ports": [{"port": 1, "old": 5}, b]}, {"ports": [a, b]}, {"ports": [b, a]}, {}, "ParentGone"],
        [{"ports": [{"port": 1, "old": 5}]}, {"ports": [a]}, {"ports": [a, b]}, {}, {"ports": [{"port": 1, "old": 5}, b]}],
        [{"conditions": [{"type": "A", "n": 1, "old": 5}]}, {"conditions": [{"type": "A", "n": 1}]}, {"conditions": [b, {"type": "A"}]}, {},
         {"conditions": [b, {"type": "A", "old": 5}]}],
        [{"size": 1}, {}, {"size": ""}, {}, "Edited"],
        [{"ports": [{"port": 1, "old": 5}]}, {"ports": [a]}, {"ports": [b]}, {}, "ParentGone"],
        [{"ports": [{"port": 1, "old": 5}, a]}, {"ports": [a, a]}, {"ports": [b, a, a]}, {}, "ParentGone"],
        [{"ports": [{"name": "n", "port": 1, "old": 5}]}, {"ports": [{"name": "n", "port": 1}]}, {"ports": [{"name": "n"}]}, {},
         {"ports": [{"name": "n", "old": 5}]}],
        [{"ports": [a, b]}, {"ports": [a]}, {"ports": [a]}, {}, {"ports": [a, b]}],
        [{"ports": [a, b]}, {"ports": [a]}, {"ports": [b]}, {}, "Edited"],
    ]);
    for case in cases.as_array().unwrap() {
        let saved =
            removed(ObjectView { value: &json!({"spec": case[0]}), schema: &schema }, &json!({"spec": case[1]}));
        let [leaf] = &saved[0].leaves(Some(1))[..] else { panic!("{case}") };
        let mut now = object(json!({"metadata": case[3], "spec": case[2]}));
        let outcome = match leaf.presence(&now, &schema) {
            Presence::Missing => leaf.at.set(&mut now.value, leaf.value.clone()).map(|()| now.value["spec"].take()),
            other => Some(format!("{other:?}").into()),
        };
        assert_eq!(outcome.as_ref(), Some(&case[4]), "{case}");
    }
}

#[test]
fn the_latest_value_goes_back_unless_it_is_only_a_default_or_empty() {
    let mut default = record(3, "default");
    default.values[0].is_default = true;
    for (records, expected) in [
        (vec![record(2, "b"), record(1, "a")], vec!["b"]),
        (vec![record(1, "a"), default.clone()], vec!["a"]),
        (vec![default], vec!["default"]),
        (vec![record(1, "a"), record(2, "")], vec!["a"]),
        (vec![with_state(record(1, "a"), ValueState::Kept), record(2, "")], vec![""]),
    ] {
        assert_eq!(Vec::from_iter(latest(&records).into_iter().map(|leaf| leaf.value)), expected);
    }
}

#[test]
fn a_retry_adds_nothing_and_only_the_first_and_the_latest_value_are_needed() {
    let (records, mut index) = ([record(1, "a"), record(2, "b"), record(3, "c")], SavedIndex::default());
    records.iter().rev().for_each(|record| index.add(record));
    assert_eq!(records.each_ref().map(|record| index.is_superseded(record)), [false, true, false]);
    let (empty_last, mut other) = ([record(1, ""), record(2, "b"), record(3, "")], SavedIndex::default());
    empty_last.iter().for_each(|record| other.add(record));
    assert!(!other.is_superseded(&empty_last[1]));
    assert_eq!(index.news(record(9, "c")), None);
    assert!(index.news(record(0, "a")).unwrap().time > records[2].time, "a slow clock still dates it last");
}

#[test]
fn a_struct_that_was_restored_in_part_is_saved_anew_by_the_next_rewrite() {
    let (mut saved, mut index) = (record(1, ""), SavedIndex::default());
    saved.values[0].value = json!({"a": 1, "b": 2});
    let restored = saved.with_values(kept(&latest([&saved])[..1]), Timestamp::from_second(2).unwrap());
    [&saved, &restored].into_iter().for_each(|record| index.add(record));

    assert_eq!(Vec::from_iter(latest([&saved, &restored]).iter().map(|leaf| leaf.was_kept)), [true, false]);
    assert!(index.news(saved).is_some());
}

#[test]
fn a_value_is_watched_while_it_is_at_risk_or_lost() {
    let mut index = SavedIndex::default();
    for (second, state, is_watched) in
        [(1, ValueState::AtRisk, true), (2, ValueState::Lost, true), (3, ValueState::Removed, false)]
    {
        let saved = with_state(record(second, "a"), state);
        index.add(&saved);
        assert_eq!(index.watched("u"), Vec::from_iter(is_watched.then_some(saved)));
    }
}

#[test]
fn a_value_at_risk_is_lost_if_it_is_gone_and_no_new_one_equals_it() {
    use ValueState::{Kept, Lost};
    // How many equal values there were, the spec now, and the result.
    for (equal_values, spec, expected) in [
        (0, json!({}), Lost),
        (0, json!({"legacy": "a"}), Kept),
        (0, json!({"legacy": "b"}), Kept),
        (0, json!({"notes": ["a"]}), Kept),
        (1, json!({"note": "a"}), Lost),
    ] {
        let (saved, now) =
            (SavedValue { equal_values, ..record(1, "a").values.remove(0) }, object(json!({"spec": spec})));
        let equal_now = count_values(&now.value).get(&saved.value).copied().unwrap_or(0);
        assert_eq!(new_state(&saved, None, &now, Schema::any(), equal_now), expected, "{spec}");
    }
}

#[test]
fn a_whole_copy_gives_back_only_what_a_rewrite_is_known_to_have_removed() {
    use CopyVerdict::{Edited, Lost, Unclear};
    let saved = json!({"metadata": {"generation": 1}, "spec": {"legacy": 1, "note": "n"}, "status": {"id": 1}});
    let all = json!({"legacy": 1, "note": "n"});
    // What its comment names, the live generation, spec and status, the path that is asked for, and the result.
    for (named, generation, spec, status, wanted, expected) in [
        ("", 1, json!({"note": "n"}), json!({"id": 1}), "", vec![("spec.legacy", Lost)]),
        ("", 2, json!({"note": "n"}), json!({"id": 1}), "", vec![("spec.legacy", Unclear)]),
        ("", 2, json!({"note": "n"}), json!({"id": 1}), "spec.legacy", vec![("spec.legacy", Lost)]),
        ("spec.legacy", 2, json!({}), json!({"id": 2}), "", vec![("spec.legacy", Lost)]),
        ("spec.legacy", 2, json!({"legacy": 2, "note": "m"}), json!({"id": 1}), "", vec![("spec.legacy", Edited)]),
        ("spec.legacy", 1, all, json!({}), "", vec![("status.id", Unclear)]),
    ] {
        let copy = WholeCopy {
            object: object(saved.clone()),
            named: AcceptedLoss::new([named]),
            names_all: !named.is_empty(),
        };
        let live = object(json!({"metadata": {"generation": generation}, "spec": spec, "status": status}));
        let found = copy.differences(&live, None, &AcceptedLoss::new([wanted]));
        let found: Vec<_> = found.iter().map(|(leaf, evidence)| (leaf.at.path(), *evidence)).collect();
        assert_eq!(found, Vec::from_iter(expected.into_iter().map(|(at, why)| (at.to_owned(), why))), "{live:?}");
    }
}

proptest! {
    #![proptest_config(Config { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn whatever_is_pruned_comes_back_whole(spec in values(), new in schemas()) {
        let before = object(json!({"spec": spec}));
        let (view, mut after) = (ObjectView { value: &before.value, schema: Schema::any() }, before.clone());
        new.prune(&mut after.value);
        let found = loss::compare(view, &after.value, Transform::Pruning);
        let values = to_save(view, &after.value, &found, &AcceptedLoss::default());
        let mut parsed = Parsed::default();
        parsed.add_line(SavedObject::new("r", "v0", &before, values, Timestamp::UNIX_EPOCH).line().as_bytes());
        for leaf in latest(&parsed.objects) {
            prop_assert_eq!(leaf.presence(&after, Schema::any()), Presence::Missing);
            leaf.at.set(&mut after.value, leaf.value.clone());
        }
        prop_assert_eq!(after.value, before.value);
    }
}
