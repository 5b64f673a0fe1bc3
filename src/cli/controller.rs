use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use wildmatch::WildMatch;

use super::args::{self, EngineArgs, Global};
use super::exit::{Error, Exit};
use super::signal::Cutoff;
use crate::api::{PRODUCT, Reason};
use crate::controller::{self, Context, Election, Groups, Health, Leadership, Metrics, Scope, VersionTracker};
use crate::guard::{GuardConfig, GuardOptions};
use crate::migrate::save::Store;
use crate::model::{Obstacle, duration};

#[derive(clap::Args)]
pub struct ControllerArgs {
    /// Work only in these API groups; custom is every custom group, core is the group of Secrets, and an empty list is none [default: all]
    #[arg(long, value_name = "GROUP,...", value_delimiter = ',')]
    api_groups: Option<Vec<String>>,
    /// Keep this ClusterRole's rules in step with the CRDs of the custom groups
    #[arg(long, value_name = "NAME")]
    manage_role: Option<String>,
    /// How long after a change of the storage version an automatic migration starts
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = duration::parse)]
    soak: Duration,
    /// How often it looks again at which versions can go, and at Ready requests with retireVersions; 0s for never
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = recheck_interval)]
    recheck: Duration,
    /// Migrate unasked only the CRDs whose names match; repeatable
    #[arg(long, value_name = "GLOB")]
    include: Vec<String>,
    /// Never migrate unasked the CRDs whose names match; repeatable
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// Migrate only what a user's StorageMigration asks for
    #[arg(long)]
    no_auto: bool,
    /// The namespace whose Secrets keep the values that a rewrite removes [default: the context's]
    #[arg(long, value_name = "NAMESPACE", env = "POD_NAMESPACE", value_parser = args::namespace_name)]
    save_namespace: Option<String>,
    #[command(flatten)]
    engine: EngineArgs,
    /// Where /healthz, /readyz and /metrics are served
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:8080")]
    listen: SocketAddr,
    /// Whether to refuse a change of a CRD that destroys data, or only to warn of it
    #[arg(long, value_name = "MODE", default_value = "off")]
    guard: GuardMode,
    /// Where the guard's webhook is served, at the path /validate
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:9443")]
    guard_listen: SocketAddr,
    /// The ValidatingWebhookConfiguration whose caBundle the guard keeps
    #[arg(long, value_name = "NAME", default_value = PRODUCT)]
    guard_config: String,
    /// The namespace of the Secret NAME-guard, which holds the guard's certificate [default: the context's]
    #[arg(long, value_name = "NAMESPACE", env = "POD_NAMESPACE", value_parser = args::namespace_name)]
    guard_namespace: Option<String>,
    /// Work only while holding a Lease
    #[arg(long)]
    leader_elect: bool,
    /// The Lease's name
    #[arg(long, value_name = "NAME", default_value = PRODUCT)]
    lease_name: String,
    /// The Lease's namespace [default: the context's]
    #[arg(long, value_name = "NAMESPACE", env = "POD_NAMESPACE")]
    lease_namespace: Option<String>,
    /// How long a dead leader's Lease holds
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = lease_duration)]
    lease_duration: Duration,
    /// The form of the log on stderr
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum GuardMode {
    Deny,
    Warn,
    Off,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

pub async fn run(global: &Global, args: ControllerArgs) -> Result<Exit, Error> {
    start_log(args.log_format);
    let mut cutoff = Cutoff::new(None)?;
    let listener = listen(args.listen, "--listen").await?;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), listen = %listener.local_addr()?, "starting");
    let mut guard_listener = None;
    if args.guard != GuardMode::Off {
        let listener = guard_listener.insert(listen(args.guard_listen, "--guard-listen").await?);
        tracing::info!(address = %listener.local_addr()?, "the guard listens");
    }
    let health = Arc::new(Health::new(Metrics::new().map_err(std::io::Error::other)?));
    let _server = AbortOnDropHandle::new(tokio::spawn(health.clone().serve(listener)));

    let start = async {
        let engine = args.engine.start(global).await?;
        let leadership = Leadership::contend(&engine.cluster, args.election()).await.map_err(|error| {
            let message = format!(
                "the Lease cannot be used: {error}. Check --lease-namespace, and the rights to get, create and patch it"
            );
            Obstacle::new(Reason::Forbidden, message)
        })?;
        Ok::<_, Error>((engine, leadership))
    };
    let Ok(started) = cutoff.race(start).await else { return Ok(Exit::Done) };
    let (engine, leadership) = started?;
    let recheck = (!args.recheck.is_zero()).then_some(args.recheck);
    let of_context = || engine.cluster.unpaced_client().default_namespace().to_owned();
    let store = Store::Secrets { namespace: args.save_namespace.clone().unwrap_or_else(of_context) };
    let namespace = args.guard_namespace.clone().unwrap_or_else(of_context);
    let config = GuardConfig { name: args.guard_config.clone(), namespace };
    let guard =
        guard_listener.map(|listener| GuardOptions { listener, config, only_warns: args.guard == GuardMode::Warn });
    let (scope, soak, role) = (args.scope(), args.soak, args.manage_role);
    let context = Context { engine, store, scope, soak, recheck, role, health, versions: VersionTracker::default() };
    let was_told_to_stop = controller::run(context, leadership, guard, cutoff.race(std::future::pending::<()>())).await;
    tracing::info!("stopped");
    Ok(if was_told_to_stop { Exit::Done } else { Exit::Blocked })
}

async fn listen(address: SocketAddr, flag: &str) -> Result<TcpListener, Error> {
    let cannot =
        |error| Error::Usage(format!("cannot listen on {address}: {error}. Choose another address with {flag}"));
    TcpListener::bind(address).await.map_err(cannot)
}

impl ControllerArgs {
    fn scope(&self) -> Scope {
        let groups = match &self.api_groups {
            Some(names) if names.iter().all(|name| name.trim() != "*") => {
                let names = names.iter().map(|name| name.trim().to_lowercase()).filter(|name| !name.is_empty());
                let mut names: BTreeSet<_> =
                    names.map(|name| if name == "core" { String::new() } else { name }).collect();
                if names.remove("custom") { Groups::CustomAnd(names) } else { Groups::Only(names) }
            }
            _ => Groups::All,
        };
        let globs = |globs: &[String]| {
            let each = globs.iter().flat_map(|list| list.split(','));
            each.map(|glob| WildMatch::new(&glob.trim().to_lowercase())).collect()
        };
        Scope { groups, automatic: !self.no_auto, include: globs(&self.include), exclude: globs(&self.exclude) }
    }

    fn election(&self) -> Option<Election> {
        self.leader_elect.then(|| Election {
            name: self.lease_name.clone(),
            namespace: self.lease_namespace.clone(),
            duration: self.lease_duration,
        })
    }
}

fn lease_duration(text: &str) -> Result<Duration, String> {
    let duration = duration::parse(text).map_err(|error| error.to_string())?;
    if duration < Duration::from_secs(3) { Err("it must be at least 3s".to_owned()) } else { Ok(duration) }
}

fn recheck_interval(text: &str) -> Result<Duration, String> {
    let interval = duration::parse(text).map_err(|error| error.to_string())?;
    if interval.is_zero() || interval >= Duration::from_secs(1) {
        Ok(interval)
    } else {
        Err("it must be at least 1s, or 0s for never".to_owned())
    }
}

fn start_log(format: LogFormat) {
    // kube's own log quotes the replies that it cannot parse, so it stays off.
    let targets = Targets::new().with_target(env!("CARGO_CRATE_NAME"), Level::INFO);
    let layer = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    let layer = match format {
        LogFormat::Text => layer.with_ansi(std::io::stderr().is_terminal()).boxed(),
        LogFormat::Json => layer.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry().with(layer).with(targets).init();
}
