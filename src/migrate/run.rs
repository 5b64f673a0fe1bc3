//! One migration from end to end.

use std::time::Duration;

use super::pass::{Pass, PassSummary};
use super::snapshot::CrdSnapshot;
use super::{AttemptEnd, Engine, MigrationOutcome, Options, Progress, Reporter, fence, trim};
use crate::api::{CrdRevision, Phase, Reason, Report};
use crate::model::crd::record::PassResult;
use crate::model::{BuiltIn, Crd, Obstacle, Route, StaleObjects, Target, remedy, text};

const MOST_RESTARTS: u32 = 4;
/// How often a long pass records who wrote the old versions, in case it is killed.
const RECORD_EVERY: Duration = Duration::from_secs(30);

impl Engine {
    /// Dropping the future stops the migration, and is safe at any instant.
    pub async fn migrate(&self, target: &Target, options: &Options, progress: &Reporter) -> MigrationOutcome {
        progress.send_modify(|progress| {
            progress.checkpoint.clone_from(&options.resume);
            begin(progress, target.report(), target.crd().map_or(Reason::NeedsMigration, Crd::pending_reason), false);
        });
        let (ending, crd) = match target {
            Target::Custom(crd) => self.migrate_crd(&crd.name, options, progress).await,
            Target::BuiltIn(resource) => (self.migrate_built_in(resource, options, progress).await, None),
        };
        progress.send_modify(|progress| {
            progress.until = None;
            if let Err(obstacle) = &ending {
                obstacle.clone().aimed_at(&self.cluster.flags()).mark(&mut progress.report);
            }
        });
        let successor = target.crd().and_then(Crd::newer_version).map(str::to_owned);
        MigrationOutcome { report: progress.borrow().report.clone(), stale: ending.unwrap_or_default(), crd, successor }
    }

    async fn migrate_built_in(
        &self,
        resource: &BuiltIn,
        options: &Options,
        progress: &Reporter,
    ) -> Result<StaleObjects, Obstacle> {
        let fenced = fence::raise_for_built_in(self, resource, options, progress).await?;
        let pass = Pass::built_in(self, resource, options, progress);
        let summary = self.scan_slots.run(|| progress.borrow().seen, pass.rewrite_all(&fenced)).await?.summary;
        conclude(progress, options, &summary);
        Ok(summary.stale)
    }

    async fn migrate_crd(
        &self,
        name: &str,
        options: &Options,
        progress: &Reporter,
    ) -> (Result<StaleObjects, Obstacle>, Option<CrdRevision>) {
        for restarts in 0..=MOST_RESTARTS {
            let snapshot = match CrdSnapshot::as_watched(self, name) {
                Some(snapshot) if restarts == 0 && !options.after_own_edit => snapshot,
                _ => match CrdSnapshot::take(self, name).await {
                    Ok(snapshot) => snapshot,
                    Err(obstacle) => return (Err(obstacle), None),
                },
            };
            progress.send_modify(|progress| {
                progress
                    .checkpoint
                    .take_if(|checkpoint| restarts > 0 || checkpoint.crd != Some(snapshot.crd.revision()));
                begin(progress, snapshot.crd.report(), snapshot.crd.pending_reason(), restarts > 0);
            });
            let ending = tokio::select! {
                ending = self.attempt(&snapshot, options, restarts > 0, progress) => ending,
                () = snapshot.changed() => Err(AttemptEnd::Restart),
                never = self.keep_remembering(name, progress) => match never {},
            };
            match ending {
                Ok(stale) => return (Ok(stale), Some(snapshot.crd.revision())),
                // After a CRD changes, requests can fail before the watch reports the change.
                Err(AttemptEnd::Blocked(obstacle))
                    if obstacle.reason.is_access() || !matches!(snapshot.confirm().await, Err(AttemptEnd::Restart)) =>
                {
                    if obstacle.reason != Reason::ServerUnavailable {
                        self.remember_writers(name, progress).await;
                    }
                    return (Err(obstacle), Some(snapshot.crd.revision()));
                }
                Err(_) => {}
            }
        }
        self.remember_writers(name, progress).await;
        progress.send_modify(|progress| progress.checkpoint = None);
        let message = format!(
            "the pass had to start again {MOST_RESTARTS} times, as the CRD's versions or conversion keep changing, or cannot be watched. \
             See who writes it with `kubectl get crd {} -o yaml --show-managed-fields`, leave it to one installer, then migrate again",
            text::shell_word(name)
        );
        (Err(Obstacle::new(Reason::CrdUnstable, message)), None)
    }

    async fn attempt(
        &self,
        snapshot: &CrdSnapshot<'_>,
        options: &Options,
        is_restart: bool,
        progress: &Reporter,
    ) -> Result<StaleObjects, AttemptEnd> {
        let crd = &snapshot.crd;
        if let Some(obstacle) = obstacle(crd, options) {
            return Err(obstacle.into());
        }
        // In both cases, objects may be stored at a version that storedVersions does not list.
        let has_unlisted = crd.rescued_versions().iter().any(|version| !crd.stored_versions.contains(version));
        let options = &Options {
            force: options.force || has_unlisted || crd.unverified_trim().is_some(),
            ..options.for_crd(crd)
        };
        let rewrites_all = crd.needs_trim() || options.force;
        if !rewrites_all && crd.served().next().is_none() && options.retire.is_empty() {
            snapshot.confirm().await?;
            progress.send_modify(|progress| {
                progress.report.warn(Reason::NoServedVersion, remedy::no_served_version().message);
                progress.report.mark_current();
            });
            return Ok(StaleObjects::default());
        }

        let seen = || progress.borrow().seen;
        let writers = || progress.borrow().writers.clone();
        let summary = if rewrites_all {
            let fenced = tokio::select! {
                fenced = fence::raise(snapshot, options, is_restart || options.after_own_edit, progress) => fenced?,
                never = self.save_while_waiting(snapshot, options, progress) => match never {},
            };
            let pass = async {
                let (route, read) = plan_route(snapshot, options).await?;
                Ok::<_, AttemptEnd>((Pass::custom(self, &route, options, progress).rewrite_all(&fenced).await?, read))
            };
            let (mut proof, read) = self.scan_slots.run(seen, pass).await?;
            self.look_again(crd, options, &mut proof.summary).await?;
            if crd.needs_migration() {
                let trimmed = trim::trim(&proof, read, &writers()).await?;
                if !options.dry_run {
                    progress.send_modify(|progress| {
                        progress.trims += u64::from(trimmed);
                        progress.report.stored_versions = vec![crd.storage_version.clone()];
                    });
                }
            } else if !options.dry_run {
                self.remember(&read, PassResult::AllRewritten, &writers()).await;
            }
            proof.summary
        } else {
            let pass = async {
                let (route, read) = plan_route(snapshot, options).await?;
                Ok::<_, AttemptEnd>((Pass::custom(self, &route, options, progress).repair_owners().await?, read))
            };
            let (mut summary, read) = self.scan_slots.run(seen, pass).await?;
            self.look_again(crd, options, &mut summary).await?;
            if !options.dry_run {
                self.remember(&read, PassResult::OwnersChecked, &writers()).await;
            }
            summary
        };
        conclude(progress, options, &summary);
        Ok(summary.stale)
    }

    /// Rescans `managedFields`, as a client may have written a retired version to an object that the pass had done.
    async fn look_again(&self, crd: &Crd, options: &Options, summary: &mut PassSummary) -> Result<(), Obstacle> {
        if !options.retire.is_empty() && !options.dry_run && summary.objects.migrated > 0 {
            summary.stale = self.stale_objects(crd, &options.retire).await?;
        }
        Ok(())
    }

    async fn keep_remembering(&self, name: &str, progress: &Reporter) -> std::convert::Infallible {
        loop {
            tokio::time::sleep(RECORD_EVERY).await;
            self.remember_writers(name, progress).await;
        }
    }

    /// Records the old versions' writers for an unfinished pass. Until its first write, the objects still show them.
    async fn remember_writers(&self, name: &str, progress: &Reporter) {
        let (written, writers) = (progress.borrow().done.migrated, progress.borrow().writers.clone());
        if written > 0
            && let Some(seen) = self.catalog.get(name)
        {
            self.remember(&seen.crd, PassResult::Nothing, &writers).await;
        }
    }
}

/// What keeps a migration of this CRD from even beginning.
fn obstacle(crd: &Crd, options: &Options) -> Option<Obstacle> {
    let is_the_rescue = options.after_own_edit && crd.rescued_versions().is_subset(&options.retire);
    let unfinished_rescue = if is_the_rescue { None } else { remedy::unfinished_rescue(crd) };
    remedy::not_served(crd).or_else(|| remedy::unreadable_edit(crd)).or(unfinished_rescue)
}

/// Also returns the read of the CRD that the route was planned from.
pub(super) async fn plan_route(snapshot: &CrdSnapshot<'_>, options: &Options) -> Result<(Route, Crd), AttemptEnd> {
    let mut definition = snapshot.definition().await?;
    let read = definition.crd.clone();
    // A trim by someone else since the snapshot proves nothing, and must not switch off the checks for loss.
    definition.crd.stored_versions.clone_from(&snapshot.crd.stored_versions);
    Ok((Route::plan(definition, options.route_request())?, read))
}

fn begin(progress: &mut Progress, mut report: Report, reason: Reason, is_restart: bool) {
    let message = if is_restart { "the CRD changed, or an API server lags: starting again" } else { "starting" };
    report.enter(Phase::Pending, reason, message);
    report.saved_values = progress.report.saved_values.take();
    *progress = Progress {
        report,
        checkpoint: progress.checkpoint.take(),
        done: progress.done,
        trims: progress.trims,
        values_lost: progress.values_lost,
        writers: std::mem::take(&mut progress.writers),
        ..Progress::default()
    };
}

fn conclude(progress: &Reporter, options: &Options, summary: &PassSummary) {
    progress.send_modify(|progress| {
        progress.checkpoint = None;
        let report = &mut progress.report;
        let would_trim = report.stored_versions.len() > 1;
        if options.dry_run && (would_trim || options.force || summary.objects.migrated > 0) {
            let objects = text::count(summary.objects.migrated, "object");
            let trim = if would_trim { ", and trim storedVersions" } else { "" };
            report.enter(
                Phase::Pending,
                Reason::DryRun,
                format!("nothing was written. A migration would rewrite {objects}{trim}"),
            );
        } else {
            report.mark_current();
        }
    });
}
