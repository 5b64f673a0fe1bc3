use std::collections::BTreeSet;
use std::path::PathBuf;

use super::args::{EditArgs, Global, RunArgs};
use super::exit::{Error, Exit};
use super::output::{self, Format};
use super::session::Session;
use super::signal::Cutoff;
use crate::api::Reason;
use crate::model::target::{self, Target};
use crate::upgrade::{self, Release};

#[derive(clap::Args)]
pub struct Args {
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

pub async fn run(global: &Global, args: Args) -> Result<Exit, Error> {
    let old = (!args.files.is_empty()).then(|| Release::read(&args.files)).transpose()?;
    let mut cutoff = Cutoff::new(args.run.timeout())?;
    let engine = cutoff.race(args.run.engine.start(global)).await??;
    let known: Vec<Target> = engine.catalog.all().into_iter().map(Target::Custom).collect();
    let [target] = target::resolve(&args.crd, &known)?[..] else {
        return Err(Error::Usage(format!("{:?} matches several CRDs, and rescue takes one at a time", args.crd)));
    };
    let name = target.name();
    let lacking = || Error::Usage(format!("what was given with -f does not define {name}"));
    let old = old.as_ref().map(|release| release.crds.get(&name).ok_or_else(lacking)).transpose()?;
    let options = args.run.options(BTreeSet::new())?;

    let session = Session::new(&engine, args.run.yes);
    let (report, steps) = cutoff
        .race_edits(upgrade::rescue(&engine, &name, old, &args.edits.terms(&engine, &options), &session))
        .await??;
    let reports = [report];
    match global.output {
        Format::Json => output::json(&serde_json::json!({"resources": reports, "steps": steps}))?,
        Format::Table => output::print(
            &[Some(output::describe(&reports, true)), output::steps(&steps)]
                .into_iter()
                .flatten()
                .collect::<Vec<_>>()
                .join("\n"),
        )?,
    }
    // That a readable CRD needs migration is no failure of a rescue.
    Ok(if reports[0].reason == Some(Reason::NeedsMigration) { Exit::Done } else { Exit::of_reports(&reports) })
}
