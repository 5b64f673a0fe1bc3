use std::collections::BTreeSet;

use tokio::time::Instant;

use super::edit::FreshCrd;
use crate::cluster::Cluster;
use crate::cluster::crds::{self, StatusChange};
use crate::model::{ErrorKind, Obstacle};

pub async fn add(cluster: &Cluster, name: &str, versions: &BTreeSet<String>) -> Result<(), Obstacle> {
    let deadline = Instant::now() + cluster.limits().retry_for;
    loop {
        let crd = FreshCrd::require(cluster, name).await?.crd;
        let unlisted = versions.iter().filter(|version| !crd.stored_versions.contains(version));
        let all: Vec<_> = unlisted.chain(&crd.stored_versions).cloned().collect();
        let change = StatusChange { stored_versions: Some(&all), conditions: None };
        match cluster.send(&crds::set_status(&crd, &change).unpaced()).await.map(drop) {
            Err(error) if error.kind == ErrorKind::Conflict && Instant::now() < deadline => {}
            outcome => return Ok(outcome?),
        }
    }
}
