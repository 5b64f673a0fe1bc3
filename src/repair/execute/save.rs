//! Saves ahead of an edit or an install. From then on any client's write prunes, so a migration would come too late.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::edit::FreshCrd;
use crate::api::{Reason, SavedValues};
use crate::cluster::Cluster;
use crate::migrate::save::{Saver, Store, ToSave};
use crate::migrate::{Engine, Options, each_page};
use crate::model::loss::{self, Transform};
use crate::model::saved::{self, SavedObject};
use crate::model::{Definition, Object, ObjectView, Obstacle, Target};
use crate::repair::step::ValuesAtRisk;

pub async fn whole(cluster: &Cluster, name: &str, versions: &BTreeSet<String>, store: &Store) -> Result<(), Obstacle> {
    let crd = FreshCrd::require(cluster, name).await?.crd;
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
    at_stake: &[ValuesAtRisk],
    options: &Options,
) -> Result<Option<SavedValues>, Obstacle> {
    let (cluster, store) = (&engine.cluster, &options.store);
    let live = FreshCrd::require(cluster, name).await?.value;
    let now = Definition::from_value(&live).map_err(|error| Obstacle::new(Reason::RequestFailed, error.to_string()))?;
    let options = &options.for_crd(&now.crd);
    let target = Target::Custom(now.crd.clone().into());
    let saver = Saver::new(cluster, store, &target);
    let mut objects = 0;
    for stake in at_stake {
        let mut count = 0;
        match stake {
            ValuesAtRisk::Pruned { version, .. } | ValuesAtRisk::Everything { version } => {
                let save = async |page: Vec<Object>| {
                    let page: Vec<_> =
                        page.into_iter().filter_map(|object| to_save(object, version, stake, &now, options)).collect();
                    count += page.len() as u64;
                    saver.save(page).await
                };
                each_page(cluster, &now.crd, version, save).await?;
            }
            ValuesAtRisk::Converted { to } => {
                let report = engine.look_before_move(now.clone(), to, options).await?;
                count = report.saved_values.map_or(0, |saved| saved.objects);
            }
        }
        objects = objects.max(count);
    }
    Ok((objects > 0).then(|| store.saved_values(cluster, &target, objects)))
}

fn to_save(object: Object, version: &str, stake: &ValuesAtRisk, now: &Definition, options: &Options) -> Option<ToSave> {
    let before = ObjectView { value: &object.value, schema: now.schema(version) };
    let values = match stake {
        ValuesAtRisk::Pruned { schema, .. } => {
            let after = schema.decoded(before.value);
            saved::to_save(before, &after, &loss::compare(before, &after, Transform::Pruning), &options.accepted)
        }
        _ => saved::everything(before),
    };
    values.first()?;
    let record = SavedObject::new(&now.crd.name, version, &object, values, Timestamp::now());
    Some(ToSave { records: vec![record], whole: options.store.is_backup().then_some(object.value) })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::survey::testing::{widget, widgets};

    #[test]
    fn only_what_is_at_risk_is_saved() {
        let now = Definition::from_value(&widgets("v1* v2").without_legacy("v2").0).unwrap();
        let pruned = ValuesAtRisk::Pruned { version: "v1".into(), schema: now.schema("v2").clone() };
        let everything = ValuesAtRisk::Everything { version: "v1".into() };
        for (at_risk, spec, expected) in [
            (&pruned, json!({"size": 1, "legacy": "x"}), vec![json!("x")]),
            (&pruned, json!({"size": 1}), vec![]),
            (&everything, json!({"size": 1}), vec![json!({"size": 1})]),
        ] {
            let object = Object::parse(widget("v1", "w", spec).to_string().as_bytes()).unwrap();
            let records = to_save(object, "v1", at_risk, &now, &Options::default()).unwrap_or_default().records;
            let saved = records.into_iter().flat_map(|record| record.values).map(|saved| saved.value);
            assert_eq!(Vec::from_iter(saved), expected);
        }
    }
}
