//! The rendered Deployment's command line, under the chart's ServiceAccount.

use e2e::*;

use crate::release::{Release, try_spec_edit, try_trim, wait_for_refusal};

const LEADS: &str = "storage_migrator_leader 1";
const SECRETS: &str = "/api/v1/namespaces/default/secrets";

#[test]
fn it_migrates_its_groups_fails_over_and_is_refused_the_rest() {
    let release = Release::new(4);
    let plane = &release.plane;
    let [first, later] = [(); 2].map(|()| Widgets::install(plane));
    let foreign = Widgets::stale(plane, 2);
    let notes = release.deploy(&json!({"apiGroups": [first.group, later.group], "replicas": 2,
        "flowSchema": {"enabled": true}, "extraArgs": ["--lease-duration=6s"]}));
    let mut leader = release.pod().start();
    leader.wait_for_metric(LEADS);
    let standby = release.pod().start();

    first.create(5);
    first.store(NEW);
    release.wait_for_reason(&first.name, "Migrated");
    first.assert_migrated(5);
    wait_until("an event", || {
        let events = plane.api().list("/apis/events.k8s.io/v1/namespaces/default/events");
        events.iter().any(|event| event["regarding"]["name"] == first.name)
    });
    assert_rewrites_have_their_own_priority(plane, 5);

    leader.process.sigkill();
    later.create(5);
    later.store(NEW);
    standby.wait_for_metric(LEADS);
    release.wait_for_reason(&later.name, "Migrated");
    later.assert_migrated(5);

    standby.wait_for_metric("storage_migrator_crds_needing_migration 1");
    release.wait_for_reason(&foreign.name, "OutOfScope");
    assert_contains(&standby.process.stderr(), "it needs migration, but");
    release.request("foreign", json!({"resources": [foreign.name]}));
    let blocked = release.wait_for_reason("foreign", "OutOfScope");
    assert_contains(&blocked["status"].to_string(), "apiGroups");
    assert_eq!(foreign.encoded_at(OLD), 2);
    standby.stop();

    let account = release.pod().account();
    assert_eq!(account.get(SECRETS).code, 403);
    assert_eq!(account.get(&foreign.collection(NEW)).code, 403);
    assert_eq!(account.delete(&first.path(NEW, 0)).code, 403);
    assert_eq!(try_spec_edit(&account, &first).code, 403);
    if plane.minor_version() >= 30 {
        notes.says("any trim outside its reach");
        wait_for_refusal("may trim only CRDs in its own groups", || try_trim(&account, &foreign));
        try_trim(&account, &first).ok();
        try_trim(plane.api(), &foreign).ok();
    } else {
        notes.says("No admission policy is installed");
        try_trim(&account, &foreign).ok();
    }
}

#[test]
fn with_every_group_it_rewrites_secrets_and_crds_but_changes_no_spec() {
    let release = Release::new(3);
    let plane = &release.plane;
    let widgets = Widgets::stale(plane, 2);
    plane.api().post(SECRETS, &json!({"metadata": {"name": "password"}})).ok();
    let notes = release.deploy(&json!({"apiGroups": ["*"]})).says("Secrets");
    let account = release.pod().account();
    if plane.minor_version() >= 30 {
        notes.says("can edit the policy itself");
        wait_for_refusal("may not write a CRD's spec", || try_spec_edit(&account, &widgets));
        try_spec_edit(plane.api(), &widgets).ok();
    } else {
        notes.says("and the spec too");
        try_spec_edit(&account, &widgets).ok();
    }
    account.merge_patch(&widgets.crd().path(), &json!({})).ok();

    let controller = release.pod().start();
    release.wait_for_reason(&widgets.name, "Migrated");
    widgets.assert_migrated(2);
    let built_ins = ["secrets", "customresourcedefinitions.apiextensions.k8s.io"];
    release.request("rotation", json!({"resources": built_ins, "runId": "key-2"}));
    let request = release.wait_for_reason("rotation", "Migrated");
    for (resource, count) in built_ins.into_iter().zip([3, 2]) {
        let mut reports = items(&request["status"]["resources"]).iter();
        let report = reports.find(|report| report["name"] == resource).unwrap();
        // The Secrets are the password, the guard's certificate and Helm's record of the release.
        assert_eq!(report["objects"]["migrated"], count, "{report}");
    }
    controller.stop();
}

/// Judged by the API server's own counters.
fn assert_rewrites_have_their_own_priority(plane: &Plane, rewrites: u64) {
    let metrics = plane.api().get("/metrics").text();
    let dispatched = |schema: &str, level: &str| -> u64 {
        let series = format!(
            r#"apiserver_flowcontrol_dispatched_requests_total{{flow_schema="{schema}",priority_level="{level}"}} "#
        );
        let count = metrics.lines().find_map(|line| line.strip_prefix(&series));
        count.map_or(0, |count| count.parse().unwrap())
    };
    assert!(dispatched("sm-storage-migrator", "sm-storage-migrator") >= rewrites);
    assert!(dispatched("sm-storage-migrator-control", "workload-low") > 0);
}
