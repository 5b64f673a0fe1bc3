//! Writes saved values into one object, and nothing else. Each write is dry-run first.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::api::{PRODUCT, Reason};
use crate::cluster::Endpoint;
use crate::model::loss::{self, Transform};
use crate::model::object::owners;
use crate::model::saved::location::PathStep;
use crate::model::saved::put_back::SavedLeaf;
use crate::model::{
    ApiError, ErrorKind, FieldManager, MOST_PATHS, Object, ObjectView, Obstacle, Route, Schema, path, remedy, text,
};

pub enum WriteError {
    /// The object is no longer as it was read.
    Changed,
    /// A dry run did not keep a value, perhaps because the API server has not seen the CRD yet.
    NotYetKept,
    Refused(Obstacle),
}

pub struct ValueWriter<'a> {
    pub endpoint: &'a Endpoint,
    pub schema: &'a Schema,
    /// `None` for a built-in resource.
    pub route: Option<&'a Route>,
    pub dry_run: bool,
    /// Whether a value that is not kept is worth another try.
    pub may_wait: bool,
}

impl ValueWriter<'_> {
    /// Returns the object as the writes have left it, or would have.
    pub async fn send(&self, mut object: Object, leaves: &[SavedLeaf]) -> Result<Value, WriteError> {
        let version = self.route.and_then(|route| route.crd().version(self.endpoint.version()));
        let has_status = version.is_none_or(|version| version.has_status);
        let (of_status, others): (Vec<_>, Vec<_>) =
            leaves.iter().partition(|leaf| has_status && leaf.at.starts_with("status"));
        let mut result = object.value.clone();
        for (leaves, on_status) in [(others, false), (of_status, true)] {
            if leaves.is_empty() {
                continue;
            }
            let after = self.send_part(&object, &leaves, on_status).await?;
            if on_status {
                result["status"] = after.value["status"].clone();
            } else {
                result.clone_from(&after.value);
            }
            if !self.dry_run {
                object = after;
            }
        }
        Ok(result)
    }

    async fn send_part(&self, object: &Object, leaves: &[&SavedLeaf], on_status: bool) -> Result<Object, WriteError> {
        let mut wanted = object.value.clone();
        for leaf in leaves {
            leaf.at.set(&mut wanted, leaf.value.clone());
        }
        let pointers: BTreeSet<_> = leaves.iter().map(|leaf| pointer(leaf)).collect();
        let values: Vec<_> =
            pointers.into_iter().filter_map(|at| Some((at.clone(), wanted.pointer(&at)?.clone()))).collect();
        let set = async |dry_run| {
            let reply = self.endpoint.set(&object.id, &values, on_status, dry_run).await;
            reply.map_err(|error| self.refused(error, object, &wanted))
        };
        let tried = set(true).await?;
        self.require_no_side_effect(object, &wanted, &tried, leaves).map_err(WriteError::Refused)?;
        let kept = leaves.iter().filter(|leaf| leaf.is_in(&tried.value)).count();
        if kept < leaves.len() && self.may_wait {
            return Err(WriteError::NotYetKept);
        }
        if kept == 0 {
            return Ok(object.clone());
        }
        if self.dry_run {
            return Ok(tried);
        }
        let after = set(false).await?;
        Ok(if on_status { after } else { self.hand_back(after, &object.owners).await })
    }

    fn require_no_side_effect(
        &self,
        object: &Object,
        wanted: &Value,
        tried: &Object,
        leaves: &[&SavedLeaf],
    ) -> Result<(), Obstacle> {
        let lost =
            loss::compare(ObjectView { value: wanted, schema: self.schema }, &tried.value, Transform::Admission).lost;
        let is_ours = |at: &str| leaves.iter().any(|leaf| path::overlaps(&leaf.at.path(), at));
        let others: Vec<_> = lost.iter().map(|lost| lost.path.as_str()).filter(|at| !is_ours(at)).collect();
        if !others.is_empty() {
            let paths = text::list(others, MOST_PATHS);
            let message = format!("a webhook would change {paths} in the same write. Make it leave them alone");
            return Err(Obstacle::new(Reason::AdmissionMutates, message));
        }
        // In a dry run, the rewrite that relabels them has not happened.
        let awaits_relabel =
            self.dry_run && self.route.is_some_and(|it| it.labels.stale(&object.owners).next().is_some());
        if owners::were_wiped(&object.owners, &tried.owners) && !awaits_relabel {
            let message = "the write would wipe the object's managedFields. Have its owner set the value";
            return Err(Obstacle::new(Reason::OwnershipAtRisk, message));
        }
        Ok(())
    }

    /// Gives up the restored fields, or the installer's next apply could conflict. A failure here risks only that.
    async fn hand_back(&self, after: Object, before: &[FieldManager]) -> Object {
        if before.is_empty() || after.owners.iter().all(|owner| owner.manager != PRODUCT) {
            return after;
        }
        self.endpoint.patch(&after.id, json!({"metadata": {"managedFields": before}}), false).await.unwrap_or(after)
    }

    fn refused(&self, error: ApiError, object: &Object, wanted: &Value) -> WriteError {
        if matches!(error.kind, ErrorKind::Conflict | ErrorKind::NotFound(_)) {
            return WriteError::Changed;
        }
        // A webhook may quote a Secret decoded, which no redaction would recognize.
        let obstacle = remedy::for_object(&error, &object.id, self.route.map(|_| wanted));
        WriteError::Refused(obstacle.unwrap_or_else(|| remedy::for_resource(error, self.route.map(Route::crd))))
    }
}

/// The JSON pointer to the top-level field that holds a value. Of `metadata`, only that one part is sent.
fn pointer(leaf: &SavedLeaf) -> String {
    let depth = if leaf.at.starts_with("metadata") { 2 } else { 1 };
    let token = |step: &PathStep| match step {
        PathStep::Field(key) => path::pointer("", key),
        PathStep::Item(_) => String::new(),
    };
    leaf.at.0.iter().take(depth).map(token).collect()
}
