//! Edits a live CRD, and records enough on it for a later run to finish after a kill at any point.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::api::{ALLOW_DATA_LOSS_ANNOTATION, EDIT_ANNOTATION, PRODUCT, Reason};
use crate::cluster::{Cluster, PatchKind, crds};
use crate::model::{
    AcceptedLoss, Crd, Edit, EditRecord, ErrorKind, Installer, InstallerMarks, Obstacle, Provenance, ReleaseOwner, path,
};
use crate::repair::hand_back;

const MOST_CONFLICTS: usize = 20;

/// A fresh read of a CRD.
pub struct FreshCrd {
    pub value: Value,
    pub crd: Crd,
    pub server_time: Timestamp,
}

impl FreshCrd {
    pub async fn require(cluster: &Cluster, name: &str) -> Result<Self, Obstacle> {
        let deleted = || Obstacle::new(Reason::NoMatch, format!("the CRD {name} was deleted meanwhile"));
        let response = crds::read(cluster, crds::one(name)).await?.ok_or_else(deleted)?;
        Ok(Self {
            value: response.json()?,
            crd: response.parse(Crd::parse)?,
            server_time: cluster.server_time().unwrap_or_else(Timestamp::now),
        })
    }

    /// The operation that sets our record.
    fn annotate(&self, record: &EditRecord) -> Value {
        let mut annotations = self.value["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
        annotations.insert(EDIT_ANNOTATION.to_owned(), json!(record).to_string().into());
        json!({"op": "add", "path": "/metadata/annotations", "value": annotations})
    }
}

/// Makes the edit and records it in one request, then hands the fields that this took back to the installer.
pub async fn make(
    cluster: &Cluster,
    name: &str,
    edit: &Edit,
    installer: Option<&Installer>,
    dry_run: bool,
) -> Result<(), Obstacle> {
    let operations = |live: &FreshCrd| {
        let mut record = live.crd.edit_record();
        record.installer = installer.cloned().or(record.installer);
        record.note(edit);
        [edit.operations(&live.crd.version_names()), vec![live.annotate(&record)]].concat()
    };
    patch(cluster, name, dry_run, operations).await?;
    if dry_run { Ok(()) } else { hand_back(cluster, name, installer, &BTreeSet::new()).await }
}

/// Once objects are rewritten, a move of storage can no longer be undone.
pub async fn forget_move(cluster: &Cluster, name: &str) -> Result<(), Obstacle> {
    patch(cluster, name, false, |live| {
        let mut record = live.crd.edit_record();
        Vec::from_iter(record.moved.take().map(|_| live.annotate(&record)))
    })
    .await
}

/// Leaves no trace of us on the CRD, unless the record holds something that another command has yet to finish.
pub async fn finish(
    cluster: &Cluster,
    name: &str,
    installer: Option<&Installer>,
    contested: &BTreeSet<String>,
) -> Result<(), Obstacle> {
    hand_back(cluster, name, installer, contested).await?;
    let path = path::pointer("/metadata/annotations", EDIT_ANNOTATION);
    patch(cluster, name, false, |live| {
        let is_unfinished = live.crd.undoable_move().is_some() || !live.crd.rescued_versions().is_empty();
        Vec::from_iter((live.crd.is_being_edited() && !is_unfinished).then(|| json!({"op": "remove", "path": path})))
    })
    .await
}

/// The mark is not handed to the installer, whose next apply would then remove it.
pub async fn keep(cluster: &Cluster, name: &str, owner: &ReleaseOwner, dry_run: bool) -> Result<(), Obstacle> {
    let patch = InstallerMarks::of(&FreshCrd::require(cluster, name).await?.value["metadata"]).keep_patch(owner);
    let request = crds::one(name).query("fieldManager", PRODUCT).dry_run(dry_run).patch(PatchKind::Merge, &patch);
    Ok(cluster.send(&request).await.map(drop)?)
}

pub async fn accept_loss(cluster: &Cluster, name: &str, paths: &AcceptedLoss, dry_run: bool) -> Result<(), Obstacle> {
    let patch = json!({"metadata": {"annotations": {ALLOW_DATA_LOSS_ANNOTATION: paths.to_annotation()}}});
    let request = crds::one(name).query("fieldManager", PRODUCT).dry_run(dry_run).patch(PatchKind::Merge, &patch);
    Ok(cluster.send(&request).await.map(drop)?)
}

/// Returns ownership to the installer. This needs its own request, or the server would assign the fields to us.
async fn hand_back(
    cluster: &Cluster,
    name: &str,
    installer: Option<&Installer>,
    contested: &BTreeSet<String>,
) -> Result<(), Obstacle> {
    patch(cluster, name, false, |live| {
        let (before, installer) =
            (Provenance::of(&live.value).owners, installer.cloned().or(live.crd.edit_record().installer));
        let after = hand_back::hand_back(before.clone(), installer.as_ref(), contested, Some(live.server_time));
        Vec::from_iter(
            (after != before && !after.is_empty())
                .then(|| json!({"op": "replace", "path": "/metadata/managedFields", "value": after})),
        )
    })
    .await
}

/// Sends the JSON patch that fits a fresh read, on the condition that the CRD is still as it was read.
async fn patch(
    cluster: &Cluster,
    name: &str,
    dry_run: bool,
    operations: impl Fn(&FreshCrd) -> Vec<Value>,
) -> Result<(), Obstacle> {
    for _ in 0..MOST_CONFLICTS {
        let live = FreshCrd::require(cluster, name).await?;
        let mut operations = operations(&live);
        if operations.is_empty() {
            return Ok(());
        }
        operations
            .push(json!({"op": "replace", "path": "/metadata/resourceVersion", "value": live.crd.resource_version}));
        let request = crds::one(name)
            .query("fieldManager", PRODUCT)
            .dry_run(dry_run)
            .patch(PatchKind::Json, &operations.into())
            .unpaced();
        match cluster.send(&request).await {
            Ok(_) => return Ok(()),
            Err(error) if error.kind == ErrorKind::Conflict => {}
            Err(error) => return Err(error.into()),
        }
    }
    Err(Obstacle::new(
        Reason::CrdUnstable,
        format!("something keeps writing the CRD {name}. Stop it, then run the command again"),
    ))
}
