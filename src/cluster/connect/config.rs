//! Finds the cluster as kubectl does.

use std::env;
use std::path::PathBuf;

use kube::Config;
use kube::config::{AuthInfo, Cluster, Kubeconfig};

use super::address::{self, Address, AddressError};
use super::kubeconfig;
use super::proxy::{ProxyError, ProxySource};
use super::transport::TransportError;
use crate::cluster::web::Trust;
use crate::model::text;

/// The flags that choose a cluster.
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
    #[error("the kubeconfig's server is not an https or http URL: {0}")]
    Server(#[from] AddressError),
    #[error(transparent)]
    Proxy(ProxyError),
    #[error("this looks like a pod, but its service account cannot be used: {0}")]
    InCluster(#[from] kube::config::InClusterError),
}

impl From<TransportError> for ConfigError {
    fn from(error: TransportError) -> Self {
        match error {
            // The fault may be the environment's, and not the kubeconfig's.
            TransportError::Proxy(error) => Self::Proxy(error),
            _ => unusable(error),
        }
    }
}

fn unusable(error: impl ToString) -> ConfigError {
    ConfigError::Unusable(error.to_string())
}

/// One context of a kubeconfig, or a pod's service account.
#[derive(Clone)]
pub struct Settings {
    pub config: Config,
    pub trust: Trust,
    pub proxies: ProxySource,
    pub context: Option<String>,
    pub user: Option<UserEntry>,
}

impl Settings {
    fn in_pod() -> Result<Self, ConfigError> {
        let config = Config::incluster()?;
        let trust = config.root_cert_file.clone().map_or(Trust::Given(Vec::new()), Trust::File);
        // A proxy that is set for every pod leads out of the cluster, and not to its API server.
        Ok(Self { config, trust, proxies: ProxySource::Direct, context: None, user: None })
    }

    /// kube's own conversion fails on proxy variables that kubectl accepts, and keeps a password in the server's URL.
    fn of(cluster: Cluster, mut user: AuthInfo) -> Result<Self, ConfigError> {
        let server = cluster.server.as_deref().ok_or_else(|| unusable("its cluster has no server"))?;
        let Address { uri, login } = Address::of_server(server)?;
        if !address::has_scheme(server) {
            // This means plain HTTP, perhaps by mistake. Like kubectl, send no credentials that way.
            user = impersonation_only(user);
        }
        if let Some(login) = login {
            // As for kubectl, the URL's login takes the place of a token.
            (user.token, user.token_file, user.auth_provider) = (None, None, None);
            (user.username, user.password) = (Some(login.user), Some(login.password.into()));
        }
        if let Some(plugin) = user.exec.as_mut().filter(|plugin| plugin.provide_cluster_info) {
            plugin.cluster = Some((&cluster).try_into().map_err(unusable)?);
        }
        let trust =
            Trust::load(cluster.certificate_authority_data.as_deref(), cluster.certificate_authority.as_deref())
                .map_err(unusable)?;
        let mut config = Config::new(uri);
        config.auth_info = user;
        config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or(false);
        config.tls_server_name = cluster.tls_server_name;
        let proxies = cluster.proxy_url.map_or(ProxySource::Environment, ProxySource::Kubeconfig);
        Ok(Self { config, trust, proxies, context: None, user: None })
    }
}

fn impersonation_only(user: AuthInfo) -> AuthInfo {
    let AuthInfo { impersonate, impersonate_uid, impersonate_groups, impersonate_user_extra, .. } = user;
    AuthInfo { impersonate, impersonate_uid, impersonate_groups, impersonate_user_extra, ..AuthInfo::default() }
}

/// Where a user is defined, which is where its new tokens are saved.
#[derive(Clone)]
pub struct UserEntry {
    pub name: String,
    pub file: PathBuf,
}

/// Several kubeconfig files as one. The first to define a name wins.
#[derive(Default)]
struct Merged {
    kubeconfig: Kubeconfig,
    users: Vec<UserEntry>,
}

impl ConfigSource {
    /// The names of all contexts of the merged kubeconfig, sorted.
    pub fn contexts(&self) -> Result<Vec<String>, ConfigError> {
        Ok(self.merge()?.context_names())
    }

    pub fn load(&self) -> Result<Settings, ConfigError> {
        let may_be_pod = self.kubeconfig.is_none()
            && self.context.is_none()
            && env::var_os("KUBERNETES_SERVICE_HOST").is_some_and(|host| !host.is_empty());
        match self.merge() {
            Err(ConfigError::Missing(_)) if may_be_pod => Settings::in_pod(),
            merged => merged?.select(self.context.as_deref()),
        }
    }

    /// The same context as `earlier`, as the files have it now. `None` if it is gone, or leads to another cluster.
    pub fn reload(&self, earlier: &Settings) -> Option<Settings> {
        // A pipe can be read only once.
        if self.paths().iter().any(|path| path.exists() && !path.is_file()) {
            return None;
        }
        let settings = self.merge().ok()?.select(Some(earlier.context.as_ref()?)).ok()?;
        (settings.config.cluster_url == earlier.config.cluster_url).then_some(settings)
    }

    pub fn flags(&self) -> String {
        let kubeconfig = self.kubeconfig.as_ref().map(|path| path.to_string_lossy().into_owned());
        let flags = [("--kubeconfig", kubeconfig), ("--context", self.context.clone())];
        flags.into_iter().filter_map(|(flag, value)| Some(format!(" {flag} {}", text::shell_word(&value?)))).collect()
    }

    fn merge(&self) -> Result<Merged, ConfigError> {
        let paths = self.paths();
        // Like kubectl, pass over the missing files of a list.
        let present: Vec<&PathBuf> = paths.iter().filter(|path| path.exists()).collect();
        if present.is_empty() {
            let paths: Vec<_> = paths.iter().map(|path| path.display().to_string()).collect();
            return Err(ConfigError::Missing(paths.join(" or ")));
        }
        let mut merged = Merged::default();
        for path in present {
            let unreadable = |cause| ConfigError::Unreadable { path: path.clone(), cause };
            for next in kubeconfig::read(path).map_err(|error| unreadable(error.to_string()))? {
                let users =
                    next.auth_infos.iter().map(|user| UserEntry { name: user.name.clone(), file: path.clone() });
                merged.users.extend(users);
                merged.kubeconfig = merged.kubeconfig.merge(next).map_err(|error| unreadable(error.to_string()))?;
            }
        }
        Ok(merged)
    }

    fn paths(&self) -> Vec<PathBuf> {
        match (&self.kubeconfig, env::var_os("KUBECONFIG").filter(|list| !list.is_empty())) {
            (Some(path), _) => vec![path.clone()],
            (None, Some(list)) => env::split_paths(&list).filter(|path| !path.as_os_str().is_empty()).collect(),
            (None, None) => vec![env::home_dir().unwrap_or_else(|| "~".into()).join(".kube").join("config")],
        }
    }
}

impl Merged {
    fn context_names(&self) -> Vec<String> {
        let mut names: Vec<_> = self.kubeconfig.contexts.iter().map(|context| context.name.clone()).collect();
        names.sort();
        names.dedup();
        names
    }

    /// As for kubectl, an empty name means the current context.
    fn select(self, context: Option<&str>) -> Result<Settings, ConfigError> {
        let wanted = context.filter(|name| !name.is_empty()).or(self.kubeconfig.current_context.as_deref());
        let Some(found) = self.kubeconfig.contexts.iter().find(|context| Some(&*context.name) == wanted) else {
            let known = self.context_names();
            return Err(ConfigError::NoContext {
                wanted: wanted.map_or_else(|| "current context".to_owned(), |name| format!("context {name:?}")),
                known: if known.is_empty() { "none".to_owned() } else { text::list(known, 10) },
            });
        };
        let context = found.context.clone().unwrap_or_default();
        let cluster = self.kubeconfig.clusters.into_iter().find(|entry| entry.name == context.cluster);
        let cluster = cluster.and_then(|entry| entry.cluster);
        let cluster = cluster.ok_or_else(|| unusable(format!("it has no cluster {:?}", context.cluster)))?;
        // Like kubectl, go on with no credentials if the user is missing.
        let is_user = |name: &String| Some(name) == context.user.as_ref();
        let user = self.kubeconfig.auth_infos.into_iter().find(|entry| is_user(&entry.name));

        let mut settings = Settings::of(cluster, user.and_then(|entry| entry.auth_info).unwrap_or_default())?;
        settings.context = Some(found.name.clone());
        settings.user = self.users.into_iter().find(|entry| is_user(&entry.name));
        if let Some(namespace) = context.namespace {
            settings.config.default_namespace = namespace;
        }
        Ok(settings)
    }
}
