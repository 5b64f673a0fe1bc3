//! Reads the live objects that show how the objects in a Helm release convert. The API server asks the webhook for us.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::cluster::{Cluster, Endpoint};
use crate::convert::{ExactConversion, Witnesses};
use crate::model::{ApiError, Crd, ErrorKind, Identity};

/// How many other objects are read, for the sake of a hook, which has no live object of its own.
const MOST_OTHERS: &str = "100";

/// `manifests` are the release's objects, and `namespace` is where those go that name none.
pub async fn read(
    cluster: &Cluster,
    conversion: &ExactConversion<'_>,
    manifests: &[Value],
    namespace: &str,
) -> Result<Witnesses, ApiError> {
    let (crd, from, to) = (conversion.known.crd(), conversion.from, conversion.to);
    let mut by_name: BTreeMap<_, Vec<&Value>> = BTreeMap::new();
    for manifest in manifests {
        let field = |key| manifest["metadata"][key].as_str().filter(|text| !text.is_empty());
        if let Some(name) = field("name") {
            by_name.entry((field("namespace").unwrap_or(namespace), name)).or_default().push(manifest);
        }
    }
    let mut witnesses = Witnesses::default();
    for ((namespace, name), manifests) in by_name {
        let id = Identity {
            namespace: crd.is_namespaced.then(|| namespace.into()),
            name: name.into(),
            ..Identity::default()
        };
        let Some(new) = get(cluster, crd, to, &id).await? else { continue };
        let old = if crd.serves(from) { get(cluster, crd, from, &id).await? } else { None };
        match old.filter(|old| is_same_state(old, &new)) {
            Some(old) => witnesses.add_own_views(&old, &new, conversion.known.definition.schema(to)),
            None => witnesses.add_installed(&manifests, &new),
        }
    }
    if crd.serves(from) {
        let (olds, news) = (list(cluster, crd, from).await?, list(cluster, crd, to).await?);
        for old in &olds {
            if let Some(new) = news.iter().find(|new| is_same_state(old, new)) {
                witnesses.add_views(old, new);
            }
        }
    }
    Ok(witnesses)
}

fn is_same_state(a: &Value, b: &Value) -> bool {
    ["uid", "generation"].into_iter().all(|key| a["metadata"][key] == b["metadata"][key])
}

async fn get(cluster: &Cluster, crd: &Crd, version: &str, id: &Identity) -> Result<Option<Value>, ApiError> {
    match cluster.send(&Endpoint::custom(cluster, crd, version).object(id, false)).await {
        Err(ApiError { kind: ErrorKind::NotFound(_), .. }) => Ok(None),
        reply => reply?.json().map(Some),
    }
}

async fn list(cluster: &Cluster, crd: &Crd, version: &str) -> Result<Vec<Value>, ApiError> {
    let request = Endpoint::custom(cluster, crd, version).list().query("limit", MOST_OTHERS);
    let page: Value = cluster.send(&request).await?.json()?;
    Ok(page["items"].as_array().cloned().unwrap_or_default())
}
