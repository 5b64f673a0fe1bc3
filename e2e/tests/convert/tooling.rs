//! What kustomize, Flux and `patch` make of the files afterwards.

use std::fs;

use e2e::*;

use crate::{manifest, offline, read};

const GROUP: &str = "example.com";

fn next_release() -> Crd {
    Crd::widgets(GROUP).store(NEW).clone()
}

#[test]
fn no_file_changes_while_kustomize_selects_the_old_version() {
    let selector = format!("group: {GROUP}, version: {OLD}, kind: Widget");
    for setting in [
        format!("patches:\n- target: {{{selector}}}\n  patch: '- {{op: add, path: /spec/note, value: set}}'\n"),
        format!("labels:\n- pairs: {{is: set}}\n  fields: [{{{selector}, path: spec/labels, create: true}}]\n"),
        format!(
            "transformers:\n- |\n  {{apiVersion: builtin, kind: SuffixTransformer, metadata: {{name: a}}, suffix: set,\n  \
             fieldSpecs: [{{{selector}, path: spec/color}}]}}\n"
        ),
    ] {
        let (git, kustomization) = (Scratch::new(), format!("resources: [base/a.yaml]\n{setting}"));
        git.write("base/a.yaml", manifest(GROUP));
        git.write("kustomization.yaml", &kustomization);
        let build = || Cmd::new(tools::kubernetes("kubectl", None)).arg("kustomize").arg(git.path()).run().success();
        let before = build().says("set").stdout;

        for words in [".", "base/a.yaml", ". --dry-run"] {
            let output = offline(&git, &next_release(), words).exits(1);
            assert_eq!(build().stdout, before);
            assert_eq!(output.says("kustomization.yaml, line").says("No file is changed").stdout, "");
        }

        git.write("kustomization.yaml", kustomization.replace(OLD, NEW));
        offline(&git, &next_release(), ".").success();
        assert_eq!(build().stdout, before.replace(OLD, NEW));
    }
}

/// A base with one Widget, and an overlay that patches it with this `spec`. The result builds the overlay.
fn overlay(git: &Scratch, spec: &str) -> impl Fn() -> String {
    git.write("base/kustomization.yaml", "resources: [w.yaml]\n");
    git.write("base/w.yaml", manifest(GROUP));
    git.write("prod/kustomization.yaml", "resources: [../base]\npatches: [{path: p.yaml}]\n");
    git.write("prod/p.yaml", format!("apiVersion: {GROUP}/{OLD}\nkind: Widget\nmetadata: {{name: a}}\nspec: {spec}\n"));
    let folder = git.join("prod");
    move || Cmd::new(tools::kubernetes("kubectl", None)).arg("kustomize").arg(&folder).run().success().stdout
}

#[test]
fn a_base_and_its_patch_file_move_together_or_not_at_all() {
    let git = Scratch::new();
    let build = overlay(&git, "{note: set}");
    let before = build();
    let without = |field| next_release().without_field(NEW, field).clone();

    for (release, words, other, advice) in [
        (next_release(), "base prod/kustomization.yaml", "prod/p.yaml", "Name that file too"),
        (next_release(), "prod", "base/w.yaml", "Name that file too"),
        (without("note"), "base prod", "prod/p.yaml", "error first"),
        (without("color"), "prod base", "base/w.yaml", "error first"),
    ] {
        let output = offline(&git, &release, words);
        assert_eq!(build(), before);
        output.exits(1).says(&format!("Widget a must move together with {other}")).says(advice);
    }

    offline(&git, &next_release(), ".").success();
    assert_eq!(build(), before.replace(OLD, NEW));
}

#[test]
fn only_a_patched_object_may_leave_a_required_field_to_its_overlay() {
    let (git, mut release) = (Scratch::new(), next_release());
    release.schema(NEW)["properties"]["spec"]["required"] = json!(["note"]);
    let build = overlay(&git, "{note: set}");
    git.write("base/kustomization.yaml", "resources: [w.yaml, b.yaml]\n");
    git.write("base/b.yaml", manifest(GROUP).replace("'a'", "b"));

    let output = offline(&git, &release, ".").exits(1);

    assert_eq!(build().matches(OLD).count(), 1);
    output.says("Widget a breaks spec.note (required) at v1, unless a patch").says("Widget b does not fit");
}

#[test]
fn a_target_counts_only_where_kustomize_reads_it() {
    let target = format!("target: {{version: {OLD}, kind: Widget}}");
    for (api_version, spec, code) in [
        ("other.example/v1", format!("{{{target}}}"), 0),
        ("kustomize.toolkit.fluxcd.io/v1", format!("{{patches: [{{{target}}}]}}"), 1),
        ("argoproj.io/v1alpha1", format!("{{source: {{kustomize: {{patches: [{{{target}}}]}}}}}}"), 1),
    ] {
        let git = Scratch::new();
        git.write("w.yaml", manifest(GROUP));
        git.write("other.yaml", format!("spec: {spec}\nkind: Other\napiVersion: {api_version}\n"));

        offline(&git, &next_release(), ".").exits(code).says("other.yaml, line 1: Widget is");

        assert_eq!(read(&git, "w.yaml").contains(OLD), code == 1);
    }
}

#[test]
fn a_marker_moves_with_its_value_or_the_file_stays() {
    const MARKER: &str = r#" # {"$imagepolicy": "flux-system:app:tag"}"#;
    let webhook = Webhook::conversion(|object, version| {
        let spec = object["spec"].as_object_mut().unwrap();
        if let Some(note) = spec.remove("note").filter(|_| version == NEW) {
            spec.insert("image".to_owned(), json!({"tag": note.as_str().unwrap().replace("1.", "one.")}));
        } else if let Some(image) = spec.remove("image") {
            spec.insert("note".to_owned(), image["tag"].as_str().unwrap().replace("one.", "1.").into());
        }
        Ok(())
    });
    let (git, mut release) = (Scratch::new(), next_release());
    let image = json!({"type": "object", "properties": {"tag": {"type": "string"}}});
    release.without_field(NEW, "note").field(NEW, "image", image).convert_with(&webhook);
    let marked = |tag| format!("{}  note: {tag}{MARKER}\n", manifest(GROUP));
    git.write("moves.yaml", marked("v2.0"));
    git.write("changes.yaml", marked("v1.0"));
    git.write("above.yaml", manifest(GROUP) + "  # renovate: depName=app\n  note: v2.0\n");

    let output = offline(&git, &release, ".");

    assert_eq!(
        read(&git, "moves.yaml"),
        format!("{}  image:\n    tag: v2.0{MARKER}\n", manifest(GROUP).replace(OLD, NEW))
    );
    assert_eq!(
        read(&git, "above.yaml"),
        manifest(GROUP).replace(OLD, NEW) + "  image:\n    # renovate: depName=app\n    tag: v2.0\n"
    );
    assert_eq!(read(&git, "changes.yaml"), marked("v1.0"));
    output.exits(1).says("changes.yaml, line 2: Widget a has a comment that marks spec.note");
}

#[test]
fn a_manifest_inside_a_string_is_named() {
    let git = Scratch::new();
    let indented = manifest(GROUP).replace('\n', "\n    ");
    git.write("map.yaml", format!("apiVersion: v1\nkind: ConfigMap\ndata:\n  widget.yaml: |\n    {indented}"));

    let output = offline(&git, &next_release(), ".").success();

    output.says("warning: ./map.yaml, line 5: Widget is written out at another version inside this string");
}

#[test]
fn the_diff_applies_and_stays_text_whatever_the_file_is_called() {
    let git = Scratch::new();
    let names = ["my widgets/a b.yaml", "red\x1b[31m.yaml", "tab\tand\nbreak.yaml", "\"quoted\\\" é.yaml", "é.yaml"];
    let text = manifest(GROUP).trim_end().replace('\n', "\r\n").replace("\r\nkind", "\rkind");
    names.iter().for_each(|name| drop(git.write(name, &text)));

    let diff = offline(&git, &next_release(), ". --dry-run").success().stdout;

    Cmd::new("patch").words("-p0 --batch --binary").stdin(&diff).current_dir(git.path()).run().success();
    assert!(!diff.contains('\x1b'));
    names.iter().for_each(|name| assert_eq!(read(&git, name), text.replace(OLD, NEW)));
}

#[test]
fn what_a_file_holds_does_not_drive_the_terminal() {
    let git = Scratch::new();
    git.write("w.yaml", manifest(GROUP).replace("team", "\u{202e}team"));
    git.write("crd.json", next_release().0.to_string());

    let output = Cmd::migrator("convert w.yaml --crds crd.json --dry-run").current_dir(git.path()).on_terminal().run();

    output.success().says("+apiVersion").never_says("\u{202e}");
}

#[test]
fn the_next_run_clears_away_what_a_killed_one_left() {
    let (git, before) = (Scratch::new(), manifest(GROUP) + &"# Padding.\n".repeat(1000));
    git.write("apps/w.yaml", &before);
    git.write("crd.json", next_release().0.to_string());
    let count = || fs::read_dir(git.join("apps")).unwrap().count();
    // The kernel kills a process in the middle of a write that passes this limit.
    let limited = Cmd::new("sh").args(["-c", "ulimit -c 0; ulimit -f 1; exec \"$0\" convert apps --crds crd.json"]);
    let killed = limited.arg(tools::migrator()).current_dir(git.path()).run();
    assert_eq!((killed.code, count(), read(&git, "apps/w.yaml")), (None, 2, before.clone()));

    offline(&git, &next_release(), "apps").success();

    assert_eq!((count(), read(&git, "apps/w.yaml")), (1, before.replace(OLD, NEW)));
}
