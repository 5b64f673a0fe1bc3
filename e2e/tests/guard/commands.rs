//! Our own commands, in a cluster that is guarded.

use e2e::*;

use crate::{drop_color, guarded, refusal};

fn run(widgets: &Widgets, command: &str, release: &Crd) -> Output {
    widgets.plane.migrator(&format!("{command} --method server -f -")).stdin(release.0.to_string()).run()
}

#[test]
fn check_reports_a_loss_once_and_prepare_gets_an_accepted_one_past_the_guard() {
    let (_guard, widgets) = guarded("");
    let release = drop_color(&mut widgets.crd()).clone();
    run(&widgets, "check", &release).exits(1).says("DataLoss").never_says("ApplyRejected");
    run(&widgets, "check --allow-data-loss=spec", &release).success().says("the guard refuses this");
    refusal(release.apply(widgets.api()));

    run(&widgets, &format!("prepare {FAST} --yes --allow-data-loss=spec"), &release)
        .success()
        .never_says("guard refuses");
    assert_eq!(widgets.live_crd()["metadata"]["annotations"][crate::ACCEPT], "spec.color");
    run(&widgets, "check", &release).success();
    release.apply(widgets.api()).ok();
}

#[test]
fn another_webhooks_denial_does_not_hide_behind_the_guards() {
    let (guard, widgets) = guarded("");
    let rule = Rule::new("apiextensions.k8s.io", "customresourcedefinitions")
        .set("objectSelector", json!({"matchLabels": {"guarded-by": guard.name}}));
    let _policy = Admission::validating(widgets.api(), rule, |_: &Review| {
        std::thread::sleep(std::time::Duration::from_millis(500));
        Verdict::Deny("frozen by policy".into())
    });
    run(&widgets, "check", drop_color(&mut widgets.crd())).exits(1).says("DataLoss").says("frozen by policy");
}

#[test]
fn prepare_moves_storage_with_an_accepted_loss_through_the_guard() {
    let (_guard, widgets) = guarded("");
    widgets.edit(|crd| crd.add("v1alpha0").without_field("v1alpha0", "color"));
    let release = widgets.crd().store("v1alpha0").remove(OLD).clone();
    run(&widgets, &format!("prepare {FAST} --yes --allow-crd-changes --allow-data-loss=spec.color"), &release)
        .success();
    release.apply(widgets.api()).ok();
    assert_eq!(widgets.encoded_at("v1alpha0"), 3);
}

#[test]
fn rescue_works_through_the_guard() {
    let widgets = Widgets::stale(Plane::shared(), 3);
    widgets.trim_by_hand(&[NEW]);
    widgets.remove(OLD);
    let guard = Guard::start(Plane::shared(), "--no-auto");
    guard.cover(&widgets.crd());
    assert_contains(&refusal(widgets.api().delete(&widgets.crd().path())), "VersionGone");
    widgets.plane.migrator(&format!("rescue {} {FAST} --yes --allow-crd-changes", widgets.name)).run().success();
    widgets.assert_migrated(3);
}
