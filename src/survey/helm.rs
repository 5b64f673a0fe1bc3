//! What Helm's stored releases hold. Their values are read only to render a chart with.

use std::collections::BTreeSet;

use tokio::sync::OnceCell;

use super::failure::{gap, may_lack_secrets};
use crate::api::Reason;
use crate::check::{CheckOptions, CrdFacts, Gap, HelmUse, Partial};
use crate::cluster::helm::{self, HelmRecord, Revision};
use crate::cluster::{Cluster, kinds};
use crate::model::install::helm::Driver;
use crate::model::{ErrorKind, Obstacle, StoredRelease};
use crate::release::{self, DeployedValues, Document, Release, RenderContext};

/// Every Helm release of a cluster. They are costly to read, so that is done once, and only if a fact needs them.
pub struct HelmReleases<'a> {
    cluster: &'a Cluster,
    release: &'a Release,
    options: &'a CheckOptions,
    all: OnceCell<Partial<StoredRelease>>,
}

impl<'a> HelmReleases<'a> {
    pub fn new(cluster: &'a Cluster, release: &'a Release, options: &'a CheckOptions) -> Self {
        Self { cluster, release, options, all: OnceCell::new() }
    }

    pub async fn all(&self) -> &Partial<StoredRelease> {
        self.all.get_or_init(|| self.read()).await
    }

    async fn read(&self) -> Partial<StoredRelease> {
        let groups = self.release.crds.keys().map(|name| crate::model::target::group_of(name)).collect();
        let mut all = Partial::default();
        for driver in Driver::ALL {
            let list =
                |namespace| helm::releases(self.cluster, driver, namespace, |revision| summarize(&revision, &groups));
            let found = match list(None).await {
                Ok(found) => found,
                Err(error) if may_lack_secrets(&error, self.options) => {
                    all.add_gap(Gap::MayNotReadSecrets);
                    continue;
                }
                Err(error) => {
                    all.add_gap(Gap::Failed(error.into()));
                    // The right may be given in the namespace of the release alone.
                    let Some((namespace, _)) = &self.options.helm_release else { continue };
                    list(Some(namespace)).await.unwrap_or_default()
                }
            };
            for current in found.into_values() {
                let whole = current.read.and_then(|mut stored| {
                    stored.kinds.extend(current.newer.transpose()?.into_iter().flat_map(|newer| newer.kinds));
                    Ok(StoredRelease { is_pending: current.is_pending, ..stored })
                });
                match whole {
                    Ok(stored) => all.found.push(stored),
                    Err(cause) => all.add_gap(Gap::Failed(cause)),
                }
            }
        }
        all
    }

    /// The releases that name a version which goes.
    pub async fn uses(&self, crds: &[CrdFacts]) -> Result<Partial<HelmUse>, Obstacle> {
        let mut uses = Partial::default();
        for crd in crds.iter().filter(|crd| crd.may_have_stale_references(self.options)) {
            let releases = self.all().await;
            for stored in &releases.found {
                let versions = stored.kinds.iter().filter_map(|kind| crd.stale_version(kind, self.options));
                uses.found.extend(versions.map(|version| HelmUse {
                    crd: crd.name().to_owned(),
                    version: version.to_owned(),
                    release: stored.location.clone(),
                    is_pending: stored.is_pending,
                }));
            }
            uses.gap = match &releases.gap {
                Some(Gap::Failed(cause)) => Some(gap(cause.clone())?),
                skipped => skipped.clone(),
            };
        }
        Ok(uses)
    }
}

/// Parsing is most of the cost, and most releases have nothing to do with the `groups` in question.
fn summarize(revision: &Revision, groups: &BTreeSet<&str>) -> Result<StoredRelease, Obstacle> {
    let (location, mut record) = (revision.location(), revision.record()?);
    let parse = |text: &str| {
        let matters = text.contains("CustomResourceDefinition") || groups.iter().any(|group| text.contains(group));
        let documents = if matters { release::parse(text.as_bytes(), "") } else { Ok(Vec::new()) };
        // The parser's own words could quote a Secret.
        let unreadable =
            format!("the manifest of the Helm release {}/{} cannot be read", location.namespace, location.name);
        documents.map_err(|_| Obstacle::new(Reason::RequestFailed, unreadable))
    };
    let documents = parse(&record.manifest)?;
    let hooks: Vec<_> = record.uninstall_hooks().map(|hook| parse(hook)).collect::<Result<_, _>>()?;
    let looked_up = documents.iter().chain(hooks.iter().flatten());
    let kinds = looked_up.map(|document| (document.api_version.clone(), document.kind.clone())).collect();
    Ok(StoredRelease {
        namespace: record.namespace,
        chart: record.chart.and_then(|chart| Some(chart.metadata["name"].as_str()?.to_owned())).unwrap_or_default(),
        is_pending: false,
        applies_server_side: record.apply_method == "ssa",
        kinds,
        crds: documents
            .into_iter()
            .filter(Document::is_crd)
            .filter_map(|crd| Some((crd.name, crd.json?.text().into())))
            .collect(),
        location,
    })
}

/// What `helm upgrade` would tell a chart of this cluster, and of the release with this namespace and name.
pub async fn render_context(cluster: &Cluster, release: Option<&(String, String)>) -> Result<RenderContext, Obstacle> {
    let api_versions = kinds::capabilities(cluster).await?;
    let mut context = RenderContext {
        kube_version: Some(cluster.git_version().to_owned()),
        api_versions,
        ..RenderContext::default()
    };
    if let Some(release) = release {
        let record =
            find_record(cluster, release, None).await?.ok_or_else(|| no_such_release(&release.0, &release.1))?;
        let chart_defaults = record.chart.map(|chart| chart.values).unwrap_or_default();
        context.deployed = Some(DeployedValues { given: record.config, chart_defaults });
    }
    Ok(context)
}

/// What `helm rollback` to this revision installs.
pub async fn revision(cluster: &Cluster, release: &(String, String), number: u32) -> Result<Vec<Document>, Obstacle> {
    let (namespace, name) = release;
    let Some(record) = find_record(cluster, release, Some(number)).await? else {
        let message = format!(
            "the Helm release {namespace}/{name} has no revision {number}. `helm history` lists those that are stored"
        );
        return Err(Obstacle::new(Reason::BadInput, message));
    };
    let file = format!("revision {number} of {namespace}/{name}");
    // The parser's own words could quote a Secret.
    release::parse(record.manifest.as_bytes(), &file)
        .map_err(|_| Obstacle::new(Reason::RequestFailed, format!("the manifest of {file} cannot be read")))
}

/// Whether no Helm release in the cluster is of the release's chart. False if that cannot be told.
pub async fn is_first_install(cluster: &Cluster, release: &Release) -> bool {
    let options = CheckOptions::default();
    let Partial { found, gap } = HelmReleases::new(cluster, release, &options).read().await;
    gap.is_none() && found.iter().all(|stored| !release.charts.contains(&stored.chart))
}

/// The revision with this number, or else the one that an upgrade would start from.
async fn find_record(
    cluster: &Cluster,
    (namespace, name): &(String, String),
    number: Option<u32>,
) -> Result<Option<HelmRecord>, Obstacle> {
    let mut refusal = None;
    // Its records are in its own namespace, unless Flux keeps them elsewhere.
    for (scope, driver) in
        [Some(namespace.as_str()), None].into_iter().flat_map(|scope| Driver::ALL.map(|driver| (scope, driver)))
    {
        let read = |revision: Revision| (revision.location().name == *name).then(|| revision.record());
        let found = match helm::revisions(cluster, driver, scope, number, read).await {
            Err(error) if error.kind == ErrorKind::Forbidden => {
                refusal.get_or_insert(error);
                continue;
            }
            found => found?,
        };
        for record in found.into_values().filter_map(|current| current.read) {
            let record = record?;
            if scope.is_some() || record.namespace == *namespace {
                return Ok(Some(record));
            }
        }
    }
    refusal.map_or(Ok(None), |error| Err(error.into()))
}

pub fn no_such_release(namespace: &str, name: &str) -> Obstacle {
    let message = format!(
        "there is no Helm release {name:?} in the namespace {namespace:?}. For a first install, leave out --release"
    );
    Obstacle::new(Reason::BadInput, message)
}
