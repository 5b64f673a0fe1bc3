//! Values that a release or a rescue must keep, save or speak of.

use e2e::*;

use crate::fixture::*;

#[test]
fn rescue_keeps_a_field_that_the_given_old_schema_lacks() {
    let widgets = Fixture::install(troubled_plane());
    widgets.create(2);
    let too_old = Release::of(&widgets, |crd| crd.without_field(OLD, "color"));
    widgets.store(NEW);
    strand(&widgets);

    too_old.migrator(&format!("rescue {} {FAST} {ALLOW}", widgets.name)).run().success();

    assert_whole(&widgets, NEW, 2);
}

#[test]
fn rescue_does_not_migrate_a_crd_that_can_be_read() {
    let widgets = Fixture::stale(Plane::shared(), 2);
    let before = snapshot(&widgets);

    let output = widgets.plane.migrator(&format!("rescue {} {FAST} {ALLOW}", widgets.name)).run();

    assert!(snapshot(&widgets) == before, "something was written by {output}");
    output.success().says("storage-migrator migrate");
}

#[test]
fn the_backup_holds_a_value_that_the_install_itself_will_prune() {
    let widgets = Fixture::install(Plane::shared());
    widgets.create_with(2, |index| if index == 1 { json!({"note": "keepsake"}) } else { Widgets::spec(index) });
    let (release, files) = (Release::of(&widgets, |crd| crd.without_field(OLD, "note")), Scratch::new());
    let (backup, before) = (files.join("backup"), snapshot(&widgets));

    release.prepare(&format!("--allow-data-loss=spec.note --backup {}", backup.display())).passes();

    let saved = yaml_documents(&std::fs::read_to_string(backup).unwrap());
    let holder = saved.iter().find(|object| object["metadata"]["name"] == "w1").expect("w1 is saved");
    assert_eq!(holder["spec"], json!({"note": "keepsake"}));
    assert_eq!(snapshot(&widgets), before);
}

#[test]
fn a_suggested_command_keeps_the_paths_that_are_already_accepted() {
    let widgets = Fixture::install(Plane::shared());
    widgets.create_with(1, |_| json!({"size": 1, "color": "blue", "note": "old"}));
    widgets.edit(|crd| crd.store(NEW).without_field(NEW, "color").without_field(NEW, "note"));
    let release = Release::without(&widgets, OLD);

    let findings = release.prepare("--allow-data-loss=spec.color").exits(1);

    assert_eq!(widgets.encoded_at(OLD), 1);
    let blocker = findings.all.iter().find(|finding| finding["code"] == "DataLoss" && finding["severity"] == "blocker");
    paste(&release.kubeconfig, text(&blocker.expect("a DataLoss blocker")["fix"])).success();
    widgets.assert_migrated(1);
    assert_eq!(widgets.record(0).json()["spec"], json!({"size": 1}));
}
