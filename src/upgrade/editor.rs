//! Makes edits on a live CRD, so that a kill at any point leaves enough behind to finish.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::edit::{self, Edit, Record};
use super::installer::Provenance;
use crate::api::{EDIT_ANNOTATION, PRODUCT, Reason};
use crate::cluster::{Cluster, PatchKind, crds};
use crate::model::crd::Crd;
use crate::model::remedy::Blocker;
use crate::model::reply::Kind;

const MOST_CONFLICTS: usize = 20;

/// A fresh read of a CRD.
pub struct Live {
    pub value: Value,
    pub crd: Crd,
    pub server_time: Timestamp,
}

impl Live {
    pub async fn read(cluster: &Cluster, name: &str) -> Result<Option<Self>, Blocker> {
        let Some(response) = crds::read(cluster, crds::one(name)).await? else { return Ok(None) };
        Ok(Some(Self {
            value: response.json()?,
            crd: response.parse(Crd::parse)?,
            server_time: cluster.server_time().unwrap_or_else(Timestamp::now),
        }))
    }

    pub async fn require(cluster: &Cluster, name: &str) -> Result<Self, Blocker> {
        Self::read(cluster, name)
            .await?
            .ok_or_else(|| Blocker::new(Reason::NoMatch, format!("the CRD {name} was deleted meanwhile")))
    }
}

/// Makes the edit and records it in one request, then hands the fields that this took back to the installer.
pub async fn make(cluster: &Cluster, name: &str, edit: &Edit, record: &Record) -> Result<(), Blocker> {
    patch(cluster, name, |live| {
        let mut annotations = live.value["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
        annotations.insert(EDIT_ANNOTATION.to_owned(), json!(record).to_string().into());
        let mut operations = edit.operations(&live.crd.version_names());
        operations.push(json!({"op": "add", "path": "/metadata/annotations", "value": annotations}));
        operations
    })
    .await?;
    let contested = if let Edit::HandOver(fields) = edit { fields.clone() } else { BTreeSet::new() };
    hand_back(cluster, name, record, &contested).await
}

/// Changes only the record.
pub async fn note(cluster: &Cluster, name: &str, record: &Record) -> Result<(), Blocker> {
    make(cluster, name, &Edit::HandOver(BTreeSet::new()), record).await
}

/// Leaves no trace of us on the CRD, unless the record holds something that another command has yet to finish.
pub async fn finish(cluster: &Cluster, name: &str, record: &Record) -> Result<(), Blocker> {
    if record.moved.is_some() || !record.rescued.is_empty() {
        return note(cluster, name, record).await;
    }
    hand_back(cluster, name, record, &BTreeSet::new()).await?;
    let path = format!("/metadata/annotations/{}", EDIT_ANNOTATION.replace('/', "~1"));
    patch(cluster, name, |live| Vec::from_iter(Record::of(&live.value).map(|_| json!({"op": "remove", "path": path}))))
        .await
}

/// In the same request as the edit, the server would give the fields straight back to us.
async fn hand_back(
    cluster: &Cluster,
    name: &str,
    record: &Record,
    contested: &BTreeSet<String>,
) -> Result<(), Blocker> {
    patch(cluster, name, |live| {
        let before = Provenance::of(&live.value).owners;
        let after = edit::hand_back(before.clone(), record.installer.as_ref(), contested, Some(live.server_time));
        Vec::from_iter(
            (after != before && !after.is_empty())
                .then(|| json!({"op": "replace", "path": "/metadata/managedFields", "value": after})),
        )
    })
    .await
}

/// Sends the JSON patch that fits a fresh read, on the condition that the CRD is still as it was read.
async fn patch(cluster: &Cluster, name: &str, operations: impl Fn(&Live) -> Vec<Value>) -> Result<(), Blocker> {
    for _ in 0..MOST_CONFLICTS {
        let live = Live::require(cluster, name).await?;
        let mut operations = operations(&live);
        if operations.is_empty() {
            return Ok(());
        }
        operations
            .push(json!({"op": "replace", "path": "/metadata/resourceVersion", "value": live.crd.resource_version}));
        let request =
            crds::one(name).query("fieldManager", PRODUCT).patch(PatchKind::Json, &operations.into()).unpaced();
        match cluster.send(&request).await {
            Ok(_) => return Ok(()),
            Err(error) if error.kind == Kind::Conflict => {}
            Err(error) => return Err(error.into()),
        }
    }
    Err(Blocker::new(
        Reason::CrdUnstable,
        format!("something keeps writing the CRD {name}. Stop it, then run the command again"),
    ))
}
