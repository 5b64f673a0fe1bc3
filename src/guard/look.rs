//! One look at a CRD's objects: the survey, the verdict, and the saving of what an allowed change removes.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::verdict::{GuardVerdict, GuardedChange};
use crate::api::{CrdRevision, Reason};
use crate::check::compare::IncomingChange;
use crate::check::{Checked, Evidence, Gap, judge};
use crate::cluster::{Catalog, Cluster};
use crate::migrate::each_page;
use crate::migrate::save::{Saver, Store, ToSave};
use crate::model::saved::SavedObject;
use crate::model::text::printable;
use crate::model::{AcceptedLoss, Object, Obstacle, Target};
use crate::survey;

const SCANS_AT_ONCE: usize = 4;
const LONGEST_LOOK: Duration = Duration::from_secs(600);

/// What all looks share.
pub struct LookContext {
    pub cluster: Cluster,
    pub catalog: Catalog,
    store: Store,
    scans: Semaphore,
}

impl LookContext {
    pub fn new(cluster: &Cluster, catalog: Catalog, store: Store) -> Self {
        Self { cluster: cluster.unpaced(), catalog, store, scans: Semaphore::new(SCANS_AT_ONCE) }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum SaveWhen {
    /// For a dry run.
    Never,
    Allowed,
    /// For a change that goes through whatever is found.
    Always,
}

pub struct Look {
    pub context: Rc<LookContext>,
    pub change: Rc<GuardedChange>,
    pub save: SaveWhen,
}

/// Equal for two looks if the one's verdict holds for the other.
#[derive(PartialEq)]
pub struct LookKey {
    live: CrdRevision,
    may_store: Vec<bool>,
    /// The incoming CRD's encoding, and the loss that is accepted.
    update: Option<(u64, AcceptedLoss)>,
    save: SaveWhen,
}

impl Look {
    pub fn key(&self) -> LookKey {
        let live = self.change.live();
        let update = match &*self.change {
            GuardedChange::Delete(_) | GuardedChange::Unparsed(_) => None,
            GuardedChange::Update(change) => Some((change.next().encoding, change.accepted.clone())),
        };
        let may_store = live.versions.iter().map(|version| live.may_store(&version.name)).collect();
        LookKey { live: live.revision(), may_store, update, save: self.save }
    }

    /// Whether the CRD has changed or gone, so that nobody will ask for this look again.
    pub fn is_obsolete(&self) -> bool {
        let live = self.change.live();
        self.context.catalog.get(&live.name).is_none_or(|seen| seen.crd.revision() != live.revision())
    }

    pub async fn run(&self) -> GuardVerdict {
        let look = async {
            match &*self.change {
                GuardedChange::Delete(crd) => {
                    let objects = survey::first_objects(&self.context.cluster, crd).await;
                    self.change.judge_deletion(objects.inspect_err(|cause| self.log(cause)))
                }
                GuardedChange::Update(change) => self.judge_update(change).await,
                GuardedChange::Unparsed(_) => self.change.unchecked(Reason::BadInput),
            }
        };
        timeout(LONGEST_LOOK, look).await.unwrap_or_else(|_| self.change.unchecked(Reason::TimedOut))
    }

    async fn judge_update(&self, change: &IncomingChange) -> GuardVerdict {
        let LookContext { cluster, store, scans, .. } = &*self.context;
        let _turn = scans.acquire().await;
        let checked = match survey::one_crd(cluster, change).await.inspect_err(|cause| self.log(cause)) {
            Ok(facts) => judge(facts),
            Err(cause) => return self.change.unchecked(cause.reason),
        };
        for finding in &checked.findings {
            if let Evidence::Unchecked(Gap::Failed(cause)) = &finding.evidence {
                self.log(cause);
            }
        }
        let mut verdict = self.change.judge_update(&checked);
        let goes_through =
            self.save == SaveWhen::Always || (self.save == SaveWhen::Allowed && verdict.objections.is_empty());
        let versions = versions_with_removed_values(&checked);
        if goes_through && !versions.is_empty() {
            let target = Target::Custom(change.now().clone().into());
            let saved = self.save_values(change, &target, versions).await.inspect_err(|cause| self.log(cause));
            verdict.add_saving(saved.ok().map(|()| store.restore_command(cluster, &target)));
        }
        verdict
    }

    async fn save_values(
        &self,
        change: &IncomingChange,
        target: &Target,
        versions: BTreeSet<&str>,
    ) -> Result<(), Obstacle> {
        let LookContext { cluster, store, .. } = &*self.context;
        let saver = Saver::new(cluster, store, target);
        for version in versions {
            let to_save = |object: Object| {
                let mut values = Vec::new();
                for narrowing in change.narrowings.iter().filter(|narrowing| narrowing.version == version) {
                    let mut more = narrowing.values_to_save(&object.value, &change.accepted);
                    more.retain(|value| !values.contains(value));
                    values.extend(more);
                }
                values.first()?;
                let record = SavedObject::new(&change.now().name, version, &object, values, Timestamp::now());
                Some(ToSave { records: vec![record], whole: None })
            };
            let save = async |page: Vec<Object>| saver.save(page.into_iter().filter_map(to_save).collect()).await;
            each_page(cluster, change.now(), version, save).await?;
        }
        Ok(())
    }

    fn log(&self, Obstacle { reason, message, .. }: &Obstacle) {
        tracing::warn!(resource = %self.change.live().name, %reason, "the guard's look failed: {}", printable(message));
    }
}

fn versions_with_removed_values(checked: &Checked) -> BTreeSet<&str> {
    let prunings = checked.facts.crds.iter().flat_map(|crd| &crd.objects.prunings);
    prunings.filter(|pruning| pruning.removes_values.is_some()).map(|pruning| pruning.version.as_str()).collect()
}
