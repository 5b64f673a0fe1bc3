use super::args::{Global, RetireArgs, RunArgs};
use super::exit::{Error, Exit};
use super::output;
use super::session::Session;
use super::signal::Cutoff;
use super::targets::TargetArgs;
use crate::model::retire;
use crate::model::target::Target;
use crate::upgrade::Operator;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    targets: TargetArgs,
    #[command(flatten)]
    retire: RetireArgs,
    #[command(flatten)]
    run: RunArgs,
}

pub async fn run(global: &Global, args: Args) -> Result<Exit, Error> {
    if !args.targets.is_given() {
        return Err(Error::Usage(
            "say what to migrate: a TARGET, --all or -l SELECTOR. `status` shows what needs it".to_owned(),
        ));
    }
    let mut cutoff = Cutoff::new(args.run.timeout())?;
    let engine = cutoff.race(args.run.engine.start(global)).await??;
    let targets = cutoff.race(args.targets.resolve(&engine)).await??;
    let options = args.run.options(args.retire.versions())?;
    let migrations: Vec<_> = targets.iter().map(|target| (target.clone(), options.clone())).collect();

    let session = Session::new(&engine, args.run.yes);
    cutoff.race(session.confirm_loss(&migrations)).await??;
    let mut reports = cutoff.race(session.migrate(migrations)).await.unwrap_or_else(|cut| session.cut_short(&cut));
    if let Some(first) = reports.first_mut() {
        first.warnings.extend(retire::unknown_versions(&options.retire, targets.iter().filter_map(Target::crd)));
    }
    output::reports(global.output, &reports, true)?;
    Ok(Exit::of_reports(&reports))
}
