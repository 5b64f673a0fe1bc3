//! Releases that the API server takes, and that still do harm. `check` speaks first, and then the server.

use e2e::*;

use crate::fixture::*;

#[test]
fn a_crd_that_is_being_deleted_blocks_and_its_objects_can_be_saved() {
    let widgets = current(troubled_plane(), 1);
    widgets.api().merge_patch(&widgets.path(NEW, 0), &json!({"metadata": {"finalizers": ["example.com/hold"]}})).ok();
    let release = Release::of(&widgets, |crd| crd);
    widgets.api().delete(&widgets.crd().path()).ok();

    let findings = release.check("").blocked_by(&["CrdNotServed"]);

    paste(&release.kubeconfig, findings.fix("CrdNotServed")).success().says("name: w0");
    let status = widgets.plane.migrator(&format!("status {} -o json", widgets.name)).run().resource();
    assert_eq!([&status["phase"], &status["reason"]], ["Blocked", "CrdNotServed"]);
    widgets.migrate("").exits(1).says("being deleted");
}

#[test]
fn a_webhooks_service_must_be_in_the_cluster_or_in_the_whole_release() {
    let (widgets, name) = (current(Plane::shared(), 0), unique("webhook"));
    let client = json!({"service": {"namespace": "default", "name": name}});
    let conversion =
        json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client}});
    let crd = widgets.crd().set("/spec", "conversion", conversion).0.clone();
    let service =
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": {"ports": [{"port": 443}]}});
    let alone = Release::new(&widgets.plane, yaml([&crd]));

    alone.check("--prune").blocked_by(&["ConversionUnavailable"]).says(&format!("default/{name}"));

    alone.check("").passes();
    Release::new(&widgets.plane, yaml([&crd, &service])).check("--prune").passes();
    widgets.api().post("/api/v1/namespaces/default/services", &service).ok();
    alone.check("--prune").passes();
}

#[test]
fn a_list_that_becomes_a_map_keeps_an_item_that_its_owner_drops() {
    let item = json!({"type": "object", "required": ["name"], "properties": {"name": {"type": "string"}}});
    let widgets =
        Fixture::install_with(Plane::shared(), |crd| crd.field(OLD, "ports", json!({"type": "array", "items": item})));
    let ports = |names: &[&str]| json!({"ports": Vec::from_iter(names.iter().map(|name| json!({"name": name})))});
    widgets.create_with(2, |_| ports(&["a", "b"]));
    let keyed = json!({"type": "array", "items": item, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]});
    let release = Release::of(&widgets, |crd| crd.field(OLD, "ports", keyed.clone()));

    release.check("").has("warning", "ObjectsInvalid", &["2 objects", "spec.ports (atomic becomes a map by name)"]);

    widgets.edit(|crd| crd.field(OLD, "ports", keyed));
    let twins = widgets.object(OLD, 9, ports(&["a", "a"]));
    wait_until("the key to be in effect", || {
        !widgets.api().apply(&format!("{}?dryRun=All", widgets.path(OLD, 9)), OWNER, &twins).is_ok()
    });
    assert_eq!(widgets.apply(OLD, 0, ports(&["a"])).ok()["spec"], ports(&["a", "b"]));
    // As the fix says.
    widgets.apply(OLD, 1, ports(&["a", "b"])).ok();
    assert_eq!(widgets.apply(OLD, 1, ports(&["a"])).ok()["spec"], ports(&["a"]));
}

#[test]
fn a_new_default_is_named_with_the_objects_that_gain_it() {
    let widgets = Fixture::install(Plane::shared());
    widgets.create_with(3, |index| if index == 0 { json!({"color": "red"}) } else { json!({"size": 1}) });
    let release = Release::of(&widgets, |crd| crd.field(OLD, "color", json!({"type": "string", "default": "grey"})));

    release.check("").passes().has("warning", "ObjectsInvalid", &["2 objects", "spec.color (default: \"grey\")"]);

    release.install().success();
    wait_until("the default", || widgets.get(OLD, 1)["spec"]["color"] == "grey");
}

#[test]
fn a_new_required_field_cannot_be_set_beforehand_and_stops_edits_beside_it() {
    let widgets = Fixture::install(Plane::shared());
    widgets.create(1);
    let release = Release::of(&widgets, |crd| {
        crd.schema(OLD)["properties"]["spec"]["required"] = json!(["zone"]);
        crd.field(OLD, "zone", json!({"type": "string"}))
    });

    let findings = release.check("").says("the installed schema prunes spec.zone");

    assert_eq!(findings.output.mentions("changes nothing in spec."), widgets.plane.minor_version() >= 30);
    release.install().success();
    let takes = |spec: Value| {
        widgets.api().merge_patch(&format!("{}?dryRun=All", widgets.path(OLD, 0)), &json!({"spec": spec})).is_ok()
    };
    wait_until("an edit beside it to be refused", || !takes(json!({"color": "green"})));
    assert!(takes(json!({"color": "green", "zone": "a"})));
}

#[test]
fn a_new_required_field_of_status_blocks_as_the_operator_cannot_write_any_more() {
    let widgets = Fixture::install(Plane::shared());
    widgets.create(1);
    widgets.set_status(OLD, 0, json!({"phase": "Ready"}));
    let release = Release::of(&widgets, |crd| {
        let status = &mut crd.schema(OLD)["properties"]["status"];
        (status["properties"]["zone"], status["required"]) = (json!({"type": "string"}), json!(["zone"]));
        crd
    });

    release.check("").blocked_by(&["ObjectsInvalid"]).says("status.zone (required)").says("a default");

    release.install().success();
    let path = format!("{}/status?dryRun=All", widgets.path(OLD, 0));
    wait_until("the operator's write to be refused", || {
        widgets.api().merge_patch(&path, &json!({"status": {"phase": "Failed"}})).code == 422
    });
}

#[test]
fn a_new_type_in_status_blocks_as_no_apply_works_any_more() {
    let widgets = Fixture::install(Plane::shared());
    widgets.create(1);
    widgets.set_status(OLD, 0, json!({"phase": "Ready"}));
    let release = Release::of(&widgets, |crd| {
        crd.schema(OLD)["properties"]["status"]["properties"]["phase"] = json!({"type": "integer"});
        crd
    });

    release.check("").has("blocker", "DataLoss", &["field owners", "status.phase must be of type integer"]);

    release.prepare("--allow-data-loss=status.phase").passes().output.never_says("save the values");
    release.install().success();
    wait_until("the apply to fail", || widgets.apply(OLD, 0, Widgets::spec(0)).code == 500);
    release.check("--installed").has("blocker", "ObjectsInvalid", &["cannot be applied server-side"]);
}

#[test]
fn conditions_may_become_a_map_if_nobody_applies_them() {
    let item = json!({"type": "object", "required": ["type"], "properties": {"type": {"type": "string"}}});
    let conditions =
        |crd: &mut Crd, list: Value| crd.schema(OLD)["properties"]["status"]["properties"]["conditions"] = list;
    let widgets = Fixture::install_with(Plane::shared(), |crd| {
        conditions(crd, json!({"type": "array", "items": item}));
        crd
    });
    widgets.create(1);
    widgets.set_status(OLD, 0, json!({"conditions": [{"type": "Ready"}]}));
    let keyed = json!({"type": "array", "items": item, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]});
    let release = Release::of(&widgets, |crd| {
        conditions(crd, keyed);
        crd
    });

    release.check("--strict").passes();
}

#[test]
fn duplicates_in_a_list_that_becomes_a_set_block_as_their_manifest_cannot_be_applied() {
    let list = json!({"type": "array", "items": {"type": "string"}});
    let widgets = Fixture::install_with(Plane::shared(), |crd| crd.field(OLD, "tags", list.clone()));
    let spec = json!({"tags": ["a", "a"]});
    widgets.create_with(1, |_| spec.clone());
    let set = json!({"type": "array", "items": list["items"], "x-kubernetes-list-type": "set"});
    let release = Release::of(&widgets, |crd| crd.field(OLD, "tags", set));

    let findings =
        release.check("").has("blocker", "ObjectsInvalid", &["spec.tags (unique items)", "server-side apply"]);

    assert_eq!(findings.output.mentions("field owners"), widgets.plane.minor_version() < 30);
    release.install().success();
    wait_until("the apply to fail", || widgets.apply(OLD, 0, spec.clone()).code == 500);
}

#[test]
fn an_empty_field_that_goes_is_no_loss_but_must_leave_its_manifest() {
    let widgets = Fixture::install(Plane::shared());
    let spec = json!({"size": 1, "note": ""});
    widgets.create_with(1, |_| spec.clone());
    let release = Release::of(&widgets, |crd| crd.without_field(OLD, "note"));

    release.check("").passes().has("warning", "ObjectsInvalid", &["spec.note (not in the schema)"]);

    release.install().success();
    wait_until("the apply to fail", || widgets.apply(OLD, 0, spec.clone()).code == 500);
    widgets.apply(OLD, 0, json!({"size": 1})).ok();
}

#[test]
fn a_key_of_a_map_is_lost_when_its_null_is_not_allowed_any_more() {
    let map = |nullable| json!({"type": "object", "additionalProperties": {"type": "string", "nullable": nullable}});
    let widgets = Fixture::install_with(Plane::shared(), |crd| crd.field(OLD, "taints", map(true)));
    widgets.create_with(1, |_| json!({"taints": {"gpu": null}}));
    let release = Release::of(&widgets, |crd| crd.field(OLD, "taints", map(false)));

    release.check("").blocked_by(&["DataLoss"]).says("spec.taints.gpu");

    release.install().success();
    wait_until("the key to go", || widgets.get(OLD, 0)["spec"]["taints"] == json!({}));
}

#[test]
fn whatever_only_the_releases_crd_allows_is_missing() {
    let widgets = Fixture::install_with(Plane::shared(), |crd| {
        crd.without_status(OLD).field(OLD, "size", json!({"type": "integer", "maximum": 5}))
    });
    let release = Release::of(&widgets, |crd| {
        crd.version(OLD)["subresources"] = json!({"status": {}});
        crd.field(OLD, "size", json!({"type": "integer", "maximum": 9}))
    });

    release.check("--installed").has("blocker", "CrdMissing", &["the status subresource", "spec.size (maximum: 5)"]);

    release.install().success();
    release.check("--installed").passes();
}

#[test]
fn applying_a_charts_crds_yourself_makes_no_second_installer() {
    let (widgets, name) = (uninstalled(Plane::shared()), unique("operator"));
    Release::in_chart(&widgets.plane, "crds/w.yaml", yaml([&widgets.crd().0]))
        .helm(3, &format!("install {name}"))
        .success();
    let next = Release::of(&widgets, |crd| crd.add(NEW));

    next.kubectl("apply --server-side --force-conflicts").success();

    next.check("").passes().lacks("CompetingInstallers");
}

#[test]
fn files_are_read_as_kubectl_reads_them() {
    let widgets = Fixture::install(Plane::shared());
    let mut crd = widgets.crd();
    crd.annotate("example.com/title", "{{ .Name }}").set("/spec/names", "shortNames", Value::Null);
    let disguised = widgets.object(OLD, 0, json!({"config.kubernetes.io/local-config": "true"}));

    Release::new(&widgets.plane, yaml([&crd.0, &disguised])).check("").blocked_by(&["ManifestInvalid"]);

    Release::new(&widgets.plane, yaml([&crd.0])).install().success();
}
