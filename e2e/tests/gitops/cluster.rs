//! The same against a cluster, where Helm has installed what Flux's objects describe. No controller of Flux runs.

use std::sync::LazyLock;

use e2e::*;

use crate::fixture::*;

const FILE: &str = "apps/operator.yaml";

static PLANE: LazyLock<Plane> = LazyLock::new(|| {
    let plane = Plane::start();
    let kinds = [
        ("helm.toolkit.fluxcd.io", "v2", "HelmRelease", "helmreleases"),
        ("source.toolkit.fluxcd.io", "v1", "HelmRepository", "helmrepositories"),
        ("argoproj.io", "v1alpha1", "Application", "applications"),
    ];
    for (group, version, kind, plural) in kinds {
        let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let crd = Crd(json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{group}")},
            "spec": {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
                "versions": [{"name": version, "served": true, "storage": true, "subresources": {"status": {}},
                    "schema": {"openAPIV3Schema": schema}}]}}));
        crd.apply(plane.api()).ok();
        crd.wait_until_in_effect(plane.api());
    }
    plane
});

fn apply(manifest: &str) {
    PLANE.kubectl("apply --server-side -f -").stdin(manifest).run().success();
}

/// As Flux's or Argo CD's controller would.
fn mark_applied(object: &str) {
    let status = json!({"observedGeneration": 1, "conditions": [{"type": "Ready", "status": "True"}], "sync": {"status": "Synced"}});
    PLANE
        .kubectl(&format!("patch {object} --subresource status --type merge -p"))
        .arg(json!({"status": status}).to_string())
        .run()
        .success();
}

fn check(repository: &Repository, flags: &str) -> Cmd {
    inside(PLANE.migrator("check --qps 0 -f apps").words(flags), repository)
}

fn fill(group: &str) -> Widgets {
    crd(group).wait_until_in_effect(PLANE.api());
    let widgets = Widgets::installed(&PLANE, crd(group));
    widgets.create(1);
    widgets.trim_by_hand(&[OLD, NEW]);
    widgets
}

#[track_caller]
fn judges_each_bump(repository: &Repository, object: &str, chart: &str) {
    check(repository, "").run().success().says("1 CRD");
    mark_applied(object);
    let fetched = CHARTS.requests_for(chart);
    check(repository, "").run().success();
    assert_eq!(CHARTS.requests_for(chart), fetched);
    repository.edit(FILE, INSTALLED, HARMLESS);
    check(repository, "").run().success().says("1 CRD: 0 blockers, 0 warnings");
    for (version, code) in HARMFUL {
        repository.git("checkout --quiet .");
        let line = repository.edit(FILE, INSTALLED, version);
        assert_blocked(check(repository, ""), code, FILE, line);
    }
}

#[test]
fn a_helm_release_is_compared_with_the_installed_one() {
    let (name, group) = ("by-flux", "flux.example.com");
    publish(&CHARTS, name, group);
    let manifest =
        helm_repository(&CHARTS.repository()) + &helm_release(name, name) + "  valuesFrom: [{kind: Secret, name: v}]\n";
    let repository = Repository::new([(FILE, &manifest)]);
    let helm = |words: &str| {
        inside(PLANE.helm(3, &format!("{words} {name} {name} --repo {}", CHARTS.repository())), &repository)
    };
    helm("install --version 1.0.0").run().success();
    apply(&format!(
        "{manifest}---\napiVersion: v1\nkind: Secret\nmetadata: {{name: v}}\nstringData: {{values.yaml: 'a: b'}}\n"
    ));
    let widgets = fill(group);

    judges_each_bump(&repository, "helmrelease/by-flux", name);

    repository.edit(FILE, "4.0.0", "2.0.0");
    inside(PLANE.migrator("prepare -f apps --allow-crd-changes").words(FAST), &repository).run().success();
    helm("upgrade --version 2.0.0").run().success();
    assert_eq!(widgets.list(NEW).len(), 1);
}

#[test]
fn an_application_is_compared_with_the_installed_one() {
    let (name, group) = ("by-argo", "argo.example.com");
    publish(&CHARTS, name, group);
    let manifest = argo(&CHARTS.repository(), name);
    apply(&format!("{manifest}---\n{}", yaml(&crd(group).0)));
    fill(group);

    judges_each_bump(&Repository::new([(FILE, manifest)]), "application/operator", name);
}

#[test]
fn an_encrypted_value_fails_the_check_only_beside_a_change() {
    let release = helm_repository(&CHARTS.repository())
        + &helm_release("sops", "operator")
        + "  valuesFrom: [{kind: Secret, name: sops}]\n";
    let with = |values: &str| {
        format!(
            "{release}---\napiVersion: v1\nkind: Secret\nmetadata: {{name: sops}}\nstringData: {{values.yaml: '{values}'}}\n"
        )
    };
    apply(&with("password: hunter2"));
    mark_applied("helmrelease/sops");
    let repository = Repository::new([(FILE, with("ENC[AES256_GCM,data:a]"))]);

    check(&repository, "").run().success().says("NotRendered").says("not proven safe").never_says("hunter2");

    repository.edit(FILE, INSTALLED, HARMLESS);
    check(&repository, "").run().exits(1).says("NotRendered");
}
