use std::path::PathBuf;

use super::args::{Global, LossArgs, PaceArgs};
use super::exit::{Error, Exit};
use super::fleet::{self, CommandOutcome};
use super::release::{self, ReleaseArgs};
use crate::check::{CheckOptions, Checked, judge};
use crate::release::{RenderContext, STDIN};
use crate::render::Invocation;
use crate::survey::{self, ClusterSurvey};

#[derive(clap::Args)]
pub struct CheckArgs {
    #[command(flatten)]
    release: ReleaseArgs,
    /// Use no cluster: the former release, and any objects, stand for it; repeatable
    #[arg(long, value_name = "PATH", conflicts_with_all = ["installed", "release", "words", "selector", "all", "retire", "deprecated"])]
    from: Vec<PathBuf>,
    /// The release should be in the cluster already, as in a test after an upgrade
    #[arg(long)]
    installed: bool,
    #[command(flatten)]
    loss: LossArgs,
    #[command(flatten)]
    pace: PaceArgs,
}

pub async fn run(global: &Global, args: CheckArgs) -> Result<Exit, Error> {
    let options = CheckOptions { installed: args.installed, ..args.release.options(args.loss.accepted()) };
    let former = args.from.iter().map(|path| path.to_string_lossy().into_owned()).collect();
    let invocation =
        Invocation { former, is_installed: args.installed, ..args.release.invocation(global, args.loss.accepted()) };
    if !args.from.is_empty() {
        let outcome = args.outcome(offline(global, &args, &options).await?);
        fleet::print_one(global.output, &invocation, &outcome)?;
        return Ok(outcome.exit);
    }
    let early = args.release.read_early(global).await?;
    fleet::run(global, &invocation, None, async |global, mut cutoff| {
        let check = async {
            let cluster = global.connect(&args.pace).await?;
            let release = args.release.for_cluster(early.as_ref(), &cluster, global).await?;
            Ok(args.outcome(judge(ClusterSurvey::start(&cluster, &release, &options).await?.all_facts().await?)))
        };
        cutoff.race(check).await?
    })
    .await
}

async fn offline(global: &Global, args: &CheckArgs, options: &CheckOptions) -> Result<Checked, Error> {
    if global.is_fleet() {
        return Err(Error::Usage("--from uses no cluster, so it takes no list of contexts".to_owned()));
    }
    if args.release.reads_stdin() && args.from.iter().any(|path| path.as_os_str() == STDIN) {
        return Err(Error::Usage("stdin can bring the former release or the new one, but not both".to_owned()));
    }
    let release = match args.release.read_early(global).await? {
        Some(release) => release,
        None => args.release.read(&RenderContext::default()).await?.into(),
    };
    Ok(judge(survey::from_files(&release::read_files(&args.from).await?, &release, options).await?))
}

impl CheckArgs {
    fn outcome(&self, checked: Checked) -> CommandOutcome {
        let unmatched_ignores = self.release.unmatched_ignores(checked.findings.iter());
        let exit = self.release.exit(&checked.findings);
        CommandOutcome { exit, unmatched_ignores, checked: Some(checked), ..CommandOutcome::default() }
    }
}
