//! Who watches a version that goes.

use serde::de::DeserializeOwned;
use tokio::sync::OnceCell;

use super::failure::gap;
use crate::check::compare::rights::Rights;
use crate::check::{CrdFacts, Partial, Watchers};
use crate::cluster::{Cluster, Pager, Request, Servers};
use crate::model::server::watches::Watches;
use crate::model::{ApiError, Obstacle};

pub async fn survey(cluster: &Cluster, servers: &Servers, crds: &[CrdFacts]) -> Result<Partial<Watchers>, Obstacle> {
    let leaving = crds.iter().flat_map(|crd| crd.leaving.iter().map(move |version| (&crd.now, version)));
    let leaving: Vec<_> = leaving.filter(|(crd, version)| crd.serves(version)).collect();
    let mut all = Partial::default();
    if leaving.is_empty() {
        return Ok(all);
    }
    let watches = match servers.watches().await {
        Ok(watches) => watches,
        Err(error) => return Ok(Partial::unknown(gap(error)?)),
    };
    let rights = OnceCell::new();
    for (crd, version) in leaving {
        let open = watches.on(&crd.group, version, &crd.names.plural);
        if open != Watches::default() {
            // Suspects only add to a finding that stands without them.
            let rights = rights.get_or_init(async || read_rights(cluster).await.unwrap_or_default()).await;
            let suspects = rights.watchers(crd);
            all.found.push(Watchers { crd: crd.name.clone(), version: version.clone(), open, suspects });
        }
    }
    Ok(all)
}

async fn read_rights(cluster: &Cluster) -> Result<Rights, ApiError> {
    let roles = list(cluster, ["clusterroles", "roles"]).await?;
    Ok(Rights { roles, bindings: list(cluster, ["clusterrolebindings", "rolebindings"]).await.unwrap_or_default() })
}

/// The items of a list have no kind, so both resources parse as one type.
async fn list<T: DeserializeOwned>(cluster: &Cluster, plurals: [&str; 2]) -> Result<Vec<T>, ApiError> {
    let mut all = Vec::new();
    for plural in plurals {
        all.extend(Pager::all(cluster, &Request::get(["apis", "rbac.authorization.k8s.io", "v1", plural])).await?);
    }
    Ok(all)
}
