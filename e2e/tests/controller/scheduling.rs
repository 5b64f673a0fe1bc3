//! Stopping a pass, and several requests at once.

use std::time::{Duration, Instant};

use e2e::*;

use crate::fixture::*;

/// Starts a pass that would take 30 s, and asserts that `stop` ends it within seconds.
fn stops_the_pass(stop: impl FnOnce(&Migration)) {
    let cluster = Cluster::take();
    let widgets = Widgets::stale(&cluster, 150);
    let _controller = Controller::start(&cluster, "--no-auto --qps 5");
    let migration = Migration::of(&widgets);
    wait_until("the pass to start", || widgets.encoded_at(NEW) > 0);

    stop(&migration);

    let mut progress = (0, Instant::now());
    wait_within(Duration::from_secs(12), "the writes to stop", || {
        let migrated = widgets.encoded_at(NEW);
        if migrated != progress.0 {
            progress = (migrated, Instant::now());
        }
        (progress.1.elapsed() > QUIET).then_some(()).ok_or_else(|| format!("{migrated} migrated"))
    });
    assert!(widgets.encoded_at(OLD) > 0 && !widgets.is_trimmed());
}

#[test]
fn deleting_a_request_stops_its_pass() {
    stops_the_pass(Migration::delete);
}

#[test]
fn requests_that_overlap_do_the_work_once() {
    let cluster = Cluster::take();
    let widgets = Widgets::stale(&cluster, 60);
    let requests = [Migration::of(&widgets), Migration::create(&cluster, json!({"resources": ["widgets.*"]}))];
    let proxy = Proxy::start(&cluster);

    let _controller = Controller::start_with(proxy.kubeconfig(), "--soak 0s");

    for migration in &requests {
        migration.wait_ready();
    }
    widgets.assert_migrated(60);
    assert_eq!(proxy.count(|request| widgets.is_written_by(request)), 60);
}

#[test]
fn a_blocked_request_backs_off() {
    let cluster = Cluster::take();
    let widgets = lossy(&cluster, 1);
    let proxy = Proxy::start(&cluster);
    let _controller = Controller::start_with(proxy.kubeconfig(), "--no-auto");

    Migration::of(&widgets).wait_stalled("DataLoss");

    let requests = || proxy.count(|request| request.path().contains(&format!("/{}/", widgets.group)));
    let one_pass = requests();
    holds_for(Duration::from_secs(6), "at most three more passes", || requests() <= 4 * one_pass);
}

#[test]
fn requests_that_are_blocked_or_hang_starve_no_other() {
    let cluster = Cluster::take();
    let (hanging, healthy) = (Widgets::stale(&cluster, 40), Widgets::stale(&cluster, 20));
    let blocked: Vec<_> = (0..8).map(|_| Migration::of(&lossy(&cluster, 1))).collect();
    let (proxy, held) = (Proxy::start(&cluster), hanging.clone());
    proxy.intercept(move |request| if held.is_written_by(request) { Action::Hang } else { Action::Forward });
    let _controller = Controller::start_with(proxy.kubeconfig(), "--no-auto");
    for migration in &blocked {
        migration.wait_stalled("DataLoss");
    }
    Migration::of(&hanging);
    wait_until("a write to hang", || proxy.count(|request| hanging.is_written_by(request)) > 0);
    let start = Instant::now();

    Migration::of(&healthy).wait_ready();

    assert!(start.elapsed() < Duration::from_secs(45), "it waited for the hanging writes to time out");
    healthy.assert_migrated(20);
}

#[test]
fn qps_is_one_budget_for_the_whole_process() {
    let cluster = Cluster::take();
    let all = [(); 3].map(|()| Widgets::stale(&cluster, 30));
    let requests = all.each_ref().map(Migration::of);
    let proxy = Proxy::start(&cluster);

    let _controller = Controller::start_with(proxy.kubeconfig(), "--no-auto --qps 25");

    for migration in &requests {
        migration.wait_ready();
    }
    let mut writes = proxy.requests();
    writes.retain(|request| all.iter().any(|widgets| widgets.is_written_by(request)));
    let span = writes[89].received - writes[0].received;
    // 90 writes take 2.6 s after a burst of 25. With a budget for each request they would take 1.2 s at most.
    assert!(span > Duration::from_millis(2300), "90 writes in {span:?}");
}
