//! What cannot be rendered is neither safe nor gone, and text from the repository stays text.

use e2e::*;

use crate::fixture::*;

const FILE: &str = "apps/operator.yaml";

#[test]
fn what_cannot_be_rendered_is_an_unknown_once_it_changes() {
    let looking =
        format!("{{{{ if not (lookup \"v1\" \"Secret\" \"a\" \"b\") }}}}\n{}{{{{ end }}}}", yaml(&crd(GROUP).0));
    for version in [INSTALLED, HARMLESS] {
        CHARTS.publish("looking", version, &[("templates/crd.yaml", &looking)]);
        CHARTS.publish("failing", version, &[("templates/a.yaml", "{{ fail .Values.password }}")]);
    }
    let release = |chart: &str| helm_repository(&CHARTS.repository()) + &helm_release("operator", chart);
    let from_secret = flux() + "  valuesFrom: [{kind: Secret, name: v}]\n";
    let secret =
        "---\napiVersion: v1\nkind: Secret\nmetadata: {name: v}\nstringData: {values.yaml: 'ENC[AES256_GCM,data:a]'}\n";
    let sealed = "---\napiVersion: bitnami.com/v1alpha1\nkind: SealedSecret\nmetadata: {name: v}\n";
    let set = format!(
        "apiVersion: argoproj.io/v1alpha1\nkind: ApplicationSet\nmetadata: {{name: operator}}\nspec: {{a: {INSTALLED}}}\n"
    );
    let cases = [
        (release("absent"), "not found"),
        (release("--help"), "not found"),
        (release("looking"), "`lookup`"),
        (release("failing") + "  values: {password: hunter2}\n", "helm could not render it"),
        (helm_repository("file:///etc") + &helm_release("operator", "a"), "no http, https or oci URL"),
        (helm_release("operator", "operator"), "HelmRepository/default/stable is not in the input"),
        (from_secret.clone(), "are not in the input"),
        (from_secret.clone() + secret, "are encrypted"),
        (from_secret + sealed, "are encrypted"),
        (flux() + "  values: {crds: {install: '${crds}'}}\n", "the variable crds"),
        (application(&format!("source: {{path: apps, plugin: {{name: {INSTALLED}}}}}")), "a plugin"),
        (
            application(&format!(
                "source: {{repoURL: 'https://example.com/a', path: apps, targetRevision: v{INSTALLED}}}"
            )),
            "not this working tree",
        ),
        (flux_kustomization("operator", &format!("../../{INSTALLED}")), "leaves the repository"),
        (
            application(&format!("source: {{path: other, targetRevision: branch-{INSTALLED}}}")),
            "its source moves to branch-",
        ),
        (
            argo(&CHARTS.repository(), "failing") + "    helm: {parameters: [{name: password, value: hunter2}]}\n",
            "could not render",
        ),
        (set, "ApplicationSet"),
    ];
    for (manifest, cause) in cases {
        let repository = Repository::new([(FILE, &manifest), ("other/widget.yaml", &widget())]);
        assert_safe(check(&repository, "-f apps"));

        let line = repository.edit(FILE, INSTALLED, HARMLESS);

        assert_eq!(
            findings(check(&repository, "-f apps"), 1),
            [format!("unknown NotRendered {FILE}:{line}")],
            "{manifest}"
        );
        check(&repository, "-f apps").run().says(cause).says("/operator").says("Not proven safe").never_says("hunter2");
    }
}

#[test]
fn no_link_and_no_kustomization_leads_out_of_the_repository() {
    let outside = Scratch::new();
    let secret = outside.write("secret.yaml", yaml(&crd(GROUP).0));
    let repository =
        Repository::new([("cluster/apps.yaml", flux_kustomization("apps", "apps")), ("apps/w.yaml", widget())]);

    repository.write("apps/kustomization.yaml", format!("resources: [{}]\n", secret.display()));
    check(&repository, "-f cluster").run().exits(1).says("NotRendered").says("leaves the repository");

    repository.write("cluster/chart/Chart.yaml", "name: unused\n");
    std::os::unix::fs::symlink(&secret, repository.join("cluster/chart/link.yaml")).unwrap();
    check(&repository, "-f cluster").run().exits(2).says("cluster/chart/link.yaml: this link leaves the repository");

    std::os::unix::fs::symlink(&secret, repository.join("cluster/link.yaml")).unwrap();
    check(&repository, "-f cluster").run().exits(2).says("cluster/link.yaml: this link leaves the repository");
}

#[test]
fn two_clusters_in_one_input_are_not_taken_for_one() {
    let [a, b] = ["a", "b"].map(|path| flux_kustomization("apps", path));
    let repository =
        Repository::new([("apps/a.yaml", a), ("apps/b.yaml", b), ("a/op.yaml", flux()), ("b/op.yaml", flux())]);
    repository.edit("b/op.yaml", INSTALLED, "2.0.0");

    check(&repository, "-f apps").run().exits(1).says("NotRendered").says("differently at apps/b.yaml");
}

#[test]
fn a_folder_that_cannot_be_followed_is_an_unknown_once_a_file_that_it_reaches_changes() {
    let set = "apiVersion: argoproj.io/v1alpha1\nkind: ApplicationSet\nmetadata: {name: operator}\n\
               spec: {generators: [{list: {elements: [{folder: overlay}]}}], template: {spec: {source: {path: '{{folder}}'}}}}\n";
    let from = |url: &str| application(&format!("source: {{repoURL: '{url}', path: overlay}}"));
    for manifest in [set.to_owned(), from("https://example.com/upstream/fleet"), from("https://example.com/team/fleet")]
    {
        let repository = Repository::new([
            (FILE, &*manifest),
            (
                "overlay/kustomization.yaml",
                "resources: [../base]\nsecretGenerator: [{name: a, literals: [a=hunter2, b]}]\n",
            ),
            ("base/kustomization.yaml", "resources: [crd.yaml]\n"),
            ("base/crd.yaml", &yaml(&crd(GROUP).0)),
        ]);
        repository.git("remote add origin git@alias:team/fleet.git");
        check(&repository, "-f apps --strict").run().success().says("Not looked at: NotRendered").says("/operator");

        repository.edit("base/crd.yaml", "color", "colour");

        check(&repository, "-f apps").run().exits(1).says("UNKNOWN  NotRendered").never_says("hunter2");
    }
}

#[test]
fn values_that_cannot_be_read_do_no_harm_to_a_chart_with_no_crd() {
    [INSTALLED, HARMLESS].iter().for_each(|version| CHARTS.publish("app", version, &[]));
    let release = helm_release("app", "app") + "  values: {host: '${domain}'}\n";
    let repository = repository(&(helm_repository(&CHARTS.repository()) + &release));
    repository.edit(FILE, INSTALLED, HARMLESS);

    assert_safe(check(&repository, "-f apps"));
}
