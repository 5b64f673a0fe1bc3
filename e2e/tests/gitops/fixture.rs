//! An operator's chart in several versions, and each installer's way to name it.

use std::sync::LazyLock;

use e2e::*;

pub const GROUP: &str = "example.com";
pub const INSTALLED: &str = "1.0.0";
pub const HARMLESS: &str = "1.1.0";
/// Each version, with the blocker that it brings.
pub const HARMFUL: [(&str, &str); 3] =
    [("2.0.0", "CrdRemoved"), ("3.0.0", "StoredVersionDropped"), ("4.0.0", "DataLoss")];

pub static CHARTS: LazyLock<Charts> = LazyLock::new(|| {
    let charts = Charts::start();
    publish(&charts, "operator", GROUP);
    charts
});

pub fn yaml(value: &Value) -> String {
    serde_saphyr::to_string(value).unwrap()
}

/// The label is Argo CD's mark too, so that it prunes the CRD.
pub fn crd(group: &str) -> Crd {
    Crd::widgets(group).add(NEW).store(NEW).label("app.kubernetes.io/instance", "operator").clone()
}

pub fn publish(charts: &Charts, name: &str, group: &str) {
    let versions = [
        (INSTALLED, Some(crd(group))),
        (HARMLESS, Some(crd(group).field(NEW, "shape", json!({"type": "string"})).clone())),
        ("2.0.0", None),
        ("3.0.0", Some(crd(group).remove(OLD).clone())),
        ("4.0.0", Some(crd(group).without_field(OLD, "color").without_field(NEW, "color").clone())),
    ];
    for (version, crd) in versions {
        let template = format!(
            "{{{{ if .Values.crds.install }}}}\n{}{{{{ end }}}}",
            crd.map(|it| yaml(&it.0)).unwrap_or_default()
        );
        charts.publish(name, version, &[("values.yaml", "crds: {install: true}"), ("templates/crd.yaml", &template)]);
    }
}

pub fn widget() -> String {
    format!("apiVersion: {GROUP}/{NEW}\nkind: Widget\nmetadata: {{name: a, namespace: a}}\nspec: {{color: red}}\n")
}

pub fn helm_repository(url: &str) -> String {
    let kind = if url.starts_with("oci://") { "oci" } else { "default" };
    format!(
        "apiVersion: source.toolkit.fluxcd.io/v1\nkind: HelmRepository\nmetadata: {{name: stable, namespace: default}}\n\
         spec: {{url: '{url}', type: {kind}}}\n---\n"
    )
}

/// More of its spec may follow, indented by two.
pub fn helm_release(name: &str, chart: &str) -> String {
    format!(
        "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {{name: {name}, namespace: default}}\nspec:\n  \
         chart:\n    spec:\n      chart: {chart}\n      version: {INSTALLED}\n      sourceRef: {{kind: HelmRepository, name: stable}}\n"
    )
}

pub fn flux() -> String {
    helm_repository(&CHARTS.repository()) + &helm_release("operator", "operator")
}

/// `sources` is indented by two.
pub fn application(sources: &str) -> String {
    format!(
        "apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {{name: operator, namespace: default}}\nspec:\n  \
         destination: {{name: in-cluster, namespace: default}}\n  syncPolicy: {{automated: {{prune: true}}}}\n  {sources}\n"
    )
}

pub fn argo(url: &str, chart: &str) -> String {
    application(&format!("source:\n    repoURL: '{url}'\n    chart: {chart}\n    targetRevision: {INSTALLED}"))
}

/// More of its spec may follow, indented by two.
pub fn flux_kustomization(name: &str, path: &str) -> String {
    format!(
        "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {{name: {name}, namespace: default}}\nspec:\n  \
         sourceRef: {{kind: GitRepository, name: flux-system}}\n  prune: true\n  path: {path}\n"
    )
}

/// A repository with this as `apps/operator.yaml`, beside a Widget.
pub fn repository(manifest: &str) -> Repository {
    Repository::new([("apps/operator.yaml", manifest), ("apps/widget.yaml", &widget())])
}

pub fn inside(command: Cmd, repository: &Repository) -> Cmd {
    command
        .current_dir(repository.path())
        .env("PATH", path_with_helm(4))
        .env("SSL_CERT_FILE", CHARTS.certificate_file())
}

pub fn check(repository: &Repository, words: &str) -> Cmd {
    inside(Cmd::migrator("check --from-ref main").words(words), repository)
}

/// Each finding as `severity Code file:line`, sorted, after the exit code is asserted.
#[track_caller]
pub fn findings(command: Cmd, exit: i32) -> Vec<String> {
    let report = command.words("-o json").run().exits(exit).json();
    // A failing test shows it.
    println!("{}", report["findings"]);
    let describe = |finding: &Value| {
        let place = &finding["locations"][0];
        let at = if place.is_null() { String::new() } else { format!(" {}:{}", text(&place["file"]), place["line"]) };
        format!("{} {}{at}", text(&finding["severity"]), text(&finding["code"]))
    };
    let mut all: Vec<_> = items(&report["findings"]).iter().map(describe).collect();
    all.sort();
    all.dedup();
    all
}

#[track_caller]
pub fn assert_blocked(command: Cmd, code: &str, file: &str, line: usize) {
    let (found, expected) = (findings(command, 1), format!("blocker {code} {file}:{line}"));
    assert!(found.contains(&expected), "expected {expected} among {found:?}");
}

#[track_caller]
pub fn assert_safe(command: Cmd) {
    assert_eq!(findings(command.arg("--strict"), 0), [""; 0]);
}
