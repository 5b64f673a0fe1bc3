//! Differences that lose nothing are reported and block nothing: false alarms teach people to accept real loss.

use e2e::*;

use crate::fixtures::*;

#[test]
fn an_empty_string_an_old_default_and_status_may_vanish() {
    let widgets = Widgets::install_with(Plane::shared(), |crd| {
        crd.field(OLD, "paused", string()).field(OLD, "engine", json!({"type": "string", "default": "go-git"}))
    });
    widgets.create_with(1, |_| json!({"size": 1, "paused": ""}));
    widgets.set_status(OLD, 0, json!({"phase": "Ready"}));
    widgets.edit(|crd| {
        crd.store(NEW).schema(NEW)["properties"]["status"] = json!({"type": "object"});
        crd.field(NEW, "tier", json!({"type": "string", "default": "basic"}))
    });

    let report = widgets.migrate("").success().resource();

    widgets.assert_migrated(1);
    assert_eq!(stored_spec(&widgets, 0), json!({"size": 1, "tier": "basic"}));
    for path in ["spec.paused", "spec.engine", "status.phase", "spec.tier"] {
        assert_contains(warning(&report, "HarmlessDifference"), path);
    }
}

#[test]
fn with_no_webhook_a_zero_is_a_value() {
    let widgets = upgraded(
        |crd| crd.field(OLD, "replicas", json!({"type": "integer"})).field(OLD, "on", json!({"type": "boolean"})),
        &[json!({"replicas": 0}), json!({"on": false}), json!({"size": 0})],
        |crd| crd,
    );

    assert_eq!(failures(&migrate_all_but(&widgets, "", &[0, 1])), ["w0 DataLoss", "w1 DataLoss"]);
}

#[test]
fn a_webhook_may_respell_a_value_or_move_it() {
    let webhook = converting(|spec| {
        spec["note"] = "87600h0m0s".into();
        if let Some(color) = take(spec, "color") {
            spec["paint"] = color;
        }
    });
    let widgets = upgraded(
        |crd| crd,
        &[json!({"note": "87600h", "color": "blue"})],
        |crd| crd.field(NEW, "paint", string()).convert_with(&webhook),
    );

    let report = widgets.migrate("").success().resource();

    widgets.assert_migrated(1);
    assert_eq!(stored_spec(&widgets, 0), json!({"note": "87600h0m0s", "paint": "blue"}));
    for path in ["spec.note", "spec.color"] {
        assert_contains(warning(&report, "HarmlessDifference"), path);
    }
}

#[test]
fn a_webhook_that_converts_one_way_only_may_rename_a_field() {
    let webhook = one_way(|spec| spec["name"] = take(spec, "color").unwrap_or_default());
    let specs = Vec::from_iter((0..25).map(Widgets::spec));
    let widgets = upgraded(|crd| crd, &specs, |crd| crd.field(NEW, "name", string()).convert_with(&webhook));
    // One that is at the new version already cannot be read at the old one, nor can its page.
    widgets.apply(NEW, 25, json!({"name": "late"})).ok();

    let report = widgets.migrate("").success().resource();

    widgets.assert_migrated(26);
    assert_contains(warning(&report, "HarmlessDifference"), "spec.color");
    assert_eq!(widgets.api().get(&widgets.path(OLD, 0)).code, 500);
    assert_eq!(stored_spec(&widgets, 0), json!({"size": 1, "name": "blue"}));
    assert_eq!(managers(&widgets, 0), [OWNER]);
}

#[test]
fn fields_that_only_the_new_version_has_survive() {
    let widgets = upgraded(|crd| crd, &[Widgets::spec(0)], |crd| crd.field(NEW, "extra", string()));
    widgets.apply(NEW, 1, json!({"size": 2, "extra": "kept"})).ok();
    assert_eq!(widgets.get(OLD, 1)["spec"], json!({"size": 2}));
    let proxy = Proxy::start(&widgets.plane);

    proxy.kubeconfig().migrator(&widgets.migrate_words("")).run().success();

    widgets.assert_migrated(2);
    assert_eq!(proxy.count(|request| request.is_write() && request.path().ends_with("/w1")), 1);
    assert_eq!(stored_spec(&widgets, 1), json!({"size": 2, "extra": "kept"}));
}
