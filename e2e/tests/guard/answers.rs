//! What it answers, and what it does beside.

use e2e::*;

use crate::{ACCEPT, annotate, drop_color, events, guarded, refusal, warnings};

#[test]
fn a_crd_with_objects_is_deleted_only_once_it_says_so() {
    let (guard, widgets) = guarded("");
    let empty = Widgets::install(Plane::shared());
    guard.cover(&empty.crd());
    assert_eq!(warnings(empty.api().delete(&empty.crd().path())), "");

    let collection =
        format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions?labelSelector=guarded-by={}", guard.name);
    for path in [widgets.crd().path(), collection] {
        assert_contains(&refusal(widgets.api().delete(&path)), "would delete its 3 objects");
    }
    assert_contains(
        &refusal(widgets.api().delete(&widgets.crd().path())),
        &format!("get widgets.{OLD}.{} -A", widgets.group),
    );
    assert_eq!(widgets.records().len(), 3);
    annotate(&widgets, "storage-migrator.io/allow-deletion", "true");
    assert_eq!(warnings(widgets.api().delete(&widgets.crd().path())), "");
}

#[test]
fn a_dry_run_gets_the_same_answer_and_leaves_no_trace() {
    let (guard, widgets) = guarded("");
    let dry_run = |crd: &Crd| widgets.api().apply(&format!("{}?dryRun=All", crd.path()), "installer", &crd.0);
    let foretold = refusal(dry_run(drop_color(&mut widgets.crd())));
    assert_contains(&warnings(dry_run(drop_color(&mut widgets.crd()).annotate(ACCEPT, "spec.color"))), "as accepted");
    assert_eq!((guard.decisions("denied"), guard.decisions("warned"), guard.saved_values().len()), (0, 0, 0));

    assert_eq!(refusal(widgets.try_edit(drop_color)), foretold);
    wait_until("the event", || !events(&widgets).is_empty());
    let [event] = &events(&widgets)[..] else { panic!("expected one event") };
    assert_eq!((text(&event["reason"]), guard.decisions("denied")), ("ChangeRefused", 1));
    assert_contains(text(&event["note"]), "team-0/w0");
    assert!(!foretold.contains("w0") && !foretold.contains("blue") && guard.saved_values().is_empty());
}

/// Lets the operator write each Widget, puts the first schema back, and restores.
fn assert_restorable(guard: &Guard, widgets: &Widgets, first: &Crd, pointer: &str) {
    let value = |index| widgets.record(index).json().pointer(pointer).cloned();
    let before = value(0).expect("the value is there");
    wait_until("a write to prune the value", || {
        widgets.api().merge_patch(&widgets.path(OLD, 0), &json!({"metadata": {"labels": {"write": unique("w")}}})).ok();
        value(0).is_none()
    });
    first.apply(widgets.api()).ok();
    let restore = format!("restore {} --save-namespace {}", widgets.name, guard.name);
    wait_until("the restore", || widgets.plane.migrator(&restore).run().code == Some(0));
    assert_eq!(value(0), Some(before));
}

#[test]
fn an_accepted_loss_is_saved_first() {
    let (guard, widgets) = guarded("");
    let first = widgets.crd();
    refusal(widgets.try_edit(|crd| drop_color(crd).annotate(ACCEPT, "*")));
    let said = warnings(widgets.try_edit(|crd| drop_color(crd).annotate(ACCEPT, "spec.note, spec.color")));
    assert_contains(&said, &format!("restore {} --save-namespace {}", widgets.name, guard.name));
    assert_restorable(&guard, &widgets, &first, "/spec/color");
}

#[test]
fn a_field_of_status_may_go_and_is_saved_first() {
    let (guard, widgets) = guarded("");
    let first = widgets.crd();
    widgets.set_status(OLD, 0, json!({"phase": "Ready"}));
    let status = "/spec/versions/0/schema/openAPIV3Schema/properties/status";
    assert_contains(
        &warnings(widgets.try_edit(|crd| crd.set(status, "properties", json!({})))),
        "will lose status.phase",
    );
    assert_restorable(&guard, &widgets, &first, "/status/phase");
}

#[test]
fn in_warn_mode_a_loss_goes_through_and_is_saved_first() {
    let (guard, widgets) = guarded("--guard warn");
    let first = widgets.crd();
    assert_contains(&warnings(widgets.try_edit(drop_color)), "would refuse to change");
    assert_eq!((guard.decisions("warned"), guard.decisions("denied")), (1, 0));
    assert_restorable(&guard, &widgets, &first, "/spec/color");
}

#[test]
fn one_annotation_overrides_every_refusal() {
    let (_guard, widgets) = guarded("");
    assert_contains(
        &warnings(widgets.try_edit(|crd| drop_color(crd).annotate("storage-migrator.io/guard", "warn"))),
        "spec.color",
    );
    assert_contains(&warnings(widgets.api().delete(&widgets.crd().path())), "would refuse to delete");
}

#[test]
fn a_harmless_change_is_silent_and_reads_objects_only_if_the_schemas_leave_a_doubt() {
    let (plane, widgets) = (Plane::shared(), Widgets::install(Plane::shared()));
    let proxy = Proxy::start(plane);
    let guard = Guard::start_with(plane, proxy.kubeconfig(), 10, &format!("--no-auto --api-groups {}", widgets.group));
    widgets.create(3);
    guard.cover(&widgets.crd());
    let reads = || proxy.count(|request| request.path().starts_with(&format!("/apis/{}/", widgets.group)));

    assert_eq!(warnings(widgets.try_edit(|crd| crd)), "");
    assert_eq!(warnings(widgets.try_edit(|crd| crd.field(OLD, "shape", json!({"type": "string"})))), "");
    assert_eq!(warnings(widgets.try_edit(|crd| crd.store(NEW).field(NEW, "shape", json!({"type": "string"})))), "");
    assert_eq!(reads(), 0);
    refusal(widgets.api().delete(&widgets.crd().path()));
    assert_eq!(reads(), 1);
    assert_eq!(warnings(widgets.try_edit(|crd| crd.without_field(OLD, "note").without_field(NEW, "note"))), "");

    let foreign = Widgets::install(plane);
    foreign.create(1);
    guard.cover(&foreign.crd());
    assert_contains(&warnings(foreign.try_edit(drop_color)), "could not look");
}

#[test]
fn a_version_whose_trim_is_unverified_can_go_once_the_pass_that_the_refusal_starts_is_done() {
    let plane = &Plane::start();
    let widgets = Widgets::stale(plane, 3);
    widgets.trim_by_hand(&[NEW]);
    let guard = Guard::start(plane, "--soak 1h");
    guard.cover(&widgets.crd());
    let request = format!("/apis/storage-migrator.io/v1alpha1/storagemigrations/{}", widgets.name);
    wait_until("the soak", || plane.api().get(&request).text().contains("Soaking"));

    assert_contains(&refusal(widgets.try_edit(|crd| crd.remove(OLD))), "Try again in 1 minute");
    wait_until("the pass", || plane.api().get(&request).text().contains("Migrated"));
    assert_contains(&warnings(widgets.try_edit(|crd| crd.remove(OLD))), "storage-migrator check");
    widgets.assert_migrated(3);
}

#[test]
fn an_automatic_migration_accepts_the_loss_that_the_crd_accepts() {
    let plane = &Plane::start();
    let widgets = Widgets::install(plane);
    widgets.create(3);
    widgets.edit(|crd| crd.store(NEW).without_field(NEW, "color"));
    let guard = Guard::start(plane, "--soak 0s");
    let request = format!("/apis/storage-migrator.io/v1alpha1/storagemigrations/{}", widgets.name);
    wait_until("the block", || plane.api().get(&request).text().contains(ACCEPT));
    annotate(&widgets, ACCEPT, "spec.color");
    widgets.wait_for_trim();
    assert!(!guard.saved_values().is_empty());
}
