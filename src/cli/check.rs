use std::path::PathBuf;

use super::args::{Global, LossArgs, PaceArgs};
use super::exit::{Error, Exit};
use super::fleet::{self, CommandOutcome};
use super::offline::{self, Former};
use super::release::ReleaseArgs;
use crate::check::{CheckOptions, Checked, judge};
use crate::release::Source;
use crate::render::Invocation;
use crate::survey::ClusterSurvey;

const NEEDS_CLUSTER: [&str; 7] = ["installed", "release", "words", "selector", "all", "retire", "deprecated"];

#[derive(clap::Args)]
pub struct CheckArgs {
    #[command(flatten)]
    release: ReleaseArgs,
    /// Use no cluster: the former release, and any objects, stand for it; repeatable
    #[arg(long, value_name = "PATH", conflicts_with_all = NEEDS_CLUSTER)]
    from: Vec<PathBuf>,
    /// Use no cluster: the same input at this Git ref stands for it
    #[arg(long, value_name = "REF", conflicts_with_all = NEEDS_CLUSTER, conflicts_with = "from")]
    from_ref: Option<String>,
    /// The release should be in the cluster already, as in a test after an upgrade
    #[arg(long)]
    installed: bool,
    #[command(flatten)]
    loss: LossArgs,
    #[command(flatten)]
    pace: PaceArgs,
}

pub async fn run(global: &Global, mut args: CheckArgs) -> Result<Exit, Error> {
    // The same paths on both sides are all of what is applied from them.
    args.release.prune |=
        args.from_ref.is_some() && args.release.sources().iter().any(|it| !matches!(it, Source::Chart(_)));
    let options = CheckOptions { installed: args.installed, ..args.release.options(args.loss.accepted()) };
    let former = args.from.iter().map(|path| path.to_string_lossy().into_owned()).collect();
    let invocation = args.release.invocation(global, args.loss.accepted());
    let invocation =
        Invocation { former, former_ref: args.from_ref.clone(), is_installed: args.installed, ..invocation };
    if invocation.is_offline() {
        let former = args.from_ref.as_deref().map_or(Former::Paths(&args.from), Former::Ref);
        let check = offline::check(global, &args.release, former, &options);
        let outcome = args.outcome(check.await?);
        fleet::print_one(global.output, &invocation, &outcome)?;
        return Ok(outcome.exit);
    }
    let early = args.release.read_early(global).await?;
    fleet::run(global, &invocation, None, async |global, mut cutoff| {
        let check = async {
            let cluster = global.connect(&args.pace).await?;
            let release = args.release.for_cluster(&early, &cluster, global, args.installed).await?;
            Ok(args.outcome(judge(ClusterSurvey::start(&cluster, &release, &options).await?.all_facts().await?)))
        };
        cutoff.race(check).await?
    })
    .await
}

impl CheckArgs {
    fn outcome(&self, checked: Checked) -> CommandOutcome {
        let unmatched_ignores = self.release.unmatched_ignores(checked.findings.iter());
        let exit = self.release.exit(&checked.findings);
        CommandOutcome { exit, unmatched_ignores, checked: Some(checked), ..CommandOutcome::default() }
    }
}
