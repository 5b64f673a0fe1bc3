//! The request and the Argo CD health check of docs/guides/gitops.md.

use e2e::*;

use crate::release::{REQUESTS, Release};
use crate::{example_widgets, find, yaml_blocks};

#[test]
#[ignore = "needs lua5.1"]
fn the_gate_is_healthy_only_when_the_version_can_go() {
    let blocks = yaml_blocks("docs/guides/gitops.md");
    let documents: Vec<_> = blocks.iter().flat_map(|block| yaml_documents(block)).collect();
    let key = "resource.customizations.health.storage-migrator.io_StorageMigration";
    let check = text(&find(&documents, "ConfigMap")["data"][key]);
    let health = |request: &Value| {
        let program = format!("obj = {}\nprint((function()\n{check}\nend)().status)", lua(request));
        Cmd::new("lua5.1").arg("-").stdin(program).run().success().stdout.trim().to_owned()
    };
    let release = Release::new(4);
    let (api, path) = (release.plane.api(), format!("{REQUESTS}/example"));
    let widgets = example_widgets(&release.plane, 3);
    let denial = widgets.deny(0);
    release.deploy(&json!({"apiGroups": ["example.com"], "auto": false}));

    let unseen = api.post(REQUESTS, find(&documents, "StorageMigration")).ok();
    assert_eq!(health(&unseen), "Progressing");
    let controller = release.pod().start();
    assert_eq!(health(&release.wait_for_reason("example", "AdmissionDenied")), "Degraded");

    drop(denial);
    assert_eq!(health(&release.wait_for_reason("example", "Migrated")), "Healthy");
    widgets.assert_migrated(3);
    widgets.remove(OLD);
    controller.stop();

    let edited = api.merge_patch(&path, &json!({"spec": {"retireVersions": [NEW]}})).ok();
    assert_eq!(health(&edited), "Progressing", "Ready is left over from the last generation");
}

/// Argo CD's server-side diff and Flux's first step are this request, so neither gets as far as a gate beside the CRD.
#[test]
fn a_dry_run_of_the_release_is_refused_until_the_migration() {
    let widgets = Widgets::stale(Plane::shared(), 1);
    let mut crd = widgets.crd();
    let path = format!("{}?dryRun=All&force=true", crd.remove(OLD).path());
    let diff = || widgets.api().apply(&path, "argocd-controller", &crd.0);
    let refusal = diff().json();
    assert_eq!(refusal["reason"], "Invalid", "which Flux's `force` answers by deleting the CRD");
    assert_eq!(refusal["details"]["causes"][0]["field"], "status.storedVersions[0]");

    widgets.migrate("").success();

    diff().ok();
}

/// A JSON value as a Lua expression.
fn lua(value: &Value) -> String {
    let table = |entries: Vec<String>| format!("{{{}}}", entries.join(", "));
    match value {
        Value::Null => "nil".to_owned(),
        Value::Array(elements) => table(elements.iter().map(lua).collect()),
        Value::Object(fields) => {
            table(fields.iter().map(|(key, value)| format!("[{key:?}] = {}", lua(value))).collect())
        }
        scalar => scalar.to_string(),
    }
}
