//! All that decides what a deployer installs. Two equal recipes render the same, so neither needs to be fetched.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::objects::{ObjectId, Objects, is_encrypted};
use super::repository::Repository;
use crate::model::{Method, ReleaseOwner};
use crate::release::chart::files::ChartFiles;
use crate::release::chart::helm::RemoteChart;
use crate::release::deployer::{CrdsPolicy, Deployer};
use crate::release::document::Document;
use crate::release::text as yaml;
use crate::release::tree::PathError;

/// One of these is in any chart that renders a deployer.
pub const DEPLOYER_WORDS: [&str; 3] = ["kind: Application", "toolkit.fluxcd.io/v", "repoURL"];

/// It has no `Debug`, since values hold passwords.
#[derive(Clone, PartialEq)]
pub struct Recipe {
    /// As in an upgrade.
    pub deployer: Deployer,
    pub crds_at_install: CrdsPolicy,
    pub parts: Vec<Part>,
    pub obstacles: Vec<Obstacle>,
    /// It installs into another cluster than its own.
    pub is_remote: bool,
}

/// Why a recipe cannot be rendered.
#[derive(Clone)]
pub struct Obstacle {
    pub cause: String,
    /// What is known of the thing in question, so that a change of it shows.
    pub state: Value,
}

/// A cause may name places, which differ between the two sides.
impl PartialEq for Obstacle {
    fn eq(&self, other: &Self) -> bool {
        self.state == other.state
    }
}

#[derive(Clone, PartialEq)]
pub enum Part {
    Folder(FolderPart),
    Chart(Box<ChartPart>),
}

/// Manifests or a kustomization in the same repository.
#[derive(Clone, Default, PartialEq)]
pub struct FolderPart {
    /// From the repository's root, as are the components.
    pub path: PathBuf,
    pub recurses: bool,
    /// Argo CD's patterns for the files of a folder.
    pub include: Option<String>,
    pub exclude: Option<String>,
    /// What a kustomization on top of it says. Null if there is none.
    pub overlay: Value,
    pub components: Vec<PathBuf>,
}

#[derive(Clone, PartialEq)]
pub struct ChartPart {
    /// `None` with an obstacle.
    pub chart: Option<ChartLocation>,
    pub namespace: String,
    pub name: String,
    /// Later ones win.
    pub values: Vec<ValuesLayer>,
    /// Whether the chart's own values.yaml is left out.
    pub replaces_defaults: bool,
    /// `--set` and its kin, each with its value.
    pub flags: Vec<String>,
    pub skips_crds: bool,
    /// Kustomizations that are laid over the rendered templates, in turn.
    pub post_renderers: Vec<Value>,
}

#[derive(Clone, PartialEq)]
pub enum ChartLocation {
    Remote(RemoteChart),
    /// The chart's folder, and then those of its `file://` dependencies, each by its path from the repository's root.
    Local(Vec<(PathBuf, ChartFiles)>),
}

#[derive(Clone, PartialEq)]
pub enum ValuesLayer {
    Values(Value),
    InChart {
        file: String,
        is_optional: bool,
    },
    /// With an obstacle.
    Unreadable,
}

impl Recipe {
    pub fn new(id: &ObjectId, owner: ReleaseOwner, method: Method) -> Self {
        let crds_folder = CrdsPolicy::CreateReplace;
        let deployer = Deployer { name: id.to_string(), owner, method, crds_folder, prunes: true };
        Self { deployer, crds_at_install: crds_folder, parts: Vec::new(), obstacles: Vec::new(), is_remote: false }
    }

    pub fn folders(&self) -> impl Iterator<Item = &Path> {
        self.parts.iter().flat_map(|part| match part {
            Part::Folder(folder) => folder.components.iter().chain([&folder.path]).map(PathBuf::as_path).collect(),
            Part::Chart(_) => Vec::new(),
        })
    }

    pub fn has_folder(&self) -> bool {
        self.folders().next().is_some()
    }

    /// Whether it may install other deployers, or their sources and values. Those can change while it does not.
    pub fn may_deploy(&self) -> bool {
        let chart_may = |chart: &ChartPart| {
            let in_values = |layer: &ValuesLayer| matches!(layer, ValuesLayer::Values(it) if it.to_string().contains("\"repoURL\""));
            let is_local = |it: &ChartLocation| matches!(it, ChartLocation::Local(all) if all.iter().any(|(_, files)| files.mentions(&DEPLOYER_WORDS)));
            chart.values.iter().any(in_values) || chart.chart.as_ref().is_some_and(is_local)
        };
        self.parts.is_empty() || self.parts.iter().any(|part| !matches!(part, Part::Chart(chart) if !chart_may(chart)))
    }

    /// Whether all its obstacles are values that cannot be read.
    pub fn lacks_only_values(&self) -> bool {
        let layers =
            self.parts.iter().flat_map(|part| if let Part::Chart(chart) = part { &chart.values[..] } else { &[] });
        layers.filter(|layer| **layer == ValuesLayer::Unreadable).count() == self.obstacles.len()
    }

    /// Whether it equals `installed` but for values that cannot be read.
    pub fn may_equal(&self, installed: &Self) -> bool {
        let (mut guess, mut is_guessed) = (self.clone(), false);
        for (ours, theirs) in guess.parts.iter_mut().zip(&installed.parts) {
            let (Part::Chart(ours), Part::Chart(theirs)) = (ours, theirs) else { continue };
            for (ours, theirs) in ours.values.iter_mut().zip(&theirs.values) {
                if *ours == ValuesLayer::Unreadable {
                    (*ours, is_guessed) = (theirs.clone(), true);
                }
            }
        }
        is_guessed && Self { obstacles: installed.obstacles.clone(), ..guess } == *installed
    }
}

/// Works out a recipe, and notes what it was read from.
pub struct RecipeReader<'a> {
    objects: &'a Objects,
    /// Where an object is looked for that the repository lacks.
    cluster: Option<&'a Objects>,
    pub repository: &'a Repository,
    pub obstacles: Vec<Obstacle>,
    pub inputs: Inputs,
}

#[derive(Default)]
pub struct Inputs {
    pub documents: Vec<Document>,
    /// From the repository's root.
    pub files: Vec<PathBuf>,
    pub missing: BTreeSet<ObjectId>,
    /// The branches of this repository that it follows.
    pub revisions: BTreeSet<String>,
}

impl<'a> RecipeReader<'a> {
    pub fn new(objects: &'a Objects, cluster: Option<&'a Objects>, repository: &'a Repository) -> Self {
        Self { objects, cluster, repository, obstacles: Vec::new(), inputs: Inputs::default() }
    }

    pub fn find(&mut self, id: &ObjectId) -> Option<&'a Document> {
        let mut found = self.objects.get(id);
        if found.is_empty() {
            found = self.cluster.map(|cluster| cluster.get(id)).unwrap_or_default();
        }
        if let [first, second, ..] = found[..] {
            let cause = format!(
                "{id} is defined at {}, and differently at {}. Give one cluster's folder with -k",
                first.place, second.place
            );
            self.obstacles.push(Obstacle { cause, state: found.iter().map(|it| it.value()).collect() });
        }
        self.inputs.missing.extend(found.is_empty().then(|| id.clone()));
        self.inputs.documents.extend(found.iter().copied().cloned());
        found.first().copied()
    }

    /// Whether the repository itself has it.
    pub fn has(&self, id: &ObjectId) -> bool {
        !self.objects.get(id).is_empty()
    }

    pub fn add_obstacle(&mut self, cause: impl ToString, state: Value) {
        self.obstacles.push(Obstacle { cause: cause.to_string(), state });
    }

    /// Adds an obstacle in place of a result.
    pub fn refuse<T>(&mut self, cause: impl ToString, state: Value) -> Option<T> {
        self.add_obstacle(cause, state);
        None
    }

    /// A path from the repository's root, if it leads to something inside.
    pub fn path(&mut self, folder: &Path, path: &str) -> Option<PathBuf> {
        match self.repository.resolve(folder, path) {
            Ok(path) => Some(path),
            Err(cause) => self.refuse(cause, path.into()),
        }
    }

    /// A file of values in the repository.
    pub fn values_file(&mut self, folder: &Path, file: &str, is_optional: bool) -> ValuesLayer {
        if is_optional
            && self
                .repository
                .tree
                .as_ref()
                .is_some_and(|tree| matches!(tree.resolve(folder, file), Err(PathError::Absent(_))))
        {
            return ValuesLayer::Values(Value::Null);
        }
        let Some(path) = self.path(folder, file) else { return ValuesLayer::Unreadable };
        let bytes = self.repository.read(&path).ok_or_else(|| "it is no file".to_owned());
        self.inputs.files.push(path);
        let content = String::from_utf8_lossy(bytes.as_deref().unwrap_or_default()).into_owned();
        match bytes.and_then(|bytes| yaml::map(&bytes)) {
            _ if is_encrypted(&content) => self.refuse(format!("its values in {file} are encrypted"), content.into()),
            Ok(values) => Some(ValuesLayer::Values(values)),
            Err(cause) => self.refuse(format!("its values {file} cannot be read: {cause}"), content.into()),
        }
        .unwrap_or(ValuesLayer::Unreadable)
    }

    /// An obstacle that changes with the files at `path`.
    pub fn refuse_files(&mut self, cause: &str, path: &Path) {
        let (files, digest) = self.repository.digest(path);
        self.inputs.files.extend(files);
        self.add_obstacle(cause, digest.into());
    }

    /// For a path in another repository. If this one has it too, the two may be a fork or a mirror of each other.
    pub fn refuse_foreign<T>(&mut self, cause: &str, state: Value, path: Option<&str>) -> Option<T> {
        let own = path.and_then(|path| self.repository.resolve(Path::new(""), path).ok());
        if let Some(own) = own.filter(|own| !own.as_os_str().is_empty()) {
            self.refuse_files(cause, &own);
        }
        self.refuse(cause, state)
    }

    pub fn local_chart(&mut self, folder: &Path) -> Option<ChartLocation> {
        match self.repository.chart(folder) {
            Ok(charts) => {
                let files = charts.iter().flat_map(|(folder, chart)| chart.0.keys().map(|name| folder.join(name)));
                self.inputs.files.extend(files);
                Some(ChartLocation::Local(charts))
            }
            Err(cause) => {
                self.refuse_files(&cause, folder);
                None
            }
        }
    }
}

/// The text at a field, unless it is empty.
pub fn text(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

/// A scalar as it is written, with no quotes.
pub fn as_written(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// People write `version: 2.1` with no quotes.
pub fn version(value: &Value) -> Option<String> {
    text(value).map(str::to_owned).or_else(|| value.as_number().map(ToString::to_string))
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The fields of `object` that are set, under their names in a kustomization. Null if none is.
pub fn overlay(object: &Value, fields: &[(&str, &str)]) -> Value {
    let mut overlay = Value::Null;
    for (ours, theirs) in fields {
        let value = &object[ours];
        if !value.is_null() && *value != "" && value.as_array().is_none_or(|list| !list.is_empty()) {
            overlay[theirs] = value.clone();
        }
    }
    overlay
}
