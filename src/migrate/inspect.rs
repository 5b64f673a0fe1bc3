//! Looks at objects, and changes none.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering};

use super::scan::{self, ReadablePage};
use super::{Engine, OwnerUsage, owner_usage};
use crate::api::{PRODUCT, Phase, Reason, Report};
use crate::cluster::{Cluster, Coverage, Endpoint, Page, Pager};
use crate::model::crd::record::{PassResult, Writers};
use crate::model::migration::retire;
use crate::model::{ApiError, Crd, EditState, Object, Obstacle, StaleObjects, Target, remedy, text};

/// Visits every object through the first of `endpoints` that can show it. Returns whether the first could show them all.
/// If the list turns out to be filtered, it visits what it can see, and then fails.
pub async fn each_object(
    cluster: &Cluster,
    endpoints: &[Endpoint],
    mut visit: impl FnMut(Object),
) -> Result<bool, ApiError> {
    let visit_all = async |page: Page| page.parsed(Object::parse).try_for_each(|object| object.map(&mut visit));
    each_readable_page(cluster, endpoints, visit_all).await
}

/// Like [`each_object`], but passes on a page at a time.
pub async fn each_readable_page(
    cluster: &Cluster,
    endpoints: &[Endpoint],
    mut take: impl AsyncFnMut(Page) -> Result<(), ApiError>,
) -> Result<bool, ApiError> {
    let mut pager = Pager::new(cluster, None);
    let (mut all_as_asked, mut whole_list) = (true, Coverage::Complete);
    while !pager.is_done() {
        let ReadablePage { page, coverage, is_as_asked } = scan::readable_page(&mut pager, endpoints).await?;
        all_as_asked &= is_as_asked;
        whole_list = whole_list.max(coverage);
        pager.advance(&page);
        take(page).await?;
    }
    whole_list.require_complete()?;
    Ok(all_as_asked)
}

/// Hands over every object of a CRD, as one served version shows it, a page at a time.
pub async fn each_page(
    cluster: &Cluster,
    crd: &Crd,
    version: &str,
    mut take: impl AsyncFnMut(Vec<Object>) -> Result<(), Obstacle>,
) -> Result<(), Obstacle> {
    let (mut pager, list) = (Pager::new(cluster, None), Endpoint::custom(cluster, crd, version).list());
    while !pager.is_done() {
        let (page, coverage) =
            pager.peek_counted(&list).await.map_err(|error| remedy::for_resource(error, Some(crd)))?;
        coverage.require_complete()?;
        take(page.parsed(Object::parse).collect::<Result<_, _>>()?).await?;
        pager.advance(&page);
    }
    Ok(())
}

/// Visits every object's metadata. Returns whether every object can be read at the storage version.
pub async fn each_metadata(cluster: &Cluster, crd: &Crd, visit: impl FnMut(Object)) -> Result<bool, Obstacle> {
    let endpoints: Vec<_> =
        crd.served().map(|version| Endpoint::custom(cluster, crd, &version.name).metadata()).collect();
    if endpoints.is_empty() {
        return Err(remedy::no_served_version());
    }
    each_object(cluster, &endpoints, visit).await.map_err(|error| remedy::for_resource(error, Some(crd)))
}

impl Engine {
    async fn scan_metadata(&self, crd: &Crd, mut visit: impl FnMut(Object)) -> Result<bool, Obstacle> {
        let seen = AtomicU64::new(0);
        let scan = each_metadata(&self.cluster, crd, |object| {
            seen.fetch_add(1, Ordering::Relaxed);
            visit(object);
        });
        self.scan_slots.run(|| seen.load(Ordering::Relaxed), scan).await
    }

    /// Which objects have field owners that name these versions.
    pub(super) async fn stale_objects(&self, crd: &Crd, versions: &BTreeSet<String>) -> Result<StaleObjects, Obstacle> {
        let mut stale = StaleObjects::default();
        let record = |object: Object| {
            stale.record(&object.id, object.owners.iter().filter(|owner| versions.contains(owner.version())))
        };
        self.scan_metadata(crd, record).await?;
        Ok(stale)
    }

    /// Whether all `managedFields` name only versions that the CRD has. If so, that goes on the CRD's record.
    pub async fn check_owners(&self, crd: &Crd) -> Result<bool, Obstacle> {
        let mut are_sound = true;
        let check =
            |object: Object| are_sound &= object.owners.iter().all(|owner| crd.version(owner.version()).is_some());
        self.scan_metadata(crd, check).await?;
        if are_sound {
            self.remember(crd, PassResult::OwnersChecked, &Writers::default()).await;
        }
        Ok(are_sound)
    }

    /// Reads all the objects' metadata: one that is stored at a lost version shows only on its own page.
    /// For a CRD that is served, also returns what the objects' field owners name.
    pub async fn inspect(
        &self,
        target: &Target,
        retire: &BTreeSet<String>,
    ) -> (Report, Option<Result<OwnerUsage, Obstacle>>) {
        let mut report = target.report();
        let retiring = retire::flags(retire);
        let migrate = format!("{PRODUCT} migrate {}{retiring}{}", text::shell_word(&report.name), self.cluster.flags());
        let Some(crd) = target.crd() else {
            let message = format!(
                "a built-in resource does not record how its objects are stored. To rewrite them all, run: {migrate}"
            );
            report.enter(Phase::Pending, Reason::NeedsMigration, message);
            return (report, None);
        };
        if let Some(obstacle) = remedy::not_served(crd) {
            obstacle.mark(&mut report);
            return (report, None);
        }
        if crd.needs_trim() {
            let message =
                format!("objects may be stored at {}. Run: {migrate}", text::list(crd.old_stored_versions(), 10));
            report.enter(Phase::Pending, Reason::NeedsMigration, message);
        } else if let Some(doubt) = crd.unverified_trim() {
            let message = format!("{doubt}, so objects may be stored at an old version. Run: {migrate}");
            report.enter(Phase::Pending, crd.pending_reason(), message);
        } else {
            report.mark_current();
        }

        if let Some(obstacle) = remedy::unreadable_edit(crd).or_else(|| remedy::unfinished_rescue(crd)) {
            obstacle.aimed_at(&self.cluster.flags()).mark(&mut report);
        }
        if matches!(crd.edit, EditState::Unfinished(_)) {
            report.warn(
                Reason::UnfinishedEdit,
                "a prepare or rescue has edited this CRD, and has not finished. Run that command again",
            );
        }

        let (seen, mut named) = (AtomicU64::new(0), StaleObjects::default());
        let usage =
            self.scan_slots.run(|| seen.load(Ordering::Relaxed), owner_usage(&self.cluster, crd, retire, &seen)).await;
        match usage.as_ref().map_err(Clone::clone) {
            Ok(OwnerUsage { stale, mixed, converts: true, .. }) => {
                named = stale.clone();
                if mixed.count > 0 && report.phase == Phase::Current {
                    let message = format!(
                        "{}. Move those clients to {}, and run: {migrate}",
                        mixed.describe(),
                        crd.storage_version
                    );
                    report.enter(Phase::Pending, Reason::StaleOwners, message);
                }
            }
            Ok(_) => {
                let message = format!(
                    "the conversion webhook fails for some objects. To have them named, run: {migrate} --dry-run"
                );
                report.enter(Phase::Unreadable, Reason::ConversionFailed, message);
            }
            Err(Obstacle { reason: reason @ Reason::ConversionUnavailable, message, .. }) => {
                report.enter(Phase::Unreadable, reason, message)
            }
            Err(Obstacle { reason: reason @ (Reason::Forbidden | Reason::NoServedVersion), message, .. })
                if retire.is_empty() && (reason == Reason::Forbidden || !crd.needs_migration()) =>
            {
                report.warn(reason, format!("its objects were not checked, as {message}"));
            }
            Err(obstacle) => obstacle.aimed_at(&self.cluster.flags()).mark(&mut report),
        }
        report.objects.stale_owners =
            retire.iter().filter_map(|version| named.of(version)).map(|stale| stale.objects).max().unwrap_or(0);
        // While a migration is due anyway, it will repair the owners too.
        let stale = if crd.needs_migration() { StaleObjects::default() } else { named };
        retire::judge(&mut report, retire, &stale, crd.newer_version());
        (report, Some(usage))
    }
}
