//! `VersionInUse`. The API server counts watches but names no client, so RBAC and `managedFields` give what evidence there is.

use std::collections::BTreeSet;

use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, PolicyRule};
use serde::de::DeserializeOwned;

use super::Leaving;
use crate::cluster::{Cluster, Pager, Request};
use crate::migrate::Engine;
use crate::model::crd::Crd;
use crate::model::remedy::Blocker;
use crate::model::reply::ApiError;
use crate::model::text;
use crate::model::watches::Watches;
use crate::upgrade::finding::{Code, Finding, Severity};

pub async fn check(engine: &Engine, leaving: &[Leaving]) -> Vec<Finding> {
    let watches = engine.servers.watches().await.map_err(Blocker::from);
    let mut rights = None;
    let mut findings = Vec::new();
    for Leaving { crd, version, recent_writers, .. } in leaving {
        let open = watches.as_ref().map(|all| all.on(&crd.group, version, &crd.names.plural));
        let Watches { cluster_wide, narrower } = open.unwrap_or_default();
        // The garbage collector keeps one cluster-wide watch on any version that was ever the preferred one.
        let is_watched = cluster_wide > 1 || narrower > 0;
        let mut evidence = Vec::new();
        if cluster_wide + narrower > 0 {
            if rights.is_none() {
                rights = Some(Rights::read(&engine.cluster).await.unwrap_or_default());
            }
            evidence.push(match cluster_wide + narrower {
                1 if !is_watched => "one watch is open, which may be the garbage collector's".to_owned(),
                1 => "one watch is open".to_owned(),
                count => format!("{count} watches are open, of which one at most is the garbage collector's"),
            });
            let suspects = rights.iter().flat_map(|rights| rights.watchers(crd)).collect::<BTreeSet<_>>();
            evidence.extend(
                (!suspects.is_empty())
                    .then(|| format!("RBAC lets these watch it by name: {}", text::list(suspects, 10))),
            );
        }
        if !recent_writers.is_empty() {
            evidence.push(format!("it was written in the last day by {}", text::list(recent_writers, 10)));
        }

        let severity = if is_watched || !recent_writers.is_empty() { Severity::Warning } else { Severity::Unknown };
        if !evidence.is_empty() {
            let message =
                format!("clients that still use {version} will fail once it is not served: {}", evidence.join("; "));
            let fix = format!(
                "update those clients first. The audit log names them: look for objectRef.apiVersion {version} in the group {}",
                crd.group
            );
            findings.push(Finding::new(Code::VersionInUse, severity, &crd.name, message, fix));
        }
        if let Err(cause) = open {
            findings.push(Finding::unknown(
                Code::VersionInUse,
                &crd.name,
                &format!("whether clients watch {version}"),
                cause,
            ));
        }
    }
    findings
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
        let (request, mut pager) =
            (Request::get(["apis", "rbac.authorization.k8s.io", "v1", plural]), Pager::new(cluster, None));
        while let Some(page) = pager.next(&request).await? {
            all.extend(page.parsed(serde_json::from_slice::<T>).flatten());
        }
    }
    Ok(all)
}
