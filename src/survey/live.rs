//! The survey of a release against a cluster.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::children::Reach;
use super::failure::{dry_run_gap, gap};
use super::gather::{FactSource, gather};
use super::helm::{self, HelmReleases};
use super::{admission, apply, children, clients, objects, serving};
use crate::api::Report;
use crate::check::compare::{CrdChange, InstalledSet, LiveCrd, LiveCrds, ObjectChecks, membership};
use crate::check::{CheckOptions, CrdFacts, Dependents, Fact, Facts, Gap, NewCrd, Objects, Partial, StorageFix};
use crate::cluster::{Cluster, Pager, Request, Servers, crds, kinds};
use crate::migrate::{Engine, Options, Reporter, mixed_owners};
use crate::model::server::ServerVersion;
use crate::model::{ApiError, Crd, Definition, MixedOwnerCheck, MixedOwners, Obstacle, StoredRelease, Target};
use crate::release::{PackedJson, Release};

pub struct ClusterSurvey<'a> {
    cluster: &'a Cluster,
    release: &'a Release,
    options: &'a CheckOptions,
    live: LiveCrds,
    helm: HelmReleases<'a>,
    /// The command's own, if it has one. It knows the API servers that the user has named.
    given_engine: Option<&'a Engine>,
    /// It is costly, and most surveys need none.
    own_engine: OnceCell<Engine>,
}

impl<'a> ClusterSurvey<'a> {
    /// Fails only if the cluster cannot be reached, or its CRDs cannot be read.
    pub async fn start(
        cluster: &'a Cluster,
        release: &'a Release,
        options: &'a CheckOptions,
    ) -> Result<Self, Obstacle> {
        let kinds: BTreeSet<_> =
            release.objects.iter().map(|object| (object.group_version().0, object.kind.as_str())).collect();
        let mut live = LiveCrds::new();
        let add = |json: &str| {
            let mut found = LiveCrd::parse(json)?;
            let Crd { name, group, names, .. } = &found.crd;
            if release.crds.contains_key(name) || kinds.contains(&(group, &names.kind)) {
                found.json = Some(PackedJson::new(json));
            }
            live.insert(name.clone(), found);
            Ok(())
        };
        crds::list(cluster, None, add).await?;
        let helm = HelmReleases::new(cluster, release, options);
        Ok(Self { cluster, release, options, live, helm, given_engine: None, own_engine: OnceCell::new() })
    }

    pub async fn with_engine(
        engine: &'a Engine,
        release: &'a Release,
        options: &'a CheckOptions,
    ) -> Result<Self, Obstacle> {
        Ok(Self { given_engine: Some(engine), ..Self::start(&engine.cluster, release, options).await? })
    }

    pub async fn all_facts(&self) -> Result<Facts, Obstacle> {
        self.add_dependents(self.blocking_facts().await?).await
    }

    pub async fn blocking_facts(&self) -> Result<Facts, Obstacle> {
        gather(self, self.release, self.options).await
    }

    /// What else relies on the versions that go. This reads the whole cluster, and can only warn.
    pub async fn add_dependents(&self, facts: Facts) -> Result<Facts, Obstacle> {
        let sampled = Servers::new(self.cluster, Vec::new());
        let servers = self.given_engine.map_or(&sampled, |engine| &engine.servers);
        let live: Vec<_> = self.live.values().map(|live| &live.crd).collect();
        let dependents = Dependents {
            watchers: clients::with_suspects(self.cluster, clients::survey(servers, &facts.crds).await?, &facts.crds)
                .await,
            children: children::survey(self.cluster, &live, &facts, &Reach::everything()).await?,
            helm_uses: self.helm.uses(&facts.crds).await?,
            admission: admission::survey(self.cluster, self.release, &facts).await?,
        };
        Ok(Facts { dependents, ..facts })
    }

    /// What a conversion webhook loses shows only in a dry run of the migration or, before storage moves, in the two views.
    async fn dry_run_migration(&self, crd: &CrdFacts, now: &Definition) -> Result<Option<Fact<Report>>, Obstacle> {
        let metadata = match &crd.objects.metadata {
            _ if !crd.converts_by_webhook(self.options) => return Ok(None),
            Ok(metadata) if metadata.count == 0 || metadata.conversion_fails => return Ok(None),
            Ok(metadata) => metadata,
            Err(gap) => return Ok(Some(Err(gap.clone()))),
        };
        let dropped = crd.now.version_names().into_iter().filter(|version| crd.drops(version));
        let retire = dropped.chain(metadata.stale.versions.clone()).collect();
        let (force, accepted) = (self.options.migrates_all, self.options.accepted.clone());
        let options = Options { dry_run: true, force, retire, accepted, ..Options::default() };
        let engine = match self.engine().await {
            Ok(engine) => engine,
            Err(error) => return Ok(Some(Err(dry_run_gap(error)?))),
        };
        if let StorageFix::Move(step) = &crd.storage_fix {
            return match engine.look_before_move(now.clone(), &step.to, &options).await {
                Ok(report) => Ok(Some(Ok(report))),
                Err(cause) => Ok(Some(Err(gap(cause)?))),
            };
        }
        let report =
            engine.migrate(&Target::Custom(crd.now.clone().into()), &options, &Reporter::default()).await.report;
        if let (true, Some(reason), Some(message)) = (report.phase.is_stuck(), report.reason, &report.message) {
            let gap = dry_run_gap(Obstacle::new(reason, message))?;
            // What it found before it was refused still counts.
            if !gap.is_failure() && report.failures.is_empty() {
                return Ok(Some(Err(gap)));
            }
        }
        Ok(Some(Ok(report)))
    }

    async fn engine(&self) -> Result<&Engine, ApiError> {
        match self.given_engine {
            Some(engine) => Ok(engine),
            None => {
                self.own_engine
                    .get_or_try_init(|| Engine::start(self.cluster.clone(), Duration::ZERO, Vec::new()))
                    .await
            }
        }
    }
}

impl FactSource for ClusterSurvey<'_> {
    fn crds(&self) -> &LiveCrds {
        &self.live
    }

    fn server_version(&self) -> ServerVersion {
        self.cluster.version()
    }

    fn server_time(&self) -> Option<Timestamp> {
        Some(self.cluster.server_time().unwrap_or_else(Timestamp::now))
    }

    async fn try_update(&self, facts: &mut CrdFacts, document: &Value, live: &Value) -> Result<(), Obstacle> {
        apply::update(self.cluster, &self.helm, self.options, facts, document, live).await
    }

    async fn try_creation(&self, crd: &mut NewCrd, document: &Value) -> Result<(), Obstacle> {
        apply::create(self.cluster, self.options, crd, document).await
    }

    async fn preserves_unknown_fields(&self, facts: &CrdFacts, live: &Value) -> bool {
        apply::preserves_unknown_fields(&self.helm, self.options, facts, live).await
    }

    async fn read_objects(&self, facts: &mut CrdFacts, change: &CrdChange) -> Result<(), Obstacle> {
        let checks = ObjectChecks::for_loss(change, &facts.storage_fix, &self.options.accepted, self.cluster.version());
        facts.objects = objects::read(self.cluster, facts, checks.with_rules(change, self.options.installed)).await?;
        facts.dry_run = self.dry_run_migration(facts, &change.now).await?;
        if self.options.installed {
            facts.serving = serving::survey(self.cluster, facts, &change.now_value).await?;
        }
        Ok(())
    }

    async fn mixed_owners(&self, crd: &Crd, check: &MixedOwnerCheck) -> Result<Fact<MixedOwners>, Obstacle> {
        Ok(match mixed_owners(self.cluster, crd, check).await {
            Ok(found) => Ok(found),
            Err(cause) => Err(gap(cause)?),
        })
    }

    async fn installed_sets(&self) -> Result<Fact<Vec<InstalledSet>>, Obstacle> {
        let Self { release, options, live, .. } = self;
        let has_helm_crds = live.values().any(|live| live.marks.helm_release().is_some());
        let needs_records = membership::is_whole(release, options) && (has_helm_crds || options.helm_release.is_some());
        let stored = if needs_records { self.helm.all().await } else { &Partial::default() };
        if let Some(named) = &options.helm_release
            && stored.gap.is_none()
            && !stored.found.iter().any(|stored| stored.is_named(named))
        {
            return Err(helm::no_such_release(&named.0, &named.1));
        }
        Ok(membership::by_marks(release, options, live, stored))
    }

    async fn helm_releases(&self) -> &[StoredRelease] {
        let has_helm = self.release.rendering.deployments.iter().any(|deployment| deployment.deployer.is_helm());
        if has_helm { &self.helm.all().await.found } else { &[] }
    }

    async fn objects_of(&self, crd: &Crd) -> Result<Fact<Objects>, Obstacle> {
        objects::names(self.cluster, crd).await
    }

    async fn has_service(&self, namespace: &str, name: &str) -> Fact<bool> {
        // The read-only role may list, but not get.
        let list = Request::get(["api", "v1", "namespaces", namespace, "services"]);
        let page = Pager::first(self.cluster, list.query("fieldSelector", format!("metadata.name={name}")), 1).await;
        page.map(|page| !page.items.is_empty()).map_err(|error| Gap::Failed(error.into()))
    }

    async fn kinds(&self, api_version: &str) -> Fact<BTreeSet<String>> {
        kinds::of(self.cluster, api_version).await.map_err(|error| Gap::Failed(error.into()))
    }
}
