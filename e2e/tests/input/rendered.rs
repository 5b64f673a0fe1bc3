//! `--chart` and `-k`, with the real helm and kubectl.

use e2e::*;

use crate::{GROUP, check, finds_the_loss, lossy_release, yaml};

/// A chart whose CRD is the lossy one if its values say so.
fn chart(group: &str, condition: &str) -> Scratch {
    let (files, whole) = (Scratch::new(), yaml(&Crd::widgets(group)));
    let lossy = lossy_release().replace(GROUP, group);
    files.write("chart/Chart.yaml", "apiVersion: v2\nname: operator\nversion: 1.0.0\n");
    files.write(
        "chart/templates/crd.yaml",
        format!("{{{{ if {condition} }}}}\n{lossy}{{{{ else }}}}\n{whole}{{{{ end }}}}\n"),
    );
    files
}

fn with_helm(command: Cmd, major: u8, files: &Scratch) -> Cmd {
    command.env("PATH", tools::bin_folder(&format!("helm{major}"))).current_dir(files.path())
}

#[test]
fn a_chart_is_rendered_with_its_values() {
    let files = chart(GROUP, r#"eq (print .Values.a .Values.b) "1$(id); x""#);
    files.write("my values.yaml", "a: 1\nb: overridden\n");

    for major in [3, 4] {
        let check = || with_helm(check().words("--chart ./chart"), major, &files);
        check().run().success();
        finds_the_loss(check().args(["--values", "my values.yaml", "--set", "b=$(id); x"]));
    }
}

#[test]
fn a_charts_crds_folder_is_part_of_it() {
    let files = Scratch::new();
    files.write("Chart.yaml", "apiVersion: v2\nname: operator\nversion: 1.0.0\n");
    files.write("crds/widgets.yaml", lossy_release());

    finds_the_loss(with_helm(check().words("--chart ."), 4, &files));
}

#[test]
fn a_release_is_rendered_with_its_deployed_values_and_the_clusters_versions() {
    let plane = Plane::shared();
    for major in [3, 4] {
        let (name, minor) = (unique("operator"), plane.minor_version());
        let group = format!("{name}.example.com");
        let condition = format!(
            r#"and .Release.IsUpgrade (eq (print .Values.password) "hunter2") (eq .Capabilities.KubeVersion.Minor "{minor}") (.Capabilities.APIVersions.Has "{group}/{OLD}")"#
        );
        let files = chart(&group, &condition);
        plane.helm(major, &format!("install {name} --set password=hunter2")).arg(files.join("chart")).run().success();
        Widgets::install_crd(plane, Crd::widgets(&group)).create(1);

        let check = plane.migrator(&format!("check --qps 0 --chart ./chart --release default/{name}"));
        finds_the_loss(with_helm(check, major, &files)).never_says("hunter2");
    }
}

#[test]
fn helms_error_is_shown_and_a_chart_is_never_taken_for_a_flag() {
    let files = chart(GROUP, r#"required "give a licence key" .Values.key"#);

    for major in [3, 4] {
        with_helm(check().words("--chart ./chart"), major, &files).run().exits(2).says("give a licence key");
        with_helm(check().arg("--chart=--help"), major, &files).run().exits(2).says("helm could not render it");
    }
    check()
        .words("--chart ./chart")
        .env("PATH", files.path())
        .current_dir(files.path())
        .run()
        .exits(2)
        .says("helm is needed");
}

#[test]
fn a_kustomization_is_built_by_kubectl() {
    let files = Scratch::new();
    files.write("-base/crd.yaml", lossy_release());
    files.write("-base/kustomization.yaml", "resources: [crd.yaml]\n");
    files.write("broken/kustomization.yaml", "resources: [absent.yaml]\n");
    let kubectl = tools::kubernetes("kubectl", None);
    let check = |flag| check().arg(flag).env("PATH", kubectl.parent().unwrap()).current_dir(files.path());

    finds_the_loss(check("-k=-base"));
    check("-k=broken").run().exits(2).says("kubectl could not render it").says("absent.yaml");
}
