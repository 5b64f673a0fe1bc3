//! The controller saves to Secrets, as soon as it sees a value at risk.

use e2e::*;

use crate::controller_fixture::*;
use crate::fixture::*;

#[test]
fn what_an_operator_prunes_during_the_soak_comes_back_after_a_rollback() {
    let cluster = Cluster::take();
    let (widgets, namespace) = (with_cloud_ids(&cluster, 3), new_namespace(&cluster));
    let mut controller = Controller::start(&cluster, &format!("--soak 1h --save-namespace {namespace}"));
    widgets.store(NEW);

    let waiting = Migration::automatic(&widgets).wait("saved", |it| resource(it)["savedValues"]["objects"] == 3);
    assert_eq!((&resource(&waiting)["reason"], widgets.encoded_at(OLD)), (&json!("Soaking"), 3));
    widgets.set_status(OLD, 0, json!({"phase": "Busy"}));
    let ready = Migration::of(&widgets).wait_ready();

    assert_eq!(stored(&widgets, 0)["status"], json!({"phase": "Busy"}));
    assert!(!ready.to_string().contains("ValuesLost"), "a loss that blocks nothing is no alarm: {ready:#}");
    assert_eq!(secrets(&cluster, &namespace).concat().matches(PRECIOUS).count(), 3);
    widgets.store(OLD);
    let command = text(&resource(&ready)["savedValues"]["restore"]).strip_prefix("storage-migrator ").unwrap();
    cluster.migrator(command).run().success();
    assert_eq!([0, 2].map(|index| stored(&widgets, index)["status"]["cloudId"].take()), [cloud_id(0), cloud_id(2)]);
    controller.process.sigterm();
    assert!(!controller.process.stderr().contains(PRECIOUS) && !ready.to_string().contains(PRECIOUS));
}

#[test]
fn a_blocked_value_that_another_client_removes_is_never_passed_over_in_silence() {
    let cluster = Cluster::take();
    let (widgets, namespace) = (with_legacy(&cluster, 1), new_namespace(&cluster));
    let flags = format!("--soak 0s --save-namespace {namespace}");
    let (first, migration) = (Controller::start(&cluster, &flags), Migration::automatic(&widgets));
    migration.wait_stalled("DataLoss");
    drop(first);

    widgets.set_status(OLD, 0, json!({"phase": "Ready"}));
    let second = Controller::start(&cluster, &flags);

    let ready = migration.wait_ready();
    assert_contains(text(&condition(&ready, "Ready")["message"]), "ValuesLost");
    second.wait_for_metric(&format!("values_lost_total{{resource=\"{}\"}}", widgets.name), 1.0);
    wait_until("its event", || cluster.kubectl("get events -n default").run().mentions("ValuesLost"));
    drop(second);
    widgets.remove(OLD);
    let _third = Controller::start(&cluster, &flags);
    let generation = widgets.live_crd()["metadata"]["generation"].take();
    let later = migration.wait("checked again", |it| resource(it)["crd"]["generation"] == generation);
    assert_contains(&resource(&later)["warnings"].to_string(), "removed spec.legacy (team-0/w0)");
    assert_contains(&secrets(&cluster, &namespace).concat(), PRECIOUS);
}

#[test]
fn it_verifies_a_trim_by_hand_by_itself() {
    let cluster = Cluster::take();
    let widgets = Widgets::stale(&cluster, 3);
    widgets.trim_by_hand(&[NEW]);

    let _controller = Controller::start(&cluster, "--soak 0s");

    Migration::automatic(&widgets).wait_ready();
    widgets.assert_migrated(3);
}

#[test]
fn a_version_that_came_and_went_while_it_was_down_is_repaired() {
    let cluster = Cluster::take();
    let widgets = Widgets::stale(&cluster, 1);
    widgets.migrate("").success();
    widgets.remove(OLD);
    widgets.migrate("").success();
    widgets.edit(|crd| crd.add(OLD));
    widgets.api().merge_patch(&widgets.path(OLD, 0), &json!({"spec": {"note": "late"}})).ok();
    widgets.remove(OLD);

    let _controller = Controller::start(&cluster, "--soak 0s");

    wait_until("its owners to be repaired", || Vec::from_iter(widgets.owner_versions()) == [NEW]);
    widgets.apply(NEW, 0, Widgets::spec(0)).ok();
}
