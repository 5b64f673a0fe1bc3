//! Whom RBAC lets watch a resource.

use std::collections::BTreeSet;

use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, PolicyRule};

use crate::check::facts::ObjectName;
use crate::model::Crd;
use crate::model::server::admission::names;

/// Roles and RoleBindings are held as their cluster-wide kinds, which have the same fields.
#[derive(Default)]
pub struct Rights {
    pub roles: Vec<ClusterRole>,
    pub bindings: Vec<ClusterRoleBinding>,
}

impl Rights {
    /// A wildcard group is no evidence, as half the control plane has one.
    pub fn watchers(&self, crd: &Crd) -> BTreeSet<String> {
        let allows = |rule: &PolicyRule| {
            rule.api_groups.iter().flatten().any(|group| *group == crd.group)
                && names(rule.resources.as_deref().unwrap_or_default(), &crd.names.plural)
                && names(&rule.verbs, "watch")
        };
        let mut watchers = BTreeSet::new();
        for ClusterRole { metadata: role, .. } in self.roles.iter().filter(|it| it.rules.iter().flatten().any(allows)) {
            let kind = if role.namespace.is_some() { "Role" } else { "ClusterRole" };
            let name = role.name.as_deref().unwrap_or_default();
            let binds = |ClusterRoleBinding { role_ref, metadata, .. }: &&ClusterRoleBinding| {
                role_ref.kind == kind
                    && role_ref.name == name
                    && (role.namespace.is_none() || role.namespace == metadata.namespace)
            };
            let subjects =
                Vec::from_iter(self.bindings.iter().filter(binds).flat_map(|it| it.subjects.iter().flatten()));
            watchers.extend(subjects.is_empty().then(|| format!("{kind} {name}")));
            for subject in subjects {
                let subject_name = ObjectName::new(subject.namespace.as_deref(), &subject.name);
                watchers.insert(format!("{} {subject_name} ({kind} {name})", subject.kind));
            }
        }
        watchers
    }
}
