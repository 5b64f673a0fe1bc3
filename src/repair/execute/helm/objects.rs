//! Moves the objects of one kind in a Helm release's records to another version, in memory.

use std::collections::HashSet;

use serde_json::Value;
use tokio::task;

use super::{stored_manifest, witnesses};
use crate::cluster::Cluster;
use crate::cluster::helm::HelmRecord;
use crate::convert::{ExactConversion, Mismatch, Problem, Validity, WebhookVerdict, Webhooks, Witnesses};
use crate::model::text;

/// How many objects one refusal names.
const MOST_OBJECTS: usize = 5;
const NOT_EDITABLE: &str = "its manifest cannot be edited safely";

/// `records` starts with the revision that an upgrade starts from. The error says why they cannot be repaired, and they
/// must then be thrown away.
pub async fn convert(
    cluster: &Cluster,
    webhooks: &Webhooks,
    conversion: &ExactConversion<'_>,
    records: &mut [HelmRecord],
) -> Result<(), String> {
    let crd = conversion.known.crd();
    let (kind, [from, to]) =
        (&crd.names.kind, [conversion.from, conversion.to].map(|at| format!("{}/{at}", crd.group)));
    let namespace = records.first().map(|record| record.namespace.clone()).unwrap_or_default();
    let mut manifests = Vec::new();
    for (index, record) in records.iter_mut().enumerate() {
        let validity = if index == 0 { Validity::Accepted } else { Validity::Unknown };
        for text in record.manifests() {
            let (copy, kind, from) = (text.clone(), kind.clone(), from.clone());
            let objects = off_thread(move || stored_manifest::stale_objects(&copy, &kind, &from)).await?;
            manifests.push((text, validity, objects));
        }
    }
    let all = manifests.iter().flat_map(|(_, _, objects)| objects).cloned().collect();
    let mut converter = ObjectConverter { cluster, webhooks, conversion, all, namespace, witnesses: None };

    let (mut refusals, mut seen) = (Vec::new(), HashSet::new());
    for (text, validity, objects) in manifests {
        let mut converted = Vec::new();
        for object in objects {
            // With no webhook nothing here waits, so nothing else would let a timeout or a signal through.
            task::coop::consume_budget().await;
            match converter.convert(&object, validity).await {
                Ok(value) => converted.push(value),
                Err(refusal) => refusals.extend(seen.insert(refusal.clone()).then_some(refusal)),
            }
        }
        if refusals.is_empty() {
            let (copy, kind, from, to) = (text.clone(), kind.clone(), from.clone(), to.clone());
            *text = off_thread(move || stored_manifest::rewrite(&copy, &converted, &kind, &from, &to)).await?;
        }
    }
    if refusals.len() > MOST_OBJECTS {
        let more = refusals.split_off(MOST_OBJECTS).len();
        refusals.push(format!("and {more} more"));
    }
    if refusals.is_empty() { Ok(()) } else { Err(refusals.join("; ")) }
}

/// A manifest may be many megabytes long, and `--timeout` must hold while it is read or edited.
async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> Option<T> + Send + 'static) -> Result<T, &'static str> {
    task::spawn_blocking(work).await.ok().flatten().ok_or(NOT_EDITABLE)
}

struct ObjectConverter<'a> {
    cluster: &'a Cluster,
    webhooks: &'a Webhooks,
    conversion: &'a ExactConversion<'a>,
    /// The release's objects of this kind, from every record.
    all: Vec<Value>,
    namespace: String,
    /// Read when they are first needed. The error says why they could not be.
    witnesses: Option<Result<Witnesses, String>>,
}

impl ObjectConverter<'_> {
    async fn convert(&mut self, written: &Value, validity: Validity) -> Result<Value, String> {
        let conversion = self.conversion;
        let webhook_failure = match conversion.by_webhook(written, self.webhooks).await {
            WebhookVerdict::Exact(converted) => return Ok(converted),
            WebhookVerdict::Inexact(mismatch) => return Err(refusal(conversion, written, &mismatch, None)),
            WebhookVerdict::NoAnswer(problem) => Some(problem),
            WebhookVerdict::NoWebhook => None,
        };
        let refused = |mismatch| refusal(conversion, written, &mismatch, webhook_failure.as_ref());
        match self.witnesses().await {
            Ok(witnesses) => conversion.in_place(written, validity, witnesses).map_err(refused),
            Err(cause) => {
                let mismatch = conversion.in_place(written, validity, &Witnesses::default()).err();
                let said = refused(mismatch.unwrap_or_else(|| Mismatch::unknown(written)));
                Err(format!("{said}, and the objects in the cluster cannot be read ({cause})"))
            }
        }
    }

    async fn witnesses(&mut self) -> &Result<Witnesses, String> {
        let witnesses = match self.witnesses.take() {
            Some(witnesses) => witnesses,
            None if self.conversion.is_told_by_schemas() => Ok(Witnesses::default()),
            None => witnesses::read(self.cluster, self.conversion, &self.all, &self.namespace)
                .await
                .map_err(|error| error.without_values(None)),
        };
        self.witnesses.insert(witnesses)
    }
}

/// `webhook_failure` is why the webhook gave no answer.
fn refusal(
    conversion: &ExactConversion,
    written: &Value,
    mismatch: &Mismatch,
    webhook_failure: Option<&Problem>,
) -> String {
    let (kind, from, to) = (&conversion.known.crd().names.kind, conversion.from, conversion.to);
    let name = written["metadata"]["name"].as_str().unwrap_or("with no name");
    let circumstance = match webhook_failure {
        Some(problem) => format!(". It {problem}"),
        None if conversion.is_old_version_gone() => format!(". The CRD no longer has {from} to convert it from"),
        None => String::new(),
    };
    text::printable(&format!("{kind} {name} cannot move from {from} to {to}: {mismatch}{circumstance}"))
}
