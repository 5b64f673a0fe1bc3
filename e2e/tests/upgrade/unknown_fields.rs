//! CRDs that still have `preserveUnknownFields: true`, from apiextensions v1beta1.

use e2e::*;

use crate::fixture::*;

const PRESERVE: &str = "preserveUnknownFields";

/// Only v1beta1 could set the field, so it goes straight into etcd. Then comes one Widget with this spec.
fn switch_pruning_off(widgets: &Widgets, edit: impl FnOnce(&mut Value), spec: Value) {
    let (etcd, key) = (widgets.plane.etcd(), crd_key(widgets));
    let mut stored = etcd.get(&key).unwrap().json();
    stored["spec"][PRESERVE] = true.into();
    stored["metadata"]["generation"] = 2.into();
    edit(&mut stored);
    etcd.put(&key, stored.to_string());
    let collection = format!("/apis/{}/{OLD}/namespaces/team-0/widgets", widgets.group);
    wait_until("pruning to stop", || {
        let probe = widgets.object(OLD, 0, json!({"stray": 1}));
        let reply = widgets.api().post(&format!("{collection}?dryRun=All"), &probe);
        reply.is_ok() && reply.json()["spec"]["stray"] == 1
    });
    wait_until("the schemas to be judged", || widgets.live_crd()["status"].to_string().contains("NonStructuralSchema"));
    widgets.api().post(&collection, &widgets.object(OLD, 0, spec)).ok();
}

fn legacy(spec: Value) -> Fixture {
    let widgets = Fixture::install(Plane::shared());
    switch_pruning_off(&widgets, |_| {}, spec);
    widgets
}

fn is_preserving(widgets: &Widgets) -> bool {
    widgets.live_crd()["spec"][PRESERVE] == true
}

fn with_default<'a>(crd: &'a mut Crd, version: &str) -> &'a mut Crd {
    crd.field(version, "zone", json!({"type": "string", "default": "a"}))
}

#[test]
fn a_loss_is_foretold_for_just_those_installs_that_start_pruning() {
    let cases = [
        ("apply --server-side", "apply --server-side", "", true),
        ("apply", "apply", "", true),
        ("apply", "replace", "--method replace", false),
        // kubectl takes over the fields of its client-side apply, and then removes this one.
        ("apply", "apply --server-side --force-conflicts", "--method server", false),
        // That is also the command which `CrdMissing` suggests.
        ("apply", "apply --server-side --force-conflicts", "--installed", false),
    ];
    parallel(cases.len(), |index| {
        let (first, second, method, stays) = cases[index];
        let widgets = uninstalled(Plane::shared());
        if second.contains("--force-conflicts") && widgets.plane.minor_version() < 26 {
            return;
        }
        Release::of(&widgets, |crd| crd).kubectl(first).success();
        widgets.crd().wait_until_in_effect(widgets.api());
        // A client owns the defaults that it is given, unless it applies server-side.
        let own = |crd: &mut Value| {
            let owners = crd["metadata"]["managedFields"].as_array_mut().unwrap().iter_mut();
            for owner in owners.filter(|owner| owner["manager"] == "kubectl-client-side-apply") {
                owner["fieldsV1"]["f:spec"][format!("f:{PRESERVE}")] = json!({});
            }
        };
        switch_pruning_off(&widgets, own, json!({"size": 1, "stray": "kept"}));
        let release = Release::of(&widgets, |crd| crd.field(OLD, "zone", json!({"type": "string"})));

        let findings = release.check(method);

        if stays {
            assert_contains(&findings.passes().lacks("DataLoss").skipped().join(" "), "DataLoss");
        } else {
            findings.exits(1).has("blocker", "DataLoss", &["spec.stray"]);
        }
        release.kubectl(second).success();
        release.check("--installed").passes();
        assert_eq!(is_preserving(&widgets), stays, "{first}, then {second}");
    });
}

#[test]
fn helm_leaves_it_on() {
    for major in [3, 4] {
        let (widgets, name) = (uninstalled(Plane::shared()), unique("operator"));
        Release::of(&widgets, |crd| crd).helm(major, &format!("install {name}")).success();
        widgets.crd().wait_until_in_effect(widgets.api());
        switch_pruning_off(&widgets, |_| {}, json!({"stray": "kept"}));
        let release = Release::of(&widgets, |crd| crd.field(OLD, "zone", json!({"type": "string"})));

        release.check(&format!("--release default/{name}")).passes().lacks("DataLoss");

        release.helm(major, &format!("upgrade {name}")).success();
        assert!(is_preserving(&widgets));
    }
}

#[test]
fn our_command_for_a_charts_crds_folder_leaves_it_on() {
    let (widgets, name) = (uninstalled(Plane::shared()), unique("operator"));
    let chart = |crd: &Crd| Release::in_chart(&widgets.plane, "crds/w.yaml", yaml([&crd.0]));
    chart(&widgets.crd()).helm(3, &format!("install {name}")).success();
    widgets.crd().wait_until_in_effect(widgets.api());
    switch_pruning_off(&widgets, |_| {}, json!({"stray": "kept"}));
    let next = chart(widgets.crd().add(NEW));

    let findings = Findings::of(next.as_chart(3, "check -o json")).lacks("DataLoss");

    paste(&next.kubeconfig, findings.fix("CrdMissing")).success();
    assert!(is_preserving(&widgets));
}

#[test]
fn prepare_turns_it_off_for_a_release_that_needs_pruning() {
    let webhook = Webhook::conversion(|_, _| Ok(()));
    let releases: [&dyn Fn(&mut Crd) -> &mut Crd; 2] =
        [&|crd| crd.field(OLD, "note", json!({"type": "string", "default": "a"})), &|crd| {
            crd.add(NEW).convert_with(&webhook)
        }];
    for edit in releases {
        let widgets = legacy(Widgets::spec(0));
        let (release, mut expected) = (Release::of(&widgets, edit), widgets.live_crd()["spec"].take());
        release.install().exits(1).says(PRESERVE);
        release.prepare("").blocked_by(&["ApplyRejected"]).says(ALLOW);
        assert!(is_preserving(&widgets));

        release.prepare(ALLOW).passes();

        expected.as_object_mut().unwrap().remove(PRESERVE);
        assert_eq!(widgets.live_crd()["spec"], expected);
        release.install().success();
        assert_whole(&widgets, OLD, 1);
    }
}

#[test]
fn turning_it_off_keeps_a_value_that_only_the_releases_schema_has() {
    let without_schema = |crd: &mut Value| crd["spec"]["validation"] = Value::Null;
    let narrow = |_: &mut Value| {};
    let not_structural = |crd: &mut Value| {
        let schema = json!({"x-kubernetes-preserve-unknown-fields": true, "properties": {"untyped": {}}});
        crd["spec"]["validation"] = json!({"openAPIV3Schema": schema});
    };
    for edit in [without_schema, narrow, not_structural] {
        let widgets = Fixture::install(Plane::shared());
        switch_pruning_off(&widgets, edit, json!({"zone": "b"}));
        let release = Release::of(&widgets, |crd| with_default(crd, OLD));

        release.prepare(ALLOW).passes();

        assert!(!is_preserving(&widgets));
        assert!(!widgets.live_crd().to_string().contains(r#""default""#), "the release's schema came early");
        assert_eq!(widgets.get(OLD, 0)["spec"], json!({"zone": "b"}));
        release.install().success();
    }
}

#[test]
fn it_is_turned_off_for_a_release_that_shares_no_version() {
    let widgets = legacy(Widgets::spec(0));
    let release = Release::of(&widgets, |crd| with_default(crd.store(NEW).remove(OLD), NEW));

    release.prepare(ALLOW).passes();

    release.install().success();
    assert_whole(&widgets, NEW, 1);
}

#[test]
fn it_stays_on_while_a_value_is_at_stake_or_cannot_be_seen() {
    let widgets = legacy(json!({"size": 1, "stray": "kept"}));
    let (release, before) = (Release::of(&widgets, |crd| with_default(crd, OLD)), snapshot(&widgets));

    release.prepare(ALLOW).blocked_by(&["ApplyRejected", "DataLoss"]).says("spec.stray");
    release.prepare(&format!("{ALLOW} --ignore DataLoss")).exits(1).says("could lose values");
    let crds = json!([{"apiGroups": ["apiextensions.k8s.io"], "resources": ["*"], "verbs": ["*"]}]);
    let blind = widgets.plane.limited(&crds).migrator(&format!("prepare {FAST} {ALLOW} -f")).arg(&release.path);
    blind.run().says("could lose values");

    assert!(snapshot(&widgets) == before);
}

#[test]
fn a_new_type_blocks_although_nothing_is_pruned() {
    let widgets = legacy(json!({"stray": "kept"}));
    let release = Release::of(&widgets, |crd| crd.field(OLD, "stray", json!({"type": "integer"})));

    release.check("").has("blocker", "DataLoss", &["spec.stray must be of type integer"]);

    release.install().success();
    assert!(is_preserving(&widgets));
    wait_until("the apply to fail", || widgets.apply(OLD, 0, json!({"size": 1})).code == 500);
}
