//! Will this release apply, and what will it break? One file a check.

mod apply;
mod clients;
mod competing;
mod conversion;
mod helm_releases;
mod manifests;
mod missing;
mod objects;
mod owner_references;
mod pruning;
mod versions;

use std::collections::{BTreeSet, HashMap};

pub use conversion::refused_migration;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;
use tokio::sync::OnceCell;

use super::edit::{Edit, Record};
use super::editor::Live;
use super::finding::Finding;
use super::helm;
use super::installer::{Installer, Method, Provenance};
use super::release::{self, Release, ReleaseCrd};
use crate::api::{PRODUCT, Reason};
use crate::migrate::Engine;
use crate::model::crd::{Crd, Definition, Version};
use crate::model::owners::Owner;
use crate::model::path::{self, AcceptedLoss};
use crate::model::remedy::Blocker;

/// CRDs that are held in memory, parsed, at once.
const AT_ONCE: usize = 8;
const WHETHER_LOST: &str = "whether objects would lose values";

/// How the release will be installed, and what the user has said about it.
pub struct Question {
    pub method: Option<Method>,
    pub field_manager: Option<String>,
    pub installed: bool,
    pub accepted: AcceptedLoss,
    /// The arguments that name this release and cluster, quoted for a shell.
    pub arguments: String,
    pub reads_stdin: bool,
}

impl Question {
    /// The command that repairs it.
    pub fn prepare(&self, edits_crd: bool) -> String {
        let preface = if self.reads_stdin { "with the same input piped in: " } else { "" };
        let edits = if edits_crd { " --allow-crd-changes" } else { "" };
        let command = format!(
            "{preface}{PRODUCT} prepare {}{edits} {}",
            self.arguments,
            path::acceptance_flags(self.accepted.paths())
        );
        command.trim_end().to_owned()
    }
}

pub struct Checker<'a> {
    pub engine: &'a Engine,
    pub release: &'a Release,
    pub question: &'a Question,
}

#[derive(Default)]
pub struct Checked {
    pub findings: Vec<Finding>,
    pub repairs: Vec<Repair>,
    leaving: Vec<Leaving>,
    helm: HelmReleases,
}

/// What `prepare` would do to one CRD, in this order.
pub struct Repair {
    pub crd: Crd,
    pub before: Option<Edit>,
    pub migrates: bool,
    pub after: Vec<Edit>,
    /// The versions that the release lacks.
    pub retire: BTreeSet<String>,
    pub installer: Option<Installer>,
    pub owners: Vec<Owner>,
    /// Versions at which the install itself will prune values whose loss is accepted.
    pub pruned_by_install: Vec<String>,
    /// Left by a run that did not finish.
    pub record: Option<Record>,
    /// Whether something stands in the way that no repair removes.
    pub is_hopeless: bool,
}

/// One CRD as it is, and as the release will leave it.
struct Subject<'a> {
    live: Live,
    provenance: Provenance,
    now: Definition,
    entry: &'a ReleaseCrd,
    next_value: Value,
    next: Definition,
}

impl Subject<'_> {
    fn name(&self) -> &str {
        &self.now.crd.name
    }

    fn drops(&self, version: &str) -> bool {
        self.next.crd.version(version).is_none()
    }

    fn stops_serving(&self) -> impl Iterator<Item = &String> {
        self.now
            .crd
            .served()
            .map(|version| &version.name)
            .filter(|name| !self.next.crd.version(name).is_some_and(|next| next.served))
    }
}

/// A version that will no longer be served, for the checks that look at the whole cluster.
struct Leaving {
    crd: Crd,
    version: String,
    /// A version that will be served, and if possible is already.
    successor: String,
    has_objects: bool,
    recent_writers: BTreeSet<String>,
}

impl Leaving {
    fn api_version(&self) -> String {
        format!("{}/{}", self.crd.group, self.version)
    }
}

#[derive(Default)]
struct Examined {
    findings: Vec<Finding>,
    repair: Option<Repair>,
    leaving: Vec<Leaving>,
    next: Crd,
}

/// Read at most once, and only if a check needs them.
type HelmReleases = OnceCell<Result<helm::Releases, Blocker>>;

impl Checker<'_> {
    /// Changes nothing. Fails only if the cluster cannot be reached, or its CRDs cannot be read.
    pub async fn check(&self) -> Result<Vec<Finding>, Blocker> {
        Ok(self.complete(self.check_crds().await?).await)
    }

    /// The checks that can find a blocker, or something to repair.
    pub(super) async fn check_crds(&self) -> Result<Checked, Blocker> {
        let mut checked = Checked::default();
        let examine = self.release.crds.iter().map(|(name, entry)| self.examine(name, entry, &checked.helm));
        let examined: Vec<Examined> = stream::iter(examine).buffered(AT_ONCE).try_collect().await?;
        let mut next = Vec::new();
        for one in examined {
            checked.findings.extend(one.findings);
            checked.repairs.extend(one.repair);
            checked.leaving.extend(one.leaving);
            next.push(one.next);
        }
        checked.findings.extend(manifests::check(self.release, &next, &self.engine.catalog.all()));
        Ok(checked)
    }

    /// A second check, after a repair. Relabelling has erased who lately wrote what, so that is taken from the first.
    pub(super) async fn check_again(&self, first: Checked) -> Result<Vec<Finding>, Blocker> {
        let mut checked = self.check_crds().await?;
        let mut writers: HashMap<_, _> =
            first.leaving.into_iter().map(|one| ((one.crd.name, one.version), one.recent_writers)).collect();
        for leaving in &mut checked.leaving {
            leaving
                .recent_writers
                .extend(writers.remove(&(leaving.crd.name.clone(), leaving.version.clone())).into_iter().flatten());
        }
        Ok(self.complete(checked).await)
    }

    /// Adds the checks that look at the whole cluster, which can only warn.
    pub(super) async fn complete(&self, checked: Checked) -> Vec<Finding> {
        let Checked { mut findings, leaving, helm, .. } = checked;
        if !leaving.is_empty() {
            findings.extend(clients::check(self.engine, &leaving).await);
            findings.extend(owner_references::check(self.engine, &leaving).await);
            findings.extend(helm_releases::check(self.helm(&helm).await, &leaving));
        }
        findings.sort_by(|a, b| (a.severity, &a.resource, a.code).cmp(&(b.severity, &b.resource, b.code)));
        findings
    }

    async fn helm<'h>(&self, cell: &'h HelmReleases) -> &'h Result<helm::Releases, Blocker> {
        cell.get_or_init(|| helm::releases(&self.engine.cluster)).await
    }

    async fn examine(&self, name: &str, entry: &ReleaseCrd, helm: &HelmReleases) -> Result<Examined, Blocker> {
        let live = Live::read(&self.engine.cluster, name).await?;
        let unreadable =
            |error| Blocker::new(Reason::RequestFailed, format!("the CRD {name} cannot be understood: {error}"));
        let next_value = entry.outcome(live.as_ref().map_or(&Value::Null, |live| &live.value));
        let next = release::definition(&next_value).map_err(unreadable)?;
        let Some(live) = live else {
            let mut findings = Vec::from_iter(missing::check(self, entry, &next, None));
            findings.extend(apply::check_first_install(self, name, entry).await?);
            return Ok(Examined { findings, next: next.crd, ..Examined::default() });
        };

        let now = release::definition(&live.value).map_err(unreadable)?;
        let subject = Subject { provenance: Provenance::of(&live.value), now, live, entry, next_value, next };
        let mut repair = Repair {
            crd: subject.live.crd.clone(),
            before: None,
            migrates: false,
            after: Vec::new(),
            retire: subject.now.crd.version_names().into_iter().filter(|version| subject.drops(version)).collect(),
            installer: subject.provenance.last_installer(),
            owners: subject.provenance.owners.clone(),
            record: Record::of(&subject.live.value).map(|record| Record {
                moved: record.moved.filter(|step| step.can_be_undone(&subject.now.crd)),
                ..record
            }),
            pruned_by_install: Vec::new(),
            is_hopeless: false,
        };
        let mut findings = Vec::from_iter(missing::check(self, entry, &subject.next, Some(&subject)));
        findings.extend(versions::check(self.question, &subject, &mut repair));
        findings.extend(apply::check(self, &subject, helm, &mut repair).await?);
        let census = objects::check(self, &subject, &mut repair, &mut findings).await?;
        if census.objects != Some(0) {
            findings.extend(conversion::check(self, &subject, &repair, &census).await?);
            findings.extend(pruning::check(self, &subject, &mut repair).await?);
        }
        findings.extend(competing::check(&subject, &self.engine.cluster.flags()));

        let is_served = |version: &&Version| subject.now.crd.version(&version.name).is_some_and(|live| live.served);
        let successor = subject.next.crd.served().find(is_served).or(subject.next.crd.served().next());
        let leaving = subject.stops_serving().map(|version| Leaving {
            crd: subject.live.crd.clone(),
            version: version.clone(),
            successor: successor.map(|version| version.name.clone()).unwrap_or_default(),
            has_objects: census.objects != Some(0),
            recent_writers: census.recent_writers.get(version).cloned().unwrap_or_default(),
        });
        Ok(Examined { findings, leaving: leaving.collect(), repair: Some(repair), next: subject.next.crd })
    }
}

/// A check that lacks a right or a service goes on as `unknown`. One that has lost the cluster ends the command.
fn tolerate(blocker: Blocker) -> Result<Blocker, Blocker> {
    if matches!(blocker.reason, Reason::ServerUnavailable | Reason::Unauthorized) { Err(blocker) } else { Ok(blocker) }
}

fn acceptance(command: &str, paths: BTreeSet<&str>) -> String {
    format!("move the values to fields that stay, or accept their loss: {command} {}", path::acceptance_flags(paths))
}
