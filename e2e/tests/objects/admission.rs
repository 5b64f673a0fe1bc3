//! Admission webhooks that change or refuse a write that changes nothing.

use std::sync::atomic::{AtomicUsize, Ordering};

use e2e::*;

use crate::fixtures::*;

/// Paints `w1` red on every write that the rule matches.
pub fn repainting(widgets: &Widgets, rule: Rule) -> Admission {
    Admission::mutating(widgets.api(), rule, |review| match review.name() {
        "w1" => Verdict::Patch(json!([{"op": "add", "path": "/spec/color", "value": "red"}])),
        _ => Verdict::Allow,
    })
}

fn refusing_the_main_resource(widgets: &Widgets) -> Admission {
    Admission::validating(widgets.api(), widgets.rule(), |_| Verdict::Deny("widgets are immutable".into()))
}

#[test]
fn a_webhook_that_would_change_the_spec_blocks_until_that_is_accepted() {
    let widgets = Widgets::stale(Plane::shared(), 3);
    let _webhook = repainting(&widgets, widgets.rule());

    let report = migrate_all_but(&widgets, "", &[1]);
    assert_eq!(failures(&report), ["w1 AdmissionMutates"]);
    assert_contains(failure(&report, "w1"), "spec.color");

    widgets.migrate("--allow-data-loss=spec.color").success();
    widgets.assert_migrated(3);
    assert_eq!(stored_spec(&widgets, 1)["color"], "red");
}

#[test]
fn a_webhook_for_exactly_the_new_version_is_seen() {
    let widgets = Widgets::stale(Plane::shared(), 3);
    let _webhook = repainting(&widgets, widgets.rule().exactly(NEW));

    assert_eq!(failures(&migrate_all_but(&widgets, "", &[1])), ["w1 AdmissionMutates"]);
}

#[test]
fn a_webhook_for_exactly_the_old_version_raises_no_alarm() {
    let conversion = converting(|_| {});
    let widgets = upgraded(|crd| crd, &[0, 1].map(Widgets::spec), |crd| crd.convert_with(&conversion));
    let _webhook = repainting(&widgets, widgets.rule().exactly(OLD));
    let through_old = widgets.api().merge_patch(&format!("{}?dryRun=All", widgets.path(OLD, 1)), &json!({}));
    assert_eq!(through_old.ok()["spec"]["color"], "red");

    widgets.migrate("").success();

    widgets.assert_migrated(2);
    assert_eq!(stored_spec(&widgets, 1), Widgets::spec(1));
}

#[test]
fn a_webhook_is_seen_without_the_right_to_list_webhooks() {
    let widgets = Widgets::stale(Plane::shared(), 3);
    let _webhook = repainting(&widgets, widgets.rule());
    let rules = json!([{"apiGroups": ["apiextensions.k8s.io", widgets.group], "resources": ["*"], "verbs": ["*"]}]);

    let output = widgets.plane.limited(&rules).migrator(&widgets.migrate_words("")).run();

    assert_eq!(stored_spec(&widgets, 1), Widgets::spec(1));
    assert_eq!(failures(&output.exits(1).resource()), ["w1 AdmissionMutates"]);
}

#[test]
fn a_webhook_that_stamps_every_write_does_not_keep_it_going() {
    let widgets = Widgets::stale(Plane::shared(), 5);
    let stamps = AtomicUsize::new(0);
    let stamping = Admission::mutating(widgets.api(), widgets.rule(), move |_| {
        let time = format!("2024-01-01T00:00:00.{:06}Z", stamps.fetch_add(1, Ordering::SeqCst));
        Verdict::Patch(json!([{"op": "add", "path": "/metadata/annotations", "value": {"touched": time}}]))
    });

    // On the second run there is a stamp to change.
    for flags in ["", "--force"] {
        let before = widgets.record(0).json()["metadata"]["annotations"].take();
        widgets.migrate(flags).success();
        assert_ne!(widgets.record(0).json()["metadata"]["annotations"], before);
    }

    widgets.assert_migrated(5);
    assert_eq!(stored_spec(&widgets, 0), Widgets::spec(0));
    assert!(stamping.webhook.calls() <= 2 * 5 * 4, "{} calls", stamping.webhook.calls());
}

#[test]
fn denied_updates_go_through_status_and_leave_the_owners_stale() {
    let widgets = Widgets::stale(Plane::shared(), 3);
    let policy = refusing_the_main_resource(&widgets);

    let report = widgets.migrate("").success().resource();
    widgets.assert_migrated(3);
    assert_eq!(report["objects"]["staleOwners"], 3);
    assert_contains(warning(&report, "StaleOwners"), "widgets are immutable");
    assert_eq!(Vec::from_iter(widgets.owner_versions()), [OLD]);

    let retire = format!("--retire {OLD}");
    assert_eq!(widgets.migrate(&retire).exits(1).resource()["reason"], "StaleOwners");
    drop(policy);
    widgets.migrate(&retire).success();
    assert_eq!(Vec::from_iter(widgets.owner_versions()), [NEW]);
}

#[test]
fn loss_is_still_checked_when_updates_are_denied() {
    let webhook = converting(|spec| drop(take(spec, "note")));
    let widgets =
        upgraded(|crd| crd, &[json!({"size": 1}), json!({"note": "dropped"})], |crd| crd.convert_with(&webhook));
    let _policy = refusing_the_main_resource(&widgets);

    assert_eq!(failures(&migrate_all_but(&widgets, "", &[1])), ["w1 DataLoss"]);
}

#[test]
fn a_refused_check_for_loss_does_not_count_as_passed() {
    let webhook = converting(|spec| drop(take(spec, "note")));
    let widgets = upgraded(|crd| crd, &[json!({"note": "dropped"})], |crd| crd.convert_with(&webhook));
    let old_version_only = widgets.rule().with_status().exactly(OLD);
    let _policy = Admission::validating(widgets.api(), old_version_only, |_| Verdict::Deny("use v1".into()));

    assert_eq!(failures(&migrate_all_but(&widgets, "", &[0])), ["w0 AdmissionDenied"]);
}

#[test]
fn the_write_that_follows_a_refusal_is_rehearsed_too() {
    let widgets = Widgets::install(Plane::shared());
    widgets.create(2);
    for index in 0..2 {
        widgets.api().merge_patch(&widgets.path(OLD, index), &json!({"metadata": {"managedFields": [{}]}})).ok();
    }
    // With no owners and a new default, the first write goes to `/status`.
    widgets.edit(|crd| crd.store(NEW).field(NEW, "tier", json!({"type": "string", "default": "basic"})));
    let status = Rule::new(&widgets.group, "widgets/status");
    let _policy = Admission::validating(widgets.api(), status, |_| Verdict::Deny("only the operator may".into()));
    let _webhook = repainting(&widgets, widgets.rule());

    assert_eq!(failures(&migrate_all_but(&widgets, "", &[1])), ["w1 AdmissionMutates"]);
}

#[test]
fn with_no_status_subresource_a_denied_object_is_not_taken_for_deleted() {
    let widgets = upgraded(|crd| crd, &[Widgets::spec(0)], |crd| crd.without_status(NEW));
    let _policy = refusing_the_main_resource(&widgets);

    assert_eq!(failures(&migrate_all_but(&widgets, "", &[0])), ["w0 AdmissionDenied"]);
}
