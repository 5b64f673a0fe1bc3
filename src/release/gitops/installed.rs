//! The objects of Flux and Argo CD that a cluster has.

use std::collections::BTreeSet;

use super::objects::{Kind, ObjectId, Objects};
use crate::cluster::{Cluster, Pager, Request, crds};
use crate::model::{ApiError, Crd, ErrorKind};
use crate::release::text;

/// All but ConfigMaps and Secrets, sealed or not.
pub async fn list(cluster: &Cluster) -> Result<Objects, ApiError> {
    let mut objects = Objects::default();
    for kind in
        Kind::ALL.into_iter().filter(|kind| !matches!(kind, Kind::ConfigMap | Kind::Secret | Kind::SealedSecret))
    {
        let (_, group, plural) = kind.names();
        let Some(reply) = crds::read(cluster, crds::one(&format!("{plural}.{group}"))).await? else { continue };
        let crd = Crd::parse(&reply.body).map_err(|error| ApiError::new(ErrorKind::Garbled, error.to_string()))?;
        let Some(version) = crd.served().next() else { continue };
        let (request, mut pager) = (Request::get(["apis", group, &version.name, plural]), Pager::new(cluster, None));
        while let Some(page) = pager.next(&request).await? {
            page.items.iter().for_each(|item| add(&mut objects, item.get().as_bytes()));
        }
    }
    Ok(objects)
}

/// Adds those of these ConfigMaps and Secrets that exist, and that may be read. The others stay missing.
pub async fn add_values(cluster: &Cluster, wanted: &BTreeSet<ObjectId>, objects: &mut Objects) -> Result<(), ApiError> {
    let is_name = |name: &str| name.starts_with(char::is_alphanumeric);
    for ObjectId { kind, name, namespace } in wanted {
        if !matches!(kind, Kind::ConfigMap | Kind::Secret) || !is_name(name) || !is_name(namespace) {
            continue;
        }
        match cluster.send(&Request::get(["api", "v1", "namespaces", namespace, kind.names().2, name])).await {
            Ok(reply) => add(objects, &reply.body),
            Err(ApiError { kind: ErrorKind::NotFound(_) | ErrorKind::Forbidden | ErrorKind::BadRequest, .. }) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

fn add(objects: &mut Objects, json: &[u8]) {
    text::parse(json, "the cluster").unwrap_or_default().iter().for_each(|document| objects.add(document));
}
