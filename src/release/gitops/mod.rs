//! Adds to a release what its HelmReleases, Flux Kustomizations and Argo CD Applications will install.
//!
//! Each of these deployers has a recipe on both sides of a change. A chart is rendered only if the two differ.

mod argo;
mod build;
mod changed_line;
mod flux;
mod installed;
mod objects;
mod pair;
mod recipe;
mod repository;
mod side;
mod variables;

use std::collections::BTreeSet;

use futures::{StreamExt, stream};

use self::objects::{Kind, ObjectId, Objects};
use self::pair::{Outcome, Pair};
pub use self::side::Side;
use super::chart::helm::RenderContext;
use super::document::Document;
use super::error::InputError;
use super::git;
use super::source::Input;
use crate::cluster::Cluster;
use crate::model::{ApiError, InstallerMarks, ReleaseOwner};

/// Deployers that are rendered at once. Each runs a program for either side.
const AT_ONCE: usize = 4;
/// Against a chart that renders Applications without end.
const MOST_ROUNDS: usize = 32;

#[derive(Debug, thiserror::Error)]
pub enum GitOpsError {
    #[error(transparent)]
    Input(#[from] InputError),
    #[error(transparent)]
    Cluster(#[from] ApiError),
}

#[derive(Clone, Copy, Default)]
pub struct GitOpsOptions {
    /// Whatever applies the input deletes what it lacks.
    pub prunes: bool,
    /// Also those that equal what is installed.
    pub renders_all: bool,
}

pub fn has_deployers(input: &Input) -> bool {
    input.documents.iter().any(|document| Kind::of(document).is_some_and(Kind::deploys))
}

pub async fn against_files(former: &mut Side, next: &mut Side, options: GitOpsOptions) -> Result<(), GitOpsError> {
    Expansion { former, next, cluster: None, context: &RenderContext::default(), options }.run().await
}

pub async fn against_cluster(
    cluster: &Cluster,
    context: &RenderContext,
    next: &mut Side,
    options: GitOpsOptions,
) -> Result<(), GitOpsError> {
    let former = &mut Side::installed(installed::list(cluster).await?, next.repository.clone());
    Expansion { former, next, cluster: Some(cluster), context, options }.run().await
}

struct Expansion<'a> {
    former: &'a mut Side,
    next: &'a mut Side,
    cluster: Option<&'a Cluster>,
    context: &'a RenderContext,
    options: GitOpsOptions,
}

impl Expansion<'_> {
    async fn run(mut self) -> Result<(), GitOpsError> {
        if self.next.objects.deployers().chain(self.former.objects.deployers()).next().is_none() {
            return Ok(());
        }
        if let Some(tree) = &self.next.repository.tree {
            self.next.repository.remotes = git::remotes(&tree.root).await;
            self.former.repository.remotes.clone_from(&self.next.repository.remotes);
        }
        let mut done = BTreeSet::new();
        for _ in 0..MOST_ROUNDS {
            let pairs = self.next_round(&done).await?;
            if pairs.is_empty() {
                return Ok(());
            }
            done.extend(pairs.iter().map(|pair| pair.id.clone()));
            for pair in &pairs {
                pair.former.iter().for_each(|plan| self.former.claim_charts(&plan.inputs));
                pair.next.iter().for_each(|plan| self.next.claim_charts(&plan.inputs));
            }
            let changed = pairs.into_iter().filter(|pair| pair.needs_rendering());
            let rendered = changed.map(|pair| pair.render(self.former, self.next, self.context));
            let outcomes = stream::iter(rendered).buffered(AT_ONCE).collect().await;
            self.add(outcomes).await?;
        }
        let cause = format!("its Applications and Kustomizations are nested deeper than the limit of {MOST_ROUNDS}");
        Err(InputError::of_file("the input", cause).into())
    }

    /// Folders go first, as they bring the sources and values of charts. What is gone goes last, as it may have moved.
    async fn next_round(&mut self, done: &BTreeSet<ObjectId>) -> Result<Vec<Pair>, ApiError> {
        let is_open = |id: &&ObjectId| !done.iter().any(|other| other.may_be(id));
        let mut ids: Vec<_> = self.next.objects.deployers().filter(is_open).cloned().collect();
        if ids.is_empty() {
            ids = self.former.objects.deployers().filter(is_open).filter(|id| self.is_pruned(id)).cloned().collect();
        }
        let mut pairs: Vec<_> = ids.iter().map(|id| self.pair(id)).collect();
        if pairs.iter().any(Pair::has_folder) {
            pairs.retain(Pair::has_folder);
        } else if let Some(cluster) = self.cluster {
            let plans = pairs.iter().flat_map(|pair| pair.former.iter().chain(&pair.next));
            let missing = plans.flat_map(|plan| plan.inputs.missing.clone()).collect();
            installed::add_values(cluster, &missing, &mut self.former.objects).await?;
            pairs = ids.iter().map(|id| self.pair(id)).collect();
        }
        Ok(pairs)
    }

    fn installed(&self) -> Option<&Objects> {
        self.cluster.map(|_| &self.former.objects)
    }

    fn pair(&self, id: &ObjectId) -> Pair {
        let (former, next) = (self.former.plan(id, None), self.next.plan(id, self.installed()));
        Pair {
            id: id.clone(),
            former,
            next,
            is_against_cluster: self.cluster.is_some(),
            renders_all: self.options.renders_all,
        }
    }

    /// Whether a deployer that the input lacks will be deleted.
    fn is_pruned(&self, id: &ObjectId) -> bool {
        let marks = |document: &Document| InstallerMarks::of(&document.value()["metadata"]);
        let Some(document) = self.former.objects.get(id).first().copied() else { return false };
        let by_deployer = |owner: &ReleaseOwner| {
            let mut deployers = self.next.input.rendering.deployments.iter().map(|deployment| &deployment.deployer);
            deployers.any(|deployer| deployer.prunes && deployer.owner == *owner)
        };
        if marks(document).is_kept_from_pruning() {
            return false;
        }
        if self.cluster.is_none() {
            return document.deployer.as_ref().map_or(self.options.prunes, |deployer| by_deployer(&deployer.owner));
        }
        // The input stands for whatever has installed its other deployers.
        let given =
            self.next.objects.deployers().filter(|id| self.next.objects.get(id).iter().all(|it| it.deployer.is_none()));
        let given: Vec<_> =
            given.flat_map(|id| self.former.objects.get(id)).flat_map(|it| marks(it).owners(true)).collect();
        marks(document)
            .owners(true)
            .iter()
            .any(|owner| by_deployer(owner) || (self.options.prunes && given.contains(owner)))
    }

    async fn add(&mut self, mut outcomes: Vec<Outcome>) -> Result<(), GitOpsError> {
        // One Kustomization's variables are often in a ConfigMap of another's.
        for outcome in &outcomes {
            for (side, built) in [(&mut *self.former, &outcome.former), (&mut *self.next, &outcome.next)] {
                let documents = built.iter().flat_map(|(_, built)| &built.documents);
                let is_plain = |it: &&Document| !it.json.as_ref().is_some_and(|json| json.text().contains("${"));
                let holders = documents.filter(|it| matches!(Kind::of(it), Some(Kind::ConfigMap | Kind::Secret)));
                holders.filter(is_plain).for_each(|holder| side.objects.add(holder));
            }
        }
        for outcome in &mut outcomes {
            if let Some((deployer, mut built)) = outcome.former.take() {
                substitute(self.former, &deployer, None, &mut built);
                self.former.add(&deployer, built)?;
            }
            if let Some((deployer, mut built)) = outcome.next.take() {
                if let Some(cluster) = self.cluster {
                    let (_, missing) = self.next.variables(&deployer, self.installed());
                    installed::add_values(cluster, &missing, &mut self.former.objects).await?;
                }
                substitute(self.next, &deployer, self.installed(), &mut built);
                self.next.add(&deployer, built)?;
            }
            let all = &mut self.next.input.rendering;
            all.deployments.append(&mut outcome.rendering.deployments);
            all.unrendered.append(&mut outcome.rendering.unrendered);
            all.oversized.append(&mut outcome.rendering.oversized);
        }
        Ok(())
    }
}

fn substitute(side: &Side, deployer: &Document, cluster: Option<&Objects>, built: &mut Input) {
    if let (Some(variables), _) = side.variables(deployer, cluster) {
        built.documents.iter_mut().for_each(|document| variables.substitute(document));
    }
}
