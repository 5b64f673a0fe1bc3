//! One side of a change: the repository before it, the repository after it, or a cluster.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::objects::{Kind, ObjectId, Objects};
use super::recipe::{Inputs, Recipe, RecipeReader};
use super::repository::Repository;
use super::variables::Variables;
use super::{argo, flux};
use crate::release::document::Document;
use crate::release::error::InputError;
use crate::release::limits::MOST_KEPT_BYTES;
use crate::release::source::Input;
use crate::release::tree::Tree;

pub struct Side {
    pub input: Input,
    pub repository: Repository,
    pub(super) objects: Objects,
    /// Those of the deployers that were followed. Each may hold patches and variables.
    deployer_files: Vec<PathBuf>,
}

/// A deployer, and what it would install.
pub struct Plan {
    pub document: Document,
    pub recipe: Recipe,
    pub inputs: Inputs,
    pub is_defined_twice: bool,
}

impl Side {
    pub fn new(input: Input, tree: Option<Tree>) -> Self {
        let mut objects = Objects::default();
        input.documents.iter().for_each(|document| objects.add(document));
        Self { input, repository: Repository { tree, remotes: Vec::new() }, objects, deployer_files: Vec::new() }
    }

    /// A cluster's objects name the same files as the repository's.
    pub(super) fn installed(objects: Objects, repository: Repository) -> Self {
        Self { input: Input::default(), repository, objects, deployer_files: Vec::new() }
    }

    /// The files that may have changed an object on its way from its own.
    pub(super) fn patch_files(&self) -> Vec<PathBuf> {
        [&self.deployer_files[..], &self.input.kustomize_files].concat()
    }

    /// What the repository lacks is looked for in `cluster`.
    pub(super) fn plan(&self, id: &ObjectId, cluster: Option<&Objects>) -> Option<Plan> {
        self.objects.get(id).first()?;
        let mut reader = RecipeReader::new(&self.objects, cluster, &self.repository);
        let document = reader.find(id)?.clone();
        // A manifest with no namespace gets that of the installed object.
        let installed = cluster.and_then(|cluster| ObjectId::of(cluster.get(id).first()?));
        let own = ObjectId::of(&document).filter(|own| !own.namespace.is_empty());
        let (id, spec) = (&own.or(installed).unwrap_or(id.clone()), &document.value()["spec"]);
        let recipe = match id.kind {
            Kind::HelmRelease => flux::helm_release(id, spec, &mut reader),
            Kind::Kustomization => flux::kustomization(id, spec, &mut reader),
            Kind::Application => argo::application(id, spec, &mut reader),
            _ => argo::application_set(id, spec, &mut reader),
        };
        let is_defined_twice = self.objects.get(id).len() > 1;
        Some(Plan {
            document,
            is_defined_twice,
            recipe: Recipe { obstacles: reader.obstacles, ..recipe },
            inputs: reader.inputs,
        })
    }

    /// What a Flux Kustomization substitutes, and the ConfigMaps and Secrets that this side lacks for that.
    pub(super) fn variables(
        &self,
        deployer: &Document,
        cluster: Option<&Objects>,
    ) -> (Option<Variables>, BTreeSet<ObjectId>) {
        let mut reader = RecipeReader::new(&self.objects, cluster, &self.repository);
        let namespace = deployer.namespace.as_deref().unwrap_or_default();
        (Variables::of(&deployer.value()["spec"]["postBuild"], namespace, &mut reader), reader.inputs.missing)
    }

    /// Adds what a deployer has built.
    pub(super) fn add(&mut self, deployer: &Document, mut built: Input) -> Result<(), InputError> {
        self.input.used.kept_bytes += built.used.kept_bytes;
        if self.input.used.kept_bytes > MOST_KEPT_BYTES {
            return Err(InputError::TooLarge(deployer.place.clone()));
        }
        built.documents.iter().for_each(|document| self.objects.add(document));
        self.deployer_files.push(deployer.place.file.clone().into());
        self.input.documents.append(&mut built.documents);
        self.input.kustomize_files.append(&mut built.kustomize_files);
        Ok(())
    }

    /// The charts that a deployer reads are no manifests.
    pub(super) fn claim_charts(&mut self, inputs: &Inputs) {
        let Some(tree) = &self.repository.tree else { return };
        let is_read = |chart: &Path| inputs.files.contains(&tree.relative(chart).join("Chart.yaml"));
        self.input.chart_folders.retain(|folder| !folder.canonicalize().is_ok_and(|real| is_read(&real)));
    }

    /// Leaves out the files that a deployer has built its own objects from.
    pub fn finish(mut self) -> Result<Input, InputError> {
        self.input.read_chart_folders()?;
        let key = |document: &Document| {
            (document.kind.clone(), document.name.clone(), document.place.file.trim_start_matches("./").to_owned())
        };
        let documents = &mut self.input.documents;
        let built: BTreeSet<_> = documents.iter().filter(|document| document.deployer.is_some()).map(key).collect();
        let sources: BTreeSet<_> = self.input.kustomize_files.iter().map(|file| file.to_string_lossy()).collect();
        let is_source = |document: &Document| document.is_local_file && sources.contains(key(document).2.as_str());
        if !built.is_empty() {
            documents.retain(|it| it.deployer.is_some() || !(built.contains(&key(it)) || is_source(it)));
        }
        Ok(self.input)
    }
}
