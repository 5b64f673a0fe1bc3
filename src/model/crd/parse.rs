//! Reads a CRD's JSON. Schemas are parsed only for a [`Definition`].

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::edit::EditState;
use super::overrides::Overrides;
use super::trim::ListWriter;
use super::{Condition, Crd, Definition, Names, Version, provenance};
use crate::api::{EDIT_ANNOTATION, SKIP_ANNOTATION};
use crate::model::object::owners::FieldManager;
use crate::model::schema::Schema;

impl Crd {
    pub fn parse(json: &[u8]) -> serde_json::Result<Self> {
        serde_json::from_slice(json).map(|wire: Wire| wire.summary())
    }
}

impl Definition {
    pub fn parse(json: &[u8]) -> serde_json::Result<Self> {
        let wire: Wire = serde_json::from_slice(json)?;
        let mut schemas = BTreeMap::new();
        for version in &wire.spec.versions {
            let Some(raw) = version.schema.as_ref().and_then(|holder| holder.root) else { continue };
            let schema = match Schema::of_resource(raw) {
                // A CRD from apiextensions v1beta1 may have pruning switched off, and then a schema of any shape.
                schema if wire.spec.preserve_unknown_fields => {
                    schema.map_or_else(|_| Schema::anything(), Schema::never_pruning)
                }
                schema => schema?,
            };
            schemas.insert(version.name.clone(), schema.into());
        }
        Ok(Self { crd: wire.summary(), schemas, unchecked: Schema::anything().into() })
    }

    pub fn from_value(crd: &Value) -> serde_json::Result<Self> {
        Self::parse(crd.to_string().as_bytes())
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
    deletion_timestamp: Option<String>,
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
    #[serde(default, deserialize_with = "null_as_default")]
    preserve_unknown_fields: bool,
}

#[derive(Deserialize)]
struct WireVersion<'a> {
    name: String,
    #[serde(default)]
    served: bool,
    #[serde(default)]
    storage: bool,
    #[serde(default, deserialize_with = "null_as_default")]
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
        let annotation = |key: &str| {
            let raw = metadata.annotations.as_ref()?.get(key)?;
            Some(serde_json::from_str::<String>(raw.get()).unwrap_or_default())
        };
        let edit = EditState::parse(annotation(EDIT_ANNOTATION).as_deref());
        let installer = provenance::version_writers(&metadata.managed_fields, &edit).into_iter().next();
        let version_owners = metadata.managed_fields.iter().filter(|owner| owner.owns_spec("versions"));
        let versions_changed = version_owners.filter_map(|owner| owner.time).max();
        let storage = spec.versions.iter().find(|version| version.storage);
        let version = |WireVersion { name, served, deprecated, subresources, .. }| Version {
            name,
            served,
            has_status: subresources["status"].is_object(),
            is_deprecated: deprecated,
        };
        Crd {
            edit,
            installer: installer.map(|installer| installer.manager),
            stored_versions_writer: ListWriter::of(&metadata.managed_fields),
            opted_out: annotation(SKIP_ANNOTATION).is_some_and(|value| value.eq_ignore_ascii_case("true")),
            overrides: Overrides::from_annotations(annotation),
            is_terminating: metadata.deletion_timestamp.is_some(),
            versions_changed,
            name: metadata.name,
            uid: metadata.uid,
            resource_version: metadata.resource_version,
            generation: metadata.generation,
            labels: metadata.labels.unwrap_or_default(),
            group: spec.group,
            names: spec.names,
            is_namespaced: spec.scope == "Namespaced",
            storage_version: storage.map(|version| version.name.clone()).unwrap_or_default(),
            versions: spec.versions.into_iter().map(version).collect(),
            stored_versions: status.stored_versions.unwrap_or_default(),
            conditions: status.conditions.unwrap_or_default(),
            webhook: (spec.conversion["strategy"] == "Webhook")
                .then(|| endpoint(&spec.conversion["webhook"]["clientConfig"])),
            webhook_service: service(&spec.conversion),
            encoding: encoding.finish(),
        }
    }
}

fn service(conversion: &Value) -> Option<(String, String)> {
    let part = |name: &str| conversion["webhook"]["clientConfig"]["service"][name].as_str().map(str::to_owned);
    part("namespace").zip(part("name")).filter(|_| conversion["strategy"] == "Webhook")
}

/// In a manifest, a key with nothing after it is null, which the API server reads as absent.
pub(super) fn null_as_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    source: D,
) -> Result<T, D::Error> {
    Option::deserialize(source).map(Option::unwrap_or_default)
}

fn endpoint(client: &Value) -> String {
    let service = |part: &str| client["service"][part].as_str().unwrap_or_default();
    client["url"]
        .as_str()
        .map_or_else(|| format!("Service {}/{}", service("namespace"), service("name")), str::to_owned)
}
