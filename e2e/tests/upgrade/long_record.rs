//! `--repair-references` on a Helm release of thousands of objects.

use std::time::Duration;

use e2e::*;

use crate::fixture::*;

/// An install runs no `pre-delete` hook, so this records the objects without creating them.
fn install_with_hook(widgets: &Widgets, name: &str, length: usize) {
    let item = |n| json!({"apiVersion": format!("{}/{OLD}", widgets.group), "kind": "Widget", "metadata": {"name": format!("h{n}")}});
    let metadata = json!({"name": "all", "annotations": {"helm.sh/hook": "pre-delete"}});
    let list = json!({"apiVersion": "v1", "kind": "List", "metadata": metadata, "items": Value::from_iter((0..length).map(item))});
    Release::new(&widgets.plane, yaml([&list])).helm(3, &format!("install {name}")).success();
}

#[test]
fn a_list_of_thousands_is_repaired_within_the_timeout() {
    let (widgets, name) = (current(Plane::shared(), 0), unique("shop"));
    install_with_hook(&widgets, &name, 2000);
    let hooks = || widgets.plane.helm(3, &format!("get hooks {name}")).run().success().stdout;
    let before = hooks();

    let findings = Release::without(&widgets, OLD).prepare("--repair-references --timeout 40s").passes();

    assert!(findings.output.elapsed < Duration::from_secs(45));
    assert!(before.contains(OLD) && hooks() == before.replace(OLD, NEW));
}

#[test]
fn the_timeout_cuts_a_long_repair_short() {
    let widgets = current(Plane::shared(), 0);
    install_with_hook(&widgets, &unique("shop"), 12_000);
    let release = Release::without(&widgets, OLD);

    let prepare = widgets.plane.migrator(&format!("prepare {FAST} --repair-references --timeout 5s -f"));
    let output = prepare.arg(&release.path).run();

    // A fast machine is done by then.
    assert!(output.code == Some(0) || output.mentions("timed out after 5s"), "{output}");
    assert!(output.elapsed < Duration::from_secs(12), "{output}");
}
