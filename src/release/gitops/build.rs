//! Renders a recipe.

use std::fs;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};
use tempfile::TempDir;
use wildmatch::WildMatch;

use super::recipe::{ChartLocation, ChartPart, DEPLOYER_WORDS, FolderPart, Part, Recipe, ValuesLayer, text};
use super::repository::{self, Repository};
use crate::release::chart::files::ChartFiles;
use crate::release::chart::helm::{self, LocalChart, RenderContext, Template};
use crate::release::chart::{self, values};
use crate::release::crds;
use crate::release::deployer::Deployer;
use crate::release::document::{Document, Place};
use crate::release::error::InputError;
use crate::release::folder;
use crate::release::kustomize::{self, FileAccess};
use crate::release::limits::MOST_INPUT_BYTES;
use crate::release::program::RenderError;
use crate::release::source::{Input, read_file};
use crate::release::text as yaml;
use crate::release::tree::{PathError, Tree, as_typed};

const MOST: usize = MOST_INPUT_BYTES + 1;

#[derive(Debug, thiserror::Error)]
pub enum BuildError {
    #[error("{0}")]
    Recipe(String),
    #[error(transparent)]
    Path(#[from] PathError),
    #[error(transparent)]
    Render(#[from] RenderError),
    #[error(transparent)]
    Input(#[from] InputError),
    #[error("its chart cannot be read: {0}")]
    Chart(#[from] io::Error),
}

#[derive(Default)]
pub struct Built {
    pub input: Input,
    /// Why the install may render other CRDs.
    pub doubt: Option<String>,
    /// The size of Helm's record, if it is too large.
    pub excess: Option<usize>,
}

pub struct Build<'a> {
    pub repository: &'a Repository,
    pub context: &'a RenderContext,
    pub deployer: Arc<Deployer>,
    pub is_upgrade: bool,
    /// Whether it is the side that is about to be installed.
    pub is_next: bool,
    /// Where a chart's documents are said to be.
    pub place: &'a Place,
}

impl Build<'_> {
    pub async fn run(&self, recipe: &Recipe) -> Result<Built, BuildError> {
        if let Some(obstacle) = recipe.obstacles.first() {
            return match &recipe.parts[..] {
                [Part::Chart(part)] if recipe.lacks_only_values() && has_no_crd(part).await => Ok(Built::default()),
                _ => Err(BuildError::Recipe(obstacle.cause.clone())),
            };
        }
        let mut built = Built::default();
        for part in &recipe.parts {
            match part {
                Part::Folder(folder) => self.folder(folder, &mut built.input).await?,
                Part::Chart(chart) => self.chart(chart, &mut built).await?,
            }
        }
        built.input.documents.iter_mut().for_each(|document| document.deployer = Some(self.deployer.clone()));
        Ok(built)
    }

    async fn folder(&self, part: &FolderPart, input: &mut Input) -> Result<(), BuildError> {
        let tree = self.repository.tree().map_err(BuildError::Recipe)?;
        let (plain, kustomizations) = self.contents(part, tree)?;
        let is_patched = !part.overlay.is_null() || !part.components.is_empty();
        let (mut manifests, mut files) = (Vec::new(), Vec::new());
        for folder in &kustomizations {
            files.extend(kustomize::files_within(folder, Some(tree))?);
            manifests.extend(kustomize::build(folder, FileAccess::Anywhere, MOST).await?);
            manifests.extend(b"\n---\n");
        }
        if is_patched {
            for file in &plain {
                let bytes = read_file(file)?;
                if !yaml::parse(&bytes, &file.to_string_lossy())?.is_empty() {
                    manifests.extend([&bytes[..], b"\n---\n"].concat());
                    files.push(file.clone());
                }
            }
            let components: Vec<_> = part.components.iter().map(|component| tree.root.join(component)).collect();
            for component in &components {
                files.extend(kustomize::files_within(component, Some(tree))?);
            }
            manifests = kustomize::patch(&manifests, &part.overlay, &components, MOST).await?;
        } else {
            input.add_files(&plain)?;
        }
        kustomize::trace_to_files(input.add(manifests.as_slice(), &self.deployer.name)?, &files);
        input.kustomize_files.extend(files.iter().map(|file| as_typed(file)));
        Ok(())
    }

    /// The plain files and the kustomizations that a path stands for.
    fn contents(&self, part: &FolderPart, tree: &Tree) -> Result<(Vec<PathBuf>, Vec<PathBuf>), BuildError> {
        let folder = as_typed(&tree.root.join(&part.path));
        if kustomize::is_kustomization(&folder) {
            return Ok((Vec::new(), vec![folder]));
        }
        let is_flux = self.deployer.is_flux_kustomization();
        let is_own_build = |below: &Path| !part.recurses || (is_flux && kustomize::is_kustomization(below));
        let mut listing = folder::list(&folder, Some(tree), is_own_build)?;
        let has_jsonnet = |entry: fs::DirEntry| entry.path().extension().is_some_and(|ending| ending == "jsonnet");
        if !is_flux && fs::read_dir(&folder).into_iter().flatten().flatten().any(has_jsonnet) {
            return Err(BuildError::Recipe("it is written in Jsonnet".to_owned()));
        }
        listing.files.retain(|file| {
            let name = file.strip_prefix(&folder).unwrap_or(file).to_string_lossy();
            let matches = |patterns: &String| {
                patterns
                    .trim_matches(['{', '}'])
                    .split(',')
                    .any(|pattern| WildMatch::new(pattern.trim()).matches(&name))
            };
            part.include.as_ref().is_none_or(matches) && !part.exclude.as_ref().is_some_and(matches)
        });
        Ok((listing.files, if part.recurses { listing.set_aside } else { Vec::new() }))
    }

    async fn chart(&self, part: &ChartPart, built: &mut Built) -> Result<(), BuildError> {
        let (local, files) = fetch(part).await?;
        let template = Template {
            release: Some((part.namespace.clone(), part.name.clone())),
            values: Some(layered(part, &files)?),
            flags: part.flags.clone(),
            skips_crds: part.skips_crds,
            // Argo CD renders every sync as an install, and looks nothing up.
            is_upgrade: self.is_upgrade && self.deployer.is_helm(),
        };
        let manifests = template.offline(&local.path, self.context, MOST).await?;
        if self.deployer.is_helm() && self.is_next {
            built.doubt = chart::lookup_doubt(&files);
            built.excess = chart::record_excess(&local.path, &files, &manifests).await?;
        }
        let mut rendered = Input::default();
        rendered.add(manifests.as_slice(), &self.deployer.name)?;
        post_render(&mut rendered.documents, manifests, &part.post_renderers).await?;
        rendered.documents.iter_mut().for_each(|document| document.place = self.place.clone());
        built.input.documents.append(&mut rendered.documents);
        built.input.used.kept_bytes += rendered.used.kept_bytes;
        Ok(())
    }
}

async fn fetch(part: &ChartPart) -> Result<(LocalChart, ChartFiles), BuildError> {
    let local = match &part.chart {
        Some(ChartLocation::Remote(remote)) => helm::pull(remote).await?,
        Some(ChartLocation::Local(charts)) => with_dependencies(charts).await?,
        None => return Err(BuildError::Recipe("it names no chart".to_owned())),
    };
    let files = ChartFiles::read(&local.path, None)?;
    Ok((local, files))
}

/// Most charts are those of plain apps, which need not be rendered to tell that they install no CRD.
async fn has_no_crd(part: &ChartPart) -> bool {
    let words = [&DEPLOYER_WORDS[..], &["CustomResourceDefinition"]].concat();
    let in_values = |layer: &ValuesLayer| matches!(layer, ValuesLayer::Values(it) if words.iter().any(|word| it.to_string().contains(word)));
    // Some charts keep their CRDs compressed.
    let has_none = |files: ChartFiles| !files.mentions(&words) && !files.0.keys().any(|name| name.contains("crd"));
    !part.values.iter().any(in_values) && fetch(part).await.is_ok_and(|(_, files)| has_none(files))
}

fn layered(part: &ChartPart, chart: &ChartFiles) -> Result<Value, BuildError> {
    let mut layers = Vec::new();
    for layer in &part.values {
        layers.push(match layer {
            ValuesLayer::Values(values) => values.clone(),
            ValuesLayer::InChart { file, is_optional } => {
                let absent =
                    || if *is_optional { Ok(Value::Null) } else { Err("the chart has no such file".to_owned()) };
                let unreadable = |cause| BuildError::Recipe(format!("its values {file} cannot be read: {cause}"));
                chart.yaml(file).unwrap_or_else(absent).map_err(unreadable)?
            }
            ValuesLayer::Unreadable => return Err(BuildError::Recipe("its values cannot be read".to_owned())),
        });
    }
    let all = values::merged(&layers);
    Ok(if part.replaces_defaults { values::in_place_of(&chart.default_values(), all) } else { all })
}

/// A copy, so that fetching subcharts changes nothing in the repository.
async fn with_dependencies(charts: &[(PathBuf, ChartFiles)]) -> Result<LocalChart, BuildError> {
    let copy = TempDir::new()?;
    for (folder, chart) in charts {
        for (name, bytes) in &chart.0 {
            // The names in an archive are not to be trusted.
            if Path::new(name).components().all(|step| matches!(step, Component::Normal(_))) {
                let file = copy.path().join(folder).join(name.replace(".tgz/", "/"));
                file.parent().map_or(Ok(()), fs::create_dir_all)?;
                fs::write(file, bytes)?;
            }
        }
    }
    for (folder, chart) in charts.iter().rev() {
        let is_missing = |dependency: &Value| {
            let name = text(&dependency["name"]).unwrap_or_default();
            let version = text(&dependency["version"]).unwrap_or_default();
            let packed = format!("charts/{name}-{version}.tgz/Chart.yaml");
            !chart.0.contains_key(&format!("charts/{name}/Chart.yaml")) && !chart.0.contains_key(&packed)
        };
        if repository::dependencies(chart).iter().any(is_missing) {
            let subcharts = copy.path().join(folder).join("charts");
            for stale in chart.0.keys().filter_map(|name| name.strip_prefix("charts/")?.split_once(".tgz/")) {
                // Each of an archive's files names it, so all but the first find it gone.
                fs::remove_dir_all(subcharts.join(stale.0)).ok();
            }
            helm::update_dependencies(&copy.path().join(folder)).await?;
        }
    }
    let path = copy.path().join(charts.first().map_or(Path::new(""), |(folder, _)| folder));
    Ok(LocalChart { path, _folder: Some(copy) })
}

/// kustomize drops Helm's comments, which tell a template from `crds/`. So only the contents are taken from its result.
async fn post_render(
    documents: &mut Vec<Document>,
    mut manifests: Vec<u8>,
    overlays: &[Value],
) -> Result<(), BuildError> {
    if overlays.is_empty() {
        return Ok(());
    }
    for overlay in overlays {
        manifests = kustomize::patch(&manifests, overlay, &[], MOST).await?;
    }
    let patched = yaml::parse(&manifests, "the result of its postRenderers")?;
    let key = |document: &Document| json!([document.kind, document.namespace, document.name]);
    documents.retain_mut(|document| {
        if crds::ChartPart::of(document) != crds::ChartPart::Template {
            return true;
        }
        let same = patched.iter().find(|other| other.name == document.name && key(other) == key(document));
        same.map(|same| document.json.clone_from(&same.json)).is_some()
    });
    Ok(())
}
