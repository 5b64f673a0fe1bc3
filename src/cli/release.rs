//! How `check` and `prepare` are told of a release.

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use clap::ValueEnum;

use super::args::{Global, RetireArgs};
use super::exit::{Error, Exit};
use super::targets::TargetArgs;
use crate::check::{CheckOptions, Code, Finding, Ignore};
use crate::cluster::Cluster;
use crate::migrate::Engine;
use crate::model::migration::retire;
use crate::model::{AcceptedLoss, Crd, Method, Target, text};
use crate::release::gitops::{self, GitOpsOptions, Side};
use crate::release::{
    self, Chart, CrdsPolicy, Input, InputError, Release, RenderContext, Retirement, STDIN, Source, Tree, ValuesPolicy,
};
use crate::render::Invocation;
use crate::survey;

/// The arguments that stand for a release, in place of one.
const RETIRING: [&str; 5] = ["words", "selector", "all", "retire", "deprecated"];

#[derive(clap::Args)]
pub struct ReleaseArgs {
    /// The release: a file, a folder, a URL, or - for stdin; repeatable
    #[arg(short = 'f', long = "filename", value_name = "PATH", num_args = 1.., conflicts_with_all = RETIRING)]
    files: Vec<PathBuf>,
    /// The release as a kustomization, which your kubectl builds; repeatable
    #[arg(short = 'k', long = "kustomize", value_name = "DIR", conflicts_with_all = RETIRING)]
    kustomizations: Vec<PathBuf>,
    /// The release as a Helm chart, which your helm renders
    #[arg(long, value_name = "CHART", conflicts_with_all = RETIRING)]
    chart: Option<String>,
    /// A file of values for the chart; repeatable
    #[arg(long, value_name = "FILE", requires = "chart")]
    values: Vec<String>,
    /// Values for the chart, as helm takes them; repeatable
    #[arg(long, value_name = "KEY=VALUE", requires = "chart")]
    set: Vec<String>,
    /// The chart's version
    #[arg(long, value_name = "VERSION", requires = "chart")]
    version: Option<String>,
    /// The Helm release that this replaces
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = helm_release, conflicts_with_all = RETIRING)]
    release: Option<(String, String)>,
    /// With --release: the release is this stored revision, as in helm rollback
    #[arg(long, value_name = "N", requires = "release", conflicts_with_all = ["files", "kustomizations", "chart"])]
    revision: Option<u32>,
    #[command(flatten)]
    deployed_values: DeployedValuesArgs,
    /// The input is all that Flux, Argo CD or kubectl applies, and they delete what it lacks
    #[arg(long, conflicts_with_all = RETIRING)]
    pub prune: bool,
    #[command(flatten)]
    targets: TargetArgs,
    #[command(flatten)]
    retire: RetireArgs,
    /// Retire every version that is marked deprecated
    #[arg(long)]
    deprecated: bool,
    /// How the release will be installed [default: all are tried, and the one that was last used decides]
    #[arg(long, value_name = "METHOD")]
    method: Option<Method>,
    /// The installer's field manager [default: the one that last wrote spec.versions by that method]
    #[arg(long, value_name = "NAME")]
    field_manager: Option<String>,
    /// Show this finding, but leave it out of the exit code; repeatable
    #[arg(long, value_name = "CODE[=RESOURCE]", value_parser = ignore)]
    ignore: Vec<Ignore>,
    /// Exit with 1 on any warning or unknown too
    #[arg(long)]
    strict: bool,
}

#[derive(clap::Args)]
#[group(multiple = false, requires_all = ["chart", "release"])]
struct DeployedValuesArgs {
    /// As in helm upgrade: keep the deployed values, and the deployed chart's defaults
    #[arg(long)]
    reuse_values: bool,
    /// As in helm upgrade: drop the deployed values, even with no --set or --values
    #[arg(long)]
    reset_values: bool,
    /// As in helm upgrade: keep the deployed values, over the new chart's defaults
    #[arg(long)]
    reset_then_reuse_values: bool,
}

impl DeployedValuesArgs {
    fn given(&self) -> Option<(&'static str, ValuesPolicy)> {
        let all = [
            (self.reuse_values, "--reuse-values", ValuesPolicy::Reuse),
            (self.reset_values, "--reset-values", ValuesPolicy::Reset),
            (self.reset_then_reuse_values, "--reset-then-reuse-values", ValuesPolicy::ResetThenReuse),
        ];
        all.into_iter().find(|(is_set, ..)| *is_set).map(|(_, flag, policy)| (flag, policy))
    }
}

/// What could be read before a cluster is asked.
pub enum EarlyInput {
    Release(Rc<Release>),
    /// It has HelmReleases or the like, which are compared with each cluster's.
    GitOps(Input),
    Nothing,
}

impl ReleaseArgs {
    pub fn sources(&self) -> Vec<Source> {
        let Self { values, set, version, release, .. } = self;
        let chart = |chart: &String| Chart {
            chart: chart.clone(),
            values: values.clone(),
            set: set.clone(),
            version: version.clone(),
            release: release.clone(),
            values_policy: self.deployed_values.given().map(|(_, policy)| policy).unwrap_or_default(),
            is_copy: false,
        };
        let files = self.files.iter().cloned().map(Source::Path);
        files
            .chain(self.kustomizations.iter().cloned().map(Source::Kustomization))
            .chain(self.chart.iter().map(chart).map(Source::Chart))
            .collect()
    }

    pub fn reads_stdin(&self) -> bool {
        self.files.iter().any(|file| file.as_os_str() == STDIN)
    }

    fn is_retirement(&self) -> bool {
        self.targets.is_given() && (self.deprecated || !self.retire.versions().is_empty())
    }

    pub fn require_release(&self) -> Result<(), Error> {
        if self.sources().is_empty() && !self.is_retirement() && self.revision.is_none() {
            let usage = "give the release with -f PATH, -k DIR or --chart CHART, or say what it drops with TARGET --retire VERSION";
            return Err(Error::Usage(usage.to_owned()));
        }
        Ok(())
    }

    /// Whatever does not depend on a cluster is read once, and before one is asked, so that bad input is told at once.
    pub async fn read_early(&self, global: &Global) -> Result<EarlyInput, Error> {
        self.require_release()?;
        if self.chart.is_some() && self.reads_stdin() && global.fleet()?.is_some() {
            return Err(Error::Usage(
                "a chart is rendered for each cluster, and stdin can be read only once. Give a file".to_owned(),
            ));
        }
        if self.sources().is_empty() || self.chart.is_some() {
            return Ok(EarlyInput::Nothing);
        }
        let input = Input::read(&self.sources(), &RenderContext::default(), None).await?;
        if gitops::has_deployers(&input) {
            return Ok(EarlyInput::GitOps(input));
        }
        let release = Release::from_input(Side::new(input, None).finish()?)?;
        self.require_crds(&release)?;
        Ok(EarlyInput::Release(release.into()))
    }

    /// A whole release may have no CRD left. But no document at all means that whatever fed the pipe has failed.
    pub fn require_crds(&self, release: &Release) -> Result<(), InputError> {
        let is_whole = self.prune || self.release.is_some() || !release.charts.is_empty();
        if release.crds.is_empty() && self.chart.is_none() && (release.objects.is_empty() || !is_whole) {
            return Err(InputError::NoCrd(text::list(self.sources().iter().map(Source::name), 10)));
        }
        Ok(())
    }

    /// The release as it is for this cluster. With `is_installed`, also what the cluster has already is rendered.
    pub async fn for_cluster(
        &self,
        early: &EarlyInput,
        cluster: &Cluster,
        global: &Global,
        is_installed: bool,
    ) -> Result<Rc<Release>, Error> {
        let release = match (early, self.release.as_ref().zip(self.revision)) {
            (EarlyInput::Release(release), _) => return Ok(release.clone()),
            (_, Some((name, number))) => Release::from_documents(survey::revision(cluster, name, number).await?)?,
            (EarlyInput::GitOps(input), _) => self.with_deployed(input.clone(), cluster, is_installed).await?,
            _ if self.chart.is_some() => self.chart_for(cluster, global, is_installed).await?,
            _ => self.retiring(&Engine::start(cluster.clone(), Duration::ZERO, Vec::new()).await?, global).await?,
        };
        Ok(release.into())
    }

    async fn chart_for(&self, cluster: &Cluster, global: &Global, is_installed: bool) -> Result<Release, Error> {
        let context = survey::render_context(cluster, self.release.as_ref()).await?;
        let input =
            Input::read(&self.sources(), &RenderContext { cluster_flags: global.helm_flags(), ..context }, None)
                .await?;
        let mut release = self.with_deployed(input, cluster, is_installed).await?;
        if self.release.is_none() && release.has_crds_folder() && survey::is_first_install(cluster, &release).await {
            let is_helm_3 = release::is_helm_3().await.map_err(|error| Error::Usage(error.to_string()))?;
            release.set_crds_policy(if is_helm_3 { CrdsPolicy::Create } else { CrdsPolicy::CreateReplace });
        }
        Ok(release)
    }

    /// Adds what the input's HelmReleases and the like will install.
    async fn with_deployed(&self, input: Input, cluster: &Cluster, renders_all: bool) -> Result<Release, Error> {
        let mut side = Side::new(input, self.sources().iter().find_map(Source::local_path).and_then(Tree::around));
        if gitops::has_deployers(&side.input) {
            let (context, options) =
                (survey::render_context(cluster, None).await?, GitOpsOptions { prunes: self.prune, renders_all });
            gitops::against_cluster(cluster, &context, &mut side, options).await?;
        }
        Ok(Release::from_input(side.finish()?)?)
    }

    async fn retiring(&self, engine: &Engine, global: &Global) -> Result<Release, Error> {
        let (targets, versions) = (self.targets.resolve(engine).await?, self.retire.versions());
        if let Some(built_in) = targets.iter().find(|target| target.crd().is_none()) {
            return Err(Error::Usage(format!(
                "{} is built in, and only a CRD's versions can be retired",
                built_in.name()
            )));
        }
        for warning in retire::unknown_versions(&versions, targets.iter().filter_map(Target::crd)) {
            global.note(&format!("warning: {}: {}", warning.reason, warning.message));
        }
        let retirement = |crd: &Crd| {
            let mut versions = versions.clone();
            if self.deprecated {
                versions.extend(crd.deprecated_versions());
            }
            let is_named = self.targets.are_named() && !self.deprecated;
            (!versions.is_empty()).then(|| (crd.name.clone(), Retirement { versions, is_named }))
        };
        let release = Release::retiring(targets.iter().filter_map(Target::crd).filter_map(retirement));
        if self.deprecated && release.crds.is_empty() {
            global.note("None of these CRDs marks a version as deprecated.");
        }
        Ok(release)
    }

    pub fn options(&self, accepted: AcceptedLoss) -> CheckOptions {
        CheckOptions {
            method: self.method.or(self.release.as_ref().map(|_| Method::Helm)),
            field_manager: self.field_manager.clone(),
            is_chart: self.chart.is_some(),
            prunes: self.prune,
            helm_release: self.release.clone(),
            accepted,
            ignored: self.ignore.clone(),
            ..CheckOptions::default()
        }
    }

    pub fn invocation(&self, global: &Global, accepted: AcceptedLoss) -> Invocation {
        let mut words = self.targets.words();
        let mut add = |flag: &str, values: Vec<String>| {
            words.extend(values.into_iter().flat_map(|value| [flag.to_owned(), value]))
        };
        // A URL may hold a token, and a suggested command ends up in logs and comments.
        let name = |file: &PathBuf| if file == STDIN { STDIN.to_owned() } else { Source::Path(file.clone()).name() };
        add("-f", self.files.iter().map(name).collect());
        add("-k", self.kustomizations.iter().map(|folder| folder.to_string_lossy().into_owned()).collect());
        add("--chart", Vec::from_iter(self.chart.clone()));
        add("--version", Vec::from_iter(self.version.clone()));
        add("--values", self.values.clone());
        add("--set", self.set.iter().map(|values| without_credentials(values)).collect());
        add("--release", self.release.iter().map(|(namespace, name)| format!("{namespace}/{name}")).collect());
        add("--revision", self.revision.iter().map(u32::to_string).collect());
        add("--retire", Vec::from_iter(self.retire.versions()));
        let method = self.method.and_then(|method| method.to_possible_value());
        add("--method", method.iter().map(|method| method.get_name().to_owned()).collect());
        add("--field-manager", Vec::from_iter(self.field_manager.clone()));
        add("--ignore", self.ignore.iter().map(ToString::to_string).collect());
        let switches = [("--deprecated", self.deprecated), ("--prune", self.prune)];
        words.extend(switches.into_iter().filter(|(_, is_set)| *is_set).map(|(flag, _)| flag.to_owned()));
        words.extend(self.deployed_values.given().map(|(flag, _)| flag.to_owned()));
        Invocation { release: words, reads_stdin: self.reads_stdin(), accepted, ..global.invocation() }
    }

    pub fn exit<'a>(&self, findings: impl IntoIterator<Item = &'a Finding>) -> Exit {
        if findings.into_iter().any(|finding| finding.fails(self.strict)) { Exit::Blocked } else { Exit::Done }
    }

    /// Each `--ignore` that covers none of these findings.
    pub fn unmatched_ignores<'a>(&self, findings: impl Iterator<Item = &'a Finding> + Clone) -> Vec<Ignore> {
        let is_unmatched = |ignore: &&Ignore| !findings.clone().any(|finding| finding.is_covered_by(ignore));
        self.ignore.iter().filter(is_unmatched).cloned().collect()
    }
}

/// A release that must hold CRDs, from files alone.
pub async fn read_files(paths: &[PathBuf]) -> Result<Release, Error> {
    let sources: Vec<_> = paths.iter().cloned().map(Source::Path).collect();
    let release = Release::from_documents(release::read(&sources).await?)?;
    if release.crds.is_empty() {
        return Err(InputError::NoCrd(text::list(sources.iter().map(Source::name), 10)).into());
    }
    Ok(release)
}

/// A suggested command repeats `--set`, since values decide which CRDs a chart has. A credential does not.
fn without_credentials(values: &str) -> String {
    let is_credential = |key: &str| {
        let key = key.to_lowercase();
        ["password", "secret", "token"].iter().any(|word| key.contains(word))
            || key.split(['.', '_', '[']).any(|step| ["key", "keys", "keyid"].iter().any(|end| step.ends_with(end)))
    };
    let hide = |pair: &str| match pair.split_once('=') {
        Some((key, value)) if is_credential(key) && !matches!(value, "true" | "false") => format!("{key}=HIDDEN"),
        _ => pair.to_owned(),
    };
    values.replace("\\,", "\0").split(',').map(hide).collect::<Vec<_>>().join(",").replace('\0', "\\,")
}

fn helm_release(text: &str) -> Result<(String, String), &'static str> {
    let is_name = |name: &str| !name.is_empty() && !name.starts_with('-') && !name.contains('/');
    let parts = text.split_once('/').filter(|(namespace, name)| is_name(namespace) && is_name(name));
    parts.map(|(namespace, name)| (namespace.to_owned(), name.to_owned())).ok_or("write it as NAMESPACE/NAME")
}

fn ignore(text: &str) -> Result<Ignore, String> {
    let (code, resource) =
        text.split_once('=').map_or((text, None), |(code, resource)| (code, Some(resource.to_owned())));
    let unknown = |_| {
        format!("{code:?} is no finding's code. They are {}", text::list(Code::all().map(|code| code.to_string()), 99))
    };
    Ok(Ignore { code: Code::from_str(code, true).map_err(unknown)?, resource })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_credential_is_hidden() {
        assert_eq!(
            without_credentials("keycloak.replicas=2,apiKey=a,tls.key=b,auth.password=c,secrets.create=true"),
            "keycloak.replicas=2,apiKey=HIDDEN,tls.key=HIDDEN,auth.password=HIDDEN,secrets.create=true"
        );
    }
}
