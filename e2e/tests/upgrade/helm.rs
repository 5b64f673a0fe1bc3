//! A chart is rendered as Helm will render it. `check` speaks first, and then Helm shows whether it was right.

use e2e::*;

use crate::fixture::*;
use crate::removed::is_deleted;

/// One Widget, of a Helm release whose chart renders the CRD on a condition.
fn installed(major: u8, condition: &str, flags: &str) -> (Fixture, String, Release) {
    let (widgets, name) = (uninstalled(Plane::shared()), unique("operator"));
    let chart = conditional(&widgets, condition);
    chart.helm(major, &format!("install {name} {flags}")).success();
    widgets.crd().wait_until_in_effect(widgets.api());
    widgets.create(1);
    (widgets, name, chart)
}

fn conditional(widgets: &Widgets, condition: &str) -> Release {
    let condition = condition.replace("NAME", &widgets.name);
    Release::new(&widgets.plane, format!("{{{{ if {condition} }}}}\n{}{{{{ end }}}}\n", yaml([&widgets.crd().0])))
}

fn check(chart: &Release, major: u8, flags: &str) -> Findings {
    Findings::of(chart.as_chart(major, &format!("check -o json --qps 0 {flags}")))
}

#[track_caller]
fn agrees_with_helm(widgets: &Widgets, (chart, name): (&Release, &str), major: u8, flags: &str, deletes: bool) {
    let findings = check(chart, major, &format!("--release default/{name} {flags}"));
    drop(if deletes { findings.blocked_by(&["CrdRemoved"]) } else { findings.passes() });
    chart.helm(major, &format!("upgrade {name} {flags}")).success();
    assert_eq!(is_deleted(widgets), deletes, "{flags}");
}

#[test]
fn deployed_values_are_kept_only_where_helm_keeps_them() {
    let cases = [
        (3, "", false),
        (4, "--set other=1", true),
        (3, "--set other=1 --reuse-values", false),
        (4, "--set other=1 --reset-then-reuse-values", false),
        (3, "--reset-values", true),
    ];
    for (major, flags, deletes) in cases {
        let (widgets, name, chart) = installed(major, ".Values.installCRDs", "--set installCRDs=true");
        agrees_with_helm(&widgets, (&chart, &name), major, flags, deletes);
    }
}

#[test]
fn reused_values_hide_a_new_default() {
    for major in [3, 4] {
        let (widgets, name, _) = installed(major, "true", "--set a=1");
        let next = conditional(&widgets, ".Values.crds").with("values.yaml", "crds: true");
        agrees_with_helm(&widgets, (&next, &name), major, "--reuse-values", true);
    }
}

#[test]
fn lookups_and_capabilities_are_the_clusters() {
    let lookup = r#"not (lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "NAME")"#;
    let needs_lookup = r#"or (lookup "v1" "Namespace" "" "default") (fail "no cluster")"#;
    let lacking_api = r#".Capabilities.APIVersions.Has "batch/v1beta1""#;
    for major in [3, 4] {
        for (condition, deletes) in [(lookup, true), (needs_lookup, false), (lacking_api, true)] {
            let (widgets, name, _) = installed(major, "true", "");
            agrees_with_helm(&widgets, (&conditional(&widgets, condition), &name), major, "", deletes);
        }
    }
    let (_widgets, _, chart) = installed(4, lookup, "");
    check(&chart, 4, "").exits(1).has("unknown", "NotRendered", &["`lookup`"]);
}

#[test]
fn what_a_chart_looks_up_is_not_shown_through_helms_error() {
    let (widgets, name, _) = installed(4, "true", "");
    let secret = json!({"metadata": {"name": name}, "stringData": {"password": "hunter2"}});
    widgets.api().post("/api/v1/namespaces/default/secrets", &secret).ok();
    let found = format!(r#"(lookup "v1" "Secret" "default" "{name}")"#);
    let chart = conditional(&widgets, &format!("or (not {found}) (fail (b64dec {found}.data.password))"));

    for major in [3, 4] {
        let findings = check(&chart, major, &format!("--release default/{name}"));
        findings.exits(1).has("unknown", "NotRendered", &["--dry-run=server"]).output.never_says("hunter2");
    }
}

#[test]
fn a_rollback_is_checked_and_prepared_with_no_chart() {
    let (widgets, name, _) = installed(4, "true", "");
    Release::of(&widgets, |crd| crd.add(NEW).store(NEW)).helm(4, &format!("upgrade {name}")).success();
    widgets.crd().add(NEW).store(NEW).wait_until_in_effect(widgets.api());
    let run = |words: &str| widgets.plane.migrator(&format!("{words} -o json --release default/{name}"));

    run("check --revision 7").run().exits(2).says("has no revision 7");
    Findings::of(run("check --revision 1")).exits(1).says("--revision 1");
    Findings::of(run(&format!("prepare --revision 1 {FAST} {ALLOW}"))).passes();

    widgets.plane.helm(4, &format!("rollback {name} 1")).run().success();
    assert_whole(&widgets, OLD, 1);
}

#[test]
fn a_record_that_outgrows_its_secret_blocks() {
    let (widgets, name, _) = installed(3, "true", "");
    // Text that gzip cannot shrink much.
    let words =
        |count: u64| (0..count).map(|it| format!("{:x}\n", it.wrapping_mul(0x9e37_79b9_7f4a_7c15))).collect::<String>();
    for (count, fits) in [(52_000, true), (68_000, false)] {
        let chart = conditional(&widgets, "true").with("files/text", words(count));
        let chart = chart.with(".helmignore", "ignored").with("ignored", words(100_000));

        let findings = check(&chart, 3, &format!("--release default/{name}"));

        let upgrade = chart.helm(3, &format!("upgrade {name}"));
        assert_eq!(
            (findings.codes("blocker"), upgrade.code == Some(0)),
            (Vec::from_iter((!fits).then_some("ReleaseTooLarge")), fits)
        );
    }
}

#[test]
fn a_crd_that_moves_into_the_templates_has_to_be_adopted() {
    let (widgets, name) = (uninstalled(Plane::shared()), unique("operator"));
    Release::in_chart(&widgets.plane, "crds/w.yaml", yaml([&widgets.crd().0]))
        .helm(3, &format!("install {name}"))
        .success();
    let (next, flags) = (Release::of(&widgets, |crd| crd), format!("--release default/{name}"));

    let findings = check(&next, 3, &flags).blocked_by(&["ApplyRejected"]);

    next.helm(3, &format!("upgrade {name}")).exits(1).says("invalid ownership metadata");
    paste(&next.kubeconfig, findings.fix("ApplyRejected")).success();
    check(&next, 3, &flags).passes();
    next.helm(3, &format!("upgrade {name}")).success();
}

#[test]
fn a_first_install_applies_the_crds_folder_over_a_crd_only_with_helm_4() {
    for (major, is_applied) in [(3, false), (4, true)] {
        let (widgets, name) = (Fixture::install(Plane::shared()), unique("operator"));
        let next = yaml([&widgets.crd().field(OLD, "shape", json!({"type": "string"})).0]);
        let chart = Release::in_chart(&widgets.plane, "crds/w.yaml", next)
            .with("Chart.yaml", format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\n"));

        let findings = check(&chart, major, "");

        chart.helm(major, &format!("install {name} {}", if is_applied { "--force-conflicts" } else { "" })).success();
        assert_eq!(widgets.live_crd().to_string().contains("shape"), is_applied);
        assert_eq!(findings.codes("warning").contains(&"CrdMissing"), !is_applied, "{}", findings.output);
    }
}
