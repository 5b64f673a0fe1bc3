//! What kustomize has to do with the files that are to be converted. It is gathered before any of them is changed.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::outcome::{Located, Problem};
use super::references::TargetVersions;
use crate::release;

#[derive(Default)]
pub struct Kustomizations {
    /// By file, what selects objects at their old version. Once they moved, a build would silently pass them over.
    pub stale: BTreeMap<PathBuf, Vec<Located<Problem>>>,
    /// The real paths of the files that are patches, and so hold only a part of an object.
    patches: BTreeSet<PathBuf>,
}

impl Kustomizations {
    pub fn read(files: &[PathBuf], moving: &TargetVersions) -> Self {
        let mut found = Self::default();
        for file in files.iter().chain(&built_with(files)) {
            // A file that cannot be read is named when its turn comes.
            let Ok(bytes) = release::read_file(file) else { continue };
            let Ok((_, text)) = release::decode(&bytes, "") else { continue };
            let problems = moving.in_yaml(&text).problems;
            if !problems.is_empty() {
                found.stale.insert(file.clone(), problems);
            }
            if text.contains("patches") || text.contains("Transformer") {
                let documents = release::values(&bytes).unwrap_or_default();
                let named = documents.iter().flat_map(patch_files).map(|name| file.with_file_name(name));
                found.patches.extend(named.flat_map(|patch| patch.canonicalize()));
            }
        }
        found
    }

    pub fn is_patch(&self, file: &Path) -> bool {
        file.canonicalize().is_ok_and(|real| self.patches.contains(&real))
    }
}

/// The other files of each kustomization that builds one of `files` from its folder or from one above it.
fn built_with(files: &[PathBuf]) -> BTreeSet<PathBuf> {
    let ours: BTreeSet<PathBuf> = files.iter().flat_map(|file| file.canonicalize()).collect();
    let folders: BTreeSet<&Path> = ours.iter().flat_map(|file| file.ancestors().skip(1)).collect();
    let builds = folders.into_iter().map(release::kustomization_files);
    let others = builds.filter(|build| build.iter().any(|file| ours.contains(file))).flatten();
    let here = env::current_dir().unwrap_or_default();
    let shortened = |file: PathBuf| file.strip_prefix(&here).unwrap_or(&file).to_owned();
    others.filter(|file| !ours.contains(file)).map(shortened).collect()
}

/// The patch files that a kustomization, or the configuration of a transformer, names.
fn patch_files(document: &Value) -> Vec<&str> {
    let items = |key| document[key].as_array().into_iter().flatten();
    let named: Vec<&Value> = match document["kind"].as_str() {
        Some("PatchTransformer") => vec![&document["path"]],
        Some("PatchStrategicMergeTransformer") => items("paths").collect(),
        _ => items("patches").map(|patch| &patch["path"]).chain(items("patchesStrategicMerge")).collect(),
    };
    named.into_iter().filter_map(Value::as_str).collect()
}
