//! The objects that come with a release, held against the CRDs as they will be.

use std::collections::BTreeMap;

use serde_json::Value;

use super::live_crds::{LiveCrd, LiveCrds};
use crate::check::facts::{ConvertBy, Facts, Manifest, ManifestFault};
use crate::model::crd::Version;
use crate::model::crd::json::version_schema;
use crate::model::server::ServerVersion;
use crate::model::validate::{self, Validator};
use crate::model::{Crd, Method};
use crate::release::{ChartPart, Document, Origin, PackedJson, Release, ReleaseCrd};

const LOCAL_CONFIG: &str = "config.kubernetes.io/local-config";

/// The faulty ones among the objects that a CRD defines, and the objects that none does.
pub fn against_crds<'a>(
    release: &'a Release,
    live: &LiveCrds,
    facts: &Facts,
    server: ServerVersion,
) -> (Vec<Manifest>, Vec<&'a Document>) {
    // The release's own CRDs go before the live ones.
    let added = facts.new_crds.iter().filter(|crd| crd.collision.is_none()).map(|crd| &crd.next);
    let next = facts.crds.iter().map(|crd| &crd.next).chain(added);
    let all = live.values().map(|live| &live.crd).chain(next);
    let by_kind: BTreeMap<_, _> = all.map(|crd| ((crd.group.as_str(), crd.names.kind.as_str()), crd)).collect();

    let (mut groups, mut others) = (BTreeMap::new(), Vec::new());
    for document in release.objects.iter().filter(|document| is_for_cluster(document)) {
        let (group, version) = document.group_version();
        match by_kind.get(&(group, document.kind.as_str())) {
            Some(crd) => groups.entry((&crd.name, version)).or_insert((*crd, Vec::new())).1.push(document),
            None => others.push(document),
        }
    }
    let mut faulty = Vec::new();
    for ((name, version), (crd, documents)) in groups {
        let (entry, live) = (release.crds.get(name), live.get(name));
        let definition = match (entry, live.and_then(|live| live.json.as_ref())) {
            (Some(entry), _) => entry.outcome(&Value::Null),
            (None, json) => json.map(PackedJson::value).unwrap_or_default(),
        };
        let mut validator = Validator::new(version_schema(&definition, version)).on(server);
        // Helm looks up every template's kind before it applies the first.
        let origin = entry.and_then(ReleaseCrd::origin);
        let (part, deployer) = (origin.map(|origin| origin.part), origin.and_then(|origin| origin.deployer.as_ref()));
        let is_in_crds_folder = part == Some(ChartPart::CrdsFolder)
            && origin.is_some_and(|origin| origin.is_skipped(Some(Method::Helm), live.is_some()));
        let comes_too_late = (is_in_crds_folder || part == Some(ChartPart::Template))
            && deployer.is_none_or(|deployer| deployer.is_helm())
            && crd.serves(version)
            && !live.is_some_and(|live| live.crd.serves(version));
        let successor = crd.served().next().map(|to| &to.name);
        let successor = successor.map(|to| (to.clone(), convert_by(to, crd, origin, live, facts.has_cluster())));
        for document in documents {
            if comes_too_late
                && ChartPart::of(document) == ChartPart::Template
                && document.deployer.as_ref() == deployer
            {
                faulty.push(Manifest::new(
                    document,
                    ManifestFault::DefinedTooLate { crd: name.clone(), is_in_crds_folder },
                ));
            }
            let fault = match crd.version(version).filter(|version| version.served) {
                Some(served) => fault(document, name, served, &mut validator),
                None => Some(ManifestFault::Unserved { crd: name.clone(), successor: successor.clone() }),
            };
            faulty.extend(fault.map(|fault| Manifest::new(document, fault)));
        }
    }
    (faulty, others)
}

/// The installed CRD goes before the release's, as it knows the old version too.
fn convert_by(to: &str, next: &Crd, origin: Option<&Origin>, live: Option<&LiveCrd>, has_cluster: bool) -> ConvertBy {
    let file = match live.filter(|live| live.crd.serves(to)) {
        Some(_) if has_cluster => return ConvertBy::Cluster,
        // Only an API server reaches a Service.
        Some(live) if live.crd.webhook_service.is_some() => None,
        Some(live) if live.crd.webhook.is_some() || live.file.is_some() => live.file.clone(),
        // The release's own webhook does not run yet.
        _ if next.webhook.is_some() => None,
        _ => origin.and_then(Origin::file_to_convert_by),
    };
    file.map_or(ConvertBy::LaterCluster, ConvertBy::File)
}

fn fault(document: &Document, crd: &str, served: &Version, validator: &mut Validator) -> Option<ManifestFault> {
    document.json.as_ref()?;
    let (name, mut object) = (crd.to_owned(), document.as_created());
    let unknown_fields = validator.unknown_fields(&object);
    // An apply of the main resource leaves a status subresource alone.
    if served.has_status
        && let Some(fields) = object.as_object_mut()
    {
        fields.remove("status");
    }
    let mut validation = validator.check_manifest(&object);
    validation.broken.extend(validate::bad_name(&document.created_name()));
    if !validation.broken.is_empty() || !unknown_fields.is_empty() {
        return Some(ManifestFault::Invalid { crd: name, broken: validation.broken, unknown_fields });
    }
    (!validation.unevaluated.is_empty())
        .then_some(ManifestFault::Unevaluated { crd: name, rules: validation.unevaluated })
}

pub fn of_kind<'a>(release: &'a Release, crd: &'a Crd) -> impl Iterator<Item = &'a Document> {
    let is_of_kind = |document: &&Document| document.kind == crd.names.kind && document.group_version().0 == crd.group;
    release.objects.iter().filter(is_of_kind).filter(|document| is_for_cluster(document))
}

/// A folder of manifests also holds files for other tools, in the same form.
pub fn is_for_cluster(document: &Document) -> bool {
    let (group, _) = document.group_version();
    // OLM reads a bundle's ClusterServiceVersion, and applies what that describes.
    let is_for_tool = group.ends_with(".config.k8s.io")
        || (group, &*document.kind) == ("operators.coreos.com", "ClusterServiceVersion");
    // Few documents need to be parsed to tell.
    let is_local =
        document.text().contains(LOCAL_CONFIG) && document.value()["metadata"]["annotations"][LOCAL_CONFIG] == "true";
    let has_name = !document.shown_name().is_empty();
    !document.api_version.is_empty() && !document.kind.is_empty() && has_name && !is_for_tool && !is_local
}
