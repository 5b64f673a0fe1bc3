//! From the words on the command line to resources.

use std::collections::{BTreeMap, BTreeSet};

use super::exit::Error;
use super::output;
use crate::cluster::{crds, discovery};
use crate::migrate::Engine;
use crate::model::target::{self, TargetError};
use crate::model::{ApiError, ErrorKind, Identity, Target};

#[derive(clap::Args)]
pub struct TargetArgs {
    /// A CRD's name, a glob over names ('*.fluxcd.io'), a built-in (secrets, deployments.apps), or a kind or short name
    #[arg(value_name = "TARGET")]
    words: Vec<String>,
    /// The CRDs that match this label selector
    #[arg(short = 'l', long, value_name = "SELECTOR", conflicts_with = "words")]
    selector: Option<String>,
    /// All CRDs
    #[arg(long, conflicts_with_all = ["words", "selector"])]
    all: bool,
    /// Pass over a target that matches nothing
    #[arg(long)]
    ignore_not_found: bool,
}

impl TargetArgs {
    pub fn is_given(&self) -> bool {
        !self.words.is_empty() || self.selector.is_some() || self.all
    }

    /// Whether each target is named in full, rather than matched.
    pub fn are_named(&self) -> bool {
        !self.words.is_empty() && !self.words.iter().any(|word| target::is_glob(word))
    }

    /// The arguments again.
    pub fn words(&self) -> Vec<String> {
        let selector = self.selector.iter().flat_map(|selector| ["-l".to_owned(), selector.clone()]);
        let flags = [("--all", self.all), ("--ignore-not-found", self.ignore_not_found)];
        let flags = flags.into_iter().filter(|(_, is_set)| *is_set).map(|(flag, _)| flag.to_owned());
        self.words.iter().cloned().chain(selector).chain(flags).collect()
    }

    /// In order of name, each once. With nothing given, all CRDs.
    pub async fn resolve(&self, engine: &Engine) -> Result<Vec<Target>, Error> {
        let mut known: Vec<Target> = engine.catalog.all().into_iter().map(Target::Custom).collect();
        if let Some(selector) = &self.selector {
            let selected = select(engine, selector).await?;
            known.retain(|target| selected.contains(&target.name()));
            if known.is_empty() {
                self.missing(TargetError::NoMatch { word: selector.clone(), nearest: None })?;
            }
        }
        if self.words.is_empty() {
            return Ok(known);
        }
        let mut silent = BTreeSet::new();
        if self.words.iter().any(|word| !target::is_glob(word) && engine.catalog.get(word).is_none()) {
            let custom: BTreeSet<String> = known.iter().filter_map(Target::crd).map(|crd| crd.group.clone()).collect();
            let discovered = discovery::discover(&engine.cluster, |group| !custom.contains(group)).await?;
            known.extend(discovered.resources.into_iter().map(Target::BuiltIn));
            silent = discovered.unreadable;
        }
        let mut found = BTreeMap::new();
        for word in &self.words {
            match target::resolve(word, &known) {
                Ok(targets) => found.extend(targets.into_iter().map(|target| (target.name(), target.clone()))),
                Err(TargetError::NoMatch { .. }) if silent.contains(target::group_of(word)) => {
                    let message =
                        format!("the API {} does not answer, so {word} cannot be looked up", target::group_of(word));
                    return Err(ApiError::new(ErrorKind::Unavailable, message).into());
                }
                Err(error) => self.missing(error)?,
            }
        }
        Ok(found.into_values().collect())
    }

    fn missing(&self, error: TargetError) -> Result<(), Error> {
        match error {
            // Passed over, it would leave a bare --allow-data-loss, which accepts everything.
            TargetError::NoMatch { word, .. }
                if ["spec.", ".spec.", "metadata."].iter().any(|start| word.starts_with(start)) =>
            {
                return Err(Error::Usage(format!(
                    "{word:?} is a path, not a target. Write --allow-data-loss=PATH, with the ="
                )));
            }
            TargetError::NoMatch { word, .. } if self.ignore_not_found => {
                output::note(&format!("nothing matches {word:?}; passing over it"))
            }
            error => return Err(error.into()),
        }
        Ok(())
    }
}

/// The API server reads the selector, so that it means what it means to kubectl.
async fn select(engine: &Engine, selector: &str) -> Result<BTreeSet<String>, Error> {
    if selector.trim().is_empty() {
        return Err(Error::Usage("the selector is empty. For all CRDs, give --all".to_owned()));
    }
    let bad_selector = |error: ApiError| match error.kind {
        ErrorKind::BadRequest => Error::Usage(format!("the selector cannot be read: {error}")),
        _ => error.into(),
    };
    let mut names = BTreeSet::new();
    let add = |json: &str| Identity::of(json).map(|id| _ = names.insert(id.name));
    crds::list(&engine.cluster, Some(selector), add).await.map_err(bad_selector)?;
    Ok(names)
}
