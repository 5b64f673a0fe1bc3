//! The survey without a cluster: the former release, and any objects beside it, stand for one.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::gather::{FactSource, gather};
use crate::api::Reason;
use crate::check::compare::change::unreadable;
use crate::check::compare::manifests::of_kind;
use crate::check::compare::{CrdChange, InstalledSet, LiveCrd, LiveCrds, ObjectChecks, membership};
use crate::check::{
    AdmissionHook, CheckOptions, CrdFacts, Dependents, Fact, Facts, Gap, MetadataFacts, NewCrd, ObjectName, Objects,
    Observation, Partial,
};
use crate::model::server::ServerVersion;
use crate::model::{Crd, MixedOwnerCheck, MixedOwners, Object, Obstacle, StoredRelease};
use crate::release::{Origin, PackedJson, Release, ReleaseCrd};

pub async fn from_files(former: &Release, release: &Release, options: &CheckOptions) -> Result<Facts, Obstacle> {
    let live = former.crds.iter().map(|(name, entry)| Ok((name.clone(), as_installed(entry)?)));
    let files = Files { former, release, options, live: live.collect::<Result<_, Obstacle>>()? };
    let mut hooks = AdmissionHook::in_documents(&former.objects);
    hooks.retain(|hook| !membership::is_whole(release, options) && !hook.is_replaced_by(release));
    hooks.extend(AdmissionHook::in_documents(&release.objects));
    let admission = Partial { found: hooks, gap: Some(Gap::NoCluster) };
    let dependents = Dependents { admission, ..Dependents::unknown(&Gap::NoCluster) };
    Ok(Facts { dependents, ..gather(&files, release, options).await? })
}

struct Files<'a> {
    former: &'a Release,
    release: &'a Release,
    options: &'a CheckOptions,
    live: LiveCrds,
}

impl FactSource for Files<'_> {
    fn crds(&self) -> &LiveCrds {
        &self.live
    }

    fn server_version(&self) -> ServerVersion {
        ServerVersion::Unknown
    }

    fn server_time(&self) -> Option<Timestamp> {
        None
    }

    async fn try_update(&self, _: &mut CrdFacts, _: &Value, _: &Value) -> Result<(), Obstacle> {
        Ok(())
    }

    async fn try_creation(&self, _: &mut NewCrd, _: &Value) -> Result<(), Obstacle> {
        Ok(())
    }

    async fn preserves_unknown_fields(&self, _: &CrdFacts, _: &Value) -> bool {
        false
    }

    async fn read_objects(&self, facts: &mut CrdFacts, change: &CrdChange) -> Result<(), Obstacle> {
        let checks = ObjectChecks::for_loss(change, &facts.storage_fix, &self.options.accepted, ServerVersion::Unknown);
        let mut checks = checks.with_rules(change, self.options.installed);
        let (mut metadata, mut unseen) = (MetadataFacts::default(), BTreeSet::new());
        for document in of_kind(self.former, &facts.now) {
            let written_at = document.group_version().1;
            let mut object = Object::parse(document.as_created().to_string().as_bytes()).map_err(|_| {
                Obstacle::new(Reason::BadInput, format!("{}: the metadata of this object is malformed", document.place))
            })?;
            document.shown_name().clone_into(&mut object.id.name);
            metadata.add(&object, &facts.next);
            let stored = change.now.schema(written_at).stored(&object.value);
            for (version, checks) in &mut checks.by_version {
                if version == written_at || facts.now.webhook.is_none() {
                    object.value = change.now.schema(version).stored(&stored);
                    checks.visit(&object);
                } else {
                    // Only the webhook could show it at that version. The schemas still tell what is at stake.
                    unseen.insert(version.clone());
                }
            }
        }
        let seen = |version: &str| {
            if metadata.count == 0 || unseen.contains(version) {
                Observation::NoObjects
            } else {
                Observation::Objects(())
            }
        };
        checks.finish(seen, &mut facts.objects);
        facts.objects.metadata = Ok(metadata);
        facts.dry_run = facts.converts_by_webhook(self.options).then_some(Err(Gap::NoCluster));
        Ok(())
    }

    async fn mixed_owners(&self, _: &Crd, _: &MixedOwnerCheck) -> Result<Fact<MixedOwners>, Obstacle> {
        Ok(Err(Gap::NoCluster))
    }

    async fn installed_sets(&self) -> Result<Fact<Vec<InstalledSet>>, Obstacle> {
        let Self { former, release, options, live } = self;
        if live.is_empty() {
            return Ok(Ok(Vec::new()));
        }
        let is_dump = live.values().any(|live| !live.crd.uid.is_empty());
        Ok(if is_dump || !membership::is_whole(release, options) {
            membership::by_marks(release, options, live, &Partial::default())
        } else {
            Ok(membership::by_files(former, release, options))
        })
    }

    async fn helm_releases(&self) -> &[StoredRelease] {
        &[]
    }

    async fn objects_of(&self, crd: &Crd) -> Result<Fact<Objects>, Obstacle> {
        let names: BTreeSet<_> =
            of_kind(self.former, crd).chain(of_kind(self.release, crd)).map(ObjectName::from).collect();
        Ok(if names.is_empty() { Err(Gap::NoCluster) } else { Ok(names.into_iter().collect()) })
    }

    async fn has_service(&self, _: &str, _: &str) -> Fact<bool> {
        Err(Gap::NoCluster)
    }

    async fn kinds(&self, _: &str) -> Fact<BTreeSet<String>> {
        Err(Gap::NoCluster)
    }
}

/// Only a CRD that was read from a cluster tells what is stored. Any version of a release's may have been, at some time.
fn as_installed(entry: &ReleaseCrd) -> Result<LiveCrd, Obstacle> {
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
    let file = entry.origin().and_then(Origin::file_to_convert_by);
    Ok(LiveCrd { json: Some(PackedJson::new(&json)), file, ..LiveCrd::parse(&json).map_err(unreadable)? })
}
