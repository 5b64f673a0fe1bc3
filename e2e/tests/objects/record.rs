//! What a migration remembers on the CRD, and the states in which `storedVersions` is not to be believed.

use e2e::*;

use crate::fixtures::*;

const OURS: &str = "StorageMigratorRecord";

fn conditions(widgets: &Widgets) -> Vec<Value> {
    items(&widgets.live_crd()["status"]["conditions"]).to_vec()
}

fn record(widgets: &Widgets) -> Value {
    let ours = conditions(widgets).into_iter().find(|condition| condition["type"] == OURS);
    ours.map_or(Value::Null, |condition| serde_json::from_str(text(&condition["message"])).unwrap())
}

fn set_condition(widgets: &Widgets, kind: &str, status: &str, reason: &str) {
    let mut all = conditions(widgets);
    all.retain(|condition| condition["type"] != kind);
    all.push(json!({"type": kind, "status": status, "reason": reason, "message": "{",
        "lastTransitionTime": "2024-01-01T00:00:00Z"}));
    widgets
        .api()
        .merge_patch(&format!("{}/status", widgets.crd().path()), &json!({"status": {"conditions": all}}))
        .ok();
}

fn status(widgets: &Widgets) -> Value {
    widgets.plane.migrator(&format!("status {} -o json", widgets.name)).run().success().resource()
}

#[test]
fn the_trim_records_the_pass_and_its_writers_and_keeps_other_conditions() {
    let widgets = Widgets::stale(Plane::shared(), 1);
    set_condition(&widgets, OURS, "True", "Unreadable");
    let (before, written) =
        (widgets.live_crd(), widgets.record(0).json()["metadata"]["managedFields"][0]["time"].take());
    widgets.migrate("--dry-run").success();
    assert_eq!(widgets.live_crd(), before);

    widgets.migrate("").success();

    let (after, remembered) = (widgets.live_crd(), record(&widgets));
    assert_eq!(remembered["writers"], json!({OLD: {OWNER: written}}));
    assert_eq!(
        (&remembered["lastPass"]["storageVersion"], &remembered["ownersChecked"]),
        (&json!(NEW), &json!([NEW, OLD]))
    );
    let others =
        |crd: &Value| Vec::from_iter(items(&crd["status"]["conditions"]).iter().filter(|c| c["type"] != OURS).cloned());
    assert_eq!(
        (others(&after), &after["metadata"]["generation"]),
        (others(&before), &before["metadata"]["generation"])
    );

    widgets.migrate("").success();
    assert_eq!(widgets.live_crd(), after, "a pass that learns nothing writes nothing");
    widgets.edit(|crd| crd.unserve(OLD));
    assert_eq!(record(&widgets), remembered, "an install keeps it");
}

#[test]
fn a_blocked_pass_records_only_the_writers() {
    let widgets = narrowed();

    migrate_all_but(&widgets, "", &[1, 2]);

    let remembered = record(&widgets);
    assert!(remembered["writers"][OLD][OWNER].is_string(), "{remembered}");
    assert!(remembered["lastPass"].is_null() && remembered["ownersChecked"].is_null(), "{remembered}");
}

#[test]
fn a_clean_pass_with_no_trim_is_recorded_too() {
    let widgets = Widgets::install(Plane::shared());
    widgets.migrate("--dry-run").success();
    assert_eq!(record(&widgets), Value::Null);

    widgets.migrate("").success();

    assert_eq!(record(&widgets)["ownersChecked"], json!([OLD]));
}

#[test]
fn a_trim_by_the_other_migrator_is_not_believed_if_it_failed() {
    let widgets = Widgets::install(Plane::shared());
    widgets.create(3);
    // With no owner's label to give it away, only a full pass finds it.
    widgets.api().merge_patch(&widgets.path(OLD, 0), &json!({"metadata": {"managedFields": [{}]}})).ok();
    widgets.store(NEW);
    set_condition(&widgets, "StorageMigrating", "True", "MigrationRunning");
    warning(&status(&widgets), "OtherMigratorRunning");
    warning(&widgets.migrate("--dry-run").success().resource(), "OtherMigratorRunning");

    widgets.trim_by_hand(&[NEW]);
    set_condition(&widgets, "StorageMigrating", "False", "MigrationFailed");
    assert_eq!(status(&widgets)["reason"], "NeedsMigration");

    widgets.migrate("").success();

    widgets.assert_migrated(3);
    assert_eq!(status(&widgets)["phase"], "Current");
}

#[test]
fn a_trim_by_another_client_is_unverified_until_a_pass_of_ours() {
    let widgets = Widgets::stale(Plane::shared(), 3);
    widgets.trim_by_hand(&[NEW]);
    // An install leaves the trace of the trim in place.
    widgets.edit(|crd| crd.field(NEW, "extra", string()));
    let live = widgets.live_crd();
    widgets
        .api()
        .put(
            &widgets.crd().path(),
            &json!({"apiVersion": live["apiVersion"], "kind": live["kind"], "spec": live["spec"],
        "metadata": {"name": widgets.name, "resourceVersion": live["metadata"]["resourceVersion"]}}),
        )
        .ok();
    let before = status(&widgets);
    assert_eq!((&before["phase"], &before["reason"]), (&json!("Pending"), &json!("TrimUnverified")));

    widgets.migrate("").success();

    widgets.assert_migrated(3);
    widgets.edit(|crd| crd.field(NEW, "more", string()));
    widgets.edit(|crd| crd.unserve(OLD));
    assert_eq!(status(&widgets)["phase"], "Current");
}

#[test]
fn so_is_a_clean_list_while_the_other_migrator_runs() {
    let widgets = Widgets::stale(Plane::shared(), 3);
    let trim = json!({"status": {"storedVersions": [NEW]}});
    widgets.api().merge_patch(&format!("{}/status?fieldManager=storage-migrator", widgets.crd().path()), &trim).ok();
    set_condition(&widgets, "StorageMigrating", "True", "MigrationRunning");
    assert_eq!(status(&widgets)["reason"], "TrimUnverified");

    widgets.migrate("").success();

    widgets.assert_migrated(3);
    assert_eq!(status(&widgets)["phase"], "Current");
}

#[test]
fn an_edit_annotation_that_is_not_json_blocks() {
    let widgets = Widgets::stale(Plane::shared(), 1);
    widgets.edit(|crd| crd.annotate("storage-migrator.io/edit", r#"{"rescued": ["v1al"#));

    let report = migrate_all_but(&widgets, "", &[0]);

    assert_eq!((&report["reason"], &status(&widgets)["reason"]), (&json!("UnfinishedEdit"), &json!("UnfinishedEdit")));
    assert_contains(text(&report["message"]), "kubectl get crd");
}

#[test]
fn after_a_killed_rescue_only_rescue_goes_on() {
    let widgets = upgraded(|crd| crd.field(OLD, "legacy", string()), &[json!({"legacy": PRECIOUS})], |crd| crd);
    widgets.trim_by_hand(&[NEW]);
    let edit =
        json!({"metadata": {"annotations": {"storage-migrator.io/edit": json!({"rescued": [OLD]}).to_string()}}});
    widgets.api().merge_patch(&widgets.crd().path(), &edit).ok();
    let before = widgets.records();

    let report = widgets.migrate(&format!("--retire {OLD} --allow-data-loss")).exits(1).resource();

    assert_eq!(widgets.records(), before);
    assert_eq!((&report["reason"], &status(&widgets)["reason"]), (&json!("UnfinishedEdit"), &json!("UnfinishedEdit")));
    let rescue = format!("rescue {} --allow-crd-changes --allow-data-loss {FAST}", widgets.name);
    widgets.plane.migrator(&rescue).run().success();
    widgets.assert_migrated(1);
}
