//! The one engine: fence, scan, rewrite, trim. It knows no terminal, metric or StorageMigration.

mod attempt;
mod breaker;
mod compare;
mod crd_record;
mod fence;
mod inspect;
mod look_ahead;
mod owner_usage;
mod pass;
mod rewrite;
mod run;
pub mod save;
mod scan;
mod scan_slots;
mod single;
mod snapshot;
mod tally;
mod trim;
mod webhook_probe;

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::Instant;

pub use self::inspect::{each_object, each_page, each_readable_page};
pub use self::owner_usage::{OwnerUsage, mixed_owners, owner_usage};
use self::save::Store;
use self::scan_slots::ScanSlots;
pub use self::single::SingleRewrite;
use crate::api::{Checkpoint, Counts, CrdRevision, Report};
use crate::cluster::admission::AdmissionRules;
use crate::cluster::{Catalog, Cluster, Servers};
use crate::model::crd::record::Writers;
use crate::model::migration::retire;
use crate::model::migration::route::{LossCheckMethod, OldVersion, RouteOptions};
use crate::model::{AcceptedLoss, ApiError, Crd, Obstacle, StaleObjects};

/// The JSON of all objects that are being rewritten at once. Parsed, it is several times as much.
const BYTES_IN_FLIGHT: u32 = 6 << 20;

/// What all the migrations of one process share.
pub struct Engine {
    pub cluster: Cluster,
    pub catalog: Catalog,
    pub servers: Servers,
    admission: AdmissionRules,
    settle: Duration,
    /// A migration that waits at the fence holds no slot.
    scan_slots: ScanSlots,
    bytes: Semaphore,
}

impl Engine {
    pub async fn start(cluster: Cluster, settle: Duration, api_servers: Vec<http::Uri>) -> Result<Self, ApiError> {
        Ok(Self {
            catalog: Catalog::start(&cluster).await?,
            servers: Servers::new(&cluster, api_servers),
            admission: AdmissionRules::new(&cluster),
            settle,
            scan_slots: ScanSlots::new(),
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
    /// The storage version was changed on trial, for this dry run. The first refused object ends the run.
    pub is_trial: bool,
}

impl Options {
    /// These options, and the loss that the CRD's annotation accepts.
    pub fn for_crd(&self, crd: &Crd) -> Self {
        Self { accepted: self.accepted.union(&crd.overrides.accepted), ..self.clone() }
    }

    /// Whether each object has to be read through this version too.
    fn needs_view(&self, source: &OldVersion) -> bool {
        source.may_be_stored && (source.check != LossCheckMethod::Needless || self.store.is_backup())
    }

    fn route_request(&self) -> RouteOptions<'_> {
        RouteOptions {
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
    /// How many objects this pass has handled, and the total if the server reports one.
    pub seen: u64,
    pub total: Option<u64>,
    /// The caller fills in the checkpoint's `generation`.
    pub checkpoint: Option<Checkpoint>,
    /// The work that was really done: it only grows, and leaves out dry runs and what a checkpoint skipped.
    pub done: Counts,
    pub trims: u64,
    /// The values that were first found to be lost to another client's write. It only grows.
    pub values_lost: u64,
    /// The field managers that wrote the old versions, from `managedFields` before they were relabelled.
    pub writers: Writers,
}

pub type Reporter = tokio::sync::watch::Sender<Progress>;

/// How a migration ended. Several requests may share one, each with its own versions to retire.
pub struct MigrationOutcome {
    pub report: Report,
    pub stale: StaleObjects,
    pub crd: Option<CrdRevision>,
    /// A version of the CRD that is newer than its storage version.
    pub successor: Option<String>,
}

impl MigrationOutcome {
    /// The report for a caller who wants to remove these versions.
    pub fn report_for(&self, retire: &BTreeSet<String>) -> Report {
        let mut report = self.report.clone();
        retire::judge(&mut report, retire, &self.stale, self.successor.as_deref());
        report
    }
}

/// Why an attempt ended early.
#[derive(Debug)]
enum AttemptEnd {
    /// What was done so far proves nothing any more.
    Restart,
    Blocked(Obstacle),
}

impl<T: Into<Obstacle>> From<T> for AttemptEnd {
    fn from(cause: T) -> Self {
        Self::Blocked(cause.into())
    }
}
