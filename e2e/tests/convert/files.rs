//! With conversion `None`.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use e2e::*;

use crate::{manifest, offline, read};

const GROUP: &str = "example.com";

fn next_release() -> Crd {
    Crd::widgets(GROUP).store(NEW).remove(OLD).clone()
}

#[test]
fn a_file_applies_again_after_its_version_was_dropped() {
    let (widgets, git) = (Widgets::install(Plane::shared()), Scratch::new());
    widgets.store(NEW);
    widgets.trim_by_hand(&[NEW]);
    widgets.remove(OLD);
    let before = manifest(&widgets.group);
    let file = git.write("widget.yaml", &before);
    widgets.plane.kubectl("apply -f").arg(&file).run().exits(1);

    widgets.plane.migrator("convert --to v1").arg(&file).run().success().says("Widget a moved from v1alpha1 to v1");

    assert_eq!(read(&git, "widget.yaml"), before.replace(OLD, NEW));
    widgets.plane.kubectl("apply -f").arg(&file).run().success();
    widgets.plane.migrator("convert").arg(&file).run().success().says("Converted 0 objects");
}

#[test]
fn a_dry_run_prints_a_diff_and_changes_nothing() {
    let git = Scratch::new();
    git.write("w.yaml", manifest(GROUP));

    let output = offline(&git, &next_release(), "w.yaml --dry-run").success();

    assert_eq!(
        output.stdout,
        "--- w.yaml\n+++ w.yaml\n@@ -1,5 +1,5 @@\n # Owned by the platform team.\n\
         -apiVersion: example.com/v1alpha1  # keep in step\n+apiVersion: example.com/v1  # keep in step\n \
         kind: Widget\n metadata: {name: 'a'}\n spec:\n"
    );
    assert_eq!(read(&git, "w.yaml"), manifest(GROUP));
}

#[test]
fn a_file_keeps_its_mode_and_its_links() {
    let git = Scratch::new();
    let file = git.write("base/w.yaml", manifest(GROUP));
    fs::set_permissions(&file, Permissions::from_mode(0o640)).unwrap();
    symlink("base/w.yaml", git.join("a-link.yaml")).unwrap();

    offline(&git, &next_release(), ".").success().says("Converted 1 object in 1 of 1 file");

    assert_eq!(read(&git, "base/w.yaml"), manifest(GROUP).replace(OLD, NEW));
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert!(git.join("a-link.yaml").is_symlink());
    assert_eq!(fs::read_dir(git.join("base")).unwrap().count(), 1);
}

#[test]
fn a_value_that_would_be_lost_stops_its_file_and_no_other() {
    let (git, mut release) = (Scratch::new(), next_release());
    release.without_field(NEW, "color");
    let plain = manifest(GROUP).replace("  color: \"red\"\n", "");
    let mixed = format!("{plain}---\n{}", manifest(GROUP));
    git.write("mixed.yaml", &mixed);
    git.write("plain.yaml", &plain);

    let output = offline(&git, &release, ".").exits(1).never_says("red");

    output.says("mixed.yaml, line 10: Widget a would lose spec.color (line 16) at v1");
    assert_eq!((read(&git, "mixed.yaml"), read(&git, "plain.yaml")), (mixed, plain.replace(OLD, NEW)));
    let report = offline(&git, &release, "mixed.yaml -o json").exits(1).json();
    assert_eq!(report["files"][0]["errors"][0]["paths"], json!(["spec.color"]));

    offline(&git, &release, ". --allow-data-loss=spec.color").success().says("loses spec.color");
    assert_eq!(read(&git, "mixed.yaml"), format!("{plain}---\n{plain}").replace(OLD, NEW));
}

#[test]
fn what_cannot_be_converted_is_named() {
    let git = Scratch::new();
    let template = manifest(GROUP).replace("'a'", "{{ .Release.Name }}");
    git.write("chart/templates/widget.yaml", &template);
    git.write("chart/templates/service.yaml", "apiVersion: v1\nkind: Service\nspec: {{ .Values.service }}\n");
    git.write("kustomization.yaml", "patches:\n- path: p.yaml\n  target:\n    kind: Widget\n    version: v1alpha1\n");
    git.write("other.yaml", "apiVersion: other.example/v1\nkind: Gadget\n");

    offline(&git, &next_release(), ".")
        .exits(1)
        .says("templates/widget.yaml, line 2: Widget is in a Helm template")
        .says("kustomization.yaml, line 5: Widget is selected at v1alpha1")
        .says("no CRD for them is known: Gadget (1)")
        .never_says("service.yaml");

    assert_eq!(read(&git, "chart/templates/widget.yaml"), template);
}

#[test]
fn an_object_with_no_name_yet_goes_by_its_prefix() {
    let git = Scratch::new();
    git.write("w.yaml", manifest(GROUP).replace("name: 'a'", "generateName: job-"));

    offline(&git, next_release().without_field(NEW, "color"), ".").exits(1).says("Widget job- would lose");
    offline(&git, &next_release(), ".").success().says("Widget job- moved");
}

#[test]
fn only_the_chosen_kind_moves() {
    let git = Scratch::new();
    let gadgets = |text: String| text.replace("Widget", "Gadget").replace("widget", "gadget");
    git.write("crds.json", next_release().0.to_string() + &gadgets(next_release().0.to_string()));
    git.write("both.yaml", format!("{}---\n{}", manifest(GROUP), gadgets(manifest(GROUP))));

    Cmd::migrator("convert both.yaml --crds crds.json --kind widget").current_dir(git.path()).run().success();

    assert_eq!(
        read(&git, "both.yaml"),
        format!("{}---\n{}", manifest(GROUP).replace(OLD, NEW), gadgets(manifest(GROUP)))
    );
}

#[test]
fn bad_usage_and_broken_files_exit_with_2() {
    let git = Scratch::new();
    git.write("w.yaml", manifest(GROUP));
    git.write("broken.yaml", "a: b\nc: d: e\n");

    for (words, said) in [
        ("w.yaml absent.yaml", "absent.yaml"),
        ("w.yaml --to v9", "no CRD serves"),
        ("w.yaml --kind Wodget", "no CRD has"),
        ("broken.yaml", "broken.yaml, line 2"),
    ] {
        offline(&git, &next_release(), words).exits(2).says(said);
    }
    assert_eq!(read(&git, "w.yaml"), manifest(GROUP));
}

#[test]
fn a_kustomization_is_read_under_each_of_its_names() {
    for name in ["kustomization.yaml", "kustomization.yml", "Kustomization"] {
        let git = Scratch::new();
        git.write(name, format!("patches:\n- target: {{group: example.com, version: {OLD}}}\n  path: size.yaml\n"));
        offline(&git, Crd::widgets("example.com").store(NEW), ".").exits(1).says("a patch's target");
    }
}
