use std::collections::BTreeSet;
use std::time::Duration;

use super::args::{EditArgs, Global, RunArgs};
use super::exit::{Error, Exit};
use super::fleet::{self, CommandOutcome};
use super::output;
use super::release::ReleaseArgs;
use super::session::Session;
use super::signal::Cutoff;
use crate::check::CheckOptions;
use crate::render::Invocation;
use crate::render::reports::{self, Columns};
use crate::render::steps::{self, ByHand};
use crate::repair::{self, Prepared, RepairOptions, StopReason, plan};

/// Within the 30 s that a pod has between SIGTERM and SIGKILL.
const TIME_TO_UNDO: Duration = Duration::from_secs(20);

#[derive(clap::Args)]
pub struct PrepareArgs {
    #[command(flatten)]
    release: ReleaseArgs,
    #[command(flatten)]
    edits: EditArgs,
    /// Repoint stored Helm releases and ownerReferences at a version that stays
    #[arg(long)]
    repair_references: bool,
    #[command(flatten)]
    run: RunArgs,
}

pub async fn run(global: &Global, args: PrepareArgs) -> Result<Exit, Error> {
    let early = args.release.read_early(global).await?;
    let invocation =
        Invocation { store: args.run.store_flag(), ..args.release.invocation(global, args.run.accepted()) };
    let repair = RepairOptions { repairs_references: args.repair_references, ..args.edits.options(&args.run) };
    fleet::run(global, &invocation, args.run.timeout(), async |global, mut cutoff| {
        let engine = cutoff.race(args.run.engine.start(global)).await??;
        let release = cutoff.race(args.release.for_cluster(&early, &engine.cluster, global, false)).await??;
        let options = args.run.options(global, BTreeSet::new())?;
        let check = CheckOptions {
            migrates_all: options.force,
            repairs_references: repair.repairs_references,
            ..args.release.options(options.accepted.clone())
        };
        let session = Session::new(global, args.run.keyboard(args.release.reads_stdin()));
        let prepared =
            cutoff.race_edits(repair::prepare(&engine, &release, (&check, repair, &options), &session)).await.flatten();
        if prepared.is_err() {
            // Storage stays moved only for a migration. The time may be up already, but a second signal still ends this.
            let (moved, mut cutoff) = (session.on_trial(), Cutoff::new(Some(TIME_TO_UNDO))?);
            match cutoff.race(repair::undo_moves(&engine, &moved, &session)).await.flatten() {
                Ok(unfinished) => unfinished.iter().for_each(|crd| global.note(&steps::left_moved(crd))),
                Err(cause) => global.note(&steps::not_undone(&moved, &cause)),
            }
        }
        Ok(args.outcome(prepared?, repair, &invocation.on(global.member_name())))
    })
    .await
}

impl PrepareArgs {
    fn outcome(&self, prepared: Prepared, repair: RepairOptions, invocation: &Invocation) -> CommandOutcome {
        let Prepared { checked, before, steps, reports, stopped } = prepared;
        let is_dry_run = self.run.dry_run;
        let described = if stopped == Some(StopReason::CrdChangesNotAllowed) {
            ByHand::new(invocation, before.as_ref().unwrap_or(&checked)).describe(&steps)
        } else {
            steps.iter().map(steps::describe).collect()
        };
        let migrations =
            (!reports.is_empty()).then(|| reports::describe(&reports, Columns::Counts, output::has_colours()));
        let text = [steps::numbered(&described), migrations].into_iter().flatten().collect::<Vec<_>>().join("\n");
        let note = match &stopped {
            Some(stop) => Some(steps::stopped(stop, is_dry_run)),
            None => (is_dry_run && !steps.is_empty()).then(|| steps::dry_run(&steps)),
        };

        // After a dry run the findings are still there, but the steps would remove some.
        let standing = checked.findings.iter().filter(|finding| !is_dry_run || !plan::removes(&steps, finding, repair));
        let stop = match &stopped {
            None => Exit::Done,
            Some(StopReason::Failed(cause)) => Exit::of_reason(cause.reason),
            Some(_) => Exit::Blocked,
        };
        let exit = self.release.exit(standing).max(Exit::of_reports(&reports)).max(stop);
        // A step that another finding asked for may have removed an ignored one too.
        let unmatched_ignores =
            self.release.unmatched_ignores(before.iter().chain([&checked]).flat_map(|it| &it.findings));
        let (checked, steps, reports) = (Some(checked), Some(described), Some(reports));
        CommandOutcome { exit, text, checked, steps, reports, note, unmatched_ignores }
    }
}
