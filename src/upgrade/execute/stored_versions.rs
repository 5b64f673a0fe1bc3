use std::collections::BTreeSet;

use tokio::time::Instant;

use super::edit::Live;
use crate::cluster::Cluster;
use crate::cluster::crds::{self, StatusChange};
use crate::model::remedy::Blocker;
use crate::model::reply::Kind;

pub async fn add(cluster: &Cluster, name: &str, versions: &BTreeSet<String>) -> Result<(), Blocker> {
    let deadline = Instant::now() + cluster.limits().retry_for;
    loop {
        let crd = Live::require(cluster, name).await?.crd;
        let unlisted = versions.iter().filter(|version| !crd.stored_versions.contains(version));
        let all: Vec<_> = unlisted.chain(&crd.stored_versions).cloned().collect();
        let change = StatusChange { stored_versions: Some(&all), conditions: None };
        match cluster.send(&crds::set_status(&crd, &change).unpaced()).await.map(drop) {
            Err(error) if error.kind == Kind::Conflict && Instant::now() < deadline => {}
            outcome => return Ok(outcome?),
        }
    }
}
