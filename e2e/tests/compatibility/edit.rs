//! The `storage-migrator.io/edit` annotation of a run of the first release that was killed.

use e2e::*;

const KILLED_PREPARE: &str = include_str!("fixtures/killed-prepare.json");
const KILLED_RESCUE: &str = include_str!("fixtures/killed-rescue.json");

/// Gives the live CRD the fixture's versions, annotations and field owners.
fn leave_as(fixture: &str, widgets: &Widgets) {
    let left: Value = serde_json::from_str(fixture).unwrap();
    let patch = |patch: Value| widgets.api().merge_patch(&widgets.crd().path(), &patch).ok();
    patch(json!({"metadata": {"annotations": left["metadata"]["annotations"]},
        "spec": {"versions": left["spec"]["versions"]}}));
    Crd(patch(json!({"metadata": {"managedFields": left["metadata"]["managedFields"]}})))
        .wait_until_in_effect(widgets.api());
}

/// Runs the `prepare` again that was killed on its way back to [`OLD`]. Returns the release too.
fn prepare_again(widgets: &Widgets) -> (Output, Crd) {
    let release = widgets.crd().store(OLD).remove(NEW).clone();
    let prepare = widgets.plane.migrator(&format!("prepare {FAST} --allow-crd-changes -o json -f -"));
    (prepare.stdin(release.0.to_string()).run(), release)
}

#[track_caller]
fn assert_no_open_edit(widgets: &Widgets) {
    assert_eq!(widgets.live_crd()["metadata"]["annotations"]["storage-migrator.io/edit"], Value::Null);
}

#[test]
fn prepare_finishes_and_hands_the_versions_back_to_the_installer() {
    let widgets = Widgets::install(Plane::shared());
    widgets.store(NEW);
    widgets.create(2);
    leave_as(KILLED_PREPARE, &widgets);

    let (output, release) = prepare_again(&widgets);

    output.success();
    assert_no_open_edit(&widgets);
    assert_eq!((widgets.encoded_at(OLD), widgets.stored_versions()), (2, vec![OLD.to_owned()]));
    widgets.api().apply(&release.path(), "installer", &release.0).ok();
}

#[test]
fn a_refused_prepare_moves_storage_back_to_where_it_was() {
    let webhook = Webhook::conversion(|object, version| {
        if version == OLD {
            object["spec"].as_object_mut().unwrap().remove("color");
        }
        Ok(())
    });
    let widgets = Widgets::install_with(Plane::shared(), |crd| crd.store(NEW).convert_with(&webhook));
    widgets.create(2);
    let (spec, records) = (widgets.live_crd()["spec"].take(), widgets.records());
    leave_as(KILLED_PREPARE, &widgets);

    prepare_again(&widgets).0.exits(1).says("DataLoss");

    assert_no_open_edit(&widgets);
    assert_eq!((widgets.live_crd()["spec"].take(), widgets.records()), (spec, records));
}

#[test]
fn rescue_finishes_and_removes_the_version_that_it_added() {
    let widgets = Widgets::stale(Plane::shared(), 2);
    widgets.trim_by_hand(&[NEW]);
    widgets.remove(OLD);
    let spec = widgets.live_crd()["spec"].take();
    leave_as(KILLED_RESCUE, &widgets);

    widgets.plane.migrator(&format!("rescue {} {FAST} --allow-crd-changes", widgets.name)).run().success();

    widgets.assert_migrated(2);
    assert_no_open_edit(&widgets);
    assert_eq!(widgets.live_crd()["spec"], spec);
}
