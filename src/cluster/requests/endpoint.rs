//! One resource at one version, and the conditional writes that a migration sends to it.

use serde_json::{Value, json};

use super::client::Cluster;
use super::request::{PatchKind, Request};
use crate::api::PRODUCT;
use crate::model::crd::Names;
use crate::model::migration::writes::{ObjectWrite, WriteMethod};
use crate::model::{ApiError, BuiltIn, Crd, Identity, Object, Target};

// No plain JSON as a fallback: a Secret's data must not reach us by accident.
pub const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

#[derive(Clone)]
pub struct Endpoint {
    pub cluster: Cluster,
    group: String,
    version: String,
    plural: String,
    kind: String,
    metadata_only: bool,
    pub has_webhook: bool,
}

/// The path of a group's version.
pub fn root<'a>(group: &'a str, version: &'a str) -> Vec<&'a str> {
    if group.is_empty() { vec!["api", version] } else { vec!["apis", group, version] }
}

impl Endpoint {
    pub fn new(cluster: &Cluster, group: &str, version: &str, names: &Names) -> Self {
        let (plural, kind) = (names.plural.clone(), names.kind.clone());
        let (group, version) = (group.to_owned(), version.to_owned());
        Self { cluster: cluster.clone(), group, version, plural, kind, metadata_only: false, has_webhook: false }
    }

    pub fn custom(cluster: &Cluster, crd: &Crd, version: &str) -> Self {
        Self { has_webhook: crd.webhook.is_some(), ..Self::new(cluster, &crd.group, version, &crd.names) }
    }

    pub fn built_in(cluster: &Cluster, resource: &BuiltIn) -> Self {
        Self::new(cluster, &resource.group, &resource.version, &resource.names)
    }

    /// A CRD at `version`, or else at its storage version.
    pub fn of(cluster: &Cluster, target: &Target, version: Option<&str>) -> Self {
        match target {
            Target::Custom(crd) => Self::custom(cluster, crd, version.unwrap_or(&crd.storage_version)),
            Target::BuiltIn(resource) => Self::built_in(cluster, resource),
        }
    }

    /// The same, with replies that hold no more than `metadata`.
    pub fn metadata(&self) -> Self {
        Self { metadata_only: true, ..self.clone() }
    }

    pub fn version(&self) -> &str {
        &self.version
    }

    /// A LIST across all namespaces.
    pub fn list(&self) -> Request {
        let request = Request::get(root(&self.group, &self.version).into_iter().chain([&*self.plural]));
        if self.metadata_only { request.accept(METADATA_LIST) } else { request }
    }

    pub fn object(&self, id: &Identity, on_status: bool) -> Request {
        let mut segments = root(&self.group, &self.version);
        segments.extend(id.namespace.iter().flat_map(|namespace| ["namespaces", namespace]));
        segments.extend([&*self.plural, &id.name]);
        segments.extend(on_status.then_some("status"));
        let request = Request::get(segments);
        if self.metadata_only { request.accept(METADATA) } else { request }
    }

    pub async fn get(&self, id: &Identity) -> Result<Object, ApiError> {
        self.cluster.send(&self.object(id, false)).await?.parse(Object::parse)
    }

    /// A merge patch of the main resource, on the condition that the object is still as it was read.
    pub async fn patch(&self, id: &Identity, mut body: Value, dry_run: bool) -> Result<Object, ApiError> {
        body["metadata"]["resourceVersion"] = Value::from(&*id.resource_version);
        let request =
            self.object(id, false).query("fieldManager", PRODUCT).dry_run(dry_run).patch(PatchKind::Merge, &body);
        self.cluster.send(&request).await?.parse(Object::parse)
    }

    /// Sets the values at these JSON pointers, on the condition that the object is still as it was read. Unlike a merge
    /// patch, it can set a null.
    pub async fn set(
        &self,
        id: &Identity,
        values: &[(String, Value)],
        on_status: bool,
        dry_run: bool,
    ) -> Result<Object, ApiError> {
        let condition = json!({"op": "replace", "path": "/metadata/resourceVersion", "value": id.resource_version});
        let operations = values.iter().map(|(pointer, value)| json!({"op": "add", "path": pointer, "value": value}));
        let patch = [condition].into_iter().chain(operations).collect();
        let request = self.object(id, on_status).query("fieldManager", PRODUCT).dry_run(dry_run);
        self.cluster.send(&request.patch(PatchKind::Json, &patch)).await?.parse(Object::parse)
    }

    /// Conditional on the resourceVersion, so no other write is overwritten, and on the uid, without which an apply would
    /// bring a deleted object back.
    pub async fn write(&self, id: &Identity, change: ObjectWrite<'_>, dry_run: bool) -> Result<Object, ApiError> {
        self.write_as(PRODUCT, id, change, dry_run).await
    }

    /// The same, as another field manager.
    pub async fn write_as(
        &self,
        manager: &str,
        id: &Identity,
        change: ObjectWrite<'_>,
        dry_run: bool,
    ) -> Result<Object, ApiError> {
        let mut body = json!({"metadata": {"uid": id.uid, "resourceVersion": id.resource_version}});
        let kind = match change.write {
            WriteMethod::Patch => PatchKind::Merge,
            WriteMethod::Apply => {
                body["apiVersion"] = Value::from(format!("{}/{}", self.group, self.version));
                body["kind"] = Value::from(&*self.kind);
                body["metadata"]["name"] = Value::from(&*id.name);
                PatchKind::Apply
            }
        };
        if let Some(owners) = change.owners {
            body["metadata"]["managedFields"] = json!(owners);
        }
        let request =
            self.object(id, change.on_status).query("fieldManager", manager).dry_run(dry_run).patch(kind, &body);
        self.cluster.send(&request).await?.parse(Object::parse)
    }
}
