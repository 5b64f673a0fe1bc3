//! What each API server believes a resource's storage version to be.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use futures::future::try_join_all;
use http::Uri;
use tokio::time::Instant;

use super::discovery;
use super::recent::Recent;
use crate::api::FenceKind;
use crate::cluster::discovery::ResourceList;
use crate::cluster::{Cluster, Request};
use crate::model::migration::fence::PublishedHash;
use crate::model::server::watches::OpenWatches;
use crate::model::{ApiError, ErrorKind};

/// Connections in one sample. A load balancer may give each to another server.
const SAMPLE_SIZE: usize = 6;

type Lists = Result<Vec<ResourceList>, ApiError>;

pub struct Servers {
    cluster: Cluster,
    kind: FenceKind,
    addresses: Vec<Uri>,
    lists: Mutex<HashMap<String, Arc<Recent<Lists>>>>,
}

pub struct ServerSample {
    pub server: String,
    pub published: PublishedHash,
}

impl Servers {
    /// With no server named, the kubeconfig's address is sampled.
    pub fn new(cluster: &Cluster, named: Vec<Uri>) -> Self {
        let (kind, addresses) = match named.is_empty() {
            true => (FenceKind::Sampled, vec![cluster.url(); SAMPLE_SIZE]),
            false => (FenceKind::Verified, named),
        };
        Self { cluster: cluster.clone(), kind, addresses, lists: Mutex::default() }
    }

    pub fn kind(&self) -> FenceKind {
        self.kind
    }

    /// The watches that are open on the servers, as far as they can be reached.
    pub async fn watches(&self) -> Result<OpenWatches, ApiError> {
        let mut watches = OpenWatches::default();
        for server in &self.addresses {
            let mut request = Request::get(["metrics"]).accept("text/plain");
            (request.probe, request.only_lines) = (Some(server.clone()), Some(OpenWatches::LINES));
            let reply = self.cluster.send(&request).await?;
            let page = String::from_utf8_lossy(&reply.body);
            if !page.contains("apiserver_longrunning_") {
                return Err(ApiError::new(ErrorKind::Garbled, "the API server's /metrics do not tell of open watches"));
            }
            watches.add_page(&page);
        }
        Ok(watches)
    }

    /// What every server said no earlier than `since`. The resources of one group and version share the answers.
    pub async fn sample(
        &self,
        group: &str,
        version: &str,
        plural: &str,
        since: Instant,
    ) -> Result<Vec<ServerSample>, ApiError> {
        let key = format!("{group}/{version}");
        let shared = self.lists.lock().unwrap_or_else(PoisonError::into_inner).entry(key).or_default().clone();
        let ask = |server: &Uri| discovery::resources(&self.cluster, group, version, Some(server.clone()));
        let lists = shared.since(since.into_std(), async { try_join_all(self.addresses.iter().map(ask)).await }).await;
        let sample = |(server, list): (&Uri, &ResourceList)| {
            let address = server.to_string().trim_end_matches('/').to_owned();
            let server = match self.kind {
                FenceKind::Sampled => format!("an API server behind {address}"),
                FenceKind::Verified => format!("the API server {address}"),
            };
            ServerSample { server, published: list.published(plural) }
        };
        Ok(self.addresses.iter().zip(lists.as_ref().as_ref().map_err(Clone::clone)?).map(sample).collect())
    }
}
