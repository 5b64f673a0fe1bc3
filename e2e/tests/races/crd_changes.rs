//! The CRD changes under a running migration.

use std::sync::atomic::{AtomicUsize, Ordering};

use base64::prelude::{BASE64_STANDARD, Engine};
use e2e::*;

use crate::interleave::{is_last_write, is_trim, migrate_around, once_before};
use crate::storage::store_for_certain;

/// Leaves the CRD as it was, and `w0`, which the pass has done, at the old version again.
fn flip_and_flip_back(widgets: &Widgets) {
    wait_until("w0 to be migrated", || widgets.record(0).version() == NEW);
    store_for_certain(widgets, OLD);
    widgets.apply(OLD, 0, json!({"note": "between"})).ok();
    store_for_certain(widgets, NEW);
    assert_eq!(widgets.record(0).version(), OLD);
}

/// Leaves a CRD that differs in nothing but its uid, with more objects than the pass has listed.
fn delete_and_recreate(widgets: &Widgets) {
    let before = widgets.live_crd();
    widgets.api().delete(&widgets.crd().path()).ok();
    wait_until("the CRD to be gone", || widgets.api().get(&widgets.crd().path()).code == 404);
    widgets.edit(|crd| crd.remove(NEW).store(OLD));
    wait_until("the new CRD to take objects", || widgets.apply(OLD, 0, Widgets::spec(0)).is_ok());
    widgets.create(15);
    store_for_certain(widgets, NEW);
    let after = widgets.live_crd();
    assert_eq!(after["spec"], before["spec"]);
    assert_eq!(after["metadata"]["generation"], before["metadata"]["generation"]);
    assert_eq!(widgets.encoded_at(OLD), 15);
}

#[test]
fn storage_flips_and_flips_back_during_the_pass() {
    let widgets = Widgets::stale(Plane::shared(), 10);
    migrate_around(&widgets, is_last_write, flip_and_flip_back).success();
    widgets.assert_migrated(10);
}

#[test]
fn storage_flips_and_flips_back_while_the_trim_is_on_its_way() {
    // With no watch to call the trim off, only its precondition is left.
    flip_unwatched_before(is_trim);
}

#[test]
fn storage_flips_and_flips_back_while_the_watch_is_down() {
    flip_unwatched_before(is_last_write);
}

fn flip_unwatched_before(moment: fn(&Request) -> bool) {
    let widgets = Widgets::stale(Plane::shared(), 10);
    let (proxy, fixture) = (Proxy::start(&widgets.plane), widgets.clone());
    let (flip, flipped) = once_before(moment, move || flip_and_flip_back(&fixture));
    proxy.intercept(move |request| match request.is_watch() {
        true => Action::Reply(Reply::status(410, "Expired", "too old resource version")),
        false => flip(request),
    });

    proxy.kubeconfig().migrator(&widgets.migrate_words("--concurrency 1")).run().success();

    assert!(flipped.load(Ordering::SeqCst) && proxy.count(Request::is_watch) > 0);
    widgets.assert_migrated(10);
}

#[test]
fn the_crd_is_deleted_and_recreated_during_the_pass() {
    let widgets = Widgets::stale(Plane::shared(), 10);
    migrate_around(&widgets, is_last_write, delete_and_recreate).success();
    widgets.assert_migrated(15);
}

#[test]
fn the_crd_is_deleted_and_recreated_while_the_trim_is_on_its_way() {
    let widgets = Widgets::stale(Plane::shared(), 10);
    migrate_around(&widgets, is_trim, delete_and_recreate).success();
    widgets.assert_migrated(15);
}

/// The same certificate, in a bundle that differs for each `round`.
fn inject_ca(widgets: &Widgets, round: usize) {
    let pem = BASE64_STANDARD.decode(ca_bundle()).unwrap();
    let bundle = base64([pem, vec![b'\n'; round + 1]].concat());
    let patch = json!({"spec": {"conversion": {"webhook": {"clientConfig": {"caBundle": bundle}}}}});
    widgets.api().merge_patch(&format!("{}?fieldManager=ca-injector", widgets.crd().path()), &patch).ok();
}

#[test]
fn a_ca_injector_that_keeps_touching_the_crd_costs_no_second_pass() {
    let webhook = Webhook::conversion(|_, _| Ok(()));
    let widgets = Widgets::stale(Plane::shared(), 8);
    widgets.edit(|crd| crd.convert_with(&webhook));
    let generation = || widgets.live_crd()["metadata"]["generation"].as_u64().unwrap();
    let (before, proxy, fixture) = (generation(), Proxy::start(&widgets.plane), widgets.clone());
    let (rounds, trims) = (AtomicUsize::new(0), AtomicUsize::new(0));
    proxy.intercept(move |request| {
        if fixture.is_written_by(request) || (is_trim(request) && trims.fetch_add(1, Ordering::SeqCst) < 3) {
            inject_ca(&fixture, rounds.fetch_add(1, Ordering::SeqCst));
        }
        Action::Forward
    });

    proxy.kubeconfig().migrator(&widgets.migrate_words("--concurrency 1")).run().success();

    widgets.assert_migrated(8);
    assert_eq!(generation() - before, 8 + 3);
    assert_eq!(proxy.count(is_trim), 4);
    let is_page = |request: &Request| request.path() == widgets.collection(NEW) && request.query("limit") != Some("1");
    assert_eq!(proxy.count(is_page), 1);
}

#[test]
fn two_installers_that_keep_changing_the_versions_stall_it() {
    let widgets = Widgets::stale(Plane::shared(), 10);
    let releases = [("helm", widgets.crd().store(OLD).clone()), ("argo", widgets.crd())];
    let words = format!("migrate {} -o json --settle 60s", widgets.name);

    let mut migrator = widgets.plane.migrator(&words).spawn();
    let mut turns = releases.iter().cycle();
    wait_until("the migrator to give up", || {
        let (installer, crd) = turns.next().unwrap();
        widgets.api().apply(&format!("{}?force=true", crd.path()), installer, &crd.0).ok();
        crd.wait_until_in_effect(widgets.api());
        !migrator.is_running()
    });

    let output = migrator.wait().exits(1).says("one installer").says("--show-managed-fields");
    assert_eq!(output.resource()["reason"], "CrdUnstable");
    assert_eq!(widgets.stored_versions(), [OLD, NEW]);
    assert_eq!(widgets.encoded_at(OLD), 10);
}
