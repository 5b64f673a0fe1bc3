//! The resources that the API server itself defines.

use std::collections::BTreeSet;

use futures::future::join_all;
use serde::Deserialize;

use crate::cluster::requests::endpoint;
use crate::cluster::{Cluster, Request};
use crate::model::crd::Names;
use crate::model::migration::fence::PublishedHash;
use crate::model::{ApiError, BuiltIn, ErrorKind};

#[derive(Default, Deserialize)]
pub struct ResourceList {
    resources: Option<Vec<Resource>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Resource {
    name: String,
    singular_name: String,
    kind: String,
    short_names: Vec<String>,
    verbs: Option<Vec<String>>,
    storage_version_hash: String,
}

impl ResourceList {
    pub fn kinds(self) -> BTreeSet<String> {
        self.resources.into_iter().flatten().filter(|it| !it.name.contains('/')).map(|it| it.kind).collect()
    }

    pub fn published(&self, plural: &str) -> PublishedHash {
        match self.resources.iter().flatten().find(|resource| resource.name == plural) {
            None => PublishedHash::Absent,
            Some(resource) if resource.storage_version_hash.is_empty() => PublishedHash::NoHash,
            Some(resource) => PublishedHash::Hash(resource.storage_version_hash.clone()),
        }
    }
}

#[derive(Deserialize)]
struct GroupList {
    groups: Vec<ApiGroup>,
}

#[derive(Deserialize)]
struct ApiGroup {
    name: String,
    /// The preferred one first.
    versions: Vec<GroupVersion>,
}

#[derive(Deserialize)]
struct GroupVersion {
    version: String,
}

pub struct Discovered {
    pub resources: Vec<BuiltIn>,
    /// The groups of which a version did not answer, so that `resources` may lack some of theirs.
    pub unreadable: BTreeSet<String>,
}

/// What can be listed and patched in the wanted groups, each at its preferred version. A CRD's resource looks no different
/// here, so the caller must rule those out.
pub async fn discover(cluster: &Cluster, wants_group: impl Fn(&str) -> bool) -> Result<Discovered, ApiError> {
    let GroupList { groups } = cluster.send(&Request::get(["apis"])).await?.json()?;
    let named = groups
        .iter()
        .flat_map(|group| group.versions.iter().map(|version| (group.name.as_str(), version.version.as_str())));
    let wanted: Vec<_> = [("", "v1")].into_iter().chain(named).filter(|(group, _)| wants_group(group)).collect();
    let lists = join_all(wanted.iter().map(|(group, version)| resources(cluster, group, version, None))).await;

    let mut found: Vec<BuiltIn> = Vec::new();
    let mut unreadable = BTreeSet::new();
    for ((group, version), list) in wanted.into_iter().zip(lists) {
        if let Err(ApiError { kind: ErrorKind::Unavailable, .. }) = list {
            unreadable.insert(group.to_owned());
            continue;
        }
        for resource in list?.resources.into_iter().flatten() {
            let can = |verb| resource.verbs.iter().flatten().any(|known| known == verb);
            let is_new = found.iter().all(|known| known.group != group || known.names.plural != resource.name);
            if can("list") && can("patch") && is_new {
                let Resource { name: plural, singular_name: singular, kind, short_names, .. } = resource;
                found.push(BuiltIn {
                    group: group.to_owned(),
                    version: version.to_owned(),
                    names: Names { plural, singular, kind, short_names },
                });
            }
        }
    }
    Ok(Discovered { resources: found, unreadable })
}

/// The list is empty if that version is not served. `server` names one API server to ask.
pub async fn resources(
    cluster: &Cluster,
    group: &str,
    version: &str,
    server: Option<http::Uri>,
) -> Result<ResourceList, ApiError> {
    let mut request = Request::get(endpoint::root(group, version));
    // Many clusters have an aggregated API that has been down for months.
    (request.outlasts_outage, request.probe) = (server.is_some(), server);
    match cluster.send(&request).await {
        Err(ApiError { kind: ErrorKind::NotServed, .. }) => Ok(ResourceList::default()),
        other => other?.json(),
    }
}
