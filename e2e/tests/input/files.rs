//! Files as people have them, and files that are no release.

use e2e::*;

use crate::{GROUP, check, finds_the_loss, lossy_release, yaml};

const OTHER_KINDS: &str = "\
apiVersion: v1
kind: ConfigMap
metadata: {name: templates}
data:
  alert: |
    {{ .Labels.instance }} is down
    ---
    kind: CustomResourceDefinition
";

#[test]
fn a_release_may_come_twice_and_among_other_things() {
    let files = Scratch::new();
    let crd = files.write("manifests/widgets.yaml", format!("{OTHER_KINDS}---\n{}", lossy_release()));
    files.write("metadata/annotations.yaml", "annotations:\n  operators.operatorframework.io.bundle.package.v1: w\n");
    files.write("bundle.Dockerfile", "FROM scratch\n");

    finds_the_loss(check().arg("-f").arg(crd).arg("-f").arg(files.path()).words("-f -").stdin(lossy_release()));
}

/// The one test that holds our reading of YAML against kubectl's own.
#[test]
fn scalars_and_merge_keys_mean_what_they_mean_to_kubectl() {
    let values = "[yes, No, y, 'on', 0644, 0x1F, 0o17, 1_000, 1.0, 1e3, .5, 089, 12:30, 2024-01-02, 1.2.3, !!str 1, \
                  {on: 1, 80: 2}, &a {p: 1, q: 1}, {<<: *a, q: 2}, {q: 2, <<: *a}, {<<: [{p: 2}, *a]}, \"b\"# c\n  ]";
    let widget = |version| {
        format!("apiVersion: {GROUP}/{version}\nkind: Widget\nmetadata: {{name: a}}\nspec:\n  all: {values}\n")
    };
    let files = Scratch::new();
    let file = files.write("widget.yaml", widget(OLD));
    let kubectl = Plane::shared().kubectl("label --local -o json a=b -f").arg(&file).run().success().json();

    // A conversion webhook is shown the object as it was read.
    let (sender, seen) = std::sync::mpsc::channel();
    let webhook = Webhook::conversion(move |object, _| sender.send(object.clone()).map_err(|error| error.to_string()));
    let mut crd = Crd::widgets(GROUP);
    crd.store(NEW).convert_with(&webhook);
    for version in [OLD, NEW] {
        crd.field(version, "all", json!({"x-kubernetes-preserve-unknown-fields": true}));
    }
    Cmd::migrator("convert --crds -").arg(&file).stdin(crd.0.to_string()).run().success();

    assert_eq!(seen.recv().unwrap()["spec"], kubectl["spec"]);
    assert_eq!(std::fs::read_to_string(file).unwrap(), widget(NEW));
}

/// Asserts that the file is refused briefly, with its name and all of `words`.
#[track_caller]
fn refused(content: impl AsRef<[u8]>, words: &[&str]) {
    let files = Scratch::new();
    let output = check().arg("-f").arg(files.write("release.yaml", content)).run().exits(2).says("release.yaml");
    assert!(output.stdout.is_empty() && output.stderr.len() < 2000, "{output}");
    words.iter().for_each(|word| assert_contains(&output.stderr, word));
}

#[test]
fn an_unrendered_template_is_refused_with_the_way_to_render_it() {
    let crd = lossy_release();
    refused(format!("# CRDs\n{{{{- if .Values.crds }}}}\n{crd}{{{{- end }}}}\n"), &["line 2:", "--chart"]);
    // This one is valid YAML.
    refused(crd.replace("widgets.example.com", "widgets.{{ .Values.group }}"), &["--chart"]);
}

#[test]
fn input_with_no_crd_is_refused() {
    for content in ["", OTHER_KINDS, "404: Not Found"] {
        refused(content, &["no CustomResourceDefinition"]);
    }
    check().words("-f absent.yaml").run().exits(2).says("absent.yaml");
    check().words("-f -").stdin("a: b: hunter2").run().exits(2).says("stdin, line 1").never_says("hunter2");
}

#[test]
fn a_crd_that_lacks_its_parts_is_refused() {
    for (pointer, value, word) in [
        ("/spec/versions", json!("v1"), "malformed"),
        ("/spec/versions/0/storage", json!(false), "storage"),
        ("/metadata/name", Value::Null, "name"),
        ("/metadata/name", json!("../namespaces/default?x="), "name"),
    ] {
        let mut crd = Crd::widgets(GROUP);
        *crd.0.pointer_mut(pointer).unwrap() = value;
        refused(yaml(&crd), &["line 1:", word]);
    }
}

#[test]
fn two_different_definitions_of_one_crd_are_refused_with_both_places() {
    let files = Scratch::new();
    files.write("a.yaml", lossy_release());
    files.write("b.yaml", format!("# the next release\n\n{}", yaml(Crd::widgets(GROUP).add(NEW))));

    check().arg("-f").arg(files.path()).run().exits(2).says("a.yaml, line 1").says("b.yaml, line 3");
}
