//! `check` with no cluster: files or a Git ref stand for it.

use std::path::{Path, PathBuf};

use super::args::Global;
use super::exit::Error;
use super::release::ReleaseArgs;
use crate::check::{CheckOptions, Checked, judge};
use crate::model::text;
use crate::release::gitops::{self, GitOpsOptions, Side};
use crate::release::{Chart, Checkout, Input, InputError, Release, RenderContext, STDIN, Source, Tree};
use crate::survey;

#[derive(Clone, Copy)]
pub enum Former<'a> {
    Paths(&'a [PathBuf]),
    Ref(&'a str),
}

pub async fn check(
    global: &Global,
    args: &ReleaseArgs,
    former: Former<'_>,
    options: &CheckOptions,
) -> Result<Checked, Error> {
    if global.is_fleet() {
        return Err(Error::Usage("--from and --from-ref use no cluster, so they take no list of contexts".to_owned()));
    }
    args.require_release()?;
    let (former, next) = match former {
        Former::Paths(paths) => from_paths(args, paths).await?,
        Former::Ref(reference) => from_ref(args, reference).await?,
    };
    Ok(judge(survey::from_files(&former, &next, options).await?))
}

async fn from_paths(args: &ReleaseArgs, paths: &[PathBuf]) -> Result<(Release, Release), Error> {
    if args.reads_stdin() && paths.iter().any(|path| path.as_os_str() == STDIN) {
        return Err(Error::Usage("stdin can bring the former release or the new one, but not both".to_owned()));
    }
    let sources = args.sources();
    // The former side of a kustomization is one too.
    let is_built = sources.iter().any(|source| matches!(source, Source::Kustomization(_)));
    let source = |path: &PathBuf| {
        if is_built && path.is_dir() { Source::Kustomization(path.clone()) } else { Source::Path(path.clone()) }
    };
    let former_sources: Vec<_> = paths.iter().map(source).collect();
    let (former_path, next_path) = (first_local(&former_sources), first_local(&sources));
    let (former_tree, next_tree) = match former_path.zip(next_path).and_then(|(one, other)| Tree::pair(one, other)) {
        Some((former, next)) => (Some(former), Some(next)),
        None => (former_path.and_then(Tree::around), next_path.and_then(Tree::around)),
    };
    let context = RenderContext::default();
    let mut next = Side::new(Input::read(&sources, &context, None).await?, next_tree);
    let mut former = Side::new(Input::read(&former_sources, &context, None).await?, former_tree);
    let has_deployers = gitops::has_deployers(&former.input) || gitops::has_deployers(&next.input);
    gitops::against_files(&mut former, &mut next, GitOpsOptions { prunes: args.prune, renders_all: false }).await?;
    let (next, former) = (Release::from_input(next.finish()?)?, Release::from_input(former.finish()?)?);

    // With no document at all, whatever fed the pipe has failed.
    if former.crds.is_empty() && former.objects.is_empty() {
        return Err(InputError::NoCrd(text::list(former_sources.iter().map(Source::name), 10)).into());
    }
    if next.objects.is_empty() || !(has_deployers || former.crds.is_empty()) {
        args.require_crds(&next)?;
    }
    Ok((former, next))
}

fn first_local(sources: &[Source]) -> Option<&Path> {
    sources.iter().find_map(Source::local_path)
}

async fn from_ref(args: &ReleaseArgs, reference: &str) -> Result<(Release, Release), Error> {
    let sources = args.sources();
    let tree = repository_of(&sources)?;
    let read_former = async {
        let checkout = Checkout::new(&tree.root, reference).await?;
        let former_tree = Tree { root: checkout.root.clone() };
        let sources: Vec<_> = sources.iter().filter_map(|source| at_ref(source, &tree, &former_tree)).collect();
        match Input::read_in_background(sources, former_tree.clone()).await {
            Ok(input) => Ok((Side::new(input, Some(former_tree)), checkout)),
            Err(error) => Err(Error::Usage(checkout.with_git_paths(&error.to_string()))),
        }
    };
    let (next, former) = futures::join!(Input::read_in_background(sources.clone(), tree.clone()), read_former);
    let (mut next, (mut former, checkout)) = (Side::new(next?, Some(tree)), former?);
    gitops::against_files(&mut former, &mut next, GitOpsOptions { prunes: args.prune, renders_all: false }).await?;

    let mut next = Release::from_input(next.finish()?)?;
    next.rendering.unrendered.iter_mut().for_each(|it| it.cause = checkout.with_git_paths(&it.cause));
    let former = former.finish().and_then(|mut input| {
        // The checkout is gone by the time that a suggested command runs.
        input.documents.iter_mut().for_each(|document| document.is_local_file = false);
        Release::from_input(input)
    });
    Ok((former.map_err(|error| Error::Usage(checkout.with_git_paths(&error.to_string())))?, next))
}

/// The one Git repository that holds all the sources.
fn repository_of(sources: &[Source]) -> Result<Tree, Error> {
    let first = sources.first().and_then(Source::local_path).and_then(Tree::of_repository);
    let is_outside =
        |source: &&Source| !source.local_path().zip(first.as_ref()).is_some_and(|(path, tree)| tree.holds(path));
    match (sources.iter().find(is_outside), first.clone()) {
        (None, Some(tree)) => Ok(tree),
        (source, _) => Err(Error::Usage(format!(
            "--from-ref takes files and folders of one Git repository, and {} is none. Give the former release with --from",
            source.map(Source::name).unwrap_or_default()
        ))),
    }
}

/// The same source in the former tree, unless it is new.
fn at_ref(source: &Source, tree: &Tree, former: &Tree) -> Option<Source> {
    let moved = |path: &Path| Some(former.root.join(path.canonicalize().ok()?.strip_prefix(&tree.root).ok()?));
    let path = source.local_path().and_then(moved).filter(|path| former.holds(path))?;
    Some(match source {
        Source::Path(_) => Source::Path(path),
        Source::Kustomization(_) => Source::Kustomization(path),
        Source::Chart(chart) => {
            // A file of values that the repository does not track is the same on both sides.
            let at_ref = |file: &str| moved(Path::new(file)).filter(|file| former.holds(file));
            let files = chart.values.iter().flat_map(|files| files.split(','));
            let values = files.map(|file| at_ref(file).map_or(file.to_owned(), |it| it.to_string_lossy().into_owned()));
            let (path, values) = (path.to_string_lossy().into_owned(), values.collect());
            Source::Chart(Chart { chart: path, values, is_copy: true, ..chart.clone() })
        }
    })
}
