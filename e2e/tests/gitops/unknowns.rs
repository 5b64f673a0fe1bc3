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
        (set, "ApplicationSet"),
    ];
    for (manifest, cause) in cases {
        let repository = repository(&manifest);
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

    std::os::unix::fs::symlink(&secret, repository.join("cluster/link.yaml")).unwrap();
    check(&repository, "-f cluster").run().exits(2).says("cluster/link.yaml: this link leaves the repository");
}

#[test]
fn two_clusters_in_one_input_are_not_taken_for_one() {
    let repository = Repository::new([("apps/a.yaml", flux()), ("apps/b.yaml", flux())]);
    repository.edit("apps/b.yaml", INSTALLED, "2.0.0");

    check(&repository, "-f apps").run().exits(1).says("NotRendered").says("differently at apps/b.yaml");
}
