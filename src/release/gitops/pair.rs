//! One deployer before and after a change.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::{OptionFuture, join};

use super::build::{Build, BuildError, Built};
use super::changed_line;
use super::objects::{ObjectId, is_applied};
use super::side::{Plan, Side};
use crate::model::{InstallerMarks, ReleaseOwner};
use crate::release::chart::helm::RenderContext;
use crate::release::crds::ChartPart;
use crate::release::deployer::{Change, CrdsPolicy, Deployer, Deployment, Oversized, Rendering, Unrendered};
use crate::release::document::Document;
use crate::release::source::Input;

pub struct Pair {
    pub id: ObjectId,
    pub former: Option<Plan>,
    pub next: Option<Plan>,
    /// Then the former side is not rendered, since the cluster has the result.
    pub is_against_cluster: bool,
    pub renders_all: bool,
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

    /// By the recipes alone. The files of a folder are not compared.
    fn change(&self) -> Change {
        let Some((former, next)) = self.former.as_ref().zip(self.next.as_ref()) else { return Change::Likely };
        let is_equal = former.recipe == next.recipe && former.inputs.revisions == next.inputs.revisions;
        if next.is_defined_twice {
            return Change::Likely;
        }
        if !self.is_against_cluster {
            return if is_equal { Change::None } else { Change::Likely };
        }
        // A cluster does not tell which files it has installed.
        let reads_files = next.recipe.has_folder() || !next.inputs.files.is_empty();
        let is_installed = is_applied(&former.document) && (is_equal || next.recipe.may_equal(&former.recipe));
        if !is_installed || (reads_files && next.recipe.obstacles.is_empty()) {
            Change::Likely
        } else if reads_files || !is_equal || self.renders_all {
            Change::Possible
        } else {
            Change::None
        }
    }

    pub fn needs_rendering(&self) -> bool {
        match (&self.former, &self.next) {
            (_, Some(next)) => next.recipe.may_deploy() || self.change() != Change::None,
            // Argo CD deletes no CRD with an Application, but it does delete the Applications below it.
            (Some(Plan { recipe, .. }), None) => {
                !matches!(recipe.deployer.owner, ReleaseOwner::ArgoCd { .. })
                    || (recipe.may_deploy() && recipe.obstacles.is_empty())
            }
            (None, None) => false,
        }
    }

    pub async fn render(self, former_side: &Side, next_side: &Side, context: &RenderContext) -> Outcome {
        let place = self.next.as_ref().map(|next| {
            let former = self.former.as_ref().map(|plan| (&plan.inputs, &former_side.repository));
            changed_line::find(former, (&next.inputs, &next_side.repository), &next_side.patch_files())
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
            let known = self.former.as_ref().map(|former| &former.inputs.revisions).filter(|known| !known.is_empty());
            if let Some(revision) = known.and_then(|known| plan.inputs.revisions.difference(known).next()) {
                return Err(BuildError::Recipe(format!(
                    "its source moves to {revision}, which is not this working tree"
                )));
            }
            let place = place.as_ref().filter(|_| is_next).unwrap_or(&plan.document.place);
            let (deployer, is_upgrade) = (deployer(plan, is_next), is_upgrade || !is_next);
            Build { repository: &side.repository, context, deployer, is_upgrade, is_next, place }
                .run(&plan.recipe)
                .await
        };
        let former = self.former.as_ref().filter(|_| !self.is_against_cluster);
        let former = OptionFuture::from(former.map(|plan| build(plan, former_side, false)));
        let next = OptionFuture::from(self.next.as_ref().map(|plan| build(plan, next_side, true)));
        let failed = |cause: String| {
            let digests = |plan: &Option<Plan>, side: &Side| {
                let folders = plan.iter().flat_map(|plan| plan.recipe.folders());
                Vec::from_iter(folders.map(|folder| side.repository.digest(folder).1))
            };
            let are_files_alike = digests(&self.former, former_side) == digests(&self.next, next_side);
            let change = if are_files_alike { self.change() } else { Change::Likely };
            let unrendered = vec![Unrendered { name: self.id.to_string(), cause, place: place.clone(), change }];
            Outcome { rendering: Rendering { unrendered, ..Rendering::default() }, ..Outcome::default() }
        };
        let (former, next) = match join(former, next).await {
            (_, Some(Err(error))) => return failed(error.to_string()),
            (Some(Err(error)), _) => return failed(format!("before the change, {error}")),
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
        if let Some(built @ Built { doubt, excess, .. }) = &next {
            let doubt = doubt.clone().or_else(|| self.unknown_crds_folder(built));
            let (name, change) = (self.id.to_string(), self.change());
            rendering.unrendered.extend(doubt.map(|cause| Unrendered { name, cause, place: place.clone(), change }));
            rendering.oversized.extend(excess.map(|bytes| Oversized { name: self.id.to_string(), bytes, place }));
        }
        let with_deployer = |(plan, built): (Plan, Built)| (plan.document, built.input);
        Outcome {
            former: self.former.zip(former).map(with_deployer),
            next: self.next.zip(next).map(with_deployer),
            rendering,
        }
    }

    /// While Flux skipped `crds/`, the cluster kept the CRDs of whichever version was installed first.
    fn unknown_crds_folder(&self, next: &Built) -> Option<String> {
        let replaces = |plan: &Plan| plan.recipe.deployer.crds_folder == CrdsPolicy::CreateReplace;
        let has_folder =
            next.input.documents.iter().any(|it| it.is_crd() && ChartPart::of(it) == ChartPart::CrdsFolder);
        let starts_replacing = !replaces(self.former.as_ref()?) && replaces(self.next.as_ref()?);
        let cause =
            "Flux has skipped its crds/ so far, so only a cluster can tell which CRDs they replace. Check against one";
        (starts_replacing && has_folder && !self.is_against_cluster).then(|| cause.to_owned())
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
