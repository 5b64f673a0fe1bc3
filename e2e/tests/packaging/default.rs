//! The chart with its default groups: every custom resource, under rights that an admission policy confines.

use e2e::*;

use crate::release::{Release, try_spec_edit, try_trim, wait_for_refusal};

const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";
const ROLE: &str = "/apis/rbac.authorization.k8s.io/v1/clusterroles/sm-storage-migrator-custom";

/// The default takes admission policies, whichever Kubernetes the other tests run on.
fn release(major: u8) -> Release {
    Release::on(Plane::options().version("1.34.3"), major)
}

fn groups_of_role(release: &Release) -> Vec<String> {
    let role = release.plane.api().get(ROLE).ok();
    items(&role["rules"]).iter().map(|rule| text(&rule["apiGroups"][0]).to_owned()).collect()
}

fn an_operator_that_comes_later_is_taken_through_its_releases(major: u8) {
    let (release, port) = (release(major), Port::reserve());
    release
        .deploy(&json!({"guard": {"url": format!("https://{}/validate", port.address())}}))
        .says("Flux Kustomization");
    let controller = release.pod().start_guarding_at(port);

    let mut crd = Crd::widgets("example.com");
    release.upgrade_operator(Some(&crd)).success();
    let widgets = Widgets::installed(&release.plane, crd.clone());
    widgets.create(20);
    let specs = || Vec::from_iter(widgets.records().iter().map(|record| record.json()["spec"].take()));
    let before = specs();
    Guard::wait_until_in_effect(release.plane.api(), &crd);
    assert_contains(&release.plane.api().delete(&crd.path()).text(), "its 20 objects");

    release.upgrade_operator(Some(crd.store(NEW))).success();
    controller
        .wait_for_metric(r#"storage_migrator_version_removable{resource="widgets.example.com",version="v1alpha1"} 1"#);
    release.upgrade_operator(Some(crd.remove(OLD))).success();
    assert_eq!((specs(), widgets.encoded_at(NEW)), (before, 20));
    widgets.apply(NEW, 0, Widgets::spec(0)).ok();
    controller.stop();

    release.helm("upgrade sm --reuse-values --set commonLabels.team=a").arg(&release.chart).run().success();
    assert_eq!(groups_of_role(&release), ["example.com"]);
    release.helm("uninstall sm").run().success();
    release
        .plane
        .kubectl("get clusterroles,clusterrolebindings,roles,rolebindings -A")
        .run()
        .success()
        .never_says("storage-migrator");
}

#[test]
fn with_helm_3_an_operator_that_comes_later_is_taken_through_its_releases() {
    an_operator_that_comes_later_is_taken_through_its_releases(3);
}

#[test]
fn with_helm_4_an_operator_that_comes_later_is_taken_through_its_releases() {
    an_operator_that_comes_later_is_taken_through_its_releases(4);
}

#[test]
fn the_role_follows_the_crds_and_the_account_can_widen_nothing() {
    let release = release(4);
    let api = release.plane.api();
    let install = |group: &str| {
        let mut crd = Crd::widgets(group);
        crd.annotate("api-approved.kubernetes.io", "unapproved, for a test").store(NEW);
        Widgets::install_crd(&release.plane, crd)
    };
    let [ours, gateway, kubernetes] = ["example.com", "gateway.networking.k8s.io", "other.k8s.io"].map(install);
    release.deploy(&json!({}));
    let (controller, account) = (release.pod().start(), release.pod().account());
    let has_groups = |groups: &[&str]| wait_until("the role", || groups_of_role(&release) == groups);
    has_groups(&["example.com", "gateway.networking.k8s.io"]);

    let rule = |group: &str, resource: &str, verb: &str| json!({"rules": [{"apiGroups": [group], "resources": [resource], "verbs": [verb]}]});
    for patch in [
        rule("", "secrets", "get"),
        rule("*", "widgets", "get"),
        rule("apps", "deployments", "patch"),
        rule("rbac.authorization.k8s.io", "clusterroles", "patch"),
        rule("other.k8s.io", "widgets", "get"),
        rule("storage-migrator.io", "storagemigrations", "patch"),
        rule("example.com", "*", "get"),
        rule("example.com", "widgets", "delete"),
        rule("example.com", "widgets", "*"),
        json!({"rules": [{"nonResourceURLs": ["*"], "verbs": ["get"]}]}),
        json!({"aggregationRule": {"clusterRoleSelectors": [{}]}}),
        json!({"metadata": {"labels": {"rbac.authorization.k8s.io/aggregate-to-view": "true"}}}),
    ] {
        wait_for_refusal("storage-migrator may", || account.merge_patch(&format!("{ROLE}?dryRun=All"), &patch));
    }
    account.merge_patch(&format!("{ROLE}?dryRun=All"), &json!({"rules": null})).ok();
    let label = json!({"metadata": {"labels": {"a": "b"}}});
    for path in [
        format!("{RBAC}/clusterroles/view"),
        format!("{RBAC}/clusterroles/sm-storage-migrator-manage-role"),
        format!("{RBAC}/clusterrolebindings/sm-storage-migrator-custom"),
        "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies/sm-storage-migrator-custom".to_owned(),
        "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/another".to_owned(),
    ] {
        assert_eq!(account.merge_patch(&path, &label).code, 403, "{path}");
    }
    assert_eq!((account.get("/api/v1/namespaces/ops/secrets").code, try_spec_edit(&account, &ours).code), (403, 403));
    wait_for_refusal("its own groups", || try_trim(&account, &kubernetes));
    try_trim(&account, &gateway).ok();

    api.merge_patch(ROLE, &json!({"rules": []})).ok();
    api.delete(&gateway.crd().path()).ok();
    has_groups(&["example.com"]);
    controller.stop();
}

#[test]
fn with_no_policy_it_grants_nothing_and_prints_the_clusters_groups() {
    let release = Release::new(3);
    for group in ["b.example.com", "a.example.com"] {
        Crd::widgets(group).apply(release.plane.api()).ok();
    }
    release
        .deploy(&json!({"admissionPolicy": {"enabled": false}}))
        .says("only observes")
        .says("'apiGroups={a.example.com,b.example.com}'");
    let manifest = release.helm("get manifest sm").run().success().says("--api-groups=\"");
    manifest
        .never_says("escalate")
        .never_says("customresourcedefinitions/status")
        .never_says("ValidatingWebhookConfiguration");
}
