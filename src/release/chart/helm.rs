//! The user's own `helm`. Each value is joined to its flag, and names come after `--`, so that none is taken for a flag.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use super::values::DeployedValues;
use crate::release::download::without_secrets;
use crate::release::program::{self, RenderError};

/// What `helm template` calls a release that is given no name.
const UNNAMED_RELEASE: &str = "release-name";
const MOST_CHATTER: usize = 1 << 20;

/// What Helm would learn from the cluster.
#[derive(Clone, Default)]
pub struct RenderContext {
    pub kube_version: Option<String>,
    pub api_versions: Vec<String>,
    /// Of the release that is upgraded.
    pub deployed: Option<DeployedValues>,
    /// The flags by which Helm reaches the same cluster.
    pub cluster_flags: Vec<String>,
}

/// A chart that has to be fetched.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RemoteChart {
    /// A name in `repository`. Without one, it is `repo/name` or a URL.
    pub chart: String,
    pub repository: Option<String>,
    pub version: Option<String>,
    pub is_plain_http: bool,
}

/// A chart on disk, which may be there only for as long as this is.
pub struct LocalChart {
    pub path: PathBuf,
    pub _folder: Option<TempDir>,
}

/// One run of `helm template`. It has no `Debug`, since values hold passwords.
#[derive(Default)]
pub struct Template {
    /// The namespace and the name.
    pub release: Option<(String, String)>,
    /// They go through a pipe, so that they are neither on a command line nor on disk.
    pub values: Option<Value>,
    /// More flags, each with its value.
    pub flags: Vec<String>,
    pub skips_crds: bool,
    pub is_upgrade: bool,
}

impl Template {
    /// At most `most` bytes of the chart's manifests.
    pub async fn offline(&self, chart: &Path, context: &RenderContext, most: usize) -> Result<Vec<u8>, RenderError> {
        let version = context.kube_version.iter().map(|version| format!("--kube-version={version}"));
        let apis = context.api_versions.iter().map(|version| format!("--api-versions={version}"));
        self.run(chart, version.chain(apis).collect(), most).await
    }

    /// Here `lookup` and `.Capabilities` are as in the upgrade. So the error may quote anything in the cluster.
    pub async fn on_cluster(&self, chart: &Path, context: &RenderContext, most: usize) -> Result<Vec<u8>, RenderError> {
        let mut flags = context.cluster_flags.clone();
        flags.push("--dry-run=server".to_owned());
        flags.extend(is_helm_3().await?.then(|| "--validate".to_owned()));
        self.run(chart, flags, most).await
    }

    async fn run(&self, chart: &Path, more: Vec<String>, most: usize) -> Result<Vec<u8>, RenderError> {
        let mut helm = Command::new("helm");
        helm.args(self.arguments(more)).arg(chart);
        program::run(helm, self.values.clone(), most).await
    }

    fn arguments(&self, more: Vec<String>) -> Vec<String> {
        let switches = [
            ("--include-crds", !self.skips_crds),
            ("--is-upgrade", self.is_upgrade),
            ("--values=-", self.values.is_some()),
        ];
        let mut arguments = vec!["template".to_owned(), "--skip-tests".to_owned()];
        arguments.extend(switches.into_iter().filter(|(_, is_set)| *is_set).map(|(flag, _)| flag.to_owned()));
        arguments.extend(more.into_iter().chain(self.flags.clone()));
        arguments.extend(self.release.iter().map(|(namespace, _)| format!("--namespace={namespace}")));
        arguments.extend(["--", self.release.as_ref().map_or(UNNAMED_RELEASE, |(_, name)| name)].map(str::to_owned));
        arguments
    }
}

pub async fn is_helm_3() -> Result<bool, RenderError> {
    let mut helm = Command::new("helm");
    helm.args(["version", "--short"]);
    Ok(program::run(helm, None, MOST_CHATTER).await?.starts_with(b"v3"))
}

pub async fn pull(remote: &RemoteChart) -> Result<LocalChart, RenderError> {
    let mut flags = Vec::from_iter(remote.repository.iter().map(|url| format!("--repo={url}")));
    flags.extend(remote.version.iter().map(|version| format!("--version={version}")));
    flags.extend(remote.is_plain_http.then(|| "--plain-http".to_owned()));
    archive("pull", flags, Path::new(&remote.chart)).await.map_err(|error| match error {
        RenderError::Failed { program, said } => {
            let urls = remote.repository.iter().chain([&remote.chart]);
            RenderError::Failed { program, said: urls.fold(said, |said, url| said.replace(url, &without_secrets(url))) }
        }
        other => other,
    })
}

/// A folder's chart, less what its `.helmignore` names.
pub async fn package(folder: &Path) -> Result<LocalChart, RenderError> {
    archive("package", Vec::new(), folder).await
}

/// Fetches the subcharts of a chart into its folder.
pub async fn update_dependencies(folder: &Path) -> Result<(), RenderError> {
    let mut helm = Command::new("helm");
    helm.args(["dependency", "update", "--"]).arg(folder);
    program::run(helm, None, MOST_CHATTER).await.map(drop)
}

async fn archive(verb: &str, flags: Vec<String>, chart: &Path) -> Result<LocalChart, RenderError> {
    let failed = |error| RenderError::Io("helm".to_owned(), error);
    let folder = TempDir::new().map_err(failed)?;
    let mut helm = Command::new("helm");
    helm.arg(verb).args(flags).arg("--destination").arg(folder.path()).arg("--").arg(chart);
    program::run(helm, None, MOST_CHATTER).await?;
    let written =
        fs::read_dir(folder.path()).and_then(|mut all| all.next().unwrap_or(Err(io::ErrorKind::NotFound.into())));
    Ok(LocalChart { path: written.map_err(failed)?.path(), _folder: Some(folder) })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn no_name_is_taken_for_a_flag_and_no_value_is_among_the_arguments() {
        let template = Template {
            release: Some(("--post-renderer=x".to_owned(), "-n".to_owned())),
            values: Some(json!({"password": "hunter2"})),
            ..Template::default()
        };
        assert_eq!(
            template.arguments(Vec::new()).join(" "),
            "template --skip-tests --include-crds --values=- --namespace=--post-renderer=x -- -n"
        );
    }
}
