use futures::future::join_all;

use super::args::{Global, PaceArgs, RetireArgs};
use super::exit::{Error, Exit};
use super::fleet::{self, CommandOutcome};
use super::output::{self, OutputFormat};
use super::targets::TargetArgs;
use crate::api::{Reason, Report};
use crate::migrate::{Engine, OwnerUsage};
use crate::model::migration::retire;
use crate::model::text::shell_word;
use crate::model::{Crd, Obstacle, Target};
use crate::render::reports::{self, Columns};
use crate::survey::{self, RemovalSurvey};

#[derive(clap::Args)]
pub struct StatusArgs {
    #[command(flatten)]
    targets: TargetArgs,
    #[command(flatten)]
    retire: RetireArgs,
    /// Exit with 1 unless all are Current
    #[arg(long)]
    exit_code: bool,
    #[command(flatten)]
    pace: PaceArgs,
}

pub async fn run(global: &Global, args: StatusArgs) -> Result<Exit, Error> {
    fleet::run(global, &global.invocation(), None, async |global, mut cutoff| cutoff.race(look(global, &args)).await?)
        .await
}

async fn look(global: &Global, args: &StatusArgs) -> Result<CommandOutcome, Error> {
    let engine = global.reader(&args.pace).await?;
    let targets = args.targets.resolve(&engine).await?;
    let crds: Vec<_> = targets.iter().filter_map(Target::crd).collect();
    let retire = args.retire.versions();
    let inspected = join_all(targets.iter().map(|target| engine.inspect(target, &retire))).await;
    let (mut reports, usages): (Vec<_>, Vec<_>) = inspected.into_iter().unzip();
    // What keeps the controller from its work is no failure of this command.
    let exit = match Exit::of_reports(&reports) {
        Exit::Blocked if !args.exit_code => Exit::Done,
        exit => exit,
    };
    let scans: Vec<_> =
        targets.iter().zip(&usages).filter_map(|(target, usage)| target.crd().zip(usage.as_ref())).collect();
    add_versions(&engine, &scans, &mut reports).await?;
    survey::add_controllers_view(&engine.cluster, &mut reports).await;
    if let Some(first) = reports.first_mut() {
        first.warnings.extend(retire::unknown_versions(&retire, crds.iter().copied()));
    }
    let overview =
        if global.output == OutputFormat::Wide { Some(survey::overview(&engine.cluster, &crds).await) } else { None };

    // The table says it all for these, and one line how to go on.
    let is_plain = |report: &Report| report.reason == Some(Reason::NeedsMigration) && report.stored_versions.len() > 1;
    let (mut shown, plain) = (reports.clone(), reports.iter().filter(|report| is_plain(report)).count());
    let mut advice = String::new();
    if plain > 1 {
        shown.iter_mut().filter(|report| is_plain(report)).for_each(|report| report.message = None);
        let words = if args.targets.is_given() { args.targets.words() } else { vec!["--all".to_owned()] };
        let words = words.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" ") + &retire::flags(&retire);
        advice = reports::need_migration(plain, &global.invocation().cluster.ours(&format!("migrate {words}")));
    }
    let text = reports::describe(&shown, overview.as_ref().map_or(Columns::None, Columns::Wide), output::has_colours())
        + &advice;
    Ok(CommandOutcome { exit, text, reports: Some(reports), ..CommandOutcome::default() })
}

async fn add_versions(
    engine: &Engine,
    scans: &[(&Crd, &Result<OwnerUsage, Obstacle>)],
    reports: &mut [Report],
) -> Result<(), Obstacle> {
    let all = engine.catalog.all();
    let all_crds = &Vec::from_iter(all.iter().map(AsRef::as_ref));
    let survey = RemovalSurvey { cluster: &engine.cluster, servers: &engine.servers, all_crds, has_group: &|_| true };
    for ((crd, _), removals) in scans.iter().zip(survey.run(scans).await?) {
        let versions = removals.iter().map(|(version, removal)| removal.status(version)).collect();
        if let Some(report) = reports.iter_mut().find(|report| report.name == crd.name) {
            report.versions = Some(versions);
        }
    }
    Ok(())
}
