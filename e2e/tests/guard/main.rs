//! The guard, behind a real API server. Its decisions are tabled in src/guard/tests.rs, and the chart's is in packaging.

mod answers;
mod commands;
mod faults;
mod strangers;

use e2e::*;

const ACCEPT: &str = "storage-migrator.io/allow-data-loss";

/// Three Widgets under a guard that migrates nothing.
fn guarded(flags: &str) -> (Guard, Widgets) {
    let guard = Guard::start(Plane::shared(), &format!("--no-auto {flags}"));
    let widgets = Widgets::install(Plane::shared());
    widgets.create(3);
    guard.cover(&widgets.crd());
    (guard, widgets)
}

fn drop_color(crd: &mut Crd) -> &mut Crd {
    crd.without_field(OLD, "color")
}

/// The message of a refusal.
#[track_caller]
fn refusal(reply: Reply) -> String {
    assert_eq!(reply.code, 403, "{}", reply.text());
    text(&reply.json()["message"]).to_owned()
}

/// The warnings of a request that was allowed.
#[track_caller]
fn warnings(reply: Reply) -> String {
    reply.ok();
    reply.warnings()
}

fn events(widgets: &Widgets) -> Vec<Value> {
    let mut events = widgets.api().list("/apis/events.k8s.io/v1/namespaces/default/events");
    events.retain(|event| event["regarding"]["name"] == widgets.name && event["action"] == "Guard");
    events
}

fn annotate(widgets: &Widgets, key: &str, value: &str) {
    widgets.api().merge_patch(&widgets.crd().path(), &json!({"metadata": {"annotations": {key: value}}})).ok();
}
