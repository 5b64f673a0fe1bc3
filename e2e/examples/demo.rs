//! `make demo`: an upgrade is refused, 1,000 objects are migrated, and the same upgrade succeeds. Then the guard
//! refuses one that would prune their values.

use std::process::Command;

use e2e::{Crd, Guard, NEW, OLD, Output, Plane, Widgets, tools};

const OBJECTS: usize = 1000;

fn main() {
    step("Start a throwaway etcd and kube-apiserver on loopback");
    let plane = Plane::start();
    println!("Kubernetes 1.{} is at {}", plane.minor_version(), plane.api().url());

    step(&format!("Release 1 of an operator stores Widgets at {OLD}; release 2 moves storage to {NEW}"));
    let widgets = Widgets::install_crd(&plane, Crd::widgets("example.com"));
    widgets.create(OBJECTS);
    widgets.store(NEW);
    show_storage(&widgets);

    step(&format!("Release 3 drops {OLD}, and is refused"));
    upgrade(&plane, 3, widgets.crd().remove(OLD)).exits(1).says("storedVersions");

    step("Ask what needs migration");
    run(&plane, "status");

    step("Migrate (with a short settle time: nothing else writes to this cluster)");
    run(&plane, &format!("migrate {} --retire {OLD} --settle 5s", widgets.name));
    show_storage(&widgets);
    widgets.assert_migrated(OBJECTS);

    step("The same upgrade now succeeds");
    upgrade(&plane, 3, widgets.crd().remove(OLD)).success();
    println!("{} Widgets are readable at {NEW}.", widgets.list(NEW).len());

    step("Start the controller with its guard. Release 4 lacks spec.color, which every Widget holds, and is refused");
    let guard = Guard::start(&plane, "");
    guard.cover(&widgets.crd());
    upgrade(&plane, 4, widgets.crd().remove(OLD).without_field(NEW, "color")).exits(1).says("would lose spec.color");
}

fn step(title: &str) {
    println!("\n== {title}");
}

fn show_storage(widgets: &Widgets) {
    let (old, new) = (widgets.encoded_at(OLD), widgets.encoded_at(NEW));
    println!("etcd holds {old} Widgets at {OLD} and {new} at {NEW}; storedVersions is {:?}", widgets.stored_versions());
}

fn upgrade(plane: &Plane, release: u8, crd: &Crd) -> Output {
    let words = "apply --server-side --field-manager=installer -f -";
    println!("$ kubectl {words} < release-{release}.yaml");
    let output = plane.kubectl(words).stdin(crd.0.to_string()).run();
    print!("{}{}", output.stdout, output.stderr);
    output
}

/// Runs the product on this terminal, so that its table and progress bar show.
fn run(plane: &Plane, words: &str) {
    println!("$ storage-migrator {words}");
    let status = Command::new(tools::migrator())
        .args(words.split_whitespace())
        .env_clear()
        .envs(std::env::vars_os().filter(|(name, _)| name == "TERM" || name == "LANG" || name == "NO_COLOR"))
        .env("KUBECONFIG", plane.kubeconfig().path())
        .status();
    assert!(status.expect("storage-migrator starts").success(), "storage-migrator {words} failed");
}
