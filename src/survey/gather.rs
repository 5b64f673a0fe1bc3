//! Puts the facts about a release together, for a cluster and for files alike.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde_json::Value;

use crate::check::compare::change::unreadable;
use crate::check::compare::live_crds::find_collisions;
use crate::check::compare::unchanged::is_applied;
use crate::check::compare::{CrdChange, InstalledSet, LiveCrd, LiveCrds, manifests, membership, pruning_off, refusals};
use crate::check::{
    CheckOptions, CrdFacts, Fact, Facts, Gap, Manifest, ManifestFault, MissingService, NewCrd, Objects, Partial,
    UnknownFields,
};
use crate::model::server::ServerVersion;
use crate::model::{Crd, Definition, MixedOwnerCheck, MixedOwners, Obstacle, StoredRelease};
use crate::release::{Document, PackedJson, Release, ReleaseCrd};

/// CRDs that are held in memory, parsed, at once.
const AT_ONCE: usize = 8;

/// A cluster, or the files that stand for one.
pub trait FactSource {
    fn crds(&self) -> &LiveCrds;

    fn server_version(&self) -> ServerVersion;

    /// `None` for files.
    fn server_time(&self) -> Option<Timestamp>;

    /// Adds to `facts.applies` what the API server says to each install of `document`.
    async fn try_update(&self, facts: &mut CrdFacts, document: &Value, live: &Value) -> Result<(), Obstacle>;

    /// The same, for a CRD that is not installed yet.
    async fn try_creation(&self, crd: &mut NewCrd, document: &Value) -> Result<(), Obstacle>;

    /// Whether the installer is known to leave `preserveUnknownFields: true` on.
    async fn preserves_unknown_fields(&self, facts: &CrdFacts, live: &Value) -> bool;

    /// Adds the facts about the CRD's objects.
    async fn read_objects(&self, facts: &mut CrdFacts, change: &CrdChange) -> Result<(), Obstacle>;

    async fn mixed_owners(&self, crd: &Crd, check: &MixedOwnerCheck) -> Result<Fact<MixedOwners>, Obstacle>;

    async fn installed_sets(&self) -> Result<Fact<Vec<InstalledSet>>, Obstacle>;

    /// Helm's records, as far as the release's HelmReleases need them and they can be read.
    async fn helm_releases(&self) -> &[StoredRelease];

    async fn objects_of(&self, crd: &Crd) -> Result<Fact<Objects>, Obstacle>;

    async fn has_service(&self, namespace: &str, name: &str) -> Fact<bool>;

    /// The kinds that are served at this `apiVersion`.
    async fn kinds(&self, api_version: &str) -> Fact<BTreeSet<String>>;
}

/// All that can block a release. Its dependents are left to the caller, as they cost the most and can only warn.
pub async fn gather(source: &impl FactSource, release: &Release, options: &CheckOptions) -> Result<Facts, Obstacle> {
    let live = source.crds();
    let known = (release.crds.iter())
        .filter_map(|(name, entry)| Some(known_crd(source, live.get(name)?.json.as_ref()?, entry, options)));
    let crds = stream::iter(known).buffered(AT_ONCE).try_collect().await?;
    let mut facts = Facts::of_crds(crds, options, source.server_time());

    let new = release.crds.iter().filter(|(name, _)| !live.contains_key(*name));
    let new = stream::iter(new).map(|(_, entry)| new_crd(source, entry, options)).buffered(AT_ONCE);
    facts.new_crds = new.try_collect::<Vec<_>>().await?.into_iter().flatten().collect();
    find_collisions(live, &mut facts.crds, &mut facts.new_crds);

    let installed = source.installed_sets().await?;
    facts.owners = installed.iter().flatten().filter_map(|set| set.owner.clone()).collect();
    let mut removed = membership::removed_by_deployers(release, live, source.helm_releases().await);
    let mut others = membership::removed(installed.as_deref().unwrap_or_default(), release, live);
    others.retain(|crd| removed.iter().all(|known| known.name != crd.name));
    removed.append(&mut others);
    facts.removed_crds = Partial { found: removed, gap: installed.err() };
    (facts.unrendered, facts.oversized) = (release.rendering.unrendered.clone(), release.rendering.oversized.clone());
    for removed in &mut facts.removed_crds.found {
        let Some(LiveCrd { crd, .. }) = live.get(&removed.name) else { continue };
        removed.objects = source.objects_of(crd).await?;
        // What the release itself creates would go with the CRD too.
        if let Ok(objects @ Objects { count: 0, .. }) = &mut removed.objects {
            manifests::of_kind(release, crd).for_each(|document| objects.add(document));
        }
    }
    facts.missing_services = missing_services(source, release, &facts).await;
    facts.manifests =
        if release.is_retirement { Err(Gap::NoRelease) } else { Ok(faulty_manifests(source, release, &facts).await) };
    Ok(facts)
}

async fn known_crd(
    source: &impl FactSource,
    json: &PackedJson,
    entry: &ReleaseCrd,
    options: &CheckOptions,
) -> Result<CrdFacts, Obstacle> {
    let json = json.text();
    let live: Value = serde_json::from_str(&json).map_err(unreadable)?;
    let (crd, document) = (Crd::parse(json.as_bytes()).map_err(unreadable)?, entry.document());
    let is_unchanged = document.as_ref().is_some_and(|document| is_applied(document, &live));
    let mut facts;
    let mut mixed_check = None;
    if !is_unchanged || options.installed || options.migrates_all || crd.is_being_edited() {
        let (change, stay_preserved) = change_of(source, &crd, &live, entry, options).await?;
        facts = CrdFacts { is_unchanged, ..change.facts(entry.retirement()) };
        if stay_preserved {
            facts.unknown_fields = UnknownFields::StayPreserved;
        }
        if options.installed || entry.origin().is_some_and(|origin| origin.is_skipped(options.method, true)) {
            facts.new_features = change.new_features();
        }
        source.read_objects(&mut facts, &change).await?;
        if facts.objects.metadata.as_ref().is_ok_and(|metadata| metadata.writes.len() > 1) {
            mixed_check = MixedOwnerCheck::new(&crd, &change.next);
        }
    } else {
        // A release leaves most of its CRDs alone, so their objects are read only where the fault is likely.
        if crd.versions.len() > 1 && crd.webhook.is_none() {
            let definition = Definition::parse(json.as_bytes()).map_err(unreadable)?;
            mixed_check = MixedOwnerCheck::new(&crd, &definition).filter(MixedOwnerCheck::involves_default);
        }
        facts = CrdFacts::unchanged(crd, &live);
    }
    if let Some(check) = mixed_check {
        facts.objects.mixed = source.mixed_owners(&facts.now, &check).await?;
    }
    facts.origin = entry.origin().cloned();
    facts.applies = refusals::for_update(&facts, document.as_ref(), &live, options);
    if !is_unchanged && let Some(document) = &document {
        source.try_update(&mut facts, document, &live).await?;
    }
    Ok(facts)
}

/// Also returns whether the install leaves `preserveUnknownFields: true` on, which the release's CRD then has too.
async fn change_of(
    source: &impl FactSource,
    crd: &Crd,
    live: &Value,
    entry: &ReleaseCrd,
    options: &CheckOptions,
) -> Result<(CrdChange, bool), Obstacle> {
    let mut next = entry.outcome(live);
    let may_be_missing =
        options.installed || entry.origin().is_some_and(|origin| origin.is_skipped(options.method, true));
    let stay_preserved = pruning_off::is_left_to_installer(live, &next)
        && (!may_be_missing || pruning_off::survives_our_advice(live, &next))
        && {
            let facts = CrdFacts { origin: entry.origin().cloned(), ..CrdFacts::unchanged(crd.clone(), live) };
            source.preserves_unknown_fields(&facts, live).await
        };
    if stay_preserved {
        next["spec"][pruning_off::PRESERVE] = true.into();
    }
    Ok((CrdChange::new(live.clone(), next)?, stay_preserved))
}

async fn new_crd(
    source: &impl FactSource,
    entry: &ReleaseCrd,
    options: &CheckOptions,
) -> Result<Option<NewCrd>, Obstacle> {
    let Some((mut crd, document)) = refusals::for_creation(entry, options)?.zip(entry.document()) else {
        return Ok(None);
    };
    source.try_creation(&mut crd, &document).await?;
    Ok(Some(crd))
}

/// Only a whole release tells that it does not bring a Service. A CRD with one version never calls its webhook.
async fn missing_services(source: &impl FactSource, release: &Release, facts: &Facts) -> Vec<MissingService> {
    let known = facts.crds.iter().map(|crd| (&crd.next, crd.origin.as_ref()));
    let mut missing = Vec::new();
    for (crd, origin) in known.chain(facts.new_crds.iter().map(|crd| (&crd.next, Some(&crd.origin)))) {
        let is_whole = membership::is_whole(release, &facts.options) || origin.is_some_and(|it| it.deployer.is_some());
        let Some((namespace, name)) = crd.webhook_service.as_ref().filter(|_| is_whole && crd.versions.len() > 1)
        else {
            continue;
        };
        let is_it = |it: &Document| {
            it.kind == "Service" && it.name == *name && it.namespace.as_ref().is_none_or(|own| own == namespace)
        };
        let found =
            if release.objects.iter().any(is_it) { Ok(true) } else { source.has_service(namespace, name).await };
        if found != Ok(true) {
            missing.push(MissingService {
                crd: crd.name.clone(),
                service: format!("{namespace}/{name}"),
                gap: found.err(),
            });
        }
    }
    missing
}

async fn faulty_manifests(source: &impl FactSource, release: &Release, facts: &Facts) -> Vec<Manifest> {
    let (mut faulty, others) = manifests::against_crds(release, source.crds(), facts, source.server_version());
    for api_version in BTreeSet::from_iter(others.iter().map(|document| &document.api_version)) {
        let served = source.kinds(api_version).await;
        for document in others.iter().filter(|document| document.api_version == *api_version) {
            let fault = match &served {
                Ok(kinds) if kinds.contains(&document.kind) => continue,
                Ok(_) => ManifestFault::Undefined,
                Err(gap) => ManifestFault::Unknown(gap.clone()),
            };
            faulty.push(Manifest::new(document, fault));
        }
    }
    faulty
}
