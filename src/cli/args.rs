//! Flags that several commands share.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use http::Uri;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::confirm::Keyboard;
use super::exit::Error;
use super::output::{self, OutputFormat};
use crate::api::PRODUCT;
use crate::cluster::{Cluster, ConfigSource, ConnectError, Limits};
use crate::migrate::save::{Backup, Store};
use crate::migrate::{Engine, Options};
use crate::model::validate::is_dns_label;
use crate::model::{AcceptedLoss, duration};
use crate::render::{ClusterFlags, Invocation, StoreFlag};
use crate::repair::RepairOptions;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use; repeat it for a fleet, with status, check, migrate and prepare
    #[arg(long = "context", global = true, value_name = "NAME")]
    contexts: Vec<String>,
    /// Use every context of the kubeconfig, likewise
    #[arg(long, global = true, conflicts_with = "contexts")]
    all_contexts: bool,
    /// Set where these are the flags for one cluster of a fleet.
    #[arg(skip)]
    is_member: bool,
    /// The form of the result
    #[arg(short, long, global = true, value_name = "FORMAT", default_value = "table")]
    pub output: OutputFormat,
    /// How long one request may take
    #[arg(long, global = true, value_name = "DURATION", default_value = "75s", value_parser = positive_duration)]
    request_timeout: Duration,
    /// How long a request is retried while the API server is away or throttling
    #[arg(long, global = true, value_name = "DURATION", default_value = "60s", value_parser = duration::parse)]
    retry_for: Duration,
}

impl Global {
    pub fn is_fleet(&self) -> bool {
        self.all_contexts || self.contexts.iter().any(|context| *context != self.contexts[0])
    }

    /// The contexts, each once, if the command is for more than one cluster.
    pub fn fleet(&self) -> Result<Option<Vec<String>>, Error> {
        if !self.is_fleet() {
            return Ok(None);
        }
        let mut contexts = if self.all_contexts {
            self.source().contexts().map_err(ConnectError::from)?
        } else {
            self.contexts.clone()
        };
        let mut seen = BTreeSet::new();
        contexts.retain(|context| seen.insert(context.clone()));
        if contexts.is_empty() {
            Err(Error::Usage("the kubeconfig has no contexts".to_owned()))
        } else {
            Ok(Some(contexts))
        }
    }

    pub fn member(&self, context: &str) -> Self {
        Self { contexts: vec![context.to_owned()], all_contexts: false, is_member: true, ..self.clone() }
    }

    pub fn member_name(&self) -> Option<&str> {
        if self.is_member { self.contexts.first().map(String::as_str) } else { None }
    }

    /// What tells this cluster's lines from the others' on stderr.
    pub fn prefix(&self) -> String {
        self.member_name().map(|context| format!("[{context}] ")).unwrap_or_default()
    }

    pub fn note(&self, line: &str) {
        output::note(&(self.prefix() + line));
    }

    pub fn invocation(&self) -> Invocation {
        let kubeconfig = self.kubeconfig.as_ref().map(|path| path.to_string_lossy().into_owned());
        Invocation { cluster: ClusterFlags { kubeconfig, contexts: self.contexts.clone() }, ..Invocation::default() }
    }

    /// The flags by which Helm reaches the same cluster.
    pub fn helm_flags(&self) -> Vec<String> {
        let kubeconfig = self.kubeconfig.iter().map(|file| format!("--kubeconfig={}", file.display()));
        kubeconfig.chain(self.contexts.first().map(|context| format!("--kube-context={context}"))).collect()
    }

    fn source(&self) -> ConfigSource {
        ConfigSource { kubeconfig: self.kubeconfig.clone(), context: self.contexts.first().cloned() }
    }

    pub async fn connect(&self, pace: &PaceArgs) -> Result<Cluster, Error> {
        let (request_timeout, retry_for) = (self.request_timeout, self.retry_for);
        let limits = Limits { qps: pace.qps, concurrency: pace.concurrency.into(), request_timeout, retry_for };
        Ok(Cluster::connect(self.source(), limits).await?)
    }

    /// An engine for a command that only looks.
    pub async fn reader(&self, pace: &PaceArgs) -> Result<Engine, Error> {
        Ok(Engine::start(self.connect(pace).await?, Duration::ZERO, Vec::new()).await?)
    }
}

#[derive(clap::Args)]
pub struct PaceArgs {
    /// The most requests a second, for each cluster; 0 for no cap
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
    pace: PaceArgs,
}

impl EngineArgs {
    pub async fn start(&self, global: &Global) -> Result<Engine, Error> {
        if global.is_member && !self.api_servers.is_empty() {
            return Err(Error::Usage(
                "--api-server names the servers of one cluster, so it takes one --context".to_owned(),
            ));
        }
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
    /// Append each object, whole, to this private file before its first write, in place of saving only removed values
    #[arg(long, value_name = "FILE", conflicts_with = "save_namespace")]
    backup: Option<PathBuf>,
    #[command(flatten)]
    pub save: SaveArgs,
    #[command(flatten)]
    loss: LossArgs,
    /// Do not ask on a terminal before losing data or editing a CRD
    #[arg(short, long)]
    yes: bool,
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

    pub fn accepted(&self) -> AcceptedLoss {
        self.loss.accepted()
    }

    pub fn keyboard(&self, is_stdin_taken: bool) -> Option<Keyboard> {
        if self.yes { None } else { Keyboard::find(is_stdin_taken) }
    }

    pub fn store_flag(&self) -> Option<StoreFlag> {
        let backup = self.backup.as_ref().map(|path| StoreFlag::Backup(path.to_string_lossy().into_owned()));
        backup.or(self.save.save_namespace.clone().map(StoreFlag::SaveNamespace))
    }

    pub fn options(&self, global: &Global, retire: BTreeSet<String>) -> Result<Options, Error> {
        let mut options = Options {
            dry_run: self.dry_run,
            force: self.force,
            retire,
            accepted: self.accepted(),
            store: self.save.store(),
            ..Options::default()
        };
        let Some(path) = &self.backup else { return Ok(options) };
        let path = global.member_name().map_or_else(|| path.clone(), |context| backup_of(path, context));
        let unusable = |error| Error::Usage(format!("the backup {} cannot be opened: {error}", path.display()));
        if self.dry_run {
            could_be_backup(&path).map_err(unusable)?;
            options.would_back_up = true;
        } else {
            options.store = Store::Backup(Arc::new(Backup::open(&path).map_err(unusable)?));
        }
        if global.is_member && !self.dry_run {
            global.note(&format!("the backup is {}", path.display()));
        }
        Ok(options)
    }
}

/// `backup.yaml` becomes `backup.CONTEXT.yaml`. A context may be any text, and no two may share a file.
fn backup_of(path: &Path, context: &str) -> PathBuf {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    let extension = path.extension().map(|extension| format!(".{}", extension.display())).unwrap_or_default();
    path.with_extension(format!("{}{extension}", utf8_percent_encode(context, ESCAPED)))
}

/// What a dry run can tell without creating the file.
fn could_be_backup(path: &Path) -> std::io::Result<()> {
    match path.metadata() {
        Ok(found) if found.is_file() => Ok(()),
        Ok(_) => Err(std::io::Error::other("it is not a regular file")),
        Err(_) => Path::new(".").join(path).parent().unwrap_or(path).metadata().map(drop),
    }
}

#[derive(clap::Args)]
pub struct SaveArgs {
    /// Keep saved values in Secrets of this namespace [default: files in $XDG_STATE_HOME/storage-migrator]
    #[arg(long, value_name = "NAMESPACE", value_parser = namespace_name)]
    save_namespace: Option<String>,
}

impl SaveArgs {
    pub fn namespace(&self) -> Option<&str> {
        self.save_namespace.as_deref()
    }

    pub fn store(&self) -> Store {
        if let Some(namespace) = self.save_namespace.clone() {
            return Store::Secrets { namespace };
        }
        // The XDG specification has a relative path ignored.
        let folder = |variable| std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
        let state = folder("XDG_STATE_HOME").or_else(|| Some(folder("HOME")?.join(".local/state")));
        state.map_or(Store::Nowhere, |state| Store::Folder(state.join(PRODUCT)))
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
    pub fn options(&self, run: &RunArgs) -> RepairOptions {
        let may_edit_crds = self.allow_crd_changes;
        RepairOptions { may_edit_crds, backs_up: run.backup.is_some(), repairs_references: false }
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

pub fn version_name(text: &str) -> Result<String, &'static str> {
    let is_label = text.starts_with(|c: char| c.is_ascii_lowercase())
        && text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    if is_label { Ok(text.to_owned()) } else { Err("write the bare version in lower case, such as v1beta1") }
}

pub fn namespace_name(text: &str) -> Result<String, &'static str> {
    if is_dns_label(text) {
        Ok(text.to_owned())
    } else {
        Err("a namespace's name has lower-case letters, digits and dashes")
    }
}

pub fn loss_path(text: &str) -> Result<String, &'static str> {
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
