//! The rules of the cluster's mutating webhooks and policies.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::Value;

use super::recent::Recent;
use super::{Cluster, Request};
use crate::model::admission::{Mutators, Rule};
use crate::model::reply::{ApiError, Kind};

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

    async fn read(&self) -> Result<Vec<Rule>, ApiError> {
        let (webhooks, policies) = futures::try_join!(
            self.list(&["v1"], "mutatingwebhookconfigurations"),
            self.list(&["v1", "v1beta1", "v1alpha1"], "mutatingadmissionpolicies"),
        )?;
        // Policies are new, but every server has webhooks: a 404 for those comes from something in between.
        let webhooks = webhooks.ok_or_else(|| ApiError::new(Kind::NotServed, "webhooks cannot be listed"))?;
        let of_webhooks = webhooks
            .iter()
            .flat_map(|configuration| items(&configuration["webhooks"]))
            .flat_map(|webhook| items(&webhook["rules"]));
        let of_policies =
            policies.iter().flatten().flat_map(|policy| items(&policy["spec"]["matchConstraints"]["resourceRules"]));
        of_webhooks.chain(of_policies).map(|rule| Rule::deserialize(rule).map_err(super::client::garbled)).collect()
    }

    /// Through the first of the versions that the server has, if it has any.
    async fn list(&self, versions: &[&str], plural: &str) -> Result<Option<Vec<Value>>, ApiError> {
        #[derive(Deserialize)]
        struct List {
            items: Vec<Value>,
        }
        for version in versions {
            match self.cluster.send(&Request::get(["apis", "admissionregistration.k8s.io", version, plural])).await {
                Err(ApiError { kind: Kind::NotServed, .. }) => {}
                other => return Ok(Some(other?.json::<List>()?.items)),
            }
        }
        Ok(None)
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
