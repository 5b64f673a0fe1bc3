//! Saves ahead of an edit or an install. From then on any client's write prunes, so a migration would come too late.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::edit::Live;
use crate::api::{Reason, SavedValues};
use crate::cluster::Cluster;
use crate::migrate::save::{Saver, Store, ToSave};
use crate::migrate::{Engine, Options, each_page};
use crate::model::crd::Definition;
use crate::model::loss::{self, Through, View};
use crate::model::object::Object;
use crate::model::remedy::Blocker;
use crate::model::saved::{self, SavedObject};
use crate::model::target::Target;
use crate::upgrade::release;
use crate::upgrade::step::AtStake;

pub async fn whole(cluster: &Cluster, name: &str, versions: &BTreeSet<String>, store: &Store) -> Result<(), Blocker> {
    let crd = Live::require(cluster, name).await?.crd;
    for version in versions {
        let keep =
            async |page: Vec<Object>| store.keep_whole(page.into_iter().map(|object| object.value).collect()).await;
        each_page(cluster, &crd, version, keep).await?;
    }
    Ok(())
}

/// Returns where the values are, if there are any.
pub async fn values(
    engine: &Engine,
    name: &str,
    at_stake: &[AtStake],
    options: &Options,
) -> Result<Option<SavedValues>, Blocker> {
    let (cluster, store) = (&engine.cluster, &options.store);
    let live = Live::require(cluster, name).await?.value;
    let now = release::definition(&live).map_err(|error| Blocker::new(Reason::RequestFailed, error.to_string()))?;
    let target = Target::Custom(now.crd.clone().into());
    let saver = Saver::new(cluster, store, &target);
    let mut objects = 0;
    for stake in at_stake {
        let mut count = 0;
        match stake {
            AtStake::Pruned { version, .. } | AtStake::Everything { version } => {
                let save = async |page: Vec<Object>| {
                    let page: Vec<_> =
                        page.into_iter().filter_map(|object| to_save(object, version, stake, &now, options)).collect();
                    count += page.len() as u64;
                    saver.save(page).await
                };
                each_page(cluster, &now.crd, version, save).await?;
            }
            AtStake::Converted { to } => {
                let report = engine.look_before_move(now.clone(), to, options).await?;
                count = report.saved_values.map_or(0, |saved| saved.objects);
            }
        }
        objects = objects.max(count);
    }
    Ok((objects > 0).then(|| store.saved_values(cluster, &target, objects)))
}

fn to_save(object: Object, version: &str, stake: &AtStake, now: &Definition, options: &Options) -> Option<ToSave> {
    let before = View { value: &object.value, schema: now.schema(version) };
    let values = match stake {
        AtStake::Pruned { schema, .. } => {
            let after = schema.stored(before.value);
            saved::to_save(before, &after, &loss::compare(before, &after, Through::Pruning), &options.accepted)
        }
        _ => saved::everything(before),
    };
    values.first()?;
    let record = SavedObject::new(&now.crd.name, version, &object, values, Timestamp::now());
    Some(ToSave { records: vec![record], whole: options.store.is_backup().then_some(object.value) })
}
