//! A backup of the first release.

use e2e::*;

const SAVED: &str = include_str!("fixtures/backup.yaml");

#[test]
fn a_later_run_appends_to_it_and_kubectl_reads_every_value() {
    let (widgets, folder) = (Widgets::stale(Plane::shared(), 1), Scratch::new());
    let file = folder.write("backup.yaml", SAVED);

    widgets.migrate(&format!("--backup {}", file.display())).success();

    let read = widgets.plane.kubectl("patch --local --type merge -p {} -f").arg(&file);
    let specs = read.arg(r#"--output=jsonpath={.spec}{"\n"}"#).run().success().stdout;
    assert_eq!(
        Vec::from_iter(specs.lines()),
        [r#"{"color":"no","size":1}"#, r#"{"color":"1e3","size":2}"#, r#"{"color":"blue","size":1}"#]
    );
}

#[test]
fn restore_puts_its_values_back() {
    let (widgets, folder) = (Widgets::install(Plane::shared()), Scratch::new());
    widgets.create_with(2, |index| json!({"size": index + 1}));
    // The date tells an object from a later one of the same name.
    let date = |index| text(&widgets.get(OLD, index)["metadata"]["creationTimestamp"]).to_owned();
    let saved = SAVED.replace("backup.example.com", &widgets.group);
    let saved = (0..2).fold(saved, |saved, index| saved.replacen("2026-12-26T23:31:24Z", &date(index), 1));

    let restore = widgets.plane.migrator(&format!("restore {} --from", widgets.name));
    restore.arg(folder.write("backup.yaml", saved)).run().success();

    let specs = [0, 1].map(|index| widgets.record(index).json()["spec"].take());
    assert_eq!(specs, [json!({"color": "no", "size": 1}), json!({"color": "1e3", "size": 2})]);
}
