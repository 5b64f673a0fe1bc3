//! The command line: one file a command, and what they share.

mod args;
mod check;
mod confirm;
mod controller;
mod convert;
mod exit;
mod fleet;
mod help;
mod migrate;
mod offline;
mod output;
mod prepare;
mod progress;
mod release;
mod rescue;
mod restore;
mod sarif_files;
mod session;
mod signal;
mod status;
mod targets;

use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use kube::CustomResourceExt;

use self::args::Global;
use self::exit::{Error, Exit};
use self::output::OutputFormat;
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
    #[command(before_help = "Example:\n  storage-migrator status -o wide")]
    Status(status::StatusArgs),
    /// Rewrite every object at its storage version, then trim storedVersions
    #[command(before_help = "Example:\n  storage-migrator migrate '*.fluxcd.io' --backup backup.yaml")]
    Migrate(migrate::MigrateArgs),
    /// Say whether a release will apply, and what it will break. Changes nothing
    #[command(
        before_help = "Examples:\n  storage-migrator check -f release/\n  storage-migrator check --chart ./chart --release operators/shop\n  storage-migrator check --from old/ -f new/ -o markdown"
    )]
    Check(check::CheckArgs),
    /// Repair what check finds, in a safe order, then check again. Does not install the release
    #[command(before_help = "Example:\n  storage-migrator prepare -f release/ --allow-crd-changes --dry-run")]
    Prepare(prepare::PrepareArgs),
    /// Move manifests to another version of their CRD, in place
    Convert(convert::ConvertArgs),
    /// Recover objects that are stored at a version which the CRD no longer has
    #[command(
        before_help = "Example:\n  storage-migrator rescue widgets.example.com -f old-release/ --allow-crd-changes"
    )]
    Rescue(rescue::RescueArgs),
    /// Put back the values that were saved before a rewrite removed them
    #[command(
        before_help = "Examples:\n  storage-migrator restore widgets.example.com --dry-run\n  storage-migrator restore widgets.example.com --save-namespace storage-migrator-saved\n  storage-migrator restore widgets.example.com --from backup.yaml --path spec.legacy"
    )]
    Restore(restore::RestoreArgs),
    /// Migrate what StorageMigrations ask for, and CRDs as they come to need it
    #[command(before_help = "Example:\n  storage-migrator controller --log-format json")]
    Controller(controller::ControllerArgs),
    /// Print the StorageMigration CRD
    #[command(before_help = "Example:\n  storage-migrator crd | kubectl apply --server-side -f -")]
    Crd,
    /// Print shell completions
    #[command(before_help = "Example:\n  source <(storage-migrator completions bash)")]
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
    let command = help::tailor(Cli::command());
    if is_plugin { command.bin_name(format!("kubectl {PRODUCT}")) } else { command }
}

/// Global flags that only some commands can honour.
fn refuse_misfits(command: &Command, global: &Global) -> Result<(), Error> {
    let takes_fleet =
        matches!(command, Command::Status(_) | Command::Check(_) | Command::Migrate(_) | Command::Prepare(_));
    let misfit = match global.output {
        OutputFormat::Wide if !matches!(command, Command::Status(_)) => "-o wide is for status",
        OutputFormat::Sarif | OutputFormat::Markdown if !matches!(command, Command::Check(_)) => {
            "-o sarif and -o markdown are for check"
        }
        _ if global.is_fleet() && !takes_fleet => "this command takes one cluster at a time. Give one --context",
        _ => return Ok(()),
    };
    Err(Error::Usage(misfit.to_owned()))
}

async fn dispatch(Cli { command, global }: Cli) -> Result<Exit, Error> {
    refuse_misfits(&command, &global)?;
    match command {
        Command::Status(args) => status::run(&global, args).await,
        Command::Migrate(args) => migrate::run(&global, args).await,
        Command::Check(args) => check::run(&global, args).await,
        Command::Prepare(args) => prepare::run(&global, args).await,
        Command::Convert(args) => convert::run(&global, args).await,
        Command::Rescue(args) => rescue::run(&global, args).await,
        Command::Restore(args) => restore::run(&global, args).await,
        Command::Controller(args) => controller::run(&global, args).await,
        Command::Crd => {
            let crd = StorageMigration::crd();
            match global.output {
                OutputFormat::Json => output::json(&crd)?,
                _ => output::print(&serde_saphyr::to_string(&crd).map_err(std::io::Error::other)?)?,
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
        command().debug_assert();
    }
}
