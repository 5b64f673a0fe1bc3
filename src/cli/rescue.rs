use std::collections::BTreeSet;
use std::path::PathBuf;

use super::args::{EditArgs, Global, RunArgs};
use super::exit::{Error, Exit};
use super::fleet::{self, CommandOutcome};
use super::session::Session;
use super::signal::Cutoff;
use super::{output, release};
use crate::api::Reason;
use crate::model::{Target, target};
use crate::release::STDIN;
use crate::render::Invocation;
use crate::render::reports::{self, Columns};
use crate::render::steps::{self, ByHand};
use crate::repair::{self, Rescued};

#[derive(clap::Args)]
pub struct RescueArgs {
    /// The CRD whose objects cannot be listed: its name, kind or short name
    #[arg(value_name = "CRD")]
    crd: String,
    /// A release that still had the lost version, for its schema [default: keep every field]
    #[arg(short = 'f', long = "filename", value_name = "OLD_CRD")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    edits: EditArgs,
    #[command(flatten)]
    run: RunArgs,
}

pub async fn run(global: &Global, args: RescueArgs) -> Result<Exit, Error> {
    let old = if args.files.is_empty() { None } else { Some(release::read_files(&args.files).await?) };
    let mut cutoff = Cutoff::new(args.run.timeout())?;
    let engine = cutoff.race(args.run.engine.start(global)).await??;
    let known: Vec<Target> = engine.catalog.all().into_iter().map(Target::Custom).collect();
    let [target] = target::resolve(&args.crd, &known)?[..] else {
        return Err(Error::Usage(format!("{:?} matches several CRDs, and rescue takes one at a time", args.crd)));
    };
    let name = target.name();
    if old.as_ref().is_some_and(|release| !release.crds.contains_key(&name)) {
        return Err(Error::Usage(format!("what was given with -f does not define {name}")));
    }
    let (repair, options) = (args.edits.options(&args.run), args.run.options(global, BTreeSet::new())?);
    let session = Session::new(global, args.run.keyboard(args.files.iter().any(|file| file.as_os_str() == STDIN)));
    let rescued =
        cutoff.race_edits(repair::rescue(&engine, &name, old.as_ref(), (repair, &options), &session)).await??;

    let invocation = Invocation { accepted: args.run.accepted(), store: args.run.store_flag(), ..global.invocation() };
    let (report, steps) = match rescued {
        Rescued::NotNeeded(report) => {
            output::note(&steps::nothing_to_rescue(&name));
            (report, Vec::new())
        }
        Rescued::OnlyShown { version, crd, provenance, steps } => {
            let by_hand = || ByHand::for_one(&invocation, &crd, &provenance).describe(&steps);
            let described = if repair.may_edit_crds { steps.iter().map(steps::describe).collect() } else { by_hand() };
            (steps::rescue_shown(&crd, &version, repair.may_edit_crds, &engine.cluster.flags()), described)
        }
        Rescued::Migrated { versions, mut report } => {
            if report.phase.is_stuck() {
                steps::rescue_unfinished(&mut report, &versions, old.is_some());
            }
            (report, Vec::new())
        }
    };
    let reports = vec![report];
    // That a readable CRD needs migration is no failure of a rescue.
    let exit = if reports[0].reason == Some(Reason::NeedsMigration) { Exit::Done } else { Exit::of_reports(&reports) };
    let table = reports::describe(&reports, Columns::Counts, output::has_colours());
    let text = [Some(table), steps::numbered(&steps)].into_iter().flatten().collect::<Vec<_>>().join("\n");
    let outcome = CommandOutcome { text, steps: Some(steps), reports: Some(reports), ..CommandOutcome::default() };
    fleet::print_one(global.output, &invocation, &outcome)?;
    Ok(exit)
}
