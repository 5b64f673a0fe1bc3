//! Runs a command's migrations together, where the user can see them.

use futures::future::try_join_all;

use super::prompt::Prompt;
use crate::api::Report;
use crate::migrate::{Engine, Options, Reporter};
use crate::model::{Obstacle, Target};

/// Each report is judged against the versions that its migration retires.
pub async fn run(engine: &Engine, migrations: &[(Target, Options)], prompt: &impl Prompt) -> Vec<Report> {
    let reporters: Vec<Reporter> = migrations.iter().map(|_| Reporter::default()).collect();
    let all = try_join_all(migrations.iter().zip(&reporters).map(async |((target, options), reporter)| {
        let report = engine.migrate(target, options, reporter).await.report_for(&options.retire);
        // One refused trial undoes every move of storage, so the others need not go on.
        let ends_all = options.is_trial && report.phase.is_stuck();
        reporter.send_modify(|progress| progress.report = report);
        if ends_all { Err(()) } else { Ok(()) }
    }));
    tokio::select! {
        biased;
        never = prompt.show_progress(&reporters) => match never {},
        _ = all => reporters.iter().map(|reporter| reporter.borrow().report.clone()).collect(),
    }
}

/// Dry-runs the migrations that accept a loss, so that the user can be asked with that loss in view.
pub async fn confirm_loss(
    engine: &Engine,
    migrations: &[(Target, Options)],
    prompt: &impl Prompt,
) -> Result<(), Obstacle> {
    if !prompt.can_ask() {
        return Ok(());
    }
    let lossy = migrations.iter().filter(|(_, options)| !options.accepted.is_empty() && !options.dry_run);
    let dry_runs: Vec<_> =
        lossy.map(|(target, options)| (target.clone(), Options { dry_run: true, ..options.clone() })).collect();
    prompt.confirm_loss(&run(engine, &dry_runs, prompt).await).await
}
