//! One deployer before and after a change.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::{OptionFuture, join};

use super::build::{Build, BuildError, Built};
use super::changed_line;
use super::objects::ObjectId;
use super::side::{Plan, Side};
use crate::model::{InstallerMarks, ReleaseOwner};
use crate::release::chart::helm::RenderContext;
use crate::release::crds::ChartPart;
use crate::release::deployer::{Deployer, Deployment, Oversized, Rendering, Unrendered};
use crate::release::document::{Document, Place};
use crate::release::source::Input;

pub struct Pair {
    pub id: ObjectId,
    pub former: Option<Plan>,
    pub next: Option<Plan>,
    /// Then the former side is not rendered, since the cluster has the result.
    pub is_against_cluster: bool,
}

/// Each side is a deployer with what it installs. If either cannot be rendered, there is neither.
#[derive(Default)]
pub struct Outcome {
    pub former: Option<(Document, Input)>,
    pub next: Option<(Document, Input)>,
    pub rendering: Rendering,
}

impl Pair {
    pub fn has_folder(&self) -> bool {
        self.former.iter().chain(&self.next).any(|plan| plan.recipe.has_folder())
    }

    fn is_changed(&self) -> bool {
        self.former.as_ref().map(|plan| &plan.recipe) != self.next.as_ref().map(|plan| &plan.recipe)
    }

    pub fn needs_rendering(&self) -> bool {
        // Argo CD deletes no CRD with an Application.
        let is_argo = |plan: &Plan| matches!(plan.recipe.deployer.owner, ReleaseOwner::ArgoCd { .. });
        let is_harmless =
            self.next.is_none() && self.former.as_ref().is_some_and(|it| is_argo(it) && !it.recipe.has_folder());
        let can_be_followed =
            self.next.as_ref().is_some_and(|it| it.recipe.has_folder() && it.recipe.obstacles.is_empty());
        can_be_followed || (self.is_changed() && !is_harmless)
    }

    pub async fn render(self, former_side: &Side, next_side: &Side, context: &RenderContext) -> Outcome {
        let place = self.next.as_ref().map(|next| {
            let former = self.former.as_ref().map(|plan| (&plan.inputs, &former_side.repository));
            changed_line::find(former, (&next.inputs, &next_side.repository), &next_side.input.kustomize_files)
                .unwrap_or(next.document.place.clone())
        });
        // Flux uninstalls a release whose name or namespace changes, and installs another.
        let owner = |plan: &Option<Plan>| plan.as_ref().map(|plan| plan.recipe.deployer.owner.clone());
        let is_upgrade = owner(&self.former) == owner(&self.next);
        let deployer = |plan: &Plan, is_next: bool| {
            let crds_folder =
                if is_next && !is_upgrade { plan.recipe.crds_at_install } else { plan.recipe.deployer.crds_folder };
            Arc::new(Deployer { crds_folder, ..plan.recipe.deployer.clone() })
        };
        let build = async |plan: &Plan, side: &Side, is_next: bool| {
            if is_next && self.is_against_cluster && self.former.is_some() && plan.recipe.is_remote {
                return Err(BuildError::Recipe("it installs into another cluster. Check against that one".to_owned()));
            }
            let place = place.as_ref().filter(|_| is_next).unwrap_or(&plan.document.place);
            let (deployer, is_upgrade) = (deployer(plan, is_next), is_upgrade || !is_next);
            Build { repository: &side.repository, context, deployer, is_upgrade, place }.run(&plan.recipe).await
        };
        let former = self.former.as_ref().filter(|_| !self.is_against_cluster);
        let former = OptionFuture::from(former.map(|plan| build(plan, former_side, false)));
        let next = OptionFuture::from(self.next.as_ref().map(|plan| build(plan, next_side, true)));
        let (former, next) = match join(former, next).await {
            (_, Some(Err(error))) => return self.failed(error.to_string(), place),
            (Some(Err(error)), _) => return self.failed(format!("before the change, {error}"), place),
            (former, next) => (former.and_then(Result::ok), next.and_then(Result::ok)),
        };

        let mut rendering = Rendering::default();
        if let Some(plan) = &self.former {
            let stays = self.next.as_ref().zip(next.as_ref()).filter(|_| is_upgrade);
            let deployer = stays.map_or_else(|| deployer(plan, false), |(plan, _)| deployer(plan, true));
            rendering.deployments.push(Deployment {
                crds: stays.map(|(_, built)| own_crds(built, &deployer)).unwrap_or_default(),
                former_crds: former.as_ref().map(|built| prunable_crds(built, &deployer)),
                place: place.clone(),
                deployer,
            });
        }
        if let Some(Built { doubt, excess, .. }) = &next {
            rendering.unrendered.extend(doubt.clone().map(|cause| self.unrendered(cause, place.clone())));
            rendering.oversized.extend(excess.map(|bytes| Oversized { name: self.id.to_string(), bytes, place }));
        }
        let with_deployer = |(plan, built): (Plan, Built)| (plan.document, built.input);
        Outcome {
            former: self.former.zip(former).map(with_deployer),
            next: self.next.zip(next).map(with_deployer),
            rendering,
        }
    }

    fn failed(&self, cause: String, place: Option<Place>) -> Outcome {
        let rendering = Rendering { unrendered: vec![self.unrendered(cause, place)], ..Rendering::default() };
        Outcome { rendering, ..Outcome::default() }
    }

    fn unrendered(&self, cause: String, place: Option<Place>) -> Unrendered {
        let both = self.former.as_ref().zip(self.next.as_ref()).filter(|_| self.is_against_cluster);
        let may_be_installed = both.is_some_and(|(former, next)| {
            next.recipe.may_equal(&former.recipe) || (former.recipe == next.recipe && !next.recipe.has_folder())
        });
        Unrendered { name: self.id.to_string(), cause, place, is_known_to_change: !may_be_installed }
    }
}

/// Helm does not count hooks and `crds/` among a release's objects.
fn own(document: &Document, deployer: &Deployer) -> bool {
    document.is_crd() && (!deployer.is_helm() || ChartPart::of(document) == ChartPart::Template)
}

fn own_crds(built: &Built, deployer: &Deployer) -> BTreeSet<String> {
    built.input.documents.iter().filter(|document| own(document, deployer)).map(|crd| crd.name.clone()).collect()
}

/// Argo CD puts no mark on a CRD, and so prunes only one whose manifest has that mark.
fn prunable_crds(built: &Built, deployer: &Deployer) -> BTreeSet<String> {
    let is_tracked = |crd: &&Document| {
        !matches!(deployer.owner, ReleaseOwner::ArgoCd { .. })
            || InstallerMarks::of(&crd.value()["metadata"]).owners(true).contains(&deployer.owner)
    };
    let crds = built.input.documents.iter().filter(|document| own(document, deployer));
    crds.filter(is_tracked).map(|crd| crd.name.clone()).collect()
}
