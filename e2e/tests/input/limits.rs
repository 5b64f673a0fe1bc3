//! Large releases are ordinary, and no input takes 2 GiB of memory.

use std::time::Duration;

use e2e::*;

use crate::{GROUP, lossy_release, yaml};

const MIB: usize = 1 << 20;

/// Checks the lossy release and this file, with 2 GiB of address space. `input` is a shell pipeline's start.
fn check_capped(input: &str, extra: &str) -> Output {
    let files = Scratch::new();
    files.write("old.yaml", yaml(&Crd::widgets(GROUP)));
    files.write("new.yaml", lossy_release());
    files.write("extra.yaml", extra);
    let script = format!(r#"ulimit -v 2097152; {input} | "$0" check --from old.yaml -f new.yaml -f -"#);
    let check = Cmd::new("sh").args(["-c", &script]).arg(tools::migrator()).current_dir(files.path());
    check.spawn().wait_within(Duration::from_secs(280))
}

fn check_file(extra: &str) -> Output {
    check_capped("cat extra.yaml", extra)
}

/// A CRD of its own, with this as an example in its schema.
fn crd_with(index: usize, example: &str) -> String {
    let mut crd = Crd::widgets(&format!("g{index}.example.com"));
    yaml(crd.field(OLD, "note", json!({"type": "string", "example": "EXAMPLE"}))).replace("EXAMPLE", example) + "---\n"
}

#[test]
fn endless_input_is_refused() {
    check_capped("yes '# more'", "").exits(2).says("256 MiB");
}

#[test]
fn aliases_are_limited_over_all_documents() {
    let aliases = format!("[&a {}{}]", "x".repeat(10_000), ", *a".repeat(1500));
    check_file(&(0..105).map(|index| crd_with(index, &aliases)).collect::<String>()).exits(2).says("aliases expand");
}

#[test]
fn a_schema_50_levels_deep_is_checked() {
    let nest = |leaf: Value| (0..50).fold(leaf, |inner, _| json!({"type": "object", "properties": {"a": inner}}));
    let files = Scratch::new();
    let old =
        files.write("old.json", Crd::widgets(GROUP).field(OLD, "a", nest(json!({"type": "string"}))).0.to_string());
    let new = Crd::widgets(GROUP).field(OLD, "a", nest(json!({"type": "object"}))).0.to_string();

    Cmd::migrator("check -f - --from").arg(old).stdin(new).run().success().says("spec.a.a.a");
}

#[test]
fn an_object_with_millions_of_values_is_refused() {
    let list = r#"{"a":0},"#.repeat(4_000_000);
    check_file(&format!(r#"{{"apiVersion":"v1","kind":"ConfigMap","data":[{list}0]}}"#)).exits(2).says("250000 values");
}

#[test]
#[ignore = "a debug build takes minutes; `make test-large` runs it"]
fn many_crds_that_are_each_just_within_the_limit_are_checked() {
    let nested = format!("{}0{},", "{a: ".repeat(10), "}".repeat(10));
    let example = format!("[{}]", nested.repeat(22_000));
    check_file(&(0..16).map(|index| crd_with(index, &example)).collect::<String>()).success().says("spec.color");
}

#[test]
#[ignore = "a debug build takes most of a minute; `make test-large` runs it"]
fn a_release_of_1000_crds_and_50_mib_is_checked_to_its_end() {
    let mut template = Crd::widgets("GROUP.example.com");
    for field in 0..50 {
        template.field(OLD, &format!("field{field}"), json!({"type": "string", "description": "word".repeat(255)}));
    }
    let template = yaml(&template) + "---\n";
    let crds: String = (0..1000).map(|index| template.replace("GROUP", &format!("g{index}"))).collect();
    assert!(crds.len() > 50 * MIB);

    let last = "apiVersion: g999.example.com/v0\nkind: Widget\nmetadata: {name: last}\n";
    check_file(&(crds + last)).exits(1).says("ManifestUsesDroppedVersion");
}
