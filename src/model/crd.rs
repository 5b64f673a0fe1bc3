//! A CRD, reduced to what a migration needs. Schemas are apart, so that a thousand CRDs stay small.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::owners::{FieldManager, Operation};
use super::schema::Schema;
use super::trim::{ListWriter, UnverifiedTrim};
use crate::api::{CrdRevision, EDIT_ANNOTATION, Reason, Report, SKIP_ANNOTATION};

/// The condition that Kubernetes' own migrator keeps on a CRD.
const OTHER_MIGRATOR: &str = "StorageMigrating";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Crd {
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub labels: BTreeMap<String, String>,
    pub opted_out: bool,
    /// Whether a `prepare` or `rescue` has edited it, and has not finished.
    pub is_being_edited: bool,
    /// Whether the annotation that tells of such an edit is damaged.
    pub has_unreadable_edit: bool,
    /// The versions that an unfinished `rescue` has brought back.
    pub rescued: BTreeSet<String>,
    pub group: String,
    pub names: Names,
    pub is_namespaced: bool,
    pub versions: Vec<Version>,
    pub storage_version: String,
    pub stored_versions: Vec<String>,
    pub stored_versions_writer: ListWriter,
    /// Where the conversion webhook is, if there is one.
    pub webhook: Option<String>,
    /// When `spec.versions` last changed, as far as its owners tell.
    pub versions_changed: Option<Timestamp>,
    /// Equal for two reads that store objects alike: a digest of versions and conversion, `caBundle` aside.
    pub encoding: u64,
    pub conditions: Vec<Condition>,
}

/// An entry of a CRD's `status.conditions`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_transition_time: Option<String>,
    /// Kept, as a write of our own condition sends all the others back.
    #[serde(flatten)]
    pub other_fields: serde_json::Map<String, Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Names {
    pub plural: String,
    pub singular: String,
    pub kind: String,
    pub short_names: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Version {
    pub name: String,
    pub served: bool,
    pub has_status: bool,
    pub is_deprecated: bool,
}

impl Crd {
    pub fn parse(json: &[u8]) -> serde_json::Result<Self> {
        serde_json::from_slice(json).map(|wire: Wire| wire.summary())
    }

    pub fn version(&self, name: &str) -> Option<&Version> {
        self.versions.iter().find(|version| version.name == name)
    }

    pub fn serves(&self, version: &str) -> bool {
        self.version(version).is_some_and(|version| version.served)
    }

    pub fn deprecated_versions(&self) -> Vec<String> {
        self.versions.iter().filter(|version| version.is_deprecated).map(|version| version.name.clone()).collect()
    }

    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.kind == kind)
    }

    pub fn version_names(&self) -> Vec<String> {
        self.versions.iter().map(|version| version.name.clone()).collect()
    }

    /// The served versions, the storage version first.
    pub fn served(&self) -> impl Iterator<Item = &Version> {
        let others = self.versions.iter().filter(|version| version.name != self.storage_version);
        self.version(&self.storage_version).into_iter().chain(others).filter(|version| version.served)
    }

    pub fn old_stored_versions(&self) -> impl Iterator<Item = &String> {
        self.stored_versions.iter().filter(|version| **version != self.storage_version)
    }

    pub fn needs_trim(&self) -> bool {
        self.old_stored_versions().next().is_some()
    }

    /// Whether objects may be stored at an old version.
    pub fn needs_migration(&self) -> bool {
        self.needs_trim() || self.unverified_trim().is_some()
    }

    /// The reason of a migration that has yet to begin.
    pub fn pending_reason(&self) -> Reason {
        match self.unverified_trim() {
            None | Some(UnverifiedTrim::OtherMigratorFailed) => Reason::NeedsMigration,
            Some(_) if self.needs_trim() => Reason::NeedsMigration,
            Some(_) => Reason::TrimUnverified,
        }
    }

    /// Whether objects may be stored at this version of the CRD.
    pub fn may_store(&self, version: &str) -> bool {
        self.stored_versions.iter().any(|stored| stored == version) || self.unverified_trim().is_some()
    }

    pub fn other_migrator_is_running(&self) -> bool {
        self.condition(OTHER_MIGRATOR).is_some_and(|condition| condition.status == "True")
    }

    /// When Kubernetes' own migrator failed, if its last run did.
    pub(super) fn other_migrator_failure(&self) -> Option<&str> {
        let condition = self.condition(OTHER_MIGRATOR)?;
        let has_failed = condition.status == "False" && condition.reason == "MigrationFailed";
        has_failed.then(|| condition.last_transition_time.as_deref().unwrap_or_default())
    }

    /// Why the API server has never served this CRD, if it refuses to.
    pub fn refusal_to_serve(&self) -> Option<&str> {
        if self.condition("Established").is_some_and(|condition| condition.status == "True") {
            return None;
        }
        self.condition("NamesAccepted").filter(|names| names.status == "False").map(|names| names.message.as_str())
    }

    pub fn revision(&self) -> CrdRevision {
        CrdRevision { uid: self.uid.clone(), generation: self.generation }
    }

    /// A report that says no more than the CRD itself does.
    pub fn report(&self) -> Report {
        let mut report = Report {
            name: self.name.clone(),
            storage_version: Some(self.storage_version.clone()),
            stored_versions: self.stored_versions.clone(),
            ..Report::default()
        };
        if self.other_migrator_is_running() {
            report.warn(
                Reason::OtherMigratorRunning,
                "Kubernetes' own migrator is running on this CRD. It does not check for loss, and it trims storedVersions even \
                 if it fails. Look again when it has ended",
            );
        }
        report
    }
}

/// A CRD with its schemas.
#[derive(Clone, Debug)]
pub struct Definition {
    pub crd: Crd,
    schemas: BTreeMap<String, Schema>,
    unchecked: Schema,
}

impl Definition {
    pub fn parse(json: &[u8]) -> serde_json::Result<Self> {
        let wire: Wire = serde_json::from_slice(json)?;
        let mut schemas = BTreeMap::new();
        // A CRD from apiextensions v1beta1 may have pruning switched off.
        for version in wire.spec.versions.iter().filter(|_| !wire.spec.preserve_unknown_fields) {
            if let Some(raw) = version.schema.as_ref().and_then(|holder| holder.root) {
                schemas.insert(version.name.clone(), Schema::of_resource(raw)?);
            }
        }
        Ok(Self { crd: wire.summary(), schemas, unchecked: Schema::anything() })
    }

    pub fn schema(&self, version: &str) -> &Schema {
        self.schemas.get(version).unwrap_or(&self.unchecked)
    }

    pub fn storage_schema(&self) -> &Schema {
        self.schema(&self.crd.storage_version)
    }
}

#[derive(Deserialize)]
struct Wire<'a> {
    metadata: WireMetadata<'a>,
    #[serde(borrow)]
    spec: WireSpec<'a>,
    status: Option<WireStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireMetadata<'a> {
    name: String,
    uid: String,
    resource_version: String,
    generation: i64,
    labels: Option<BTreeMap<String, String>>,
    #[serde(borrow)]
    annotations: Option<BTreeMap<String, &'a RawValue>>,
    managed_fields: Vec<FieldManager>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireSpec<'a> {
    group: String,
    names: Names,
    #[serde(default)]
    scope: String,
    #[serde(borrow)]
    versions: Vec<WireVersion<'a>>,
    #[serde(default)]
    conversion: Value,
    #[serde(default)]
    preserve_unknown_fields: bool,
}

#[derive(Deserialize)]
struct WireVersion<'a> {
    name: String,
    #[serde(default)]
    served: bool,
    #[serde(default)]
    storage: bool,
    #[serde(default)]
    deprecated: bool,
    #[serde(borrow)]
    schema: Option<WireSchema<'a>>,
    #[serde(default)]
    subresources: Value,
}

#[derive(Deserialize)]
struct WireSchema<'a> {
    #[serde(borrow, rename = "openAPIV3Schema")]
    root: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireStatus {
    conditions: Option<Vec<Condition>>,
    stored_versions: Option<Vec<String>>,
}

impl Wire<'_> {
    fn summary(self) -> Crd {
        let Self { metadata, mut spec, status } = self;
        let status = status.unwrap_or_default();
        if let Some(Value::Object(client)) = spec.conversion.pointer_mut("/webhook/clientConfig") {
            client.remove("caBundle");
        }
        let mut encoding = DefaultHasher::new();
        (&spec.conversion, spec.preserve_unknown_fields).hash(&mut encoding);
        for version in &spec.versions {
            let schema = version.schema.as_ref().and_then(|holder| holder.root).map(RawValue::get);
            (&version.name, version.served, version.storage, &version.subresources, schema).hash(&mut encoding);
        }
        let skip = metadata.annotations.as_ref().and_then(|all| all.get(SKIP_ANNOTATION));
        let edit = metadata.annotations.as_ref().and_then(|all| all.get(EDIT_ANNOTATION));
        let rescued = edit.map(|edit| rescued_versions(edit));
        let has_unreadable_edit = rescued == Some(None);
        let mut rescued = rescued.flatten().unwrap_or_default();
        rescued.retain(|name| spec.versions.iter().any(|version| version.name == *name));
        Crd {
            rescued,
            has_unreadable_edit,
            stored_versions_writer: ListWriter::of(&metadata.managed_fields),
            opted_out: skip.is_some_and(|value| value.get().eq_ignore_ascii_case(r#""true""#)),
            is_being_edited: edit.is_some(),
            versions_changed: metadata
                .managed_fields
                .iter()
                .filter(|owner| owner.owns_spec("versions"))
                .filter_map(|owner| owner.time)
                .max(),
            name: metadata.name,
            uid: metadata.uid,
            resource_version: metadata.resource_version,
            generation: metadata.generation,
            labels: metadata.labels.unwrap_or_default(),
            group: spec.group,
            names: spec.names,
            is_namespaced: spec.scope == "Namespaced",
            storage_version: spec
                .versions
                .iter()
                .find(|version| version.storage)
                .map(|version| version.name.clone())
                .unwrap_or_default(),
            versions: spec
                .versions
                .into_iter()
                .map(|version| Version {
                    has_status: version.subresources["status"].is_object(),
                    name: version.name,
                    served: version.served,
                    is_deprecated: version.deprecated,
                })
                .collect(),
            stored_versions: status.stored_versions.unwrap_or_default(),
            conditions: status.conditions.unwrap_or_default(),
            webhook: (spec.conversion["strategy"] == "Webhook")
                .then(|| endpoint(&spec.conversion["webhook"]["clientConfig"])),
            encoding: encoding.finish(),
        }
    }
}

/// `None` if any part of the annotation is not as a `prepare` or `rescue` writes it.
fn rescued_versions(annotation: &RawValue) -> Option<BTreeSet<String>> {
    let text: String = serde_json::from_str(annotation.get()).ok()?;
    let edit: serde_json::Map<String, Value> = serde_json::from_str(&text).ok()?;
    let is_move = |step: &Value| step["from"].is_string() && step["to"].is_string() && step["wasServed"].is_boolean();
    let is_installer = |who: &Value| who["manager"].is_string() && Operation::deserialize(&who["operation"]).is_ok();
    if !edit.get("moved").is_none_or(is_move) || !edit.get("installer").is_none_or(is_installer) {
        return None;
    }
    edit.get("rescued").map_or(Some(BTreeSet::new()), |versions| BTreeSet::deserialize(versions).ok())
}

fn endpoint(client: &Value) -> String {
    let service = |part: &str| client["service"][part].as_str().unwrap_or_default();
    client["url"]
        .as_str()
        .map_or_else(|| format!("Service {}/{}", service("namespace"), service("name")), str::to_owned)
}

/// A CRD, and how far back its encoding is known to be the same.
#[derive(Clone, Debug)]
pub struct History {
    pub crd: std::sync::Arc<Crd>,
    /// Every generation from this one on was seen, and none changed the encoding.
    steady_since: i64,
    /// The latest generation that was seen to remove a version, or that followed some which nobody saw.
    pub lost_version_at: Option<i64>,
}

impl History {
    pub fn record(earlier: Option<&Self>, crd: Crd) -> Self {
        let earlier = earlier.filter(|earlier| earlier.crd.uid == crd.uid);
        // A generation that nobody saw may have flipped the storage version, and the next one flipped it back.
        let steady = earlier
            .filter(|earlier| earlier.crd.encoding == crd.encoding && crd.generation <= earlier.crd.generation + 1);
        let lost = earlier.is_some_and(|earlier| {
            crd.generation > earlier.crd.generation + 1
                || earlier.crd.versions.iter().any(|version| crd.version(&version.name).is_none())
        });
        Self {
            steady_since: steady.map_or(crd.generation, |earlier| earlier.steady_since),
            lost_version_at: if lost {
                Some(crd.generation)
            } else {
                earlier.and_then(|earlier| earlier.lost_version_at)
            },
            crd: crd.into(),
        }
    }

    /// Whether no change of encoding is known, or could have been missed, since `revision`.
    pub fn is_steady_since(&self, revision: &CrdRevision) -> bool {
        self.crd.uid == revision.uid && self.steady_since <= revision.generation
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn crd(generation: i64, storage: &str, ca: &str) -> Crd {
        let versions = ["v1", "v2"].map(|name| json!({"name": name, "served": true, "storage": name == storage}));
        let conversion =
            json!({"strategy": "Webhook", "webhook": {"clientConfig": {"url": "https://127.0.0.1", "caBundle": ca}}});
        let crd = json!({"metadata": {"name": "a.b", "uid": "u", "generation": generation},
                         "spec": {"group": "b", "names": {}, "versions": versions, "conversion": conversion}});
        Crd::parse(crd.to_string().as_bytes()).unwrap()
    }

    fn is_steady(seen: Vec<Crd>) -> bool {
        let first = seen[0].revision();
        seen.into_iter()
            .fold(None, |history, crd| Some(History::record(history.as_ref(), crd)))
            .unwrap()
            .is_steady_since(&first)
    }

    #[test]
    fn a_new_ca_bundle_leaves_the_encoding_steady() {
        assert!(is_steady(vec![crd(1, "v2", "a"), crd(2, "v2", "b"), crd(3, "v2", "c")]));
    }

    #[test]
    fn a_flip_and_flip_back_does_not_whether_seen_or_missed() {
        assert!(!is_steady(vec![crd(1, "v2", "a"), crd(2, "v1", "a"), crd(3, "v2", "a")]));
        assert!(!is_steady(vec![crd(1, "v2", "a"), crd(3, "v2", "a")]));
    }

    #[test]
    fn a_version_may_have_come_and_gone_in_generations_that_nobody_saw() {
        let first = History::record(None, crd(1, "v2", "a"));
        let lost_at = |generation| History::record(Some(&first), crd(generation, "v2", "a")).lost_version_at;
        assert_eq!([lost_at(2), lost_at(3)], [None, Some(3)]);
    }

    #[test]
    fn an_edit_that_cannot_be_read_is_not_taken_for_none() {
        for (text, is_unreadable) in [
            ("{}", false),
            (r#"{"installer":{"manager":"helm","operation":"Update"},"rescued":["v0"]}"#, false),
            (r#"{"moved":{"from":"v2","to":"v1","wasServed":true}}"#, false),
            ("", true),
            (r#"{"rescued":["v0"#, true),
            ("[]", true),
            (r#"{"rescued":"v0"}"#, true),
            (r#"{"moved":{"from":"v2"}}"#, true),
        ] {
            let crd = json!({"metadata": {"annotations": {EDIT_ANNOTATION: text}},
                             "spec": {"group": "b", "names": {}, "versions": []}});
            assert_eq!(Crd::parse(crd.to_string().as_bytes()).unwrap().has_unreadable_edit, is_unreadable, "{text}");
        }
    }

    #[test]
    fn nor_does_a_crd_made_anew() {
        assert!(!is_steady(vec![crd(1, "v2", "a"), Crd { uid: "other".into(), ..crd(1, "v2", "a") }]));
    }
}
