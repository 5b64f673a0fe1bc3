//! Install the first release's chart, upgrade to this one, uninstall, and install again.

use e2e::*;

use crate::read;
use crate::release::{OUR_CRD, REQUESTS, Release, chart, try_trim};

const PODS: &str = "/api/v1/namespaces/ops/pods";

#[test]
fn helm_3_installs_upgrades_and_uninstalls() {
    whole_life(3);
}

#[test]
fn helm_4_installs_upgrades_and_uninstalls() {
    whole_life(4);
}

fn whole_life(major: u8) {
    let mut release = Release::new(major);
    let api = release.plane.api().clone();
    let _workloads = release.plane.controller_manager("deployment,replicaset,garbagecollector", "");
    let restricted = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    api.post("/api/v1/namespaces", &json!({"metadata": {"name": "ops", "labels": restricted}})).ok();
    let widgets = Widgets::stale(&release.plane, 3);

    release.chart = tools::repository().join("e2e/tests/compatibility/fixtures/chart.tgz");
    release.deploy(&json!({}));
    release.request("mine", json!({"resources": [widgets.name], "retireVersions": [OLD]}));
    let request = api.get(&format!("{REQUESTS}/mine")).ok();
    let account = release.pod().account();

    // With --reuse-values, Helm leaves out the defaults of the values that the earlier chart lacked.
    release.chart = chart();
    let upgrade = release.helm("upgrade sm --reuse-values --set commonLabels.team=a").arg(&release.chart);
    upgrade.run().success().says("only observes");
    let crd = yaml_documents(&read("config/crd/crd.yaml")).remove(0);
    assert_eq!(status_fields(&api.get(OUR_CRD).ok()), status_fields(&crd), "our CRD is upgraded");
    assert_eq!(api.get(&format!("{REQUESTS}/mine")).ok(), request);
    wait_until("the new pod to be admitted", || {
        api.list(PODS).iter().any(|pod| pod["metadata"]["labels"]["team"] == "a")
    });

    let observer = release.pod().start();
    observer.wait_for_metric("storage_migrator_crds_needing_migration 1");
    assert_contains(&try_trim(&account, &widgets).text(), "cannot patch resource");
    assert_eq!(account.get(&widgets.collection(NEW)).code, 403);
    observer.stop();
    assert_eq!((api.list(REQUESTS).len(), widgets.encoded_at(OLD)), (1, 3));

    let values = json!({"apiGroups": [widgets.group], "auto": false, "flowSchema": {"enabled": true},
        "grafanaDashboard": {"enabled": true}});
    release.deploy(&values).says(&widgets.group);
    // The server loads a changed policy about a second after the role.
    wait_until("the right to trim", || try_trim(&account, &widgets).is_ok());
    let controller = release.pod().start();
    release.wait_for_reason("mine", "Migrated");
    widgets.assert_migrated(3);
    controller.stop();

    let manifest = release.helm("get manifest sm").run().success().stdout;
    release.helm("uninstall sm").run().success();
    let left = release.plane.kubectl("get -f - --ignore-not-found -o name").stdin(manifest).run().success();
    assert_eq!(
        left.stdout.trim(),
        "namespace/storage-migrator-saved\ncustomresourcedefinition.apiextensions.k8s.io/storagemigrations.storage-migrator.io"
    );
    wait_until("the pods to go", || api.list(PODS).is_empty());

    release.deploy(&json!({}));
    assert_eq!(api.list(REQUESTS).len(), 1, "the request outlives the release");

    api.delete(OUR_CRD).ok();
    wait_until("our CRD to go, with no controller to help it", || api.get(OUR_CRD).code == 404);
}

/// The fields of one entry of `status.resources`.
fn status_fields(crd: &Value) -> Vec<String> {
    let status = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"];
    status["properties"]["resources"]["items"]["properties"].as_object().unwrap().keys().cloned().collect()
}
