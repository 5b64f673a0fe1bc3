//! The survey without a cluster: the former release, and any objects beside it, stand for one.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::change::{self, Change, Subject};
use super::crds::{self, LiveCrd, LiveCrds};
use super::manifests::of_kind;
use super::{admission, apply, converts_by_webhook, manifests, removed, views};
use crate::model::object::Object;
use crate::model::remedy::Blocker;
use crate::upgrade::facts::{
    Census, CrdFacts, Dependents, Fact, Facts, Gap, ManifestFault, ObjectFacts, ObjectName, Objects, Partial,
    RemovedCrd, Seen,
};
use crate::upgrade::installer::Method;
use crate::upgrade::release::ReleaseCrd;
use crate::upgrade::{CheckOptions, Release};

pub fn offline(former: &Release, release: &Release, options: &CheckOptions) -> Result<Facts, Blocker> {
    let live: Result<LiveCrds, Blocker> =
        former.crds.iter().map(|(name, entry)| Ok((name.clone(), as_installed(entry)?))).collect();
    let live = live?;
    let (mut crds, mut new_crds) = (Vec::new(), Vec::new());
    for (name, entry) in &release.crds {
        match live.get(name).and_then(|live| live.json.as_deref()) {
            Some(json) => crds.push(crd(Subject::new(json, entry, options)?, former, options)?),
            None => new_crds.extend(apply::new_crd(entry, options)?.map(|(crd, _)| crd)),
        }
    }
    crds::find_collisions(&live, &mut crds, &mut new_crds);

    let (mut faulty, others) = manifests::against_crds(release, &live, &crds, &new_crds);
    faulty.extend(
        others.into_iter().map(|document| manifests::manifest(document, ManifestFault::Unknown(Gap::NoCluster))),
    );
    let mut hooks = admission::in_documents(&former.objects);
    hooks.retain(|hook| {
        !removed::is_whole(release, options) && !admission::is_among(&release.objects, &hook.kind, &hook.name)
    });
    hooks.extend(admission::in_documents(&release.objects));
    Ok(Facts {
        options: options.clone(),
        server: None,
        removed_crds: removed_crds(former, release, options, &live),
        manifests: Ok(faulty),
        owners: BTreeSet::new(),
        dependents: Dependents {
            admission: Partial { found: hooks, gap: Some(Gap::NoCluster) },
            ..Dependents::unknown(&Gap::NoCluster)
        },
        crds,
        new_crds,
    })
}

/// Only a CRD that was read from a cluster tells what is stored. Any version of a release's may have been, at some time.
fn as_installed(entry: &ReleaseCrd) -> Result<LiveCrd, Blocker> {
    let mut crd = entry.outcome(&Value::Null);
    if !crd["metadata"]["uid"].is_string() || !crd["status"]["storedVersions"].is_array() {
        let versions: Vec<_> =
            crd["spec"]["versions"].as_array().into_iter().flatten().map(|version| &version["name"]).collect();
        crd["status"] = json!({"storedVersions": versions, "conditions": [{"type": "Established", "status": "True"}]});
    }
    // kubectl leaves managedFields out of a dump, so their absence casts no doubt on storedVersions. A CRD counts as
    // untracked only once its generation says that it has changed.
    if let Some(metadata) = crd["metadata"].as_object_mut()
        && metadata.get("managedFields").and_then(Value::as_array).is_none_or(Vec::is_empty)
    {
        metadata.remove("generation");
    }
    let json = crd.to_string();
    Ok(LiveCrd { json: Some(json.as_str().into()), ..LiveCrd::parse(json.as_bytes()).map_err(change::unreadable)? })
}

fn crd(subject: Subject, former: &Release, options: &CheckOptions) -> Result<CrdFacts, Blocker> {
    let mut facts = subject.facts();
    facts.applies = apply::foreseen(&subject, &facts, options);
    if let Some(change) = &subject.change {
        facts.objects = objects(change, &facts, former, options)?;
        facts.rehearsal = converts_by_webhook(&facts, options).then_some(Err(Gap::NoCluster));
    }
    Ok(facts)
}

fn objects(change: &Change, crd: &CrdFacts, former: &Release, options: &CheckOptions) -> Result<ObjectFacts, Blocker> {
    // Every Kubernetes that is still maintained ratchets.
    let mut views = views::of(change, &crd.storage_fix, options, true);
    let (mut census, mut unseen) = (Census::default(), Vec::new());
    for document in of_kind(former, &crd.now) {
        let written_at = document.group_version().1;
        let mut object = Object::parse(document.json.as_deref().unwrap_or_default().as_bytes()).map_err(|_| {
            Blocker::new(
                crate::api::Reason::BadInput,
                format!("{}: the metadata of this object is malformed", document.place),
            )
        })?;
        census.add(&object, &crd.next);
        let stored = change.now.schema(written_at).stored(&object.value);
        for (version, view) in &mut views.by_version {
            if version == written_at || crd.now.webhook.is_none() {
                object.value = change.now.schema(version).stored(&stored);
                view.visit(&object);
            } else if !unseen.contains(version) {
                unseen.push(version.clone());
            }
        }
    }
    let mut facts = ObjectFacts::unchanged();
    views.note_out_of_sight(&mut facts);
    for (version, view) in views.by_version {
        // Only the webhook could show these objects at that version. The schemas still tell what is at stake.
        let seen = if census.count == 0 || unseen.contains(&version) { Seen::NoObjects } else { Seen::Objects(()) };
        view.finish(&version, &seen, &mut facts);
    }
    facts.census = Ok(census);
    Ok(facts)
}

fn removed_crds(former: &Release, release: &Release, options: &CheckOptions, live: &LiveCrds) -> Fact<Vec<RemovedCrd>> {
    let is_dump = live.values().any(|live| !live.crd.uid.is_empty());
    let mut removed = if is_dump || !removed::is_whole(release, options) {
        removed::members(release, options, live, &Partial::default()).removed?
    } else {
        former_members(former, release, options)
    };
    for crd in &mut removed {
        let documents = live
            .get(&crd.name)
            .into_iter()
            .flat_map(|live| of_kind(former, &live.crd).chain(of_kind(release, &live.crd)));
        let names: BTreeSet<_> = documents.map(ObjectName::from).collect();
        let objects: Objects = names.into_iter().collect();
        crd.objects = if objects.count > 0 { Ok(objects) } else { Err(Gap::NoCluster) };
    }
    Ok(removed)
}

/// Files carry no installer's marks, but all of a former release were its members.
fn former_members(former: &Release, release: &Release, options: &CheckOptions) -> Vec<RemovedCrd> {
    let is_in_manifest = |entry: &ReleaseCrd| entry.origin().is_some_and(|origin| removed::is_in_manifest(origin.part));
    let may_be_helm =
        !options.prunes || (!release.charts.is_empty() && matches!(options.method, None | Some(Method::Helm)));
    let is_deleted = |(name, entry): &(&String, &ReleaseCrd)| {
        let ReleaseCrd::Document { marks, .. } = entry else { return false };
        match release.crds.get(*name) {
            None if options.prunes => !marks.is_kept_from_pruning(),
            next => {
                may_be_helm && is_in_manifest(entry) && !next.is_some_and(is_in_manifest) && !marks.is_kept_from_helm()
            }
        }
    };
    let left = former.crds.iter().filter(is_deleted);
    let removed = |(name, _): (&String, _)| RemovedCrd {
        name: name.clone(),
        owner: None,
        marks: Default::default(),
        is_in_crds_folder: release.crds.contains_key(name),
        objects: Err(Gap::NoCluster),
    };
    left.map(removed).collect()
}
