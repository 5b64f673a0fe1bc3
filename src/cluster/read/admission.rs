//! Lists the cluster's admission webhooks and policies.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::recent::Recent;
use crate::cluster::requests::client::garbled;
use crate::cluster::{Cluster, Pager, Request};
use crate::model::server::admission::{ADMISSION_GROUP, AdmissionRule, Mutators, RuleSet};
use crate::model::{ApiError, ErrorKind};

/// The rules of mutating admission, shared by all migrations of a process.
pub struct AdmissionRules {
    cluster: Cluster,
    last: Recent<Mutators>,
}

impl AdmissionRules {
    pub fn new(cluster: &Cluster) -> Self {
        Self { cluster: cluster.clone(), last: Recent::default() }
    }

    /// The rules as they were at most `age` ago.
    pub async fn within(&self, age: Duration) -> Arc<Mutators> {
        let now = Instant::now();
        let read = async { self.read().await.map_or(Mutators::Unreadable, Mutators::Known) };
        self.last.since(now.checked_sub(age).unwrap_or(now), read).await
    }

    async fn read(&self) -> Result<Vec<AdmissionRule>, ApiError> {
        let (webhooks, policies) = futures::try_join!(
            list(&self.cluster, "mutatingwebhookconfigurations"),
            list(&self.cluster, "mutatingadmissionpolicies"),
        )?;
        // Policies are new, but every server has webhooks: a 404 for those comes from something in between.
        let webhooks = webhooks.ok_or_else(|| ApiError::new(ErrorKind::NotServed, "webhooks cannot be listed"))?;
        let sets: Result<Vec<_>, _> =
            webhooks.iter().chain(policies.iter().flatten()).flat_map(RuleSet::all_in).collect();
        Ok(sets.map_err(garbled)?.into_iter().flat_map(|set| set.rules).collect())
    }
}

/// The objects of one admission resource, through the first version that the server has. `None` if it has none.
pub async fn list(cluster: &Cluster, plural: &str) -> Result<Option<Vec<Value>>, ApiError> {
    for version in ["v1", "v1beta1", "v1alpha1"] {
        match Pager::all(cluster, &Request::get(["apis", ADMISSION_GROUP, version, plural])).await {
            Err(ApiError { kind: ErrorKind::NotServed, .. }) => {}
            other => return other.map(Some),
        }
    }
    Ok(None)
}
