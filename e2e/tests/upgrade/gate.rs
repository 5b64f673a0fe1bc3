//! `check` as the gate on a pull request: read-only, with charts as input, and looking ahead.

use e2e::*;

use crate::fixture::*;

#[test]
fn the_viewer_finds_all_that_takes_no_dry_run_and_lists_the_rest() {
    let widgets = Fixture::stale(Plane::shared(), 2);
    let mut release = Release::of(&widgets, |crd| crd.remove(OLD).without_field(NEW, "color").cluster_scoped());
    release.kubeconfig = widgets.plane.viewer(&[&widgets.group]);

    let findings =
        release.check("").blocked_by(&["ApplyRejected", "DataLoss", "StaleFieldOwners", "StoredVersionDropped"]);

    assert_eq!(findings.skipped(), ["CrdRemoved", "ApplyRejected", "StaleOwnerReferences", "HelmReleaseStale"]);
    let loss = findings.first("DataLoss");
    assert_eq!(
        (&loss["paths"], &loss["objectCount"], &loss["locations"][0]["line"]),
        (&json!(["spec.color"]), &json!(2), &json!(1))
    );
}

#[test]
fn a_dry_run_through_a_webhook_that_the_viewer_may_not_make_is_skipped() {
    let webhook = Webhook::conversion(|_, _| Ok(()));
    let widgets = Fixture::stale(troubled_plane(), 2);
    widgets.edit(|crd| crd.convert_with(&webhook));
    let mut release = Release::without(&widgets, OLD);
    release.kubeconfig = widgets.plane.viewer(&[&widgets.group]);

    let findings = release.check("--ignore StoredVersionDropped --ignore StaleFieldOwners").exits(0).lacks("DataLoss");

    assert!(findings.skipped().contains(&"DataLoss".to_owned()), "{}", findings.output);
}

#[test]
fn a_chart_is_rendered_for_the_cluster_and_from_the_deployed_values() {
    let (widgets, name) = (uninstalled(Plane::shared()), unique("operator"));
    let minor = widgets.plane.minor_version();
    let condition = format!(
        r#"and .Values.crds (.Capabilities.APIVersions.Has "apps/v1/Deployment") (eq .Capabilities.KubeVersion.Minor "{minor}")"#
    );
    let chart =
        Release::new(&widgets.plane, format!("{{{{ if {condition} }}}}\n{}{{{{ end }}}}\n", yaml([&widgets.crd().0])));
    chart.helm(3, &format!("install {name} --set crds=true")).success();
    widgets.crd().wait_until_in_effect(widgets.api());
    widgets.create(1);
    let check = |flags: &str| chart.as_chart(3, &format!("check -o json {flags}"));

    Findings::of(check(&format!("--strict --release default/{name}"))).passes();

    let flags = format!("--release default/{name} --set crds=false,db.password=hunter2");
    Findings::of(check(&flags)).blocked_by(&["CrdRemoved"]).says("crds=false").output.never_says("hunter2");
    check("--release default/mistyped").run().exits(2).says("mistyped");
}

#[test]
fn what_stands_before_the_removal_of_each_deprecated_version() {
    let (widgets, plain) = (Fixture::stale(Plane::shared(), 3), Fixture::stale(Plane::shared(), 1));
    let label = unique("ahead");
    plain.edit(|crd| crd.label(&label, "yes"));
    widgets.edit(|crd| {
        crd.label(&label, "yes").version(OLD)["deprecated"] = true.into();
        crd
    });

    let findings = Findings::of(widgets.plane.migrator(&format!("check -l {label} --deprecated -o json --qps 0")));
    let table = widgets.plane.migrator(&format!("status {} -o wide", widgets.name)).run().success().stdout;

    let findings = findings.blocked_by(&["StaleFieldOwners", "StoredVersionDropped"]);
    assert!(findings.all.iter().all(|finding| finding["resource"] == *widgets.name), "{}", findings.output);
    let row: Vec<_> = table.lines().nth(1).unwrap().split_whitespace().skip(4).collect();
    assert_eq!(row, ["3", "None", "installer", OLD]);
}

#[test]
fn a_crd_that_the_release_leaves_unchanged_takes_no_dry_run_and_no_scan() {
    let (widgets, proxy) = (current(Plane::shared(), 1), Proxy::start(Plane::shared()));
    let mut release = Release::of(&widgets, |crd| crd);
    release.kubeconfig = proxy.kubeconfig().clone();

    release.check("--strict").passes();

    assert_eq!(proxy.count(|request| request.path().contains(&widgets.group)), 0);
}

#[test]
fn offline_a_finding_can_be_ignored_and_names_its_file_as_it_was_given() {
    let (files, mut crd) = (Scratch::new(), Crd::widgets("example.com"));
    files.write("old.yaml", yaml([&crd.store(NEW).0]));
    files.write("new release/crd.yaml", format!("# The next one.\n{}", yaml([&crd.remove(OLD).0])));
    let check = |flags: &str| {
        Cmd::migrator(&format!("check --from old.yaml {flags} -f")).arg("new release").current_dir(files.path()).run()
    };

    let result = check("-o sarif").exits(1).json()["runs"][0]["results"][0].take();

    assert_eq!((&result["ruleId"], &result["level"]), (&json!("StoredVersionDropped"), &json!("error")));
    let location = json!({"artifactLocation": {"uri": "new%20release/crd.yaml"}, "region": {"startLine": 2}});
    assert_eq!(result["locations"][0]["physicalLocation"], location);
    check("--strict --ignore StoredVersionDropped=widgets.example.com -o markdown")
        .success()
        .says("### Ignored: StoredVersionDropped")
        .never_says("matches no finding");
    let unmatched = check("--ignore StoredVersionDropped=gadgets.example.com --ignore DataLoss").exits(1).stderr;
    assert_contains(&unmatched, "--ignore StoredVersionDropped=gadgets.example.com matches no finding");
    assert_contains(&unmatched, "--ignore DataLoss matches no finding");
    check("--ignore StoredVersionsDropped").exits(2).says("StoredVersionDropped");
}
