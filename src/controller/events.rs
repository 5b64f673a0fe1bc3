//! One Kubernetes event for each new reason of a request.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::Resource;
use serde_json::json;

use super::causes::{self, BlockCause};
use super::status::{self, READY, STALLED};
use crate::api::{MigrationStatus, PRODUCT, Reason, StorageMigration};
use crate::cluster::{Cluster, Request};
use crate::model::{ApiError, text};

/// The API server refuses more.
const LONGEST_NOTE: usize = 1024;
const LONGEST_INSTANCE: usize = 128;

#[derive(Debug, PartialEq)]
pub struct Event {
    is_warning: bool,
    reason: String,
    note: String,
}

pub fn between(before: Option<&MigrationStatus>, after: &MigrationStatus) -> Vec<Event> {
    let before = before.filter(|before| before.observed_generation == after.observed_generation);
    let told = before.map(describing).unwrap_or_default();
    let mut events = describing(after);
    events.retain(|event| told.iter().all(|earlier| earlier.reason != event.reason));
    events
}

fn describing(status: &MigrationStatus) -> Vec<Event> {
    let Some(ready) =
        status::condition(status, READY).filter(|ready| ready.reason != Reason::NeedsMigration.to_string())
    else {
        return Vec::new();
    };
    let is_warning = status::condition(status, STALLED).is_some_and(|stalled| stalled.status == "True");
    let mut events = vec![Event { is_warning, reason: ready.reason.clone(), note: ready.message.clone() }];
    let reports: Vec<_> = status.resources.iter().map(|entry| &entry.report).collect();
    for BlockCause { reason, message } in causes::all(&reports) {
        if reason.to_string() != ready.reason {
            events.push(Event { is_warning: true, reason: reason.to_string(), note: message });
        }
    }
    if let Some((report, lost)) = causes::values_lost(&reports) {
        let note = format!("{}: {}", report.name, lost.message);
        events.push(Event { is_warning: true, reason: lost.reason.to_string(), note });
    }
    events
}

/// The server chooses the event's name. kube's recorder adds to the request's, which may already be as long as a name can be.
pub async fn record(cluster: &Cluster, request: &StorageMigration, event: &Event) -> Result<(), ApiError> {
    let body = json!({
        "metadata": {"generateName": format!("{PRODUCT}-")},
        "regarding": request.object_ref(&()),
        "eventTime": MicroTime(Timestamp::now()),
        "type": if event.is_warning { "Warning" } else { "Normal" },
        "action": "Migrate",
        "reason": event.reason,
        "note": text::clip(&event.note, LONGEST_NOTE),
        "reportingController": PRODUCT,
        "reportingInstance": text::clip(&super::leader::pod_name(), LONGEST_INSTANCE),
    });
    // Events about a cluster-scoped object live in the default namespace.
    let events = Request::get(["apis", "events.k8s.io", "v1", "namespaces", "default", "events"]).unpaced();
    cluster.send(&events.send_whole(http::Method::POST, &body)).await.map(drop)
}
