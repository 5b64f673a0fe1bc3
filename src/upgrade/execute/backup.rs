use std::collections::BTreeSet;

use super::edit::Live;
use crate::cluster::{Cluster, Endpoint};
use crate::migrate::{Backup, each_object};
use crate::model::object::Object;
use crate::model::remedy::{self, Blocker};

pub async fn save(
    cluster: &Cluster,
    name: &str,
    versions: &BTreeSet<String>,
    backup: Option<&Backup>,
) -> Result<(), Blocker> {
    let Some(backup) = backup else { return Ok(()) };
    let crd = Live::require(cluster, name).await?.crd;
    for version in versions {
        let mut saved = Ok(());
        let save = |object: Object| {
            if saved.is_ok() {
                saved = backup.save_now(object.value, &[]);
            }
        };
        let listed = each_object(cluster, &[Endpoint::custom(cluster, &crd, version)], save).await;
        listed.map_err(|error| remedy::for_resource(error, Some(&crd)))?;
        saved?;
    }
    Ok(())
}
