//! `prepare` knows everything before its first write.

use std::sync::atomic::{AtomicBool, Ordering};

use e2e::*;

use crate::fixture::*;

#[test]
fn the_backup_comes_before_the_move_of_storage() {
    let widgets = Fixture::install_with(Plane::shared(), |crd| crd.add(NEW).without_field(NEW, "note"));
    widgets.create_with(3, |index| json!({"size": 1, "note": format!("keepsake {index}")}));
    let mut release = Release::of(&widgets, |crd| crd.store(NEW).remove(OLD));
    let (proxy, operator, has_written) = (Proxy::start(&widgets.plane), (*widgets).clone(), AtomicBool::new(false));
    proxy.intercept(move |_| {
        let has_moved = || Crd(operator.live_crd()).storage_version() == NEW;
        if !has_written.load(Ordering::SeqCst) && has_moved() && !has_written.swap(true, Ordering::SeqCst) {
            wait_until("the operator's write to prune", || {
                operator.set_status(OLD, 1, json!({"phase": unique("phase")}));
                operator.record(1).json()["spec"]["note"].is_null()
            });
        }
        Action::Forward
    });
    release.kubeconfig = proxy.kubeconfig().clone();
    let files = Scratch::new();

    release.prepare(&format!("{ALLOW} --allow-data-loss --backup {}", files.join("backup").display())).passes();

    let saved = yaml_documents(&std::fs::read_to_string(files.join("backup")).unwrap());
    let notes: Vec<_> = saved.iter().map(|object| &object["spec"]["note"]).collect();
    assert_eq!(notes, ["keepsake 0", "keepsake 1", "keepsake 2"]);
    assert_eq!(Vec::from_iter(widgets.encodings()), [(NEW.to_owned(), 3)]);
}

#[test]
fn a_new_crd_that_would_be_refused_stops_the_repair_of_another() {
    let (widgets, _) = rollback(Plane::shared(), 2);
    let mut refused = Crd::widgets(&format!("{}.example.com", unique("nowhere")));
    refused.set("/spec", "scope", json!("Nowhere"));
    let both = Release::new(&widgets.plane, yaml([&widgets.crd().store(OLD).remove(NEW).0, &refused.0]));
    let (alone, before) = (Release::new(&widgets.plane, yaml([&refused.0])), snapshot(&widgets));

    for (release, flags) in [(&both, ""), (&alone, ""), (&alone, "--dry-run")] {
        let findings =
            release.prepare(&format!("{ALLOW} {flags}")).exits(1).has("blocker", "ApplyRejected", &["spec.scope"]);
        assert!(findings.steps().is_empty());
    }

    assert_eq!(snapshot(&widgets), before);
}

#[test]
fn a_migration_that_would_be_blocked_stops_the_edit_of_another_crd() {
    let ((moved, _), denied) = (rollback(Plane::shared(), 1), Fixture::stale(Plane::shared(), 2));
    let _denial = denied.deny(1);
    let release =
        Release::new(&moved.plane, yaml([&moved.crd().store(OLD).remove(NEW).0, &denied.crd().remove(OLD).0]));
    let before = [snapshot(&moved), snapshot(&denied)];

    release.prepare(ALLOW).exits(1).says("frozen by policy");

    assert_eq!([snapshot(&moved), snapshot(&denied)], before);
}

#[test]
fn with_the_release_on_stdin_it_still_asks_on_the_terminal() {
    let (widgets, release) = rollback(Plane::shared(), 1);
    let script = format!(r#"cat "$RELEASE" | "$MIGRATOR" prepare -f - {FAST} {ALLOW}"#);
    let shell = release.kubeconfig.command("bash", "-c").arg(script).env("RELEASE", &release.path);
    let before = snapshot(&widgets);
    let mut process = shell.env("MIGRATOR", tools::migrator()).on_terminal().spawn();

    process.wait_for_line("[y/N]");
    assert_eq!(snapshot(&widgets), before);
    process.type_line("y");

    process.wait().success();
    assert_whole(&widgets, OLD, 1);
}

#[test]
fn with_loss_ignored_nothing_is_lost() {
    let widgets = Fixture::install(Plane::shared());
    widgets.create(2);
    let release = Release::of(&widgets, |crd| crd.store(NEW).remove(OLD).without_field(NEW, "color"));
    let before = snapshot(&widgets);

    let findings = release.prepare(&format!("{ALLOW} --ignore DataLoss")).exits(1);

    assert_eq!(findings.first("DataLoss")["ignored"], true);
    assert_eq!(snapshot(&widgets), before);
}

#[test]
fn a_stored_version_whose_schema_is_cut_is_migrated_first() {
    let cut = |widgets: &Widgets| {
        Release::of(widgets, |crd| {
            *crd.unserve(OLD).schema(OLD) = json!({"type": "object"});
            crd
        })
    };
    let (unprepared, widgets) = (Fixture::stale(Plane::shared(), 1), Fixture::stale(Plane::shared(), 2));
    cut(&unprepared).install().success();
    wait_until("the spec to vanish", || unprepared.get(NEW, 0)["spec"].is_null());

    cut(&widgets).check("").blocked_by(&["DataLoss"]).output.never_says("--allow-data-loss");
    cut(&widgets).prepare("").passes();

    cut(&widgets).install().success();
    assert_whole(&widgets, NEW, 2);
}
