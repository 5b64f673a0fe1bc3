//! `restore`: puts saved values back.

use std::path::PathBuf;

use super::args::{self, Global, LossArgs, PaceArgs, SaveArgs};
use super::exit::{Error, Exit};
use super::output::{self, OutputFormat};
use super::signal::Cutoff;
use super::targets::TargetArgs;
use crate::migrate::Options;
use crate::migrate::save::{Saver, ToSave};
use crate::model::saved::{Parsed, SavedObject};
use crate::model::{AcceptedLoss, text};
use crate::render::restore::{self as render, ResourceResult};
use crate::repair::{self, Restoration, RestoreFilter, SavedInput};

#[derive(clap::Args)]
pub struct RestoreArgs {
    #[command(flatten)]
    targets: TargetArgs,
    /// Take the values from this file: one of saved values, a --backup, or exported Secrets [default: the state folder]
    #[arg(long, value_name = "FILE", conflicts_with = "save_namespace")]
    from: Option<PathBuf>,
    #[command(flatten)]
    save: SaveArgs,
    /// Only the objects in this namespace
    #[arg(short, long, value_name = "NAMESPACE")]
    namespace: Option<String>,
    /// Only the objects with this name
    #[arg(long, value_name = "NAME")]
    name: Option<String>,
    /// Only this path and all below it, such as status.cloudId; repeatable
    #[arg(long = "path", value_name = "PATH", value_parser = args::loss_path)]
    paths: Vec<String>,
    /// Report what would happen, and write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    loss: LossArgs,
    #[command(flatten)]
    pace: PaceArgs,
}

pub async fn run(global: &Global, args: RestoreArgs) -> Result<Exit, Error> {
    if !args.targets.is_given() {
        return Err(Error::Usage("say what to restore: a TARGET, --all or -l SELECTOR".to_owned()));
    }
    let results = Cutoff::new(None)?.race(restore(global, &args)).await??;
    let has_left_some = results.iter().flat_map(|result| &result.values).any(|value| !value.outcome.is_in_place());
    if global.output == OutputFormat::Json {
        output::json(&render::json(&results, args.dry_run))?;
    } else {
        output::print(&render::table(&results, args.dry_run))?;
    }
    Ok(if has_left_some { Exit::Blocked } else { Exit::Done })
}

async fn restore(global: &Global, args: &RestoreArgs) -> Result<Vec<ResourceResult>, Error> {
    let from = args.from.as_deref().map(SavedInput::read).transpose()?;
    let engine = global.reader(&args.pace).await?;
    let (store, accepted) = (args.save.store(), args.loss.accepted());
    let options = Options { dry_run: args.dry_run, accepted, store, ..Options::default() };
    let (namespace, name) = (args.namespace.clone(), args.name.clone());
    let filter = RestoreFilter { namespace, name, paths: AcceptedLoss::new(&args.paths) };
    let (mut results, mut places, mut has_unusable_records) = (Vec::new(), Vec::new(), false);
    if let Some((input, file)) = from.as_ref().zip(args.from.as_ref()) {
        places.push(file.display().to_string());
        check_damage(&input.parsed, &places[0])?;
    }
    for target in args.targets.resolve(&engine).await? {
        let (cluster, store, read) = (&engine.cluster, &options.store, &mut SavedInput::default());
        if from.is_none() {
            read.parsed = store.read(cluster, &target).await?;
            places.push(store.describe(cluster, &target));
        }
        let (input, place) = (from.as_ref().unwrap_or(read), places.last().cloned().unwrap_or_default());
        check_damage(&read.parsed, &place)?;
        let is_of_another = |record: &SavedObject| record.resource != target.name();
        has_unusable_records |= input.parsed.torn > 0 || input.parsed.objects.iter().any(is_of_another);
        let Restoration { values, records } = repair::restore(&engine, &target, input, &filter, &options).await?;
        if from.is_none()
            && !args.dry_run
            && let Err(cause) = Saver::new(cluster, store, &target).save(vec![ToSave { records, whole: None }]).await
        {
            output::note(&format!("warning: a later restore will put the same values back again, as {cause}"));
        }
        if !values.is_empty() {
            let storage_version = target.crd().map(|crd| crd.storage_version.clone());
            results.push(ResourceResult { name: target.name(), storage_version, place, values });
        }
    }
    if results.is_empty() {
        places.dedup();
        let nothing = format!("no saved value was found to put back, in {}", text::list(places, 3));
        if filter.is_given() {
            return Err(Error::Usage(format!("{nothing}. Check --namespace, --name and --path")));
        } else if has_unusable_records {
            return Err(Error::Usage(format!("{nothing}. What is there is damaged, or is of another resource")));
        } else if args.from.is_none() && args.save.namespace().is_none() {
            output::note(&format!(
                "{nothing}. For what the controller has saved, add --save-namespace storage-migrator-saved"
            ));
        } else {
            output::note(&nothing);
        }
    }
    Ok(results)
}

fn check_damage(parsed: &Parsed, place: &str) -> Result<(), Error> {
    if parsed.too_new > 0 {
        return Err(Error::Usage(format!(
            "a later release has saved values in {place}. Restore them with that release"
        )));
    }
    if parsed.torn > 0 {
        let records = text::count(parsed.torn as u64, "incomplete record");
        output::note(&format!(
            "warning: passing over {records} in {place}. A crash leaves one only before its object is written. If this is a copy, use the original"
        ));
    }
    Ok(())
}
