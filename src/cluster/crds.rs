//! Requests about CRDs.

use serde_json::json;

use super::{Cluster, PatchKind, Request, Response};
use crate::api::PRODUCT;
use crate::model::crd::Crd;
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
    let body = json!({"metadata": {"resourceVersion": crd.resource_version}, "status": {"storedVersions": versions}});
    let request =
        Request::get(ROOT.into_iter().chain([&*crd.name, "status"])).query("fieldManager", PRODUCT).dry_run(dry_run);
    // Time spent in a queue is time for someone else to touch the CRD.
    cluster.send(&request.patch(PatchKind::Merge, &body).unpaced()).await.map(drop)
}
