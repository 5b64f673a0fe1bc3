//! Who watches a version that goes.

use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, PolicyRule};
use serde::de::DeserializeOwned;
use tokio::sync::OnceCell;

use super::failure::gap;
use crate::check::facts::{CrdFacts, Partial, Watchers};
use crate::cluster::{Cluster, Pager, Request, Servers};
use crate::model::crd::Crd;
use crate::model::remedy::Obstacle;
use crate::model::server::reply::ApiError;
use crate::model::server::watches::Watches;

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
            let rights = rights.get_or_init(async || Rights::read(cluster).await.unwrap_or_default()).await;
            let suspects = rights.watchers(crd).into_iter().collect();
            all.found.push(Watchers { crd: crd.name.clone(), version: version.clone(), open, suspects });
        }
    }
    Ok(all)
}

/// Roles and RoleBindings are read as their cluster-wide twins, which have the same fields.
#[derive(Default)]
struct Rights {
    roles: Vec<ClusterRole>,
    bindings: Vec<ClusterRoleBinding>,
}

impl Rights {
    async fn read(cluster: &Cluster) -> Result<Self, ApiError> {
        let (roles, bindings) =
            (list(cluster, ["clusterroles", "roles"]), list(cluster, ["clusterrolebindings", "rolebindings"]));
        Ok(Self { roles: roles.await?, bindings: bindings.await.unwrap_or_default() })
    }

    /// A wildcard group is no evidence, as half the control plane has one.
    fn watchers(&self, crd: &Crd) -> Vec<String> {
        let has = |names: Option<&Vec<String>>, wanted: &[&str]| {
            names.into_iter().flatten().any(|name| wanted.contains(&name.as_str()))
        };
        let allows = |rule: &PolicyRule| {
            has(rule.api_groups.as_ref(), &[&crd.group])
                && has(rule.resources.as_ref(), &[&crd.names.plural, "*"])
                && has(Some(&rule.verbs), &["watch", "*"])
        };
        let mut watchers = Vec::new();
        for role in self.roles.iter().filter(|role| role.rules.iter().flatten().any(allows)).map(|role| &role.metadata)
        {
            let (kind, name) = (
                if role.namespace.is_some() { "Role" } else { "ClusterRole" },
                role.name.as_deref().unwrap_or_default(),
            );
            let binds = |binding: &&ClusterRoleBinding| {
                binding.role_ref.kind == kind
                    && binding.role_ref.name == name
                    && (role.namespace.is_none() || role.namespace == binding.metadata.namespace)
            };
            let subjects =
                self.bindings.iter().filter(binds).flat_map(|binding| binding.subjects.iter().flatten()).map(
                    |subject| {
                        let namespace =
                            subject.namespace.as_ref().map(|namespace| format!("{namespace}/")).unwrap_or_default();
                        format!("{} {namespace}{} ({kind} {name})", subject.kind, subject.name)
                    },
                );
            let subjects: Vec<_> = subjects.collect();
            watchers.extend(if subjects.is_empty() { vec![format!("{kind} {name}")] } else { subjects });
        }
        watchers
    }
}

/// The items of a list have no kind, so nothing objects to the twin's type.
async fn list<T: DeserializeOwned>(cluster: &Cluster, plurals: [&str; 2]) -> Result<Vec<T>, ApiError> {
    let mut all = Vec::new();
    for plural in plurals {
        all.extend(Pager::all(cluster, &Request::get(["apis", "rbac.authorization.k8s.io", "v1", plural])).await?);
    }
    Ok(all)
}
