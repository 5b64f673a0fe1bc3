//! A Ready request that retires a version does not go stale.

use std::time::Duration;

use e2e::*;

use crate::fixture::*;

#[test]
fn a_later_write_at_a_retired_version_is_repaired_and_a_clean_recheck_writes_nothing() {
    let cluster = Cluster::take();
    let widgets = Widgets::stale(&cluster, 3);
    let proxy = Proxy::start(&cluster);
    let _controller = Controller::start_with(proxy.kubeconfig(), "--no-auto --recheck 1s");
    let migration = Migration::with(&widgets, json!({"retireVersions": [OLD]}));
    let ready = migration.wait_ready();
    let lists = || proxy.count(|request| request.path() == widgets.collection(NEW));
    let (lists_before, revision) = (lists(), widgets.live_crd()["metadata"]["resourceVersion"].take());
    wait_until("two rechecks", || lists() > lists_before + 2);
    assert_eq!(migration.get(), ready);
    assert_eq!(widgets.live_crd()["metadata"]["resourceVersion"], revision);

    widgets.apply(OLD, 0, json!({"size": 9})).ok();

    wait_until("the repair", || Vec::from_iter(widgets.owner_versions()) == [NEW]);
    migration.wait_ready();
    assert_eq!(widgets.record(0).json()["spec"], json!({"size": 9}));
}

#[test]
fn a_client_that_keeps_writing_the_retired_version_stalls_it_and_causes_no_tight_loop() {
    let cluster = Cluster::take();
    let widgets = Widgets::stale(&cluster, 1);
    let proxy = Proxy::start(&cluster);
    let _controller = Controller::start_with(proxy.kubeconfig(), "--no-auto --recheck 1s");
    let migration = Migration::with(&widgets, json!({"retireVersions": [OLD]}));
    migration.wait_ready();

    // The client gets in before every list.
    let client = widgets.clone();
    proxy.intercept(move |request| {
        if request.path() == client.collection(NEW) {
            client.apply(OLD, 0, json!({"size": 2, "color": unique("shade")})).ok();
        }
        Action::Forward
    });

    migration.wait_stalled("StaleOwners");
    let repairs = || proxy.count(|request| widgets.is_written_by(request));
    let so_far = repairs();
    holds_for(Duration::from_secs(3), "the retries back off", || repairs() <= so_far + 2);
}
