//! Resources that cannot simply be listed and written through the storage version.

use e2e::*;

use crate::fixtures::*;

#[test]
fn one_object_that_cannot_be_converted_stops_no_other() {
    let webhook = Webhook::conversion(|object, _| match object["spec"]["size"] == 32 {
        true => Err("this one is beyond me".to_owned()),
        false => Ok(()),
    });
    let widgets = upgraded(|crd| crd, &Vec::from_iter((0..45).map(Widgets::spec)), |crd| crd.convert_with(&webhook));
    assert_eq!(widgets.api().get(&format!("{}?limit=100", widgets.collection(NEW))).code, 500);

    let report = migrate_all_but(&widgets, "", &[31]);

    assert_eq!(failures(&report), ["w31 ConversionFailed"]);
    assert_contains(failure(&report, "w31"), "this one is beyond me");
    // The way out.
    assert_contains(failure(&report, "w31"), "storage version again");
    widgets.store(OLD);
    wait_until("w31 to be deletable", || widgets.api().delete(&widgets.path(OLD, 31)).is_ok());
    crate::storage::store_for_certain(&widgets, NEW);
    widgets.migrate("").success();
    widgets.assert_migrated(44);
}

/// Discovery has no hash to wait for while the storage version is unserved, so only etcd tells when it is in effect.
fn wait_until_stored_at_new(widgets: &Widgets, index: usize) {
    wait_until("the new storage version to be in effect", || {
        widgets.apply(OLD, index, json!({"note": unique("probe")})).ok();
        widgets.record(index).version() == NEW
    });
}

#[test]
fn an_unserved_storage_version_is_written_through_one_that_covers_it() {
    let widgets = upgraded(|crd| crd, &[0, 1].map(Widgets::spec), |crd| crd.unserve(NEW));
    wait_until_stored_at_new(&widgets, 2);

    widgets.migrate("").success();

    widgets.assert_migrated(3);
    assert_eq!((stored_spec(&widgets, 1), managers(&widgets, 1)), (Widgets::spec(1), vec![OWNER.to_owned()]));
}

#[test]
fn an_unserved_storage_version_with_fields_of_its_own_blocks() {
    let widgets = upgraded(|crd| crd, &[Widgets::spec(0)], |crd| crd.field(NEW, "extra", string()));
    widgets.apply(NEW, 1, json!({"extra": "kept"})).ok();
    widgets.edit(|crd| crd.unserve(NEW));

    let report = migrate_all_but(&widgets, "", &[0]);

    assert_eq!(report["reason"], "StorageVersionUnserved");
    assert_contains(text(&report["message"]), "served: true");
    assert_eq!(stored_spec(&widgets, 1), json!({"extra": "kept"}));
}

#[test]
fn an_unserved_storage_version_that_is_narrower_is_checked_for_loss() {
    let specs = [json!({"size": 1}), json!({"color": "blue"})];
    let widgets = upgraded(|crd| crd, &specs, |crd| crd.without_field(NEW, "color").unserve(NEW));
    wait_until_stored_at_new(&widgets, 2);

    assert_eq!(failures(&migrate_all_but(&widgets, "", &[1])), ["w1 DataLoss"]);
    widgets.migrate("--allow-data-loss=spec.color").success();
    widgets.assert_migrated(3);
    assert_eq!(managers(&widgets, 1), [OWNER]);
}

#[test]
fn behind_a_webhook_the_owners_of_an_unserved_version_tell_what_it_held() {
    let webhook = converting(|spec| drop(take(spec, "note")));
    let specs = [json!({"size": 1}), json!({"size": 2, "note": PRECIOUS}), json!({"size": 3})];
    let widgets = upgraded(|crd| crd, &specs, |crd| crd.convert_with(&webhook).unserve(OLD));
    let mut ownerless = widgets.record(2).json();
    take(&mut ownerless["metadata"], "managedFields");
    widgets.plane.etcd().put(&widgets.record(2).key, ownerless.to_string());

    let report = migrate_all_but(&widgets, "", &[1, 2]);

    assert_eq!(failures(&report), ["w1 DataLoss", "w2 DataLoss"]);
    assert_contains(failure(&report, "w1"), "spec.note");
    assert_contains(failure(&report, "w2"), "Set served: true on v1alpha1");
    widgets.edit(|crd| crd.add(OLD));
    assert_eq!(failures(&migrate_all_but(&widgets, "", &[1])), ["w1 DataLoss"]);
}

#[test]
fn with_no_version_served_it_blocks_and_says_why() {
    let widgets = upgraded(|crd| crd, &[Widgets::spec(0)], |crd| crd.unserve(OLD).unserve(NEW));

    let report = migrate_all_but(&widgets, "", &[0]);

    assert_eq!(report["reason"], "NoServedVersion");
    assert_contains(text(&report["message"]), "served: true");
}
