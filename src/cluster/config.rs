//! Finds the cluster as kubectl does.

use std::env;
use std::path::PathBuf;

use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

use crate::model::text;

#[derive(Clone, Debug, Default)]
pub struct ConfigSource {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("no kubeconfig was found at {0}. Give one with --kubeconfig or KUBECONFIG")]
    Missing(String),
    #[error("the kubeconfig {} cannot be read: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: String },
    #[error("the kubeconfig has no {wanted}. Choose one with --context; it has: {known}")]
    NoContext { wanted: String, known: String },
    #[error("the kubeconfig cannot be used: {0}")]
    Unusable(String),
    #[error("this looks like a pod, but its service account cannot be used: {0}")]
    InCluster(#[from] kube::config::InClusterError),
}

impl ConfigSource {
    pub async fn load(&self) -> Result<Config, ConfigError> {
        let paths = self.paths();
        // Like kubectl, pass over the missing files of a list.
        let present: Vec<&PathBuf> = paths.iter().filter(|path| path.exists()).collect();
        if present.is_empty() {
            let may_be_pod = self.kubeconfig.is_none() && self.context.is_none();
            if may_be_pod && env::var_os("KUBERNETES_SERVICE_HOST").is_some_and(|host| !host.is_empty()) {
                return Ok(Config::incluster()?);
            }
            let paths: Vec<_> = paths.iter().map(|path| path.display().to_string()).collect();
            return Err(ConfigError::Missing(paths.join(" or ")));
        }
        let merged = present.into_iter().try_fold(Kubeconfig::default(), |merged, path| {
            let next = Kubeconfig::read_from(path).and_then(|next| merged.merge(next));
            next.map_err(|error| ConfigError::Unreadable { path: path.clone(), cause: headline(&error) })
        })?;

        let name = self.context.clone().or_else(|| merged.current_context.clone()).unwrap_or_default();
        if merged.contexts.iter().all(|context| context.name != name) {
            let known = text::list(merged.contexts.iter().map(|context| &context.name), 10);
            let wanted = if name.is_empty() { "current context".to_owned() } else { format!("context {name:?}") };
            return Err(ConfigError::NoContext {
                wanted,
                known: if known.is_empty() { "none".to_owned() } else { known },
            });
        }
        let options = KubeConfigOptions { context: Some(name), ..KubeConfigOptions::default() };
        Config::from_custom_kubeconfig(merged, &options).await.map_err(|error| ConfigError::Unusable(headline(&error)))
    }

    pub(super) fn flags(&self) -> String {
        let kubeconfig = self.kubeconfig.as_ref().map(|path| path.to_string_lossy().into_owned());
        let flags = [("--kubeconfig", kubeconfig), ("--context", self.context.clone())];
        flags.into_iter().filter_map(|(flag, value)| Some(format!(" {flag} {}", text::shell_word(&value?)))).collect()
    }

    fn paths(&self) -> Vec<PathBuf> {
        match (&self.kubeconfig, env::var_os("KUBECONFIG").filter(|list| !list.is_empty())) {
            (Some(path), _) => vec![path.clone()],
            (None, Some(list)) => env::split_paths(&list).filter(|path| !path.as_os_str().is_empty()).collect(),
            (None, None) => vec![env::home_dir().unwrap_or_else(|| "~".into()).join(".kube").join("config")],
        }
    }
}

/// Below its first line, a YAML error quotes the file, which holds credentials.
fn headline(error: &KubeconfigError) -> String {
    error.to_string().lines().next().unwrap_or_default().to_owned()
}
