//! Field ownership comes through a migration, and server-side apply works once the old version is gone.

use e2e::*;

use crate::fixtures::*;

fn edit(widgets: &Widgets, version: &str, spec: Value) {
    let path = format!("{}?fieldManager=editor", widgets.path(version, 0));
    widgets.api().merge_patch(&path, &json!({"spec": spec})).ok();
}

/// Who stands in the way of a stranger's apply of one field of `w0`; empty if nobody does.
fn conflicts(widgets: &Widgets, spec: Value) -> String {
    let reply =
        widgets.api().apply(&format!("{}?dryRun=All", widgets.path(NEW, 0)), "stranger", &widgets.object(NEW, 0, spec));
    assert!(matches!(reply.code, 200 | 409), "{}", reply.text());
    text(&reply.json()["message"]).to_owned()
}

#[test]
fn one_manager_at_two_versions_keeps_the_fields_of_both() {
    let widgets = Widgets::install_with(Plane::shared(), |crd| crd.add(NEW));
    widgets.create_with(1, |_| json!({"size": 1}));
    edit(&widgets, OLD, json!({"color": "green"}));
    edit(&widgets, NEW, json!({"note": "mine"}));
    assert_eq!(managers(&widgets, 0), ["editor", "editor", OWNER]);
    widgets.store(NEW);

    widgets.migrate("").success();
    widgets.remove(OLD);

    assert_eq!(managers(&widgets, 0), ["editor", OWNER]);
    assert_contains(&conflicts(&widgets, json!({"color": "red"})), "editor");
    assert_contains(&conflicts(&widgets, json!({"note": "theirs"})), "editor");
    assert_contains(&conflicts(&widgets, json!({"size": 9})), OWNER);
}

#[test]
fn a_renamed_field_has_no_owner_until_the_next_apply() {
    let webhook = Webhook::renaming("color", "paint");
    let widgets = upgraded(
        |crd| crd,
        &[Widgets::spec(0)],
        |crd| crd.without_field(NEW, "color").field(NEW, "paint", string()).convert_with(&webhook),
    );

    let report = widgets.migrate("").success().resource();
    widgets.edit(|crd| crd.remove(OLD).set("/spec", "conversion", json!({"strategy": "None"})));

    assert_contains(warning(&report, "OwnershipDropped"), "spec.color");
    assert_contains(&conflicts(&widgets, json!({"size": 9})), OWNER);
    assert_eq!(conflicts(&widgets, json!({"paint": "red"})), "");
    widgets.apply(NEW, 0, json!({"size": 1, "paint": "blue"})).ok();
    assert_contains(&conflicts(&widgets, json!({"paint": "red"})), OWNER);
}

#[test]
fn owners_that_name_a_version_that_is_already_dropped_are_repaired() {
    let widgets = Widgets::stale(Plane::shared(), 1);
    widgets.api().merge_patch(&widgets.path(NEW, 0), &json!({})).ok();
    widgets.trim_by_hand(&[NEW]);
    widgets.remove(OLD);
    assert_eq!(widgets.apply(NEW, 0, json!({"size": 7})).code, 500);

    widgets.migrate("").success();

    assert_eq!(Vec::from_iter(widgets.owner_versions()), [NEW]);
    // Only an owner's apply removes the field that it leaves out.
    assert_eq!(widgets.apply(NEW, 0, json!({"size": 7})).ok()["spec"], json!({"size": 7}));
}

#[test]
fn a_new_default_wipes_no_owner_even_on_the_way_through_status() {
    let tier = json!({"type": "string", "default": "basic"});
    let widgets = upgraded(|crd| crd, &[0, 1].map(Widgets::spec), |crd| crd.field(NEW, "tier", tier));
    let _policy = Admission::validating(widgets.api(), widgets.rule(), |review| match review.name() {
        "w1" => Verdict::Deny("frozen".into()),
        _ => Verdict::Allow,
    });

    assert_eq!(widgets.migrate("").success().resource()["objects"]["staleOwners"], 1);

    widgets.assert_migrated(2);
    for index in 0..2 {
        assert_eq!(managers(&widgets, index), [OWNER]);
        assert_eq!(widgets.record(index).json()["metadata"]["generation"], 1);
    }
}

#[test]
fn an_object_with_no_owners_gains_none() {
    let widgets = Widgets::install(Plane::shared());
    widgets.create(1);
    widgets.api().merge_patch(&widgets.path(OLD, 0), &json!({"metadata": {"managedFields": [{}]}})).ok();
    widgets.store(NEW);

    widgets.migrate("").success();

    widgets.assert_migrated(1);
    assert!(managers(&widgets, 0).is_empty());
}

#[test]
fn a_webhook_that_leaves_a_new_field_in_the_old_version_costs_no_owner() {
    let webhook = converting(|spec| spec["motto"] = "added".into());
    // The default makes an apply the first choice, which fails on such a field.
    let tier = json!({"type": "string", "default": "basic"});
    let widgets = upgraded(
        |crd| crd,
        &[Widgets::spec(0)],
        |crd| crd.field(NEW, "motto", string()).field(NEW, "tier", tier).convert_with(&webhook),
    );
    let dry_apply = format!("{}?dryRun=All", widgets.path(NEW, 0));
    let refusal = widgets.api().apply(&dry_apply, "stranger", &widgets.object(NEW, 0, json!({})));
    assert_contains(&refusal.text(), "field not declared in schema");

    widgets.migrate("").success();

    widgets.assert_migrated(1);
    assert_eq!(Vec::from_iter(widgets.owner_versions()), [NEW]);
    assert_contains(&conflicts(&widgets, json!({"size": 9})), OWNER);
}

#[test]
fn what_was_applied_under_our_own_name_is_kept() {
    let widgets = Widgets::stale(Plane::shared(), 0);
    widgets.api().apply(&widgets.path(NEW, 0), "storage-migrator", &widgets.object(NEW, 0, Widgets::spec(0))).ok();

    widgets.migrate("").success();

    widgets.assert_migrated(1);
    assert_eq!((stored_spec(&widgets, 0), managers(&widgets, 0)), (Widgets::spec(0), vec!["storage-migrator".into()]));
}
