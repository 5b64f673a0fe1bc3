//! Requests about CRDs.

use serde::Serialize;
use serde_json::json;

use super::{Cluster, PatchKind, Request, Response};
use crate::api::PRODUCT;
use crate::model::crd::{Condition, Crd};
use crate::model::reply::{ApiError, Kind};

const ROOT: [&str; 4] = ["apis", "apiextensions.k8s.io", "v1", "customresourcedefinitions"];

pub fn all() -> Request {
    Request::get(ROOT)
}

pub fn one(name: &str) -> Request {
    Request::get(ROOT.into_iter().chain([name]))
}

/// A fresh read, or `None` if there is no such CRD.
pub async fn read(cluster: &Cluster, request: Request) -> Result<Option<Response>, ApiError> {
    match cluster.send(&request).await {
        Err(ApiError { kind: Kind::NotFound(_), .. }) => Ok(None),
        other => other.map(Some),
    }
}

/// Conditional on the CRD being exactly as `crd` was read. The server does not validate the list.
pub async fn set_stored_versions(
    cluster: &Cluster,
    crd: &Crd,
    versions: &[String],
    dry_run: bool,
) -> Result<(), ApiError> {
    set_status(cluster, crd, &StatusChange { stored_versions: Some(versions), conditions: None }, dry_run).await
}

/// The lists of a CRD's status that are to be replaced.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StatusChange<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stored_versions: Option<&'a [String]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conditions: Option<Vec<Condition>>,
}

/// Conditional on the CRD being exactly as `crd` was read, so that no one else's condition is lost.
pub async fn set_status(
    cluster: &Cluster,
    crd: &Crd,
    change: &StatusChange<'_>,
    dry_run: bool,
) -> Result<(), ApiError> {
    let body = json!({"metadata": {"resourceVersion": crd.resource_version}, "status": change});
    let request =
        Request::get(ROOT.into_iter().chain([&*crd.name, "status"])).query("fieldManager", PRODUCT).dry_run(dry_run);
    // Time spent in a queue is time for someone else to touch the CRD.
    cluster.send(&request.patch(PatchKind::Merge, &body).unpaced()).await.map(drop)
}
