//! Rollbacks that cannot go straight through leave no edit behind.

use e2e::*;

use crate::fixture::*;

fn warns_of_an_edit(widgets: &Widgets) -> bool {
    let report = widgets.plane.migrator(&format!("status {} -o json", widgets.name)).run().success().resource();
    items(&report["warnings"]).iter().any(|warning| warning["reason"] == "UnfinishedEdit")
}

#[test]
fn an_interrupted_one_shows_in_status_and_is_finished_without_leave() {
    let (widgets, release) = rollback(Plane::shared(), 2);
    let prepare = |through: &Kubeconfig| through.migrator(&format!("prepare {FAST} {ALLOW} -f")).arg(&release.path);
    assert!(kill_after(&widgets.plane, 1, prepare));
    assert!(warns_of_an_edit(&widgets));

    release.prepare("").passes();

    assert_whole(&widgets, OLD, 2);
    assert!(!warns_of_an_edit(&widgets));
    release.install().success();
}

#[test]
fn one_from_an_unserved_storage_version_to_a_narrower_one_edits_nothing() {
    let widgets = Fixture::install_with(Plane::shared(), |crd| crd.store(NEW).without_field(OLD, "color"));
    widgets.create(2);
    widgets.edit(|crd| crd.unserve(NEW));
    let (release, before) = (Release::of(&widgets, |crd| crd.store(OLD).remove(NEW)), snapshot(&widgets));

    let findings = release.prepare(ALLOW);

    assert!(snapshot(&widgets) == before, "something was written by {}", findings.output);
    findings.exits(1).says("DataLoss").says("spec.color");
}

#[test]
fn one_whose_writes_are_denied_is_moved_back() {
    let (widgets, release) = rollback(Plane::shared(), 2);
    let _denial = widgets.deny(1);
    let (spec, records) = (widgets.live_crd()["spec"].take(), widgets.records());

    release.prepare(ALLOW).exits(1).says("frozen by policy");

    assert_eq!(widgets.live_crd()["spec"], spec);
    assert_eq!(widgets.records(), records);
    assert_no_open_edit(&widgets);
}

#[test]
fn no_move_is_tried_for_a_release_whose_webhook_has_no_service_and_the_guard_lets_that_be() {
    let (widgets, _) = rollback(troubled_plane(), 1);
    let guard = Guard::start(&widgets.plane, "");
    guard.cover(&widgets.crd());
    let client = json!({"service": {"namespace": "default", "name": unique("absent")}});
    let conversion =
        json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client}});
    let release = Release::of(&widgets, |crd| {
        crd.store(OLD).remove(NEW).add("v2").set("/spec", "conversion", conversion.clone())
    });
    let proxy = Proxy::start(&widgets.plane);

    let prepare = proxy.kubeconfig().migrator(&format!("prepare -o json {FAST} {ALLOW} --prune -f")).arg(&release.path);

    Findings::of(prepare).exits(1).says("cannot remove ConversionUnavailable");
    assert_eq!(proxy.count(is_change), 0);
    widgets.edit(|crd| crd.set("/spec", "conversion", conversion));
    // Nor does it refuse a later change that it would need the webhook to judge.
    widgets.edit(|crd| crd.without_field(OLD, "note"));
    assert_eq!(guard.decisions("denied"), 0);
}
