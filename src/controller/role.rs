//! Keeps the rules of one ClusterRole in step with the cluster's CRDs, as RBAC cannot say "every custom group".
//!
//! Every replica does this, since the guard needs the rights whether or not its replica leads.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::rbac::v1::{ClusterRole, PolicyRule};
use serde_json::json;
use tokio::time::sleep;

use super::Context;
use super::scope::Scope;
use crate::api::PRODUCT;
use crate::cluster::{Cluster, Crds, PatchKind, Request, changes};
use crate::model::{ApiError, ErrorKind, group};

const VERBS: [&str; 3] = ["get", "list", "patch"];
/// CRDs that come together get one write.
const BETWEEN_WRITES: Duration = Duration::from_millis(100);
/// Another replica may have granted a CRD that our watch is about to show.
const BEFORE_REMOVAL: Duration = Duration::from_secs(2);
const AFTER_ERROR: Duration = Duration::from_secs(10);

/// The resources of each API group.
type Grants = BTreeMap<String, BTreeSet<String>>;

#[derive(Debug, PartialEq)]
enum RoleChange {
    None,
    Write(Vec<PolicyRule>),
    /// The role grants all that is needed, and more.
    RemoveLater,
}

pub async fn run(context: &Context, name: &str) -> Infallible {
    let (cluster, mut catalog) = (context.engine.cluster.unpaced(), context.engine.catalog.subscribe());
    let (mut changes, mut may_remove) = (changes::of::<ClusterRole>(&cluster, name), false);
    loop {
        let wanted = grants(&catalog.borrow_and_update(), &context.scope);
        let look_again = match reconcile(&cluster, name, &wanted, may_remove).await {
            Ok(RoleChange::RemoveLater) => Some(BEFORE_REMOVAL),
            Ok(_) => None,
            Err(error) if error.kind == ErrorKind::Conflict => Some(Duration::ZERO),
            Err(error) => {
                let cause = error.without_values(None);
                tracing::error!(role = name, cause, "the ClusterRole of --manage-role cannot be kept; trying again");
                Some(AFTER_ERROR)
            }
        };
        sleep(BETWEEN_WRITES).await;
        may_remove = tokio::select! {
            Ok(_) = catalog.wait_for(|crds| grants(crds, &context.scope) != wanted) => false,
            _ = changes.next() => false,
            () = sleep(look_again.unwrap_or_default()), if look_again.is_some() => look_again > Some(Duration::ZERO),
        };
    }
}

async fn reconcile(cluster: &Cluster, name: &str, wanted: &Grants, may_remove: bool) -> Result<RoleChange, ApiError> {
    let request = Request::get(["apis", "rbac.authorization.k8s.io", "v1", "clusterroles", name]);
    let role: ClusterRole = cluster.send(&request).await?.json()?;
    let change = decide(&role.rules.unwrap_or_default(), wanted, may_remove);
    if let RoleChange::Write(rules) = &change {
        let patch = json!({"metadata": {"resourceVersion": role.metadata.resource_version}, "rules": rules});
        cluster.send(&request.query("fieldManager", PRODUCT).patch(PatchKind::Merge, &patch)).await?;
        tracing::info!(role = name, groups = rules.len(), "the ClusterRole is in step with the CRDs");
    }
    Ok(change)
}

fn grants(crds: &Crds, scope: &Scope) -> Grants {
    let mut grants = Grants::new();
    for crd in crds.values().map(|history| &history.crd) {
        if group::is_custom(&crd.group) && scope.reaches(&crd.group) {
            let plural = &crd.names.plural;
            grants.entry(crd.group.clone()).or_default().extend([plural.clone(), format!("{plural}/status")]);
        }
    }
    grants
}

fn decide(rules: &[PolicyRule], wanted: &Grants, may_remove: bool) -> RoleChange {
    let rule = |(group, resources): (&String, &BTreeSet<String>)| PolicyRule {
        api_groups: Some(vec![group.clone()]),
        resources: Some(resources.iter().cloned().collect()),
        verbs: VERBS.map(str::to_owned).into(),
        ..PolicyRule::default()
    };
    let wanted: Vec<_> = wanted.iter().map(rule).collect();
    let is_granted = |wanted: &PolicyRule| {
        let mut of_group =
            rules.iter().filter(|rule| rule.api_groups == wanted.api_groups && rule.verbs == wanted.verbs);
        of_group.any(|rule| {
            wanted.resources.iter().flatten().all(|it| rule.resources.iter().flatten().any(|own| own == it))
        })
    };
    if rules == wanted {
        RoleChange::None
    } else if may_remove || !wanted.iter().all(is_granted) {
        RoleChange::Write(wanted)
    } else {
        RoleChange::RemoveLater
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(names: &[&str]) -> Grants {
        let mut grants = Grants::new();
        for (plural, group) in names.iter().filter_map(|name| name.split_once('.')) {
            grants.entry(group.to_owned()).or_default().insert(plural.to_owned());
        }
        grants
    }

    fn rules(names: &[&str]) -> Vec<PolicyRule> {
        match decide(&[], &of(names), true) {
            RoleChange::Write(rules) => rules,
            _ => Vec::new(),
        }
    }

    #[test]
    fn a_right_is_added_at_once_and_removed_after_a_pause() {
        let (one, two) = (["as.a.io"], ["as.a.io", "bs.a.io"]);
        for (held, wanted, may_remove, expected) in [
            (&one[..], &one[..], true, RoleChange::None),
            (&one, &two, false, RoleChange::Write(rules(&two))),
            (&one, &["as.b.io"], false, RoleChange::Write(rules(&["as.b.io"]))),
            (&two, &one, false, RoleChange::RemoveLater),
            (&two, &one, true, RoleChange::Write(rules(&one))),
            (&one, &[], true, RoleChange::Write(Vec::new())),
        ] {
            assert_eq!(decide(&rules(held), &of(wanted), may_remove), expected, "{held:?} to {wanted:?}");
        }
    }
}
