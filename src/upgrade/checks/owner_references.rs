//! `StaleOwnerReferences`. A child can be of any kind, so this reads the metadata of everything.

use std::collections::{BTreeMap, HashMap};

use futures::{StreamExt, stream};

use super::{AT_ONCE, Leaving};
use crate::api::Reason;
use crate::cluster::{Endpoint, discovery};
use crate::migrate::{Engine, each_object};
use crate::model::object::Object;
use crate::model::remedy::Blocker;
use crate::model::reply::Kind;
use crate::model::text;
use crate::upgrade::finding::{Code, Finding, Severity};

const MOST_NAMED: usize = 10;

/// By index into what is leaving: how many children, and the first few.
type Children = BTreeMap<usize, (u64, Vec<String>)>;

pub async fn check(engine: &Engine, leaving: &[Leaving]) -> Vec<Finding> {
    let leaving: Vec<_> = leaving.iter().filter(|leaving| leaving.has_objects).collect();
    if leaving.is_empty() {
        return Vec::new();
    }
    let owners: HashMap<_, _> = leaving
        .iter()
        .enumerate()
        .map(|(index, leaving)| ((leaving.api_version(), leaving.crd.names.kind.clone()), index))
        .collect();
    let (mut children, mut gap) = (Children::new(), None);
    let (cluster, crds) = (&engine.cluster, engine.catalog.all());
    let built_ins = discovery::built_ins(cluster, |group| crds.iter().all(|crd| crd.group != group)).await;
    let built_ins = built_ins.map_err(|error| gap = Some(Blocker::from(error))).unwrap_or_default();
    let built_ins = built_ins.iter().filter(|resource| resource.names.plural != "events");
    let custom = crds
        .iter()
        .filter_map(|crd| Some((crd.name.clone(), Endpoint::custom(cluster, crd, &crd.served().next()?.name))));
    let resources = built_ins.map(|resource| (resource.name(), Endpoint::built_in(cluster, resource))).chain(custom);
    let scans = resources.map(|(name, endpoint)| scan(engine, name, endpoint, &owners));
    let mut scans = stream::iter(scans).buffered(AT_ONCE);
    while let Some(scan) = scans.next().await {
        for (index, (count, names)) in scan.map_err(|cause| gap = gap.take().or(Some(cause))).unwrap_or_default() {
            let known = children.entry(index).or_default();
            known.0 += count;
            known.1.extend(names.into_iter().take(MOST_NAMED - known.1.len()));
        }
    }

    let finding = |(index, Leaving { crd, version, successor, .. }): (usize, &Leaving)| match (
        children.get(&index),
        &gap,
    ) {
        (Some((count, names)), _) => {
            let message = format!(
                "the ownerReferences of {} name {version}, such as {}. Once it is not served, they are never garbage-collected",
                text::count(*count, "object"),
                names.join(", ")
            );
            let fix = format!(
                "let the operator reconcile them, or put {}/{successor} in their ownerReferences with kubectl edit",
                crd.group
            );
            Some(Finding::new(Code::StaleOwnerReferences, Severity::Warning, &crd.name, message, fix))
        }
        (None, gap) => Some(Finding::unknown(
            Code::StaleOwnerReferences,
            &crd.name,
            &format!("whether ownerReferences name {version}"),
            gap.as_ref()?,
        )),
    };
    leaving.into_iter().enumerate().filter_map(finding).collect()
}

async fn scan(
    engine: &Engine,
    resource: String,
    endpoint: Endpoint,
    owners: &HashMap<(String, String), usize>,
) -> Result<Children, Blocker> {
    let mut children = Children::new();
    let visit = |object: Object| {
        for reference in object.value["metadata"]["ownerReferences"].as_array().into_iter().flatten() {
            let field = |key: &str| reference[key].as_str().unwrap_or_default().to_owned();
            if let Some(index) = owners.get(&(field("apiVersion"), field("kind"))) {
                let (count, names) = children.entry(*index).or_default();
                *count += 1;
                names.extend((names.len() < MOST_NAMED).then(|| format!("{resource} {}", object.id)));
            }
        }
    };
    match each_object(&engine.cluster, &[endpoint.metadata()], visit).await {
        // A resource that has just been removed has no children either.
        Err(error) if error.kind != Kind::NotServed => Err(Blocker::new(
            Reason::RequestFailed,
            format!("{resource} cannot be listed: {}", error.without_values(None)),
        )),
        _ => Ok(children),
    }
}
