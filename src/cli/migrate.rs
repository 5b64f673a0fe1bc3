use super::args::{Global, RetireArgs, RunArgs};
use super::exit::{Error, Exit};
use super::fleet::{self, CommandOutcome};
use super::output;
use super::session::Session;
use super::targets::TargetArgs;
use crate::model::Target;
use crate::model::migration::retire;
use crate::render::reports::{self, Columns};
use crate::repair::migrations;

#[derive(clap::Args)]
pub struct MigrateArgs {
    #[command(flatten)]
    targets: TargetArgs,
    #[command(flatten)]
    retire: RetireArgs,
    #[command(flatten)]
    run: RunArgs,
}

pub async fn run(global: &Global, args: MigrateArgs) -> Result<Exit, Error> {
    if !args.targets.is_given() {
        return Err(Error::Usage(
            "say what to migrate: a TARGET, --all or -l SELECTOR. `status` shows what needs it".to_owned(),
        ));
    }
    fleet::run(global, &global.invocation(), args.run.timeout(), async |global, mut cutoff| {
        let engine = cutoff.race(args.run.engine.start(global)).await??;
        let targets = cutoff.race(args.targets.resolve(&engine)).await??;
        let options = args.run.options(global, args.retire.versions())?;
        let migrations: Vec<_> = targets.iter().map(|target| (target.clone(), options.clone())).collect();

        let session = Session::new(global, args.run.keyboard(false));
        cutoff.race(migrations::confirm_loss(&engine, &migrations, &session)).await??;
        let finished = cutoff.race(migrations::run(&engine, &migrations, &session)).await;
        let mut reports = finished.unwrap_or_else(|cut| session.cut_short(&cut));
        if let Some(first) = reports.first_mut() {
            first.warnings.extend(retire::unknown_versions(&options.retire, targets.iter().filter_map(Target::crd)));
        }
        let text = reports::describe(&reports, Columns::Counts, output::has_colours());
        Ok(CommandOutcome {
            exit: Exit::of_reports(&reports),
            text,
            reports: Some(reports),
            ..CommandOutcome::default()
        })
    })
    .await
}
