//! What a StorageMigration asks for, and what its status then says.

use e2e::*;

use crate::fixture::*;

/// Migrates as a pipeline would: by a request, and `kubectl wait`.
fn by_request(widgets: &Widgets) {
    let _controller = Controller::start(&widgets.plane, "--no-auto");
    let migration = Migration::of(widgets);

    let wait = format!("wait --for=condition=Ready storagemigration/{} --timeout=200s", migration.name);
    widgets.plane.kubectl(&wait).run().success();

    assert!(widgets.is_trimmed(), "Ready before the trim");
    let object = migration.get();
    assert_eq!(object["status"]["observedGeneration"], 1);
    let ready = condition(&object, "Ready");
    assert_eq!((text(&ready["reason"]), &ready["observedGeneration"]), ("Migrated", &json!(1)));
    assert!(!migration.is("Reconciling") && !migration.is("Stalled"), "{object}");
    let entry = resource(&object);
    assert_eq!((text(&entry["name"]), text(&entry["phase"])), (widgets.name.as_str(), "Current"));
    assert_eq!(entry["storedVersions"], json!([NEW]));
    assert_eq!(entry["objects"]["migrated"], widgets.records().len());
    assert!(entry["checkpoint"].is_null(), "{entry}");
}

#[test]
fn many_objects_migrate_unchanged_and_the_upgrade_works() {
    scenario::many_objects(&Cluster::take(), by_request);
}

#[test]
fn a_restarted_controller_writes_nothing_for_a_ready_request() {
    let cluster = Cluster::take();
    let widgets = Widgets::stale(&cluster, 10);
    by_request(&widgets);
    let proxy = Proxy::start(&cluster);

    let _controller = Controller::start_with(proxy.kubeconfig(), "");

    holds_for(QUIET, "nothing is written", || proxy.count(Request::is_write) == 0);
}

#[test]
fn an_untouched_request_follows_a_third_version_and_a_later_crd() {
    let cluster = Cluster::take();
    let _controller = Controller::start(&cluster, "--no-auto");
    let migration = Migration::create(&cluster, json!({"resources": ["widgets.*.example.com"]}));
    let waiting = migration.wait_reason("NoMatch");
    assert_contains(text(&condition(&waiting, "Ready")["message"]), "widgets.*.example.com");

    let first = Widgets::stale(&cluster, 10);
    first.wait_for_trim();
    first.assert_migrated(10);
    first.store("v2");
    first.wait_for_trim();
    first.assert_migrated(10);
    let later = Widgets::stale(&cluster, 10);
    later.wait_for_trim();
    later.assert_migrated(10);

    let object = migration.wait_ready();
    assert_eq!((items(&object["status"]["resources"]).len(), &object["metadata"]["generation"]), (2, &json!(1)));
}

#[test]
fn a_name_that_matches_nothing_keeps_it_from_ready_and_stops_no_other() {
    let cluster = Cluster::take();
    let widgets = Widgets::stale(&cluster, 3);
    let _controller = Controller::start(&cluster, "--no-auto");

    let migration = Migration::create(&cluster, json!({"resources": [widgets.name, "gadgets.example.org"]}));

    widgets.wait_for_trim();
    let object = migration.wait_reason("NoMatch");
    assert_contains(text(&condition(&object, "Ready")["message"]), "gadgets.example.org");
}

#[test]
fn a_selector_takes_crds_as_they_get_its_label() {
    let cluster = Cluster::take();
    let (chosen, other) = (Widgets::stale(&cluster, 3), Widgets::stale(&cluster, 3));
    chosen.edit(|crd| crd.label("team", "a"));
    let _controller = Controller::start(&cluster, "--no-auto");

    let selector = json!({"matchExpressions": [{"key": "team", "operator": "In", "values": ["a", "b"]}]});
    Migration::create(&cluster, json!({"selector": selector})).wait_ready();
    chosen.assert_migrated(3);
    assert_eq!(other.encoded_at(OLD), 3);

    other.edit(|crd| crd.label("team", "b"));
    other.wait_for_trim();
    other.assert_migrated(3);
}

#[test]
fn retire_versions_is_not_ready_while_a_field_owner_names_the_version() {
    let cluster = Cluster::take();
    let widgets = Widgets::stale(&cluster, 3);
    let denial = Admission::validating(cluster.api(), widgets.rule(), |_| Verdict::Deny("frozen".into()));
    let _controller = Controller::start(&cluster, "--no-auto");
    let migration = Migration::of(&widgets);
    migration.wait_ready();

    migration.edit(json!({"retireVersions": [OLD]}));

    assert_eq!(migration.wait_stalled("StaleOwners")["objects"]["staleOwners"], 3);
    drop(denial);
    migration.wait_ready();
    assert_eq!(Vec::from_iter(widgets.owner_versions()), [NEW]);
}

#[test]
fn a_denied_object_stalls_it_until_the_denial_is_lifted() {
    let cluster = Cluster::take();
    let widgets = Widgets::stale(&cluster, 100);
    let denial = widgets.deny(7);
    let _controller = Controller::start(&cluster, "--no-auto");
    let migration = Migration::of(&widgets);

    let entry = migration.wait_stalled("AdmissionDenied");

    assert_eq!((&entry["objects"]["migrated"], &entry["objects"]["failed"]), (&json!(99), &json!(1)));
    assert_eq!((text(&entry["failures"][0]["namespace"]), text(&entry["failures"][0]["name"])), ("team-1", "w7"));
    assert_eq!((widgets.encoded_at(NEW), widgets.is_trimmed()), (99, false));
    drop(denial);
    migration.wait_ready();
    widgets.assert_migrated(100);
}

#[test]
fn loss_stalls_it_until_that_path_is_accepted_and_no_value_is_shown() {
    let cluster = Cluster::take();
    let widgets = lossy(&cluster, 150);
    let controller = Controller::start(&cluster, "--no-auto");
    let migration = Migration::with(&widgets, json!({"allowDataLoss": ["spec.note"]}));

    let entry = migration.wait_stalled("DataLoss");

    assert_contains(text(&entry["failures"][0]["message"]), "spec.color");
    assert_eq!((&entry["objects"]["failed"], widgets.encoded_at(OLD)), (&json!(150), 150));
    assert!(items(&entry["failures"]).len() < 150, "the list of failures is not capped");
    migration.edit(json!({"allowDataLoss": ["spec.color"]}));
    let ready = migration.wait_ready();
    widgets.assert_migrated(150);
    let events = cluster.api().get("/apis/events.k8s.io/v1/events").text();
    for shown in [entry.to_string(), ready.to_string(), events, controller.process.stderr()] {
        assert!(!shown.contains("blue"), "a value in {shown}");
    }
}

#[test]
fn a_dry_run_reports_writes_nothing_and_is_never_ready() {
    let cluster = Cluster::take();
    let (clean, lossy) = (Widgets::stale(&cluster, 5), lossy(&cluster, 5));
    let before = (clean.records(), lossy.records());
    let _controller = Controller::start(&cluster, "--no-auto");

    let migration = Migration::with(&clean, json!({"dryRun": true}));
    let object = migration.wait_reason("DryRun");
    let entry = Migration::with(&lossy, json!({"dryRun": true})).wait_stalled("DataLoss");

    assert_eq!((text(&resource(&object)["phase"]), &resource(&object)["objects"]["migrated"]), ("Pending", &json!(5)));
    assert_eq!(entry["objects"]["failed"], 5);
    assert_eq!((clean.records(), lossy.records()), before);
    assert!(!clean.is_trimmed() && !lossy.is_trimmed());
    migration.edit(json!({"dryRun": false}));
    migration.wait_ready();
    clean.assert_migrated(5);
    migration.edit(json!({"dryRun": true}));
    migration.wait_reason("DryRun");
}

#[test]
fn a_new_run_id_forces_a_pass_over_a_crd_that_looks_clean() {
    let cluster = Cluster::take();
    let widgets = Widgets::stale(&cluster, 0);
    let _controller = Controller::start(&cluster, "--no-auto");
    let migration = Migration::of(&widgets);
    migration.wait_ready();
    // As a restore of etcd leaves it: stored at the old version, and with no field owner to show that.
    widgets.create(1);
    let (record, mut object) = (widgets.record(0), widgets.record(0).json());
    object["apiVersion"] = format!("{}/{OLD}", widgets.group).into();
    object["metadata"].as_object_mut().unwrap().remove("managedFields");
    cluster.etcd().put(&record.key, object.to_string());

    migration.edit(json!({"runId": "after-restore"}));

    migration.wait_ready();
    widgets.assert_migrated(1);
}

#[test]
fn it_is_reconciling_and_writes_nothing_while_the_fence_waits() {
    let cluster = Cluster::take();
    let widgets = Widgets::stale(&cluster, 3);
    let _controller = Controller::start(&cluster, "--no-auto --settle 1h");
    let migration = Migration::of(&widgets);

    let object = migration.wait_reason("Settling");

    assert_eq!(text(&resource(&object)["phase"]), "Waiting");
    assert!(migration.is("Reconciling") && !migration.is("Stalled"), "{object}");
    holds_for(QUIET, "nothing is rewritten", || widgets.encoded_at(OLD) == 3);
}
