//! Which kinds the cluster serves, whoever defines them.

use std::collections::BTreeSet;

use futures::future::join_all;
use serde_json::Value;

use super::discovery;
use crate::cluster::discovery::ResourceList;
use crate::cluster::{Cluster, Request};
use crate::model::{ApiError, BuiltIn, Crd};

/// The kinds of one `apiVersion`. There are none if it is not served.
pub async fn of(cluster: &Cluster, api_version: &str) -> Result<BTreeSet<String>, ApiError> {
    let (group, version) = api_version.rsplit_once('/').unwrap_or(("", api_version));
    discovery::resources(cluster, group, version, None).await.map(ResourceList::kinds)
}

/// Every `GROUP/VERSION` and `GROUP/VERSION/Kind`, as Helm gives them to a chart. Like Helm, it passes over the kinds of an
/// API that is down.
pub async fn capabilities(cluster: &Cluster) -> Result<Vec<String>, ApiError> {
    let groups: Value = cluster.send(&Request::get(["apis"])).await?.json()?;
    let named = items(&groups["groups"]).flat_map(|group| items(&group["versions"]));
    let versions: Vec<&str> = named.filter_map(|version| version["groupVersion"].as_str()).chain(["v1"]).collect();
    let kinds = join_all(versions.iter().map(|version| of(cluster, version))).await;
    let mut all = Vec::new();
    for (version, kinds) in versions.into_iter().zip(kinds) {
        all.push(version.to_owned());
        all.extend(kinds.iter().flatten().map(|kind| format!("{version}/{kind}")));
    }
    Ok(all)
}

/// Every resource of the wanted groups that can be listed and patched, the CRDs' included, and the API groups that did not answer.
pub async fn resources(
    cluster: &Cluster,
    crds: &[&Crd],
    wants_group: impl Fn(&str) -> bool,
) -> Result<discovery::Discovered, ApiError> {
    let mut all =
        discovery::discover(cluster, |group| wants_group(group) && crds.iter().all(|crd| crd.group != group)).await?;
    let custom = |crd: &&Crd| {
        Some(BuiltIn { group: crd.group.clone(), version: crd.served().next()?.name.clone(), names: crd.names.clone() })
    };
    all.resources.extend(crds.iter().filter(|crd| wants_group(&crd.group)).filter_map(custom));
    Ok(all)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
