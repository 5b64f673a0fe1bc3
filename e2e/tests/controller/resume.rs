//! A controller that is killed goes on near where it was, unless that would be unsafe.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use e2e::*;

use crate::fixture::*;

/// More than one page.
const OBJECTS: usize = 260;

/// Lets `allowed` writes of these Widgets through, and holds the rest at the gate that it returns.
fn hold_after(proxy: &Proxy, widgets: &Widgets, allowed: usize) -> Gate {
    let (gate, widgets, writes) = (Gate::default(), widgets.clone(), AtomicUsize::new(0));
    let held = gate.clone();
    proxy.intercept(move |request| {
        if widgets.is_written_by(request) && writes.fetch_add(1, Ordering::SeqCst) >= allowed {
            held.pass();
            return Action::Reset;
        }
        Action::Forward
    });
    gate
}

/// Runs a controller until it has saved a checkpoint, and kills it before the pass is complete.
fn interrupt(widgets: &Widgets) -> Migration {
    let proxy = Proxy::start(&widgets.plane);
    let gate = hold_after(&proxy, widgets, OBJECTS - 20);
    let mut controller = Controller::start_with(proxy.kubeconfig(), "--no-auto");
    let migration = Migration::of(widgets);
    migration.wait("checkpointed", |object| resource(object)["checkpoint"].is_object());
    controller.process.sigkill();
    gate.open();
    migration
}

/// Puts the first object back at the old version, behind the checkpoint. Only a pass from the start finds it.
fn a_change_voids_the_checkpoint(change: impl FnOnce(&Widgets, &Migration)) {
    let cluster = Cluster::take();
    let widgets = Widgets::stale(&cluster, OBJECTS);
    let first = widgets.record(0);
    let migration = interrupt(&widgets);
    assert_eq!(widgets.record(0).version(), NEW);
    cluster.etcd().put(&first.key, &first.bytes);

    change(&widgets, &migration);
    let _controller = Controller::start(&cluster, "--no-auto");

    migration.wait_ready();
    widgets.assert_migrated(OBJECTS);
}

#[test]
#[ignore = "it takes most of a minute: make test-large"]
fn killed_at_sixty_percent_it_repeats_at_most_a_tenth() {
    let cluster = Cluster::take();
    let widgets = Widgets::stale(&cluster, 5000);
    let proxy = Proxy::start(&cluster);
    let gate = hold_after(&proxy, &widgets, 3000);
    let mut controller = Controller::start_with(proxy.kubeconfig(), "--no-auto");
    let migration = Migration::of(&widgets);
    gate.wait_for_arrival();
    controller.process.sigkill();
    gate.open();
    proxy.heal();
    assert!(!widgets.is_trimmed());

    let _controller = Controller::start_with(proxy.kubeconfig(), "--no-auto");

    let object = migration.wait_ready();
    widgets.assert_migrated(5000);
    assert_eq!(resource(&object)["objects"]["migrated"], 5000);
    let mut writes = HashMap::<String, usize>::new();
    for request in proxy.requests().iter().filter(|request| widgets.is_written_by(request)) {
        *writes.entry(request.path().to_owned()).or_default() += 1;
    }
    let repeated = writes.values().filter(|count| **count > 1).count();
    assert!(repeated <= 500, "{repeated} objects were sent a write twice");
}

#[test]
fn a_checkpoint_is_void_once_the_crd_has_changed() {
    a_change_voids_the_checkpoint(|widgets, _| {
        widgets.store(OLD);
        widgets.store(NEW);
    });
}

#[test]
fn a_checkpoint_is_void_once_the_request_has_changed() {
    a_change_voids_the_checkpoint(|_, migration| migration.edit(json!({"allowDataLoss": ["spec.note"]})));
}

#[test]
fn a_checkpoint_hides_no_failure_behind_it() {
    let cluster = Cluster::take();
    let widgets = Widgets::stale(&cluster, OBJECTS);
    let _denial = widgets.deny(0);
    let migration = interrupt(&widgets);

    let _controller = Controller::start(&cluster, "--no-auto");

    assert_eq!(migration.wait_stalled("AdmissionDenied")["failures"][0]["name"], "w0");
    assert_eq!((widgets.encoded_at(OLD), widgets.is_trimmed()), (1, false));
}

#[test]
fn a_finished_crd_that_the_status_has_no_room_for_gets_no_second_pass() {
    let cluster = Cluster::take();
    let widgets = Widgets::stale(&cluster, 2);
    let (controller, migration) = (Controller::start(&cluster, "--no-auto"), Migration::of(&widgets));
    migration.wait_ready();
    drop(controller);
    let status = format!("{MIGRATIONS}/{}/status", migration.name);
    cluster.api().merge_patch(&status, &json!({"status": {"resources": null}})).ok();

    let controller = Controller::start(&cluster, "--no-auto");

    migration.wait("Current", |object| resource(object)["phase"] == "Current");
    assert!(!controller.process.stderr().contains(&widgets.name), "a pass logs its result");
}
