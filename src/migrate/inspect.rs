//! Looks, and changes nothing.

use std::collections::BTreeSet;

use super::{Engine, scan};
use crate::api::{PRODUCT, Phase, Reason, Report};
use crate::cluster::{Cluster, Endpoint, Pager};
use crate::model::crd::Crd;
use crate::model::object::Object;
use crate::model::remedy::{self, Blocker};
use crate::model::reply::ApiError;
use crate::model::retire::{self, Holders};
use crate::model::target::Target;
use crate::model::text;

/// Visits every object through the first of `endpoints` that can show it. Returns whether the first could show them all.
pub async fn each_object(
    cluster: &Cluster,
    endpoints: &[Endpoint],
    mut visit: impl FnMut(Object),
) -> Result<bool, ApiError> {
    let mut pager = Pager::new(cluster, None);
    let mut all_as_asked = true;
    while !pager.is_done() {
        let (page, index) = scan::readable_page(&mut pager, endpoints).await?;
        all_as_asked &= index == 0;
        page.parsed(Object::parse).try_for_each(|object| object.map(&mut visit))?;
        pager.advance(&page);
    }
    Ok(all_as_asked)
}

/// Which objects have field owners that name these versions, and whether every object can be read at the storage version.
pub async fn holders(cluster: &Cluster, crd: &Crd, versions: &BTreeSet<String>) -> Result<(Holders, bool), Blocker> {
    let endpoints: Vec<_> =
        crd.served().map(|version| Endpoint::custom(cluster, crd, &version.name).metadata()).collect();
    if endpoints.is_empty() {
        return Err(remedy::no_served_version());
    }
    let mut holders = Holders::default();
    let record = |object: Object| {
        holders.record(&object.id, object.owners.iter().filter(|owner| versions.contains(owner.version())))
    };
    let converts =
        each_object(cluster, &endpoints, record).await.map_err(|error| remedy::for_resource(error, Some(crd)))?;
    Ok((holders, converts))
}

impl Engine {
    /// Reads all the objects' metadata: one that is stored at a lost version shows only on its own page.
    pub async fn inspect(&self, target: &Target, retire: &BTreeSet<String>) -> Report {
        let mut report = target.report();
        let retiring = retire::flags(retire);
        let migrate = format!("{PRODUCT} migrate {}{retiring}{}", text::shell_word(&report.name), self.cluster.flags());
        let Some(crd) = target.crd() else {
            let message = format!(
                "a built-in resource does not record how its objects are stored. To rewrite them all, run: {migrate}"
            );
            report.enter(Phase::Pending, Reason::NeedsMigration, message);
            return report;
        };
        if crd.needs_migration() {
            let message =
                format!("objects may be stored at {}. Run: {migrate}", text::list(crd.old_stored_versions(), 10));
            report.enter(Phase::Pending, Reason::NeedsMigration, message);
        } else {
            report.mark_current();
        }

        if crd.is_being_edited {
            report.warn(
                Reason::UnfinishedEdit,
                "a prepare or rescue has edited this CRD, and has not finished. Run that command again",
            );
        }

        let _turn = self.turns.acquire().await;
        let mut named = Holders::default();
        match holders(&self.cluster, crd, retire).await {
            Ok((holders, true)) => named = holders,
            Ok((_, false)) => {
                let message = format!(
                    "the conversion webhook fails for some objects. To have them named, run: {migrate} --dry-run"
                );
                report.enter(Phase::Unreadable, Reason::ConversionFailed, message);
            }
            Err(Blocker { reason: reason @ Reason::ConversionUnavailable, message, .. }) => {
                report.enter(Phase::Unreadable, reason, message)
            }
            Err(Blocker { reason: reason @ (Reason::Forbidden | Reason::NoServedVersion), message, .. })
                if retire.is_empty() && (reason == Reason::Forbidden || !crd.needs_migration()) =>
            {
                report.warn(reason, format!("its objects were not checked, as {message}"));
            }
            Err(blocker) => blocker.aimed_at(&self.cluster.flags()).mark(&mut report),
        }
        report.objects.stale_owners =
            retire.iter().filter_map(|version| named.of(version)).map(|holding| holding.objects).max().unwrap_or(0);
        // While a migration is due anyway, it will repair the owners too.
        let standing = if crd.needs_migration() { Holders::default() } else { named };
        retire::judge(&mut report, retire, &standing);
        report
    }
}
