use futures::future::join_all;

use super::args::{Global, Pace, RetireArgs};
use super::exit::{Error, Exit};
use super::output::{self, Format};
use super::targets::TargetArgs;
use crate::api::{PRODUCT, Phase};
use crate::model::retire;
use crate::model::target::Target;
use crate::model::text::shell_word;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    targets: TargetArgs,
    #[command(flatten)]
    retire: RetireArgs,
    /// Exit with 1 unless all are Current
    #[arg(long)]
    exit_code: bool,
    #[command(flatten)]
    pace: Pace,
}

pub async fn run(global: &Global, args: Args) -> Result<Exit, Error> {
    let engine = global.reader(&args.pace).await?;
    let targets = args.targets.resolve(&engine).await?;
    let retire = args.retire.versions();
    let mut reports = join_all(targets.iter().map(|target| engine.inspect(target, &retire))).await;
    if let Some(first) = reports.first_mut() {
        first.warnings.extend(retire::unknown_versions(&retire, targets.iter().filter_map(Target::crd)));
    }
    let exit = Exit::of_reports(&reports);
    // The table says it all for these, and one line how to go on.
    let mut pending: Vec<_> = reports
        .iter_mut()
        .filter(|report| report.phase == Phase::Pending && report.storage_version.is_some())
        .collect();
    let is_brief = global.output == Format::Table && pending.len() > 1;
    pending.iter_mut().filter(|_| is_brief).for_each(|report| report.message = None);
    let count = pending.len();
    output::reports(global.output, &reports, false)?;
    if is_brief {
        let words = if args.targets.is_given() { args.targets.words() } else { vec!["--all".to_owned()] };
        let words = words.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" ") + &retire::flags(&retire);
        output::print(&format!(
            "\n{count} CRDs need migration. Run: {PRODUCT} migrate {words}{}\n",
            engine.cluster.flags()
        ))?;
    }
    Ok(match exit {
        Exit::Blocked if !args.exit_code => Exit::Done,
        exit => exit,
    })
}
