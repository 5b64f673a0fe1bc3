//! What kustomize has to do with the files that are to be converted. It is gathered before any of them is changed.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::outcome::{Located, Problem};
use super::references::TargetVersions;
use crate::release::{self, Document};

/// By file, what keeps every file from changing.
pub type Obstacles = BTreeMap<PathBuf, Vec<Located<Problem>>>;

/// A file goes by the path that the user gave, if it is one of those to convert.
#[derive(Default)]
pub struct Kustomizations {
    /// What selects objects at their old version. Once they moved, a build would silently pass them over.
    stale: Obstacles,
    /// The files that are patches, and so hold only a part of an object.
    patches: BTreeSet<PathBuf>,
    /// The objects that a patch file is laid over.
    patched: BTreeSet<Part>,
    /// An object and its patch, both at an old version. kustomize finds the one by the version of the other.
    ties: BTreeSet<[Part; 2]>,
}

/// An object of a kind that moves, or a patch for one.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Part {
    file: PathBuf,
    line: Option<u64>,
    group: String,
    kind: String,
    name: String,
    version: String,
}

impl Part {
    fn new(file: &Path, document: &Document) -> Self {
        let (group, version) = document.group_version();
        Self {
            file: file.to_owned(),
            line: document.place.line,
            group: group.to_owned(),
            kind: document.kind.clone(),
            name: document.shown_name().to_owned(),
            version: version.to_owned(),
        }
    }
}

/// How much of an object a document holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Whole,
    /// A patch file may add to it.
    Patched,
    Patch,
}

impl Kustomizations {
    pub fn read(files: &[PathBuf], moving: &TargetVersions) -> Self {
        let ours: BTreeMap<PathBuf, &PathBuf> =
            files.iter().filter_map(|file| Some((file.canonicalize().ok()?, file))).collect();
        let here = env::current_dir().unwrap_or_default();
        let shown = |real: PathBuf| match ours.get(&real) {
            Some(file) => file.to_path_buf(),
            None => real.strip_prefix(&here).unwrap_or(&real).to_owned(),
        };
        let builds: Vec<Vec<PathBuf>> = builds(&ours).map(|build| build.into_iter().map(shown).collect()).collect();
        let mut found = Self::default();
        for file in files.iter().chain(builds.iter().flatten()).collect::<BTreeSet<_>>() {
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
                found.patches.extend(named.flat_map(|patch| patch.canonicalize()).map(shown));
            }
        }
        // Many overlays share one base, which is read once.
        let mut parts = BTreeMap::new();
        for build in &builds {
            if build.iter().any(|file| found.patches.contains(file)) {
                build.iter().for_each(|file| _ = parts.entry(file).or_insert_with(|| read_parts(file, moving)));
                found.tie(build.iter().filter_map(|file| parts.get(file)).flatten(), moving);
            }
        }
        found
    }

    fn tie<'a>(&mut self, build: impl Iterator<Item = &'a Part>, moving: &TargetVersions) {
        let is_old = |part: &Part| moving.target(&part.group, &part.kind) != Some(&part.version);
        let (patches, objects): (Vec<_>, Vec<_>) = build.partition(|part| self.patches.contains(&part.file));
        for patch in patches {
            for object in patched_by(patch, &objects) {
                self.patched.insert(object.clone());
                if is_old(object) && is_old(patch) {
                    self.ties.insert([object.clone(), patch.clone()]);
                }
            }
        }
    }

    pub(super) fn role(&self, file: &Path, document: &Document) -> Role {
        if self.patches.contains(file) {
            Role::Patch
        } else if self.patched.contains(&Part::new(file, document)) {
            Role::Patched
        } else {
            Role::Whole
        }
    }

    /// The files that may move only if another one does.
    pub(super) fn tied_files(&self) -> BTreeSet<&Path> {
        self.ties.iter().flatten().map(|part| part.file.as_path()).collect()
    }

    /// `converts` tells of a tied file whether it can be converted, or nothing if the user did not name it.
    pub(super) fn obstacles(&self, converts: impl Fn(&Path) -> Option<bool>) -> Obstacles {
        let mut found = self.stale.clone();
        for (part, other) in self.ties.iter().flat_map(|[object, patch]| [(object, patch), (patch, object)]) {
            let what = match (converts(&part.file), converts(&other.file)) {
                (Some(true), None) => Problem::TiedToUnnamed(other.file.to_string_lossy().into_owned()),
                (Some(true), Some(false)) => Problem::TiedToRefused(other.file.to_string_lossy().into_owned()),
                _ => continue,
            };
            let subject = Some(format!("{} {}", part.kind, part.name));
            found.entry(part.file.clone()).or_default().push(Located { line: part.line, subject, what });
        }
        found.values_mut().for_each(Vec::dedup);
        found
    }
}

/// The files of each kustomization that builds one of `ours` from its folder or from one above it. All are real paths.
fn builds<T>(ours: &BTreeMap<PathBuf, T>) -> impl Iterator<Item = Vec<PathBuf>> {
    let folders: BTreeSet<&Path> = ours.keys().flat_map(|file| file.ancestors().skip(1)).collect();
    let builds = folders.into_iter().map(release::kustomization_files);
    builds.filter(|build| build.iter().any(|file| ours.contains_key(file)))
}

fn read_parts(file: &Path, moving: &TargetVersions) -> Vec<Part> {
    let documents = release::read_file(file).and_then(|bytes| release::parse(&bytes, "")).unwrap_or_default();
    let parts = documents.iter().map(|document| Part::new(file, document));
    parts.filter(|part| moving.target(&part.group, &part.kind).is_some()).collect()
}

/// A patch whose name no object has goes by a `target`, or by a name with a prefix, so it may be for any of its kind.
fn patched_by<'a>(patch: &Part, objects: &[&'a Part]) -> Vec<&'a Part> {
    let of_kind = objects.iter().copied().filter(|object| object.group == patch.group && object.kind == patch.kind);
    let (named, others): (Vec<_>, Vec<_>) = of_kind.partition(|object| object.name == patch.name);
    if named.is_empty() { others } else { named }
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
