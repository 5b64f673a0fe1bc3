//! A rewrite that would lose or change a value is refused until that very path is accepted.

use std::sync::atomic::{AtomicUsize, Ordering};

use e2e::*;

use crate::fixtures::*;

#[test]
fn values_that_the_new_schema_lacks_are_lost_only_path_by_path() {
    let widgets = narrowed();

    let report = migrate_all_but(&widgets, "", &[1, 2]);
    assert_eq!(failures(&report), ["w1 DataLoss", "w2 DataLoss"]);
    assert_contains(failure(&report, "w1"), "--allow-data-loss=spec.legacy");
    assert_contains(failure(&report, "w2"), "spec.items[].legacy");

    migrate_all_but(&widgets, "--allow-data-loss=spec.leg --allow-data-loss=spec.items[].name", &[1, 2]);
    let report = migrate_all_but(&widgets, "--allow-data-loss=spec.legacy", &[2]);
    assert_contains(warning(&report, "LossAccepted"), "spec.legacy");
    assert_eq!(stored_spec(&widgets, 1), json!({"size": 2}));

    widgets.migrate("--allow-data-loss=spec.items").success();
    widgets.assert_migrated(3);
    assert_eq!(stored_spec(&widgets, 2)["items"], json!([{"name": "a"}, {"name": "b"}]));
}

#[test]
fn values_that_a_conversion_webhook_drops_or_changes_are_lost_only_path_by_path() {
    let webhook = converting(|spec| {
        take(spec, "note");
        if spec["size"] == 0 {
            spec["size"] = 1.into();
        }
        for item in spec.get_mut("items").and_then(Value::as_array_mut).into_iter().flatten() {
            item["name"] = text(&item["name"]).to_lowercase().into();
        }
    });
    let widgets = upgraded(
        |crd| crd.field(OLD, "items", list_of(&["name"])),
        &[
            json!({"size": 5, "items": [{"name": "a"}]}),
            json!({"note": "dropped"}),
            json!({"items": [{"name": "a"}, {"name": "B"}]}),
            json!({"size": 0}),
        ],
        |crd| crd.field(NEW, "items", list_of(&["name"])).convert_with(&webhook),
    );

    let report = migrate_all_but(&widgets, "", &[1, 2, 3]);
    assert_eq!(failures(&report), ["w1 DataLoss", "w2 DataLoss", "w3 DataLoss"]);
    for (name, path) in [("w1", "spec.note"), ("w2", "spec.items[].name"), ("w3", "spec.size")] {
        assert_contains(failure(&report, name), path);
    }

    migrate_all_but(&widgets, "--allow-data-loss=spec.items[].name", &[1, 3]);
    widgets.migrate("--allow-data-loss").success();
    widgets.assert_migrated(4);
    assert_eq!(stored_spec(&widgets, 1), json!({}));
}

#[test]
fn a_dropped_value_blocks_however_often_the_way_back_fails() {
    for failures_left in [usize::MAX, 2].map(AtomicUsize::new) {
        let webhook = Webhook::conversion(move |object, version| {
            if version == OLD
                && failures_left.fetch_update(Ordering::SeqCst, Ordering::SeqCst, |n| n.checked_sub(1)).is_ok()
            {
                return Err("there is no way back".to_owned());
            }
            take(&mut object["spec"], "note");
            Ok(())
        });
        let specs = [json!({"size": 1}), json!({"note": PRECIOUS})];
        let widgets = upgraded(|crd| crd, &specs, |crd| crd.convert_with(&webhook));

        let report = migrate_all_but(&widgets, "", &[1]);

        assert_eq!(failures(&report), ["w1 DataLoss"]);
        assert_contains(failure(&report, "w1"), "--allow-data-loss=spec.note");
        widgets.migrate("--allow-data-loss=spec.note").success();
        widgets.assert_migrated(2);
    }
}

#[test]
fn each_formerly_stored_version_is_checked() {
    let widgets = upgraded(
        |crd| crd.field(OLD, "alpha", string()),
        &[json!({"alpha": "a"})],
        |crd| crd.store("v1beta1").field("v1beta1", "beta", string()),
    );
    widgets.apply("v1beta1", 1, json!({"beta": "b"})).ok();
    widgets.store(NEW);
    let before = widgets.records();

    let report = widgets.migrate("").exits(1).resource();

    assert_contains(failure(&report, "w0"), "spec.alpha");
    assert_contains(failure(&report, "w1"), "spec.beta");
    assert_eq!(widgets.records(), before);
}

#[test]
fn a_narrower_schema_blocks_when_the_old_version_cannot_be_read() {
    let widgets = narrowed();
    widgets.edit(|crd| crd.unserve(OLD));

    let report = migrate_all_but(&widgets, "--allow-data-loss=spec.legacy", &[0, 1, 2]);

    assert_eq!(report["reason"], "LossUnchecked");
    assert_contains(text(&report["message"]), "spec.items[].legacy");
    assert_contains(text(&report["message"]), "served: true");
}

#[test]
fn an_embedded_resource_that_loses_unknown_metadata_is_refused() {
    let free = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let mut embedded = free.clone();
    embedded["x-kubernetes-embedded-resource"] = true.into();
    let template = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", "team": "shop"}});
    let widgets = upgraded(
        |crd| crd.field(OLD, "template", free),
        &[json!({"template": template})],
        |crd| crd.field(NEW, "template", embedded),
    );
    assert_eq!(widgets.get(NEW, 0)["spec"]["template"]["metadata"], json!({"name": "p"}));

    let report = migrate_all_but(&widgets, "", &[0]);

    assert_contains(failure(&report, "w0"), "spec.template.metadata.team");
}

#[test]
fn a_trim_by_hand_switches_no_check_off() {
    let widgets = narrowed();
    widgets.trim_by_hand(&[NEW]);

    for flags in ["", "--force"] {
        let report = widgets.migrate(flags).exits(1).resource();
        assert_eq!(failures(&report), ["w1 DataLoss", "w2 DataLoss"]);
        assert_eq!(stored_spec(&widgets, 1)["legacy"], PRECIOUS);
    }
}

#[test]
fn a_trim_by_hand_during_the_fence_switches_no_check_off() {
    let widgets = narrowed();
    let (proxy, fixture) = (Proxy::start(&widgets.plane), widgets.clone());
    proxy.intercept(move |request| {
        if request.path() == format!("/apis/{}/{NEW}", fixture.group) {
            fixture.trim_by_hand(&[NEW]);
        }
        Action::Forward
    });

    let output = proxy.kubeconfig().migrator(&widgets.migrate_words("")).run();

    assert!(widgets.is_trimmed());
    assert_eq!(stored_spec(&widgets, 1)["legacy"], PRECIOUS, "{output}");
    assert_eq!(failures(&output.exits(1).resource()), ["w1 DataLoss", "w2 DataLoss"]);
}

#[test]
fn repairing_owners_says_so_when_it_cannot_check_for_loss() {
    let widgets = narrowed();
    widgets.edit(|crd| crd.unserve(OLD));
    widgets.trim_by_hand(&[NEW]);

    widgets.migrate("").says("LossUnchecked");
}
