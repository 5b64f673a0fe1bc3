//! The one engine: fence, scan, rewrite, trim. It knows no terminal, metric or StorageMigration.

mod ahead;
mod attempt;
mod breaker;
mod compare;
mod fence;
mod inspect;
mod pass;
mod remember;
mod rewrite;
mod run;
pub mod save;
mod scan;
mod single;
mod snapshot;
mod tally;
mod trim;
mod turns;

use std::collections::BTreeSet;
use std::time::Duration;

pub use inspect::{each_object, each_page};
pub use single::SingleRewrite;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use self::save::Store;
use self::turns::Turns;
use crate::api::{Checkpoint, Counts, CrdRevision, Report};
use crate::cluster::{AdmissionRules, Catalog, Cluster, Servers};
use crate::model::path::AcceptedLoss;
use crate::model::record::Writers;
use crate::model::remedy::Blocker;
use crate::model::reply::ApiError;
use crate::model::retire::StaleObjects;
use crate::model::route::{self, Check, Source};

/// The JSON of all objects that are being rewritten at once. Parsed, it is several times as much.
const BYTES_IN_FLIGHT: u32 = 6 << 20;

/// What all the migrations of one process share.
pub struct Engine {
    pub cluster: Cluster,
    pub catalog: Catalog,
    pub servers: Servers,
    admission: AdmissionRules,
    settle: Duration,
    /// Waiting at the fence takes no turn.
    turns: Turns,
    bytes: Semaphore,
}

impl Engine {
    pub async fn start(cluster: Cluster, settle: Duration, api_servers: Vec<http::Uri>) -> Result<Self, ApiError> {
        Ok(Self {
            catalog: Catalog::start(&cluster).await?,
            servers: Servers::new(&cluster, api_servers),
            admission: AdmissionRules::new(&cluster),
            settle,
            turns: Turns::new(),
            bytes: Semaphore::new(BYTES_IN_FLIGHT as usize),
            cluster,
        })
    }
}

/// How one resource is to be migrated.
#[derive(Clone, Default)]
pub struct Options {
    pub dry_run: bool,
    /// Rewrite every object, whatever `storedVersions` says.
    pub force: bool,
    pub retire: BTreeSet<String>,
    pub accepted: AcceptedLoss,
    pub store: Store,
    /// A dry run opens no backup, but must refuse what the real run would.
    pub would_back_up: bool,
    /// How old a change of the storage version must be, if that is longer than the settle time.
    pub soak: Duration,
    /// We have just edited the CRD, so the times in its `managedFields` are not to be trusted.
    pub after_own_edit: bool,
    pub resume: Option<Checkpoint>,
    /// Storage has moved only until a dry run has answered, so the first object that is refused ends it.
    pub is_trial: bool,
}

impl Options {
    /// Whether each object has to be read through this version too.
    fn needs_view(&self, source: &Source) -> bool {
        source.may_be_stored && (source.check != Check::Needless || self.store.is_backup())
    }

    fn route_request(&self) -> route::Request<'_> {
        route::Request {
            force: self.force,
            backs_up: self.store.is_backup() || self.would_back_up,
            retire: &self.retire,
            accepted: &self.accepted,
        }
    }
}

/// A migration's state, as it runs and when it has ended.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    pub report: Report,
    /// When the present wait ends, if that is known.
    pub until: Option<Instant>,
    /// The objects of this pass that are dealt with, and how many there are, if the server tells.
    pub seen: u64,
    pub total: Option<u64>,
    /// Its `generation` is the caller's to fill in.
    pub checkpoint: Option<Checkpoint>,
    /// The work that was really done: it only grows, and leaves out dry runs and what a checkpoint skipped.
    pub done: Counts,
    pub trims: u64,
    /// The values that were first found to be lost to another client's write. It only grows.
    pub values_lost: u64,
    /// Who wrote the old versions, as the objects told before they were relabelled.
    pub writers: Writers,
}

pub type Reporter = tokio::sync::watch::Sender<Progress>;

/// How a migration ended. Whether versions can be retired is for `model::retire` to judge from this.
pub struct Outcome {
    pub report: Report,
    pub stale: StaleObjects,
    pub crd: Option<CrdRevision>,
}

/// Why an attempt ended early.
#[derive(Debug)]
enum Stop {
    /// What was done so far proves nothing any more.
    Restart,
    Blocked(Blocker),
}

impl<T: Into<Blocker>> From<T> for Stop {
    fn from(cause: T) -> Self {
        Self::Blocked(cause.into())
    }
}
