//! What several stories start from, and how they read a report.

use std::collections::BTreeSet;

use e2e::*;

pub fn string() -> Value {
    json!({"type": "string"})
}

pub fn list_of(fields: &[&str]) -> Value {
    let properties: serde_json::Map<_, _> = fields.iter().map(|field| ((*field).to_owned(), string())).collect();
    json!({"type": "array", "items": {"type": "object", "properties": properties}})
}

/// Widgets with these specs, stored at the old version. `old` edits the CRD before they are created, and `new` as
/// storage moves.
pub fn upgraded(
    old: impl FnOnce(&mut Crd) -> &mut Crd,
    specs: &[Value],
    new: impl FnOnce(&mut Crd) -> &mut Crd,
) -> Widgets {
    let widgets = Widgets::install_with(Plane::shared(), old);
    widgets.create_with(specs.len(), |index| specs[index].clone());
    widgets.edit(|crd| new(crd.store(NEW)));
    assert_eq!(widgets.encoded_at(OLD), specs.len());
    widgets
}

/// The value that [`narrowed`] Widgets stand to lose.
pub const PRECIOUS: &str = "precious-7f3a9c";

/// The new version lacks `spec.legacy`, which `w1` has, and `spec.items[].legacy`, which `w2` has. `w0` has neither.
pub fn narrowed() -> Widgets {
    upgraded(
        |crd| crd.field(OLD, "legacy", string()).field(OLD, "items", list_of(&["name", "legacy"])),
        &[
            json!({"size": 1, "items": [{"name": "a"}]}),
            json!({"size": 2, "legacy": PRECIOUS}),
            json!({"size": 3, "items": [{"name": "a"}, {"name": "b", "legacy": PRECIOUS}]}),
        ],
        |crd| crd.field(NEW, "items", list_of(&["name"])),
    )
}

/// A conversion webhook that edits `spec` on the way to the new version.
pub fn converting(edit: impl Fn(&mut Value) + Send + Sync + 'static) -> Webhook {
    Webhook::conversion(move |object, version| {
        if let Some(spec) = object.get_mut("spec").filter(|_| version == NEW) {
            edit(spec);
        }
        Ok(())
    })
}

/// The same, but it fails on the way back.
pub fn one_way(edit: impl Fn(&mut Value) + Send + Sync + 'static) -> Webhook {
    Webhook::conversion(move |object, version| {
        if version == OLD {
            return Err("there is no way back".to_owned());
        }
        object.get_mut("spec").into_iter().for_each(&edit);
        Ok(())
    })
}

pub fn take(object: &mut Value, field: &str) -> Option<Value> {
    object.as_object_mut()?.remove(field)
}

/// The failures of a report, as `name reason`, sorted.
pub fn failures(report: &Value) -> Vec<String> {
    let line = |failure: &Value| format!("{} {}", text(&failure["name"]), text(&failure["reason"]));
    Vec::from_iter(BTreeSet::from_iter(items(&report["failures"]).iter().map(line)))
}

/// The message of one object's failure.
#[track_caller]
pub fn failure<'a>(report: &'a Value, name: &str) -> &'a str {
    message(report, "failures", "name", name)
}

#[track_caller]
pub fn warning<'a>(report: &'a Value, reason: &str) -> &'a str {
    message(report, "warnings", "reason", reason)
}

#[track_caller]
fn message<'a>(report: &'a Value, list: &str, key: &str, wanted: &str) -> &'a str {
    let Some(entry) = items(&report[list]).iter().find(|entry| entry[key] == wanted) else {
        panic!("no {wanted} among the {list} of {report:#}");
    };
    text(&entry["message"])
}

/// Migrates, and asserts that exactly these Widgets stay as they are in etcd and stop the trim.
#[track_caller]
pub fn migrate_all_but(widgets: &Widgets, flags: &str, left: &[usize]) -> Value {
    let records = || Vec::from_iter(left.iter().map(|index| widgets.record(*index)));
    let before = records();
    let output = widgets.migrate(flags);
    assert!(records() == before, "one of {left:?} was written by {output}");
    assert_eq!(widgets.encoded_at(OLD), left.len(), "{output}");
    assert!(!widgets.is_trimmed(), "{output}");
    output.exits(1).resource()
}

/// Who owns fields of a Widget, as etcd has it.
pub fn managers(widgets: &Widgets, index: usize) -> Vec<String> {
    let object = widgets.record(index).json();
    let mut names: Vec<_> =
        items(&object["metadata"]["managedFields"]).iter().map(|entry| text(&entry["manager"]).to_owned()).collect();
    names.sort();
    names
}

pub fn stored_spec(widgets: &Widgets, index: usize) -> Value {
    widgets.record(index).json()["spec"].take()
}
