//! Renders the chart that the user named, as `helm upgrade` will.

pub mod files;
pub mod helm;
pub mod lookup;
pub mod record;
pub mod values;

use std::path::{Path, PathBuf};

use self::files::ChartFiles;
use self::helm::{LocalChart, RemoteChart, RenderContext, Template};
use self::values::ValuesPolicy;
use super::document::{Document, Place, STDIN};
use super::program::RenderError;
use super::source::read_file;
use super::text;
use super::tree::Tree;

#[derive(Clone, Debug, Default)]
pub struct Chart {
    /// As Helm takes it: a folder, an archive, `repo/name` or a URL.
    pub chart: String,
    pub values: Vec<String>,
    pub set: Vec<String>,
    pub version: Option<String>,
    /// The namespace and the name.
    pub release: Option<(String, String)>,
    pub values_policy: ValuesPolicy,
    /// It is a copy from Git, which seldom holds subcharts.
    pub is_copy: bool,
}

pub struct RenderedChart {
    pub manifests: Vec<u8>,
    /// Why the install may render other CRDs.
    pub doubt: Option<String>,
    /// The size of Helm's record, if it is too large.
    pub excess: Option<usize>,
}

pub async fn render(
    chart: &Chart,
    context: &RenderContext,
    within: Option<&Tree>,
    most: usize,
) -> Result<RenderedChart, RenderError> {
    let local = chart.fetch().await?;
    let files = ChartFiles::read(&local.path, within).map_err(RenderError::Chart)?;
    let template = chart.template(context, &files)?;
    let on_cluster =
        if template.is_upgrade { Some(template.on_cluster(&local.path, context, most).await) } else { None };
    let (manifests, doubt) = match on_cluster {
        Some(Ok(manifests)) => (manifests, None),
        // Offline, Helm looks nothing up, so its error can be shown.
        Some(Err(error)) => (template.offline(&local.path, context, most).await?, withheld(&error, &files)),
        None => (template.offline(&local.path, context, most).await?, lookup_doubt(&files)),
    };
    let excess = record_excess(&local.path, &files, &manifests).await?;
    Ok(RenderedChart { manifests, doubt, excess })
}

impl Chart {
    async fn fetch(&self) -> Result<LocalChart, RenderError> {
        if Path::new(&self.chart).exists() || self.chart.starts_with(['.', '/']) {
            return Ok(LocalChart { path: PathBuf::from(&self.chart), _folder: None });
        }
        let Self { chart, version, .. } = self.clone();
        helm::pull(&RemoteChart { chart, version, ..RemoteChart::default() }).await
    }

    fn template(&self, context: &RenderContext, files: &ChartFiles) -> Result<Template, RenderError> {
        let value_files = || self.values.iter().flat_map(|files| files.split(',')).map(str::trim);
        if context.deployed.is_some() && value_files().any(|file| file == STDIN) {
            return Err(RenderError::StdinIsTaken);
        }
        // A pipe can be read only once, and that is left to Helm.
        let is_empty = |file: &Path| {
            let values = || read_file(file).ok().and_then(|bytes| text::map(&bytes).ok());
            file.is_file() && values().is_some_and(|values| values.as_object().is_none_or(|map| map.is_empty()))
        };
        let are_given = !self.set.is_empty() || !value_files().map(Path::new).all(is_empty);
        let deployed = context.deployed.as_ref();
        let mut flags: Vec<_> = self.values.iter().map(|file| format!("--values={file}")).collect();
        flags.extend(self.set.iter().map(|setting| format!("--set={setting}")));
        flags.extend(self.is_copy.then(|| "--dependency-update".to_owned()));
        Ok(Template {
            release: self.release.clone(),
            values: deployed.and_then(|it| it.kept(self.values_policy, are_given, &files.default_values())),
            flags,
            skips_crds: false,
            is_upgrade: deployed.is_some(),
        })
    }
}

pub fn lookup_doubt(files: &ChartFiles) -> Option<String> {
    lookup::crd_template_with_lookup(files)
        .map(|file| format!("the CRDs of its {file} depend on `lookup`, which finds something only in the cluster"))
}

/// The doubt that is left when Helm renders a chart offline, but not against the cluster.
fn withheld(error: &RenderError, files: &ChartFiles) -> Option<String> {
    // An object of a kind that the cluster lacks yet is for the judges to speak of.
    if matches!(error, RenderError::Failed { said, .. } if said.contains("resource mapping not found")) {
        return lookup_doubt(files);
    }
    let cause = "helm fails to render it against the cluster. Its error may quote what the chart looked up, so it is not \
                 shown here: `helm upgrade --dry-run=server` shows it";
    Some(cause.to_owned())
}

pub async fn record_excess(chart: &Path, files: &ChartFiles, manifests: &[u8]) -> Result<Option<usize>, RenderError> {
    if std::env::var_os("HELM_DRIVER").is_some_and(|driver| driver == "sql") {
        return Ok(None);
    }
    match record::excess(files, manifests) {
        Some(_) if chart.is_dir() => {
            let packaged = ChartFiles::read(&helm::package(chart).await?.path, None).map_err(RenderError::Chart)?;
            Ok(record::excess(&packaged, manifests))
        }
        excess => Ok(excess),
    }
}

/// The template that a document came from, if the chart is a folder.
pub fn template_file(chart: &Path, document: &Document) -> Option<Place> {
    let file = chart.join(document.helm_source.as_ref()?.split_once('/')?.1);
    file.is_file().then(|| Place::of_file(&file.to_string_lossy()))
}
