//! Flags that several commands share.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use http::Uri;

use super::exit::Error;
use super::output::Format;
use crate::cluster::{Cluster, ConfigSource, Limits};
use crate::migrate::{Backup, Engine, Options};
use crate::model::duration;
use crate::model::path::AcceptedLoss;
use crate::upgrade::Terms;

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// The form of the result
    #[arg(short, long, global = true, value_name = "FORMAT", default_value = "table")]
    pub output: Format,
    /// How long one request may take
    #[arg(long, global = true, value_name = "DURATION", default_value = "75s", value_parser = positive_duration)]
    request_timeout: Duration,
    /// How long a request is retried while the API server is away or throttling
    #[arg(long, global = true, value_name = "DURATION", default_value = "60s", value_parser = duration::parse)]
    retry_for: Duration,
}

impl Global {
    pub async fn connect(&self, pace: &Pace) -> Result<Cluster, Error> {
        let source = ConfigSource { kubeconfig: self.kubeconfig.clone(), context: self.context.clone() };
        let (request_timeout, retry_for) = (self.request_timeout, self.retry_for);
        Ok(Cluster::connect(
            source,
            Limits { qps: pace.qps, concurrency: pace.concurrency.into(), request_timeout, retry_for },
        )
        .await?)
    }

    /// An engine for a command that only looks.
    pub async fn reader(&self, pace: &Pace) -> Result<Engine, Error> {
        Ok(Engine::start(self.connect(pace).await?, Duration::ZERO, Vec::new()).await?)
    }
}

#[derive(clap::Args)]
pub struct Pace {
    /// The most requests a second, for the whole process; 0 for no cap
    #[arg(long, value_name = "N", default_value_t = 200)]
    qps: u32,
    /// The most requests in flight; fewer are sent while the server throttles or slows down
    #[arg(long, value_name = "N", default_value_t = 16, value_parser = clap::value_parser!(u16).range(1..=1024))]
    concurrency: u16,
}

/// For whatever migrates.
#[derive(clap::Args)]
pub struct EngineArgs {
    /// How old a change of the storage version must be; keep it above the API server's --request-timeout
    #[arg(long, value_name = "DURATION", default_value = "65s", value_parser = duration::parse)]
    settle: Duration,
    /// An API server that must have seen the storage version; name each one [default: sample the kubeconfig's address]
    #[arg(long = "api-server", value_name = "URL", value_parser = server_url)]
    api_servers: Vec<Uri>,
    #[command(flatten)]
    pace: Pace,
}

impl EngineArgs {
    pub async fn start(&self, global: &Global) -> Result<Engine, Error> {
        let cluster = global.connect(&self.pace).await?;
        let is_plain = |url: &Uri| url.scheme_str() == Some("http");
        if let Some(plain) = self.api_servers.iter().find(|url| is_plain(url) && !is_plain(&cluster.url())) {
            return Err(Error::Usage(format!(
                "--api-server {plain} would send the credentials unencrypted. Use https://"
            )));
        }
        Ok(Engine::start(cluster, self.settle, self.api_servers.clone()).await?)
    }
}

/// For the commands that migrate.
#[derive(clap::Args)]
pub struct RunArgs {
    /// Report what would happen, and write nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Rewrite every object even if storedVersions is clean, as after a trim by hand or an etcd restore
    #[arg(long)]
    force: bool,
    /// Append each object to this private file before its first write
    #[arg(long, value_name = "FILE")]
    backup: Option<PathBuf>,
    #[command(flatten)]
    loss: LossArgs,
    /// Do not ask on a terminal before losing data or editing a CRD
    #[arg(short, long)]
    pub yes: bool,
    /// Give up after this long [default: never]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    timeout: Option<Duration>,
    #[command(flatten)]
    pub engine: EngineArgs,
}

impl RunArgs {
    /// As with kubectl, zero means none.
    pub fn timeout(&self) -> Option<Duration> {
        self.timeout.filter(|timeout| !timeout.is_zero())
    }

    pub fn options(&self, retire: BTreeSet<String>) -> Result<Options, Error> {
        let open = |path: &PathBuf| {
            Backup::open(path)
                .map_err(|error| Error::Usage(format!("the backup {} cannot be opened: {error}", path.display())))
        };
        let backup = self.backup.as_ref().filter(|_| !self.dry_run).map(open).transpose()?.map(Arc::new);
        let accepted = self.loss.accepted();
        Ok(Options { dry_run: self.dry_run, force: self.force, retire, accepted, backup, ..Options::default() })
    }
}

#[derive(clap::Args)]
pub struct LossArgs {
    /// Accept the loss of this path and all below it, or with no path, of anything; repeatable
    #[arg(long, value_name = "PATH", num_args = 0..=1, require_equals = true, default_missing_value = "*", value_parser = loss_path)]
    allow_data_loss: Vec<String>,
}

impl LossArgs {
    pub fn accepted(&self) -> AcceptedLoss {
        AcceptedLoss::new(&self.allow_data_loss)
    }
}

#[derive(clap::Args)]
pub struct EditArgs {
    /// Edit a CRD's spec where that is needed; without this, the steps are only printed
    #[arg(long)]
    allow_crd_changes: bool,
}

impl EditArgs {
    pub fn terms<'a>(&self, engine: &'a Engine, options: &'a Options) -> Terms<'a> {
        Terms { options, may_edit: self.allow_crd_changes, cluster_flags: engine.cluster.flags() }
    }
}

#[derive(clap::Args)]
pub struct RetireArgs {
    /// Ask whether this version can be removed: not the storage version, not stored, named by no field owner; repeatable
    #[arg(long, value_name = "VERSION", value_delimiter = ',', value_parser = version_name)]
    retire: Vec<String>,
}

impl RetireArgs {
    pub fn versions(&self) -> BTreeSet<String> {
        self.retire.iter().cloned().collect()
    }
}

fn positive_duration(text: &str) -> Result<Duration, String> {
    let duration = duration::parse(text).map_err(|error| error.to_string())?;
    if duration.is_zero() { Err("it must be longer than 0s".to_owned()) } else { Ok(duration) }
}

fn server_url(text: &str) -> Result<Uri, &'static str> {
    let is_server = |url: &Uri| {
        matches!(url.scheme_str(), Some("https" | "http"))
            && url.authority().is_some_and(|host| !host.as_str().contains('@'))
    };
    text.parse().ok().filter(is_server).ok_or("write it as https://HOST:PORT")
}

fn version_name(text: &str) -> Result<String, &'static str> {
    let is_label = text.starts_with(|c: char| c.is_ascii_lowercase())
        && text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    if is_label { Ok(text.to_owned()) } else { Err("write the bare version in lower case, such as v1beta1") }
}

fn loss_path(text: &str) -> Result<String, &'static str> {
    let unquoted = text.split("[\"").next().unwrap_or_default();
    if text.trim_matches(['.', ' ']).is_empty() {
        Err("name a path, such as spec.legacyField, or * for all")
    } else if unquoted.contains(',') {
        Err("give the flag once for each path")
    } else if unquoted.split('[').skip(1).any(|index| index.starts_with(|c: char| c.is_ascii_digit())) {
        Err("a path covers every item of a list: write [] in place of the index")
    } else {
        Ok(text.to_owned())
    }
}
