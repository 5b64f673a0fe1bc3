//! Requests about CRDs.

use serde::Serialize;
use serde_json::json;

use super::endpoint::METADATA;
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

/// The lists of a CRD's status that are to be replaced.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StatusChange<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stored_versions: Option<&'a [String]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conditions: Option<Vec<Condition>>,
}

/// Conditional on the CRD being exactly as `crd` was read, so that no one else's condition is lost. The server does not
/// validate `storedVersions`.
pub fn set_status(crd: &Crd, change: &StatusChange<'_>) -> Request {
    let body = json!({"metadata": {"resourceVersion": crd.resource_version}, "status": change});
    let request = Request::get(ROOT.into_iter().chain([&*crd.name, "status"])).query("fieldManager", PRODUCT);
    request.patch(PatchKind::Merge, &body).accept(METADATA)
}
