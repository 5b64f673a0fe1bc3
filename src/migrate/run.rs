//! One migration from end to end.

use super::fence::Fenced;
use super::pass::{Finished, Pass};
use super::pin::Pin;
use super::{Engine, Options, Outcome, Progress, Reporter, Stop, fence, inspect, trim};
use crate::api::{CrdRevision, Phase, Reason, Report};
use crate::model::remedy::{self, Blocker};
use crate::model::retire::Holders;
use crate::model::route::Route;
use crate::model::target::{BuiltIn, Target};
use crate::model::text;

const MOST_RESTARTS: u32 = 4;

impl Engine {
    /// Dropping the future stops the migration, and is safe at any instant.
    pub async fn migrate(&self, target: &Target, options: &Options, progress: &Reporter) -> Outcome {
        progress.send_modify(|progress| {
            progress.checkpoint.clone_from(&options.resume);
            begin(progress, target.report(), false);
        });
        let (ending, crd) = match target {
            Target::Custom(crd) => self.migrate_crd(&crd.name, options, progress).await,
            Target::BuiltIn(resource) => (self.migrate_built_in(resource, options, progress).await, None),
        };
        progress.send_modify(|progress| {
            progress.until = None;
            if let Err(blocker) = &ending {
                blocker.clone().aimed_at(&self.cluster.flags()).mark(&mut progress.report);
            }
        });
        Outcome { report: progress.borrow().report.clone(), holders: ending.unwrap_or_default(), crd }
    }

    async fn migrate_built_in(
        &self,
        resource: &BuiltIn,
        options: &Options,
        progress: &Reporter,
    ) -> Result<Holders, Blocker> {
        let fenced = fence::raise_for_built_in(self, resource, options, progress).await?;
        let _turn = self.turns.acquire().await;
        progress.send_modify(|progress| progress.report.fence = Some(fenced.kind()));
        let finished = Pass::built_in(self, resource, options, progress).rewrite_all(&fenced).await?;
        finished.proof()?;
        conclude(progress, options, &finished);
        Ok(finished.holders)
    }

    async fn migrate_crd(
        &self,
        name: &str,
        options: &Options,
        progress: &Reporter,
    ) -> (Result<Holders, Blocker>, Option<CrdRevision>) {
        for restarts in 0..=MOST_RESTARTS {
            let watched = Pin::as_watched(self, name).filter(|_| restarts == 0 && !options.after_own_edit);
            let pin = match watched {
                Some(pin) => pin,
                None => match Pin::take(self, name).await {
                    Ok(pin) => pin,
                    Err(blocker) => return (Err(blocker), None),
                },
            };
            progress.send_modify(|progress| {
                progress.checkpoint.take_if(|checkpoint| restarts > 0 || checkpoint.crd != Some(pin.crd.revision()));
                begin(progress, pin.crd.report(), restarts > 0);
            });
            let ending = tokio::select! {
                ending = self.attempt(&pin, options, restarts > 0, progress) => ending,
                () = pin.broken() => Err(Stop::Restart),
            };
            match ending {
                Ok(holders) => return (Ok(holders), Some(pin.crd.revision())),
                // A change of the CRD makes requests fail before the watch tells of it.
                Err(Stop::Blocked(blocker))
                    if blocker.reason.is_access() || !matches!(pin.confirm().await, Err(Stop::Restart)) =>
                {
                    return (Err(blocker), Some(pin.crd.revision()));
                }
                Err(_) => {}
            }
        }
        progress.send_modify(|progress| progress.checkpoint = None);
        let message = format!(
            "the pass had to start again {MOST_RESTARTS} times, as the CRD's versions or conversion keep changing, or cannot be watched. \
             See who writes it with `kubectl get crd {} -o yaml --show-managed-fields`, leave it to one installer, then migrate again",
            text::shell_word(name)
        );
        (Err(Blocker::new(Reason::CrdUnstable, message)), None)
    }

    async fn attempt(
        &self,
        pin: &Pin<'_>,
        options: &Options,
        is_restart: bool,
        progress: &Reporter,
    ) -> Result<Holders, Stop> {
        let crd = &pin.crd;
        let rewrites_all = crd.needs_migration() || options.force;
        if !rewrites_all && crd.served().next().is_none() && options.retire.is_empty() {
            pin.confirm().await?;
            progress.send_modify(|progress| {
                progress.report.warn(Reason::NoServedVersion, remedy::no_served_version().message);
                progress.report.mark_current();
            });
            return Ok(Holders::default());
        }
        let fenced = match rewrites_all {
            true => Some(fence::raise(pin, options, is_restart || options.after_own_edit, progress).await?),
            false => None,
        };

        let turn = self.turns.acquire().await;
        let mut definition = pin.confirm().await?;
        let last_read = definition.crd.clone();
        // A trim by someone else since the pin proves nothing, and must not switch off the checks for loss.
        definition.crd.stored_versions.clone_from(&crd.stored_versions);
        let route = Route::plan(definition, options.force, &options.retire, &options.accepted)?;
        progress.send_modify(|progress| progress.report.fence = fenced.as_ref().map(Fenced::kind));
        let pass = Pass::custom(self, &route, options, progress);
        let mut finished = match &fenced {
            Some(fenced) => pass.rewrite_all(fenced).await?,
            None => pass.repair_owners().await?,
        };
        let proof = finished.proof()?;
        // A client that still writes an old version puts its label back behind the cursor.
        if !options.retire.is_empty() && !options.dry_run && finished.objects.migrated > 0 {
            finished.holders = inspect::holders(&self.cluster, crd, &options.retire).await?.0;
        }
        drop((turn, route));

        if let Some(proof) = proof.filter(|_| crd.needs_migration()) {
            let trimmed = trim::trim(pin, proof, last_read).await?;
            if !options.dry_run {
                progress.send_modify(|progress| {
                    progress.trims += u64::from(trimmed);
                    progress.report.stored_versions = vec![crd.storage_version.clone()];
                });
            }
        }
        conclude(progress, options, &finished);
        Ok(finished.holders)
    }
}

fn begin(progress: &mut Progress, mut report: Report, is_restart: bool) {
    let message = if is_restart { "the CRD changed, or an API server lags: starting again" } else { "starting" };
    report.enter(Phase::Pending, Reason::NeedsMigration, message);
    *progress = Progress {
        report,
        checkpoint: progress.checkpoint.take(),
        done: progress.done,
        trims: progress.trims,
        ..Progress::default()
    };
}

fn conclude(progress: &Reporter, options: &Options, finished: &Finished) {
    progress.send_modify(|progress| {
        progress.checkpoint = None;
        let report = &mut progress.report;
        let would_trim = report.stored_versions.len() > 1;
        if options.dry_run && (would_trim || finished.objects.migrated > 0) {
            let objects = text::count(finished.objects.migrated, "object");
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
