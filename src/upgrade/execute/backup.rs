use std::collections::BTreeSet;

use super::edit::Live;
use crate::cluster::Cluster;
use crate::migrate::each_page;
use crate::migrate::save::Store;
use crate::model::object::Object;
use crate::model::remedy::Blocker;

pub async fn save(cluster: &Cluster, name: &str, versions: &BTreeSet<String>, store: &Store) -> Result<(), Blocker> {
    let crd = Live::require(cluster, name).await?.crd;
    for version in versions {
        let keep =
            async |page: Vec<Object>| store.keep_whole(page.into_iter().map(|object| object.value).collect()).await;
        each_page(cluster, &crd, version, keep).await?;
    }
    Ok(())
}
