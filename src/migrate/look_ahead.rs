//! Compares objects and saves their values ahead of any write: a page at a time, so that one sync serves a page.

use std::convert::Infallible;
use std::time::Duration;

use futures::{StreamExt, stream};

use super::compare::Compared;
use super::pass::Pass;
use super::rewrite::{AttemptError, Rewriter};
use super::run::plan_route;
use super::scan::Listed;
use super::snapshot::CrdSnapshot;
use super::{Engine, Options, Reporter};
use crate::api::{Phase, Reason, Report};
use crate::model::migration::route::RouteOptions;
use crate::model::{Definition, Object, Obstacle, Route};

const MOST_LOOKS: usize = 3;
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

impl Engine {
    /// Once the storage version changes, any client's write prunes. So values are saved during the wait at the fence.
    /// That is retried until it works, as a conversion webhook may still be starting.
    pub(super) async fn save_while_waiting(
        &self,
        snapshot: &CrdSnapshot<'_>,
        options: &Options,
        progress: &Reporter,
    ) -> Infallible {
        // We hold the sender, so the channel cannot close.
        let _ = progress.subscribe().wait_for(|progress| progress.report.phase == Phase::Waiting).await;
        let mut pause = FIRST_PAUSE;
        while !options.dry_run
            && let Ok((route, _)) = plan_route(snapshot, options).await
        {
            let found = Reporter::default();
            let pass = Pass::custom(self, &route, options, &found);
            let ending = self.scan_slots.run(|| found.borrow().seen, pass.look_ahead()).await;
            progress.send_modify(|progress| {
                let (found, report) = (found.borrow(), &mut progress.report);
                progress.values_lost += found.values_lost;
                report.saved_values = found.report.saved_values.clone().or(report.saved_values.take());
                report.warnings.retain(|warning| !matches!(warning.reason, Reason::ValuesLost | Reason::BackupFailed));
                report
                    .warnings
                    .extend(found.report.warnings.iter().filter(|it| it.reason == Reason::ValuesLost).cloned());
                if let Err(Obstacle { reason: reason @ Reason::BackupFailed, message, .. }) = &ending {
                    report.warn(*reason, message);
                }
            });
            if ending == Ok(true) {
                break;
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
        std::future::pending().await
    }

    /// What would be lost once the served version `to` is the storage version, judged by the two versions' views.
    /// Unless this is a dry run, the values at risk are saved. Fails unless every object could be compared.
    pub async fn look_before_move(
        &self,
        definition: Definition,
        to: &str,
        options: &Options,
    ) -> Result<Report, Obstacle> {
        let options = &options.for_crd(&definition.crd);
        let force = options.force || definition.crd.unverified_trim().is_some();
        let found = Reporter::default();
        found.send_modify(|found| found.report = definition.crd.report());
        let route = Route::before_move(definition, to, RouteOptions { force, ..options.route_request() })?;
        let pass = Pass::custom(self, &route, options, &found);
        // An object that is written between the lists of its two views is passed over, and seen on the next try.
        for _ in 0..MOST_LOOKS {
            found.send_modify(|found| (found.report.objects, found.report.failures) = Default::default());
            if self.scan_slots.run(|| found.borrow().seen, pass.look_ahead()).await?
                || found.borrow().report.objects.failed > 0
            {
                return Ok(found.borrow().report.clone());
            }
        }
        Err(Obstacle::new(
            Reason::ConversionFailed,
            format!("some objects cannot be read at both their version and {to}"),
        ))
    }
}

impl Rewriter<'_> {
    /// Stores each comparison in its `Listed`, and returns whether all have one. An object without one is compared
    /// alone when it is rewritten, and a failure then affects only that object.
    pub async fn compare_page(&self, objects: &mut [Listed], may_mutate: bool) -> Result<bool, Obstacle> {
        let mut results: Vec<Option<Compared>> = Vec::new();
        let compare = async |listed: &Listed| {
            let (Ok(object), true) = (Object::parse(listed.json.get().as_bytes()), listed.is_as_asked) else {
                return Ok(None);
            };
            match self.compare(&object, &listed.views, may_mutate).await {
                Err(AttemptError::Changed) => Ok(None),
                other => other.map(Some),
            }
        };
        {
            let mut comparisons =
                stream::iter(&*objects).map(compare).buffered(self.engine.cluster.limits().concurrency);
            // A request that fails here is likely to fail for the rest too, and only the pass knows when to give up.
            while let Some(Ok(compared)) = comparisons.next().await {
                results.push(compared);
            }
        }
        self.save(results.iter_mut().flatten().map(|compared| std::mem::take(&mut compared.to_save)).collect()).await?;
        let are_all_compared = results.iter().flatten().count() == objects.len();
        for (listed, compared) in objects.iter_mut().zip(results) {
            if compared.is_some() {
                (listed.compared, listed.views) = (compared, Default::default());
            }
        }
        Ok(are_all_compared)
    }
}
