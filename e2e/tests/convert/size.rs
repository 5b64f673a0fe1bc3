//! The time grows in step with the input.

use std::time::Duration;

use e2e::*;

use crate::{manifest, offline, read};

#[test]
fn a_commented_field_goes_from_each_item_of_a_long_list() {
    let mut release = Crd::widgets("example.com");
    let ports = json!({"type": "array", "items": {"type": "object", "properties": {"name": {"type": "string"}}}});
    release.store(NEW).field(NEW, "ports", ports);
    let time = |length: usize| -> Duration {
        let text = |field: &str| {
            let items: String = (0..length).map(|n| format!("  - name: p{n}\n    {field}# Why {n}.\n")).collect();
            format!("{}  ports:\n{items}", manifest("example.com"))
        };
        let git = Scratch::new();
        git.write("w.yaml", text("old: 1 "));
        let output = offline(&git, &release, "w.yaml --allow-data-loss=spec.ports[].old").success();
        assert!(read(&git, "w.yaml") == text("").replace(OLD, NEW));
        output.elapsed
    };

    let (short, long) = (time(200), time(4000));

    // Twenty times the items. The rest is room for a busy machine.
    assert!(long < short * 80, "{short:?}, and then {long:?}");
}
