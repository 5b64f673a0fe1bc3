//! `convert`: moves manifests to another version of their CRD.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::{self, IsTerminal};
use std::path::PathBuf;

use serde_json::{Value, json};

use super::args::{self, Global, LossArgs, PaceArgs};
use super::exit::{Error, Exit};
use super::output::{self, OutputFormat};
use crate::convert::{
    self, ConvertedObject, Converter, FileOutcome, KnownCrds, Kustomizations, Located, Mode, Problem, Remark,
    Selection, TargetVersions, Webhooks,
};
use crate::model::text::{self, printable};
use crate::release::{self, InputError, Place, Source};

const EXAMPLES: &str = "\
Examples:
  storage-migrator convert apps/ --dry-run              show what would change
  storage-migrator convert apps/                        move to the cluster's storage versions
  storage-migrator convert apps/ --crds crds/ --to v1   go by a release's CRDs, with no cluster";

#[derive(clap::Args)]
#[command(before_help = EXAMPLES)]
pub struct ConvertArgs {
    /// The files to rewrite, or folders of them
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// The version to move to [default: each CRD's storage version]
    #[arg(long, value_name = "VERSION", value_parser = args::version_name)]
    to: Option<String>,
    /// Convert only this kind, or the objects of the CRD with this name; repeatable
    #[arg(long = "kind", value_name = "KIND", value_delimiter = ',')]
    kinds: Vec<String>,
    /// Go by these CRDs and not the cluster's: a file, a folder, a URL, or - for stdin; repeatable
    #[arg(long, value_name = "PATH")]
    crds: Vec<PathBuf>,
    /// Print a unified diff, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    loss: LossArgs,
    #[command(flatten)]
    pace: PaceArgs,
}

pub async fn run(global: &Global, args: ConvertArgs) -> Result<Exit, Error> {
    let files = convert::files(&args.paths)?;
    let (crds, cluster) = if args.crds.is_empty() {
        let cluster = global.connect(&args.pace).await?;
        (KnownCrds::of_cluster(&cluster).await?, Some(cluster))
    } else {
        (read_crds(args.crds).await?, None)
    };
    let selection = Selection { to: args.to, kinds: args.kinds };
    refuse_typos(&selection, &crds)?;
    let (webhooks, accepted) = (Webhooks::new(cluster), args.loss.accepted());
    let kustomizations = Kustomizations::read(&files, &TargetVersions::new(&crds, &selection));
    if !args.dry_run {
        convert::remove_leftovers(&files);
    }
    let converter = Converter { crds, selection, webhooks, accepted, kustomizations, validators: RefCell::default() };

    let mut outcomes = Vec::new();
    let tell = |outcome: FileOutcome| {
        let told = if global.output == OutputFormat::Json { Ok(()) } else { print_file(&outcome) };
        outcomes.push(outcome);
        told
    };
    let mode = converter.run(&files, args.dry_run, tell).await?;
    if mode == Mode::Discard && global.output != OutputFormat::Json {
        output::note("No file is changed, since kustomize would lose a patch. To move only other kinds, give --kind.");
    }
    if global.output == OutputFormat::Json {
        output::json(&json!({"dryRun": args.dry_run, "files": outcomes.iter().map(to_json).collect::<Vec<_>>()}))?;
    } else {
        print_summary(&outcomes, args.dry_run);
    }
    let problems = outcomes.iter().flat_map(|outcome| &outcome.problems);
    Ok(problems.map(|problem| exit(&problem.what)).max().unwrap_or(Exit::Done))
}

async fn read_crds(paths: Vec<PathBuf>) -> Result<KnownCrds, InputError> {
    let sources: Vec<Source> = paths.into_iter().map(Source::Path).collect();
    let crds = KnownCrds::of_release(&release::read(&sources).await?)?;
    if crds.all().next().is_none() {
        return Err(InputError::NoCrd(text::list(sources.iter().map(Source::name), 10)));
    }
    Ok(crds)
}

/// A misspelled kind or version would convert nothing, and pass for success.
fn refuse_typos(selection: &Selection, crds: &KnownCrds) -> Result<(), Error> {
    if let Some(kind) = selection.kinds.iter().find(|kind| !crds.all().any(|crd| Selection::names(kind, crd))) {
        return Err(Error::Usage(format!("--kind {kind}: no CRD has that kind or name")));
    }
    match &selection.to {
        Some(to) if crds.all().all(|crd| selection.target(crd).is_none()) => Err(Error::Usage(format!(
            "--to {to}: no CRD serves that version. If the next release brings it, give that release with --crds"
        ))),
        _ => Ok(()),
    }
}

fn exit(problem: &Problem) -> Exit {
    match problem {
        Problem::Unreadable(_) => Exit::Usage,
        Problem::NoAccess { .. } => Exit::Access,
        _ => Exit::Blocked,
    }
}

/// In a dry run, stdout is only the diff, so that `patch -p0` can read it.
fn print_file(outcome: &FileOutcome) -> io::Result<()> {
    let place = |line| Place { file: outcome.file.clone(), line };
    let moved = |ConvertedObject { line, kind, name, from, to }: &ConvertedObject| {
        let subject = format!("{kind} {name}");
        printable(&format!("{}: {} moved from {from} to {to}", place(*line), subject.trim_end())) + "\n"
    };
    let spelled_out = |line: &str| line.split('\t').map(printable).collect::<Vec<_>>().join("\t") + "\n";
    output::print(&match &outcome.diff {
        // `patch` needs a file's very bytes, which must not drive a terminal.
        Some(diff) if io::stdout().is_terminal() => diff.lines().map(spelled_out).collect(),
        Some(diff) => diff.clone(),
        None => outcome.changes.iter().map(moved).collect(),
    })?;
    for remark in outcome.remarks.iter().filter(|remark| !matches!(remark.what, Remark::NoCrd { .. })) {
        output::note(&format!("warning: {}: {}", place(remark.line), sentence(remark)));
    }
    for problem in &outcome.problems {
        output::note(&format!("error: {}: {}", place(problem.line), sentence(problem)));
    }
    Ok(())
}

fn print_summary(outcomes: &[FileOutcome], dry_run: bool) {
    // A repository holds many kinds that a release does not, so each is told once.
    let mut unknown: BTreeMap<&str, u64> = BTreeMap::new();
    for remark in outcomes.iter().flat_map(|outcome| &outcome.remarks) {
        if let Remark::NoCrd { kind } = &remark.what {
            *unknown.entry(kind).or_default() += 1;
        }
    }
    if !unknown.is_empty() {
        let kinds = unknown.iter().map(|(kind, count)| format!("{kind} ({count})"));
        output::note(&format!(
            "warning: these are left as they are, as no CRD for them is known: {}",
            text::list(kinds, 20)
        ));
    }
    let total = |count: fn(&FileOutcome) -> usize| outcomes.iter().map(count).sum::<usize>() as u64;
    output::note(&format!(
        "{} {} in {} of {}, with {}.",
        if dry_run { "Would convert" } else { "Converted" },
        text::count(total(|outcome| outcome.changes.len()), "object"),
        total(|outcome| usize::from(!outcome.changes.is_empty())),
        text::count(outcomes.len() as u64, "file"),
        text::count(total(|outcome| outcome.problems.len()), "error"),
    ));
}

fn sentence<T: Display>(located: &Located<T>) -> String {
    match &located.subject {
        Some(subject) => format!("{subject} {}", located.what),
        None => located.what.to_string(),
    }
}

fn to_json(outcome: &FileOutcome) -> Value {
    let change = |ConvertedObject { line, kind, name, from, to }: &ConvertedObject| json!({"line": line, "kind": kind, "name": name, "from": from, "to": to});
    let error = |problem: &Located<Problem>| {
        let mut error = json!({"code": problem.what.code(), "line": problem.line, "message": sentence(problem)});
        if let Problem::DataLoss { lost, .. } = &problem.what {
            error["paths"] = lost.iter().map(|(path, _)| path.as_str()).collect();
        }
        error
    };
    let warning = |remark: &Located<Remark>| json!({"line": remark.line, "message": sentence(remark)});
    let mut file = json!({
        "file": outcome.file,
        "converted": outcome.changes.iter().map(change).collect::<Vec<_>>(),
        "errors": outcome.problems.iter().map(error).collect::<Vec<_>>(),
        "warnings": outcome.remarks.iter().map(warning).collect::<Vec<_>>(),
    });
    if let Some(diff) = &outcome.diff {
        file["diff"] = diff.as_str().into();
    }
    file
}
