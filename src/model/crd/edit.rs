//! The few changes that we ever make to a CRD's spec, each the smallest that works.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::model::install::installer::Installer;

/// What an unfinished command has changed. It is written in the same request as the change, and read by the next run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EditRecord {
    /// The field manager that gets ownership of `spec.versions` back when the command finishes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub installer: Option<Installer>,
    /// Where storage was before a move that may have to be undone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub moved: Option<StorageMove>,
    /// Versions that were added back only to be read.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub rescued: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StorageMove {
    pub from: String,
    pub to: String,
    pub was_served: bool,
}

/// What a CRD's edit annotation says.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum EditState {
    #[default]
    None,
    Unfinished(EditRecord),
    /// The annotation is there, but is not as `prepare` or `rescue` writes it.
    Unreadable,
}

impl EditState {
    pub fn parse(annotation: Option<&str>) -> Self {
        let Some(text) = annotation else { return Self::None };
        // serde would also read a list as a struct.
        let fields = serde_json::from_str::<Map<String, Value>>(text);
        fields.and_then(|fields| serde_json::from_value(fields.into())).map_or(Self::Unreadable, Self::Unfinished)
    }
}

impl EditRecord {
    /// Notes an edit that a later run may have to undo or finish.
    pub fn note(&mut self, edit: &Edit) {
        match edit {
            Edit::MoveStorage(step) => self.moved = Some(step.clone()),
            Edit::MoveBack(_) => self.moved = None,
            Edit::RestoreVersion(entry) => self.rescued.extend(entry["name"].as_str().map(str::to_owned)),
            Edit::RemoveVersions(names) => self.rescued.retain(|name| !names.contains(name)),
            Edit::AddVersion(_) | Edit::RemoveWebhook | Edit::StartPruning(_) => {}
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Edit {
    MoveStorage(StorageMove),
    MoveBack(StorageMove),
    /// Adds this entry to `spec.versions`. If the entry has `storage: true`, it becomes the storage version.
    AddVersion(Value),
    /// Like `AddVersion`, for a removed version that is added back only until its objects are migrated.
    RestoreVersion(Value),
    RemoveVersions(BTreeSet<String>),
    RemoveWebhook,
    /// Turns `preserveUnknownFields` off, and gives these versions a schema that keeps every field.
    StartPruning(BTreeSet<String>),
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
            Self::MoveStorage(StorageMove { from, to, was_served })
            | Self::MoveBack(StorageMove { from, to, was_served }) => {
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
                let no_longer_storage = if version["storage"] == true { versions } else { &[] };
                let others = no_longer_storage.iter().flat_map(|name| set(name, "storage", false));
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
            Self::StartPruning(opened) => {
                let known = opened.iter().filter_map(|name| Some((at(name)?, name)));
                let replace = |(index, name): (usize, &String)| {
                    let path = format!("/spec/versions/{index}");
                    [
                        json!({"op": "test", "path": format!("{path}/name"), "value": name}),
                        json!({"op": "add", "path": format!("{path}/schema"), "value": open_version(name, false)["schema"]}),
                    ]
                };
                let switch = json!({"op": "add", "path": "/spec/preserveUnknownFields", "value": false});
                known.flat_map(replace).chain([switch]).collect()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
            assert_eq!(EditState::parse(Some(text)) == EditState::Unreadable, is_unreadable, "{text}");
        }
    }

    #[test]
    fn the_record_of_this_release_stays_readable() {
        let stored = r#"{"installer":{"manager":"helm","operation":"Update"},"moved":{"from":"v2","to":"v1","wasServed":true},"rescued":["v0"]}"#;
        let EditState::Unfinished(record) = EditState::parse(Some(stored)) else { panic!("it is not read") };
        assert_eq!(serde_json::to_string(&record).unwrap(), stored);
    }
}
