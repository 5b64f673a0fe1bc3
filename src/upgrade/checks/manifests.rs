//! `ManifestUsesDroppedVersion`.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::model::crd::Crd;
use crate::model::text;
use crate::upgrade::finding::{Code, Finding, Severity};
use crate::upgrade::release::Release;

/// The release's own CRDs go before the live ones.
pub fn check(release: &Release, next: &[Crd], live: &[Arc<Crd>]) -> Vec<Finding> {
    let crds: HashMap<_, _> = live
        .iter()
        .map(|crd| &**crd)
        .chain(next)
        .map(|crd| ((crd.group.as_str(), crd.names.kind.as_str()), crd))
        .collect();
    let mut uses: BTreeMap<(&str, &str), (&Crd, Vec<String>)> = BTreeMap::new();
    for (place, manifest) in &release.objects {
        let (group, version) = manifest.group_version();
        if let Some(crd) = crds
            .get(&(group, manifest.kind.as_str()))
            .filter(|crd| !crd.version(version).is_some_and(|version| version.served))
        {
            uses.entry((&crd.name, version))
                .or_insert((crd, Vec::new()))
                .1
                .push(format!("{} ({place})", manifest.name));
        }
    }
    let finding = |((name, version), (crd, places)): ((&str, &str), (&Crd, Vec<String>))| {
        let message = format!(
            "{version} will not be served, so the install fails with \"no matches for kind\" at {}",
            text::list(places, 10)
        );
        let served = crd
            .served()
            .next()
            .map_or("a served version".to_owned(), |version| format!("{}/{}", crd.group, version.name));
        Finding::new(
            Code::ManifestUsesDroppedVersion,
            Severity::Blocker,
            name,
            message,
            format!("write those objects as {served}"),
        )
    };
    uses.into_iter().map(finding).collect()
}
