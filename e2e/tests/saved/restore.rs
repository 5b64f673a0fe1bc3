//! What `restore` puts back, and what it leaves.

use std::fs;

use e2e::*;

use crate::fixture::*;

fn edit_spec(widgets: &Widgets, index: usize, spec: Value) {
    widgets.api().merge_patch(&widgets.path(OLD, index), &json!({"spec": spec})).ok();
}

/// Loses `spec.legacy` of four Widgets and rolls back. Then `w0` gets another edit, `w1` a new value, `w2` is deleted, and
/// `w3` is made anew.
fn lose_and_edit(user: &User, flags: &str) -> Widgets {
    let widgets = with_legacy(Plane::shared(), 4);
    user.migrate(&widgets, &format!("--allow-data-loss=spec.legacy {flags}")).success();
    widgets.store(OLD);
    // A backup of the first releases tells an object from its successor only by the second of its creation.
    std::thread::sleep(std::time::Duration::from_secs(1));
    edit_spec(&widgets, 0, json!({"size": 9, "note": null}));
    edit_spec(&widgets, 1, json!({"legacy": "later"}));
    (2..4).for_each(|index| drop(widgets.api().delete(&widgets.path(OLD, index)).ok()));
    widgets.apply(OLD, 3, json!({"size": 3})).ok();
    widgets
}

#[track_caller]
fn assert_only_w0_is_restored(widgets: &Widgets, restore: Output) {
    assert_eq!(outcomes(&restore.exits(1)), ["w0 Restored", "w1 Edited", "w2 Deleted", "w3 Deleted"]);
    let specs = Vec::from_iter(widgets.records().iter().map(|record| record.json()["spec"].take()));
    let expected = [
        json!({"size": 9, "legacy": PRECIOUS}),
        json!({"size": 3}),
        json!({"size": 1, "note": "n", "legacy": "later"}),
    ];
    assert_eq!(specs, expected);
}

#[test]
fn it_overwrites_no_later_edit_and_brings_back_no_object() {
    let user = User::of(Plane::shared());
    let widgets = lose_and_edit(&user, "");
    assert_only_w0_is_restored(&widgets, user.restore(&widgets, "-o json"));
    // We own nothing afterwards, so the installer meets no conflict.
    widgets.apply(OLD, 0, json!({"legacy": "other"})).ok();
}

#[test]
fn nor_does_it_from_a_backup() {
    let user = User::of(Plane::shared());
    let file = user.state.join("backup.yaml");
    let widgets = lose_and_edit(&user, &format!("--backup {}", file.display()));
    assert_only_w0_is_restored(&widgets, user.restore(&widgets, &format!("-o json --from {}", file.display())));
    assert!(user.files().is_empty());
}

#[test]
fn nor_from_a_backup_that_does_not_list_its_values() {
    let user = User::of(Plane::shared());
    let file = user.state.join("backup.yaml");
    let widgets = lose_and_edit(&user, &format!("--backup {}", file.display()));
    let whole = fs::read_to_string(&file).unwrap();
    let older: String = whole.split_inclusive('\n').filter(|line| !line.starts_with("# Values")).collect();
    fs::write(&file, format!("\n---\n# Saved at 2026-01-01T00:00:00Z\napiVersion: 'torn{older}")).unwrap();

    let restore = user.restore(&widgets, &format!("-o json --from {}", file.display())).says("1 incomplete record");

    assert_only_w0_is_restored(&widgets, restore);
}

#[test]
fn a_torn_line_hides_nothing_that_a_later_run_saves() {
    let (widgets, user) = (with_legacy(Plane::shared(), 2), User::of(Plane::shared()));
    user.migrate(&widgets, "").exits(1);
    fs::write(&user.files()[0], &user.saved()[..60]).unwrap();
    user.migrate(&widgets, "--allow-data-loss").success();
    widgets.store(OLD);

    let only_w1 = user.restore(&widgets, "-o json -n team-1 --path spec.legacy").success().says("1 incomplete record");

    assert_eq!(outcomes(&only_w1), ["w1 Restored"]);
    assert_eq!([0, 1].map(|index| stored(&widgets, index)["spec"]["legacy"].take()), [Value::Null, json!(PRECIOUS)]);
}

#[test]
fn its_own_write_loses_no_value_that_only_the_new_version_has() {
    let (widgets, user) = (with_legacy(Plane::shared(), 2), User::of(Plane::shared()));
    widgets.edit(|crd| crd.field(NEW, "extra", string()).field(NEW, "tier", json!({"type": "string", "default": "a"})));
    user.migrate(&widgets, "--allow-data-loss").success();
    wait_until("the new field", || widgets.apply(NEW, 1, json!({"extra": "new"})).is_ok());
    widgets.store(OLD);

    let restore = user.restore(&widgets, "-o json").exits(1).says("--allow-data-loss=spec.extra");

    assert_eq!(outcomes(&restore), ["w0 Restored", "w1 DataLoss"]);
    assert_eq!(stored(&widgets, 1)["spec"]["extra"], "new");
    assert_eq!(stored(&widgets, 0)["metadata"]["managedFields"][0]["manager"], OWNER);
}

#[test]
fn a_field_that_the_new_version_gains_takes_the_value_with_no_rollback() {
    let (widgets, user) = (with_legacy(Plane::shared(), 1), User::of(Plane::shared()));
    user.migrate(&widgets, "--allow-data-loss").success();
    widgets.edit(|crd| crd.remove(OLD).field(NEW, "legacy", string()));

    user.restore(&widgets, "").success();

    assert_eq!(stored(&widgets, 0)["spec"]["legacy"], PRECIOUS);
}

#[test]
fn behind_a_webhook_a_value_goes_back_once_the_webhook_keeps_it() {
    let lossy = Webhook::conversion(|object, _| {
        object["spec"].as_object_mut().unwrap().remove("legacy");
        Ok(())
    });
    let (widgets, user) = (with_legacy(Plane::shared(), 1), User::of(Plane::shared()));
    widgets.edit(|crd| crd.field(NEW, "modern", string()).convert_with(&lossy));
    wait_until("the webhook", || widgets.list(NEW).len() == 1 && lossy.calls() > 0);
    user.migrate(&widgets, "--allow-data-loss").success();
    assert_eq!(outcomes(&user.restore(&widgets, "-o json").exits(1)), ["w0 NotKept"]);

    let mended = Webhook::renaming("legacy", "modern");
    widgets.edit(|crd| crd.convert_with(&mended));

    user.restore(&widgets, "").success();
    assert_eq!(stored(&widgets, 0)["spec"]["modern"], PRECIOUS);
}

#[test]
fn it_fills_an_empty_status_field_but_does_not_undo_a_removal_after_it() {
    let (widgets, user) = (with_cloud_ids(Plane::shared(), 1), User::of(Plane::shared()));
    widgets.store(NEW);
    user.migrate(&widgets, "").success();
    widgets.store(OLD);
    let set = |id: Value| {
        widgets.api().merge_patch(&format!("{}/status", widgets.path(OLD, 0)), &json!({"status": {"cloudId": id}})).ok()
    };

    set(json!(""));
    assert_eq!(outcomes(&user.restore(&widgets, "-o json").success()), ["w0 Restored"]);
    set(Value::Null);
    assert_eq!(outcomes(&user.restore(&widgets, "-o json").exits(1)), ["w0 Unclear"]);
    assert_eq!(stored(&widgets, 0)["status"]["cloudId"], Value::Null);

    user.restore(&widgets, "--path status.cloudId").success();
    assert_eq!(stored(&widgets, 0)["status"]["cloudId"], cloud_id(0));
}

#[test]
fn a_mistyped_filter_or_place_is_no_success() {
    let (widgets, user) = (with_legacy(Plane::shared(), 1), User::of(Plane::shared()));
    user.restore(&widgets, "").success().says("no saved value");
    user.migrate(&widgets, "--allow-data-loss").success();
    let of_another = user.state.write("other", user.saved().replace(&widgets.name, "others.example.com"));

    user.restore(&widgets, "--name typo").exits(2).says("--name");
    user.restore(&widgets, "--save-namespace typo").exits(2).says("does not exist");
    user.restore(&widgets, &format!("--from {}", of_another.display())).exits(2).says("another resource");
}
