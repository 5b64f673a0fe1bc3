//! One line changes, and each installer's form is judged as that installer would apply it.

use e2e::*;

use crate::fixture::*;

const FILE: &str = "apps/operator.yaml";

#[track_caller]
fn judges_each_bump(repository: &Repository, file: &str, input: &str, major: u8) {
    let check = || check(repository, input).env("PATH", path_with_helm(major));
    repository.edit(file, INSTALLED, HARMLESS);
    assert_safe(check());
    for (version, code) in HARMFUL {
        repository.git("checkout --quiet .");
        let line = repository.edit(file, INSTALLED, version);
        assert_blocked(check(), code, file, line);
    }
}

#[test]
fn a_helm_release_from_a_repository_or_a_registry() {
    let registry = format!("oci://{}", CHARTS.registry());
    let oci_repository = format!(
        "apiVersion: source.toolkit.fluxcd.io/v1\nkind: OCIRepository\nmetadata: {{name: operator}}\n\
         spec:\n  url: {registry}/operator\n  ref:\n    tag: {INSTALLED}\n---\napiVersion: helm.toolkit.fluxcd.io/v2\n\
         kind: HelmRelease\nmetadata: {{name: operator}}\nspec: {{chartRef: {{kind: OCIRepository, name: operator}}}}\n"
    );
    let from_registry = helm_repository(&registry) + &helm_release("operator", "operator");
    for (manifest, major) in [(flux(), 3), (from_registry, 3), (oci_repository, 4)] {
        judges_each_bump(&repository(&manifest), FILE, "-f apps", major);
    }
}

#[test]
fn an_application_with_one_source_or_several() {
    let several = application(&format!(
        "sources:\n  - {{repoURL: 'https://example.com/fleet.git', ref: own}}\n  - repoURL: '{}'\n    chart: operator\n    \
         helm: {{valueFiles: [$own/values.yaml]}}\n    targetRevision: {INSTALLED}",
        CHARTS.registry()
    ));
    judges_each_bump(&repository(&argo(&CHARTS.repository(), "operator")), FILE, "-f apps", 4);

    let repository = repository(&several);
    repository.write("values.yaml", "replicas: 1\ncrds:\n  install: true\n");
    repository.git("remote add origin git@example.com:fleet.git");
    repository.commit();
    judges_each_bump(&repository, FILE, "-f apps", 4);
    repository.git("checkout --quiet .");
    let line = repository.edit("values.yaml", "true", "false");
    assert_blocked(check(&repository, "-f apps"), "CrdRemoved", "values.yaml", line);
}

#[test]
fn an_application_whose_own_chart_depends_on_the_operators() {
    let chart = format!(
        "apiVersion: v2\nname: wrapper\nversion: 0.1.0\ndependencies:\n- name: operator\n  repository: {}\n  version: {INSTALLED}\n",
        CHARTS.repository()
    );
    let repository = repository(&application("source: {repoURL: 'https://example.com/fleet.git', path: wrapper}"));
    repository.write("wrapper/Chart.yaml", chart);
    repository.write("wrapper/templates/a.yaml", "{{ if false }}\n{{ end }}\n");
    repository.commit();

    judges_each_bump(&repository, "wrapper/Chart.yaml", "-f .", 4);

    assert_eq!(repository.git("status --porcelain --ignored").stdout, " M wrapper/Chart.yaml\n");
}

#[test]
fn flux_kustomizations_are_followed_through_overlays_patches_and_variables() {
    let patch = |version: &str| {
        format!(
            "patches:\n- target: {{kind: HelmRelease}}\n  patch: |\n    - op: replace\n      path: /spec/chart/spec/version\n      value: {version}\n"
        )
    };
    let indented: String = patch(INSTALLED).lines().map(|line| format!("  {line}\n")).collect();
    let variable = format!("  postBuild:\n    substitute:\n      version: {INSTALLED}\n");
    let (overlay, cluster) = ("apps/production/kustomization.yaml", "clusters/production/apps.yaml");
    for (in_overlay, in_cluster, file) in [
        (patch(INSTALLED), "", overlay),
        (String::new(), &*indented, cluster),
        (patch("${version}"), &*variable, cluster),
    ] {
        let repository = Repository::new([
            (cluster, flux_kustomization("apps", "./apps/production") + in_cluster),
            (overlay, format!("resources: [../base/operator.yaml, ../base/widget.yaml]\n{in_overlay}")),
            ("apps/base/operator.yaml", flux().replace(INSTALLED, "0.0.1")),
            ("apps/base/widget.yaml", widget()),
        ]);
        let line = repository.edit(file, INSTALLED, "4.0.0");
        assert_blocked(check(&repository, "-k clusters/production"), "DataLoss", file, line);
    }
}

#[test]
fn a_chart_of_applications_is_followed_while_it_does_not_change() {
    let child = application("source: {path: child}");
    let repository = Repository::new([
        ("root/root.yaml", application("source: {path: apps}").replace("name: operator", "name: root")),
        ("apps/Chart.yaml", "apiVersion: v2\nname: apps\nversion: 1.0.0\n".to_owned()),
        ("apps/templates/child.yaml", child),
        ("child/crd.yaml", yaml(&crd(GROUP).0)),
    ]);
    repository.write("child/crd.yaml", yaml(&crd(GROUP).remove(OLD).0));

    assert_blocked(check(&repository, "-f root"), "StoredVersionDropped", "child/crd.yaml", 1);
}

#[test]
fn values_are_layered_as_flux_does() {
    let holder = |kind: &str, data: &str| {
        format!("---\napiVersion: v1\nkind: {kind}\nmetadata: {{name: v, namespace: default}}\n{data}\n")
    };
    let from_map = "  valuesFrom: [{kind: ConfigMap, name: v}]\n";
    let map = holder("ConfigMap", "data:\n  values.yaml: |\n    crds:\n      install: true");
    let targeted = "  valuesFrom: [{kind: Secret, name: v, valuesKey: k, targetPath: crds.install}]\n";
    let cases = [
        ("  values: {crds: {install: true}}\n".to_owned(), true),
        (format!("{from_map}{map}"), true),
        (format!("{from_map}  values: {{crds: {{install: yes}}}}\n{map}"), false),
        (
            format!("{targeted}  values: {{crds: {{install: yes}}}}\n{}", holder("Secret", "stringData: {k: 'true'}")),
            true,
        ),
    ];
    for (rest, is_removed) in cases {
        let repository = repository(&(flux() + &rest));
        let line = repository.edit(FILE, "true", "false");
        let expected = Vec::from_iter(is_removed.then(|| format!("blocker CrdRemoved {FILE}:{line}")));
        assert_eq!(findings(check(&repository, "-f apps"), is_removed.into()), expected, "{rest}");
    }
}

#[test]
fn flux_applies_a_charts_crds_folder_only_if_it_is_told_to() {
    let next = crd(GROUP).remove(OLD).field(NEW, "shape", json!({"type": "string"})).clone();
    CHARTS.publish("folder", INSTALLED, &[("crds/w.yaml", &yaml(&crd(GROUP).0))]);
    CHARTS.publish("folder", "2.0.0", &[("crds/w.yaml", &yaml(&next.0))]);
    for (policy, exit, expected) in
        [("Skip", 0, "warning CrdMissing"), ("CreateReplace", 1, "blocker StoredVersionDropped")]
    {
        let release = helm_release("operator", "folder") + &format!("  upgrade: {{crds: {policy}}}\n");
        let repository = repository(&(helm_repository(&CHARTS.repository()) + &release));
        let line = repository.edit(FILE, INSTALLED, "2.0.0");
        assert_eq!(findings(check(&repository, "-f apps"), exit), [format!("{expected} {FILE}:{line}")]);
        if policy == "Skip" {
            repository.commit();
            let line = repository.edit(FILE, "Skip", "CreateReplace");
            assert_eq!(findings(check(&repository, "-f apps"), 1), [format!("unknown NotRendered {FILE}:{line}")]);
        }
    }
}

#[test]
fn a_crd_is_removed_only_where_the_installer_deletes_it() {
    let unmarked = yaml(&Crd::widgets(GROUP).add(NEW).0);
    CHARTS.publish("unmarked", INSTALLED, &[("templates/w.yaml", &unmarked)]);
    CHARTS.publish("unmarked", "2.0.0", &[]);
    let keep = "  postRenderers:\n  - kustomize:\n      patches:\n      - target: {kind: CustomResourceDefinition}\n        \
                patch: '- {op: add, path: /metadata/annotations, value: {helm.sh/resource-policy: keep}}'\n";
    let spared = [
        argo(&CHARTS.repository(), "unmarked"),
        argo(&CHARTS.repository(), "operator").replace("prune: true", "selfHeal: true"),
        flux() + keep,
    ];
    for manifest in spared {
        let repository = repository(&manifest);
        repository.edit(FILE, INSTALLED, "2.0.0");
        assert_safe(check(&repository, "-f apps"));
    }

    let ignored = yaml(&crd(GROUP).annotate("kustomize.toolkit.fluxcd.io/ssa", "Ignore").0);
    for (crd, prunes, is_removed) in [(&unmarked, "true", true), (&unmarked, "false", false), (&ignored, "true", false)]
    {
        let cluster = flux_kustomization("apps", "./apps").replace("true", prunes);
        let repository =
            Repository::new([("cluster/apps.yaml", &cluster), ("apps/crd.yaml", crd), ("apps/w.yaml", &widget())]);
        repository.git("rm --quiet apps/crd.yaml");
        assert_eq!(findings(check(&repository, "-f cluster"), is_removed.into()).len(), usize::from(is_removed));
    }
}

#[test]
fn flux_uninstalls_a_release_that_is_deleted_or_renamed() {
    let repository = repository(&flux());
    repository.write(FILE, helm_repository(&CHARTS.repository()));
    assert_eq!(findings(check(&repository, "-f apps"), 1), ["blocker CrdRemoved"]);

    repository.write(FILE, flux() + "  releaseName: another\n");
    assert_blocked(check(&repository, "-f apps"), "CrdRemoved", FILE, flux().lines().count() + 1);
}

#[test]
fn what_did_not_change_is_not_fetched_and_two_folders_do_as_well_as_a_ref() {
    let manifest = format!("{}---\n{}", flux(), helm_release("other", "untouched"));
    let repository = Repository::new([("old/a.yaml", &manifest), ("new/a.yaml", &manifest)]);
    let line = repository.edit("new/a.yaml", INSTALLED, "2.0.0");
    CHARTS.publish("untouched", INSTALLED, &[]);

    let check = inside(Cmd::migrator("check --from old/ -f new/ --prune --strict"), &repository);
    check.run().exits(1).says("CrdRemoved").says(&format!("new/a.yaml, line {line}"));

    assert_eq!(CHARTS.requests_for("untouched"), 0);
}
