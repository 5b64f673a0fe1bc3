//! A CRD whose own account of itself cannot be believed.

use e2e::*;

use crate::fixture::*;

#[test]
fn after_a_trim_by_hand_a_drop_is_blocked_until_prepare_has_made_a_pass() {
    let widgets = Fixture::stale(Plane::shared(), 2);
    widgets.trim_by_hand(&[NEW]);
    Release::of(&widgets, |crd| crd.field(NEW, "extra", json!({"type": "string"}))).check("--strict").passes();
    let release = Release::without(&widgets, OLD);

    release.check("").exits(1).has("blocker", "StoredVersionDropped", &["will accept the release", "unreadable"]);
    release.prepare("--ignore StaleFieldOwners").passes().output.never_says("matches no finding");

    release.install().success();
    assert_whole(&widgets, NEW, 2);
}

#[test]
fn an_edit_annotation_that_cannot_be_read_stops_every_write() {
    let widgets = Fixture::stale(troubled_plane(), 1);
    let release = Release::without(&widgets, OLD);
    let damaged = json!({"metadata": {"annotations": {"storage-migrator.io/edit": r#"{"rescued":["v0"#}}});
    widgets.api().merge_patch(&widgets.crd().path(), &damaged).ok();
    let before = snapshot(&widgets);

    release.check("").exits(1).has("blocker", "UnreadableEdit", &["storage-migrator.io/edit", "spec.versions"]);
    release.prepare(&format!("{ALLOW} --ignore UnreadableEdit")).exits(1).says("nothing was written");
    let rescue = widgets.plane.migrator(&format!("rescue {} {FAST} {ALLOW}", widgets.name));
    rescue.run().exits(1).says("storage-migrator.io/edit");

    assert_eq!(snapshot(&widgets), before);
}
