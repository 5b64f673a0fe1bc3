//! A backup of the first release.

use e2e::*;

const SAVED: &str = include_str!("fixtures/backup.yaml");

#[test]
fn a_later_run_appends_to_it_and_kubectl_reads_every_value() {
    let (widgets, folder) = (Widgets::stale(Plane::shared(), 1), Scratch::new());
    let file = folder.write("backup.yaml", SAVED);

    widgets.migrate(&format!("--backup {}", file.display())).success();

    // As in docs/restore.md.
    let read = widgets.plane.kubectl("patch --local --type merge -p {} -f").arg(&file);
    let specs = read.arg(r#"--output=jsonpath={.spec}{"\n"}"#).run().success().stdout;
    assert_eq!(
        Vec::from_iter(specs.lines()),
        [r#"{"color":"no","size":1}"#, r#"{"color":"1e3","size":2}"#, r#"{"color":"blue","size":1}"#]
    );
}
