//! Requests about CRDs.

use serde::Serialize;
use serde_json::json;

use crate::api::PRODUCT;
use crate::cluster::requests::client::{Response, garbled};
use crate::cluster::requests::endpoint::METADATA;
use crate::cluster::{Cluster, Pager, PatchKind, Request};
use crate::model::crd::Condition;
use crate::model::{ApiError, Crd, ErrorKind};

const ROOT: [&str; 4] = ["apis", "apiextensions.k8s.io", "v1", "customresourcedefinitions"];

pub fn all() -> Request {
    Request::get(ROOT)
}

pub fn one(name: &str) -> Request {
    Request::get(ROOT.into_iter().chain([name]))
}

/// Shows `visit` the JSON of every CRD, or of those that a label selector matches. Returns the list's resourceVersion.
pub async fn list(
    cluster: &Cluster,
    selector: Option<&str>,
    mut visit: impl FnMut(&str) -> serde_json::Result<()>,
) -> Result<String, ApiError> {
    let request = selector.into_iter().fold(all().unpaced(), |all, selector| all.query("labelSelector", selector));
    let (mut pager, mut resource_version) = (Pager::new(cluster, None), None);
    while let Some(page) = pager.next(&request).await? {
        page.items.iter().try_for_each(|item| visit(item.get())).map_err(garbled)?;
        resource_version.get_or_insert(page.resource_version);
    }
    Ok(resource_version.unwrap_or_default())
}

/// A fresh read, or `None` if there is no such CRD.
pub async fn read(cluster: &Cluster, request: Request) -> Result<Option<Response>, ApiError> {
    match cluster.send(&request).await {
        Err(ApiError { kind: ErrorKind::NotFound(_), .. }) => Ok(None),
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
