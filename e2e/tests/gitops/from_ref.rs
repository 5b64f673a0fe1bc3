//! `--from-ref`, and what code scanning gets.

use std::fs;

use e2e::*;

use crate::fixture::*;

const CHART: &str = "apiVersion: v2\nname: operator\nversion: 1.0.0\n";

fn with_crd() -> Repository {
    Repository::new([
        ("op/Chart.yaml", CHART),
        ("op/templates/kustomization.yaml", "resources: [crd.yaml]\n"),
        ("op/templates/crd.yaml", &format!("# Widgets\n{}", yaml(&crd(GROUP).0))),
        ("op/.helmignore", "kustomization.yaml\n"),
        (".gitattributes", "op export-ignore\n"),
    ])
}

fn drop_version(repository: &Repository) {
    repository.write("op/templates/crd.yaml", format!("# Widgets\n{}", yaml(&crd(GROUP).remove(OLD).0)));
}

#[test]
fn files_a_kustomization_and_a_chart_are_compared_and_the_repository_stays_as_it_is() {
    let repository = with_crd();
    drop_version(&repository);
    let state = || Cmd::new("find").args([".", "-printf", "%p %T@ %s\n"]).current_dir(repository.path()).run().stdout;
    let before = state();

    for (input, line) in [("-f op/templates", 2), ("-k op/templates", 2), ("--chart op", 1)] {
        let sarif = check(&repository, input).words("-o sarif").run().exits(1).json();
        let expected = json!({"artifactLocation": {"uri": "op/templates/crd.yaml"}, "region": {"startLine": line}});
        assert_eq!(sarif["runs"][0]["results"][0]["locations"][0]["physicalLocation"], expected, "{input}");
    }

    assert_eq!(state(), before);
}

#[test]
fn every_result_is_in_a_file_from_the_root_and_none_is_ignored() {
    let repository = with_crd();
    repository.write("op/templates/widget.yaml", widget());
    fs::remove_file(repository.join("op/templates/crd.yaml")).unwrap();
    let results = |flags: &str| {
        let check = check(&repository, "-f templates -o sarif").words(flags).current_dir(repository.join("op"));
        check.run().json()["runs"][0]["results"].take()
    };

    let uri = &results("")[0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"];
    assert_eq!(uri, "op/templates/kustomization.yaml");
    assert_eq!(results("--ignore CrdRemoved"), json!([]));
}

#[test]
fn a_pull_request_with_no_crd_is_safe_and_so_is_a_new_folder() {
    let repository = Repository::new([("apps/widget.yaml", widget()), ("docs/a.md", String::new())]);
    repository.write("new/crd.yaml", yaml(&crd(GROUP).0));

    for input in ["-f apps", "-f docs"] {
        check(&repository, input).arg("--strict").run().success().says("Safe. 0 CRDs").never_says("Next");
    }
    inside(Cmd::migrator("check --from apps -f apps --strict"), &repository).run().success().says("Safe. 0 CRDs");
    assert_safe(check(&repository, "-f new"));
}

#[test]
fn a_submodule_is_read_at_the_commit_that_the_ref_names() {
    let (inner, outer) = (with_crd(), Repository::new([("a.md", "")]));
    outer.git(&format!("-c protocol.file.allow=always submodule --quiet add {} vendor", inner.path().display()));
    outer.commit();
    outer.write("vendor/op/templates/crd.yaml", yaml(&crd(GROUP).remove(OLD).0));

    check(&outer, "-f .").run().exits(1).says("StoredVersionDropped");
}

#[test]
fn bad_input_is_named() {
    let repository = Repository::new([("apps/a.yaml", "a: [")]);
    repository.write("apps/a.yaml", widget());
    let check = |words: &str| inside(Cmd::migrator("check").words(words), &repository).run().exits(2);

    check("--from-ref main -f apps").says("main:apps/a.yaml, line");
    check("--from-ref origin/absent -f apps").says("no such ref");
    check("--from-ref=--output=leak -f apps").says("no such ref");
    check("--from-ref main --chart stable/operator").says("stable/operator is none");
    check("--from-ref main -f -").says("one Git repository");
}

#[test]
fn only_the_manifests_of_an_olm_bundle_are_the_release() {
    let repository = Repository::new([
        ("bundle/manifests/crd.yaml", yaml(&crd(GROUP).0)),
        ("bundle/metadata/annotations.yaml", "annotations: {}\n".to_owned()),
        ("bundle/tests/scorecard/config.yaml", yaml(&crd(GROUP).remove(OLD).0)),
    ]);

    assert_safe(check(&repository, "-f bundle"));
}
