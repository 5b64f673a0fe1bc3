//! Migration that nobody asked for, and its limits.

use std::time::{Duration, Instant};

use e2e::*;

use crate::fixture::*;

const SKIP: &str = "storage-migrator.io/skip";

#[track_caller]
fn assert_left_alone(all: &[&Widgets]) {
    holds_for(QUIET, "no request is created", || all.iter().all(|widgets| !Migration::automatic(widgets).exists()));
    for widgets in all {
        assert_eq!((widgets.encoded_at(NEW), widgets.is_trimmed()), (0, false), "{}", widgets.name);
    }
}

#[test]
fn an_upgraded_crd_is_migrated_after_the_soak_each_time() {
    let cluster = Cluster::take();
    let (widgets, current) = (Widgets::install(&cluster), Widgets::install(&cluster));
    widgets.create(10);
    let proxy = Proxy::start(&cluster);
    let _controller = Controller::start_with(proxy.kubeconfig(), "--soak 4s");
    let migration = Migration::automatic(&widgets);

    for version in [NEW, "v2"] {
        let upgraded = Instant::now();
        widgets.store(version);
        migration.wait_reason("Soaking");
        widgets.wait_for_trim();

        widgets.assert_migrated(10);
        // The server dates the change in whole seconds.
        let soak = upgraded..upgraded + Duration::from_secs(3);
        assert_eq!(proxy.count(|request| widgets.is_written_by(request) && soak.contains(&request.received)), 0);
        migration.wait_ready();
    }

    let owner = &migration.get()["metadata"]["ownerReferences"][0];
    assert_eq!(owner["kind"], "CustomResourceDefinition");
    assert_eq!(owner["uid"], widgets.live_crd()["metadata"]["uid"]);
    assert!(!Migration::automatic(&current).exists());
}

#[test]
fn include_exclude_and_the_skip_annotation_set_the_scope() {
    let cluster = Cluster::take();
    let stale = |group: &str, skip: &str| {
        let widgets = Widgets::install_crd(&cluster, Crd::widgets(group));
        widgets.create(2);
        widgets.edit(|crd| crd.store(NEW).annotate(SKIP, skip));
        widgets
    };
    let (included, outside) = (stale("a.in.example.com", "false"), stale("a.out.example.com", "false"));
    let (excluded, skipped) = (stale("b.in.example.com", "false"), stale("c.in.example.com", "true"));

    let _controller = Controller::start(&cluster, "--soak 0s --include *.in.example.com --exclude widgets.b.*");

    included.wait_for_trim();
    included.assert_migrated(2);
    assert_left_alone(&[&outside, &excluded, &skipped]);
    skipped.edit(|crd| crd.annotate(SKIP, "false"));
    skipped.wait_for_trim();
    Migration::of(&excluded).wait_ready();
    excluded.assert_migrated(2);
}

#[test]
fn the_scope_is_checked_again_before_every_pass() {
    let cluster = Cluster::take();
    let (skipped, excluded) = (Widgets::stale(&cluster, 2), Widgets::stale(&cluster, 2));
    let controller = Controller::start(&cluster, "--soak 0s");
    Migration::automatic(&skipped).wait_ready();
    Migration::automatic(&excluded).wait_ready();
    drop(controller);
    let _controller = Controller::start(&cluster, &format!("--soak 0s --exclude {}", excluded.name));

    skipped.edit(|crd| crd.store("v2").annotate(SKIP, "true"));
    excluded.store("v2");

    for widgets in [&skipped, &excluded] {
        Migration::automatic(widgets).wait("not Ready", |object| condition(object, "Ready")["status"] != "True");
    }
    holds_for(QUIET, "neither is rewritten", || skipped.encoded_at(NEW) == 2 && excluded.encoded_at(NEW) == 2);
}

#[test]
fn owners_are_repaired_when_a_release_drops_a_version_that_was_still_written() {
    let cluster = Cluster::take();
    let (migrated, never_stored) = (Widgets::stale(&cluster, 3), Widgets::install(&cluster));
    never_stored.edit(|crd| crd.add("v1alpha2"));
    let _controller = Controller::start(&cluster, "--soak 0s");
    Migration::automatic(&migrated).wait_ready();

    for (widgets, dropped, kept) in [(&migrated, OLD, NEW), (&never_stored, "v1alpha2", OLD)] {
        widgets.apply(dropped, 0, json!({"size": 5, "color": "red"})).ok();
        assert!(widgets.owner_versions().contains(dropped));

        widgets.remove(dropped);

        wait_until("the owners to be relabelled", || Vec::from_iter(widgets.owner_versions()) == [kept]);
        assert_eq!(widgets.apply(kept, 0, json!({"size": 6})).ok()["spec"], json!({"size": 6}));
    }
}

#[test]
fn a_version_that_went_while_it_was_down_is_repaired_and_no_crd_is_scanned_twice() {
    let cluster = Cluster::take();
    let [stale, clean, untouched] = [(); 3].map(|()| Widgets::install(&cluster));
    for (widgets, written) in [(&stale, "v1alpha2"), (&clean, OLD)] {
        widgets.edit(|crd| crd.add("v1alpha2"));
        widgets.apply(written, 0, json!({"size": 5})).ok();
        widgets.remove("v1alpha2");
    }
    let proxy = Proxy::start(&cluster);
    let requests_about = |widgets: &Widgets| proxy.count(|request| request.path().contains(&widgets.group));

    let controller = Controller::start_with(proxy.kubeconfig(), "");

    Migration::automatic(&stale).wait_ready();
    stale.apply(OLD, 0, json!({"size": 6})).ok();
    wait_until("the record", || clean.live_crd()["status"].to_string().contains("ownersChecked"));
    assert_eq!((cluster.api().list(MIGRATIONS).len(), requests_about(&untouched)), (1, 0));

    drop(controller);
    let before = [&stale, &clean, &untouched].map(requests_about);
    let _controller = Controller::start_with(proxy.kubeconfig(), "");
    holds_for(QUIET, "no second look", || [&stale, &clean, &untouched].map(requests_about) == before);
}

#[test]
fn it_never_accepts_loss_and_stands_aside_for_a_request_that_does() {
    let cluster = Cluster::take();
    let widgets = lossy(&cluster, 3);
    let _controller = Controller::start(&cluster, "--soak 0s");
    let automatic = Migration::automatic(&widgets);
    automatic.wait_stalled("DataLoss");
    assert_eq!(widgets.encoded_at(OLD), 3);

    let migration = Migration::with(&widgets, json!({"allowDataLoss": ["spec.color"], "suspend": true}));
    automatic.wait_reason("StandingAside");
    migration.edit(json!({"suspend": false}));

    migration.wait_ready();
    widgets.assert_migrated(3);
}

#[test]
fn a_crd_outside_the_api_groups_is_reported_but_never_migrated() {
    let cluster = Cluster::take();
    let (inside, outside) = (Widgets::stale(&cluster, 2), Widgets::stale(&cluster, 2));
    let controller = Controller::start(&cluster, &format!("--soak 0s --api-groups={},apps", inside.group));

    inside.wait_for_trim();
    controller.wait_for_metric("crds_needing_migration", 1.0);
    Migration::automatic(&outside).wait_stalled("OutOfScope");
    for name in [outside.name.as_str(), "secrets"] {
        let entry = Migration::create(&cluster, json!({"resources": [name]})).wait_stalled("OutOfScope");
        assert_contains(text(&entry["message"]), "apiGroups");
    }
    assert_eq!((outside.encoded_at(OLD), outside.is_trimmed()), (2, false));
}

#[test]
fn with_no_api_group_it_only_observes() {
    let cluster = Cluster::take();
    let widgets = Widgets::stale(&cluster, 2);

    let controller = Controller::start(&cluster, "--soak 0s --api-groups=");

    controller.wait_for_metric("crds_needing_migration", 1.0);
    assert_left_alone(&[&widgets]);
}
