use std::collections::BTreeSet;

use super::args::{EditArgs, Global, RunArgs};
use super::exit::{Error, Exit};
use super::output::{self, Format};
use super::release::{self, ReleaseArgs};
use super::session::Session;
use super::signal::Cutoff;
use crate::model::text;
use crate::upgrade::{self, Checker, Prepared};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    release: ReleaseArgs,
    #[command(flatten)]
    edits: EditArgs,
    #[command(flatten)]
    run: RunArgs,
}

pub async fn run(global: &Global, args: Args) -> Result<Exit, Error> {
    let read = args.release.read_files()?;
    let mut cutoff = Cutoff::new(args.run.timeout())?;
    let engine = cutoff.race(args.run.engine.start(global)).await??;
    let release = cutoff.race(args.release.or_live(read, &engine)).await??;
    let options = args.run.options(BTreeSet::new())?;
    let question = args.release.question(&engine, false, options.accepted.clone());
    let checker = Checker { engine: &engine, release: &release, question: &question };

    let session = Session::new(&engine, args.run.yes);
    let Prepared { findings, steps, reports, untried, stopped } =
        cutoff.race_edits(upgrade::prepare(&checker, &args.edits.terms(&engine, &options), &session)).await??;
    match global.output {
        Format::Json => output::json(&serde_json::json!({"findings": findings, "steps": steps, "resources": reports}))?,
        Format::Table => {
            let migrations = (!reports.is_empty()).then(|| output::describe(&reports, true));
            let parts = [output::steps(&steps), migrations, Some(release::describe(&findings, release.crds.len()))];
            output::print(&parts.into_iter().flatten().collect::<Vec<_>>().join("\n"))?;
        }
    }
    stopped
        .iter()
        .for_each(|why| output::note(&format!("{}: {why}", if options.dry_run { "would stop" } else { "stopped" })));

    if options.dry_run && stopped.is_none() && !steps.is_empty() {
        output::note(&match untried.is_empty() {
            true => "dry run: nothing was changed. The steps would remove every blocker".to_owned(),
            false => format!(
                "dry run: nothing was changed. The migration of {} cannot be tried before the edit, and may yet be blocked",
                text::list(untried, 10)
            ),
        });
    }

    // After a dry run the blockers are still there, but unless it would stop, the steps remove them.
    let standing = findings.iter().filter(|finding| !options.dry_run || stopped.is_some() || !finding.is_blocker());
    Ok(args.release.exit(standing).max(Exit::of_reports(&reports)))
}
