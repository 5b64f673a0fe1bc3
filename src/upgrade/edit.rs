//! The few changes that we ever make to a CRD's spec, each the smallest that works.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::installer::Installer;
use super::release::V1;
use crate::api::{EDIT_ANNOTATION, PRODUCT};
use crate::model::crd::Crd;
use crate::model::owners::{self, FieldManager};

/// What an unfinished command has changed. It is written in the same request as the change, and read by the next run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Record {
    /// Who gets `spec.versions` back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub installer: Option<Installer>,
    /// Where storage was before a move that may have to be undone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub moved: Option<Move>,
    /// Versions that were added back only to be read.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub rescued: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Move {
    pub from: String,
    pub to: String,
    pub was_served: bool,
}

impl Move {
    /// Whether the CRD is still as this move left it.
    pub fn can_be_undone(&self, crd: &Crd) -> bool {
        crd.storage_version == self.to && crd.stored_versions.contains(&self.from)
    }
}

impl Record {
    pub fn of(live: &Value) -> Option<Self> {
        serde_json::from_str(live["metadata"]["annotations"][EDIT_ANNOTATION].as_str()?).ok()
    }

    /// Notes an edit that a later run may have to undo or finish.
    pub fn note(&mut self, edit: &Edit) {
        match edit {
            Edit::MoveStorage(step) => self.moved = Some(step.clone()),
            Edit::MoveBack(_) => self.moved = None,
            Edit::RestoreVersion(entry) => self.rescued.extend(entry["name"].as_str().map(str::to_owned)),
            Edit::RemoveVersions(names) => self.rescued.retain(|name| !names.contains(name)),
            Edit::AddVersion(_) | Edit::RemoveWebhook => {}
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Edit {
    MoveStorage(Move),
    MoveBack(Move),
    /// An entry of `spec.versions`. If it says that it is the storage version, it becomes so.
    AddVersion(Value),
    /// The same, for a lost version that comes back only until its objects are migrated.
    RestoreVersion(Value),
    RemoveVersions(BTreeSet<String>),
    RemoveWebhook,
}

/// Makes a schema keep the fields that it does not know, so that a read shows all that is stored.
pub fn open_up(schema: &mut Value, is_resource: bool) {
    let Some(schema) = schema.as_object_mut() else { return };
    let is_resource = is_resource || schema.get("x-kubernetes-embedded-resource") == Some(&Value::Bool(true));
    if schema.get("type").is_some_and(|kind| kind == "object") && !schema.contains_key("additionalProperties") {
        schema.insert("x-kubernetes-preserve-unknown-fields".to_owned(), true.into());
    }
    for (keyword, below) in schema {
        match (keyword.as_str(), below) {
            ("properties", Value::Object(fields)) => {
                let own = fields.iter_mut().filter(|(name, _)| !(is_resource && *name == "metadata"));
                own.for_each(|(_, field)| open_up(field, false));
            }
            ("items" | "additionalProperties", below) => open_up(below, false),
            _ => {}
        }
    }
}

/// A version that keeps whatever is stored at it.
pub fn open_version(name: &str, served: bool) -> Value {
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    json!({"name": name, "served": served, "storage": false, "schema": {"openAPIV3Schema": schema}})
}

impl Edit {
    /// As a JSON patch on a CRD with these versions.
    pub fn operations(&self, versions: &[String]) -> Vec<Value> {
        let at = |name: &str| versions.iter().position(|known| known == name);
        let set = |name: &str, field: &str, value: bool| {
            let Some(index) = at(name) else { return Vec::new() };
            vec![
                json!({"op": "test", "path": format!("/spec/versions/{index}/name"), "value": name}),
                json!({"op": "replace", "path": format!("/spec/versions/{index}/{field}"), "value": value}),
            ]
        };
        match self {
            Self::MoveStorage(Move { from, to, was_served }) | Self::MoveBack(Move { from, to, was_served }) => {
                let forward = matches!(self, Self::MoveStorage(_));
                let serve = if *was_served { Vec::new() } else { set(to, "served", forward) };
                [set(from, "storage", !forward), set(to, "storage", forward), serve].concat()
            }
            Self::AddVersion(version) | Self::RestoreVersion(version)
                if let Some(index) = version["name"].as_str().and_then(at) =>
            {
                vec![json!({"op": "replace", "path": format!("/spec/versions/{index}"), "value": version})]
            }
            Self::AddVersion(version) | Self::RestoreVersion(version) => {
                let others =
                    versions.iter().filter(|_| version["storage"] == true).flat_map(|name| set(name, "storage", false));
                others.chain([json!({"op": "add", "path": "/spec/versions/-", "value": version})]).collect()
            }
            Self::RemoveVersions(names) => {
                let indexes = (0..versions.len()).rev().filter(|index| names.contains(&versions[*index]));
                let remove = |index: usize| {
                    let path = format!("/spec/versions/{index}");
                    [
                        json!({"op": "test", "path": format!("{path}/name"), "value": versions[index]}),
                        json!({"op": "remove", "path": path}),
                    ]
                };
                indexes.flat_map(remove).collect()
            }
            Self::RemoveWebhook => {
                vec![json!({"op": "replace", "path": "/spec/conversion", "value": {"strategy": "None"}})]
            }
        }
    }
}

/// `owners` without us: what we own of the spec, and the `contested` fields of others, are the installer's.
pub fn hand_back(
    mut owners: Vec<FieldManager>,
    installer: Option<&Installer>,
    contested: &BTreeSet<String>,
    now: Option<Timestamp>,
) -> Vec<FieldManager> {
    let mut fields = Map::new();
    for mut ours in owners.extract_if(.., |owner| owner.manager == PRODUCT) {
        ours.fields.retain(|key, _| key == "f:spec");
        owners::unite(&mut fields, ours.fields);
    }
    let Some(installer) = installer else { return owners };
    let is_installer = |owner: &FieldManager| {
        owner.manager == installer.manager && owner.operation == installer.operation && owner.subresource.is_none()
    };
    for other in owners.iter_mut().filter(|owner| !is_installer(owner)) {
        owners::unite(&mut fields, take(&mut other.fields, "", contested));
    }
    if !fields.is_empty() {
        let index = owners.iter().position(is_installer).unwrap_or_else(|| {
            let Installer { manager, operation } = installer.clone();
            owners.push(FieldManager {
                manager,
                operation,
                api_version: V1.to_owned(),
                fields_type: "FieldsV1".to_owned(),
                ..FieldManager::default()
            });
            owners.len() - 1
        });
        // The time dates the change of the storage version for every later fence.
        owners[index].time = now;
        owners::unite(&mut owners[index].fields, fields);
    }
    owners
}

fn take(fields: &mut Map<String, Value>, at: &str, wanted: &BTreeSet<String>) -> Map<String, Value> {
    let mut taken = Map::new();
    fields.retain(|key, below| {
        let (Some(name), Some(inner)) = (key.strip_prefix("f:"), below.as_object_mut()) else { return true };
        let at = format!("{at}.{name}");
        let moved = if wanted.contains(&at) {
            Some(std::mem::take(inner))
        } else {
            Some(take(inner, &at, wanted)).filter(|moved| !moved.is_empty())
        };
        let stays = moved.is_none() || !inner.is_empty();
        taken.extend(moved.map(|moved| (key.clone(), Value::Object(moved))));
        stays
    });
    taken
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::owners::Operation;

    #[test]
    fn the_installer_gets_what_we_took_and_what_it_would_conflict_on() {
        let owner = |manager: &str, fields: Value| FieldManager {
            manager: manager.into(),
            fields: serde_json::from_value(fields).unwrap(),
            ..FieldManager::default()
        };
        let owners = vec![
            owner(PRODUCT, json!({"f:metadata": {"f:annotations": {}}, "f:spec": {"f:versions": {}}})),
            owner("rival", json!({"f:metadata": {"f:labels": {"f:a.io/version": {}}}, "f:spec": {"f:group": {}}})),
        ];
        let installer = Installer { manager: "flux".into(), operation: Operation::Apply };
        let after =
            hand_back(owners, Some(&installer), &BTreeSet::from([".metadata.labels.a.io/version".into()]), None);
        let fields: Vec<_> = after.iter().map(|owner| json!([owner.manager, owner.fields])).collect();
        let flux = json!(["flux", {"f:metadata": {"f:labels": {"f:a.io/version": {}}}, "f:spec": {"f:versions": {}}}]);
        assert_eq!(fields, [json!(["rival", {"f:spec": {"f:group": {}}}]), flux]);
    }

    #[test]
    fn the_record_of_this_release_stays_readable() {
        let stored = r#"{"installer":{"manager":"helm","operation":"Update"},"moved":{"from":"v2","to":"v1","wasServed":true},"rescued":["v0"]}"#;
        let record = Record::of(&json!({"metadata": {"annotations": {EDIT_ANNOTATION: stored}}})).unwrap();
        assert_eq!(serde_json::to_string(&record).unwrap(), stored);
    }
}
