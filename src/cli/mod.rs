//! The command line: one file a command, and what they share.

mod args;
mod check;
mod confirm;
mod controller;
mod exit;
mod migrate;
mod output;
mod prepare;
mod progress;
mod release;
mod rescue;
mod session;
mod signal;
mod status;
mod targets;

use std::path::Path;
use std::process::ExitCode;

use args::Global;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use exit::{Error, Exit};
use kube::CustomResourceExt;

use crate::api::{PRODUCT, StorageMigration};

/// Makes it safe to drop an old CRD version: rewrites every object at the storage version, then trims status.storedVersions.
#[derive(Parser)]
#[command(name = PRODUCT, version, max_term_width = 110, after_help = exit::HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

#[derive(Subcommand)]
enum Command {
    /// Show which CRDs need migration, and which are unreadable. Changes nothing
    Status(status::Args),
    /// Rewrite every object at its storage version, then trim storedVersions
    Migrate(migrate::Args),
    /// Say whether a release will apply, and what it will break. Changes nothing
    Check(check::Args),
    /// Repair what check finds, in a safe order, then check again. Does not install the release
    Prepare(prepare::Args),
    /// Recover objects that are stored at a version which the CRD no longer has
    Rescue(rescue::Args),
    /// Migrate what StorageMigrations ask for, and CRDs as they come to need it
    Controller(controller::Args),
    /// Print the StorageMigration CRD
    Crd,
    /// Print shell completions
    Completions { shell: clap_complete::Shell },
}

pub fn run() -> ExitCode {
    let cli = Cli::from_arg_matches(&command().get_matches()).unwrap_or_else(|error| error.exit());
    // The work is waiting for the API server: one thread keeps up with it, in the least memory.
    let ending =
        tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::Io).and_then(|runtime| {
            let ending = runtime.block_on(dispatch(cli));
            // A name lookup or a prompt may still be blocking a thread.
            runtime.shutdown_background();
            ending
        });
    ending.inspect_err(|error| output::note(&format!("error: {error}"))).unwrap_or_else(|error| error.exit()).into()
}

fn command() -> clap::Command {
    let program = std::env::args_os().next().unwrap_or_default();
    let is_plugin = Path::new(&program).file_name().is_some_and(|name| name.to_string_lossy().starts_with("kubectl-"));
    if is_plugin { Cli::command().bin_name(format!("kubectl {PRODUCT}")) } else { Cli::command() }
}

async fn dispatch(Cli { command, global }: Cli) -> Result<Exit, Error> {
    match command {
        Command::Status(args) => status::run(&global, args).await,
        Command::Migrate(args) => migrate::run(&global, args).await,
        Command::Check(args) => check::run(&global, args).await,
        Command::Prepare(args) => prepare::run(&global, args).await,
        Command::Rescue(args) => rescue::run(&global, args).await,
        Command::Controller(args) => controller::run(&global, args).await,
        Command::Crd => {
            let crd = StorageMigration::crd();
            match global.output {
                output::Format::Json => output::json(&crd)?,
                output::Format::Table => output::print(&serde_saphyr::to_string(&crd).map_err(std::io::Error::other)?)?,
            }
            Ok(Exit::Done)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), PRODUCT, &mut script);
            // For bash, clap_complete spells the dash in our name in two ways, and then no command's flags complete.
            output::print(&String::from_utf8_lossy(&script).replace("storage__subcmd__migrator", "storage__migrator"))?;
            Ok(Exit::Done)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_arguments_are_consistent() {
        Cli::command().debug_assert();
    }
}
