//! Widgets that stand to lose a value, and a user whose state folder outlasts one command.

use std::fs;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use e2e::*;

pub const PRECIOUS: &str = "precious-7f3a9c";

pub fn string() -> Value {
    json!({"type": "string"})
}

pub fn cloud_id(index: usize) -> String {
    format!("{PRECIOUS}-{index}")
}

/// Widgets with `status.cloudId`, which only the old version has. That is still the storage version.
pub fn with_cloud_ids(plane: &Plane, count: usize) -> Widgets {
    let widgets = Widgets::install_with(plane, |crd| {
        crd.schema(OLD)["properties"]["status"]["properties"]["cloudId"] = string();
        crd.field(OLD, "legacy", string())
    });
    widgets.create(count);
    parallel(count, |index| widgets.set_status(OLD, index, json!({"phase": "Ready", "cloudId": cloud_id(index)})));
    widgets
}

/// Widgets with `spec.legacy`, in a CRD that now stores a version without it.
pub fn with_legacy(plane: &Plane, count: usize) -> Widgets {
    let widgets = Widgets::install_with(plane, |crd| crd.field(OLD, "legacy", string()));
    widgets.create_with(count, |index| json!({"size": index, "note": "n", "legacy": PRECIOUS}));
    widgets.store(NEW);
    widgets
}

pub fn stored(widgets: &Widgets, index: usize) -> Value {
    widgets.record(index).json()
}

pub struct User {
    pub kubeconfig: Kubeconfig,
    pub state: Scratch,
}

impl User {
    pub fn of(plane: &Plane) -> Self {
        Self { kubeconfig: plane.kubeconfig().clone(), state: Scratch::new() }
    }

    pub fn command(&self, words: &str) -> Cmd {
        self.kubeconfig.migrator(words).env("XDG_STATE_HOME", self.state.path())
    }

    pub fn migrate(&self, widgets: &Widgets, flags: &str) -> Output {
        self.command(&widgets.migrate_words(flags)).run().never_says(PRECIOUS)
    }

    pub fn restore(&self, widgets: &Widgets, flags: &str) -> Output {
        self.command(&format!("restore {} {flags}", widgets.name)).run().never_says(PRECIOUS)
    }

    /// Every file of saved values.
    pub fn files(&self) -> Vec<PathBuf> {
        let inside = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
        inside(self.state.join("storage-migrator")).flat_map(inside).collect()
    }

    pub fn saved(&self) -> String {
        self.files().iter().map(|file| fs::read_to_string(file).unwrap()).collect()
    }
}

/// The text of each Secret with saved values in a namespace.
pub fn secrets(plane: &Plane, namespace: &str) -> Vec<String> {
    let path = format!("/api/v1/namespaces/{namespace}/secrets?labelSelector=storage-migrator.io/saved-values");
    let decode = |secret: &Value| BASE64_STANDARD.decode(text(&secret["data"]["values.jsonl"])).unwrap();
    plane.api().list(&path).iter().map(|secret| String::from_utf8(decode(secret)).unwrap()).collect()
}

pub fn new_namespace(plane: &Plane) -> String {
    let name = unique("saved");
    plane.api().ensure_namespace(&name);
    name
}

/// `name outcome` of each value in the JSON of a `restore`, sorted.
pub fn outcomes(output: &Output) -> Vec<String> {
    let line = |value: &Value| format!("{} {}", text(&value["name"]), text(&value["outcome"]));
    let mut lines: Vec<_> = items(&output.resource()["values"]).iter().map(line).collect();
    lines.sort();
    lines
}
