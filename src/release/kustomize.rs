//! Builds kustomizations with the user's `kubectl`, and finds the files that they are made of.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::document::{Document, Place};
use super::program::{self, RenderError};
use super::source::read_file;
use super::text;
use super::tree::{PathError, Tree, as_typed};
use crate::model::validate::pattern::built_in;

const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// The keys under which a kustomization names the configuration of a plugin, which may name files in turn.
const PLUGIN_KEYS: [&str; 3] = ["generators", "transformers", "validators"];
const PATH_KEYS: [&str; 13] = [
    "resources",
    "bases",
    "components",
    "crds",
    "configurations",
    "patchesStrategicMerge",
    "path",
    "paths",
    "files",
    "envs",
    "env",
    "targetFilePath",
    "valuesFile",
];

/// The file that makes `folder` a kustomization.
fn file_in(folder: &Path) -> Option<PathBuf> {
    FILE_NAMES.iter().map(|name| folder.join(name)).find(|file| file.is_file())
}

pub fn is_kustomization(folder: &Path) -> bool {
    file_in(folder).is_some()
}

#[derive(Clone, Copy, PartialEq)]
pub enum FileAccess {
    /// As kubectl has it: a kustomization reads no file above its own folder.
    OwnFolder,
    /// As Flux has it. The caller has seen to it that none of `files` leaves the repository.
    Anywhere,
}

pub async fn build(folder: &Path, access: FileAccess, most: usize) -> Result<Vec<u8>, RenderError> {
    let mut kubectl = Command::new("kubectl");
    kubectl.arg("kustomize").args((access == FileAccess::Anywhere).then_some("--load-restrictor=LoadRestrictionsNone"));
    kubectl.arg("--").arg(folder);
    match program::run(kubectl, None, most).await {
        Err(RenderError::Failed { program, said }) => Err(RenderError::Failed { program, said: without_quotes(&said) }),
        result => result,
    }
}

/// kustomize quotes a generator's literals, a patch, or a plugin's whole configuration. Each may hold a password.
fn without_quotes(said: &str) -> String {
    static QUOTE: LazyLock<Regex> =
        LazyLock::new(|| built_in(r"(with config: )`.*`|(literal sources? |\[patch: |from \[|in object ).*"));
    QUOTE.replace_all(said, "$1$2<value>").into_owned()
}

/// Lays the patches and other `settings` of a kustomization, and these `components`, over manifests.
pub async fn patch(
    manifests: &[u8],
    settings: &Value,
    components: &[PathBuf],
    most: usize,
) -> Result<Vec<u8>, RenderError> {
    let write = || -> io::Result<TempDir> {
        let (folder, mut kustomization) = (TempDir::new()?, settings.clone());
        // kustomize takes no absolute path for a folder.
        let up = "../".repeat(folder.path().canonicalize()?.components().count());
        let components: Value = components.iter().map(|component| format!("{up}{}", component.display())).collect();
        (kustomization["resources"], kustomization["components"]) = (json!(["manifests.yaml"]), components);
        fs::write(folder.path().join("manifests.yaml"), manifests)?;
        fs::write(folder.path().join(FILE_NAMES[0]), kustomization.to_string())?;
        Ok(folder)
    };
    let folder = write().map_err(|error| RenderError::Io("kubectl".to_owned(), error))?;
    build(folder.path(), FileAccess::OwnFolder, most).await
}

/// As `files`, none of which may lie outside `within`.
pub fn files_within(folder: &Path, within: Option<&Tree>) -> Result<Vec<PathBuf>, PathError> {
    let files = files(folder);
    match files.iter().find(|file| within.is_some_and(|tree| !file.starts_with(&tree.root))) {
        Some(file) => Err(PathError::Outside(file.to_string_lossy().into_owned())),
        None => Ok(files),
    }
}

/// The local files that a build of `folder` reads, as real paths. An overlay's own come before those of its bases.
pub fn files(folder: &Path) -> Vec<PathBuf> {
    let mut found = Vec::from_iter(file_in(folder).and_then(|file| real(&file)));
    let mut next = 0;
    let mut unread: Vec<(PathBuf, PathBuf)> = found.iter().map(|file| (file.clone(), folder.to_owned())).collect();
    while let Some((file, folder)) = unread.get(next).cloned() {
        next += 1;
        let mut named = Vec::new();
        let configurations = read_file(&file).ok().and_then(|bytes| text::values(&bytes).ok());
        configurations.iter().flatten().for_each(|configuration| paths_in(configuration, "", &mut named));
        for (path, is_plugin) in named {
            let Some(path) = real(&folder.join(path)) else { continue };
            let (file, base) = match file_in(&path).and_then(|file| real(&file)) {
                Some(file) => (file, Some(path)),
                None => (path, is_plugin.then(|| folder.clone())),
            };
            if file.is_file() && !found.contains(&file) {
                unread.extend(base.map(|base| (file.clone(), base)));
                found.push(file);
            }
        }
    }
    found
}

fn real(path: &Path) -> Option<PathBuf> {
    path.canonicalize().ok()
}

/// Each path below `key`, and whether it is that of a plugin's configuration.
fn paths_in(value: &Value, key: &str, found: &mut Vec<(String, bool)>) {
    match value {
        Value::Object(fields) => fields.iter().for_each(|(key, field)| paths_in(field, key, found)),
        Value::Array(items) => items.iter().for_each(|item| paths_in(item, key, found)),
        Value::String(text) if PLUGIN_KEYS.contains(&key) => {
            found.push((text.clone(), true));
            let inline = text::values(text.as_bytes()).unwrap_or_default();
            inline.iter().filter(|inline| inline.is_object()).for_each(|inline| paths_in(inline, "", found));
        }
        // A generator's file may be written `key=path`.
        Value::String(text) if PATH_KEYS.contains(&key) => {
            let path = text.split_once('=').filter(|_| key == "files").map_or(text.as_str(), |(_, path)| path);
            found.push((path.to_owned(), false));
        }
        _ => {}
    }
}

/// Moves each built document to the place where it is written. A line of the built text would help nobody.
pub fn trace_to_files(documents: &mut [Document], files: &[PathBuf]) {
    let mut written: BTreeMap<(String, String), Vec<Document>> = BTreeMap::new();
    for file in files {
        let parse = |bytes: Vec<u8>| text::parse(&bytes, &as_typed(file).to_string_lossy());
        for document in read_file(file).and_then(parse).unwrap_or_default() {
            written.entry((document.kind.clone(), document.name.clone())).or_default().push(document);
        }
    }
    let Some(kustomization) = files.first() else { return };
    for document in documents {
        let same = written.get(&(document.kind.clone(), document.name.clone())).into_iter().flatten();
        // A patch has the same name, and comes before the whole object.
        let source = same.max_by_key(|source| source.namespace == document.namespace);
        let elsewhere = || Place::of_file(&as_typed(kustomization).to_string_lossy());
        document.place = source.map_or_else(elsewhere, |source| source.place.clone());
    }
}
