use e2e::*;

fn status(widgets: &Widgets, flags: &str) -> Output {
    widgets.plane.migrator(&format!("status {} -o json --exit-code {flags}", widgets.name)).run()
}

#[test]
fn a_version_can_go_once_it_is_migrated() {
    let widgets = Widgets::stale(Plane::shared(), 5);
    status(&widgets, "--retire v1alpha1").exits(1);

    widgets.migrate("--retire v1alpha1").success();

    status(&widgets, "--retire v1alpha1").success();
    widgets.assert_migrated(5);
    widgets.remove(OLD);
    widgets.apply(NEW, 0, json!({"size": 9})).ok();
}

#[test]
fn a_late_writer_of_the_old_version_is_seen_and_relabelled() {
    let widgets = Widgets::stale(Plane::shared(), 5);
    widgets.migrate("").success();
    widgets.apply(OLD, 2, json!({"size": 40})).ok();
    status(&widgets, "").success();

    let report = status(&widgets, "--retire v1alpha1").exits(1).resource();
    assert_eq!(report["objects"]["staleOwners"], 1);

    widgets.migrate("--retire v1alpha1").success();
    assert_eq!(Vec::from_iter(widgets.owner_versions()), [NEW]);
    assert_eq!(widgets.record(2).json()["spec"], json!({"size": 40}));
}

#[test]
fn a_version_cannot_go_while_a_field_owner_names_it() {
    let widgets = Widgets::stale(Plane::shared(), 5);
    // With only /status open, objects can be rewritten but their owners cannot be relabelled.
    let denial = Admission::validating(widgets.api(), widgets.rule(), |_| Verdict::Deny("frozen".into()));

    let report = widgets.migrate("--retire v1alpha1").exits(1).resource();

    assert_eq!((text(&report["phase"]), text(&report["reason"])), ("Blocked", "StaleOwners"));
    assert_eq!(widgets.encoded_at(NEW), 5);
    assert!(widgets.owner_versions().contains(OLD));
    status(&widgets, "--retire v1alpha1").exits(1);

    drop(denial);
    widgets.migrate("--retire v1alpha1").success();
    assert_eq!(Vec::from_iter(widgets.owner_versions()), [NEW]);
}
