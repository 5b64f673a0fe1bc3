//! Leader election. It only saves double work: two leaders at once are as safe as two commands.

use std::time::Duration;

use kube::Client;
use kube_lease_manager::{LeaseManager, LeaseManagerBuilder, LeaseManagerError};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use crate::api::PRODUCT;
use crate::cluster::Cluster;

const AFTER_ERROR: Duration = Duration::from_secs(2);

pub struct Election {
    pub name: String,
    pub namespace: Option<String>,
    /// At least 3 s.
    pub duration: Duration,
}

pub struct Leadership(Option<Lease>);

struct Lease {
    is_held: watch::Receiver<bool>,
    task: JoinHandle<()>,
}

impl Leadership {
    /// With no election, this process leads for good.
    pub async fn contend(cluster: &Cluster, election: Option<Election>) -> Result<Self, LeaseManagerError> {
        let Some(Election { name, namespace, duration }) = election else { return Ok(Self(None)) };
        let client = cluster.unpaced_client();
        let namespace = namespace.unwrap_or_else(|| client.default_namespace().to_owned());
        // A restarted container has the same name and process id.
        let identity = format!("{}_{:x}", pod_name(), jiff::Timestamp::now().as_nanosecond());
        tracing::info!(%identity, lease = %format_args!("{namespace}/{name}"), "contending for the Lease");
        let candidate = LeaseCandidate { client, name, namespace, identity, duration };
        let manager = candidate.open_lease().await?;
        let (announce, is_held) = watch::channel(false);
        Ok(Self(Some(Lease { is_held, task: tokio::spawn(candidate.run(manager, announce)) })))
    }

    pub(super) async fn becomes(&mut self, leader: bool) {
        let has_become = match &mut self.0 {
            Some(lease) => lease.is_held.wait_for(|is_held| *is_held == leader).await.is_ok() || !leader,
            None => leader,
        };
        if !has_become {
            std::future::pending::<()>().await;
        }
    }

    /// Frees the Lease, so that a standby need not wait for it to expire.
    pub async fn resign(self) {
        if let Some(Lease { is_held, task }) = self.0 {
            drop(is_held);
            let _ = tokio::time::timeout(Duration::from_secs(3), task).await;
        }
    }
}

pub(super) fn pod_name() -> String {
    std::env::var("HOSTNAME").ok().filter(|name| !name.is_empty()).unwrap_or_else(|| PRODUCT.to_owned())
}

struct LeaseCandidate {
    client: Client,
    name: String,
    namespace: String,
    identity: String,
    duration: Duration,
}

impl LeaseCandidate {
    /// Creates the Lease if there is none. A manager does that only when it is built.
    async fn open_lease(&self) -> Result<LeaseManager, LeaseManagerError> {
        let seconds = self.duration.as_secs();
        let builder = LeaseManagerBuilder::new(self.client.clone(), &self.name);
        let builder = builder.with_namespace(&self.namespace).with_identity(&self.identity);
        // Each setter panics unless the grace is shorter than the duration at that moment.
        builder.with_grace(1).with_duration(seconds).with_grace(seconds / 3).build().await
    }

    /// Contends until nobody listens any more, and then frees the Lease.
    async fn run(self, mut manager: LeaseManager, is_held: watch::Sender<bool>) {
        loop {
            tokio::select! {
                () = is_held.closed() => break,
                () = self.follow_change(&mut manager, &is_held) => {}
            }
        }
        if let Err(error) = manager.release().await {
            tracing::warn!(%error, "the Lease cannot be freed; it will expire");
        }
    }

    async fn follow_change(&self, manager: &mut LeaseManager, is_held: &watch::Sender<bool>) {
        let outcome = match manager.changed().await {
            Ok(holds) => {
                is_held.send_replace(holds);
                Ok(())
            }
            Err(error) if is_deleted(&error) => {
                tracing::warn!("the Lease was deleted; making it again");
                is_held.send_replace(false);
                self.open_lease().await.map(|reopened| *manager = reopened)
            }
            Err(error) => Err(error),
        };
        if let Err(error) = outcome {
            tracing::warn!(%error, "the Lease cannot be used; trying again");
            tokio::time::sleep(AFTER_ERROR).await;
        }
    }
}

fn is_deleted(error: &LeaseManagerError) -> bool {
    match error {
        LeaseManagerError::NonexistentLease(_) => true,
        LeaseManagerError::KubeError(kube::Error::Api(status)) => status.code == 404,
        _ => false,
    }
}
