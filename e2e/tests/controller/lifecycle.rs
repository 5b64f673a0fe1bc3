//! Leadership, shutdown and probes.

use std::time::Duration;

use e2e::*;

use crate::fixture::*;

fn lease_path(name: &str) -> String {
    format!("/apis/coordination.k8s.io/v1/namespaces/default/leases/{name}")
}

fn lease_holder(plane: &Plane, name: &str) -> Value {
    plane.api().get(&lease_path(name)).ok()["spec"]["holderIdentity"].take()
}

#[test]
fn a_deleted_lease_is_made_again_and_has_one_leader() {
    let (cluster, lease) = (Cluster::take(), unique("lease"));
    let flags = format!("--soak 0s --leader-elect --lease-name {lease} --lease-duration 3s");
    let both = [(); 2].map(|()| Controller::start(&cluster, &flags));
    let has_one_leader = || both.iter().map(|controller| controller.metric("leader")).sum::<f64>() == 1.0;
    wait_until("one leader", has_one_leader);

    cluster.api().delete(&lease_path(&lease)).ok();

    wait_until("a holder", || cluster.api().get(&lease_path(&lease)).json()["spec"]["holderIdentity"].is_string());
    let widgets = Widgets::stale(&cluster, 3);
    widgets.wait_for_trim();
    wait_until("one leader", has_one_leader);
}

/// The limit on a watch's silence follows from the request timeout, so a short one stands for minutes of idling.
#[test]
fn an_idle_controller_stays_ready_while_its_watch_on_crds_is_renewed() {
    let cluster = Cluster::take();
    let proxy = Proxy::start(&cluster);
    let controller = Controller::start_with(proxy.kubeconfig(), "--request-timeout 2s");

    wait_until("a third watch", || {
        assert_eq!(controller.get("/readyz").code, 200);
        proxy.count(|request| request.is_watch() && request.path().ends_with("/customresourcedefinitions")) >= 3
    });
}

#[test]
fn a_standby_does_nothing_until_the_leader_dies_and_then_takes_over() {
    let (cluster, lease) = (Cluster::take(), unique("lease"));
    let flags = format!("--soak 0s --leader-elect --lease-name {lease} --lease-namespace default --lease-duration 5s");
    let mut leader = Controller::start(&cluster, &flags);
    leader.wait_for_metric("leader", 1.0);
    let proxy = Proxy::start(&cluster);
    let standby = Controller::start_with(proxy.kubeconfig(), &flags);
    let holder = lease_holder(&cluster, &lease);
    let widgets = Widgets::stale(&cluster, 10);
    Migration::automatic(&widgets).wait_ready();
    assert_eq!(standby.metric("leader"), 0.0);
    assert_eq!(proxy.count(|request| request.is_write() && !request.path().contains("/leases")), 0);

    leader.process.sigkill();
    widgets.store("v2");

    widgets.wait_for_trim();
    widgets.assert_migrated(10);
    assert_eq!(standby.metric("leader"), 1.0);
    assert_ne!(lease_holder(&cluster, &lease), holder);
}

#[test]
fn sigterm_in_the_middle_of_a_pass_is_a_clean_exit_that_frees_the_lease() {
    let (cluster, lease) = (Cluster::take(), unique("lease"));
    let widgets = Widgets::stale(&cluster, 150);
    let flags = format!("--no-auto --qps 5 --leader-elect --lease-name {lease}");
    let mut controller = Controller::start(&cluster, &flags);
    let migration = Migration::of(&widgets);
    wait_until("the pass to start", || widgets.encoded_at(NEW) > 0);

    controller.process.sigterm();

    controller.process.wait_within(Duration::from_secs(10)).success();
    assert!(!widgets.is_trimmed() && !migration.is("Ready") && !migration.is("Stalled"));
    assert_eq!(text(&lease_holder(&cluster, &lease)), "");
    let _next = Controller::start(&cluster, "--no-auto");
    migration.wait_ready();
    widgets.assert_migrated(150);
}

#[test]
fn it_is_alive_but_not_ready_until_its_watches_have_synced() {
    let cluster = Cluster::take();
    for resource in ["/storagemigrations", "/customresourcedefinitions"] {
        let (proxy, gate) = (Proxy::start(&cluster), Gate::default());
        let held = gate.clone();
        proxy.intercept(move |request| {
            if request.path().ends_with(resource) {
                held.pass();
            }
            Action::Forward
        });
        let mut controller = Controller::spawn(proxy.kubeconfig(), "");
        gate.wait_for_arrival();

        controller.wait_for_probe("/healthz");
        holds_for(QUIET / 3, "it is not ready", || controller.get("/readyz").code == 503);

        gate.open();
        controller.wait_for_probe("/readyz");
    }
}

#[test]
fn it_is_alive_while_an_exec_plugin_takes_its_time() {
    let (cluster, files) = (Cluster::take(), Scratch::new());
    let script = r#"touch "$0"; while [ -e "$0" ]; do sleep 0.1; done"#;
    let plugin = json!({"exec": {"command": "sh", "args": ["-c", script, files.join("running")]}});
    let mut controller = Controller::spawn(&cluster.kubeconfig().with_user(plugin), "");
    wait_until("the plugin to start", || files.join("running").exists());

    controller.wait_for_probe("/healthz");
}

#[test]
fn a_listen_address_that_is_taken_is_a_clear_error() {
    let (cluster, port) = (Cluster::take(), Port::reserve());
    let _taken = port.listen();

    cluster.migrator(&format!("controller --listen {}", port.address())).run().exits(2).says(&port.address());
}
