//! SIGTERM and SIGKILL at each step of a migration.

use std::time::Duration;

use e2e::*;

const COUNT: usize = 25;

type Step = (&'static str, fn(&Request) -> bool);

fn is_write_as(request: &Request, kind: &str) -> bool {
    request.is_write() && request.header("content-type").is_some_and(|header| header.contains(kind))
}

/// In order, so that each run gets a little further than the one before.
const STEPS: [Step; 9] = [
    ("the first contact", |request| request.path() == "/version"),
    ("the read of the CRD", |request| request.path().contains("/customresourcedefinitions/")),
    ("the fence", |request| request.path().ends_with(".example.com/v1")),
    ("the scan", |request| request.path().ends_with("/widgets")),
    ("the check for loss", Request::is_dry_run),
    ("an object's first write", |request| is_write_as(request, "apply-patch")),
    ("an object's second write", |request| is_write_as(request, "merge-patch")),
    ("the last page", |request| request.is_write() && request.path().ends_with("/w8")),
    ("the trim", |request| request.is_write() && request.path().contains("/customresourcedefinitions/")),
];

/// Stops a run at each step while its request is on the way; the request then lands all the same.
fn stop_at_each_step(stop: impl Fn(Process)) {
    let (webhook, widgets) = (Webhook::renaming("note", "memo"), Widgets::install(Plane::shared()));
    widgets.create_with(COUNT, |index| json!({"size": index + 1, "color": "blue", "note": "moves"}));
    // With a value that moves and a new default, each object takes a dry run and two writes.
    let tier = json!({"type": "string", "default": "basic"});
    widgets.edit(|crd| {
        crd.store(NEW).field(NEW, "tier", tier).field(NEW, "memo", json!({"type": "string"})).convert_with(&webhook)
    });

    let mut proxies = Vec::new();
    for (step, is_reached) in STEPS {
        let (proxy, gate) = (Proxy::start(&widgets.plane), Gate::default());
        let held = gate.clone();
        proxy.intercept(move |request| {
            if is_reached(request) {
                held.pass();
            }
            Action::Forward
        });
        let migrator = proxy.kubeconfig().migrator(&widgets.migrate_words("")).spawn();
        gate.wait_for_arrival();
        stop(migrator);
        gate.open();
        proxies.push(proxy);
        assert_unharmed(&widgets, step);
    }

    widgets.migrate("").success();
    widgets.assert_migrated(COUNT);
    assert_unharmed(&widgets, "the end");
    assert_eq!(Vec::from_iter(widgets.owner_versions()), [NEW]);
}

fn assert_unharmed(widgets: &Widgets, step: &str) {
    let (listed, records) = (widgets.stored_versions(), widgets.records());
    assert_eq!(records.len(), COUNT);
    for record in records {
        assert!(listed.contains(&record.version()), "after {step}, {} is at an unlisted version", record.key);
        let object = record.json();
        let index: usize = text(&object["metadata"]["name"])[1..].parse().unwrap();
        assert_eq!(
            (&object["spec"]["size"], &object["spec"]["color"]),
            (&json!(index + 1), &json!("blue")),
            "after {step}"
        );
        assert_eq!(object["metadata"]["managedFields"][0]["manager"], OWNER, "after {step}");
    }
}

#[test]
fn sigkill_at_any_step_harms_nothing() {
    stop_at_each_step(|mut migrator| migrator.sigkill());
}

#[test]
fn sigterm_at_any_step_ends_it_at_once_with_the_next_step() {
    stop_at_each_step(|mut migrator| {
        migrator.sigterm();
        migrator.wait_within(Duration::from_secs(20)).exits(1).says("interrupted").says("again");
    });
}
