//! Releases, and migrations towards them, that would prune values.

use e2e::*;

use crate::fixture::*;

const SECRET: &str = "hunter2";

/// Only Widget 1 has a note.
fn noted(index: usize) -> Value {
    if index == 1 { json!({"size": 2, "note": SECRET}) } else { Widgets::spec(index) }
}

#[test]
fn a_removed_field_is_loss_where_objects_hold_it_and_only_there() {
    let widgets = Fixture::install(Plane::shared());
    widgets.create(3);
    let release = Release::of(&widgets, |crd| crd.without_field(OLD, "note"));
    release.check("--strict").passes();

    widgets.apply(OLD, 1, noted(1)).ok();
    let before = snapshot(&widgets);

    let findings = release.check("").blocked_by(&["DataLoss"]).has("blocker", "DataLoss", &["spec.note", "team-1/w1"]);
    findings.output.never_says("w0").never_says("w2").never_says(SECRET);
    release.prepare(ALLOW).blocked_by(&["DataLoss"]);
    release.prepare("--allow-data-loss=spec.color").blocked_by(&["DataLoss"]);
    assert_eq!(snapshot(&widgets), before);
    release.prepare("--allow-data-loss=spec.note").passes();
    release.install().success();
    wait_until("the note to vanish", || widgets.get(OLD, 1)["spec"] == json!({"size": 2}));
}

#[test]
fn a_migration_that_would_prune_is_foretold_and_writes_nothing_until_accepted() {
    let widgets = Fixture::install(Plane::shared());
    widgets.create_with(3, noted);
    widgets.edit(|crd| crd.store(NEW).without_field(NEW, "note"));
    let (release, before) = (Release::without(&widgets, OLD), snapshot(&widgets));

    release.check("").exits(1).has("blocker", "DataLoss", &["spec.note", "w1"]).output.never_says(SECRET);
    release.prepare("").exits(1).has("blocker", "DataLoss", &["spec.note"]);
    assert_eq!(snapshot(&widgets), before);

    let files = Scratch::new();
    release.prepare(&format!("--allow-data-loss=spec.note --backup {}", files.join("backup").display())).passes();
    release.install().success();
    widgets.assert_migrated(3);
    assert_contains(&std::fs::read_to_string(files.join("backup")).unwrap(), SECRET);
}

#[test]
fn a_preferred_version_that_lacks_a_stored_value_is_loss() {
    let widgets = Fixture::install(Plane::shared());
    widgets.create_with(2, noted);
    let release = Release::of(&widgets, |crd| crd.without_field(NEW, "note"));

    let findings =
        release.check("").blocked_by(&["DataLoss"]).has("blocker", "DataLoss", &["prefers v1,", "spec.note"]);
    release.check("--allow-data-loss=spec.note").passes();

    widgets.edit(|crd| crd.without_field(NEW, "note"));
    release.check("--installed").blocked_by(&["DataLoss"]).output.never_says(SECRET);
    shell(&release.kubeconfig, findings.fix("DataLoss").split('`').nth(1).unwrap()).success().says(SECRET);
    widgets.plane.kubectl(&format!("annotate {} w1 -n team-1 seen=yes", widgets.name)).run().success();
    assert_eq!(widgets.record(1).json()["spec"], json!({"size": 2}));
}

#[test]
fn check_foretells_that_a_zero_and_an_unreadable_status_block_the_migration() {
    let widgets = Fixture::install(Plane::shared());
    widgets.create_with(1, |_| json!({"size": 0}));
    widgets.edit(|crd| crd.store(NEW).without_field(NEW, "size"));
    Release::without(&widgets, OLD).check("").exits(1).has("blocker", "DataLoss", &["spec.size"]);

    widgets.edit(|crd| {
        crd.schema(OLD)["properties"]["status"]["properties"]["cloudId"] = json!({"type": "string"});
        crd.field(NEW, "size", json!({"type": "integer"})).unserve(OLD)
    });
    let release = Release::without(&widgets, OLD);

    release.check("").exits(1).has("blocker", "DataLoss", &["status.cloudId", "not served"]);
    widgets.migrate("").exits(1).says("status.cloudId");
    release.prepare("--allow-data-loss=status.cloudId").passes();
}

/// Both schemas have `note`, so only the webhook knows that it drops it on the way back.
fn lossy_webhook() -> Webhook {
    Webhook::conversion(|object, version| {
        if version == OLD {
            object["spec"].as_object_mut().unwrap().remove("note");
        }
        Ok(())
    })
}

#[test]
fn a_rollback_through_a_webhook_that_may_hide_a_value_is_unknown_and_then_undone() {
    let webhook = Webhook::conversion(|object, version| {
        if version == OLD && object["spec"].as_object_mut().unwrap().remove("note").is_some() {
            object["metadata"]["annotations"]["converted"] = "yes".into();
        }
        Ok(())
    });
    let widgets = Fixture::install_with(troubled_plane(), |crd| crd.store(NEW).convert_with(&webhook));
    widgets.create_with(4, noted);
    let release = Release::of(&widgets, |crd| crd.store(OLD).remove(NEW));
    let (spec, records) = (widgets.live_crd()["spec"].take(), widgets.records());

    release.check("").exits(1).has("unknown", "DataLoss", &["webhook"]);
    release.prepare(ALLOW).exits(1).says("spec.note").says("move storage back").output.never_says(SECRET);

    assert_eq!(widgets.live_crd()["spec"], spec);
    assert_eq!(widgets.records(), records);
    assert_no_open_edit(&widgets);
    // The installer still owns the versions.
    Release::of(&widgets, |crd| crd.add("v2")).install().success();
}

#[test]
fn check_sees_what_a_webhook_drops_before_storage_moves() {
    let webhook = lossy_webhook();
    let widgets = Fixture::install_with(troubled_plane(), |crd| crd.store(NEW).convert_with(&webhook));
    widgets.create_with(4, noted);

    Release::of(&widgets, |crd| crd.store(OLD).remove(NEW)).check("").exits(1).has(
        "blocker",
        "DataLoss",
        &["spec.note"],
    );
}

#[test]
fn a_rollback_through_a_webhook_that_loses_nothing_goes_through() {
    let webhook = lossy_webhook();
    let widgets = Fixture::install_with(troubled_plane(), |crd| crd.store(NEW).convert_with(&webhook));
    widgets.create(3);
    let release = Release::of(&widgets, |crd| crd.store(OLD).remove(NEW));

    release.prepare(ALLOW).passes();

    release.install().success();
    assert_whole(&widgets, OLD, 3);
}

#[test]
fn a_field_that_a_webhook_renames_is_not_loss() {
    let webhook = Webhook::renaming("color", "paint");
    let widgets = Fixture::install(troubled_plane());
    widgets.create(2);
    let paint = json!({"type": "string"});
    widgets.edit(|crd| crd.store(NEW).without_field(NEW, "color").field(NEW, "paint", paint).convert_with(&webhook));
    let release = Release::without(&widgets, OLD);

    let findings = release.check("").exits(1);
    assert!(!findings.codes("blocker").contains(&"DataLoss"), "{}", findings.output);
    release.prepare("").passes();

    release.install().success();
    widgets.assert_migrated(2);
    assert_eq!(widgets.record(0).json()["spec"], json!({"size": 1, "paint": "blue"}));
}

#[test]
fn a_release_that_drops_only_the_webhook_is_prepared_by_migrating_while_it_runs() {
    let webhook = Webhook::renaming("color", "paint");
    let widgets = Fixture::install(troubled_plane());
    widgets.create(2);
    let paint = json!({"type": "string"});
    widgets.edit(|crd| crd.store(NEW).without_field(NEW, "color").field(NEW, "paint", paint).convert_with(&webhook));
    let release = Release::of(&widgets, |crd| crd.set("/spec", "conversion", json!({"strategy": "None"})));

    release.check("").exits(1).output.never_says("--allow-data-loss");
    release.prepare("").passes();

    release.install().success();
    widgets.assert_migrated(2);
    assert_eq!(widgets.record(0).json()["spec"], json!({"size": 1, "paint": "blue"}));
}
