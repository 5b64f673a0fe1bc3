//! `config/viewer`, applied and bound as docs/start/install.md says.

use e2e::*;

use crate::example_widgets;

#[test]
fn the_viewer_reads_all_but_secrets_and_config_maps_and_writes_nothing() {
    let plane = Plane::start();
    let widgets = example_widgets(&plane, 2);
    let folder = tools::repository().join("config/viewer");
    let kubectl = |words: &str| plane.kubectl(words).current_dir(&folder).run().success();
    kubectl("apply -k .");
    kubectl("create serviceaccount ci");
    kubectl("create clusterrolebinding ci --clusterrole storage-migrator-viewer --serviceaccount default:ci");
    let api = plane.api().with_token(&plane.api().service_account_token("default", "ci"));
    let viewer = plane.kubeconfig().with_token(api.token());
    wait_until("the role to take effect", || api.get("/metrics").is_ok());

    assert_eq!(unlistable(&api), ["configmaps", "events", "events", "secrets"]);
    let status = viewer.migrator(&format!("status {} -o json", widgets.name)).run().success().resource();
    assert_eq!(status["reason"], "NeedsMigration");
    let release = widgets.crd().remove(OLD).0.to_string();
    let report = viewer.migrator("check -o json -f -").stdin(release).run().exits(1).json();
    let outcome =
        |code: &str| items(&report["checks"]).iter().find(|check| check["code"] == code).unwrap()["outcome"].clone();
    assert_eq!(
        [outcome("DataLoss"), outcome("AdmissionRuleStale"), outcome("HelmReleaseStale")],
        ["checked", "checked", "skipped"],
        "{report:#}"
    );
    widgets.migrate("").success();
    let safe = |flags: &str| {
        let check = viewer.migrator(&format!("check --strict {flags} -f -"));
        check.stdin(widgets.crd().remove(OLD).0.to_string()).run()
    };
    // The objects were written through the old version a moment ago.
    safe("--ignore VersionInUse").success().says("0 unknown").says("Not looked at: ApplyRejected, as a dry run");
    safe("--release default/operator").exits(1).says("UNKNOWN  HelmReleaseStale");
    let role = kubectl("get clusterrole storage-migrator-viewer -o json").json();
    for verb in items(&role["rules"]).iter().flat_map(|rule| items(&rule["verbs"])) {
        assert!(["get", "list", "watch"].contains(&text(verb)), "{verb}");
    }

    kubectl("apply -f helm.yaml");
    kubectl("create rolebinding ci -n team-0 --clusterrole storage-migrator-viewer-helm --serviceaccount default:ci");
    wait_until("Helm's records", || api.get("/api/v1/namespaces/team-0/secrets").is_ok());
    assert_eq!(api.get("/api/v1/namespaces/team-1/secrets").code, 403);
}

/// The resources in discovery that can be listed, but not by this account.
fn unlistable(api: &Api) -> Vec<String> {
    let groups = api.get("/apis").ok();
    let preferred = |group: &Value| format!("/apis/{}", text(&group["preferredVersion"]["groupVersion"]));
    let mut refused = Vec::new();
    for prefix in items(&groups["groups"]).iter().map(preferred).chain(["/api/v1".to_owned()]) {
        for resource in items(&api.get(&prefix).ok()["resources"]) {
            let name = text(&resource["name"]);
            if items(&resource["verbs"]).contains(&json!("list")) && !api.get(&format!("{prefix}/{name}")).is_ok() {
                refused.push(name.to_owned());
            }
        }
    }
    refused.sort();
    refused
}
