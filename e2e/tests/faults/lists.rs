//! Lists that hide objects, or that cannot be read at all.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use e2e::*;

use crate::outcome::*;

/// A proxy that answers each LIST of the Widgets with what `edit` makes of the server's reply.
fn editing_lists(widgets: &Widgets, edit: impl Fn(&mut Value) + Send + Sync + 'static) -> Proxy {
    let (proxy, fixture) = (Proxy::start(&widgets.plane), widgets.clone());
    proxy.intercept(move |request| {
        if !request.path().ends_with("/widgets") {
            return Action::Forward;
        }
        let mut list = fixture.api().get(&request.target).ok();
        edit(&mut list);
        Action::Reply(Reply::new(200, "application/json", list.to_string()))
    });
    proxy
}

#[test]
fn a_filtered_list_migrates_what_it_shows_and_trims_nothing() {
    // On the only page, first or last. On the first page of several, and on the last.
    for (count, hidden) in [(3, "w0"), (3, "w2"), (30, "w0"), (30, "w8")] {
        let widgets = Widgets::stale(Plane::shared(), count);
        let proxy = editing_lists(&widgets, move |list| {
            list["items"].as_array_mut().unwrap().retain(|object| object["metadata"]["name"] != hidden);
        });

        let message = gave_up(migrate_through(&proxy, &widgets, ""), &widgets, 1, "ListFiltered");

        assert_contains(&message, "proxy");
        assert_eq!(widgets.encoded_at(OLD), 1);
        let status = proxy.kubeconfig().migrator(&format!("status {} -o json", widgets.name)).run();
        assert_eq!(status.resource()["reason"], "ListFiltered");
    }
}

#[test]
fn creates_and_deletes_between_pages_do_not_look_like_a_filter() {
    for count in [3, 30] {
        let widgets = Widgets::stale(Plane::shared(), count);
        let (fixture, lists) = (widgets.clone(), AtomicUsize::new(0));
        let proxy = editing_lists(&widgets, move |_| {
            let round = lists.fetch_add(1, Ordering::SeqCst);
            fixture.api().delete(&fixture.path(NEW, 2 - round)).ok();
            (0..3).for_each(|index| drop(fixture.apply(NEW, 100 + 3 * round + index, Widgets::spec(0)).ok()));
        });

        migrate_through(&proxy, &widgets, "").success();

        widgets.assert_migrated(count + 2 * (3 - 1));
    }
}

#[test]
fn a_reply_with_no_items_is_not_an_empty_list() {
    let widgets = Widgets::stale(Plane::shared(), 1);
    let proxy = editing_lists(&widgets, |list| *list = json!({"kind": "Status", "metadata": {}, "status": "Success"}));

    gave_up(migrate_through(&proxy, &widgets, ""), &widgets, 1, "RequestFailed");
}

/// Spoils one Widget in etcd in several ways, and returns the messages.
fn migrate_corrupt(plane: &Plane) -> Vec<String> {
    let widgets = Widgets::stale(plane, 3);
    let key = widgets.record(1).key;
    let message = |bytes: &str| {
        plane.etcd().put(&key, bytes);
        let output = widgets.migrate("").never_says("hunter2");
        assert!(output.elapsed < Duration::from_secs(20) && !widgets.is_trimmed(), "{output}");
        let report = output.exits(1).resource();
        assert_eq!((text(&report["phase"]), text(&report["reason"])), ("Unreadable", "CorruptObject"), "{bytes}");
        text(&report["message"]).to_owned()
    };
    Vec::from(["hunter2 is not JSON", r#"{"spec": "hunter2"#, r#"{"spec": "hunter2"}"#, "[1]"].map(message))
}

#[test]
fn a_value_in_etcd_that_is_not_an_object_is_no_outage() {
    migrate_corrupt(&Plane::start());
}

#[test]
fn a_server_that_gathers_unreadable_objects_names_the_key_and_the_lost_version() {
    let plane =
        Plane::options().version("1.34.3").flags("--feature-gates=AllowUnsafeMalformedObjectDeletion=true").start();
    migrate_corrupt(&plane).iter().for_each(|message| assert_contains(message, "/team-1/w1"));

    let widgets = Widgets::stale(&plane, 2);
    widgets.trim_by_hand(&[NEW]);
    widgets.remove(OLD);
    let report = widgets.migrate("").exits(1).resource();
    assert_eq!(report["reason"], "VersionGone", "{report:#}");
    assert_contains(text(&report["message"]), OLD);
}

#[test]
fn a_crd_that_never_became_established_says_so_at_once() {
    let widgets = Widgets::install(Plane::shared());
    let mut twin = widgets.crd();
    twin.set("/spec", "names", json!({"kind": "Widget", "plural": "twins", "singular": "twin"}));
    twin.set("/metadata", "name", json!(format!("twins.{}", widgets.group)));
    widgets.api().apply(&twin.path(), "installer", &twin.0).ok();
    wait_until("its names to be refused", || widgets.api().get(&twin.path()).text().contains("already in use"));
    widgets.api().apply(&twin.path(), "installer", &twin.clone().store(NEW).0).ok();

    for command in ["migrate", "status --exit-code"] {
        let output = widgets.plane.migrator(&format!("{command} {}", twin.name())).run();
        assert!(output.elapsed < Duration::from_secs(10), "{output}");
        output.exits(1).says("CrdNotServed").says("already in use");
    }
}
