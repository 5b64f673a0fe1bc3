//! Kubernetes events: one for each new reason of a request, and one for each change that the guard objects to.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::Resource;
use serde_json::{Value, json};

use super::causes::{self, BlockCause};
use super::status::{self, READY, STALLED};
use crate::api::{MigrationStatus, PRODUCT, Reason, StorageMigration};
use crate::cluster::{Cluster, Request};
use crate::model::{ApiError, CRD_API_VERSION, Crd, text};

/// The API server refuses more.
const LONGEST_NOTE: usize = 1024;
const LONGEST_INSTANCE: usize = 128;

#[derive(Debug, PartialEq)]
pub struct Event {
    is_warning: bool,
    reason: String,
    note: String,
}

impl Event {
    pub fn warning(reason: impl ToString, note: String) -> Self {
        Self { is_warning: true, reason: reason.to_string(), note }
    }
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
            events.push(Event::warning(reason, message));
        }
    }
    if let Some((report, lost)) = causes::values_lost(&reports) {
        let note = format!("{}: {}", report.name, lost.message);
        events.push(Event::warning(lost.reason, note));
    }
    events
}

pub async fn record(cluster: &Cluster, request: &StorageMigration, event: &Event) -> Result<(), ApiError> {
    create(cluster, json!(request.object_ref(&())), "Migrate", event).await
}

pub async fn record_on_crd(cluster: &Cluster, crd: &Crd, event: &Event) -> Result<(), ApiError> {
    let regarding =
        json!({"apiVersion": CRD_API_VERSION, "kind": "CustomResourceDefinition", "name": crd.name, "uid": crd.uid});
    create(cluster, regarding, "Guard", event).await
}

/// The server chooses the event's name. kube's recorder adds to the object's, which may already be as long as a name can be.
async fn create(cluster: &Cluster, regarding: Value, action: &str, event: &Event) -> Result<(), ApiError> {
    let body = json!({
        "metadata": {"generateName": format!("{PRODUCT}-")},
        "regarding": regarding,
        "eventTime": MicroTime(Timestamp::now()),
        "type": if event.is_warning { "Warning" } else { "Normal" },
        "action": action,
        "reason": event.reason,
        "note": text::clip(&event.note, LONGEST_NOTE),
        "reportingController": PRODUCT,
        "reportingInstance": text::clip(&super::leader::pod_name(), LONGEST_INSTANCE),
    });
    // Events about a cluster-scoped object live in the default namespace.
    let events = Request::get(["apis", "events.k8s.io", "v1", "namespaces", "default", "events"]).unpaced();
    cluster.send(&events.send_whole(http::Method::POST, &body)).await.map(drop)
}
