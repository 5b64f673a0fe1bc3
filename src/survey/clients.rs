//! Who watches a version that goes.

use std::collections::BTreeSet;

use serde::de::DeserializeOwned;

use super::failure::gap;
use crate::check::compare::rights::Rights;
use crate::check::{CrdFacts, Partial, Watchers};
use crate::cluster::{Cluster, Pager, Request, Servers};
use crate::model::server::watches::Watches;
use crate::model::{ApiError, Obstacle};

pub async fn survey(servers: &Servers, crds: &[CrdFacts]) -> Result<Partial<Watchers>, Obstacle> {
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
    for (crd, version) in leaving {
        let open = watches.on(&crd.group, version, &crd.names.plural);
        if open != Watches::default() {
            all.found.push(Watchers {
                crd: crd.name.clone(),
                version: version.clone(),
                open,
                suspects: BTreeSet::new(),
            });
        }
    }
    Ok(all)
}

/// Suspects only add to a finding that stands without them, so a failure to read RBAC is passed over.
pub async fn with_suspects(cluster: &Cluster, mut all: Partial<Watchers>, crds: &[CrdFacts]) -> Partial<Watchers> {
    if !all.found.is_empty() {
        let rights = read_rights(cluster).await.unwrap_or_default();
        for watchers in &mut all.found {
            let watched = crds.iter().filter(|crd| crd.name() == watchers.crd);
            watchers.suspects = watched.flat_map(|crd| rights.watchers(&crd.now)).collect();
        }
    }
    all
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
